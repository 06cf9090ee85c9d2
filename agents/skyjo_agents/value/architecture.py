"""The description of a value network that a checkpoint stores. Importing this module needs no torch."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from skyjo_agents.support.validation import Address, Keywords
from skyjo_agents.value.features.encoders import (
    CATEGORY_VALUES,
    SCALAR_SETS,
    FeatureEncoder,
    FlatFeatureEncoder,
    ObservationEncoder,
    TokenEncoder,
)
from skyjo_agents.value.features.shared import DESCRIPTIONS
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import MAX_PLAYERS, MIN_PLAYERS

KIND = "value"
USER_VALUE = "user-value"
ONNX_VALUE = "onnx-value"
NO_FILTER = 2.0  # as the move filter's threshold, it keeps every move: no two utilities differ by so much
# A threshold that keeps every move and asks for expectimax's thorough pass, which values each card of a draw as it
# would with that card in hand. Self-play then skips the quick pass too.
THOROUGH = 3.0
MAX_WIDTH = 512
MAX_HEAD_LAYERS = 4
BLOCK = 64  # the first layer is summed this many units at a time
COLUMN_HIDDEN = 64
ROLES = 3  # a column belongs to the seat itself, to the next player, or to another player
OUTPUTS = 2  # the logit of the win, and the round's margin in units of MARGIN_SCALE

Width = Annotated[int, Field(ge=BLOCK, le=MAX_WIDTH, multiple_of=BLOCK)]
ColumnWidth = Annotated[int, Field(ge=1, le=256)]
Head = Annotated[
    tuple[Annotated[int, Field(ge=16, le=MAX_WIDTH, multiple_of=16)], ...], Field(max_length=MAX_HEAD_LAYERS)
]
TableSize = Annotated[int, Field(ge=MIN_PLAYERS, le=MAX_PLAYERS)]
Inputs = Literal["round", "match", "endings", "finishing", "countdown"]
ModelInputs = Literal["observation", "round", "match", "endings", "finishing", "countdown"]
Aim = Literal["win", "margin"]
TableSizes = Annotated[tuple[TableSize, ...], Field(min_length=1)]
Threshold = Annotated[float, Field(ge=0, le=THOROUGH)]


@dataclass(frozen=True)
class ValueArchitecture:
    """The built-in value network's inputs and layer sizes, and the options of the search that plays by its values.

    Most fields are also settings of the TD(λ) trainer, `--algo td`.
    """

    table_sizes: TableSizes  # the numbers of players that it was trained for
    inputs: Inputs
    aim: Aim
    column_width: ColumnWidth
    width: Width
    head: Head
    responds: bool = False  # whether it is a best response, with an input that marks its opponent's seat
    gated: bool = False  # whether the second half of the first layer multiplies the first half
    doubt: Threshold = NO_FILTER  # expectimax looks more closely at the moves within this utility of the best
    # Whether the features count the top discard in the odds of a draw from an empty pile. The networks whose
    # checkpoints lack this field were trained that way.
    counts_top_discard: bool = True

    @property
    def scalars(self) -> int:
        """The number of real-valued input features."""
        return SCALAR_SETS[self.inputs]

    @property
    def encoder(self) -> FeatureEncoder:
        """The encoder that turns afterstates into this network's inputs."""
        return FeatureEncoder(max(self.table_sizes), self.scalars, self.counts_top_discard)

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The numbers of inputs and outputs of each layer after the first."""
        return list(pairwise((self.width // 2 if self.gated else self.width, *self.head, OUTPUTS)))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each weight tensor, by its name."""
        linear = {
            "column_hidden": (DESCRIPTIONS.shape[1], COLUMN_HIDDEN),
            "column_out": (COLUMN_HIDDEN, self.column_width),
            "first": (ROLES * self.column_width + self.scalars, self.width),
        } | {f"head.{index}": sizes for index, sizes in enumerate(self.layers)}
        shapes: dict[str, tuple[int, ...]] = {"categories.weight": (CATEGORY_VALUES, self.width)}
        for name, (inputs, outputs) in linear.items():
            shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}
        return shapes


@dataclass(frozen=True, kw_only=True)
class UserValueArchitecture:
    """What a checkpoint stores about a user's value model. The fields mean what they do in `ValueArchitecture`."""

    model: Address  # shown in messages and never imported, since a file must not choose code to run
    model_args: Keywords
    table_sizes: TableSizes
    inputs: ModelInputs
    aim: Aim
    responds: bool
    doubt: Threshold
    observation: Observation = "full"

    def __post_init__(self) -> None:
        if self.inputs == "observation" and len(self.table_sizes) > 1:
            raise ValueError("the observation's length depends on the table size: for several, set td.inputs")

    @property
    def encoder(self) -> ObservationEncoder | TokenEncoder | FlatFeatureEncoder:
        """The encoder that turns afterstates into this model's input."""
        if self.inputs != "observation":
            return FlatFeatureEncoder(SCALAR_SETS[self.inputs])
        if self.observation == "tokens":
            return TokenEncoder(self.table_sizes[0])
        return ObservationEncoder(self.table_sizes[0], self.observation)
