"""The replay buffer of `--algo td`, which also cuts an update's samples into minibatches."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.engine.state import Array
from skyjo_env.records.integrity import restore_array

Samples: TypeAlias = dict[str, Array]
"""Arrays with a row for each sample: the model's inputs in their order, and last "targets"."""


class ReplayBuffer:
    """A ring buffer of the latest samples.

    Playing a turn costs much more than learning from it, so a large network gains by seeing each sample many times.

    Args:
        capacity: How many samples it keeps. With 0 it keeps none, and an update learns from its own samples only.
        like: Any samples, which give the names, widths and dtypes of the arrays.
    """

    def __init__(self, capacity: int, like: Samples) -> None:
        self._capacity = capacity
        self._added = 0
        self._dtypes = {name: array.dtype for name, array in like.items()}
        # Inputs are stored in two bytes at most, since every save of the run holds the buffer.
        stored = {name: f"{array.dtype.kind}{min(array.itemsize, 2)}" for name, array in like.items()}
        stored["targets"] = like["targets"].dtype.str
        self._kept = {name: np.zeros((capacity, array.shape[1]), stored[name]) for name, array in like.items()}

    def minibatches(self, new: Samples, count: int, epochs: int, generator: np.random.Generator) -> Iterator[Samples]:
        """Add the new samples, and yield the minibatches of one update.

        Args:
            new: The update's own samples.
            count: The number of minibatches in an epoch. Their size is the number of new samples divided by this.
            epochs: The number of epochs.
            generator: The source of randomness.

        Yields:
            Samples drawn uniformly from the buffer, or with a capacity of 0, shuffled passes over the new samples.
        """
        size = len(new["targets"])
        if not self._capacity:
            for _ in range(epochs):
                for rows in np.array_split(generator.permutation(size), count):
                    yield self._take(new, rows)
            return
        for name, kept in self._kept.items():
            kept[(self._added + np.arange(size)) % self._capacity] = new[name]
        self._added += size
        filled = min(self._added, self._capacity)
        for _ in range(epochs * count):
            yield self._take(self._kept, generator.integers(filled or 1, size=size // count))

    def _take(self, samples: Samples, rows: Array) -> Samples:
        return {
            name: samples[name].take(rows, axis=0).astype(dtype, copy=False) for name, dtype in self._dtypes.items()
        }

    def state_dict(self) -> dict[str, Any]:
        """Return the buffer's contents, for saving."""
        return {"added": self._added, **self._kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._added = max(int(state["added"]), 0)
        for name, array in self._kept.items():
            restore_array(array, state[name])
