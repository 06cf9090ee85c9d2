"""The features of an afterstate from one seat, and the encoders that turn many afterstates into a model's inputs.

The features' names refer to players relative to that seat. *Own* is the seat itself, *next* moves after it, and
*previous* moves before it. The *threat* is the opponent nearest to finishing, and the *rival* is the opponent with the
lowest expected total. Each module lists its features' names beside the code that computes them, in the same order.

Stored networks were trained on exactly the numbers that this package computes. So never change or reorder a feature. To
add scalars, add a new set at the end of `_ADDED_NAMES`.
"""

from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, Protocol, TypeAlias

import numpy as np

from skyjo_agents.value.features.countdown import COUNTDOWN_NAMES, describe_countdown
from skyjo_agents.value.features.endings import ENDING_NAMES, describe_endings
from skyjo_agents.value.features.finishing import FINISHING_NAMES, describe_finishing
from skyjo_agents.value.features.shared import (
    CARD_VARIANCE,
    CARDS,
    DESCRIPTIONS,
    FAR,
    NO_COLUMN,
    STATS,
    TYPICAL_CARD,
    column_kind,
    drawn_odds,
    grid_cards,
    place_of,
    pool_odds,
    put,
    up_next,
)
from skyjo_agents.value.features.standing import (
    CARD_NAMES,
    FINISH_NAMES,
    MATCH_NAMES,
    NEIGHBOUR_NAMES,
    RIVAL_NAMES,
    describe_cards,
    describe_finish,
    describe_match,
    describe_neighbours,
    describe_rivals,
)
from skyjo_env import Rules, observation_slices
from skyjo_env.engine.observation import (
    CARD_SCALE,
    KINDS,
    SUM_SCALE,
    TOKENS,
    Observation,
    observation_size,
    observe,
    observed_mean,
)
from skyjo_env.engine.rules import next_player, turns_left
from skyjo_env.engine.state import COLUMNS, LOWEST, MAX_PLAYERS, NOBODY, OPENING, SLOTS, SYMBOLS, UNKNOWN, Array, Table
from skyjo_env.jit import count_bits, kernel, scratch
from skyjo_env.jit.simd import dot, load

# Each category's name, and how many values it can take.
_CATEGORY_SIZES = {
    "discard": SYMBOLS,
    "own_face_down": SLOTS + 1,
    "next_face_down": SLOTS + 1,
    "threat_face_down": SLOTS + 1,
    "turns_to_wait": MAX_PLAYERS,
    "finisher": MAX_PLAYERS + 1,
    "starter": MAX_PLAYERS + 2,
    "players": MAX_PLAYERS,
}
CATEGORY_NAMES = tuple(_CATEGORY_SIZES)
"""The name of each categorical feature, in the network's order."""
CATEGORIES = len(CATEGORY_NAMES)
CATEGORY_VALUES = sum(_CATEGORY_SIZES.values())
_CATEGORY_STARTS = tuple(accumulate(_CATEGORY_SIZES.values(), initial=0))

_ROUND_NAMES = (
    "lead_over_mean_sum",
    "own_sum",
    "lead_over_lowest_sum",
    "next_sum",
    "mean_face_down_card",
    "turn_limit_near",
    "frozen",  # 1 in the seat of a best response's opponent
)
# What each set of inputs adds to the set before it.
_ADDED_NAMES = {
    "round": _ROUND_NAMES,
    "match": CARD_NAMES + FINISH_NAMES + MATCH_NAMES,
    "endings": RIVAL_NAMES + NEIGHBOUR_NAMES + ENDING_NAMES,
    "finishing": FINISHING_NAMES,
    "countdown": COUNTDOWN_NAMES,
}
SCALAR_NAMES = tuple(chain(*_ADDED_NAMES.values()))
"""The name of each scalar feature, in the network's order."""
SCALAR_SETS = dict(zip(_ADDED_NAMES, accumulate(map(len, _ADDED_NAMES.values())), strict=True))
"""The number of scalar features for each choice of `td.inputs`. Each choice uses that many of the first ones."""
ROUND_SCALARS, MATCH_SCALARS, ENDING_SCALARS, FINISHING_SCALARS, ALL_SCALARS = SCALAR_SETS.values()
FROZEN_SCALAR = SCALAR_NAMES.index("frozen")

FEATURES = np.dtype(
    [
        ("scalars", "f4", (ALL_SCALARS,)),
        ("categories", "i2", (CATEGORIES,)),
        ("columns", "i2", (MAX_PLAYERS * COLUMNS,)),  # column kinds: the seat's own, then the others' in turn order
    ]
)
Features: TypeAlias = Any
_DESCRIPTIONS = np.pad(DESCRIPTIONS, ((0, 1), (0, 0)))  # with a row for NO_COLUMN


@kernel
def describe(table: Table, seat: int, frozen: bool, scalars: int, counts_top_discard: bool, out: Features) -> None:
    """Write the value network's input features for the state `table`, as seen from `seat`, into the record `out`.

    The real-valued features are computed in groups, until there are at least `scalars` of them. `frozen` says whether a
    fixed opponent plays the seat. `counts_top_discard` says whether the odds of a draw from an empty pile include the
    top discard, as older networks expect.
    """
    stats = scratch(STATS)
    players = table.rules.num_players
    draws = drawn_odds(table, counts_top_discard)
    flips = pool_odds(table.unseen)
    mean = dot(flips, load(CARDS, 0))

    player = seat
    others = 0.0
    lowest = FAR
    threat = 1
    for place in range(players):
        for column in range(COLUMNS):
            out.columns[COLUMNS * place + column] = column_kind(table, player, column)
        points, unseen = grid_cards(out.columns, place)
        stats.sums[place] = points + unseen * mean
        stats.variances[place] = unseen * CARD_VARIANCE
        stats.totals[place] = table.totals[player]
        stats.face_down[place] = count_bits(table.face_down[player])
        if place:
            others += stats.sums[place]
            lowest = min(lowest, stats.sums[place])
            threat = place if stats.face_down[place] < stats.face_down[threat] else threat
        player = next_player(table, player)

    wait = place_of(table, up_next(table), seat)
    finisher = NOBODY if table.finisher == NOBODY else place_of(table, seat, table.finisher)
    starter = NOBODY if table.starter == NOBODY else place_of(table, seat, table.starter)
    categories = (
        np.int64(table.discard - LOWEST),
        np.int64(stats.face_down[0]),
        np.int64(stats.face_down[1]),
        np.int64(stats.face_down[threat]),
        wait,
        finisher + 1,
        starter + 2 if table.phase == OPENING else 0,
        players - 1,
    )
    for index in range(CATEGORIES):
        out.categories[index] = _CATEGORY_STARTS[index] + categories[index]

    own = np.float64(stats.sums[0])
    limit_near = max(1 - turns_left(table) / (10 * players), 0.0)
    lead = others / (players - 1) - own
    at = put(out.scalars, 0, (lead / 15, own / 20 - 2, (lowest - own) / 15, stats.sums[1] / 20 - 2))
    at = put(out.scalars, at, (np.float64(mean - TYPICAL_CARD), limit_near, 1.0 * frozen))
    if scalars > ROUND_SCALARS:
        at = describe_cards(table, seat, draws, flips, stats, out.columns, out.scalars, at)
        at = describe_finish(table, seat, finisher, threat, stats, out.scalars, at)
        at = describe_match(table, stats, out.scalars, at)
    if scalars > MATCH_SCALARS:
        threat = finisher if finisher > 0 else threat
        at = describe_rivals(table, threat, stats, out.scalars, at)
        at = describe_neighbours(table, seat, draws, flips, out.columns, out.scalars, at)
        describe_endings(table, seat, finisher, threat, draws, flips, stats, out.columns, out.scalars, at)
    if scalars > ENDING_SCALARS:
        describe_finishing(table, seat, finisher, threat, flips, stats, out.columns, out.scalars, ENDING_SCALARS)
    if scalars > FINISHING_SCALARS:
        describe_countdown(table, seat, out.scalars, FINISHING_SCALARS)


class Encoder(Protocol):
    """Anything that turns queries, each an afterstate and the seat to value it for, into a value model's inputs."""

    def encode(self, queries: Array) -> tuple[Array, ...]:
        """Return the arguments of the model's `forward`, with a row for each afterstate in `queries`."""


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes afterstates as the built-in value network's three inputs.

    They are an index for each column of cards, which identifies its contents; categorical features; and real-valued
    ones.
    """

    players: int  # the largest number of players; smaller tables are padded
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
    """Encodes afterstates as the built-in network's features in one vector, whose length fits every table size.

    The vector has the scalars; the categories, one-hot; a description of each of the seat's columns and of the next
    player's; and the mean description of the other players' columns.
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
    """Encodes an afterstate as the environment's observation for the seat that is valued, with a few more inputs.

    A card that is about to be turned up is given the mean value of the unseen cards. The observation is followed by a
    flag for each of the 12 × players slots, which is 1 if that card is in the slot, and by a flag that is 1 if that
    card is the top discard. A last flag is 1 if the seat is the fixed opponent that a best response is trained against.
    """

    players: int
    kind: Observation

    @property
    def size(self) -> int:
        return observation_size(self.players, self.kind) + SLOTS * self.players + 2

    def encode(self, queries: Array) -> tuple[Array, ...]:
        slices = observation_slices(Rules(self.players))
        rows = np.empty((len(queries), self.size), np.float32)
        starts = slices["cards"].start, slices["expected_sum"].start, observation_size(self.players, self.kind)
        _observe_all(queries, KINDS.index(self.kind), *starts, rows)
        return (rows,)


@dataclass(frozen=True)
class TokenEncoder:
    """Encodes an afterstate as one seat's "tokens" observation, plus a flag for whether a fixed opponent plays it."""

    players: int

    @property
    def size(self) -> int:
        return observation_size(self.players, "tokens") + 1

    def encode(self, queries: Array) -> tuple[Array, ...]:
        rows = np.empty((len(queries), self.size), np.int8)
        _tokenize_all(queries, rows)
        return (rows,)


@kernel
def _tokenize_all(queries: Array, rows: Array) -> None:
    for row in range(len(queries)):
        observe(queries[row].table, queries[row].seat, rows[row], TOKENS)
        rows[row, -1] = queries[row].frozen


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
    width = _DESCRIPTIONS.shape[1]
    first_column = scalars.shape[1] + CATEGORY_VALUES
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
        table = queries[row].table
        player = int(np.int64(queries[row].seat))
        out = rows[row]
        observe(table, player, out, kind)
        for place in range(table.rules.num_players):
            for slot in range(SLOTS):
                out[marks + SLOTS * place + slot] = table.grid[player, slot] == UNKNOWN
                if table.grid[player, slot] == UNKNOWN:
                    out[cards + SLOTS * place + slot] = observed_mean(table, kind) / CARD_SCALE
                    out[sums + place] += observed_mean(table, kind) / SUM_SCALE
            player = next_player(table, player)
        out[-2] = table.discard == UNKNOWN
        out[-1] = queries[row].frozen
