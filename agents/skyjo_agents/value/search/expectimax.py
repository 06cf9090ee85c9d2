"""The move chooser: expectimax to the end of the mover's turn, with the evaluator's values at the afterstates.

A first pass is quick. It leaves a card that is about to show UNKNOWN, and tries few slots with each card that a draw
may bring. A move filter then keeps the moves within a threshold of the best, and a second pass values those with
every slot; with a card in hand, also over every card that may show. A thorough pass does all that before a draw too.
"""

import math
import threading
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.architecture import NO_FILTER, THOROUGH
from skyjo_agents.value.evaluators.queue import MARGIN, WIN, Evaluator, enqueue, run_stage, utility
from skyjo_agents.value.search.move_ordering import (
    FLIPS,
    PLACES,
    SLOT_INDEX,
    distinct_actions,
    first_alike,
    index_slots,
    probe_card,
    promising,
)
from skyjo_env.engine.knowledge import afterstate, draw_odds, flip_odds, forget_counts
from skyjo_env.engine.rules import advance, highest_openings, legal_actions, next_player, turns_card_up
from skyjo_env.engine.state import (
    ACTIONS,
    CHOOSING,
    DRAW,
    LOWEST,
    NOBODY,
    OPENING,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import assign, count_bits, kernel, lowest_bit, scratch

IN_HAND = VALUES  # after the cards that a draw may bring: the discard, or the card that is held already
ODDS = np.dtype([("of", "f8", (VALUES,))])

# How a turn goes on. For each card that a draw may bring, and last for the discard: the best action, and its value.
PLAN = np.dtype([("values", "f8", (VALUES + 1, 2)), ("actions", "i1", (VALUES + 1,))])
CHOICE = np.dtype(
    [
        ("values", "f8", (ACTIONS, 2)),  # the mover's, after each legal action; NaN for the others
        ("utilities", "f8", (ACTIONS,)),
        ("plan", PLAN),  # only where a pile is to be chosen
        ("distinct", "i4"),  # a bit for each legal action that no lower one is like
        ("best", "i4"),
    ]
)
Choice: TypeAlias = Any

# What is known so far of a state that is searched. Its cells are `[card, action]`. Sets of actions are bits.
_ROOT = np.dtype(
    [
        ("odds", "f8", (VALUES,)),
        ("valued", "i4", (VALUES + 1,)),  # by card, the actions whose cells are filled or enqueued...
        ("tried", "i4", (VALUES + 1,)),  # ...and those that this pass chooses among
        ("open", "i4"),  # the actions that this pass values
        ("probe", "i4"),  # the index of the card by which the slots are ordered
    ]
)
_Root: TypeAlias = Any
_CELLS = (VALUES + 1) * ACTIONS
_BLOCK = 256  # states at a time

_QUICK, _FULL, _THOROUGH = range(3)  # a pass's depth
_PLAN_GAP = 0.01  # in utility: with a card that may be drawn, a move further behind is not worked out
_CLOSE = 0.3  # points: a quick plan tries the second-best slot too, if it is this close to the best
_FEW_FACE_DOWN = 2
_LONG_ROUND = 30  # turns by each player: twice the usual
_IMPATIENCE_A_TURN, _MOST_IMPATIENCE = 0.002, 0.04  # in the chance of winning


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.roots, self.cells = np.zeros(_BLOCK, _ROOT), np.zeros((_BLOCK * _CELLS, 2))


_workspace = _Workspace()


def expectimax(evaluator: Evaluator, tables: Array, learners: Array, threshold: float | None) -> Array:
    """A CHOICE for the player to move at each table. With no `threshold`, from the quick pass alone."""
    choices, roots, cells = np.empty(len(tables), CHOICE), _workspace.roots, _workspace.cells
    last = _THOROUGH if threshold == THOROUGH else _FULL
    passes = (_QUICK,) if threshold is None else (_QUICK, last) if threshold < NO_FILTER else (last,)
    win_weight, gap = evaluator.style.win_weight, threshold or 0.0
    if not evaluator.style.counts_cards:
        forget_counts(tables := tables.copy())
    for start in range(0, len(tables), _BLOCK):
        block, seats = tables[start : start + _BLOCK], learners[start : start + _BLOCK]
        any_choosing = _open_roots(block, roots)
        for depth in passes:
            run_stage(evaluator, _list_moves, cells, block, seats, roots, cells, depth)
            if any_choosing:
                run_stage(evaluator, _list_draws, cells, block, seats, roots, cells, depth, win_weight)
            if any_choosing and depth == _THOROUGH:
                run_stage(evaluator, _list_plans, cells, block, seats, roots, cells, win_weight)
            if not _back_up(block, roots, cells, win_weight, gap, choices[start : start + _BLOCK]):
                break
    return choices


def playout_choices(evaluator: Evaluator, tables: Array, learners: Array) -> Array:
    """The choices of self-play, rollouts and luck: by the quick pass, unless the evaluator is a thorough one."""
    style = evaluator.style
    threshold = THOROUGH if style.exact else NO_FILTER if style.threshold == THOROUGH else None
    return expectimax(evaluator, tables, learners, threshold)


@kernel
def _open_roots(tables: Array, roots: Array) -> bool:
    any_choosing = False
    for row in range(len(tables)):
        table, root = tables[row], roots[row]
        for index in range(VALUES + 1):
            root.valued[index] = 0
        if table.phase == CHOOSING:
            draw_odds(table, root.odds)
            any_choosing = True
        root.open = legal_actions(table) if table.phase == CHOOSING else distinct_actions(table)
    return any_choosing


@kernel
def _enqueue_actions(
    queries: Array, count: int, table: Table, learner: int, actions: int, depth: int, cells: Array, first: int
) -> int:
    """The afterstate of each placement or flip, for the cell `first + action`. In a quick pass, a card that it
    turns up is UNKNOWN; in any other, each card is tried."""
    after, odds = scratch(TABLE), scratch(ODDS)
    if depth != _QUICK:
        flip_odds(table, odds.of)
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        cells[first + action, WIN] = cells[first + action, MARGIN] = 0
        expanded = depth != _QUICK and turns_card_up(table, action)
        for index in range(VALUES if expanded else 1):
            card, chance = (LOWEST + index, odds.of[index]) if expanded else (UNKNOWN, 1.0)
            lots = lots_after(table, action, card) if depth == _THOROUGH else 1
            for lot in range(lots if chance else 0):
                assign(after, table)
                advance(after, action, card, lot)
                count = enqueue(queries, count, after, table.to_move, learner, first + action, chance / lots)
    return count


@kernel
def lots_after(table: Table, action: int, card: int) -> int:
    """How many seats may start once this move has shown this card: 1, unless it ends the opening in a tie."""
    if table.phase != OPENING or table.starter != NOBODY:
        return 1
    after = scratch(TABLE)
    afterstate(table, action, card, after)
    return 1 if after.phase == OPENING else count_bits(highest_openings(after))


@kernel
def _most_queries(depth: int) -> int:
    """For one state in one stage. A thorough pass also tries each lot of a tied opening."""
    return 2 * _CELLS if depth == _THOROUGH else _CELLS


@kernel
def _first_cell(row: int, index: int) -> int:
    return row * _CELLS + index * ACTIONS


@kernel
def _list_moves(
    queries: Array, start: int, tables: Array, learners: Array, roots: Array, cells: Array, depth: int
) -> tuple[int, int]:
    """Every distinct placement and flip: with the card in hand, or before a draw with one probe card."""
    count, holding = 0, scratch(TABLE)
    for row in range(start, len(tables)):
        table, root = tables[row], roots[row]
        if count + _most_queries(depth) > len(queries):
            return count, row
        if root.open and table.phase == CHOOSING:
            root.probe = index = probe_card(table, root.odds, depth == _QUICK)
            afterstate(table, DRAW, LOWEST + index, holding)
            root.tried[index] = distinct_actions(holding)
            new = root.tried[index] & ~root.valued[index]
            count = _enqueue_actions(
                queries, count, holding, learners[row], new, _QUICK, cells, _first_cell(row, index)
            )
            root.valued[index] |= new
        elif root.open:
            face_down = table.face_down[table.to_move]
            new = root.open & (~root.valued[IN_HAND] | face_down | FLIPS)  # the others' first values are exact
            first = _first_cell(row, IN_HAND)
            count = _enqueue_actions(queries, count, table, learners[row], new, depth, cells, first)
            root.valued[IN_HAND] |= new
    return count, NOBODY


@kernel
def _utility(cells: Array, cell: int, win_weight: float) -> float:
    return utility(win_weight, cells[cell, WIN], cells[cell, MARGIN])


@kernel
def _best(cells: Array, first: int, actions: int, win_weight: float) -> int:
    best, highest = lowest_bit(actions), -math.inf
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        value = _utility(cells, first + action, win_weight)
        best, highest = (action, value) if value > highest else (best, highest)
    return best


@kernel
def _favourite_slots(table: Table, cells: Array, first: int, places: int, win_weight: float) -> int:
    """The few placements that did best with the probe card. Their order hardly depends on the card."""
    best, face_down = _best(cells, first, places, win_weight), table.face_down[table.to_move]
    favourites = 1 << best
    # Turning a card up brings the end nearer, and near the end the card decides whether that is good.
    unlike = places & (~face_down if face_down >> best & 1 else face_down)
    if unlike and count_bits(face_down) <= _FEW_FACE_DOWN:
        favourites |= 1 << _best(cells, first, unlike, win_weight)
    if places != 1 << best:
        second = _best(cells, first, places & ~(1 << best), win_weight)
        favourites |= (cells[first + best, MARGIN] - cells[first + second, MARGIN] < _CLOSE) << second
    return favourites


@kernel
def _list_draws(
    queries: Array,
    start: int,
    tables: Array,
    learners: Array,
    roots: Array,
    cells: Array,
    depth: int,
    win_weight: float,
) -> tuple[int, int]:
    """For the other cards that a draw may bring, and for the discard: the placements, and the probe's best flip."""
    count, holding, own, following = 0, scratch(TABLE), scratch(SLOT_INDEX), scratch(SLOT_INDEX)
    for row in range(start, len(tables)):
        table, root = tables[row], roots[row]
        if count + _most_queries(depth) > len(queries):
            return count, row
        if not root.open or table.phase != CHOOSING:
            continue
        probed, places = _first_cell(row, root.probe), root.tried[root.probe] & PLACES
        flips = root.tried[root.probe] & FLIPS
        flip = flips if depth == _THOROUGH else 1 << _best(cells, probed, flips, win_weight)
        favourites = flip | (_favourite_slots(table, cells, probed, places, win_weight) if depth == _QUICK else places)
        index_slots(table, table.to_move, own)
        index_slots(table, next_player(table, table.to_move), following)
        for index in range(VALUES + 1):
            if index == IN_HAND or (root.odds[index] and index != root.probe):
                card, tried = table.discard if index == IN_HAND else LOWEST + index, favourites
                if depth == _QUICK:
                    tried = (places | flip) & promising(table, own, following, card, favourites) or favourites
                root.tried[index] = (tried & PLACES or favourites & PLACES) if index == IN_HAND else tried
                new, first = root.tried[index] & ~root.valued[index], _first_cell(row, index)
                afterstate(table, TAKE if index == IN_HAND else DRAW, card, holding)
                count = _enqueue_actions(queries, count, holding, learners[row], new, _QUICK, cells, first)
                root.valued[index] |= new
    return count, NOBODY


@kernel
def _list_plans(
    queries: Array, start: int, tables: Array, learners: Array, roots: Array, cells: Array, win_weight: float
) -> tuple[int, int]:
    """Value the moves with each card as they would be valued with it in hand: over every card that they may show."""
    count, holding = 0, scratch(TABLE)
    for item in range(start, len(tables) * (VALUES + 1)):
        row, index = divmod(item, VALUES + 1)
        table, root, first = tables[row], roots[row], _first_cell(row, index)
        if count + _most_queries(_THOROUGH) > len(queries):
            return count, item
        if not root.open or table.phase != CHOOSING or not (index == IN_HAND or root.odds[index]):
            continue
        if index != IN_HAND:
            least = _utility(cells, first + _best(cells, first, root.tried[index], win_weight), win_weight) - _PLAN_GAP
            for action in range(DRAW):
                root.tried[index] &= ~((_utility(cells, first + action, win_weight) < least) << action)
        afterstate(table, TAKE if index == IN_HAND else DRAW, LOWEST + index, holding)
        showing = root.tried[index] & (table.face_down[table.to_move] | FLIPS)
        count = _enqueue_actions(queries, count, holding, learners[row], showing, _THOROUGH, cells, first)
    return count, NOBODY


@kernel
def _back_up(tables: Array, roots: Array, cells: Array, win_weight: float, threshold: float, choices: Array) -> bool:
    """Write the choices, and apply the move filter. Returns whether any state still has several open moves."""
    any_open = False
    for row in range(len(tables)):
        table, root, choice = tables[row], roots[row], choices[row]
        if not root.open:
            continue
        for action in range(ACTIONS):
            choice.values[action, WIN] = choice.values[action, MARGIN] = choice.utilities[action] = math.nan
        if table.phase == CHOOSING:
            _value_piles(table, root, cells, row, win_weight, choice)
        else:
            _value_slots(table, root, cells, _first_cell(row, IN_HAND), win_weight, choice)
        choice.best = best_action(choice, choice.distinct)
        root.open = within(choice, threshold)
        root.open *= count_bits(root.open) > 1
        any_open |= root.open != 0
    return any_open


@kernel
def _value_piles(table: Table, root: _Root, cells: Array, row: int, win_weight: float, choice: Choice) -> None:
    plan, win, margin = choice.plan, 0.0, 0.0
    for index in range(VALUES + 1):
        if index == IN_HAND or root.odds[index]:
            first = _first_cell(row, index)
            plan.actions[index] = action = _best(cells, first, root.tried[index], win_weight)
            plan.values[index, WIN], plan.values[index, MARGIN] = (
                cells[first + action, WIN],
                cells[first + action, MARGIN],
            )
            if index != IN_HAND:
                win += root.odds[index] * plan.values[index, WIN]
                margin += root.odds[index] * plan.values[index, MARGIN]
    choice.distinct = legal_actions(table)
    _set_value(choice, DRAW, win, margin, win_weight)
    _set_value(choice, TAKE, plan.values[IN_HAND, WIN], plan.values[IN_HAND, MARGIN], win_weight)
    choice.utilities[TAKE] -= win_weight * _impatience(table)


@kernel
def _value_slots(table: Table, root: _Root, cells: Array, first: int, win_weight: float, choice: Choice) -> None:
    choice.distinct, legal = root.valued[IN_HAND], legal_actions(table)
    while legal:
        action = lowest_bit(legal)
        legal &= legal - 1
        cell = first + (action if choice.distinct >> action & 1 else first_alike(table, action))
        _set_value(choice, action, cells[cell, WIN], cells[cell, MARGIN], win_weight)


@kernel
def _set_value(choice: Choice, action: int, win: float, margin: float, win_weight: float) -> None:
    choice.values[action, WIN], choice.values[action, MARGIN] = win, margin
    choice.utilities[action] = utility(win_weight, win, margin)


@kernel
def _impatience(table: Table) -> float:
    """What taking is marked down by. Two players can each be a hair better off swapping the discard for ever."""
    overtime = max(table.turns / table.rules.num_players - _LONG_ROUND, 0) if table.finisher == NOBODY else 0.0
    return float(min(overtime * _IMPATIENCE_A_TURN, _MOST_IMPATIENCE))


@kernel
def best_action(choice: Choice, actions: int) -> int:
    """The one of these with the highest utility; of equals, the lowest."""
    best = lowest_bit(actions)
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        best = action if choice.utilities[action] > choice.utilities[best] else best
    return best


@kernel
def within(choice: Choice, gap: float) -> int:
    """The distinct actions that are at most `gap` behind the best."""
    close = 0
    for action in range(ACTIONS):
        close |= (choice.utilities[action] >= choice.utilities[choice.best] - gap) << action
    return int(close & choice.distinct)
