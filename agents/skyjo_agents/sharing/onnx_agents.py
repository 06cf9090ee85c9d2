"""The agents that play by an ONNX graph, which is either a policy or a value network for expectimax."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import Part
from skyjo_agents.probes import take_probe
from skyjo_agents.sharing.onnx_file import Graph
from skyjo_agents.value.agent import Network, ValueAgent
from skyjo_agents.value.architecture import (
    NO_FILTER,
    ONNX_VALUE,
    OUTPUTS,
    Aim,
    ModelInputs,
    TableSizes,
    Threshold,
    UserValueArchitecture,
)
from skyjo_agents.value.evaluators.queue import Style
from skyjo_env import Game, Views
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import ACTIONS, Array


@dataclass(frozen=True)
class PolicyMetadata:
    """The metadata keys of an ONNX policy, with their defaults. docs/sharing.md describes them."""

    observation: Observation = "full"
    parts: Annotated[tuple[Part, ...], Field(min_length=1, max_length=2)] = ("observation",)


@dataclass(frozen=True)
class ValueMetadata:
    """The metadata keys of an ONNX value network, with their defaults. docs/sharing.md describes them."""

    observation: Observation = "full"
    inputs: ModelInputs = "observation"
    table_sizes: TableSizes | None = None  # by default, only the rules' number of players
    aim: Aim = "win"
    responds: bool = False
    doubt: Threshold = NO_FILTER


class OnnxAgent(PolicyAgent):
    """Plays the legal action with the highest logit of an ONNX policy. A graph with a `state` input is recurrent."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        stored = checkpoint.read_architecture(PolicyMetadata)
        super().__init__(checkpoint.rules, stored.observation, checkpoint.name)
        self.parts = stored.parts
        self._graph = Graph(checkpoint)
        self._start = self._initial_state() if "state" in self._graph.inputs else None
        self.thread_safe = self._start is None

    def _initial_state(self) -> Array:
        shape = self._graph.inputs["state"].shape[1:]
        if not all(isinstance(size, int) for size in shape):
            raise ValueError(f"{self.name} must give its state fixed sizes after the batch's, not {shape}")
        state = np.zeros((1, *shape), np.float32)
        if "initial_state" in self._graph.outputs:
            x = self.inputs(Views.of(Game(self.rules, 0).view(0)))
            (state,) = self._graph.run(x, {"initial_state": state.shape}, state=state)
        return state

    def logits(self, views: Views) -> Array:
        x = self.inputs(views)
        shapes = {"logits": (len(views), ACTIONS)}
        if self._start is None:
            return self._graph.run(x, shapes)[0]
        states = np.stack(self.recall(views, self._start.repeat(len(views), axis=0)))
        logits, after = self._graph.run(x, {**shapes, "next_state": states.shape}, state=states)
        self.remember(views, map(np.copy, after))
        return logits


class OnnxEvaluator:
    """Values afterstates with an ONNX value network."""

    def __init__(self, checkpoint: Checkpoint, architecture: UserValueArchitecture) -> None:
        self._graph = Graph(checkpoint)
        self._encoder = architecture.encoder
        self.style = Style.of(architecture)
        # The file is nearly all float32 weights.
        self.cost = sum(tensor.nbytes for tensor in checkpoint.tensors.values()) // 4

    def evaluate(self, queries: Array) -> Array:
        (x,) = self._encoder.encode(queries)
        return self._graph.run(x, {"values": (len(x), OUTPUTS)})[0]


def evaluator_of(checkpoint: Checkpoint) -> tuple[tuple[int, ...], OnnxEvaluator]:
    """Load an ONNX value network, and return the numbers of players that it supports and an `OnnxEvaluator` for it."""
    stored = checkpoint.read_architecture(ValueMetadata)
    stored = replace(stored, table_sizes=stored.table_sizes or (checkpoint.rules.num_players,))
    architecture = UserValueArchitecture(model="", model_args={}, **vars(stored))
    return architecture.table_sizes, OnnxEvaluator(checkpoint, architecture)


def from_checkpoint(checkpoint: Checkpoint) -> OnnxAgent | ValueAgent:
    """Return the agent of an ONNX file that has been read as a checkpoint."""

    def build() -> OnnxAgent | ValueAgent:
        is_value = checkpoint.kind == ONNX_VALUE
        return ValueAgent(Network([checkpoint], evaluator_of), checkpoint.name) if is_value else OnnxAgent(checkpoint)

    if not checkpoint.probe:  # try it now, so that a graph of the wrong shape does not fail in a match
        take_probe(build(), checkpoint.probe_rules)
    return build()
