"""The bot `greedy`, exactly as docs/bots.md describes it. It is the fixed baseline, so it must never change."""

from skyjo_env.engine.rules import column_matches
from skyjo_env.engine.state import CHOOSING, DRAW, EMPTY, FLIP, HIDDEN, HOLDING_TAKEN, OPENING, ROWS, SLOTS, TAKE, Table
from skyjo_env.jit import kernel, lowest_bit

FACE_DOWN_WORTH = 5
GAIN_TO_TAKE = 3


@kernel
def _worth(card: int) -> int:
    return FACE_DOWN_WORTH if card == HIDDEN else card


@kernel
def best_gain(table: Table, card: int) -> tuple[int, int]:
    """Return the most that placing `card` can lower the grid's sum for the player to move, and the slot for it.

    A face-down card counts as 5 points. Of equally good slots, the first is returned.
    """
    grid = table.grid
    player = table.to_move
    best, best_slot = -1000, 0
    for top in range(0, SLOTS, ROWS):
        for row in range(ROWS):
            old = grid[player, top + row]
            second, third = grid[player, top + (row + 1) % ROWS], grid[player, top + (row + 2) % ROWS]
            gain = _worth(old) + (second + third if column_matches(card, second, third) else -card)
            if old != EMPTY and gain > best:
                best, best_slot = gain, top + row
    return best, best_slot


@kernel
def greedy_move(table: Table) -> int:
    """Return the action that the bot `greedy` takes."""
    face_down = table.face_down[table.to_move]
    if table.phase == OPENING:
        return FLIP if face_down & 1 else FLIP + ROWS
    if table.phase == CHOOSING:
        return TAKE if best_gain(table, table.discard)[0] >= GAIN_TO_TAKE else DRAW
    gain, slot = best_gain(table, table.held)
    return slot if gain > 0 or table.phase == HOLDING_TAKEN else FLIP + lowest_bit(face_down)
