"""What `expert` works out once a move: what each card will cost by the round's end, and what a discard gives away.

Costs are in points. The constants were fitted by play against `greedy` and against `expert` itself.
"""

from typing import Any, TypeAlias

import numpy as np

from skyjo_env.bots.grids import column_mates, estimate, fewest_face_down
from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.knowledge import draw_odds, flip_odds, mean_face_down
from skyjo_env.engine.rules import column_matches, next_player, turns_left
from skyjo_env.engine.state import EMPTY, HIDDEN, LOWEST, NOBODY, ROWS, SLOTS, SYMBOLS, UNKNOWN, VALUES, Table
from skyjo_env.jit import kernel

THEIR_PACE = 1.6  # turns that an opponent takes for each face-down card
OWN_PACE = 1.25  # likewise, for the mover...
OWN_DELAY = 2.4  # ...who may also put off finishing
GOOD_CARD = 3.5  # a card up to this is likely to stay
TURNS_TO_SWAP = 2.0  # with this many turns left, half of a card's excess over a good one will go
UNSEEN_COST = 1.8  # extra for a face-down card, which cannot be picked out for swapping
LOOKS_PER_TURN = 1.9  # at cards that might complete a pair
FEEDING = 1.0  # the share of the next player's gain that counts as a loss, at a table of two
HURRY = 0.2  # the cost of a face-down card...
HURRY_PER_POINT = 0.02  # ...grows with the lead in this round, which the others need time to close
PATIENCE = 25  # turns each, after which it grows by a point a turn

OUTLOOK = np.dtype(
    [
        ("draw_odds", "f8", (VALUES,)),
        ("flip_odds", "f8", (VALUES,)),
        ("completion", "f8", (VALUES,)),  # the chance that a pair finds its third card in time
        ("their_gain", "f8", (VALUES,)),  # the most that the next player can shed with each card
        ("card_cost", "f8", (SYMBOLS,)),
        ("discard_cost", "f8", (SYMBOLS,)),
        ("hurry", "f8"),
    ]
)
Outlook: TypeAlias = Any


@kernel
def look_ahead(table: Table, outlook: Outlook) -> None:
    draw_odds(table, outlook.draw_odds)
    flip_odds(table, outlook.flip_odds)
    _price_cards(table, outlook)
    _price_discards(table, outlook)
    outlook.hurry = _hurry(table) if table.finisher == NOBODY else 0.0


@kernel
def _price_cards(table: Table, outlook: Outlook) -> None:
    """The more turns are left, the less a high card costs and the likelier a pair is completed."""
    own_turns = OWN_PACE * count_bits(table.face_down[table.to_move]) + OWN_DELAY
    turns = min(THEIR_PACE * fewest_face_down(table), own_turns, turns_left(table) // table.rules.num_players)
    swap_chance = turns / (turns + TURNS_TO_SWAP)
    face_down = UNSEEN_COST * swap_chance
    for index in range(VALUES):
        card = LOWEST + index
        outlook.card_cost[index] = card - swap_chance * max(card - GOOD_CARD, 0.0)
        face_down += outlook.flip_odds[index] * outlook.card_cost[index]
        outs_seen = LOOKS_PER_TURN * turns * outlook.draw_odds[index]
        outlook.completion[index] = outs_seen / (1 + outs_seen)
    outlook.card_cost[HIDDEN - LOWEST], outlook.card_cost[EMPTY - LOWEST] = face_down, 0.0


@kernel
def _price_discards(table: Table, outlook: Outlook) -> None:
    """A discard costs what the next player gains from it beyond what a draw would bring them."""
    player, average, gains = next_player(table, table.to_move), mean_face_down(table), outlook.their_gain
    worst = average  # they have a face-down card, or no turn
    for index in range(VALUES):
        gains[index] = 0.0
    for slot in range(SLOTS):
        card = table.grid[player, slot]
        if card != EMPTY:
            points = average if card == HIDDEN else card
            worst = max(worst, points)
            second, third = column_mates(table, player, slot)
            if column_matches(second, second, third):
                gains[second - LOWEST] = points + second + third
    from_a_draw = 0.0
    for index in range(VALUES):
        gains[index] = max(gains[index], worst - (LOWEST + index))
        from_a_draw += outlook.draw_odds[index] * gains[index]

    share = 0.0 if player == table.finisher else FEEDING / (table.rules.num_players - 1)
    unknown = 0.0
    for index in range(VALUES):
        outlook.discard_cost[index] = share * max(gains[index] - from_a_draw, 0.0)
        unknown += outlook.flip_odds[index] * outlook.discard_cost[index]
    outlook.discard_cost[UNKNOWN - LOWEST] = unknown


@kernel
def _hurry(table: Table) -> float:
    """The cost of each card that the mover leaves face down."""
    others = 0.0
    for player in range(table.rules.num_players):
        if player != table.to_move:
            others += estimate(table, player) / (table.rules.num_players - 1)
    overdue: int = max(table.turns // table.rules.num_players - PATIENCE, 0)
    return HURRY + HURRY_PER_POINT * (others - estimate(table, table.to_move)) + overdue


@kernel
def _pair_first(first: int, second: int, third: int) -> tuple[int, int, int]:
    if first == second:
        return first, second, third
    return (first, third, second) if first == third else (second, third, first)


@kernel
def grid_cost(table: Table, player: int, outlook: Outlook) -> float:
    """The score that the player's grid promises, if the round runs its course."""
    total, cost = 0.0, outlook.card_cost
    for top in range(0, SLOTS, ROWS):
        first, second, third = table.grid[player, top], table.grid[player, top + 1], table.grid[player, top + 2]
        column = cost[first - LOWEST] + cost[second - LOWEST] + cost[third - LOWEST]
        paired, twin, odd = _pair_first(first, second, third)
        if column_matches(paired, twin, paired) and odd != EMPTY:
            if odd == HIDDEN:  # it may be the third already
                column -= outlook.flip_odds[paired - LOWEST] * ROWS * cost[paired - LOWEST]
            column -= outlook.completion[paired - LOWEST] * max(column, 0.0)
        total += column
    return total
