"""Move ordering and pruning: which placements and flips are worth an evaluation. Sets of actions are bits."""

from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.features.shared import TYPICAL_CARD, column_kind
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import COLUMNS, FLIP, HIDDEN, LOWEST, NOBODY, ROWS, SLOTS, SYMBOLS, VALUES, Array, Table
from skyjo_env.jit import count_bits, kernel, lowest_bit, scratch
from skyjo_env.view import slot_bits

PLACES = (1 << SLOTS) - 1
FLIPS = PLACES << FLIP
_SMALL_LOSS = 1
_KEEPER = 1
_PROBE_CARD = 2

# For each slot, the others in line with it.
_SAME_COLUMN, _SAME_ROW = (
    slot_bits(np.equal.outer(lines, lines) & ~np.eye(SLOTS, dtype=bool)) for lines in np.divmod(np.arange(SLOTS), ROWS)
)
# For each symbol, the slots of a grid that hold it, and those in line with one that does.
SLOT_INDEX = np.dtype([(name, "i2", (SYMBOLS,)) for name in ("holding", "in_line")])
SlotIndex: TypeAlias = Any


@kernel
def first_alike(table: Table, action: int) -> int:
    """The lowest action that has the same effect as this placement or flip, up to the order of the grid."""
    player, slot = table.to_move, action % SLOTS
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
    """The legal placements and flips that no lower one is like."""
    actions = remaining = legal_actions(table)
    while remaining:
        action = lowest_bit(remaining)
        remaining &= remaining - 1
        actions &= ~((first_alike(table, action) != action) << action)
    return actions


@kernel
def index_slots(table: Table, player: int, found: SlotIndex) -> None:
    for index in range(SYMBOLS):
        found.holding[index] = found.in_line[index] = 0
    for slot in range(SLOTS):
        index = table.grid[player, slot] - LOWEST
        found.holding[index] |= 1 << slot
        found.in_line[index] |= _SAME_COLUMN[slot] | _SAME_ROW[slot] * table.rules.clear_rows


@kernel
def probe_card(table: Table, odds: Array, plain: bool) -> int:
    """The index of a lowish card that can be drawn, to order the slots by. A `plain` one should not build a column."""
    own, probe = scratch(SLOT_INDEX), NOBODY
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
    """What a quick plan tries with `card`: the favourites that suit it, and the placements that may build."""
    player, index = table.to_move, card - LOWEST
    may_finish = count_bits(table.face_down[player]) == 1 and table.finisher == NOBODY
    actions = own.in_line[index] & ~own.holding[index] | (favourites & FLIPS if card > _KEEPER or may_finish else 0)
    if may_finish or following.in_line[index] & following.holding[index]:
        # Any loss may be the price of not finishing, or of not feeding a pair. A card on its like just waits.
        return int(actions | favourites & PLACES | own.holding[index])
    slots = favourites & PLACES
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        old = table.grid[player, slot]
        actions |= (card - (TYPICAL_CARD if old == HIDDEN else old) <= _SMALL_LOSS) << slot
    return int(actions)
