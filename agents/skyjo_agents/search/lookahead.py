"""Looking further than one turn, where expectimax finds several moves close.

The close moves get rollouts on the same determinizations, and those that fall clearly behind are dropped on the way.
A round's last turn is worked out by the rules. The work is a fixed count and the deals follow from the table, so a
view always gets the same move.
"""

import math

import numpy as np

from skyjo_agents.evaluators.queue import MARGIN, POINT_UTILITY, WIN, Evaluator
from skyjo_agents.search.expectimax import IN_HAND, Choice, expectimax
from skyjo_agents.search.records import take
from skyjo_agents.search.reveal import reveal_values
from skyjo_agents.search.rollouts import rollouts
from skyjo_agents.search.states import wanted
from skyjo_env.engine.chance import derive
from skyjo_env.engine.knowledge import afterstate, draw_odds
from skyjo_env.engine.state import CHOOSING, DRAW, LOWEST, OPENING, TABLE, TAKE, UNKNOWN, VALUES, Array
from skyjo_env.jit import kernel, scratch
from skyjo_env.view import actions_in

CLOSE = 0.01  # in utility, which is mostly the chance of winning: a move further behind the best is not searched
MOST_MOVES = 3
DEPTH = 2  # turns that a rollout plays after the mover's own: more add as much noise as they take out
FEWEST_DEALS, MOST_DEALS = 5, 64
PRIOR_DEALS = 3  # the evaluator's own opinion counts as this many, which keeps a little noise from overruling it
DROPPED_AT = 2.0  # standard errors behind the leader
REVEALS_A_TURN = 50  # a last turn spends the budget on ways for the cards to fall instead
_DEALS_AT_ONCE = 3  # after the fewest


def search(evaluator: Evaluator, tables: Array, learners: Array, budget: int) -> Array:
    """The move at each table. `budget` is how many turns each may play in all."""
    choices = expectimax(evaluator, tables, learners, evaluator.style.threshold)
    actions = choices["best"].astype(np.int64)
    for row in np.flatnonzero(tables["phase"] != OPENING).tolist():
        table, root = tables[row], (evaluator, tables[row : row + 1], learners[row : row + 1], choices[row], budget)
        last_turn = (table["to_move"] + 1) % table["rules"]["num_players"] == table["finisher"]
        actions[row] = (_best_last_turn if last_turn else _best_by_rollouts)(*root)
    return actions


def _utilities(evaluator: Evaluator, values: Array) -> Array:
    return np.asarray(evaluator.style.win_weight * values[:, WIN] + POINT_UTILITY * values[:, MARGIN])


def _best_by_rollouts(evaluator: Evaluator, root: Array, learner: Array, choice: Choice, budget: int) -> int:
    utilities, leader = choice["utilities"].tolist(), int(choice["best"])
    close = [action for action in actions_in(int(choice["distinct"])) if utilities[action] >= utilities[leader] - CLOSE]
    moves = sorted(sorted(close, key=lambda action: -utilities[action])[:MOST_MOVES])
    results: dict[int, list[float]] = {action: [] for action in moves}
    for deals in range(1, MOST_DEALS + 1):
        budget -= len(moves) * (DEPTH + 1)
        if budget < 0 or len(moves) == 1:
            break
        if len(results[leader]) < deals:
            ahead = min(FEWEST_DEALS if deals == 1 else _DEALS_AT_ONCE, 1 + budget // (len(moves) * (DEPTH + 1)))
            keys = np.repeat([derive(_key(root), deal) for deal in range(deals - 1, deals - 1 + ahead)], len(moves))
            copies = np.zeros(len(keys), np.int64)
            values = rollouts(evaluator, take(root, copies), learner[copies], np.tile(moves, ahead), keys, DEPTH)
            for action, found in zip(moves, _utilities(evaluator, values).reshape(ahead, -1).T.tolist(), strict=True):
                results[action] += found
        so_far = {action: results[action][:deals] for action in moves}
        leader = max([leader, *moves], key=lambda action: PRIOR_DEALS * utilities[action] + sum(so_far[action]))
        if deals >= FEWEST_DEALS:
            moves = [move for move in moves if move == leader or not _clearly_behind(so_far[move], so_far[leader])]
    return leader


def _clearly_behind(results: list[float], leaders: list[float]) -> bool:
    gaps = [ahead - result for result, ahead in zip(results, leaders, strict=True)]
    mean = sum(gaps) / len(gaps)
    variance = sum((gap - mean) ** 2 for gap in gaps) / (len(gaps) - 1)
    return mean >= DROPPED_AT * math.sqrt(variance / len(gaps))


def _best_last_turn(evaluator: Evaluator, root: Array, learner: Array, choice: Choice, budget: int) -> int:
    """Exact where the face-down cards can fall in few enough ways; otherwise sampled, alike for all moves."""
    table, moves, odds = root[0], actions_in(int(choice["distinct"])), np.ones(VALUES + 1)
    if table["phase"] == CHOOSING:
        after, ways = np.empty(VALUES + 1, TABLE), REVEALS_A_TURN * budget // (2 * VALUES)
        _follow_plan(root, choice["plan"]["actions"].copy(), odds, after)
        after, odds = take(after, np.flatnonzero(odds)), odds[odds > 0]
    else:
        after, ways = np.empty(len(moves), TABLE), REVEALS_A_TURN * budget // len(moves)
        _make_moves(root, np.array(moves), after)
    mover, players, count = int(table["to_move"]), int(table["rules"]["num_players"]), len(after)
    whose = wanted(1 << mover, learner.repeat(count))
    values = reveal_values(evaluator, after, whose, players, np.full(count, ways), np.full(count, _key(root)))
    utilities = _utilities(evaluator, values[:, mover])
    if table["phase"] == CHOOSING:
        return TAKE if utilities[-1] > odds[:-1] @ utilities[:-1] else DRAW
    return moves[utilities.argmax()]


@kernel
def _key(root: Array) -> int:
    key = root[0].turns
    for index in range(VALUES):
        key = derive(key, root[0].unseen[index])
    return int(key)


@kernel
def _make_moves(root: Array, actions: Array, after: Array) -> None:
    for index in range(len(actions)):
        afterstate(root[0], actions[index], UNKNOWN, after[index])


@kernel
def _follow_plan(root: Array, actions: Array, odds: Array, after: Array) -> None:
    holding = scratch(TABLE)
    draw_odds(root[0], odds)
    for index in range(VALUES + 1):
        if odds[index]:
            afterstate(root[0], TAKE if index == IN_HAND else DRAW, LOWEST + index, holding)
            afterstate(holding, actions[index], UNKNOWN, after[index])
