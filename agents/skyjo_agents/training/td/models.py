"""The model that `td` trains: the built-in network or a user's, each with its evaluators."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skyjo_agents import loading
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import blamed_on, module_arrays, name_of, with_weights
from skyjo_agents.support.validation import validated
from skyjo_agents.training.run import Run
from skyjo_agents.training.td.settings import TDSettings
from skyjo_agents.value.agent import read_network
from skyjo_agents.value.architecture import KIND, ROLES, THOROUGH, USER_VALUE, UserValueArchitecture, ValueArchitecture
from skyjo_agents.value.evaluators.module import TorchEvaluator
from skyjo_agents.value.evaluators.queue import Evaluator, Style
from skyjo_agents.value.evaluators.simd import SimdEvaluator
from skyjo_agents.value.features.encoders import FROZEN_SCALAR
from skyjo_agents.value.torch_network import ValueNetwork
from skyjo_env import Rules

SHAPE = "column_width", "width", "head", "gated"  # the settings that shape the built-in network
THRESHOLD = 0.01  # of the move filter: the quick pass is seldom wrong by more
FEW_VALUES = 7  # in a deck: with no more, the quick pass saves little, and its rules of thumb cost matches
DORMANT = 0.005  # a unit's mean activation, as a share of its layer's
_COUNTING = "td's features count cards, so no_counts needs --algo ppo or sb3, or a --model on the observation"


def _common(run: Run, settings: TDSettings, sizes: tuple[int, ...]) -> dict[str, Any]:
    doubt = THOROUGH if len(run.rules.copies) <= FEW_VALUES else THRESHOLD
    return {"table_sizes": sizes, "aim": settings.aim, "responds": settings.opponent is not None, "doubt": doubt}


class BuiltInModel:
    kind, inputs = KIND, ("columns", "categories", "scalars")  # the arguments of `forward`

    def __init__(self, run: Run, settings: TDSettings, sizes: tuple[int, ...], start: Checkpoint | None) -> None:
        if settings.inputs == "observation":
            raise ValueError("td.inputs = observation is for a model of your own: name it with --model")
        if run.observation == "no_counts":
            raise ValueError(_COUNTING)
        shape: Any = {name: getattr(settings, name) for name in SHAPE} | {"inputs": settings.inputs or "match"}
        self.architecture = ValueArchitecture(**_common(run, settings, sizes), **shape, counts_top_discard=False)
        tensors = self._take_shape_of(start, resumed=start is run.saved) if start else None
        self.module = ValueNetwork(self.architecture)
        if tensors:
            self.module.load_state_dict({name: torch.as_tensor(tensor) for name, tensor in tensors.items()})

    def _take_shape_of(self, checkpoint: Checkpoint, resumed: bool) -> dict[str, Any]:
        """Returns that network's weights, made to fit."""
        wanted, (start, tensors) = self.architecture, read_network(checkpoint)
        inputs = start.inputs if wanted.scalars < start.scalars else wanted.inputs
        doubt = wanted.doubt if THOROUGH in (start.doubt, wanted.doubt) else start.doubt  # the deck decides that one
        shape: Any = {name: getattr(start, name) for name in SHAPE} | {"doubt": doubt}
        self.architecture = start if resumed else dataclasses.replace(wanted, inputs=inputs, **shape)
        # New inputs start with no weight, so the network is at first the one that it continues.
        new_inputs = self.architecture.scalars - start.scalars
        tensors["first.weight"] = np.pad(tensors["first.weight"], ((0, 0), (0, new_inputs)))
        if not start.responds:  # self-play never sets this input, so its weights mean nothing
            tensors["first.weight"][:, ROLES * start.column_width + FROZEN_SCALAR] = 0
        return tensors

    def evaluator(self, _: Rules | None = None) -> Evaluator:
        """With the weights as they are now."""
        return SimdEvaluator(self.architecture, module_arrays(self.module))

    def evaluators(self, count: int) -> list[Evaluator]:
        """For so many threads."""
        return [self.evaluator()] * count

    def recycle(self, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
        recycle(self.module, inputs, generator)


class UserModel:
    kind, inputs = USER_VALUE, ("x",)

    def __init__(self, run: Run, settings: TDSettings, sizes: tuple[int, ...], start: Checkpoint | None) -> None:
        for name in SHAPE:
            if not np.array_equal(getattr(settings, name), getattr(TDSettings, name)):
                raise ValueError(f"td.{name} shapes the built-in network: for a model of yours, use model_args")
        if start and start.kind != USER_VALUE:
            raise ValueError(f"{start.name} holds no value model of a user's, so --model cannot continue it")
        inputs = start.read_architecture(UserValueArchitecture).inputs if start else settings.inputs or "observation"
        if start and settings.inputs not in (None, inputs):
            raise ValueError(f"{start.name} has td.inputs {inputs}, and keeps them: leave yours out")
        if run.observation == "no_counts" and inputs != "observation":
            raise ValueError(_COUNTING)
        own = {"model": run.model_name, "model_args": run.model_args, "inputs": inputs, "observation": run.observation}
        self.architecture = validated(UserValueArchitecture, _common(run, settings, sizes) | own, "bad settings")
        self._run, self.module, self._replicas = run, run.build_model(self.architecture.encoder.size), list[nn.Module]()
        if start and start is not run.saved:
            loading.load(start, run.model)  # refuses a model that is not the one that it was
            with_weights(self.module, start)

    def evaluator(self, _: Rules | None = None) -> Evaluator:
        """By the module that learns, in the mode that it is in."""
        return TorchEvaluator(self.module, self.architecture.encoder, Style.of(self.architecture))

    def evaluators(self, count: int) -> list[Evaluator]:
        """For so many threads, each by a module of its own in evaluation mode."""
        while len(self._replicas) < count:
            with torch.random.fork_rng(devices=[]):  # how many there are must not change what dropout draws
                self._replicas.append(self._run.build_model(self.architecture.encoder.size))
        with blamed_on(name_of(self.module)):
            for replica in self._replicas:
                replica.load_state_dict(self.module.state_dict())
        return [TorchEvaluator(each, self.architecture.encoder, Style.of(self.architecture)) for each in self._replicas]

    def recycle(self, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
        """A user's weights change by their gradients alone."""


@torch.no_grad()
def recycle(network: ValueNetwork, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
    """Give each dormant unit new weights in, and none out, so that the values hardly change.

    A ReLU that no input reaches gets no gradient, and never comes back (Sokar and others, "ReDo", 2023). In a long run,
    that befalls about half of them.
    """
    seen: dict[nn.Module, Tensor] = {}
    layers = [(network.column_hidden, network.column_out), *pairwise([network.first, *network.head])]
    hooks = [
        layer.register_forward_pre_hook(lambda layer, arguments: seen.update({layer: arguments[0]}))
        for layer in {layer for pair in layers for layer in pair}
    ]
    network(*inputs)
    for hook in hooks:
        hook.remove()
    for layer, following in reversed(layers):  # so that a new unit takes nothing from the new ones before it
        activity = seen[following].abs().mean(dim=0)
        units = (activity < DORMANT * activity.mean()).nonzero()[:, 0]
        following.weight[:, units] = 0
        if layer is network.first:
            rows = torch.cat([units, units + len(activity)]) if network.gated else units
            network.categories.weight[:, rows], layer.weight[rows], layer.bias[rows] = 0, 0, 0
        _draw_anew(layer, units, seen[layer], generator)


def _draw_anew(layer: nn.Linear, units: Tensor, inputs: Tensor, generator: np.random.Generator) -> None:
    """Half as large as the layer's other weights, and active for about half of the inputs."""
    weights = torch.from_numpy(generator.normal(0, layer.weight.std().item() / 2, (len(units), layer.in_features)))
    weights = weights.to(inputs) * (inputs.abs().mean(dim=0) >= DORMANT * inputs.abs().mean())
    layer.weight[units], layer.bias[units] = weights, -weights @ inputs.mean(dim=0)
