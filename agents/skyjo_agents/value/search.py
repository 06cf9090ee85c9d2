"""Looking further than one move, where the network finds several moves close.

The close moves are played on for a few turns in games dealt from the view, the same deals for each, with the luck
taken out. Moves that fall clearly behind are dropped on the way. A round's last turn is worked out by the rules.
The work is a fixed count and the deals follow from the view, so a view always gets the same move.
"""

import math

import numpy as np

from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.inference import (
    MARGIN,
    OUTLOOK,
    SHEET,
    WIN,
    Outlook,
    Sheet,
    accumulate,
    appraise,
    begin,
    clear,
    take_seat,
    worth,
)
from skyjo_agents.value.luck import move_with_luck
from skyjo_agents.value.moves import (
    PLAN,
    TAKEN,
    Plan,
    best_answered,
    choose,
    plan_turn,
    value_actions,
    within,
    worth_of,
)
from skyjo_agents.value.network import Weights
from skyjo_agents.value.reveal import appraise_reveal
from skyjo_env import Views
from skyjo_env.engine import play
from skyjo_env.engine.bits import count_bits, lowest_bit
from skyjo_env.engine.chance import derive
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.rules import next_player
from skyjo_env.engine.state import (
    ACTIONS,
    CHOOSING,
    DRAW,
    GAME,
    LOWEST,
    OPENING,
    REVEAL,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import assign, kernel, scratch

CLOSE = 0.01  # in worth, which is mostly the chance of winning: a move further behind the best is not searched
MOST_MOVES = 3
DEPTH = 2  # turns that a rollout plays after the mover's own: more add as much noise as they take out
WORK = 17_000_000  # for a move: turns × seats × weights
FEATURES_COST = 10_000  # describing a table takes about as long as this many weights
FEWEST_TURNS = 40  # with fewer, noise would overrule the network
FEWEST_DEALS = 5
PRIOR_DEALS = 3
DROPPED_AT = 2.0  # standard errors behind the leader
ROLLOUT_REVEALS = 32
REVEALS_A_TURN = 50  # a last turn spends the budget on ways for the cards to fall instead

_MOST_DEALS = 64
_TALLY = np.dtype([("worth", "f8", (ACTIONS, _MOST_DEALS)), ("total", "f8", (ACTIONS,))])


class SearchAgent(ValueAgent):
    """A `ValueAgent` that checks close decisions by looking ahead. `move_values` stays the network's own opinion."""

    def act_batch(self, views: Views) -> Array:
        actions = np.empty(len(views), np.int64)
        _search_all(self._weights(views.rules), views.tables, actions)
        return actions


@kernel
def _search_all(weights: Weights, tables: Array, actions: Array) -> None:
    sheet, plan = scratch(SHEET), scratch(PLAN)
    begin(sheet)
    for row in range(len(tables)):
        table = tables[row]
        take_seat(weights, sheet, table.to_move)
        moves = value_actions(weights, sheet, table, False, plan)
        if table.phase == OPENING:
            actions[row] = best_answered(weights, sheet, moves, 0)
        elif next_player(table, table.to_move) == table.finisher:
            actions[row] = _best_last_turn(weights, sheet, table, plan, moves)
        else:
            actions[row] = _best_by_rollouts(weights, sheet, table, _close_moves(weights, sheet, moves))


@kernel
def _close_moves(weights: Weights, sheet: Sheet, actions: int) -> int:
    """The best few of the valued actions."""
    actions, close = within(weights, sheet, actions, CLOSE), 0
    for _ in range(min(MOST_MOVES, count_bits(actions))):
        close |= 1 << best_answered(weights, sheet, actions & ~close, 0)
    return close


@kernel
def _turn_budget(weights: Weights, table: Table) -> int:
    """How many turns a move may play in all. A turn costs more with each weight and each seat."""
    return int(max(WORK // ((len(weights.layers) + FEATURES_COST) * table.rules.num_players), FEWEST_TURNS))


@kernel
def _worth_to(weights: Weights, outlook: Outlook, seat: int) -> float:
    return worth(weights, outlook.of[seat, WIN], outlook.of[seat, MARGIN])


@kernel
def _key(table: Table) -> int:
    key = table.turns
    for index in range(VALUES):
        key = derive(key, table.unseen[index])
    return int(key)


@kernel
def _revealed_worth(weights: Weights, sheet: Sheet, holding: Table, action: int, ways: int, key: int) -> float:
    after, outlook = scratch(TABLE), scratch(OUTLOOK)
    afterstate(holding, action, UNKNOWN, after)
    appraise_reveal(weights, sheet, after, ways, key, outlook)
    return _worth_to(weights, outlook, holding.to_move)


@kernel
def _best_last_turn(weights: Weights, sheet: Sheet, table: Table, plan: Plan, moves: int) -> int:
    """Exact where the face-down cards can fall in few enough ways; otherwise sampled, alike for all moves."""
    key, budget = _key(table), REVEALS_A_TURN * _turn_budget(weights, table)
    if table.phase == CHOOSING:
        holding, drawn, ways = scratch(TABLE), 0.0, budget // (2 * VALUES)
        for index in range(VALUES):
            if plan.odds[index]:
                afterstate(table, DRAW, LOWEST + index, holding)
                drawn += plan.odds[index] * _revealed_worth(weights, sheet, holding, plan.action[index], ways, key)
        afterstate(table, TAKE, UNKNOWN, holding)
        return TAKE if _revealed_worth(weights, sheet, holding, plan.action[TAKEN], ways, key) > drawn else DRAW
    best, best_worth, ways = lowest_bit(moves), -math.inf, budget // count_bits(moves)
    for action in range(ACTIONS):
        if moves >> action & 1:
            value = _revealed_worth(weights, sheet, table, action, ways, key)
            best, best_worth = (action, value) if value > best_worth else (best, best_worth)
    return best


@kernel
def _rollout(weights: Weights, sheet: Sheet, table: Table, first: int, key: int) -> float:
    """The mover's worth after `first` and DEPTH more turns, less the luck on the way."""
    game, plan, luck, outlook = scratch(GAME), scratch(PLAN), scratch(OUTLOOK), scratch(OUTLOOK)
    assign(game.table, table)
    game.secret.key = key
    play.shuffle(game)
    play.deal(game)
    clear(luck)
    if first == DRAW:
        plan_turn(weights, sheet, table, True, plan)
    move_with_luck(weights, sheet, game, first, plan, luck)
    while game.table.phase != REVEAL and game.table.turns <= table.turns + DEPTH:
        move_with_luck(weights, sheet, game, choose(weights, sheet, game.table, True, plan), plan, luck)
    if game.table.phase == REVEAL:
        appraise_reveal(weights, sheet, game.table, ROLLOUT_REVEALS, derive(key, -1), outlook)
    else:
        appraise(weights, sheet, game.table, outlook)
    accumulate(outlook, luck, -1.0)
    return _worth_to(weights, outlook, table.to_move)


@kernel
def _best_by_rollouts(weights: Weights, sheet: Sheet, table: Table, moves: int) -> int:
    """The network's own opinion counts as PRIOR_DEALS deals, which keeps a little noise from overruling it."""
    tally, key = scratch(_TALLY), _key(table)
    leader, budget = best_answered(weights, sheet, moves, 0), _turn_budget(weights, table)
    for action in range(ACTIONS):
        if moves >> action & 1:
            tally.total[action] = PRIOR_DEALS * worth_of(weights, sheet, action)
    for deal in range(_MOST_DEALS):
        budget -= count_bits(moves) * (DEPTH + 1)
        if budget < 0 or count_bits(moves) == 1:
            break
        for action in range(ACTIONS):
            if moves >> action & 1:
                tally.worth[action, deal] = _rollout(weights, sheet, table, action, derive(key, deal))
                tally.total[action] += tally.worth[action, deal]
        for action in range(ACTIONS):
            if moves >> action & 1 and tally.total[action] > tally.total[leader]:
                leader = action
        for action in range(ACTIONS if deal + 1 >= FEWEST_DEALS else 0):
            if moves >> action & 1 and action != leader and _clearly_behind(tally.worth, action, leader, deal + 1):
                moves &= ~(1 << action)
    return leader


@kernel
def _clearly_behind(worths: Array, action: int, leader: int, deals: int) -> bool:
    gaps = squares = 0.0
    for deal in range(deals):
        gap = worths[leader, deal] - worths[action, deal]
        gaps, squares = gaps + gap, squares + gap * gap
    variance = max(squares - gaps * gaps / deals, 0.0) / (deals - 1)
    return gaps / deals >= DROPPED_AT * math.sqrt(variance / deals)
