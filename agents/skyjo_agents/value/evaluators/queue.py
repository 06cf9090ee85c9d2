"""The evaluation queue, which stands between compiled search and any value network.

A *stage* is a kernel that enqueues afterstates. Flushing has the evaluator value them all in one call, and adds each
value, times a weight, to a *cell* of the stage's choice. So an expectation over the cards is just a cell.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from skyjo_agents.value.architecture import OUTPUTS, UserValueArchitecture, ValueArchitecture
from skyjo_agents.value.features.shared import up_next
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import MAX_PLAYERS, NOBODY, TABLE, Array, Table
from skyjo_env.jit import assign, inlined, kernel

WIN, MARGIN = range(2)  # a value's two parts: the chance of winning the match, and this round's margin in points
MARGIN_SCALE = 20.0  # a network gives the margin in these units
POINT_UTILITY = 0.001  # beside the chance of winning. It keeps play sharp in a match that is all but decided.
EVERY_SEAT = (1 << MAX_PLAYERS) - 1
CAPACITY = 2048  # queries: enough for a fast matrix product, and few enough for the processor's cache

QUERY = np.dtype(
    [
        ("weight", "f8"),
        ("cell", "i4"),  # for the seat's value, or NOBODY
        ("rival_cell", "i4"),  # of two players, for the other's
        ("table", TABLE),
        ("seat", "i1"),  # who is judged
        ("frozen", "?"),  # whether that is the fixed opponent of a best response
    ],
    align=True,
)
Query: TypeAlias = Any

QUERY_COST = 6_000  # making and looking up a query takes about as long as this many weights
_SLOTS = 1 << 16  # of the cache
_FIRST_WORD = QUERY.fields["table"][1] // 8  # type: ignore[index]  # what follows says what is asked
_ODD = -0x61C8864680B583EB


class Style(NamedTuple):
    """How an evaluator's values become moves."""

    win_weight: float  # a move's utility is win_weight × its chance of winning + POINT_UTILITY × its margin
    threshold: float  # of the move filter: a move further behind the best keeps its first estimate
    responds: bool  # a best response, which tells its own seat from its opponent's
    counts_cards: bool  # if not, it weighs the cards that may come by what is in sight alone
    exact: bool = False  # a solved game's values, so that luck is measured with no pruning and no samples

    @classmethod
    def of(cls, architecture: ValueArchitecture | UserValueArchitecture) -> "Style":
        counts_cards = isinstance(architecture, ValueArchitecture) or architecture.observation != "no_counts"
        return cls(float(architecture.aim == "win"), float(architecture.doubt), architecture.responds, counts_cards)


class Evaluator(Protocol):
    style: Style
    cost: int  # of one value, in weights: a search sizes its work by this, and never by a timing

    def evaluate(self, queries: Array) -> Array:
        """`[n, 2]` float32: for each query's seat, the logit of winning and the margin / MARGIN_SCALE."""


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.queries = np.zeros(CAPACITY, QUERY)


_buffers = _Buffers()


def run_stage(evaluator: Evaluator, stage: Callable[..., tuple[int, int]], cells: Array, *arguments: Any) -> None:
    """Add the values of all that `stage(queries, start, *arguments)` enqueues to `cells`, which is `[n, 2]`.

    A stage goes through its items from `start`, until the next might not fit. It returns how many queries it wrote,
    and the item to go on from, or NOBODY.
    """
    queries, start = _buffers.queries, 0
    while start != NOBODY:
        count, start = stage(queries, start, *arguments)
        if count:
            _flush(queries, evaluator.evaluate(queries[:count]), cells)


def learners_of(evaluator: Evaluator, seats: Array | int, count: int) -> Array:
    """For each of `count` states, the seat whose network this is, if that matters to it; otherwise NOBODY."""
    return np.full(count, seats if evaluator.style.responds else NOBODY, np.int64)


@inlined
def is_frozen(learner: int, seat: int) -> bool:
    return learner != NOBODY and seat != learner


@inlined
def write_query(query: Query, table: Table, seat: int, learner: int) -> None:
    assign(query.table, table)
    query.seat, query.frozen = seat, is_frozen(learner, seat)


@inlined
def enqueue(queries: Array, count: int, table: Table, seat: int, learner: int, cell: int, weight: float) -> int:
    """Ask for the seat's value, and return the new count. Of two players, the one who has just moved is judged."""
    query, mirrored = queries[count], table.rules.num_players == 2 and seat == up_next(table)
    write_query(query, table, 1 - seat if mirrored else seat, learner)
    query.cell, query.rival_cell = (NOBODY, cell) if mirrored else (cell, NOBODY)
    query.weight = weight
    return count + 1


@kernel
def enqueue_seats(queries: Array, count: int, table: Table, seats: int, learner: int, row: int, weight: float) -> int:
    """Ask for the value of each seat that has a bit in `seats`, for that row of cells `[rows, players, 2]`."""
    players = table.rules.num_players
    if players == 2:
        mover = 1 - up_next(table)
        count = enqueue(queries, count, table, mover, learner, 2 * row + mover, weight)
        queries[count - 1].rival_cell = 2 * row + 1 - mover
        return count
    for seat in range(players):
        if seats >> seat & 1:
            count = enqueue(queries, count, table, seat, learner, players * row + seat, weight)
    return count


@kernel
def _flush(queries: Array, outputs: Array, cells: Array) -> None:
    for index in range(len(outputs)):
        query, logit, margin = queries[index], outputs[index, WIN], MARGIN_SCALE * outputs[index, MARGIN]
        if query.cell != NOBODY:
            cells[query.cell, WIN] += query.weight / (1 + math.exp(-logit))
            cells[query.cell, MARGIN] += query.weight * margin
        if query.rival_cell != NOBODY:
            cells[query.rival_cell, WIN] += query.weight / (1 + math.exp(logit))
            cells[query.rival_cell, MARGIN] -= query.weight * margin


@inlined
def utility(win_weight: float, win: float, margin: float) -> float:
    """The one number by which moves are chosen."""
    return win_weight * win + POINT_UTILITY * margin


def utilities(evaluator: Evaluator, values: Array) -> Array:
    """`utility` for `[..., 2]` values."""
    return np.asarray(evaluator.style.win_weight * values[..., WIN] + POINT_UTILITY * values[..., MARGIN])


class CachedEvaluator:
    """A transposition table in front of an evaluator, which also counts a search's work.

    Rollouts from one root meet the same afterstates, and most ways for a round to end give the same totals.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.style, self.cost, self._evaluator = evaluator.style, evaluator.cost, evaluator
        self._keys, self._outputs = np.zeros(_SLOTS, np.int64), np.empty((_SLOTS, OUTPUTS), np.float32)
        self._new, self._kept = np.zeros(CAPACITY, QUERY), 0
        self.work = 0
        """In weights, as `cost` is."""

    def evaluate(self, queries: Array) -> Array:
        if self._kept > _SLOTS // 2:
            self._keys[:], self._kept = 0, 0
        slots, new_slots = np.empty((2, len(queries)), np.int64)
        words = queries.view(np.int64).reshape(len(queries), -1)
        if count := _look_up(queries, words, self._keys, slots, self._new, new_slots):
            self._outputs[new_slots[:count]] = self._evaluator.evaluate(self._new[:count])
        self._kept, self.work = self._kept + count, self.work + count * self.cost + len(queries) * QUERY_COST
        return self._outputs.take(slots, axis=0)


@kernel
def _look_up(queries: Array, words: Array, keys: Array, slots: Array, new: Array, new_slots: Array) -> int:
    """Find each query's slot. Those that had none are listed in `new`, and counted."""
    count = 0
    for row in range(len(queries)):
        key = 0
        for index in range(_FIRST_WORD, words.shape[1]):
            key = (key ^ words[row, index]) * _ODD
            key ^= key >> 32 & 0xFFFFFFFF
        key = derive(key, 0) | 1
        slot = key >> 1 & _SLOTS - 1
        while keys[slot] and keys[slot] != key:
            slot = slot + 1 & _SLOTS - 1
        if not keys[slot]:
            assign(new[count], queries[row])
            keys[slot], new_slots[count], count = key, slot, count + 1
        slots[row] = slot
    return count
