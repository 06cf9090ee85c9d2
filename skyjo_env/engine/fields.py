"""The named parts of an observation, and where they lie at each table size."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from skyjo_env.jit import kernel

Place: TypeAlias = tuple[int, int]  # stands for `first + second * players`


@dataclass(frozen=True)
class Field:
    name: str
    size: int
    per_player: bool  # then there is one of `size` for each player: the observer first, the others in turn order
    low: float
    high: float
    meaning: str


class Fields(list[Field]):
    def add(
        self, name: str, size: int, meaning: str, low: float = 0, high: float = 1, per_player: bool = False
    ) -> Place:
        """Add a field, and return where it starts."""
        start = self.end()
        self.append(Field(name, size, per_player, low, high, meaning))
        return start

    def end(self) -> Place:
        return sum(f.size for f in self if not f.per_player), sum(f.size for f in self if f.per_player)


@kernel
def at(start: Place, players: int, offset: int) -> int:
    """The index of a field's entry. Unsigned, which spares the compiled code its test for a negative one."""
    return np.uint64(start[0] + start[1] * players + offset)  # type: ignore[return-value]
