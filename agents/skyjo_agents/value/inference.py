"""The value of a table, in compiled code.

Positions are looked at in runs that differ little: a column, the discard and a few scalars. So each seat keeps the
sums of its first layer, and only the rows that changed since its last position are added or taken away.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.architecture import BLOCK, MARGIN_SCALE, MAX_WIDTH, ROLES
from skyjo_agents.value.columns import KINDS
from skyjo_agents.value.features import CATEGORIES, FEATURES, MATCH_SCALARS, Features, describe, up_next
from skyjo_agents.value.lanes import LANES, add, larger, load, multiply_add, spread, store
from skyjo_agents.value.network import BIAS_ROW, CATEGORY_ROWS, POINT_WORTH, SCALAR_ROWS, Weights
from skyjo_env.engine.jit import kernel, scratch
from skyjo_env.engine.state import COLUMNS, MAX_PLAYERS, NOBODY, Array, Table

WIN, MARGIN = range(2)
_MOST_CHANGES = 2 * (MAX_PLAYERS * COLUMNS + CATEGORIES) + MATCH_SCALARS + 2

# What an evaluation remembers of the one before. Kernels take one from `scratch`, and start it with `forget`.
MEMORY = np.dtype(
    [
        ("sums", "f4", (MAX_PLAYERS, MAX_WIDTH)),
        ("layers", "f4", (2 * MAX_WIDTH,)),  # the two halves take turns as input and output
        ("factors", "f4", (_MOST_CHANGES,)),
        ("changed", "i4", (_MOST_CHANGES,)),
        ("scalars", "f4", (MAX_PLAYERS, MATCH_SCALARS)),
        ("rows", "i4", (MAX_PLAYERS, MAX_PLAYERS * COLUMNS + CATEGORIES)),
        ("known", "i4"),  # a bit for each seat whose sums are valid
        ("learner", "i4"),  # the seat that learns a best response, or NOBODY
    ]
)
Memory: TypeAlias = Any

# For each seat, the chance of winning the match and the expected margin of this round.
OUTLOOK = np.dtype([("of", "f4", (MAX_PLAYERS, 2))])
Outlook: TypeAlias = Any


@kernel
def forget(memory: Memory, learner: int) -> None:
    """Start afresh. Do so before each decision, so that its rounding cannot depend on any other game."""
    memory.known, memory.learner = 0, learner


@kernel
def is_frozen(learner: int, seat: int) -> bool:
    return learner != NOBODY and seat != learner


@kernel
def _list_changes(memory: Memory, seat: int, features: Features, players: int, scalars: int) -> int:
    """List the rows to add to the seat's sums, and by what factors. Free of branches, which would be mispredicted."""
    known, count = memory.known >> seat & 1, 0
    share = np.float32(1 / (players - 1))
    for index in range(CATEGORIES + COLUMNS * players):
        if index < CATEGORIES:
            row, factor = CATEGORY_ROWS + features.categories[index], np.float32(1)
        else:
            role = min((index - CATEGORIES) // COLUMNS, ROLES - 1)
            row, factor = (
                role * KINDS + features.columns[np.uint32(index - CATEGORIES)],
                share if role else np.float32(1),
            )
        before = memory.rows[seat, index]
        memory.changed[np.uint32(count)], memory.factors[np.uint32(count)] = before, -factor
        count += known & (row != before)
        memory.changed[np.uint32(count)], memory.factors[np.uint32(count)] = row, factor
        count += (1 - known) | (row != before)
        memory.rows[seat, index] = row
    for index in range(scalars):
        change = features.scalars[index] - memory.scalars[seat, index]
        memory.changed[np.uint32(count)], memory.factors[np.uint32(count)] = SCALAR_ROWS + index, change
        count += change != 0
        memory.scalars[seat, index] = features.scalars[index]
    return count


@kernel
def _first_layer(weights: Weights, memory: Memory, seat: int, count: int) -> None:
    rows, sums, width = weights.rows, memory.sums, weights.rows.shape[1]
    for block in range(0, width, BLOCK):
        at = seat * MAX_WIDTH + block
        a, b = load(sums, at), load(sums, at + LANES)
        c, d = load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
        for change in range(count):
            factor, row = spread(memory.factors[change]), memory.changed[change] * width + block
            a = multiply_add(load(rows, row), factor, a)
            b = multiply_add(load(rows, row + LANES), factor, b)
            c = multiply_add(load(rows, row + 2 * LANES), factor, c)
            d = multiply_add(load(rows, row + 3 * LANES), factor, d)
        for index, lanes in enumerate((a, b, c, d)):
            store(sums, at + index * LANES, lanes)
            store(memory.layers, block + index * LANES, larger(lanes, spread(0)))


@kernel
def _head(weights: Weights, layers: Array) -> tuple[float, float]:
    head, inputs, source, at = weights.head, weights.rows.shape[1], 0, 0
    for layer in range(len(weights.sizes)):
        target = MAX_WIDTH - source
        floor = spread(0.0 if layer < len(weights.sizes) - 1 else -math.inf)
        for block in range(0, weights.sizes[layer], LANES):
            a, b, c, d = load(head, at), spread(0), spread(0), spread(0)  # four sums, so that none waits on another
            at += LANES
            for index in range(source, source + inputs, 4):
                a = multiply_add(load(head, at), spread(layers[np.uint64(index)]), a)
                b = multiply_add(load(head, at + LANES), spread(layers[np.uint64(index + 1)]), b)
                c = multiply_add(load(head, at + 2 * LANES), spread(layers[np.uint64(index + 2)]), c)
                d = multiply_add(load(head, at + 3 * LANES), spread(layers[np.uint64(index + 3)]), d)
                at += 4 * LANES
            store(layers, target + block, larger(add(add(a, b), add(c, d)), floor))
        inputs, source = weights.sizes[layer], target
    return layers[source + WIN], layers[source + MARGIN]


@kernel
def outputs(weights: Weights, memory: Memory, table: Table, seat: int) -> tuple[float, float]:
    """What the torch module gives for this seat."""
    features, scalars = scratch(FEATURES), len(weights.rows) - SCALAR_ROWS
    describe(table, seat, is_frozen(memory.learner, seat), scalars, features)
    if not memory.known >> seat & 1:
        for at in range(0, weights.rows.shape[1], LANES):
            store(memory.sums, seat * MAX_WIDTH + at, load(weights.rows, BIAS_ROW * weights.rows.shape[1] + at))
        for index in range(scalars):
            memory.scalars[seat, index] = 0
    _first_layer(weights, memory, seat, _list_changes(memory, seat, features, table.rules.num_players, scalars))
    memory.known |= 1 << seat
    return _head(weights, memory.layers)


@kernel
def seat_value(weights: Weights, memory: Memory, table: Table, seat: int) -> tuple[float, float]:
    """The seat's chance of winning and its margin. Of two players, only the one who has just moved is ever asked."""
    mirrored = table.rules.num_players == 2 and seat == up_next(table)
    logit, margin = outputs(weights, memory, table, 1 - seat if mirrored else seat)
    sign = -1.0 if mirrored else 1.0
    return 1 / (1 + math.exp(-sign * logit)), sign * MARGIN_SCALE * margin


@kernel
def worth(weights: Weights, win: float, margin: float) -> float:
    """The one number by which moves are chosen."""
    return weights.win_worth * win + POINT_WORTH * margin


@kernel
def appraise(weights: Weights, memory: Memory, table: Table, outlook: Outlook) -> None:
    """Every seat's value, with chances that sum to one and margins that sum to zero."""
    players, chances, margins = table.rules.num_players, 0.0, 0.0
    clear(outlook)
    if players == 2:
        win, margin = seat_value(weights, memory, table, 0)
        set_duel(outlook, 0, win, margin)
        return
    for seat in range(players):
        win, margin = seat_value(weights, memory, table, seat)
        outlook.of[seat, WIN], outlook.of[seat, MARGIN] = win + 1e-12, margin
        chances, margins = chances + win + 1e-12, margins + margin
    for seat in range(players):
        outlook.of[seat, WIN] /= chances
        outlook.of[seat, MARGIN] -= margins / players


@kernel
def set_duel(outlook: Outlook, seat: int, win: float, margin: float) -> None:
    """With two players, one seat's value gives the other's."""
    outlook.of[seat, WIN], outlook.of[seat, MARGIN] = win, margin
    outlook.of[1 - seat, WIN], outlook.of[1 - seat, MARGIN] = 1 - win, -margin


@kernel
def clear(outlook: Outlook) -> None:
    store(outlook.of, 0, spread(0))


@kernel
def accumulate(total: Outlook, outlook: Outlook, factor: float) -> None:
    store(total.of, 0, multiply_add(load(outlook.of, 0), spread(factor), load(total.of, 0)))
