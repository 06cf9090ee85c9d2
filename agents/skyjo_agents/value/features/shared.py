"""The building blocks of all features: lookup tables for columns, each player's statistics, and the cards' odds.

The order within a column does not matter, so a column's *kind* is its multiset of three symbols. Stored networks depend
on every number here: see `encoders.py`.
"""

import math
from collections.abc import Iterable
from itertools import combinations_with_replacement, permutations
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.engine.knowledge import drawable
from skyjo_env.engine.rules import column_matches
from skyjo_env.engine.state import (
    COLUMNS,
    EMPTY,
    HIDDEN,
    HIGHEST,
    LOWEST,
    MAX_PLAYERS,
    NOBODY,
    ROWS,
    SYMBOLS,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import count_bits, kernel, scratch
from skyjo_env.jit.simd import LANES, Vector, add, broadcast, dot, load, load_bytes, maximum, multiply

TYPICAL_CARD = 5  # what a card of unknown value counts as, where the exact mean is not at hand

_COLUMNS = np.array(list(combinations_with_replacement(range(LOWEST, UNKNOWN + 1), ROWS)))  # [kind, row], sorted
COLUMN_KINDS = len(_COLUMNS)
NO_COLUMN = COLUMN_KINDS  # pads the columns of a smaller table

KIND_OF = np.zeros((SYMBOLS,) * ROWS, np.int16)
for _order in permutations(range(ROWS)):
    KIND_OF[tuple((_COLUMNS[:, _order] - LOWEST).T)] = np.arange(COLUMN_KINDS)

_face_up = _COLUMNS <= HIGHEST
_unseen = (_COLUMNS == HIDDEN) | (_COLUMNS == UNKNOWN)
_worth = _COLUMNS * _face_up + TYPICAL_CARD * _unseen
_cards = np.arange(LOWEST, HIGHEST + 1)
_copies = (_COLUMNS[:, :, None] == _cards).sum(axis=1)  # [kind, card]
_whole = (_COLUMNS != EMPTY).all(axis=1, keepdims=True)

# [kind, row, card]: whether putting that card in that row clears the column, and how many points it saves.
_others = _COLUMNS[:, [1, 2, 0], None], _COLUMNS[:, [2, 0, 1], None]
_clears = column_matches.py_func(_cards, *_others) & _whole[:, None]  # type: ignore[attr-defined]
_gains = np.where(_clears, _worth.sum(axis=1)[:, None, None], _worth[:, :, None] - _cards)
_gains *= (_COLUMNS != EMPTY)[:, :, None]


def _by_card(values: Array) -> Array:
    return np.pad(values, ((0, 0), (0, LANES - VALUES))).astype(np.float32)


FACE_UP_SUM = (_COLUMNS * _face_up).sum(axis=1).astype(np.int8)
UNSEEN_CARDS = _unseen.sum(axis=1).astype(np.int8)
# Each of these is [kind, card].
GAIN = _by_card(_gains.max(axis=1).clip(0))  # the points that placing the card saves
CLEAR_GAIN = _by_card((_gains * _clears).max(axis=1).clip(0))  # the points saved if the card clears the column
# The points saved if the card lies face down in the column, and clears it when it is turned up.
FLIP_GAIN = _by_card((_clears & _unseen[:, :, None]).any(axis=1) * ROWS * _cards)
WAITING_PAIR = (FLIP_GAIN.sum(axis=1) // ROWS).astype(np.int8)  # [kind]: the card of a pair beside an unseen card, or 0
SINGLE = _by_card((_copies == 1) * _whole * _cards.clip(0))  # the card's value, if the column has exactly one

_NO_SLOT = -HIGHEST
_hidden = (_COLUMNS == HIDDEN)[:, :, None]
_pairs = ((_cards == _others[0]) | (_cards == _others[1])) & (_COLUMNS[:, :, None] != _cards) & _whole[:, None]
FACE_UP_GAIN = _by_card((_gains * ~_hidden).max(axis=1).clip(0))  # as GAIN, without turning a card up
# The points saved in a face-down slot, which may be negative.
FACE_DOWN_GAIN = _by_card(np.where(_hidden, _gains, _NO_SLOT).max(axis=1))
# The points saved by placing the card so that it makes a pair, plus a bonus for the pair.
PAIR_GAIN = _by_card(((_gains + 8) * (_pairs & ~_clears)).max(axis=1).clip(0))

# [kind]: the two highest cards that are not of a pair, and the highest of all.
_unpaired = _face_up & ((_COLUMNS[:, :, None] == _COLUMNS[:, None]).sum(axis=2) == 1)
_highest = np.where(_face_up, _COLUMNS, LOWEST).max(axis=1)
HIGH_CARDS = np.column_stack([np.sort(np.where(_unpaired, _COLUMNS, LOWEST))[:, :0:-1], _highest]).astype(np.int8)


def prefixed(prefix: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return these names of features, each with the prefix and an underscore before it."""
    return tuple(f"{prefix}_{name}" for name in names)


def _describe_kinds() -> dict[str, Array]:
    """Return the named features of a column of three cards, each as an array over all possible columns.

    They are the inputs of the small network that embeds a column.
    """
    paired = (_copies == 2) * _whole
    pair_worth = paired @ _cards
    return {
        **{f"copies_of_{card}": _copies[:, index] for index, card in enumerate(_cards)},
        **{f"pair_of_{card}": paired[:, index] for index, card in enumerate(_cards)},
        **{f"worth_{row}": _worth[:, row] / 6 for row in range(ROWS)},
        "highest": _highest / 6,
        "pair": pair_worth / 6,
        "pair_beside_an_unseen_card": pair_worth / 6 * _unseen.any(axis=1),
        "has_pair": paired.any(axis=1),
        "mean_gain": GAIN.mean(axis=1) / 3,
        "best_clearing": CLEAR_GAIN.max(axis=1) / 18,
        **{f"{count}_face_down": (_COLUMNS == HIDDEN).sum(axis=1) == count for count in (1, 2, 3)},
        **{f"{count}_gone": (_COLUMNS == EMPTY).sum(axis=1) == count for count in (1, 2, 3)},
        "has_unknown": (_COLUMNS == UNKNOWN).any(axis=1),
    }


_described = _describe_kinds()
DESCRIPTION_NAMES = tuple(_described)
DESCRIPTIONS = np.column_stack(list(_described.values())).astype(np.float32)  # [kind, name]


@kernel
def column_kind(table: Table, player: int, column: int) -> int:
    """Return the index that identifies the contents of a player's column, whatever the order of its three cards."""
    top = ROWS * column
    first = table.grid[player, top]
    second = table.grid[player, top + 1]
    third = table.grid[player, top + 2]
    return int(KIND_OF[np.uint8(first - LOWEST), np.uint8(second - LOWEST), np.uint8(third - LOWEST)])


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
FAR = 200.0  # leads and distances to the target score are clipped to this many points
_COUNTS = np.dtype([("of", "i1", (LANES,))])
_REAL = (np.arange(LANES) < VALUES).astype(np.float32)  # 1 in the SIMD lanes that stand for a card value
_ONE_HOT = np.eye(LANES, dtype=np.float32)


@kernel
def up_next(table: Table) -> int:
    """Return the player to move, or at a round's end, the player who would move if the round went on."""
    if table.to_move != NOBODY:
        return int(table.to_move)
    return int(table.finisher if table.finisher != NOBODY else max(table.starter, 0))


@kernel
def place_of(table: Table, seat: int, player: int) -> int:
    """Return how many seats after `seat` the player sits, in turn order."""
    return player - seat + (table.rules.num_players if player < seat else 0)


@kernel
def is_late(table: Table) -> bool:
    """Return whether the round is near its end: whether any player has two cards or fewer face down.

    Good players choose most of their suboptimal moves in that part of a round.
    """
    late = False
    for player in range(table.rules.num_players):
        late |= count_bits(table.face_down[player]) <= 2
    return late


@kernel
def moves_again(table: Table, player: int) -> bool:
    """Return whether the player gets another turn in this round."""
    if table.to_move == NOBODY or table.finisher == NOBODY:
        return bool(table.to_move != NOBODY)
    return place_of(table, table.to_move, player) < place_of(table, table.to_move, table.finisher)


@kernel
def put(out: Array, start: int, values: tuple[float, ...]) -> int:
    """Write the values into `out` from index `start`, and return the next index."""
    for index in range(len(values)):
        out[start + index] = values[index]
    return start + len(values)


@kernel
def chance(lead: float, variance: float) -> float:
    """Return roughly the probability that a lead in points, with mean `lead` and this variance, is above zero."""
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + variance + 0.01)


@kernel
def bounded(points: float) -> float:
    """Clip a number of points to ±200, which is `FAR`."""
    return min(max(np.float64(points), -FAR), FAR)


@kernel
def pool_odds(counts: Array) -> Vector:
    """Return the probability of each card value, for a card drawn at random from a set with `counts` of each value."""
    cards = load_bytes(counts)
    real = load(_REAL, 0)
    return multiply(multiply(cards, real), broadcast(1 / max(dot(cards, real), 1.0)))


@kernel
def drawn_odds(table: Table, counts_top_discard: bool) -> Vector:
    """Return the probability of drawing each card value.

    With `counts_top_discard`, a draw from an empty pile may also bring the top discard. That is wrong, but the networks
    that were stored before format version 3 were trained with it.
    """
    counts = scratch(_COUNTS)
    for index in range(VALUES):
        counts.of[index] = drawable(table, index)
    if counts_top_discard and not table.pile_size and table.discard <= HIGHEST:
        counts.of[table.discard - LOWEST] += 1
    return pool_odds(counts.of)


@kernel
def on_offer(table: Table, player: int, flips: Vector) -> Vector:
    """Return the distribution of the value of the top discard, if the player is to move, and all zeros otherwise.

    It is one-hot for a known card. For a card that is yet to be shown it is `flips`, the odds of a face-down card.
    """
    if player != table.to_move:
        return broadcast(0)
    return load(_ONE_HOT, LANES * (table.discard - LOWEST)) if table.discard <= HIGHEST else flips


@kernel
def grid_cards(columns: Array, place: int) -> tuple[int, int]:
    """Return the sum of a player's face-up cards, and the number of their cards whose value is not yet known.

    `columns` has an index for the contents of each column of every player's grid, and `place` picks the player.
    """
    points = unseen = 0
    for column in range(COLUMNS * place, COLUMNS * (place + 1)):
        kind = np.uint16(columns[np.uint64(column)])
        points += FACE_UP_SUM[kind]
        unseen += UNSEEN_CARDS[kind]
    return points, unseen


@kernel
def summed(by_kind: Array, columns: Array, place: int) -> Vector:
    """Return, for each card value, the sum of a lookup table's entries over one player's four columns.

    `by_kind` is `[column contents, card value]`. `columns` has every player's indices into it, and `place` picks the
    player.
    """
    total = broadcast(0)
    for column in range(COLUMNS * place, COLUMNS * (place + 1)):
        total = add(total, load(by_kind, LANES * columns[np.uint64(column)]))
    return total


@kernel
def largest(by_kind: Array, columns: Array, place: int) -> Vector:
    """Return, for each card value, the maximum of a lookup table's entries over one player's four columns.

    `by_kind` is `[column contents, card value]`. `columns` has every player's indices into it, and `place` picks the
    player.
    """
    best = load(by_kind, LANES * columns[np.uint64(COLUMNS * place)])
    for column in range(COLUMNS * place + 1, COLUMNS * (place + 1)):
        best = maximum(best, load(by_kind, LANES * columns[np.uint64(column)]))
    return best
