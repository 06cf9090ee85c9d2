"""Choosing a move by expectimax to the end of the mover's turn, with the evaluator's values at the afterstates.

There are three depths of pass:

- The *quick* pass leaves a card that is about to be turned up UNKNOWN. With each card that a draw may bring, it tries
  only a few slots.
- The *full* pass values again the moves that the quick pass put within a threshold of the best; this is the *move
  filter*. It tries every slot. With a card in hand, it also averages over every card that may be turned up.
- The *thorough* pass averages over the cards that may be turned up before a draw too.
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

# The index, after those of the cards that a draw may bring, of a card that is already known: the top discard, or the
# card in hand.
IN_HAND = VALUES
ODDS = np.dtype([("of", "f8", (VALUES,))])

# The plan for the rest of a turn: the best action and its value for each card that a draw may bring, and last for the
# top discard.
PLAN = np.dtype([("values", "f8", (VALUES + 1, 2)), ("actions", "i1", (VALUES + 1,))])
CHOICE = np.dtype(
    [
        ("values", "f8", (ACTIONS, 2)),  # the mover's values after each legal action; NaN for the others
        ("utilities", "f8", (ACTIONS,)),
        ("plan", PLAN),  # filled only if the mover has to choose a pile
        ("distinct", "i4"),  # a bit for each legal action that has no lower equivalent
        ("best", "i4"),
    ]
)
Choice: TypeAlias = Any

# The progress of the search at one root state. Each root has a cell of values for each `[card, action]`. A set of
# actions is an integer with a bit for each.
_ROOT = np.dtype(
    [
        ("odds", "f8", (VALUES,)),
        ("valued", "i4", (VALUES + 1,)),  # for each card, the actions whose cells are filled or enqueued
        ("tried", "i4", (VALUES + 1,)),  # for each card, the actions that this pass chooses among
        ("open", "i4"),  # the actions that this pass values
        ("probe", "i4"),  # the index of the card by which the slots are ordered
    ]
)
_Root: TypeAlias = Any
_CELLS = (VALUES + 1) * ACTIONS
_BLOCK = 256  # how many states are searched at a time

_QUICK, _FULL, _THOROUGH = range(3)  # a pass's depth
_PLAN_GAP = 0.01  # in utility: for a card that may be drawn, the thorough pass skips the moves that are further behind
_CLOSE = 0.3  # in points: the quick pass also tries the second-best slot if it is this close to the best
_FEW_FACE_DOWN = 2
_LONG_ROUND = 30  # turns by each player, which is twice the usual number
# In a longer round, taking the discard is penalised by this much chance of winning for each further turn, up to a cap.
_IMPATIENCE_A_TURN = 0.002
_MOST_IMPATIENCE = 0.04


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.roots = np.zeros(_BLOCK, _ROOT)
        self.cells = np.zeros((_BLOCK * _CELLS, 2))


_workspace = _Workspace()


def expectimax(evaluator: Evaluator, tables: Array, learners: Array, threshold: float | None) -> Array:
    """Value the legal actions in each game state, by expectimax to the end of the mover's turn.

    The search has up to two passes. A quick one tries a few slots, and leaves a card that is turned up unknown. A full
    one then values again the actions that came close to the best, with every slot.

    Args:
        evaluator: Gives the values of the afterstates.
        tables: The game states, `[n]`.
        learners: For a network that is a best response, its own seat in each state. Otherwise NOBODY.
        threshold: How far below the best an action's utility may be, for the full pass to value it again. None asks
            for the quick pass alone, and NO_FILTER for the full pass alone. THOROUGH asks for one still deeper
            pass, which values each card that may be drawn as if it were already in hand.

    Returns:
        A CHOICE record for each state: each action's chance of winning, margin and utility, and the best action.
    """
    choices = np.empty(len(tables), CHOICE)
    roots = _workspace.roots
    cells = _workspace.cells
    last = _THOROUGH if threshold == THOROUGH else _FULL
    passes = (_QUICK,) if threshold is None else (_QUICK, last) if threshold < NO_FILTER else (last,)
    win_weight = evaluator.style.win_weight
    gap = threshold or 0.0
    if not evaluator.style.counts_cards:
        forget_counts(tables := tables.copy())
    for start in range(0, len(tables), _BLOCK):
        block = tables[start : start + _BLOCK]
        seats = learners[start : start + _BLOCK]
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
    """Run the cheap expectimax that self-play, rollouts and control variates use, and return its result for each state.

    By default, it tries only a few slots with each card. If the network's pruning threshold,
    `evaluator.style.threshold`, is THOROUGH, it tries every slot. With the exact values of a solved game, it also
    averages over each card that may be turned up after a draw.
    """
    style = evaluator.style
    threshold = THOROUGH if style.exact else NO_FILTER if style.threshold == THOROUGH else None
    return expectimax(evaluator, tables, learners, threshold)


@kernel
def _open_roots(tables: Array, roots: Array) -> bool:
    """Reset the search's progress records, `roots`, for a new search from each game state in `tables`.

    Returns whether in any of the states the player has yet to choose between drawing and taking the discard.
    """
    any_choosing = False
    for row in range(len(tables)):
        table = tables[row]
        root = roots[row]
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
    """Queue the afterstates of the placements and flips in the bit mask `actions`, and return the queue's new length.

    An action's value will go to row `first + action` of `cells`. At the depth `_QUICK`, a card that the action turns up
    stays unknown. At other depths, an afterstate is queued for each value that the card may have.
    """
    after = scratch(TABLE)
    odds = scratch(ODDS)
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
    """Return how many players tie for starting the round, once this action turns up this card.

    It is 1 unless the action is the last opening flip and the highest sums are equal. A tie is broken at random.
    """
    if table.phase != OPENING or table.starter != NOBODY:
        return 1
    after = scratch(TABLE)
    afterstate(table, action, card, after)
    return 1 if after.phase == OPENING else count_bits(highest_openings(after))


@kernel
def _most_queries(depth: int) -> int:
    """Return the most afterstates that searching one game state can add to the network's input queue in one step.

    The bound is doubled if `depth` is `_THOROUGH`, the deepest pass. When the players' two opening cards tie for the
    highest sum, that pass adds an afterstate for each player who may then start the round.
    """
    return 2 * _CELLS if depth == _THOROUGH else _CELLS


@kernel
def _first_cell(row: int, index: int) -> int:
    """Return the row of the search's value array, `cells`, that holds action 0 for one game state and card in hand.

    The other actions follow in order. `row` is the state's index in the batch. `index` is `card - LOWEST` for a card
    that may be drawn, or IN_HAND for the top discard or a card that is already held.
    """
    return row * _CELLS + index * ACTIONS


@kernel
def _list_moves(
    queries: Array, start: int, tables: Array, learners: Array, roots: Array, cells: Array, depth: int
) -> tuple[int, int]:
    """Append to `queries` the afterstate of each distinct placement and flip, for the network to value.

    The moves use the card in hand. If the player has yet to draw, they use one sample card, the probe. The probe's
    values later decide which slots are tried with the other cards.

    `run_stage` calls this for the states from `start` on. It returns the number of queries, and the state to continue
    from, or NOBODY when it is done.
    """
    count = 0
    holding = scratch(TABLE)
    for row in range(start, len(tables)):
        table = tables[row]
        root = roots[row]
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
            # A move that shows no card needs no second look.
            new = root.open & (~root.valued[IN_HAND] | face_down | FLIPS)
            first = _first_cell(row, IN_HAND)
            count = _enqueue_actions(queries, count, table, learners[row], new, depth, cells, first)
            root.valued[IN_HAND] |= new
    return count, NOBODY


@kernel
def _utility(cells: Array, cell: int, win_weight: float) -> float:
    return utility(win_weight, cells[cell, WIN], cells[cell, MARGIN])


@kernel
def _best(cells: Array, first: int, actions: int, win_weight: float) -> int:
    """Return the action in the bit mask `actions` whose value, `cells[first + action]`, has the highest utility."""
    best = lowest_bit(actions)
    highest = -math.inf
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        value = _utility(cells, first + action, win_weight)
        best, highest = (action, value) if value > highest else (best, highest)
    return best


@kernel
def _favourite_slots(table: Table, cells: Array, first: int, places: int, win_weight: float) -> int:
    """Return a bit mask of the few best placements among `places`, by their values with one sample card.

    The slots rank much the same with any card, so the search can skip the rest for the other cards.
    """
    best = _best(cells, first, places, win_weight)
    face_down = table.face_down[table.to_move]
    favourites = 1 << best
    # Turning a card up brings the round's end nearer. Near the end, whether that is good depends on the card, so keep
    # the best face-up slot and the best face-down slot.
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
    """Append to `queries` the afterstates of playing the top discard and each drawable card, for the network to value.

    One sample card, the probe, is skipped, since `_list_moves` has already valued every move with it. The other cards
    are tried with placements, and with the flip that was best with the probe, or every flip in the deepest pass.

    `run_stage` calls this for the states from `start` on. It returns the number of queries, and the state to continue
    from, or NOBODY when it is done.
    """
    count = 0
    holding = scratch(TABLE)
    own = scratch(SLOT_INDEX)
    following = scratch(SLOT_INDEX)
    for row in range(start, len(tables)):
        table = tables[row]
        root = roots[row]
        if count + _most_queries(depth) > len(queries):
            return count, row
        if not root.open or table.phase != CHOOSING:
            continue
        probed = _first_cell(row, root.probe)
        places = root.tried[root.probe] & PLACES
        flips = root.tried[root.probe] & FLIPS
        flip = flips if depth == _THOROUGH else 1 << _best(cells, probed, flips, win_weight)
        favourites = flip | (_favourite_slots(table, cells, probed, places, win_weight) if depth == _QUICK else places)
        index_slots(table, table.to_move, own)
        index_slots(table, next_player(table, table.to_move), following)
        for index in range(VALUES + 1):
            if index == IN_HAND or (root.odds[index] and index != root.probe):
                card = table.discard if index == IN_HAND else LOWEST + index
                tried = favourites
                if depth == _QUICK:
                    tried = (places | flip) & promising(table, own, following, card, favourites) or favourites
                root.tried[index] = (tried & PLACES or favourites & PLACES) if index == IN_HAND else tried
                new = root.tried[index] & ~root.valued[index]
                first = _first_cell(row, index)
                afterstate(table, TAKE if index == IN_HAND else DRAW, card, holding)
                count = _enqueue_actions(queries, count, holding, learners[row], new, _QUICK, cells, first)
                root.valued[index] |= new
    return count, NOBODY


@kernel
def _list_plans(
    queries: Array, start: int, tables: Array, learners: Array, roots: Array, cells: Array, win_weight: float
) -> tuple[int, int]:
    """Append to `queries` the afterstates that refine the values of drawing and of taking the discard.

    For the top discard and for each card that may be drawn, the candidate moves that turn up a face-down card are
    valued again, as an average over every value of that face-down card. `run_stage` calls this in the deepest pass of
    expectimax only.
    """
    count = 0
    holding = scratch(TABLE)
    for item in range(start, len(tables) * (VALUES + 1)):
        row, index = divmod(item, VALUES + 1)
        table = tables[row]
        root = roots[row]
        first = _first_cell(row, index)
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
    """Back up the afterstates' values in `cells` into each state's action values and best action, in `choices`.

    Actions more than `threshold` below the best utility are pruned. Returns whether any state still has several actions
    left, so that a deeper pass is needed.
    """
    any_open = False
    for row in range(len(tables)):
        table = tables[row]
        root = roots[row]
        choice = choices[row]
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
    """Write the values of drawing and of taking the discard into the expectimax result `choice`.

    `choice.plan` gets the best placement or flip, and its value, for the top discard and for each card that may be
    drawn. The values come from `cells`, which holds those of the evaluated afterstates.
    """
    plan = choice.plan
    win = 0.0
    margin = 0.0
    for index in range(VALUES + 1):
        if index == IN_HAND or root.odds[index]:
            first = _first_cell(row, index)
            plan.actions[index] = action = _best(cells, first, root.tried[index], win_weight)
            plan.values[index, WIN] = cells[first + action, WIN]
            plan.values[index, MARGIN] = cells[first + action, MARGIN]
            if index != IN_HAND:
                win += root.odds[index] * plan.values[index, WIN]
                margin += root.odds[index] * plan.values[index, MARGIN]
    choice.distinct = legal_actions(table)
    _set_value(choice, DRAW, win, margin, win_weight)
    _set_value(choice, TAKE, plan.values[IN_HAND, WIN], plan.values[IN_HAND, MARGIN], win_weight)
    choice.utilities[TAKE] -= win_weight * _impatience(table)


@kernel
def _value_slots(table: Table, root: _Root, cells: Array, first: int, win_weight: float, choice: Choice) -> None:
    """Write the value of every legal placement and flip into the expectimax result `choice`.

    An action's chance of winning and score margin are in `cells[first + action]`. Of actions that have the same effect
    up to the order of the grid's cards, only the lowest was evaluated, and the others get its value.
    """
    choice.distinct = root.valued[IN_HAND]
    legal = legal_actions(table)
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
    """Return the penalty on the utility of taking the discard in a very long round.

    Without it, two players could each be slightly better off swapping the discard for ever.
    """
    overtime = max(table.turns / table.rules.num_players - _LONG_ROUND, 0) if table.finisher == NOBODY else 0.0
    return float(min(overtime * _IMPATIENCE_A_TURN, _MOST_IMPATIENCE))


@kernel
def best_action(choice: Choice, actions: int) -> int:
    """Return the action in the set `actions` with the highest utility. A tie goes to the lowest action."""
    best = lowest_bit(actions)
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        best = action if choice.utilities[action] > choice.utilities[best] else best
    return best


@kernel
def within(choice: Choice, gap: float) -> int:
    """Return a bit mask of the actions whose utility in the expectimax result `choice` is within `gap` of the best.

    Utility combines the chance of winning and the score margin. Of actions that have the same effect up to the order of
    the grid's cards, only the lowest is included.
    """
    close = 0
    for action in range(ACTIONS):
        close |= (choice.utilities[action] >= choice.utilities[choice.best] - gap) << action
    return int(close & choice.distinct)
