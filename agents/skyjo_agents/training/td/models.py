"""The model that `--algo td` trains: the built-in network or a user's, each with its evaluator."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, cast

import numpy as np
import torch

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import build_model, device_of, module_arrays, with_weights
from skyjo_agents.support.validation import validated
from skyjo_agents.training.settings import BUILT_IN_ONLY, Settings
from skyjo_agents.training.td.recycling import recycle
from skyjo_agents.value.agent import read_network
from skyjo_agents.value.architecture import KIND, ROLES, USER_VALUE, UserValueArchitecture, ValueArchitecture
from skyjo_agents.value.evaluators.module import TorchEvaluator
from skyjo_agents.value.evaluators.queue import Evaluator, Style
from skyjo_agents.value.evaluators.simd import SimdEvaluator
from skyjo_agents.value.features.encoders import FROZEN_SCALAR
from skyjo_agents.value.torch_network import ValueNetwork

SHAPE = BUILT_IN_ONLY["td"]
THRESHOLD = 0.01  # of the move filter: the quick pass is seldom wrong by more


class ValueModel(Protocol):
    kind: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]
    """The names of `forward`'s arguments."""
    module: torch.nn.Module

    @property
    def architecture(self) -> ValueArchitecture | UserValueArchitecture: ...

    def continue_from(self, checkpoint: Checkpoint) -> str:
        """Become that network, and return what it was trained for."""

    def restore(self, architecture: Mapping[str, Any], weights: Mapping[str, Any]) -> None: ...

    def evaluators(self, count: int) -> list[Evaluator]:
        """With the weights as they are now, for so many threads."""

    def recycle(self, inputs: Sequence[torch.Tensor], generator: np.random.Generator) -> None:
        """Renew the units that none of these samples reaches."""


def _common(settings: Settings) -> dict[str, Any]:
    td = settings.td
    sizes = tuple(sorted(set(td.table_sizes or [settings.rules.num_players])))
    return {"table_sizes": sizes, "aim": td.aim, "responds": td.opponent is not None, "doubt": THRESHOLD}


class BuiltInModel:
    kind: ClassVar[str] = KIND
    inputs: ClassVar[tuple[str, ...]] = "columns", "categories", "scalars"

    def __init__(self, settings: Settings) -> None:
        shape: Any = {name: getattr(settings.td, name) for name in SHAPE} | {"inputs": settings.td.inputs or "match"}
        self.architecture = ValueArchitecture(**_common(settings), **shape, counts_top_discard=False)
        self.module: torch.nn.Module = ValueNetwork(self.architecture)

    def continue_from(self, checkpoint: Checkpoint) -> str:
        wanted, (start, tensors) = self.architecture, read_network(checkpoint)
        if wanted.scalars < start.scalars:
            wanted = dataclasses.replace(wanted, inputs=start.inputs)
        # New inputs start with no weight, so the network is at first the one that it continues.
        tensors["first.weight"] = np.pad(tensors["first.weight"], ((0, 0), (0, wanted.scalars - start.scalars)))
        if not start.responds:  # self-play never sets this input, so its weights mean nothing
            tensors["first.weight"][:, ROLES * start.column_width + FROZEN_SCALAR] = 0
        self.restore(vars(wanted) | {name: getattr(start, name) for name in (*SHAPE, "doubt")}, tensors)
        return start.aim

    def restore(self, architecture: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        self.architecture = validated(ValueArchitecture, architecture, "bad architecture")
        self.module = ValueNetwork(self.architecture)
        self.module.load_state_dict({name: torch.as_tensor(tensor) for name, tensor in weights.items()})

    def evaluators(self, count: int) -> list[Evaluator]:
        return [SimdEvaluator(self.architecture, module_arrays(self.module))] * count

    def recycle(self, inputs: Sequence[torch.Tensor], generator: np.random.Generator) -> None:
        recycle(cast(ValueNetwork, self.module), inputs, generator)


class UserModel:
    kind: ClassVar[str] = USER_VALUE
    inputs: ClassVar[tuple[str, ...]] = ("x",)

    def __init__(self, settings: Settings, model: Any) -> None:
        named = {
            "model": settings.model,
            "model_args": settings.model_args,
            "inputs": settings.td.inputs or "observation",
            "observation": settings.observation,
        }
        self._model, self._asked = model, settings
        self._set_architecture(_common(settings) | named)

    def _set_architecture(self, architecture: Mapping[str, Any]) -> None:
        self.architecture = validated(UserValueArchitecture, architecture, "bad settings")
        self.module, self._replicas = self._build(), list[torch.nn.Module]()
        self.module.train()

    def _build(self) -> torch.nn.Module:
        return build_model(self._model, self._asked.rules, self.architecture.encoder.size, self.architecture.model_args)

    def continue_from(self, checkpoint: Checkpoint) -> str:
        if checkpoint.kind != USER_VALUE:
            raise ValueError(f"{checkpoint.name} holds no value model of a user's, so --model cannot continue it")
        start = checkpoint.read_architecture(UserValueArchitecture)
        if start.observation != self.architecture.observation:
            raise ValueError(f"{checkpoint.name} was trained with --observation {start.observation}: give that too")
        if self._asked.td.inputs not in (None, start.inputs) or self._asked.model_args not in ({}, start.model_args):
            own = f"td.inputs {start.inputs} and model_args {start.model_args}"
            raise ValueError(f"{checkpoint.name} has {own}, and a run that continues it keeps them: leave yours out")
        self._set_architecture(vars(self.architecture) | {"inputs": start.inputs, "model_args": start.model_args})
        with_weights(self.module, checkpoint)
        return start.aim

    def restore(self, architecture: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        self._set_architecture(architecture)
        self.module.load_state_dict(weights)

    def evaluators(self, count: int) -> list[Evaluator]:
        while len(self._replicas) < count:
            with torch.random.fork_rng(devices=[]):  # how many there are must not change what dropout draws
                self._replicas.append(self._build().to(device_of(self.module)))
        for replica in self._replicas:
            replica.load_state_dict(self.module.state_dict())
        return [TorchEvaluator(each, self.architecture.encoder, Style.of(self.architecture)) for each in self._replicas]

    def recycle(self, inputs: Sequence[torch.Tensor], generator: np.random.Generator) -> None:
        """A user's weights change by their gradients alone."""
