"""Move ordering and pruning: which placements and flips are worth evaluating.

A set of actions or of slots is an integer with a bit for each.
"""

from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.features.shared import TYPICAL_CARD, column_kind
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import COLUMNS, FLIP, HIDDEN, LOWEST, NOBODY, ROWS, SLOTS, SYMBOLS, VALUES, Array, Table
from skyjo_env.jit import count_bits, kernel, lowest_bit, scratch
from skyjo_env.view import slot_bits

PLACES = (1 << SLOTS) - 1
FLIPS = PLACES << FLIP
_SMALL_LOSS = 1  # in points: the quick pass skips a placement that raises the grid's sum by more
_KEEPER = 1  # the quick pass never discards a drawn card of this value or less, unless the player may finish
_PROBE_CARD = 2  # the card whose values order the slots, if it can be drawn

# For each slot: the other slots in its column, and the other slots in its row.
_SAME_COLUMN, _SAME_ROW = (
    slot_bits(np.equal.outer(lines, lines) & ~np.eye(SLOTS, dtype=bool)) for lines in np.divmod(np.arange(SLOTS), ROWS)
)
# For each symbol: the slots of a grid that hold it, and the slots that share a column with one of those, or under Row
# Elimination a row.
SLOT_INDEX = np.dtype([(name, "i2", (SYMBOLS,)) for name in ("holding", "in_line")])
SlotIndex: TypeAlias = Any


@kernel
def first_alike(table: Table, action: int) -> int:
    """Return the lowest action with the same effect as this placement or flip, up to the order of the grid's cards."""
    player = table.to_move
    slot = action % SLOTS
    if not table.rules.clear_rows:
        kind = column_kind(table, player, slot // ROWS)
        for column in range(COLUMNS):
            if column_kind(table, player, column) == kind:
                for other in range(ROWS * column, ROWS * (column + 1)):
                    if table.grid[player, other] == table.grid[player, slot]:
                        return action - slot + other
    return action


@kernel
def distinct_actions(table: Table) -> int:
    """Return a bit mask of the legal placements and flips, without duplicates.

    Of actions that have the same effect up to the order of the grid's cards, only the lowest-numbered is kept.
    """
    actions = remaining = legal_actions(table)
    while remaining:
        action = lowest_bit(remaining)
        remaining &= remaining - 1
        actions &= ~((first_alike(table, action) != action) << action)
    return actions


@kernel
def index_slots(table: Table, player: int, found: SlotIndex) -> None:
    """Fill `found` with two bit masks for each card value in the player's grid.

    `holding` has the slots that hold the value. `in_line` has the other slots in their columns, and under Row
    Elimination in their rows.
    """
    for index in range(SYMBOLS):
        found.holding[index] = found.in_line[index] = 0
    for slot in range(SLOTS):
        index = table.grid[player, slot] - LOWEST
        found.holding[index] |= 1 << slot
        found.in_line[index] |= _SAME_COLUMN[slot] | _SAME_ROW[slot] * table.rules.clear_rows


@kernel
def probe_card(table: Table, odds: Array, plain: bool) -> int:
    """Choose the *probe*: a low card that can be drawn, whose values are used to rank the slots. Return its index.

    With `plain`, it prefers a card that matches none in the mover's grid, since a match would distort the ranking.
    """
    own = scratch(SLOT_INDEX)
    probe = NOBODY
    index_slots(table, table.to_move, own)
    for step in range(VALUES):
        index = (_PROBE_CARD - LOWEST + step) % VALUES
        if odds[index]:
            probe = index
            if not (plain and own.in_line[index]):
                break
    return probe


@kernel
def promising(table: Table, own: SlotIndex, following: SlotIndex, card: int, favourites: int) -> int:
    """Return a bit mask of the actions that a pruned search tries with `card` in hand.

    `favourites` is a bit mask of the actions that did best with one sample card. The result keeps its placements that
    raise the grid's sum by little or nothing, and its flips unless `card` is low enough to keep. It adds the placements
    that put `card` in a column or row with an equal card. Less is pruned if the move may end the round, or if the next
    player has a pair of this value.

    `own` and `following` say where each card value lies in the grids of the player to move and of the next player, as
    `index_slots` fills them.
    """
    player = table.to_move
    index = card - LOWEST
    may_finish = count_bits(table.face_down[player]) == 1 and table.finisher == NOBODY
    actions = own.in_line[index] & ~own.holding[index] | (favourites & FLIPS if card > _KEEPER or may_finish else 0)
    if may_finish or following.in_line[index] & following.holding[index]:
        # Any placement may be worth its loss, to avoid finishing or to keep the card from the next player's pair.
        # Swapping the card for an equal one is a way to pass.
        return int(actions | favourites & PLACES | own.holding[index])
    slots = favourites & PLACES
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        old = table.grid[player, slot]
        actions |= (card - (TYPICAL_CARD if old == HIDDEN else old) <= _SMALL_LOSS) << slot
    return int(actions)
