"""Which placements and flips are worth asking the network about. Sets of actions are bits."""

from skyjo_agents.value.columns import TYPICAL_CARD, kind_of
from skyjo_env.engine.jit import count_bits, kernel, lowest_bit
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import COLUMNS, FLIP, HIDDEN, NOBODY, ROWS, SLOTS, Table

PLACES = (1 << SLOTS) - 1
FLIPS = PLACES << FLIP
_SMALL_LOSS = 1
_KEEPER = 1


@kernel
def first_alike(table: Table, action: int) -> int:
    """The lowest action that has the same effect as this placement or flip, up to the order of the grid."""
    player, slot = table.to_move, action % SLOTS
    if not table.rules.clear_rows:
        kind = kind_of(table, player, slot // ROWS)
        for column in range(COLUMNS):
            if kind_of(table, player, column) == kind:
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
def building(table: Table, card: int) -> int:
    """The placements that put `card` in line with its like."""
    player, slots = table.to_move, 0
    for slot in range(SLOTS):
        if table.grid[player, slot] == card:
            line = ((1 << ROWS) - 1) << (slot - slot % ROWS)
            if table.rules.clear_rows:
                for other in range(slot % ROWS, SLOTS, ROWS):
                    line |= 1 << other
            slots |= line & ~(1 << slot)
    return slots


@kernel
def sensible(table: Table, card: int) -> int:
    """The placements of `card` that add few points or none, and the flips unless it is too good to throw away."""
    player, slots = table.to_move, FLIPS if card > _KEEPER else 0
    if count_bits(table.face_down[player]) == 1 and table.finisher == NOBODY:
        return PLACES | FLIPS  # any loss may be the price of not finishing
    for slot in range(SLOTS):
        old = table.grid[player, slot]
        slots |= (card - (TYPICAL_CARD if old == HIDDEN else old) <= _SMALL_LOSS) << slot
    return slots
