"""Stored weights, rearranged for the compiled inference. Needs no torch."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.files import Arrays
from skyjo_agents.value.architecture import ROLES, Architecture
from skyjo_agents.value.columns import DESCRIPTIONS, KINDS
from skyjo_env import Rules
from skyjo_env.engine.state import MAX_PLAYERS, MIN_PLAYERS, Array
from skyjo_env.jit import kernel
from skyjo_env.jit.simd import LANES

KIND = "value"

CATEGORY_ROWS = ROLES * KINDS  # where the categories' rows start, after each role's column kinds

# What a point of margin is worth beside the chance of winning. It keeps play sharp in a match that is all but decided.
POINT_WORTH = 0.001


class Weights(NamedTuple):
    """One network, as kernels take it."""

    rows: Array  # [row, width]: what each column and category adds to the first layer
    layers: Array  # for each layer and each LANES of its outputs: the bias, then each input's weights
    sizes: Array  # the scalars, then each layer's outputs, padded to whole lanes
    win_worth: float  # a move's worth is win_worth × its chance of winning + POINT_WORTH × its margin
    responds: bool
    gated: bool
    doubt: float


def fold(architecture: Architecture, tensors: Arrays) -> Weights:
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
    win_worth = float(architecture.aim == "win")
    style = win_worth, architecture.responds, architecture.gated, float(architecture.doubt)
    return Weights(_aligned(rows), _aligned(np.concatenate(blocks)), sizes, *style)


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


class Network:
    """A value function, from one or more checkpoints. Each table size uses the first that was trained for it."""

    def __init__(self, checkpoints: Sequence[Checkpoint]) -> None:
        self._by_size: dict[int, Weights] = {}
        digest = hashlib.sha256()
        for checkpoint in checkpoints:
            architecture, tensors = read_network(checkpoint)
            self._by_size = dict.fromkeys(architecture.table_sizes, fold(architecture, tensors)) | self._by_size
            for tensor in tensors.values():
                digest.update(tensor.tobytes())
        self.digest = digest.hexdigest()[:12]

    @classmethod
    def untrained(cls, seed: int) -> Self:
        architecture = Architecture(tuple(range(MIN_PLAYERS, MAX_PLAYERS + 1)), "match", "win", 16, 64, (16,))
        generator = np.random.default_rng(seed)
        tensors = {name: generator.normal(0, 0.15, shape) for name, shape in architecture.shapes().items()}
        return cls([Checkpoint(KIND, Rules(), vars(architecture), tensors)])

    def weights(self, rules: Rules) -> Weights:
        if rules.num_players not in self._by_size:
            sizes = ", ".join(map(str, sorted(self._by_size)))
            raise ValueError(f"it was trained for tables of {sizes} players, not {rules.num_players}")
        return self._by_size[rules.num_players]


def read_network(checkpoint: Checkpoint) -> tuple[Architecture, Arrays]:
    if checkpoint.kind != KIND:
        raise ValueError(f"{checkpoint.name} is not a value network, but of kind {checkpoint.kind[:40]!r}")
    architecture = checkpoint.read_architecture(Architecture)
    return architecture, checkpoint.checked_tensors(architecture.shapes())
