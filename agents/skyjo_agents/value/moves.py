"""Choosing a move: by the value of the table after it, in expectation over the card that it may show."""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.columns import TYPICAL_CARD, kind_of
from skyjo_agents.value.inference import Memory, seat_value, worth
from skyjo_agents.value.network import Weights
from skyjo_env.engine.jit import count_bits, kernel, lowest_bit, scratch
from skyjo_env.engine.knowledge import draw_odds, flip_odds, imagine
from skyjo_env.engine.rules import legal_actions, turns_card_up
from skyjo_env.engine.state import (
    CHOOSING,
    DRAW,
    FLIP,
    HIDDEN,
    LOWEST,
    NOBODY,
    ROWS,
    SLOTS,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Table,
)

ODDS = np.dtype([("of", "f8", (VALUES,))])

# For each card that a draw may bring: its odds, the best action with it, and that action's value to the mover.
PLAN = np.dtype([*[(name, "f8", (VALUES,)) for name in ("odds", "win", "margin")], ("action", "i8", (VALUES,))])
Plan: TypeAlias = Any

PLACES = (1 << SLOTS) - 1
_HOPELESS_LOSS = 1  # a quick plan skips a placement that adds more points than this and builds nothing


@kernel
def first_alike(table: Table, action: int) -> int:
    """The lowest action that has the same effect as this placement or flip, up to the order of the grid."""
    player, slot = table.to_move, action % SLOTS
    if not table.rules.clear_rows:
        kind = kind_of(table, player, slot // ROWS)
        for other in range(slot):
            if table.grid[player, other] == table.grid[player, slot] and kind_of(table, player, other // ROWS) == kind:
                return action - slot + other
    return action


@kernel
def distinct_actions(table: Table) -> int:
    """A bit for each legal placement and flip that no lower one is like."""
    actions = remaining = legal_actions(table)
    while remaining:
        action = lowest_bit(remaining)
        remaining &= remaining - 1
        if first_alike(table, action) != action:
            actions &= ~(1 << action)
    return actions


@kernel
def _hopeless(table: Table) -> int:
    """A bit for each placement of the held card that is not worth a look."""
    player, card, slots = table.to_move, table.held, 0
    if table.rules.clear_rows:
        return 0
    # With one card face down, a small loss may be the price of not finishing.
    stalling = count_bits(table.face_down[player]) == 1 and table.finisher == NOBODY
    for top in range(0, SLOTS, ROWS):
        builds = False
        for slot in range(top, top + ROWS):
            builds |= table.grid[player, slot] == card
        for slot in range(top, top + ROWS):
            old = table.grid[player, slot]
            loss = card - (TYPICAL_CARD if old == HIDDEN else old)
            slots |= (loss > (SLOTS if stalling else _HOPELESS_LOSS) and not builds) << slot
    return slots


@kernel
def action_value(weights: Weights, memory: Memory, table: Table, action: int, exact: bool) -> tuple[float, float]:
    """The mover's value after a placement or flip.

    If it turns a card up, `exact` tries all 15. Otherwise the network is asked once, with that card UNKNOWN.
    """
    after = scratch(TABLE)
    if not (exact and turns_card_up(table, action)):
        imagine(table, action, UNKNOWN, after)
        return seat_value(weights, memory, after, table.to_move)
    odds, win, margin = scratch(ODDS), 0.0, 0.0
    flip_odds(table, odds.of)
    for index in range(VALUES):
        if odds.of[index]:
            imagine(table, action, LOWEST + index, after)
            card_win, card_margin = seat_value(weights, memory, after, table.to_move)
            win, margin = win + odds.of[index] * card_win, margin + odds.of[index] * card_margin
    return win, margin


@kernel
def best_of(weights: Weights, memory: Memory, table: Table, actions: int, exact: bool) -> tuple[int, float, float]:
    """The best among these placements and flips, and its value."""
    best, best_win, best_margin, best_worth = lowest_bit(actions), 0.0, 0.0, -math.inf
    while actions:
        action = lowest_bit(actions)
        actions &= actions - 1
        win, margin = action_value(weights, memory, table, action, exact)
        if worth(weights, win, margin) > best_worth:
            best, best_win, best_margin, best_worth = action, win, margin, worth(weights, win, margin)
    return best, best_win, best_margin


@kernel
def plan_draw(weights: Weights, memory: Memory, table: Table, quick: bool, plan: Plan) -> tuple[float, float]:
    """Fill `plan`, and return the value of drawing. Which card to turn up hardly depends on the one thrown away."""
    holding, actions, win, margin = scratch(TABLE), 0, 0.0, 0.0
    draw_odds(table, plan.odds)
    for index in range(VALUES - 1, -1, -1):
        if plan.odds[index]:
            imagine(table, DRAW, LOWEST + index, holding)
            if not actions:
                actions = distinct_actions(holding)
                if count_bits(actions >> FLIP) > 1:
                    actions = actions & PLACES | 1 << best_of(weights, memory, holding, actions & ~PLACES, np.False_)[0]
            tried = actions & ~_hopeless(holding) if quick else actions
            plan.action[index], plan.win[index], plan.margin[index] = best_of(
                weights, memory, holding, tried, np.False_
            )
            win, margin = win + plan.odds[index] * plan.win[index], margin + plan.odds[index] * plan.margin[index]
    return win, margin


@kernel
def take_value(weights: Weights, memory: Memory, table: Table, quick: bool) -> tuple[float, float]:
    holding = scratch(TABLE)
    imagine(table, TAKE, UNKNOWN, holding)
    actions = distinct_actions(holding)
    if quick and actions & ~_hopeless(holding):
        actions &= ~_hopeless(holding)
    return best_of(weights, memory, holding, actions, np.False_)[1:]


@kernel
def value_of(weights: Weights, memory: Memory, table: Table, action: int) -> tuple[float, float]:
    """The mover's value of any legal action, as `choose` sees it when it is not quick."""
    if action == DRAW:
        return plan_draw(weights, memory, table, np.False_, scratch(PLAN))
    if action == TAKE:
        return take_value(weights, memory, table, np.False_)
    return action_value(weights, memory, table, action, np.True_)


@kernel
def choose(weights: Weights, memory: Memory, table: Table, quick: bool, plan: Plan) -> int:
    """The best action. `quick` is for training and rollouts. Choosing a pile also fills `plan`."""
    if table.phase == CHOOSING:
        draw_win, draw_margin = plan_draw(weights, memory, table, quick, plan)
        take_win, take_margin = take_value(weights, memory, table, quick)
        return TAKE if worth(weights, take_win, take_margin) > worth(weights, draw_win, draw_margin) else DRAW
    actions = distinct_actions(table)
    if count_bits(actions) == 1:
        return lowest_bit(actions)
    return best_of(weights, memory, table, actions, not quick)[0]
