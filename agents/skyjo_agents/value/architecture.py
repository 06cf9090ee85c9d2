"""The shape of a value network, as a checkpoint stores it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from skyjo_agents.value.columns import DESCRIPTIONS
from skyjo_agents.value.features import CATEGORY_VALUES, SCALAR_SETS
from skyjo_env.engine.state import MAX_PLAYERS, MIN_PLAYERS

MAX_WIDTH, MAX_HEAD_LAYERS = 512, 4
BLOCK = 64  # the first layer is summed this many units at a time
COLUMN_HIDDEN = 64
ROLES = 3  # a column is one's own, the next player's, or another's
OUTPUTS = 2  # the logit of the win, and the round's margin in units of MARGIN_SCALE
MARGIN_SCALE = 20.0
ALL_IN_DOUBT = 2.0  # more than the worths of two moves ever differ by

Width = Annotated[int, Field(ge=BLOCK, le=MAX_WIDTH, multiple_of=BLOCK)]
ColumnWidth = Annotated[int, Field(ge=1, le=256)]
Head = Annotated[
    tuple[Annotated[int, Field(ge=16, le=MAX_WIDTH, multiple_of=16)], ...], Field(max_length=MAX_HEAD_LAYERS)
]
TableSize = Annotated[int, Field(ge=MIN_PLAYERS, le=MAX_PLAYERS)]
Inputs = Literal["round", "match", "endings"]
Aim = Literal["win", "margin"]


@dataclass(frozen=True)
class Architecture:
    table_sizes: Annotated[tuple[TableSize, ...], Field(min_length=1)]  # those that it was trained for
    inputs: Inputs
    aim: Aim
    column_width: ColumnWidth
    width: Width
    head: Head
    responds: bool = False  # a best response, which tells its own seat from its opponent's
    gated: bool = False  # the second half of the first layer multiplies the first half
    doubt: Annotated[float, Field(ge=0, le=ALL_IN_DOUBT)] = ALL_IN_DOUBT  # a move further behind gets no close look

    @property
    def scalars(self) -> int:
        return SCALAR_SETS[self.inputs]

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer after the first."""
        return list(pairwise((self.width // 2 if self.gated else self.width, *self.head, OUTPUTS)))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        linear = {
            "column_hidden": (DESCRIPTIONS.shape[1], COLUMN_HIDDEN),
            "column_out": (COLUMN_HIDDEN, self.column_width),
            "first": (ROLES * self.column_width + self.scalars, self.width),
        } | {f"head.{index}": sizes for index, sizes in enumerate(self.layers)}
        shapes: dict[str, tuple[int, ...]] = {"categories.weight": (CATEGORY_VALUES, self.width)}
        for name, (inputs, outputs) in linear.items():
            shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}
        return shapes
