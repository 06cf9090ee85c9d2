"""What the parts of a table's description share: statistics of each player, and a little arithmetic."""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.knowledge import drawable
from skyjo_env.engine.state import COLUMNS, HIGHEST, LOWEST, MAX_PLAYERS, NOBODY, VALUES, Array, Table
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import LANES, Vector, add, broadcast, dot, load, load_bytes, maximum, multiply

# Players are listed by *place*: 0 is the seat that is described, and the others follow in turn order.
STATS = np.dtype(
    [
        ("row_gain", "f4", (LANES,)),
        *[(name, "f4", (MAX_PLAYERS,)) for name in ("sums", "variances", "totals", "turn_gain")],
        ("face_down", "i4", (MAX_PLAYERS,)),
    ]
)
Stats: TypeAlias = Any

CARDS = np.arange(LOWEST, LOWEST + LANES, dtype=np.float32)
CARD_VARIANCE = 17.0
ROUND_POINTS = 20  # about what a round adds to a total
FAR = 200.0  # points beyond which a lead or a target is simply far
_COUNTS = np.dtype([("of", "i1", (LANES,))])
_REAL = (np.arange(LANES) < VALUES).astype(np.float32)  # the lanes that stand for a card
_ONE_HOT = np.eye(LANES, dtype=np.float32)


@kernel
def up_next(table: Table) -> int:
    """The player to move, or who would be if the round went on."""
    if table.to_move != NOBODY:
        return int(table.to_move)
    return int(table.finisher if table.finisher != NOBODY else max(table.starter, 0))


@kernel
def place_of(table: Table, seat: int, player: int) -> int:
    return player - seat + (table.rules.num_players if player < seat else 0)


@kernel
def is_late(table: Table) -> bool:
    """Whether someone has two cards or fewer face down. Most of what good players lose is lost then."""
    late = False
    for player in range(table.rules.num_players):
        late |= count_bits(table.face_down[player]) <= 2
    return late


@kernel
def moves_again(table: Table, player: int) -> bool:
    if table.to_move == NOBODY or table.finisher == NOBODY:
        return bool(table.to_move != NOBODY)
    return place_of(table, table.to_move, player) < place_of(table, table.to_move, table.finisher)


@kernel
def put(out: Array, start: int, values: tuple[float, ...]) -> int:
    for index in range(len(values)):
        out[start + index] = values[index]
    return start + len(values)


@kernel
def chance(lead: float, variance: float) -> float:
    """Roughly the chance that a noisy lead is above zero."""
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + variance + 0.01)


@kernel
def bounded(points: float) -> float:
    return min(max(np.float64(points), -FAR), FAR)


@kernel
def odds(counts: Array) -> Vector:
    cards, real = load_bytes(counts), load(_REAL, 0)
    return multiply(multiply(cards, real), broadcast(1 / max(dot(cards, real), 1.0)))


@kernel
def drawn_odds(table: Table, counts_top_discard: bool) -> Vector:
    """The engine's odds of a draw. Networks stored before format version 3 were told of one card too many."""
    counts = scratch(_COUNTS)
    for index in range(VALUES):
        counts.of[index] = drawable(table, index)
    if counts_top_discard and not table.pile_size and table.discard <= HIGHEST:
        counts.of[table.discard - LOWEST] += 1
    return odds(counts.of)


@kernel
def on_offer(table: Table, player: int, flips: Vector) -> Vector:
    """The odds of the card that the player can take now: all 0 unless it is their turn."""
    if player != table.to_move:
        return broadcast(0)
    return load(_ONE_HOT, LANES * (table.discard - LOWEST)) if table.discard <= HIGHEST else flips


@kernel
def summed(by_kind: Array, columns: Array, place: int) -> Vector:
    """From a table `[kind, card]`, the sum over a player's columns."""
    total = broadcast(0)
    for column in range(COLUMNS * place, COLUMNS * (place + 1)):
        total = add(total, load(by_kind, LANES * columns[np.uint64(column)]))
    return total


@kernel
def largest(by_kind: Array, columns: Array, place: int) -> Vector:
    best = load(by_kind, LANES * columns[np.uint64(COLUMNS * place)])
    for column in range(COLUMNS * place + 1, COLUMNS * (place + 1)):
        best = maximum(best, load(by_kind, LANES * columns[np.uint64(column)]))
    return best
