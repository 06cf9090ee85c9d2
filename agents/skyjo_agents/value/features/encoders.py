"""From queries to the arrays that a value model takes. Playing and learning use the same."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skyjo_agents.value.features.columns import DESCRIPTIONS, NO_COLUMN
from skyjo_agents.value.features.table import CATEGORIES, CATEGORY_VALUES, FEATURES, describe
from skyjo_env import Rules, observation_slices
from skyjo_env.engine.observation import (
    CARD_SCALE,
    KINDS,
    SUM_SCALE,
    Observation,
    observation_size,
    observe,
    observed_mean,
)
from skyjo_env.engine.rules import next_player
from skyjo_env.engine.state import COLUMNS, MAX_PLAYERS, SLOTS, UNKNOWN, Array
from skyjo_env.jit import kernel, scratch

_DESCRIPTIONS = np.pad(DESCRIPTIONS, ((0, 1), (0, 0)))  # with a row for NO_COLUMN


class Encoder(Protocol):
    def encode(self, queries: Array) -> tuple[Array, ...]:
        """The arguments of the model's `forward`, with a row for each query."""


@dataclass(frozen=True)
class FeatureEncoder:
    """The built-in network's three inputs: column kinds, categories and scalars."""

    players: int  # at the largest table
    scalars: int
    counts_top_discard: bool = False

    def encode(self, queries: Array) -> tuple[Array, ...]:
        columns = np.empty((len(queries), COLUMNS * self.players), np.int64)
        categories = np.empty((len(queries), CATEGORIES), np.int64)
        scalars = np.empty((len(queries), self.scalars), np.float32)
        _describe_all(queries, self.counts_top_discard, columns, categories, scalars)
        return columns, categories, scalars


@dataclass(frozen=True)
class FlatFeatureEncoder:
    """The same as one vector, of one length at every table size.

    The scalars; the categories, one-hot; a description of each own column and each of the next player's; and the mean
    description of the other players' columns.
    """

    scalars: int

    @property
    def size(self) -> int:
        return self.scalars + CATEGORY_VALUES + (2 * COLUMNS + 1) * len(DESCRIPTIONS[0])

    def encode(self, queries: Array) -> tuple[Array, ...]:
        columns, categories, scalars = FeatureEncoder(MAX_PLAYERS, self.scalars).encode(queries)
        flat = np.zeros((len(queries), self.size), np.float32)
        _flatten(columns, categories, scalars, flat)
        return (flat,)


@dataclass(frozen=True)
class ObservationEncoder:
    """The environment's observation from the judged seat, in which a card that is about to show counts as the mean.

    After it come 12 × players marks for that card's slot, one for it as the top discard, and one that is 1 in the seat
    of a best response's opponent.
    """

    players: int
    kind: Observation

    @property
    def size(self) -> int:
        return observation_size(self.players, self.kind) + SLOTS * self.players + 2

    def encode(self, queries: Array) -> tuple[Array, ...]:
        slices, rows = observation_slices(Rules(self.players)), np.empty((len(queries), self.size), np.float32)
        starts = slices["cards"].start, slices["expected_sum"].start, observation_size(self.players, self.kind)
        _observe_all(queries, KINDS.index(self.kind), *starts, rows)
        return (rows,)


@kernel
def _describe_all(queries: Array, counts_top_discard: bool, columns: Array, categories: Array, scalars: Array) -> None:
    features = scratch(FEATURES)
    for row in range(len(queries)):
        query = queries[row]
        describe(query.table, query.seat, query.frozen, scalars.shape[1], counts_top_discard, features)
        for index in range(columns.shape[1]):
            columns[row, index] = (
                features.columns[index] if index < COLUMNS * query.table.rules.num_players else NO_COLUMN
            )
        for index in range(CATEGORIES):
            categories[row, index] = features.categories[index]
        for index in range(scalars.shape[1]):
            scalars[row, index] = features.scalars[index]


@kernel
def _flatten(columns: Array, categories: Array, scalars: Array, flat: Array) -> None:
    width, first_column = _DESCRIPTIONS.shape[1], scalars.shape[1] + CATEGORY_VALUES
    for row in range(len(flat)):
        for index in range(scalars.shape[1]):
            flat[row, index] = scalars[row, index]
        for category in categories[row]:
            flat[row, scalars.shape[1] + category] = 1
        count = 0
        for kind in columns[row]:
            count += kind != NO_COLUMN
        for column in range(count):
            place, share = (column, 1.0) if column < 2 * COLUMNS else (2 * COLUMNS, 1 / (count - 2 * COLUMNS))
            for index in range(width):
                flat[row, first_column + place * width + index] += share * _DESCRIPTIONS[columns[row, column], index]


@kernel
def _observe_all(queries: Array, kind: int, cards: int, sums: int, marks: int, rows: Array) -> None:
    for row in range(len(queries)):
        table, player, out = queries[row].table, int(np.int64(queries[row].seat)), rows[row]
        observe(table, player, out, kind)
        for place in range(table.rules.num_players):
            for slot in range(SLOTS):
                out[marks + SLOTS * place + slot] = table.grid[player, slot] == UNKNOWN
                if table.grid[player, slot] == UNKNOWN:
                    out[cards + SLOTS * place + slot] = observed_mean(table, kind) / CARD_SCALE
                    out[sums + place] += observed_mean(table, kind) / SUM_SCALE
            player = next_player(table, player)
        out[-2], out[-1] = table.discard == UNKNOWN, queries[row].frozen
