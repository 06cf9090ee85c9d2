"""The value of tables, in compiled code.

Questions are put to a *sheet*, which runs the network on four at a time, so that each weight is loaded once for all
four. Each answer is added, times a factor, to a cell of the caller's choice: an expectation is just a cell.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.architecture import BLOCK, MARGIN_SCALE, MAX_WIDTH, ROLES
from skyjo_agents.value.columns import KINDS
from skyjo_agents.value.features import CATEGORIES, FEATURES, Features, describe
from skyjo_agents.value.network import CATEGORY_ROWS, POINT_WORTH, Weights
from skyjo_agents.value.notes import up_next
from skyjo_env.engine.state import ACTIONS, COLUMNS, MAX_PLAYERS, NOBODY, VALUES, Array, Table
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import LANES, add, broadcast, load, maximum, multiply_add, store

WIN, MARGIN = range(2)
GROUP = 4
CELLS = (VALUES + 1) * ACTIONS  # an action with each card that a draw may bring, and with the discard
_HALF = GROUP * MAX_WIDTH

# Kernels take one from `scratch`, and `begin` it.
SHEET = np.dtype(
    [
        ("layers", "f4", (2 * _HALF,)),  # [2, GROUP, MAX_WIDTH]: the halves take turns as input and output
        ("cells", "f8", (CELLS, 2)),
        ("factor", "f8", (GROUP,)),
        ("cell", "i4", (GROUP,)),
        ("sign", "f4", (GROUP,)),
        ("expected", "f8"),  # the sum of the factors given to `expect`
        ("queued", "i4"),
        ("learner", "i4"),  # the seat that learns a best response, or NOBODY
    ]
)
Sheet: TypeAlias = Any

# For each seat, the chance of winning the match and the expected margin of this round.
OUTLOOK = np.dtype([("of", "f4", (MAX_PLAYERS, 2))])
Outlook: TypeAlias = Any


@kernel
def begin(sheet: Sheet) -> None:
    sheet.queued, sheet.learner = 0, NOBODY
    for at in range(0, 2 * _HALF, LANES):  # a group's unused places are computed too, and must hold no slow NaN
        store(sheet.layers, at, broadcast(0))


@kernel
def take_seat(weights: Weights, sheet: Sheet, seat: int) -> None:
    """Say whose network this is, for those to which it matters."""
    sheet.learner = seat if weights.responds else NOBODY


@kernel
def is_frozen(learner: int, seat: int) -> bool:
    return learner != NOBODY and seat != learner


@kernel
def _sum_rows(rows: Array, features: Features, players: int, out: Array, start: int) -> None:
    width, share = rows.shape[1], broadcast(1 / (players - 1))
    for block in range(0, width, BLOCK):
        a = b = c = d = broadcast(0)
        for index in range(COLUMNS * players + CATEGORIES):
            if index < CATEGORIES:
                row, factor = CATEGORY_ROWS + features.categories[index], broadcast(1)
            else:
                column = index - CATEGORIES
                role = min(column // COLUMNS, ROLES - 1)
                row, factor = role * KINDS + features.columns[np.uint32(column)], share if role else broadcast(1)
            at = row * width + block
            a = multiply_add(load(rows, at), factor, a)
            b = multiply_add(load(rows, at + LANES), factor, b)
            c = multiply_add(load(rows, at + 2 * LANES), factor, c)
            d = multiply_add(load(rows, at + 3 * LANES), factor, d)
        for part, lanes in enumerate((a, b, c, d)):
            store(out, start + block + part * LANES, lanes)


@kernel
def _run_layers(weights: Weights, layers: Array) -> int:
    """From the scalars in the first half and the summed rows in the second. Returns where the outputs start."""
    stored, sizes, source, at = weights.layers, weights.sizes, 0, 0
    inputs = sizes[0]
    for layer in range(1, len(sizes)):
        target, gated = _HALF - source, layer == 1 and weights.gated
        floor = broadcast(-math.inf if gated or layer == len(sizes) - 1 else 0.0)
        for out in range(target, target + sizes[layer], LANES):
            a = b = c = d = load(stored, at)
            if layer == 1:
                a, b = add(a, load(layers, out)), add(b, load(layers, out + MAX_WIDTH))
                c, d = add(c, load(layers, out + 2 * MAX_WIDTH)), add(d, load(layers, out + 3 * MAX_WIDTH))
            at += LANES
            for index in range(source, source + inputs):
                weight, at = load(stored, at), at + LANES
                a = multiply_add(weight, broadcast(layers[np.uint64(index)]), a)
                b = multiply_add(weight, broadcast(layers[np.uint64(index + MAX_WIDTH)]), b)
                c = multiply_add(weight, broadcast(layers[np.uint64(index + 2 * MAX_WIDTH)]), c)
                d = multiply_add(weight, broadcast(layers[np.uint64(index + 3 * MAX_WIDTH)]), d)
            for place, lanes in enumerate((a, b, c, d)):
                store(layers, out + place * MAX_WIDTH, maximum(lanes, floor))
        source, inputs = target, _gate(layers, target, sizes[layer] // 2) if gated else sizes[layer]
    return source


@kernel
def _gate(layers: Array, start: int, units: int) -> int:
    for place in range(start, start + _HALF, MAX_WIDTH):
        for at in range(place, place + units, LANES):
            unit = maximum(load(layers, at), broadcast(0))
            store(layers, at, multiply_add(unit, load(layers, at + units), unit))
    return units


@kernel
def answer(weights: Weights, sheet: Sheet) -> None:
    """Answer the questions that still wait. Call this before reading a cell."""
    if not sheet.queued:
        return
    start = _run_layers(weights, sheet.layers)
    for place in range(sheet.queued):
        logit, margin = sheet.layers[start + place * MAX_WIDTH + WIN], sheet.layers[start + place * MAX_WIDTH + MARGIN]
        cell, sign, factor = sheet.cell[place], sheet.sign[place], sheet.factor[place]
        sheet.cells[cell, WIN] += factor / (1 + math.exp(-sign * logit))
        sheet.cells[cell, MARGIN] += factor * sign * MARGIN_SCALE * margin
    sheet.queued = 0


@kernel
def erase(sheet: Sheet, cell: int) -> None:
    sheet.cells[cell, WIN] = sheet.cells[cell, MARGIN] = 0


@kernel
def ask(weights: Weights, sheet: Sheet, table: Table, seat: int, cell: int, factor: float) -> None:
    """Have the seat's value added to a cell. Of two players, the network judges the one who has just moved."""
    features, place, players = scratch(FEATURES), sheet.queued, table.rules.num_players
    mirrored = players == 2 and seat == up_next(table)
    judged = 1 - seat if mirrored else seat
    describe(table, judged, is_frozen(sheet.learner, judged), weights.sizes[0], features)
    for index in range(weights.sizes[0]):
        sheet.layers[np.uint64(place * MAX_WIDTH + index)] = features.scalars[index]
    _sum_rows(weights.rows, features, players, sheet.layers, _HALF + place * MAX_WIDTH)
    sheet.cell[place], sheet.factor[place], sheet.sign[place] = cell, factor, -1 if mirrored else 1
    sheet.queued += 1
    if sheet.queued == GROUP:
        answer(weights, sheet)


@kernel
def worth(weights: Weights, win: float, margin: float) -> float:
    """The one number by which moves are chosen."""
    return weights.win_worth * win + POINT_WORTH * margin


@kernel
def start_expecting(sheet: Sheet) -> None:
    sheet.expected = 0
    for seat in range(MAX_PLAYERS):
        erase(sheet, seat)


@kernel
def expect(weights: Weights, sheet: Sheet, table: Table, factor: float) -> None:
    """Between `start_expecting` and `add_expected`: count this table, for every seat."""
    sheet.expected += factor
    for seat in range(1 if table.rules.num_players == 2 else table.rules.num_players):
        ask(weights, sheet, table, seat, seat, factor)


@kernel
def add_expected(weights: Weights, sheet: Sheet, players: int, outlook: Outlook) -> None:
    answer(weights, sheet)
    if players == 2:
        sheet.cells[1, WIN], sheet.cells[1, MARGIN] = sheet.expected - sheet.cells[0, WIN], -sheet.cells[0, MARGIN]
    for seat in range(players):
        outlook.of[seat, WIN] += sheet.cells[seat, WIN]
        outlook.of[seat, MARGIN] += sheet.cells[seat, MARGIN]


@kernel
def appraise(weights: Weights, sheet: Sheet, table: Table, outlook: Outlook) -> None:
    """Write every seat's value into `outlook`."""
    clear(outlook)
    start_expecting(sheet)
    expect(weights, sheet, table, 1.0)
    add_expected(weights, sheet, table.rules.num_players, outlook)


@kernel
def clear(outlook: Outlook) -> None:
    store(outlook.of, 0, broadcast(0))


@kernel
def accumulate(total: Outlook, outlook: Outlook, factor: float) -> None:
    store(total.of, 0, multiply_add(load(outlook.of, 0), broadcast(factor), load(total.of, 0)))
