"""The game's constants, the numpy record types that hold a match, and fast ways to copy arrays of such records."""

from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.jit import assign, kernel

MIN_PLAYERS, MAX_PLAYERS = 2, 8
MIN_COLUMNS = 2
COLUMNS = 4
ROWS = 3  # the most; under rules with fewer columns, the last ones are empty
SLOTS = COLUMNS * ROWS  # slot = ROWS * column + row
OPENING_FLIPS = 2

LOWEST, HIGHEST = -2, 12
VALUES = HIGHEST - LOWEST + 1  # counts of cards are indexed by `card - LOWEST`
COPY_BITS = 4  # bits for each value's number of cards, in the packed deck of `RULES`
MAX_COPIES = (1 << COPY_BITS) - 1
DECK_SIZE = 150  # the size of the standard deck, and the most that any deck may have
# Bounds on a round's score with any deck. Three equal cards would clear their column, and a score can be doubled.
BEST_SCORE = COLUMNS * (-2 - 2 - 1)
WORST_SCORE = 2 * COLUMNS * (12 + 12 + 11)

# Symbols that stand in place of a card's value.
HIDDEN = 13
"""The symbol of a face-down card."""
EMPTY = 14
"""The symbol of a place that has no card, such as a slot of a cleared column."""
UNKNOWN = 15
"""The symbol of a card that another player drew, or that an afterstate has yet to reveal."""
SYMBOLS = UNKNOWN - LOWEST + 1
NOBODY = -1

# The actions. Those from 0 to 11 put the held card in that slot.
FLIP = SLOTS
"""The action `FLIP + slot` turns up that slot."""
DRAW = 2 * SLOTS
"""The action that draws a card from the draw pile."""
TAKE = DRAW + 1
"""The action that takes the top discard."""
ACTIONS = TAKE + 1


class Phase(StrEnum):
    """The stage of play, which decides what kind of action comes next. Each member is also a string."""

    OPENING = "opening"
    """The players turn up two cards each, in seat order."""
    CHOOSING = "choosing"
    """The player to move draws a card, or takes the top discard."""
    HOLDING_DRAWN = "holding_drawn"
    """The player to move places the drawn card, or discards it and turns up a face-down card."""
    HOLDING_TAKEN = "holding_taken"
    """The player to move must place the card that they took from the discard pile."""
    OVER = "over"
    """The match has ended."""
    REVEAL = "reveal"
    """The round's last move has been made, and the face-down cards are yet to be turned up and scored.

    A `Game` passes through this phase at once, but `View.after` stops in it.
    """


PHASES = len(Phase)
OPENING, CHOOSING, HOLDING_DRAWN, HOLDING_TAKEN, OVER, REVEAL = range(PHASES)  # as numbers, for kernels

BEATEN, TIED_OR_BEATEN, NO_PENALTY = range(3)

RULES = np.dtype(
    [
        ("copies", "i8"),  # the deck, packed from the lowest value up, since searches copy tables very often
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

# All that the player to move knows: what is public, and the card that they drew. The record has no padding, so that
# equal tables have equal bytes. With replacement, `pile_size`, `unseen`, `pile` and `discards` never change in a round.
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
        ("empty", "i2", (MAX_PLAYERS,)),  # a bit for each slot
        ("grid", "i1", (MAX_PLAYERS, SLOTS)),
    ]
)

# What no player knows.
SECRET = np.dtype(
    [
        ("key", "i8"),  # the match's random key, from which every deal follows
        ("generator", "i8"),
        ("lot", "i2"),  # decides a tied opening
        ("dealt", "i2"),  # the cards pile[dealt:size] are still to come
        ("size", "i2"),
        ("stacked", "i2"),  # pile[:stacked] is decided; each later card is chosen at random when it is needed
        ("cards", "i1", (MAX_PLAYERS, SLOTS)),
        ("pile", "i1", (DECK_SIZE,)),
    ]
)

GAME = np.dtype([("table", TABLE), ("secret", SECRET), ("scored", TABLE)])  # `scored`: the last round, as it ended

# Type annotations for kernels' arguments. Each is one numpy record, whose fields numba exposes as attributes.
Table: TypeAlias = Any
Secret: TypeAlias = Any
GameState: TypeAlias = Any
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def take(records: Array, rows: Array) -> Array:
    """Return `records[rows]`, copied as raw bytes. numpy would copy field by field, which is many times slower."""
    whole = np.ascontiguousarray(records).view(f"V{records.itemsize}")
    return whole[rows].view(records.dtype)


def copy_records(records: Array) -> Array:
    """Return a copy of a structured array, made as quickly as `take` makes one."""
    return take(records, np.arange(len(records)))


def tables_at(records: Array, rows: Array) -> Array:
    """Return a new array of the `table` field of `records[rows]`, which is each game's state without hidden cards."""
    tables = np.empty(len(rows), TABLE)
    _copy_tables(records, rows, tables)
    return tables


@kernel
def _copy_tables(records: Array, rows: Array, tables: Array) -> None:
    for index in range(len(rows)):
        assign(tables[index], records[rows[index]].table)
