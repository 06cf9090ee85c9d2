"""The samples of `--algo td`, on their way from the games to the gradient steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skyjo_agents.training.state import State, check_indices, restore_array
from skyjo_agents.value.architecture import Architecture
from skyjo_agents.value.columns import NO_COLUMN
from skyjo_agents.value.features import CATEGORY_VALUES
from skyjo_env.engine.state import COLUMNS, Array


class Samples(NamedTuple):
    """A row for each: the module's three inputs, and what its outputs should have been."""

    columns: Array
    categories: Array
    scalars: Array
    targets: Array

    @classmethod
    def of(cls, harvested: Array, architecture: Architecture) -> "Samples":
        features = harvested["features"]
        columns = features["columns"][:, : COLUMNS * max(architecture.table_sizes)]
        return cls(columns, features["categories"], features["scalars"][:, : architecture.scalars], harvested["target"])

    def take(self, rows: Array) -> "Samples":
        """In the types that torch wants."""
        kinds = np.int64, np.int64, np.float32, np.float32
        return Samples(*(array[rows].astype(kind, copy=False) for array, kind in zip(self, kinds, strict=True)))


class Memory:
    """The latest samples. A turn costs much more to play than to learn from, so a large network sees each often."""

    def __init__(self, capacity: int, like: Samples) -> None:
        kinds = np.int16, np.int16, np.float16, np.float32  # small, since every save of the run holds them
        shapes = [(capacity, array.shape[1]) for array in like]
        self._kept, self._capacity, self._added = Samples(*map(np.zeros, shapes, kinds)), capacity, 0

    def minibatches(self, new: Samples, count: int, epochs: int, generator: np.random.Generator) -> Iterator[Samples]:
        """As many as `epochs` passes over the `new` samples in `count` parts, but drawn from all that are kept."""
        size = len(new.targets)
        if not self._capacity:
            for _ in range(epochs):
                yield from map(new.take, np.array_split(generator.permutation(size), count))
            return
        for kept, array in zip(self._kept, new, strict=True):
            kept[(self._added + np.arange(size)) % self._capacity] = array
        self._added += size
        for _ in range(epochs * count):
            yield self._kept.take(generator.integers(min(self._added, self._capacity) or 1, size=size // count))

    def state(self) -> State:
        return {"memory": {"added": self._added, **self._kept._asdict()}} if self._capacity else {}

    def restore(self, state: State) -> None:
        if self._capacity:
            self._added = max(int(state["memory"]["added"]), 0)
            for name, array in self._kept._asdict().items():
                restore_array(array, state["memory"][name])
            check_indices(self._kept.columns, 0, NO_COLUMN)
            check_indices(self._kept.categories, 0, CATEGORY_VALUES - 1)
