"""The agents that play by an ONNX graph: a policy, and expectimax over a value network."""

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
    observation: Observation = "full"
    parts: Annotated[tuple[Part, ...], Field(min_length=1, max_length=2)] = ("observation",)


@dataclass(frozen=True)
class ValueMetadata:
    observation: Observation = "full"
    inputs: ModelInputs = "observation"
    table_sizes: TableSizes | None = None  # by default, that of the rules
    aim: Aim = "win"
    responds: bool = False
    doubt: Threshold = NO_FILTER


class OnnxAgent(PolicyAgent):
    """Plays the likeliest legal action of a graph, which is recurrent if it takes a `state`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        stored = checkpoint.read_architecture(PolicyMetadata)
        super().__init__(checkpoint.rules, stored.observation, checkpoint.name)
        self.parts, self._graph = stored.parts, Graph(checkpoint)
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
        x, shapes = self.inputs(views), {"logits": (len(views), ACTIONS)}
        if self._start is None:
            return self._graph.run(x, shapes)[0]
        states = np.stack(self.recall(views, self._start.repeat(len(views), axis=0)))
        logits, after = self._graph.run(x, {**shapes, "next_state": states.shape}, state=states)
        self.remember(views, map(np.copy, after))
        return logits


class OnnxEvaluator:
    def __init__(self, checkpoint: Checkpoint, architecture: UserValueArchitecture) -> None:
        self._graph, self._encoder, self.style = Graph(checkpoint), architecture.encoder, Style.of(architecture)
        self.cost = sum(tensor.nbytes for tensor in checkpoint.tensors.values()) // 4  # nearly all is weights

    def evaluate(self, queries: Array) -> Array:
        (x,) = self._encoder.encode(queries)
        return self._graph.run(x, {"values": (len(x), OUTPUTS)})[0]


def evaluator_of(checkpoint: Checkpoint) -> tuple[tuple[int, ...], OnnxEvaluator]:
    """The table sizes that a value network plays, and its evaluator."""
    stored = checkpoint.read_architecture(ValueMetadata)
    stored = replace(stored, table_sizes=stored.table_sizes or (checkpoint.rules.num_players,))
    architecture = UserValueArchitecture(model="", model_args={}, **vars(stored))
    return architecture.table_sizes, OnnxEvaluator(checkpoint, architecture)


def from_checkpoint(checkpoint: Checkpoint) -> OnnxAgent | ValueAgent:
    def build() -> OnnxAgent | ValueAgent:
        is_value = checkpoint.kind == ONNX_VALUE
        return ValueAgent(Network([checkpoint], evaluator_of), checkpoint.name) if is_value else OnnxAgent(checkpoint)

    if not checkpoint.probe:  # try it now, so that a graph of the wrong shape does not fail in a match
        take_probe(build(), checkpoint.probe_rules)
    return build()
