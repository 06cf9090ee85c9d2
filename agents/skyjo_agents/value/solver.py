"""Backward induction for small games: two players and one round, with cards drawn with replacement.

Nobody knows a face-down card, and a drawn card is private only within its turn, so this is a game of perfect
information with chance. A position consists of two grids, up to the order of their columns and cards, the top discard,
and the number of turns left. That number is needed because both players may do best to pass until the turn limit, so
that value iteration without it would not converge.

A value is packed into one integer, with the chance of winning in its high bits and the round's margin in its low bits.
So comparing two values compares their chances first and their margins second, and every machine rounds them alike.
"""

import math
import threading
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from skyjo_agents.value.features.shared import COLUMN_KINDS, KIND_OF, column_kind, up_next
from skyjo_agents.value.search.move_ordering import distinct_actions
from skyjo_env import Rules
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.rewards import margin
from skyjo_env.engine.rules import column_matches, highest_openings, score_round, turns_left, win_share
from skyjo_env.engine.state import (
    DRAW,
    EMPTY,
    FLIP,
    HIDDEN,
    HOLDING_DRAWN,
    LOWEST,
    NOBODY,
    OPENING_FLIPS,
    REVEAL,
    ROWS,
    SLOTS,
    SYMBOLS,
    TABLE,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import assign, inlined, kernel, scratch
from skyjo_env.rules import new_games
from skyjo_env.view import slot_bits

MAX_POSITIONS = 150_000_000  # about a gigabyte

_MARGIN_BITS = 28
_CERTAIN = 1 << 34  # a chance of 1
_POINT = 1 << 18  # one point of margin
_LEVEL = 1 << _MARGIN_BITS - 1  # a margin of 0
_BOTH = (_CERTAIN << _MARGIN_BITS) + 2 * _LEVEL  # the sum of the two players' values
BY_CARD = np.dtype([("of", "i8", (VALUES,))])


class Solution(NamedTuple):
    """A solved two-player game: the exact value of every position, and the lookup tables that give each grid a number.

    A value is one integer, which packs the chance of winning and the score margin. The value arrays have an axis for
    each player's grid, and hold the values of the player on the first of those axes. After the opening, that is the
    player who has just moved. Grids with more cards face down have lower numbers.
    """

    cards: Array  # the deck's card values; a `discard` axis below is indexed like this array
    copies: Array  # how many cards of each of those values the deck has
    card_index: Array  # [symbol]: a card's index in `cards`
    column_index: Array  # [column kind]: a column's number among those that this deck can form
    grid_index: Array  # a grid's number, looked up by its columns' numbers as digits in base `column_count`
    column_count: int
    opening: Array  # [grid, discard, grid]: seat 0's values in the opening, before any lot is drawn
    turns: Array  # [turns left, grid, discard, grid]: the values while there is no finisher
    last_turn: Array  # [grid, discard, grid]: the finisher's values before the other player's last turn
    reveals: Array  # [whether the second grid is the finisher's, grid, grid]: the values before the final reveal


def positions(rules: Rules) -> int:
    """Return the number of positions in a two-player round with these rules' cards, drawn with replacement."""
    cards = len(rules.copies)
    # Three equal cards clear.
    kinds = (math.comb(symbols + ROWS - 1, ROWS) - cards + 1 for symbols in (cards + 1, cards))
    grids, finished = (math.comb(count + rules.columns - 1, rules.columns) for count in kinds)
    return grids * cards * (grids - finished) * 2 * rules.max_turns


def obstacle(rules: Rules) -> str | None:
    """Return the reason why these rules cannot be solved, or None if they can."""
    needs = {
        "two players": rules.num_players == 2,
        "max_rounds=1": rules.max_rounds == 1,
        "with_replacement": rules.with_replacement,
        "no clear_rows": not rules.clear_rows,
        f"at most {MAX_POSITIONS:,} positions, not {positions(rules):,}": positions(rules) <= MAX_POSITIONS,
    }
    unmet = [need for need, met in needs.items() if not met]
    return f"solving a game needs {'; '.join(unmet)}. The rules 'mini' can be solved" if unmet else None


_solved: dict[Rules, Solution] = {}
_solving = threading.Lock()


def solution_of(rules: Rules) -> Solution:
    """Return the solution of these rules, which is computed once and shared by all threads.

    Solutions stay cached for as long as their positions together do not exceed MAX_POSITIONS.
    """
    with _solving:
        if rules not in _solved:
            if problem := obstacle(rules):
                raise ValueError(problem)
            if sum(map(positions, [*_solved, rules])) > MAX_POSITIONS:
                _solved.clear()
            _solved[rules] = _solve(rules)
        return _solved[rules]


def _solve(rules: Rules) -> Solution:
    """Solve the two-player game with these rules by backward induction, and return the value of every position.

    The positions after the round's last move are valued first, and then those before the last turn. Next come the
    earlier turns, by the number of turns left before the turn limit, and finally the opening flips.
    """
    grids, solution = _unsolved(rules)
    opening, turns, last_turn, reveals = solution[-4:]
    cards = len(solution.cards)
    open_grids = turns.shape[1]
    tables = new_games(rules, len(grids))["table"].copy()
    tables["grid"][:, 0] = grids
    tables["finisher"] = NOBODY
    tables["phase"] = HOLDING_DRAWN
    tables["face_down"][:, 0] = slot_bits(grids == HIDDEN)
    tables["empty"][:, 0] = slot_bits(grids == EMPTY)
    moves = np.full((open_grids, cards, DRAW, cards), NOBODY)
    starters = np.empty((len(opening), len(opening)), np.int64)
    _list_moves(solution, tables, moves)
    _compare_grids(tables, open_grids, reveals, starters)
    # For each grid, the grids that its flips lead to, as `[flip, card]`.
    flips = [each[each[:, 0] != NOBODY] // cards for each in moves[:, 0, FLIP:]]

    def expected(by_card: Array) -> Array:
        return np.asarray(mean.py_func(by_card, solution.copies))  # type: ignore[attr-defined]

    for by_grid in np.moveaxis(reveals, 1, 0), np.moveaxis(reveals, 2, 0):
        for grid in reversed(range(open_grids)):
            by_grid[grid] = expected(by_grid[flips[grid][0]])

    finishers = np.repeat(reveals[1, :, open_grids:], cards, axis=0)
    _back_up(moves, finishers, solution.copies, last_turn[open_grids:])
    turns[0] = reveals[0, :open_grids, None, :open_grids]
    for left in range(1, len(turns)):
        # These rows are unused by finishers, so one array holds every afterstate.
        last_turn[:open_grids] = turns[left - 1]
        _back_up(moves, last_turn.reshape(-1, open_grids), solution.copies, turns[left])

    second = turns[-1, : len(opening), :, : len(opening)]  # if the second seat starts
    first = _BOTH - second.transpose()
    by_lot = mean.py_func([first, second], np.ones(2, np.int64))  # type: ignore[attr-defined]
    opening[...] = np.choose(starters[:, None] - 1, [first, second, by_lot])
    to_flip = np.flatnonzero((grids == HIDDEN).sum(axis=1) > rules.slots - OPENING_FLIPS)
    for by_grid, best in (opening.transpose(), np.min), (opening, np.max):
        for grid in reversed(to_flip):
            by_grid[grid] = best([expected(by_grid[shown]) for shown in flips[grid]], axis=0)
    return solution


def _unsolved(rules: Rules) -> tuple[Array, Solution]:
    """Return every possible grid of one player, as `[grid, slot]`, and a `Solution` whose values are all still zero.

    Grids that differ only in the order of their columns, or of the cards within a column, are listed once.
    """
    cards = np.array(list(rules.copies))
    copies = np.array(list(rules.copies.values()))
    columns = np.array([*combinations_with_replacement([*rules.copies, HIDDEN], ROWS), (EMPTY,) * ROWS], np.int64)
    columns = columns[~column_matches.py_func(*columns.T)]  # type: ignore[attr-defined]
    card_index = np.zeros(SYMBOLS, np.int64)
    column_index = np.zeros(COLUMN_KINDS, np.int64)
    card_index[cards - LOWEST] = range(len(cards))
    column_index[KIND_OF[*(columns - LOWEST).T]] = range(len(columns))

    ordered = np.array(list(product(range(len(columns)), repeat=rules.columns)))
    keyed = np.column_stack([-(columns[ordered] == HIDDEN).sum(axis=(1, 2)), np.sort(ordered)])
    distinct, grid_index = np.unique(keyed, axis=0, return_inverse=True)
    grids = np.full((len(distinct), SLOTS), EMPTY)
    face_down = -distinct[:, 0]
    grids[:, : rules.slots] = columns[distinct[:, 1:]].reshape(len(grids), -1)

    openings = (face_down >= rules.slots - OPENING_FLIPS).sum()
    open_grids = (face_down > 0).sum()
    shapes = [
        (openings, len(cards), openings),
        (2 * rules.max_turns + 1, open_grids, len(cards), open_grids),
        (len(grids), len(cards), open_grids),
        (2, len(grids), len(grids)),
    ]
    indices = cards, copies, card_index, column_index, grid_index.ravel(), len(columns)
    return grids, Solution(*indices, *(np.zeros(shape, np.int64) for shape in shapes))


@inlined
def _grid_index(solution: Solution, table: Table, player: int) -> int:
    digits = 0
    for column in range(table.rules.columns):
        digits = digits * solution.column_count + solution.column_index[column_kind(table, player, column)]
    return int(solution.grid_index[digits])


@kernel
def _list_moves(solution: Solution, tables: Array, moves: Array) -> None:
    """Fill the solver's transition table `moves`, whose axes are `[grid, held card, action, card turned up]`.

    An entry is the index of the afterstate: the new grid's number × the number of card values + the new top discard's
    index. Entries are left alone for illegal actions, and for actions with the same effect as a lower one.
    """
    after = scratch(TABLE)
    cards = solution.cards
    for grid in range(len(moves)):
        table = tables[grid]
        actions = distinct_actions(tables[grid])
        for held in range(len(cards)):
            table.held = cards[held]
            for action in range(DRAW):
                for shown in range(len(cards) if actions >> action & 1 else 0):
                    afterstate(table, action, cards[shown], after)
                    discard = solution.card_index[after.discard - LOWEST]
                    moves[grid, held, action, shown] = _grid_index(solution, after, 0) * len(cards) + discard


@kernel
def _compare_grids(tables: Array, open_grids: int, reveals: Array, starters: Array) -> None:
    """Fill the solver's tables for each pair of the two players' grids.

    `reveals` gets the final value of each pair with no card face down. `starters` gets a bit mask of who may start the
    round, for each pair that the opening flips can give.
    """
    pair = scratch(TABLE)
    for first in range(len(tables)):
        for second in range(len(tables)):
            assign(pair, tables[first])
            for slot in range(SLOTS):
                pair.grid[1, slot] = tables[second].grid[0, slot]
            if max(first, second) < len(starters):
                starters[first, second] = highest_openings(pair)
            for finished in range(2 if min(first, second) >= open_grids else 0):
                pair.finisher = 1 if finished else NOBODY
                pair.totals[0] = 0
                pair.totals[1] = 0
                score_round(pair)
                win = int(win_share(pair, 0) * _CERTAIN)
                lead = int(margin(pair, 0)) * _POINT
                reveals[finished, first, second] = (win << _MARGIN_BITS) + _LEVEL + lead


@kernel
def _back_up(moves: Array, after: Array, copies: Array, before: Array) -> None:
    """Compute the optimal values one turn earlier, by one Bellman backup through the transition table `moves`.

    `after` has the mover's values after the turn, as `[afterstate, other player's grid]`. `before` gets the other
    player's values before the turn, as `[other player's grid, top discard, mover's grid]`. `copies` has the deck's
    number of cards of each value, which gives the odds of draws and flips.
    """
    cards = len(copies)
    shown = scratch(BY_CARD)
    taken = scratch(BY_CARD)
    drawn = scratch(BY_CARD)
    for grid in range(len(moves)):
        for other in range(len(before)):
            for held in range(cards):
                best = 0
                for action in range(DRAW):
                    if action == FLIP:  # a card that was taken must be placed
                        taken.of[held] = best
                    first = moves[grid, held, action, 0]
                    if first == NOBODY:
                        continue
                    if first == moves[grid, held, action, cards - 1]:  # no card shows, or none that matters
                        best = max(best, after[first, other])
                        continue
                    for index in range(cards):
                        shown.of[index] = after[moves[grid, held, action, index], other]
                    best = max(best, mean(shown.of, copies))
                drawn.of[held] = best
            drawing = mean(drawn.of, copies)
            for discard in range(cards):
                before[other, discard, grid] = _BOTH - max(drawing, taken.of[discard])


@inlined
def mean(values: Any, weights: Array) -> Any:
    """Return the weighted mean of the solver's values, each an integer that packs a chance of winning and a margin.

    The two parts are averaged separately, and each is rounded to the nearest unit.
    """
    wins = margins = total = 0
    for index in range(len(weights)):
        wins = wins + weights[index] * (values[index] >> _MARGIN_BITS)
        margins = margins + weights[index] * (values[index] & 2 * _LEVEL - 1)
        total += weights[index]
    return ((wins + total // 2) // total << _MARGIN_BITS) + (margins + total // 2) // total


@inlined
def unpacked(value: Any) -> tuple[Any, Any]:
    """Split one of the solver's integer values into the chance of winning and the score margin in points."""
    return (value >> _MARGIN_BITS) / _CERTAIN, ((value & 2 * _LEVEL - 1) - _LEVEL) / _POINT


@inlined
def value_of(solution: Solution, table: Table, seat: int, opening: bool) -> int:
    """Look up the seat's exact value of a game state between turns.

    The value is one integer, which packs the chance of winning and the score margin. Set `opening` while the players
    turn up their first two cards, or just after they have. The value is then taken before the starting player is
    chosen, so it averages over a random tie-break.
    """
    first = 0 if opening else 1 - up_next(table)
    own = _grid_index(solution, table, first)
    other = _grid_index(solution, table, 1 - first)
    discard = solution.card_index[table.discard - LOWEST]
    if opening:
        value = solution.opening[own, discard, other]
    elif table.phase == REVEAL:
        value = solution.reveals[int(table.finisher != NOBODY), own, other]
    elif table.finisher != NOBODY:
        value = solution.last_turn[own, discard, other]
    else:
        value = solution.turns[turns_left(table), own, discard, other]
    return int(value if seat == first else _BOTH - value)
