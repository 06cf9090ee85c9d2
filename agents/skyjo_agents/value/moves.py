"""Choosing a move: by the value of the table after it, in expectation over the card that it may show."""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.architecture import ALL_IN_DOUBT
from skyjo_agents.value.candidates import FLIPS, PLACES, SURVEY, Survey, distinct_actions, promising, survey
from skyjo_agents.value.inference import MARGIN, WIN, Sheet, answer, ask, erase, worth
from skyjo_agents.value.network import Weights
from skyjo_env.engine.bits import count_bits, lowest_bit
from skyjo_env.engine.knowledge import afterstate, draw_odds, flip_odds
from skyjo_env.engine.rules import legal_actions, next_player, turns_card_up
from skyjo_env.engine.state import ACTIONS, CHOOSING, DRAW, LOWEST, NOBODY, TABLE, TAKE, UNKNOWN, VALUES, Table
from skyjo_env.jit import kernel, scratch

ODDS = np.dtype([("of", "f8", (VALUES,))])

# For each card that a draw may bring, and last for the discard: the best action with it, and its value to the mover.
TAKEN = VALUES
PLAN = np.dtype(
    [
        ("odds", "f8", (VALUES,)),
        *[(name, "f8", (VALUES + 1,)) for name in ("win", "margin")],
        *[(name, "i8", (VALUES + 1,)) for name in ("tried", "action")],
    ]
)
Plan: TypeAlias = Any

_SCOUTED_CARD = 2 - LOWEST  # a quick plan tries every slot with a card near this one, and the best with the rest...
_CLOSE = 0.3  # ...and the second best, if it is within this many points
_FEW_FACE_DOWN = 2
_LONG_ROUND = 30  # turns by each player: twice the usual
_IMPATIENCE_A_TURN, _MOST_IMPATIENCE = 0.002, 0.04  # in the chance of winning


@kernel
def ask_actions(weights: Weights, sheet: Sheet, table: Table, actions: int, exact: bool, first_cell: int) -> None:
    """Have the mover's value after each placement or flip put in the cell `first_cell + action`.

    Where it turns a card up, `exact` tries all 15. Otherwise the network is asked once, with that card UNKNOWN.
    """
    after, odds, seat = scratch(TABLE), scratch(ODDS), table.to_move
    if exact:
        flip_odds(table, odds.of)
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        erase(sheet, first_cell + action)
        every_card = exact and turns_card_up(table, action)
        for index in range(VALUES if every_card else 1):
            card, chance = (LOWEST + index, odds.of[index]) if every_card else (UNKNOWN, 1.0)
            if chance:
                afterstate(table, action, card, after)
                ask(weights, sheet, after, seat, first_cell + action, chance)


@kernel
def best_answered(weights: Weights, sheet: Sheet, actions: int, first_cell: int) -> int:
    answer(weights, sheet)
    best, best_worth = lowest_bit(actions), -math.inf
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        value = worth_of(weights, sheet, first_cell + action)
        best, best_worth = (action, value) if value > best_worth else (best, best_worth)
    return best


@kernel
def _scouted_card(own: Survey, quick: bool, plan: Plan) -> int:
    """A lowish card that can be drawn. To rank the slots for a quick plan, it should not be one that builds."""
    scouted = NOBODY
    for step in range(VALUES):
        index = (_SCOUTED_CARD + step) % VALUES
        if plan.odds[index]:
            scouted = index
            if not (quick and own.in_line[index]):
                break
    return scouted


@kernel
def _scout(weights: Weights, sheet: Sheet, table: Table, own: Survey, quick: bool, plan: Plan) -> tuple[int, int, int]:
    """Try all actions with one card, since their order hardly depends on it.

    Returns that card's index, all placements with the best flip, and the favourites among those.
    """
    holding, index = scratch(TABLE), _scouted_card(own, quick, plan)
    afterstate(table, DRAW, LOWEST + index, holding)
    actions, cells = distinct_actions(holding), index * ACTIONS
    ask_actions(weights, sheet, holding, actions, False, cells)
    plan.tried[index] = actions
    flip = 1 << best_answered(weights, sheet, actions & FLIPS, cells)
    places = favourites = actions & PLACES
    if quick:
        best = best_answered(weights, sheet, places, cells)
        favourites, face_down = 1 << best, table.face_down[table.to_move]
        # Turning a card up brings the end nearer, and near the end the card decides whether that is good.
        unlike = places & (~face_down if face_down >> best & 1 else face_down)
        if unlike and count_bits(face_down) <= _FEW_FACE_DOWN:
            favourites |= 1 << best_answered(weights, sheet, unlike, cells)
        if places != 1 << best:
            second = best_answered(weights, sheet, places & ~(1 << best), cells)
            favourites |= (sheet.cells[cells + best, MARGIN] - sheet.cells[cells + second, MARGIN] < _CLOSE) << second
    return index, places | flip, favourites | flip


@kernel
def plan_turn(weights: Weights, sheet: Sheet, table: Table, quick: bool, plan: Plan) -> tuple[float, float]:
    """Fill `plan` for a player who chooses a pile, and return the value of drawing."""
    holding, own, following = scratch(TABLE), scratch(SURVEY), scratch(SURVEY)
    survey(table, table.to_move, own)
    survey(table, next_player(table, table.to_move), following)
    draw_odds(table, plan.odds)
    scouted, actions, favourites = _scout(weights, sheet, table, own, quick, plan)
    for index in range(VALUES + 1):
        if index == TAKEN or (plan.odds[index] and index != scouted):
            card = table.discard if index == TAKEN else LOWEST + index
            afterstate(table, TAKE if index == TAKEN else DRAW, card, holding)
            tried = (actions & promising(table, own, following, card, favourites) or favourites) if quick else actions
            if index == TAKEN:
                tried = tried & PLACES or favourites & PLACES
            ask_actions(weights, sheet, holding, tried, False, index * ACTIONS)
            plan.tried[index] = tried
    win = margin = 0.0
    for index in range(VALUES + 1):
        if index == TAKEN or plan.odds[index]:
            action = plan.action[index] = best_answered(weights, sheet, plan.tried[index], index * ACTIONS)
            plan.win[index] = sheet.cells[index * ACTIONS + action, WIN]
            plan.margin[index] = sheet.cells[index * ACTIONS + action, MARGIN]
            if index != TAKEN:
                win, margin = win + plan.odds[index] * plan.win[index], margin + plan.odds[index] * plan.margin[index]
    return win, margin


@kernel
def _impatience(table: Table) -> float:
    """What taking is marked down by. Two players can each be a hair better off swapping the discard for ever."""
    if table.finisher != NOBODY:
        return 0.0
    return float(
        min(max(table.turns / table.rules.num_players - _LONG_ROUND, 0) * _IMPATIENCE_A_TURN, _MOST_IMPATIENCE)
    )


@kernel
def _value_piles(weights: Weights, sheet: Sheet, table: Table, quick: bool, plan: Plan) -> None:
    sheet.cells[DRAW, WIN], sheet.cells[DRAW, MARGIN] = plan_turn(weights, sheet, table, quick, plan)
    sheet.cells[TAKE, WIN], sheet.cells[TAKE, MARGIN] = plan.win[TAKEN] - _impatience(table), plan.margin[TAKEN]


@kernel
def worth_of(weights: Weights, sheet: Sheet, cell: int) -> float:
    return worth(weights, sheet.cells[cell, WIN], sheet.cells[cell, MARGIN])


@kernel
def within(weights: Weights, sheet: Sheet, actions: int, gap: float) -> int:
    """Those of the valued actions that are at most `gap` behind the best."""
    floor, close = worth_of(weights, sheet, best_answered(weights, sheet, actions, 0)) - gap, 0
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        close |= (worth_of(weights, sheet, action) >= floor) << action
    return close


@kernel
def value_actions(weights: Weights, sheet: Sheet, table: Table, quick: bool, plan: Plan) -> int:
    """Put the mover's value of each distinct action in that action's cell, and return those actions.

    All get a quick look, which is enough for training and rollouts. Otherwise those in doubt then get a close one,
    and the rest keep their quick values. Choosing a pile also fills `plan`.
    """
    choosing = table.phase == CHOOSING
    actions = doubtful = legal_actions(table) if choosing else distinct_actions(table)
    for closely in range(weights.doubt >= ALL_IN_DOUBT and not quick, 1 if quick else 2):
        if choosing:
            _value_piles(weights, sheet, table, not closely, plan)
        else:
            ask_actions(weights, sheet, table, doubtful, closely == 1, 0)
            answer(weights, sheet)
        if not quick:
            doubtful = within(weights, sheet, actions, weights.doubt)
            if count_bits(doubtful) == 1:
                break
    return actions


@kernel
def choose(weights: Weights, sheet: Sheet, table: Table, quick: bool, plan: Plan) -> int:
    return best_answered(weights, sheet, value_actions(weights, sheet, table, quick, plan), 0)
