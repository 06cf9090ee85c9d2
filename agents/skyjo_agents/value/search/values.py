"""Every seat's value at any moment of a match: before the deal, between turns, within one, and at a round's end.

A round's end is valued by the rules, rather than by the network's guess.
"""

import math
from typing import Any

import numpy as np

from skyjo_agents.value.evaluators.queue import EVERY_SEAT, MARGIN, WIN, Evaluator, enqueue_seats, run_stage
from skyjo_agents.value.search.expectimax import ODDS, expectimax
from skyjo_env.engine.chance import derive, pick_card
from skyjo_env.engine.knowledge import afterstate, held_odds, show_drawn
from skyjo_env.engine.rewards import margin
from skyjo_env.engine.rules import (
    begin_round,
    cards_moved,
    clear_matches,
    copies,
    deck_size,
    next_round,
    put_back,
    score_round,
    start_discards,
    turn_up,
    win_share,
)
from skyjo_env.engine.state import (
    CHOOSING,
    HIDDEN,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    MAX_PLAYERS,
    NOBODY,
    OVER,
    REVEAL,
    SLOTS,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
    Table,
    copy_records,
    take,
)
from skyjo_env.jit import assign, kernel, scratch

# Whose values are wanted, for each state.
WANTED = np.dtype(
    [
        ("seats", "i4"),  # a bit for each
        ("learner", "i4"),  # as from `learners_of`
    ]
)


_PLACES = np.dtype([("player", "i1", (MAX_PLAYERS * SLOTS,)), ("slot", "i1", (MAX_PLAYERS * SLOTS,))])
# Samples are a Kronecker sequence with a random shift: unbiased, and far more even than independent ones.
_PRIMES = [number for number in range(2, 600) if all(number % factor for factor in range(2, number))]
_STRIDES = np.array([math.isqrt(prime << 128) % 2**64 for prime in _PRIMES], np.uint64).view(np.int64)
_WAY_BITS = 24  # a stage's item is a row, and below it one of the ways that its cards can fall


def wanted(seats: Array | int, learners: Array) -> Array:
    rows = np.empty(len(learners), WANTED)
    rows["seats"], rows["learner"] = seats, learners
    return rows


def state_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """`[states, players, 2]`: the network's values of states between turns."""
    values = np.zeros((len(tables), players, 2))
    run_stage(evaluator, _list_states, values.reshape(-1, 2), tables, whose)
    return values


def deal_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """The values of rounds in which nobody has moved, in expectation over the first discard."""
    values = np.zeros((len(tables), players, 2))
    run_stage(evaluator, _list_deals, values.reshape(-1, 2), tables, whose)
    return values


@kernel
def _list_states(queries: Array, start: int, tables: Array, whose: Array) -> tuple[int, int]:
    count = 0
    for row in range(start, len(tables)):
        if count + MAX_PLAYERS > len(queries):
            return count, row
        count = enqueue_seats(queries, count, tables[row], whose[row].seats, whose[row].learner, row, 1.0)
    return count, NOBODY


@kernel
def _list_deals(queries: Array, start: int, tables: Array, whose: Array) -> tuple[int, int]:
    count, dealt = 0, scratch(TABLE)
    for row in range(start, len(tables)):
        if count + VALUES * MAX_PLAYERS > len(queries):
            return count, row
        assign(dealt, tables[row])
        for index in range(VALUES):
            if copies(dealt, index):
                chance = copies(dealt, index) / deck_size(dealt)
                begin_round(dealt)
                start_discards(dealt, LOWEST + index)
                count = enqueue_seats(queries, count, dealt, whose[row].seats, whose[row].learner, row, chance)
    return count, NOBODY


def reveal_values(evaluator: Evaluator, tables: Array, whose: Array, players: int, most: Array, keys: Array) -> Array:
    """`[states, players, 2]`, after a round's last move: the expectation over the cards still face down.

    It is exact if they fall in `most[row]` ways or fewer, and otherwise of that many samples, drawn by its key.
    """
    values, later = np.zeros((2, len(tables), players, 2))
    run_stage(evaluator, _list_reveals, later.reshape(-1, 2), tables, whose, most, keys, values)
    values[..., WIN] += later[..., WIN]  # the next round's margin is not this one's
    return values


def scored_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """The values of scored rounds: their real margins, and the chances of winning from their totals."""
    values, later = np.zeros((2, len(tables), players, 2))
    run_stage(evaluator, _list_scored, later.reshape(-1, 2), tables, whose, values)
    values[..., WIN] += later[..., WIN]
    return values


@kernel
def before_first_discard(scored: Table, start: Table) -> None:
    """Write into `start` the round that follows, before chance has touched it."""
    assign(start, scored)
    next_round(start)
    start_discards(start, UNKNOWN)


@kernel
def _count_scored(queries: Array, count: int, scored: Table, whose: Any, row: int, chance: float, values: Array) -> int:
    for seat in range(scored.rules.num_players):
        values[row, seat, MARGIN] += chance * margin(scored, seat)
        if scored.phase == OVER:
            values[row, seat, WIN] += chance * win_share(scored, seat)
    if scored.phase == OVER:
        return count
    start = scratch(TABLE)
    before_first_discard(scored, start)
    return enqueue_seats(queries, count, start, whose.seats, whose.learner, row, chance)


@kernel
def _list_scored(queries: Array, start: int, tables: Array, whose: Array, values: Array) -> tuple[int, int]:
    count = 0
    for row in range(start, len(tables)):
        if count + MAX_PLAYERS > len(queries):
            return count, row
        count = _count_scored(queries, count, tables[row], whose[row], row, 1.0, values)
    return count, NOBODY


@kernel
def _list_reveals(
    queries: Array, start: int, tables: Array, whose: Array, most: Array, keys: Array, values: Array
) -> tuple[int, int]:
    count, places, scored = 0, scratch(_PLACES), scratch(TABLE)
    first_way = start & (1 << _WAY_BITS) - 1
    for row in range(start >> _WAY_BITS, len(tables)):
        cards, ways = _find_unseen(tables[row], places), 1
        for _ in range(cards):
            ways = min(ways * VALUES, most[row] + 1)
        for way in range(first_way, min(ways, most[row])):
            if count + MAX_PLAYERS > len(queries):
                return count, row << _WAY_BITS | way
            chance = _turn_all_up(tables[row], places, cards, ways <= most[row], way, keys[row], scored)
            if chance:
                score_round(scored)
                weight = chance if ways <= most[row] else 1 / most[row]
                count = _count_scored(queries, count, scored, whose[row], row, weight, values)
        first_way = 0
    return count, NOBODY


@kernel
def _find_unseen(table: Table, places: Any) -> int:
    cards = 0
    for symbol in UNKNOWN, HIDDEN:  # the last move's own card comes first
        for player in range(table.rules.num_players):
            for slot in range(SLOTS):
                if table.grid[player, slot] == symbol:
                    places.player[cards], places.slot[cards] = player, slot
                    cards += 1
    return cards


@kernel
def _turn_all_up(table: Table, places: Any, cards: int, exact: bool, way: int, key: int, shown: Table) -> float:
    """Write into `shown` one way for the cards to fall, and return its chance; that of a sample is given as 1."""
    assign(shown, table)
    chance, digits, unseen = 1.0, way, 0
    for index in range(VALUES):
        unseen += table.unseen[index]
    for turned in range(cards):
        player, slot = places.player[turned], places.slot[turned]
        if exact:
            card, digits = LOWEST + digits % VALUES, digits // VALUES
            chance *= max(shown.unseen[card - LOWEST], 0) / (unseen - turned * cards_moved(table))
        else:
            card = pick_card(shown.unseen, derive(key, player * SLOTS + slot) + way * _STRIDES[turned])
        turn_up(shown, player, slot, card)
        if table.grid[player, slot] == UNKNOWN:
            clear_matches(shown, player)
    return chance


def win_chances(evaluator: Evaluator, tables: Array, learners: Array) -> Array:
    """`[states, players]`: the chances of winning, in any phase. Above two players they sum only roughly to one."""
    players, phases, whose = int(tables[0]["rules"]["num_players"]), tables["phase"], wanted(EVERY_SEAT, learners)
    values = np.zeros((len(tables), players, 2))
    if len(rows := np.flatnonzero(phases < HOLDING_DRAWN)):
        values[rows] = state_values(evaluator, take(tables, rows), whose[rows], players)
    if len(rows := np.flatnonzero((phases == HOLDING_DRAWN) | (phases == HOLDING_TAKEN))):
        values[rows] = _after_the_turn(evaluator, take(tables, rows), learners[rows], players)
    if len(rows := np.flatnonzero(phases == REVEAL)):
        most, keys = np.full(len(rows), VALUES**3), np.zeros(len(rows), np.int64)
        values[rows] = reveal_values(evaluator, take(tables, rows), whose[rows], players, most, keys)
    if len(rows := np.flatnonzero(phases == OVER)):
        values[rows] = scored_values(evaluator, take(tables, rows), whose[rows], players)
    return values[..., WIN].clip(0)


def turn_starts(tables: Array) -> Array:
    """A copy of the movers' tables, in which any held card is back on its pile."""
    _put_back(starts := copy_records(tables))
    return starts


@kernel
def _put_back(tables: Array) -> None:
    for table in tables:
        if table.phase == HOLDING_DRAWN or table.phase == HOLDING_TAKEN:
            put_back(table)
            table.phase = CHOOSING


def _after_the_turn(evaluator: Evaluator, tables: Array, learners: Array, players: int) -> Array:
    """Value a turn in progress by playing it out with each card that may be held: a network knows only afterstates."""
    most = len(tables) + (VALUES - 1) * int((tables["held"] == UNKNOWN).sum())
    holding, rows, odds = np.empty(most, TABLE), np.empty(most, np.int64), np.empty(most)
    count = _list_held_cards(tables, holding, rows, odds)
    holding, rows, odds, after = holding[:count], rows[:count], odds[:count], np.empty(count, TABLE)
    _make_best_moves(holding, expectimax(evaluator, holding, learners[rows], evaluator.style.threshold), after)
    values = np.zeros((len(tables), players, 2))
    np.add.at(
        values, rows, odds[:, None, None] * state_values(evaluator, after, wanted(EVERY_SEAT, learners[rows]), players)
    )
    return values


@kernel
def _list_held_cards(tables: Array, holding: Array, rows: Array, odds: Array) -> int:
    count, held = 0, scratch(ODDS)
    for row in range(len(tables)):
        table, hidden = tables[row], tables[row].held == UNKNOWN
        held_odds(table, held.of)
        for index in range(VALUES if hidden else 1):
            if held.of[index] or not hidden:
                assign(holding[count], table)
                if hidden:
                    show_drawn(holding[count], LOWEST + index)
                rows[count], odds[count], count = row, held.of[index] if hidden else 1.0, count + 1
    return count


@kernel
def _make_best_moves(tables: Array, choices: Array, after: Array) -> None:
    for row in range(len(tables)):
        afterstate(tables[row], choices[row].best, UNKNOWN, after[row])
