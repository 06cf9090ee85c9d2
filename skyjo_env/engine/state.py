"""The game's constants, the records that hold a match, and copying arrays of those."""

from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.jit import assign, kernel

MIN_PLAYERS, MAX_PLAYERS = 2, 8
MIN_COLUMNS = 2
COLUMNS = 4
ROWS = 3  # under rules with fewer columns, the last ones are empty
SLOTS = COLUMNS * ROWS  # slot = ROWS * column + row
OPENING_FLIPS = 2

LOWEST, HIGHEST = -2, 12
VALUES = HIGHEST - LOWEST + 1  # counts of cards are indexed by `card - LOWEST`
COPY_BITS = 4  # the rules pack each value's number of cards into this many
MAX_COPIES = (1 << COPY_BITS) - 1
DECK_SIZE = 150  # of the standard deck, and no other is larger
# With any deck. A third equal card would clear its column, and the worst score is doubled.
BEST_SCORE = COLUMNS * (-2 - 2 - 1)
WORST_SCORE = 2 * COLUMNS * (12 + 12 + 11)

# What stands where a card's value would.
HIDDEN = 13  # face down
EMPTY = 14  # no card
UNKNOWN = 15  # drawn or turned up, value not known: another's drawn card, or a move looked at before it is made
SYMBOLS = UNKNOWN - LOWEST + 1
NOBODY = -1

# Actions: 0 to 11 put the held card in that slot.
FLIP = SLOTS  # FLIP + slot turns that slot up
DRAW = 2 * SLOTS
TAKE = DRAW + 1
ACTIONS = TAKE + 1


class Phase(StrEnum):
    OPENING = "opening"
    CHOOSING = "choosing"
    HOLDING_DRAWN = "holding_drawn"
    HOLDING_TAKEN = "holding_taken"
    OVER = "over"
    REVEAL = "reveal"  # the round's last move is made; a game passes through this at once, `View.after` stops here


PHASES = len(Phase)
OPENING, CHOOSING, HOLDING_DRAWN, HOLDING_TAKEN, OVER, REVEAL = range(PHASES)  # for kernels

BEATEN, TIED_OR_BEATEN, NO_PENALTY = range(3)

RULES = np.dtype(
    [
        ("copies", "i8"),  # packed, from the lowest value up: every search copies tables, so they are kept small
        ("target_score", "i2"),
        ("max_rounds", "i2"),
        ("max_turns", "i2"),
        ("num_players", "i1"),
        ("penalty", "i1"),
        ("clear_rows", "?"),
        ("columns", "i1"),
        ("with_replacement", "?"),
    ]
)

# All that the player to move knows: what is public, and the card that they drew. Without padding, so that equal
# tables have equal bytes. With replacement, `pile_size` and the three counts by value stay as the round began.
TABLE = np.dtype(
    [
        ("totals", "i4", (MAX_PLAYERS,)),
        ("scores", "i4", (MAX_PLAYERS,)),  # of this round, once it is scored
        ("turns", "i4"),  # completed in this round, by all players together
        ("round", "i2"),  # from 0
        ("pile_size", "i2"),
        ("rules", RULES),
        ("phase", "i1"),
        ("to_move", "i1"),
        ("starter", "i1"),  # NOBODY while the opening has still to decide it
        ("finisher", "i1"),
        ("held", "i1"),
        ("discard", "i1"),
        ("beneath", "i1"),  # the card under the top discard; no deeper one can ever show
        ("reshuffled", "?"),
        ("unseen", "i1", (VALUES,)),  # the face-down cards, and until the first reshuffle the draw pile too
        ("pile", "i1", (VALUES,)),  # the draw pile, after a reshuffle
        ("discards", "i1", (VALUES,)),  # the top one included
        ("face_down", "i2", (MAX_PLAYERS,)),  # a bit for each slot
        ("empty", "i2", (MAX_PLAYERS,)),  # likewise
        ("grid", "i1", (MAX_PLAYERS, SLOTS)),
    ]
)

# What no player knows.
SECRET = np.dtype(
    [
        ("key", "i8"),  # names the match: every deal follows from it
        ("generator", "i8"),
        ("lot", "i2"),  # decides a tied opening
        ("dealt", "i2"),  # pile[dealt:size] is still to come...
        ("size", "i2"),
        ("stacked", "i2"),  # ...and is shuffled, or with replacement drawn, card by card from here on
        ("cards", "i1", (MAX_PLAYERS, SLOTS)),
        ("pile", "i1", (DECK_SIZE,)),
    ]
)

GAME = np.dtype([("table", TABLE), ("secret", SECRET), ("scored", TABLE)])  # `scored`: the last round, as it ended

# Inside kernels these are records, with a field per attribute.
Table: TypeAlias = Any
Secret: TypeAlias = Any
GameState: TypeAlias = Any
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def take(records: Array, rows: Array) -> Array:
    """`records[rows]`, copied as bytes: numpy would copy field by field, many times slower."""
    whole = np.ascontiguousarray(records).view(f"V{records.itemsize}")
    return whole[rows].view(records.dtype)


def copy_records(records: Array) -> Array:
    return take(records, np.arange(len(records)))


def tables_at(records: Array, rows: Array) -> Array:
    """The field `table` of these records."""
    tables = np.empty(len(rows), TABLE)
    _copy_tables(records, rows, tables)
    return tables


@kernel
def _copy_tables(records: Array, rows: Array, tables: Array) -> None:
    for index in range(len(rows)):
        assign(tables[index], records[rows[index]].table)
