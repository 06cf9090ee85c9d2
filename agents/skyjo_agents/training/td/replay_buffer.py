"""The samples of `--algo td`, on their way from the games to the gradient steps."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from skyjo_agents.training.state import State, restore_array
from skyjo_env.engine.state import Array

Samples: TypeAlias = dict[str, Array]
"""A row for each sample: the model's inputs in their order, and last "targets"."""


class ReplayBuffer:
    """The latest samples. A turn costs much more to play than to learn from, so a large network sees each often."""

    def __init__(self, capacity: int, like: Samples) -> None:
        self._like, self._capacity, self._added = like, capacity, 0
        # Inputs are kept in two bytes each, since every save of the run holds them.
        kinds = {name: array.dtype if name == "targets" else f"{array.dtype.kind}2" for name, array in like.items()}
        self._kept = {name: np.zeros((capacity, array.shape[1]), kinds[name]) for name, array in like.items()}

    def minibatches(self, new: Samples, count: int, epochs: int, generator: np.random.Generator) -> Iterator[Samples]:
        """As many as `epochs` passes over the `new` samples in `count` parts, but drawn from all that are kept."""
        size = len(new["targets"])
        if not self._capacity:
            for _ in range(epochs):
                yield from (self._take(new, rows) for rows in np.array_split(generator.permutation(size), count))
            return
        for name, kept in self._kept.items():
            kept[(self._added + np.arange(size)) % self._capacity] = new[name]
        self._added += size
        for _ in range(epochs * count):
            yield self._take(self._kept, generator.integers(min(self._added, self._capacity) or 1, size=size // count))

    def _take(self, samples: Samples, rows: Array) -> Samples:
        return {
            name: samples[name].take(rows, axis=0).astype(like.dtype, copy=False) for name, like in self._like.items()
        }

    def state(self) -> State:
        return {"memory": {"added": self._added, **self._kept}} if self._capacity else {}

    def restore(self, state: State) -> None:
        if self._capacity:
            self._added = max(int(state["memory"]["added"]), 0)
            for name, array in self._kept.items():
                restore_array(array, state["memory"][name])
