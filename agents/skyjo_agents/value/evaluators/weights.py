"""The built-in value network's weights, rearranged for the SIMD evaluator."""

from typing import NamedTuple

import numpy as np

from skyjo_agents.support.files import Arrays
from skyjo_agents.value.architecture import ROLES, ValueArchitecture
from skyjo_agents.value.features.columns import DESCRIPTIONS, KINDS
from skyjo_env.engine.state import Array
from skyjo_env.jit import kernel
from skyjo_env.jit.simd import LANES

CATEGORY_ROWS = ROLES * KINDS  # where the categories' rows start, after each role's column kinds


class Weights(NamedTuple):
    """One network, as kernels take it."""

    rows: Array  # [row, width]: what each column and category adds to the first layer
    layers: Array  # for each layer and each LANES of its outputs: the bias, then each input's weights
    sizes: Array  # the scalars, then each layer's outputs, padded to whole lanes


def fold(architecture: ValueArchitecture, tensors: Arrays) -> Weights:
    """Run the column network once for every kind, so that a position costs only the sum of a few rows."""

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
    return Weights(_aligned(rows), _aligned(np.concatenate(blocks)), sizes)


def _product(left: Array, right: Array) -> Array:
    product = np.zeros((len(left), right.shape[1]), np.float32)
    _multiply(np.ascontiguousarray(left), np.ascontiguousarray(right), product)
    return product


@kernel
def _multiply(left: Array, right: Array, product: Array) -> None:
    """Not numpy's, whose threads would go on spinning on the cores that the games need."""
    for row in range(left.shape[0]):
        for inner in range(left.shape[1]):
            factor = left[row, inner]
            for column in range(right.shape[1]):
                product[row, column] += factor * right[inner, column]


def _aligned(array: Array) -> Array:
    """A float32 copy that starts on a cache line."""
    buffer = np.empty(array.size + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    copy = buffer[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy
