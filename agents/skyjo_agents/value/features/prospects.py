"""Scalars for the cards still to come: what they are worth to a seat and to its neighbours."""

from typing import Any

import numpy as np

from skyjo_agents.value.features.columns import (
    CLEAR_GAIN,
    FACE_DOWN_GAIN,
    FACE_UP_GAIN,
    FLIP_GAIN,
    GAIN,
    HIGH_CARDS,
    PAIR_GAIN,
    SINGLE,
    TYPICAL_CARD,
)
from skyjo_agents.value.features.shared import CARDS, Stats, largest, on_offer, put, summed
from skyjo_env.engine.rules import column_matches, next_player
from skyjo_env.engine.state import COLUMNS, EMPTY, HIGHEST, LOWEST, ROWS, SLOTS, Array, Table
from skyjo_env.jit import kernel
from skyjo_env.jit.simd import Vector, add, broadcast, dot, load, maximum, store


@kernel
def describe_cards(
    table: Table, seat: int, draws: Vector, flips: Vector, stats: Stats, columns: Array, out: Array, at: int
) -> int:
    """What the cards still to come are worth to this player and the next, and what each can give the other."""
    at, own_wants, own_spares = _describe_prospects(table, seat, 0, draws, flips, stats, columns, out, at)
    at, next_wants, next_spares = _describe_prospects(
        table, next_player(table, seat), 1, draws, flips, stats, columns, out, at
    )
    rivalry = dot(add(own_wants, own_spares), add(next_wants, next_spares)) / 400
    if table.rules.num_players > 2:
        next_spares = summed(SINGLE, columns, table.rules.num_players - 1)  # it is the player before who feeds this one
    values = (
        dot(own_spares, next_wants) / 150,
        dot(next_spares, own_wants) / 150,
        rivalry,
        dot(own_spares, own_wants) / 150,
        dot(draws, load(CARDS, 0)) - np.float64(TYPICAL_CARD),
        max(1 - table.pile_size / 20, 0.0),
        1.0 * table.rules.clear_rows,
    )
    return put(out, at, values)


@kernel
def _describe_prospects(
    table: Table,
    player: int,
    place: int,
    draws: Vector,
    flips: Vector,
    stats: Stats,
    columns: Array,
    out: Array,
    at: int,
) -> tuple[int, Vector, Vector]:
    """Also returns, by card, what clearing with it would save the player, and their unpaired cards."""
    row_pairs = _row_gains(table, player, stats.row_gain)
    gains = maximum(load(stats.row_gain, 0), largest(GAIN, columns, place))
    wants = maximum(load(stats.row_gain, 0), largest(CLEAR_GAIN, columns, place))
    spares, offer = summed(SINGLE, columns, place), on_offer(table, player, flips)
    drawn_gain, taken_gain = dot(gains, draws), dot(gains, offer)
    stats.turn_gain[place] = max(drawn_gain, taken_gain)
    values = (
        drawn_gain / 2 - 2,
        dot(wants, draws) / 1.5,
        dot(summed(FLIP_GAIN, columns, place), flips) / 1.5,
        dot(spares, draws) / 1.5,
        taken_gain / 6,
        dot(wants, offer) / 12,
        dot(spares, offer) / 6,
        row_pairs / 12,
    )
    return put(out, at, values), wants, spares


@kernel
def _row_gains(table: Table, player: int, gains: Array) -> float:
    """Under Row Elimination: by card, what completing a row with it saves. Returns those savings' sum."""
    store(gains, 0, broadcast(0))
    total = 0.0
    for row in range(ROWS if table.rules.clear_rows else 0):
        first = second = EMPTY
        for slot in range(row, SLOTS, ROWS):
            third: Any = np.int64(table.grid[player, slot])
            if third == EMPTY:
                continue
            for card, twin, odd in ((first, second, third), (first, third, second), (second, third, first)):
                if column_matches(card, card, twin) and odd != EMPTY:
                    gain = 2 * card + (odd if odd <= HIGHEST else TYPICAL_CARD)
                    gains[card - LOWEST], total = max(gains[card - LOWEST], gain), total + max(gain, 0) / 2
            first, second = second, third
    return total


@kernel
def describe_neighbours(
    table: Table, seat: int, draws: Vector, flips: Vector, columns: Array, out: Array, at: int
) -> int:
    """Where this player and the next would put a card, and the high cards that cannot be thrown away for free."""
    for place in range(2):
        offer = on_offer(table, next_player(table, seat) if place else seat, flips)
        face_down, pairs = largest(FACE_DOWN_GAIN, columns, place), largest(PAIR_GAIN, columns, place)
        values = (
            dot(largest(FACE_UP_GAIN, columns, place), offer) / 6,
            dot(face_down, offer) / 6,
            dot(pairs, offer) / 8,
            dot(pairs, draws) / 2 - 1,
            dot(maximum(face_down, broadcast(0)), draws) - 2.0,
        )
        at = put(out, at, values)
    at = _describe_high_cards(columns, 0, 1, out, at)
    return _describe_high_cards(columns, table.rules.num_players - 1, 0, out, at)


@kernel
def _describe_high_cards(columns: Array, giver: int, taker: int, out: Array, at: int) -> int:
    """The giver's two highest unpaired cards and highest of all, and what each would let the taker clear."""
    first = second = highest = LOWEST
    for column in range(COLUMNS * giver, COLUMNS * (giver + 1)):
        kind = np.uint16(columns[np.uint64(column)])
        second = max(second, min(first, HIGH_CARDS[kind, 0]), HIGH_CARDS[kind, 1])
        first, highest = max(first, HIGH_CARDS[kind, 0]), max(highest, HIGH_CARDS[kind, 2])
    for card in first, second, highest:
        wanted: Any = np.float32(0)
        for column in range(COLUMNS * taker, COLUMNS * (taker + 1)):
            wanted = max(wanted, CLEAR_GAIN[np.uint16(columns[np.uint64(column)]), np.uint8(card - LOWEST)])
        at = put(out, at, (card / 4 - 1.5, wanted / 12))
    return at
