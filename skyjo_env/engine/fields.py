"""The named parts of an observation vector, and their offsets for any number of players."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from skyjo_env.jit import kernel

Place: TypeAlias = tuple[int, int]  # (a, b) stands for the offset `a + b * players`


@dataclass(frozen=True)
class Field:
    """One named part of an observation, with its size, its bounds, and its description for the manual."""

    name: str
    size: int
    per_player: bool  # if so, it has `size` entries for each player: the observer first, then the others in turn order
    low: float
    high: float
    meaning: str


class Fields(list[Field]):
    """The parts of one kind of observation, in order."""

    def add(
        self, name: str, size: int, meaning: str, low: float = 0, high: float = 1, per_player: bool = False
    ) -> Place:
        """Append a field, and return its offset in the observation."""
        start = self.end()
        self.append(Field(name, size, per_player, low, high, meaning))
        return start

    def end(self) -> Place:
        """Return the offset just past the last field, which is the size of the observation."""
        return sum(f.size for f in self if not f.per_player), sum(f.size for f in self if f.per_player)


@kernel
def at(start: Place, players: int, offset: int) -> int:
    """Return the index in the observation of entry `offset` of the field that begins at `start`.

    `start` is a pair `(a, b)`, which stands for the offset `a + b * players`. The result is unsigned, so that numba
    emits no test for a negative index.
    """
    return np.uint64(start[0] + start[1] * players + offset)  # type: ignore[return-value]
