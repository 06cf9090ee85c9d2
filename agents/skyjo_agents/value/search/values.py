"""Every seat's value at any moment of a match: before the deal, between turns, within a turn, and at a round's end.

A round's end is scored by the rules, and not estimated by the network. Each `_list_` kernel that takes `queries` fills
that queue with afterstates to evaluate, and is called by `run_stage`.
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

# For each state, the seats whose values are wanted.
WANTED = np.dtype(
    [
        ("seats", "i4"),  # a bit for each seat
        ("learner", "i4"),  # as from `learners_of`
    ]
)


_PLACES = np.dtype([("player", "i1", (MAX_PLAYERS * SLOTS,)), ("slot", "i1", (MAX_PLAYERS * SLOTS,))])
# Samples are a Kronecker sequence with a random shift: unbiased, and far more even than independent ones.
_PRIMES = [number for number in range(2, 600) if all(number % factor for factor in range(2, number))]
_STRIDES = np.array([math.isqrt(prime << 128) % 2**64 for prime in _PRIMES], np.uint64).view(np.int64)
_WAY_BITS = 24  # `_list_reveals` packs a row and, in these low bits, an outcome of its cards into one item number


def wanted(seats: Array | int, learners: Array) -> Array:
    """Return a record for each game state that says which seats' values to compute.

    `seats` is a bit mask of those seats. If the network was trained as a best response to a fixed opponent, `learners`
    has the seat that the network plays in each state. Otherwise its entries are NOBODY.
    """
    rows = np.empty(len(learners), WANTED)
    rows["seats"] = seats
    rows["learner"] = learners
    return rows


def state_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """Return the evaluator's values of game states in which no player holds a card.

    The result is `[states, players, 2]`: the chance of winning the match, and the round's score margin in points.
    `whose` says which seats' values are wanted.
    """
    values = np.zeros((len(tables), players, 2))
    run_stage(evaluator, _list_states, values.reshape(-1, 2), tables, whose)
    return values


def deal_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """Return the values of rounds in which nobody has moved yet, in expectation over the discard pile's first card.

    The result is `[states, players, 2]`: the chance of winning the match, and the round's score margin in points.
    `whose` says which seats' values are wanted.
    """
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
    count = 0
    dealt = scratch(TABLE)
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
    """Return the values after a round's last move, in expectation over the cards that are still face down.

    The result is `[states, players, 2]`: the chance of winning the match, and the round's score margin in points. A
    state's expectation is exact if its face-down cards have at most `most[row]` combinations of values. Otherwise it is
    the mean of that many samples, which `keys[row]` seeds.
    """
    values, later = np.zeros((2, len(tables), players, 2))
    run_stage(evaluator, _list_reveals, later.reshape(-1, 2), tables, whose, most, keys, values)
    values[..., WIN] += later[..., WIN]  # only the chance of winning carries over from the next round's start
    return values


def scored_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """Return the values of game states whose round has just been scored.

    The result is `[states, players, 2]`: the chance of winning the match from there, and the round's actual score
    margin in points. `whose` says which seats' values are wanted.
    """
    values, later = np.zeros((2, len(tables), players, 2))
    run_stage(evaluator, _list_scored, later.reshape(-1, 2), tables, whose, values)
    values[..., WIN] += later[..., WIN]
    return values


@kernel
def before_first_discard(scored: Table, start: Table) -> None:
    """Write into `start` the beginning of the round after `scored`, with the first discard still UNKNOWN."""
    assign(start, scored)
    next_round(start)
    start_discards(start, UNKNOWN)


@kernel
def _count_scored(queries: Array, count: int, scored: Table, whose: Any, row: int, chance: float, values: Array) -> int:
    """Add one outcome of a finished round to `values[row]`, weighted by `chance`, and return the queue's new length.

    The score margins are always added. If the match is over, so is each seat's share of the win. Otherwise the next
    round's start is appended to `queries`, for the network to give the chances of winning.
    """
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
    count = 0
    places = scratch(_PLACES)
    scored = scratch(TABLE)
    first_way = start & (1 << _WAY_BITS) - 1
    for row in range(start >> _WAY_BITS, len(tables)):
        cards = _find_unseen(tables[row], places)
        ways = 1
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
    """List in `places` the player and slot of each card whose value is not known yet, and return their number."""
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
    """Copy the game state `table` into `shown`, and give a value to each card that is not known yet.

    `places` lists where those cards lie, and `cards` is their number. With `exact`, `way` is an index into all
    combinations of their values, and that combination's probability is returned. Otherwise `way` is the index of a
    random sample, which `key` seeds, and 1 is returned.
    """
    assign(shown, table)
    chance = 1.0
    digits = way
    unseen = 0
    for index in range(VALUES):
        unseen += table.unseen[index]
    for turned in range(cards):
        player, slot = places.player[turned], places.slot[turned]
        if exact:
            card = LOWEST + digits % VALUES
            digits = digits // VALUES
            chance *= max(shown.unseen[card - LOWEST], 0) / (unseen - turned * cards_moved(table))
        else:
            card = pick_card(shown.unseen, derive(key, player * SLOTS + slot) + way * _STRIDES[turned])
        turn_up(shown, player, slot, card)
        if table.grid[player, slot] == UNKNOWN:
            clear_matches(shown, player)
    return chance


def win_chances(evaluator: Evaluator, tables: Array, learners: Array) -> Array:
    """Return each player's chance of winning the match, as `[states, players]`, for game states at any stage of play.

    With more than two players, each seat is valued separately, so a state's chances sum only roughly to one.
    """
    players = int(tables[0]["rules"]["num_players"])
    phases = tables["phase"]
    whose = wanted(EVERY_SEAT, learners)
    values = np.zeros((len(tables), players, 2))
    if len(rows := np.flatnonzero(phases < HOLDING_DRAWN)):
        values[rows] = state_values(evaluator, take(tables, rows), whose[rows], players)
    if len(rows := np.flatnonzero((phases == HOLDING_DRAWN) | (phases == HOLDING_TAKEN))):
        values[rows] = _after_the_turn(evaluator, take(tables, rows), learners[rows], players)
    if len(rows := np.flatnonzero(phases == REVEAL)):
        most = np.full(len(rows), VALUES**3)
        keys = np.zeros(len(rows), np.int64)
        values[rows] = reveal_values(evaluator, take(tables, rows), whose[rows], players, most, keys)
    if len(rows := np.flatnonzero(phases == OVER)):
        values[rows] = scored_values(evaluator, take(tables, rows), whose[rows], players)
    return values[..., WIN].clip(0)


def turn_starts(tables: Array) -> Array:
    """Return a copy of the tables as they were at the start of the turn, with any held card back on its pile."""
    _put_back(starts := copy_records(tables))
    return starts


@kernel
def _put_back(tables: Array) -> None:
    for table in tables:
        if table.phase == HOLDING_DRAWN or table.phase == HOLDING_TAKEN:
            put_back(table)
            table.phase = CHOOSING


def _after_the_turn(evaluator: Evaluator, tables: Array, learners: Array, players: int) -> Array:
    """Value a turn in progress by playing the best move with each card that the mover may hold.

    A network can value only afterstates, so the turn has to be finished first.
    """
    most = len(tables) + (VALUES - 1) * int((tables["held"] == UNKNOWN).sum())
    holding = np.empty(most, TABLE)
    rows = np.empty(most, np.int64)
    odds = np.empty(most)
    count = _list_held_cards(tables, holding, rows, odds)
    holding = holding[:count]
    rows = rows[:count]
    odds = odds[:count]
    after = np.empty(count, TABLE)
    _make_best_moves(holding, expectimax(evaluator, holding, learners[rows], evaluator.style.threshold), after)
    values = np.zeros((len(tables), players, 2))
    np.add.at(
        values, rows, odds[:, None, None] * state_values(evaluator, after, wanted(EVERY_SEAT, learners[rows]), players)
    )
    return values


@kernel
def _list_held_cards(tables: Array, holding: Array, rows: Array, odds: Array) -> int:
    """Expand each game state into one state for each value that the card in hand may have, and return their number.

    The new states go into `holding`, their rows of `tables` into `rows`, and their probabilities into `odds`. A state
    whose card in hand is known is copied once, with probability 1.
    """
    count = 0
    held = scratch(ODDS)
    for row in range(len(tables)):
        table = tables[row]
        hidden = tables[row].held == UNKNOWN
        held_odds(table, held.of)
        for index in range(VALUES if hidden else 1):
            if held.of[index] or not hidden:
                assign(holding[count], table)
                if hidden:
                    show_drawn(holding[count], LOWEST + index)
                rows[count] = row
                odds[count] = held.of[index] if hidden else 1.0
                count += 1
    return count


@kernel
def _make_best_moves(tables: Array, choices: Array, after: Array) -> None:
    for row in range(len(tables)):
        afterstate(tables[row], choices[row].best, UNKNOWN, after[row])
