"""The evaluator for the built-in value network, in compiled code and without torch.

It computes a *group* of four afterstates at a time, so that each weight is loaded once for all four. An afterstate's
*place* is its index in the group. A value does not depend on the other afterstates in its group or batch.
"""

import math
from typing import Any

import numpy as np

from skyjo_agents.support.files import Arrays
from skyjo_agents.value.architecture import BLOCK, MAX_WIDTH, OUTPUTS, ROLES, ValueArchitecture
from skyjo_agents.value.evaluators.queue import MARGIN, WIN, Style
from skyjo_agents.value.features.encoders import CATEGORIES, FEATURES, Features, describe
from skyjo_agents.value.features.shared import COLUMN_KINDS, DESCRIPTIONS
from skyjo_env.engine.state import COLUMNS, Array
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import LANES, add, broadcast, load, maximum, multiply_add, store

GROUP = 4
CATEGORY_ROWS = ROLES * COLUMN_KINDS  # where the categories' rows start, after each role's column kinds
_HALF = GROUP * MAX_WIDTH
_LAYERS = np.dtype([("units", "f4", (2 * _HALF,))])  # [2, GROUP, MAX_WIDTH]: the halves take turns as input and output
_ACTIVE = np.dtype([("squares", "f4", (MAX_WIDTH,)), ("inputs", "i8", (MAX_WIDTH,))])
_FEATURES_COST = 10_000  # computing an afterstate's features takes about as long as this many weights do


class SimdEvaluator:
    """Values afterstates with the built-in network's weights, in SIMD kernels."""

    def __init__(self, architecture: ValueArchitecture, tensors: Arrays) -> None:
        rows, layers, sizes = _fold(architecture, tensors)
        self.style = Style.of(architecture)
        self.cost = len(layers) + _FEATURES_COST
        self._network = rows, layers, sizes, architecture.gated, architecture.counts_top_discard

    def evaluate(self, queries: Array) -> Array:
        outputs = np.empty((len(queries), OUTPUTS), np.float32)
        _evaluate(queries, outputs, *self._network)
        return outputs


@kernel
def _evaluate(
    queries: Array, outputs: Array, rows: Array, stored: Array, sizes: Array, gated: bool, counts_top_discard: bool
) -> None:
    layers = scratch(_LAYERS).units
    features = scratch(FEATURES)
    for at in range(0, 2 * _HALF, LANES):  # unused places are computed too, and a stray NaN there would be slow
        store(layers, at, broadcast(0))
    for first in range(0, len(queries), GROUP):
        places = min(GROUP, len(queries) - first)
        for place in range(places):
            query = queries[first + place]
            describe(query.table, query.seat, query.frozen, sizes[0], counts_top_discard, features)
            for index in range(sizes[0]):
                layers[np.uint64(place * MAX_WIDTH + index)] = features.scalars[index]
            _sum_rows(rows, features, query.table.rules.num_players, layers, _HALF + place * MAX_WIDTH)
        start = _run_layers(stored, sizes, gated, layers)
        for place in range(places):
            for part in WIN, MARGIN:
                outputs[first + place, part] = layers[start + place * MAX_WIDTH + part]


@kernel
def _sum_rows(rows: Array, features: Features, players: int, out: Array, start: int) -> None:
    """Sum the embeddings of an afterstate's card columns and categorical features, into `out` from index `start`.

    `rows` is the embedding table. The sum is these features' share of the first layer's pre-activation.
    """
    width = rows.shape[1]
    share = broadcast(1 / (players - 1))
    for block in range(0, width, BLOCK):
        a = b = c = d = broadcast(0)
        for index in range(COLUMNS * players + CATEGORIES):
            if index < CATEGORIES:
                row = CATEGORY_ROWS + features.categories[index]
                factor = broadcast(1)
            else:
                column = index - CATEGORIES
                role = min(column // COLUMNS, ROLES - 1)
                row = role * COLUMN_KINDS + features.columns[np.uint32(column)]
                factor = share if role else broadcast(1)
            at = row * width + block
            a = multiply_add(load(rows, at), factor, a)
            b = multiply_add(load(rows, at + LANES), factor, b)
            c = multiply_add(load(rows, at + 2 * LANES), factor, c)
            d = multiply_add(load(rows, at + 3 * LANES), factor, d)
        for part, vector in enumerate((a, b, c, d)):
            store(out, start + block + part * LANES, vector)


@kernel
def _run_layers(stored: Array, sizes: Array, has_gate: bool, layers: Array) -> int:
    """Run the dense layers on four afterstates at once, and return the index in `layers` at which the outputs start.

    `layers` is a buffer of activations. On entry, its first half holds the real-valued features, and its second half
    the summed embeddings from `_sum_rows`.
    """
    source = 0
    at = 0
    inputs = sizes[0]
    active = scratch(_ACTIVE)
    for layer in range(1, len(sizes)):
        count = _list_active(layers, source, inputs, active)
        target = _HALF - source
        gated = layer == 1 and has_gate
        floor = broadcast(-math.inf if gated or layer == len(sizes) - 1 else 0.0)
        for out in range(target, target + sizes[layer], LANES):
            a = b = c = d = load(stored, at)
            if layer == 1:
                a, b = add(a, load(layers, out)), add(b, load(layers, out + MAX_WIDTH))
                c, d = add(c, load(layers, out + 2 * MAX_WIDTH)), add(d, load(layers, out + 3 * MAX_WIDTH))
            for position in range(count):
                index = active.inputs[np.uint64(position)]
                weight = load(stored, at + LANES * (1 + index - source))
                a = multiply_add(weight, broadcast(layers[np.uint64(index)]), a)
                b = multiply_add(weight, broadcast(layers[np.uint64(index + MAX_WIDTH)]), b)
                c = multiply_add(weight, broadcast(layers[np.uint64(index + 2 * MAX_WIDTH)]), c)
                d = multiply_add(weight, broadcast(layers[np.uint64(index + 3 * MAX_WIDTH)]), d)
            for place, vector in enumerate((a, b, c, d)):
                store(layers, out + place * MAX_WIDTH, maximum(vector, floor))
            at += LANES * (1 + inputs)
        source = target
        inputs = _gate(layers, target, sizes[layer] // 2) if gated else sizes[layer]
    return source


@kernel
def _list_active(layers: Array, start: int, inputs: int, active: Any) -> int:
    """List in `active` a layer's inputs that are nonzero for any of a batch of four afterstates. Return their number.

    The afterstates of one position share most of their zeros, and skipping a zero input changes no sum.
    """
    for at in range(0, inputs, LANES):
        squares = broadcast(0)
        for place in range(start + at, start + at + _HALF, MAX_WIDTH):
            squares = multiply_add(load(layers, place), load(layers, place), squares)
        store(active.squares, at, squares)
    count = 0
    for index in range(inputs):
        active.inputs[np.uint64(count)] = start + index
        count += active.squares[np.uint64(index)] != 0
    return count


@kernel
def _gate(layers: Array, start: int, units: int) -> int:
    """Apply a gated linear unit in place, to the activations of four afterstates in `layers`, and return `units`.

    A layer has `units` ordinary units followed by as many gates. Each unit becomes relu(unit) × (1 + its gate).
    """
    for place in range(start, start + _HALF, MAX_WIDTH):
        for at in range(place, place + units, LANES):
            unit = maximum(load(layers, at), broadcast(0))
            store(layers, at, multiply_add(unit, load(layers, at + units), unit))
    return units


def _fold(architecture: ValueArchitecture, tensors: Arrays) -> tuple[Array, Array, Array]:
    """Rearrange the weights for the SIMD code, and precompute the embedding of every possible column of three cards.

    Returns:
        Three arrays. The first is `[row, width]`: what each kind of column and each category adds to the first layer.
        The second has the dense layers, in blocks of LANES outputs: a block's biases, and then its weights for each
        input. The third has the number of scalars, and then each layer's padded number of outputs.
    """

    def linear(name: str, inputs: Array) -> Array:
        outputs: Array = _product(inputs, tensors[f"{name}.weight"].T) + tensors[f"{name}.bias"]
        return outputs

    kinds = linear("column_out", linear("column_hidden", DESCRIPTIONS).clip(0))
    *roles, scalars = np.split(tensors["first.weight"].T, architecture.column_width * np.arange(1, ROLES + 1))
    rows = np.vstack([*(_product(kinds, role) for role in roles), tensors["categories.weight"]])
    layers = [np.vstack([tensors["first.bias"], scalars])]
    for index in range(len(architecture.layers)):
        layer = np.vstack([tensors[f"head.{index}.bias"], tensors[f"head.{index}.weight"].T])
        layers.append(np.pad(layer, ((0, 0), (0, -layer.shape[1] % LANES))))
    blocks = [block.ravel() for layer in layers for block in np.hsplit(layer, layer.shape[1] // LANES)]
    sizes = np.array([len(scalars), *(layer.shape[1] for layer in layers)])
    return _aligned(rows), _aligned(np.concatenate(blocks)), sizes


def _product(left: Array, right: Array) -> Array:
    product = np.zeros((len(left), right.shape[1]), np.float32)
    _multiply(np.ascontiguousarray(left), np.ascontiguousarray(right), product)
    return product


@kernel
def _multiply(left: Array, right: Array, product: Array) -> None:
    """Add `left @ right` to `product`. numpy's threads would keep spinning on the cores that the games need."""
    for row in range(left.shape[0]):
        for inner in range(left.shape[1]):
            factor = left[row, inner]
            for column in range(right.shape[1]):
                product[row, column] += factor * right[inner, column]


def _aligned(array: Array) -> Array:
    """Return a float32 copy of the array that starts on a cache line."""
    buffer = np.empty(array.size + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    copy = buffer[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy
