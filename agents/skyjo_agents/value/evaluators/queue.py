"""The evaluation queue, through which compiled search code asks any value network for values.

A *query* asks for one seat's value of one afterstate. It names a *cell*, which is a row of an output array, and a
weight. A *stage* is a kernel that writes queries into the queue. The evaluator then values all of them in one call, and
each value, times its weight, is added to its cell. So a stage computes an expectation over the cards by giving each
card's query the same cell, with the card's probability as the weight.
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
POINT_UTILITY = 0.001  # a point of margin counts as this much chance of winning, so play stays sound in a decided match
EVERY_SEAT = (1 << MAX_PLAYERS) - 1
CAPACITY = 2048  # queries: enough for a fast matrix product, and few enough for the processor's cache

QUERY = np.dtype(
    [
        ("weight", "f8"),
        ("cell", "i4"),  # the cell that gets the seat's value, or NOBODY
        ("rival_cell", "i4"),  # with two players: the cell that gets the other seat's value, or NOBODY
        ("table", TABLE),
        ("seat", "i1"),  # the seat whose value is asked for
        ("frozen", "?"),  # whether that seat is the fixed opponent of a best response
    ],
    align=True,
)
Query: TypeAlias = Any

QUERY_COST = 6_000  # making and looking up a query takes about as long as multiplying by this many weights
_SLOTS = 1 << 16  # the number of entries in the cache
_FIRST_WORD = QUERY.fields["table"][1] // 8  # type: ignore[index]  # the cache hashes a query from this word on
_ODD = -0x61C8864680B583EB  # the hash's multiplier: 2⁶⁴ divided by the golden ratio


class Style(NamedTuple):
    """The settings by which expectimax turns a network's values into moves, such as its objective and its pruning."""

    win_weight: float  # a move's utility is win_weight × its chance of winning + POINT_UTILITY × its margin
    threshold: float  # a move whose quick estimate is further behind the best than this is not looked at again
    responds: bool  # whether the network is a best response, with an input that marks its opponent's seat
    counts_cards: bool  # if false, the odds of the cards come from the visible cards alone, not from past discards
    exact: bool = False  # whether the values are a solved game's; luck is then measured without pruning or sampling

    @classmethod
    def of(cls, architecture: ValueArchitecture | UserValueArchitecture) -> "Style":
        counts_cards = isinstance(architecture, ValueArchitecture) or architecture.observation != "no_counts"
        return cls(float(architecture.aim == "win"), float(architecture.doubt), architecture.responds, counts_cards)


class Evaluator(Protocol):
    """A value function for batches of queries. A query is an afterstate, and the seat whose value is wanted."""

    style: Style
    # The work of computing one value, counted in network weights. A search plans its work by this number and never by a
    # clock, so that its results repeat.
    cost: int

    def evaluate(self, queries: Array) -> Array:
        """Return `[n, 2]` float32: for each afterstate, its seat's logit of winning and score margin / MARGIN_SCALE."""


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.queries = np.zeros(CAPACITY, QUERY)


_buffers = _Buffers()


def run_stage(evaluator: Evaluator, stage: Callable[..., tuple[int, int]], cells: Array, *arguments: Any) -> None:
    """Value all the afterstates that the function `stage` lists, in batches, and add the weighted values to `cells`.

    `cells` is `[n, 2]`: a chance of winning and a score margin. Each query names an afterstate, a seat, a weight, and
    the row of `cells` to add to.

    The function is called as `stage(queries, start, *arguments)`. It writes queries for its items from number `start`
    on, until those of the next item might not fit. It returns the number of queries that it wrote, and the item to
    continue from, or NOBODY when it is done.
    """
    queries = _buffers.queries
    start = 0
    while start != NOBODY:
        count, start = stage(queries, start, *arguments)
        if count:
            _flush(queries, evaluator.evaluate(queries[:count]), cells)


def learners_of(evaluator: Evaluator, seats: Array | int, count: int) -> Array:
    """Return an array with the learner's seat in each of `count` game states, as the evaluator's network needs it.

    A network that was trained as a best response to a fixed opponent must know which seat is its own, so the array
    holds `seats`. A network from self-play values all seats alike, so the array holds NOBODY.
    """
    return np.full(count, seats if evaluator.style.responds else NOBODY, np.int64)


@inlined
def is_frozen(learner: int, seat: int) -> bool:
    """Return whether a fixed opponent plays the seat. `learner` is the network's seat, or NOBODY in self-play."""
    return learner != NOBODY and seat != learner


@inlined
def write_query(query: Query, table: Table, seat: int, learner: int) -> None:
    assign(query.table, table)
    query.seat = seat
    query.frozen = is_frozen(learner, seat)


@inlined
def enqueue(queries: Array, count: int, table: Table, seat: int, learner: int, cell: int, weight: float) -> int:
    """Append a request for the seat's value of the afterstate `table` to `queries`, and return their new number.

    Once the queries are evaluated, the value times `weight` is added to row `cell` of the output array.

    With two players, the network is always asked about the player who has just moved. The other player's value is the
    mirror image of that one.
    """
    query = queries[count]
    mirrored = table.rules.num_players == 2 and seat == up_next(table)
    write_query(query, table, 1 - seat if mirrored else seat, learner)
    query.cell, query.rival_cell = (NOBODY, cell) if mirrored else (cell, NOBODY)
    query.weight = weight
    return count + 1


@kernel
def enqueue_seats(queries: Array, count: int, table: Table, seats: int, learner: int, row: int, weight: float) -> int:
    """Append requests for the values of the afterstate `table` to `queries`, and return their new number.

    The bit mask `seats` says whose values are wanted. Once the queries are evaluated, each value times `weight` is
    added to row `row` of an output array of shape `[rows, players, 2]`.
    """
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
    """Convert the network's `outputs` to chances of winning and margins in points, and accumulate them in `cells`.

    Each query gives the weight of its value, and the row of `cells` that it is added to.
    """
    for index in range(len(outputs)):
        query = queries[index]
        logit = outputs[index, WIN]
        margin = MARGIN_SCALE * outputs[index, MARGIN]
        if query.cell != NOBODY:
            cells[query.cell, WIN] += query.weight / (1 + math.exp(-logit))
            cells[query.cell, MARGIN] += query.weight * margin
        if query.rival_cell != NOBODY:
            cells[query.rival_cell, WIN] += query.weight / (1 + math.exp(logit))
            cells[query.rival_cell, MARGIN] -= query.weight * margin


@inlined
def utility(win_weight: float, win: float, margin: float) -> float:
    """Combine a chance of winning and a margin into the one number by which moves are compared."""
    return win_weight * win + POINT_UTILITY * margin


def utilities(evaluator: Evaluator, values: Array) -> Array:
    """Combine each chance of winning and score margin in `values`, `[..., 2]`, into the number that ranks moves."""
    return np.asarray(evaluator.style.win_weight * values[..., WIN] + POINT_UTILITY * values[..., MARGIN])


class CachedEvaluator:
    """Wraps an evaluator with a transposition table, and counts the work that a search has done.

    The cache pays because rollouts from one root meet the same afterstates, and because most of the ways in which a
    round can end give the same totals.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.style = evaluator.style
        self.cost = evaluator.cost
        self._evaluator = evaluator
        self._keys = np.zeros(_SLOTS, np.int64)
        self._outputs = np.empty((_SLOTS, OUTPUTS), np.float32)
        self._new = np.zeros(CAPACITY, QUERY)
        self._kept = 0
        self.work = 0
        """The work so far, in the units of `Evaluator.cost`."""

    def evaluate(self, queries: Array) -> Array:
        if self._kept > _SLOTS // 2:
            self._keys[:] = 0
            self._kept = 0
        slots, new_slots = np.empty((2, len(queries)), np.int64)
        words = queries.view(np.int64).reshape(len(queries), -1)
        if count := _look_up(queries, words, self._keys, slots, self._new, new_slots):
            self._outputs[new_slots[:count]] = self._evaluator.evaluate(self._new[:count])
        self._kept += count
        self.work = self.work + count * self.cost + len(queries) * QUERY_COST
        return self._outputs.take(slots, axis=0)


@kernel
def _look_up(queries: Array, words: Array, keys: Array, slots: Array, new: Array, new_slots: Array) -> int:
    """Look up each afterstate query in the cache's hash table, `keys`, and return the number of misses.

    `slots` gets each query's index in the hash table. A query that misses is given a free index there. It is also
    copied to `new`, and its index to `new_slots`, for the caller to evaluate.
    """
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
            keys[slot] = key
            new_slots[count] = slot
            count += 1
        slots[row] = slot
    return count
