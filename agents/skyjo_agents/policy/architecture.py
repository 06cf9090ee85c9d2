"""The architectures of policy networks, as checkpoints store them. This module needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import expit, ndtr

from skyjo_agents.policy.slot_encoder import SLOT_INPUTS, SlotEncoder
from skyjo_agents.support.validation import Address, Keywords
from skyjo_env import checks
from skyjo_env.engine.observation import Observation, observation_size
from skyjo_env.engine.state import ACTIONS, Array

# The kinds of checkpoint.
TABLE = "table"  # a TableNetwork
PPO = "ppo"  # a SymmetricNetwork or an MLPNetwork, whichever trainer made it
SB3 = "sb3"
USER_POLICY = "user-policy"
USER_SB3 = "user-sb3"

Part = Literal["observation", "action_mask"]

# By the name of the torch.nn module, with its default arguments.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "SiLU": lambda x: x * expit(x),
    "GELU": lambda x: x * ndtr(x),
}


@dataclass(frozen=True)
class TableArchitecture:
    """The shape of a `TableNetwork`."""

    network: Literal["table"]
    width: Annotated[int, Field(ge=8, le=2048)]
    observation: Literal["tokens"]
    clear_rows: bool
    """Whether the network has inputs for rows as well as columns, whatever the rules that it was trained under."""


@dataclass(frozen=True)
class PolicyArchitecture:
    """The shape of a `SymmetricNetwork` or an `MLPNetwork`. Its weights are stored as `[inputs, outputs]`."""

    network: Literal["symmetric", "mlp"]
    width: Annotated[int, Field(ge=8, le=2048)]
    observation: Observation = "full"

    def shapes(self, players: int) -> dict[str, tuple[int, ...]]:
        """Return each tensor's shape, by name."""
        width = self.width
        slot = self.width // 4
        inputs = observation_size(players, self.observation)
        layers = {"first": (inputs, width), "second": (width, width), "value": (width, 1)}
        if self.network == "mlp":
            layers["action_logits"] = width, ACTIONS
        else:
            layers |= {"slot": (SLOT_INPUTS, slot), "first": (slot + SlotEncoder(players, inputs).table_inputs, width)}
            layers |= {"context": (width, slot), "slot_in_context": (slot, slot)}
            layers |= {"slot_logits": (slot, 2), "pile_logits": (width, 2)}
        weights = {f"{name}.weight": shape for name, shape in layers.items()}
        return weights | {f"{name}.bias": shape[1:] for name, shape in layers.items()}


@dataclass(frozen=True, kw_only=True)
class UserPolicyArchitecture:
    """How a user's policy model is built, and what it observes."""

    model: Address
    model_args: Keywords
    observation: Observation = "full"


@dataclass(frozen=True)
class SB3Architecture:
    """The shape of a Stable-Baselines3 `MlpPolicy` or `MultiInputPolicy`."""

    hidden: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(max_length=64)]
    activation: str
    clip: PositiveFloat | None = None
    """The absolute value at which observations are clipped after normalising, or None if they are not normalised."""
    observation: Observation = "full"
    parts: Annotated[tuple[Part, ...], Field(min_length=1, max_length=2)] = ("observation",)
    """The arrays that are concatenated to form the first layer's input."""
    unclipped: tuple[Part, ...] = ()
    """The input arrays that `VecNormalize` did not normalise, and that are therefore not clipped."""

    def __post_init__(self) -> None:
        checks.exactly("activation", self.activation, list(ACTIVATIONS))

    def shapes(self, players: int) -> dict[str, tuple[int, ...]]:
        """Return each tensor's shape, by name."""
        inputs = sum(part_size(part, players, self.observation) for part in self.parts)
        shapes: dict[str, tuple[int, ...]] = {} if self.clip is None else {"mean": (inputs,), "scale": (inputs,)}
        for layer, shape in enumerate(pairwise([inputs, *self.hidden, ACTIONS])):
            shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[1:]}
        return shapes

    def limits(self, players: int) -> Array:
        """Return the absolute value at which each normalised input is clipped."""
        limits = [np.inf if self.clip is None or part in self.unclipped else self.clip for part in self.parts]
        return np.array(limits, np.float32).repeat([part_size(part, players, self.observation) for part in self.parts])


def part_size(part: Part, players: int, observation: Observation) -> int:
    """Return the length of the observation or of the action mask, whichever `part` names."""
    return ACTIONS if part == "action_mask" else observation_size(players, observation)
