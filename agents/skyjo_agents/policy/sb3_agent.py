"""Plays a checkpoint of MaskablePPO's `MlpPolicy` or `MultiInputPolicy`, without torch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import expit, ndtr

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_env import Views, checks
from skyjo_env.engine.observation import Observation, observation_size
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.jit import kernel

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
class Architecture:
    hidden: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(max_length=64)]
    activation: str
    clip: PositiveFloat | None = None
    """If observations were normalised: the limit on each, after the tensors `mean` and `scale`."""
    observation: Observation = "full"
    parts: Annotated[tuple[Part, ...], Field(min_length=1, max_length=2)] = ("observation",)
    """What the first layer takes, side by side."""
    unclipped: tuple[Part, ...] = ()
    """The parts that the normaliser left alone."""

    def __post_init__(self) -> None:
        checks.exactly("activation", self.activation, list(ACTIVATIONS))

    def shapes(self, players: int) -> dict[str, tuple[int, ...]]:
        inputs = sum(part_size(part, players, self.observation) for part in self.parts)
        shapes: dict[str, tuple[int, ...]] = {} if self.clip is None else {"mean": (inputs,), "scale": (inputs,)}
        for layer, shape in enumerate(pairwise([inputs, *self.hidden, ACTIONS])):
            shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[1:]}
        return shapes

    def limits(self, players: int) -> Array:
        """On each input, once it is normalised."""
        limits = [np.inf if self.clip is None or part in self.unclipped else self.clip for part in self.parts]
        return np.array(limits, np.float32).repeat([part_size(part, players, self.observation) for part in self.parts])


def part_size(part: Part, players: int, observation: Observation) -> int:
    return ACTIONS if part == "action_mask" else observation_size(players, observation)


class SB3Agent(PolicyAgent):
    """Runs the checkpoint's layers itself."""

    thread_safe = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._architecture = checkpoint.read_architecture(Architecture)
        super().__init__(checkpoint.name, checkpoint.rules.num_players, self._architecture.observation)
        self._tensors = checkpoint.checked_tensors(self._architecture.shapes(self._players))
        self._limits = self._architecture.limits(self._players)

    def inputs(self, views: Views) -> Array:
        parts = self._architecture.parts
        if parts == ("observation",):
            return super().inputs(views)
        arrays = {"observation": super().inputs(views), "action_mask": views.action_mask()}
        return np.hstack([arrays[part] for part in parts], dtype=np.float32)

    def logits(self, observations: Array) -> Array:
        architecture, tensors = self._architecture, self._tensors
        if observations.shape[1:] != tensors["0.weight"].shape[:1]:
            raise ValueError(f"expected rows of {len(tensors['0.weight'])} numbers, not shape {observations.shape}")
        values = observations
        if architecture.clip is not None:
            values = ((values - tensors["mean"]) * tensors["scale"]).clip(-self._limits, self._limits)
        for layer in range(len(architecture.hidden) + 1):
            inputs = ACTIVATIONS[architecture.activation](values) if layer else values
            values = np.tile(tensors[f"{layer}.bias"], (len(inputs), 1))
            _add_product(np.ascontiguousarray(inputs, np.float32), tensors[f"{layer}.weight"], values)
        return values


@kernel
def _add_product(inputs: Array, weights: Array, sums: Array) -> None:
    """Not a BLAS call, whose rounding depends on the batch: a move must not depend on which games wait with it."""
    for row in range(len(inputs)):
        for source in range(len(weights)):
            value = inputs[row, source]
            if value != 0:
                for unit in range(weights.shape[1]):
                    sums[row, unit] += value * weights[source, unit]


def from_checkpoint(checkpoint: Checkpoint) -> SB3Agent:
    return SB3Agent(checkpoint)
