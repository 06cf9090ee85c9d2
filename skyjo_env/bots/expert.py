"""`expert`: asks the engine what each move would do, and makes the one that costs least on average."""

import math

from skyjo_env.bots.finishing import ENDINGS, Endings, finishing_cost, foresee_endings
from skyjo_env.bots.outlook import OUTLOOK, Outlook, grid_cost, look_ahead
from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.state import (
    CHOOSING,
    DRAW,
    EMPTY,
    FLIP,
    HIDDEN,
    HOLDING_DRAWN,
    LOWEST,
    NOBODY,
    OPENING,
    ROWS,
    SLOTS,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Table,
)
from skyjo_env.jit import kernel, scratch


@kernel
def _cost(after: Table, player: int, outlook: Outlook, endings: Endings) -> float:
    """Of the table that the player's turn has left, the discard aside."""
    if after.finisher == player:
        return finishing_cost(after, endings)
    return float(grid_cost(after, player, outlook) + outlook.hurry * count_bits(after.face_down[player]))


@kernel
def _repeats(table: Table, slot: int) -> bool:
    """Whether the slot above holds the same, so that trying this one too would waste time."""
    grid, player = table.grid, table.to_move
    return bool(slot % ROWS and grid[player, slot - 1] == grid[player, slot] and not table.rules.clear_rows)


@kernel
def _best_place(holding: Table, outlook: Outlook, endings: Endings) -> tuple[float, int]:
    """The lowest cost of placing the held card, and the action."""
    after, player, card = scratch(TABLE), holding.to_move, holding.held
    # Swapping a card for a higher one can pay only by matching another, or by putting off the finish.
    try_all = count_bits(holding.face_down[player]) == 1
    for slot in range(SLOTS):
        try_all |= holding.grid[player, slot] == card
    best, action = math.inf, 0
    for slot in range(SLOTS):
        old = holding.grid[player, slot]
        if old != EMPTY and (try_all or card < old) and not _repeats(holding, slot):
            afterstate(holding, slot, UNKNOWN if old == HIDDEN else old, after)
            cost = _cost(after, player, outlook, endings) + outlook.discard_cost[after.discard - LOWEST]
            if cost < best:
                best, action = cost, slot
    return best, action


@kernel
def _best_flip(holding: Table, outlook: Outlook, endings: Endings) -> tuple[float, int]:
    """The lowest expected cost of turning a card up, the discard aside, and the action."""
    after, player = scratch(TABLE), holding.to_move
    best, action = math.inf, 0
    for slot in range(SLOTS):
        if holding.grid[player, slot] == HIDDEN and not _repeats(holding, slot):
            cost = 0.0
            for index in range(VALUES):
                if outlook.flip_odds[index]:
                    afterstate(holding, FLIP + slot, LOWEST + index, after)
                    cost += outlook.flip_odds[index] * _cost(after, player, outlook, endings)
            if cost < best:
                best, action = cost, FLIP + slot
    return best, action


@kernel
def _choose(table: Table, outlook: Outlook, endings: Endings) -> int:
    """Take the discard, unless the best use of a drawn card costs less on average."""
    holding, drawing, flipping = scratch(TABLE), 0.0, math.inf
    for index in range(VALUES):
        if outlook.draw_odds[index]:
            afterstate(table, DRAW, LOWEST + index, holding)
            if flipping == math.inf:  # the same whichever card is thrown away
                flipping = _best_flip(holding, outlook, endings)[0]
            placing = _best_place(holding, outlook, endings)[0]
            drawing += outlook.draw_odds[index] * min(placing, flipping + outlook.discard_cost[index])
    afterstate(table, TAKE, UNKNOWN, holding)
    return TAKE if _best_place(holding, outlook, endings)[0] < drawing else DRAW


@kernel
def expert_move(table: Table) -> int:
    face_down = table.face_down[table.to_move]
    if table.phase == OPENING:
        return FLIP if face_down & 1 else FLIP + ROWS
    outlook, endings = scratch(OUTLOOK), scratch(ENDINGS)
    look_ahead(table, outlook)
    if table.finisher == NOBODY and count_bits(face_down) == 1:  # no other move can finish, so none reads `endings`
        foresee_endings(table, outlook, endings)
    if table.phase == CHOOSING:
        return _choose(table, outlook, endings)
    placing, place = _best_place(table, outlook, endings)
    if table.phase != HOLDING_DRAWN:
        return place
    flipping, flip = _best_flip(table, outlook, endings)
    return place if placing < flipping + outlook.discard_cost[table.held - LOWEST] else flip
