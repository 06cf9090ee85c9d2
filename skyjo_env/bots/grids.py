"""Ways of reading a grid that `guide` and `expert` share."""

from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.knowledge import mean_face_down
from skyjo_env.engine.rules import face_up_sum
from skyjo_env.engine.state import NOBODY, ROWS, SLOTS, Table
from skyjo_env.jit import kernel


@kernel
def column_mates(table: Table, player: int, slot: int) -> tuple[int, int]:
    """What lies in the other two slots of this slot's column."""
    top = slot - slot % ROWS
    return table.grid[player, top + (slot + 1) % ROWS], table.grid[player, top + (slot + 2) % ROWS]


@kernel
def estimate(table: Table, player: int) -> float:
    """The sum of the player's cards, a face-down one counting as the average."""
    return face_up_sum(table, player) + count_bits(table.face_down[player]) * mean_face_down(table)


@kernel
def fewest_face_down(table: Table) -> int:
    """How many cards the mover's fastest opponent has still to turn up. None, once somebody has finished."""
    fewest = SLOTS if table.finisher == NOBODY else 0
    for player in range(table.rules.num_players):
        if player != table.to_move:
            fewest = min(fewest, count_bits(table.face_down[player]))
    return fewest
