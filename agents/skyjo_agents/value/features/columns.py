"""The kinds of column, and what is known about each before any learning.

The order within a column does not matter, so a column is a multiset of three symbols. Stored networks depend on every
number here: see `table.py`.
"""

from itertools import combinations_with_replacement, permutations

import numpy as np

from skyjo_env.engine.rules import column_matches
from skyjo_env.engine.state import EMPTY, HIDDEN, HIGHEST, LOWEST, ROWS, SYMBOLS, UNKNOWN, VALUES, Array, Table
from skyjo_env.jit import kernel
from skyjo_env.jit.simd import LANES

TYPICAL_CARD = 5  # what a card of unknown value counts as, where the exact mean is not at hand

_COLUMNS = np.array(list(combinations_with_replacement(range(LOWEST, UNKNOWN + 1), ROWS)))  # [kind, row], sorted
KINDS = len(_COLUMNS)
NO_COLUMN = KINDS  # pads the columns of a smaller table

_KIND_OF = np.zeros((SYMBOLS,) * ROWS, np.int16)
for _order in permutations(range(ROWS)):
    _KIND_OF[tuple((_COLUMNS[:, _order] - LOWEST).T)] = np.arange(KINDS)

_face_up = _COLUMNS <= HIGHEST
_unseen = (_COLUMNS == HIDDEN) | (_COLUMNS == UNKNOWN)
_worth = _COLUMNS * _face_up + TYPICAL_CARD * _unseen
_cards = np.arange(LOWEST, HIGHEST + 1)
_copies = (_COLUMNS[:, :, None] == _cards).sum(axis=1)  # [kind, card]
_whole = (_COLUMNS != EMPTY).all(axis=1, keepdims=True)

# [kind, row, card]: what putting that card in that row does.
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
CLEAR_GAIN = _by_card((_gains * _clears).max(axis=1).clip(0))  # likewise, where it clears the column
FLIP_GAIN = _by_card((_clears & _unseen[:, :, None]).any(axis=1) * ROWS * _cards)  # if it lies face down there
WAITING_PAIR = (FLIP_GAIN.sum(axis=1) // ROWS).astype(np.int8)  # [kind]: the card of that FLIP_GAIN, or 0
SINGLE = _by_card((_copies == 1) * _whole * _cards.clip(0))  # its value, where it would make a pair

_NO_SLOT = -HIGHEST
_hidden = (_COLUMNS == HIDDEN)[:, :, None]
_pairs = ((_cards == _others[0]) | (_cards == _others[1])) & (_COLUMNS[:, :, None] != _cards) & _whole[:, None]
FACE_UP_GAIN = _by_card((_gains * ~_hidden).max(axis=1).clip(0))  # as GAIN, without turning a card up
FACE_DOWN_GAIN = _by_card(np.where(_hidden, _gains, _NO_SLOT).max(axis=1))  # in a face-down slot; it may be a loss
PAIR_GAIN = _by_card(((_gains + 8) * (_pairs & ~_clears)).max(axis=1).clip(0))  # where it makes a pair, with a bonus

# [kind]: the two highest cards that are not of a pair, and the highest of all.
_unpaired = _face_up & ((_COLUMNS[:, :, None] == _COLUMNS[:, None]).sum(axis=2) == 1)
_highest = np.where(_face_up, _COLUMNS, LOWEST).max(axis=1)
HIGH_CARDS = np.column_stack([np.sort(np.where(_unpaired, _COLUMNS, LOWEST))[:, :0:-1], _highest]).astype(np.int8)


def _describe() -> Array:
    """What the network is told of each kind."""
    paired = (_copies == 2) * _whole
    pair_worth = paired @ _cards
    scalars = [
        *(_worth.T / 6),
        _highest / 6,
        pair_worth / 6,
        pair_worth / 6 * _unseen.any(axis=1),
        paired.any(axis=1),
        GAIN.mean(axis=1) / 3,
        CLEAR_GAIN.max(axis=1) / 18,
        *(np.equal(_COLUMNS, symbol).sum(axis=1) == count for symbol in (HIDDEN, EMPTY) for count in (1, 2, 3)),
        (_COLUMNS == UNKNOWN).any(axis=1),
    ]
    return np.column_stack([_copies, paired, *scalars]).astype(np.float32)


DESCRIPTIONS = _describe()


@kernel
def kind_of(table: Table, player: int, column: int) -> int:
    top = ROWS * column
    first, second, third = table.grid[player, top], table.grid[player, top + 1], table.grid[player, top + 2]
    return int(_KIND_OF[np.uint8(first - LOWEST), np.uint8(second - LOWEST), np.uint8(third - LOWEST)])
