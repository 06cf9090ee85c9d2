"""The model that `td` trains: the built-in value network or a user's, each wrapped for batched use in search."""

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
from skyjo_agents.value.architecture import (
    KIND,
    ROLES,
    THOROUGH,
    USER_VALUE,
    Inputs,
    UserValueArchitecture,
    ValueArchitecture,
)
from skyjo_agents.value.evaluators.module import TorchEvaluator
from skyjo_agents.value.evaluators.queue import Evaluator, Style
from skyjo_agents.value.evaluators.simd import SimdEvaluator
from skyjo_agents.value.features.encoders import FROZEN_SCALAR
from skyjo_agents.value.torch_network import ValueNetwork
from skyjo_env import Rules

SHAPE = "column_width", "width", "head", "gated"  # the settings that shape the built-in network
DEFAULT_INPUTS: Inputs = "countdown"
THRESHOLD = 0.01  # expectimax prunes moves that its quick pass puts further behind; it is seldom wrong by more
FEW_VALUES = 7  # in a deck with no more card values than this, pruning saves little time and costs matches
DORMANT = 0.005  # a unit is dormant if its mean activation is below this share of its layer's
_COUNTING = "td's features count cards, so no_counts needs --algo ppo or sb3, or a --model on the observation"


def _common_fields(run: Run, settings: TDSettings, sizes: tuple[int, ...]) -> dict[str, Any]:
    """Return the fields that the architectures of the built-in network and of a user's model share."""
    doubt = THOROUGH if len(run.rules.copies) <= FEW_VALUES else THRESHOLD
    return {"table_sizes": sizes, "aim": settings.aim, "responds": settings.opponent is not None, "doubt": doubt}


class BuiltInModel:
    """The built-in value network, which learns in torch and plays in compiled code.

    Args:
        run: The training run.
        settings: The trainer's settings.
        sizes: The table sizes that the network is trained for.
        start: The checkpoint to continue from, if any.
    """

    kind = KIND
    inputs = "columns", "categories", "scalars"  # the arguments of `forward`
    margin_turns = 60_000  # the default of that setting

    def __init__(self, run: Run, settings: TDSettings, sizes: tuple[int, ...], start: Checkpoint | None) -> None:
        if settings.inputs == "observation":
            raise ValueError("td.inputs = observation is for a model of your own: name it with --model")
        if run.observation == "no_counts":
            raise ValueError(_COUNTING)
        inputs = settings.inputs or (read_network(start)[0].inputs if start else DEFAULT_INPUTS)
        fields = _common_fields(run, settings, sizes) | {name: getattr(settings, name) for name in SHAPE}
        self.architecture = ValueArchitecture(**fields, inputs=inputs, counts_top_discard=False)
        tensors = self._take_shape_of(start, resumed=start is run.saved) if start else None
        self.module = ValueNetwork(self.architecture)
        if tensors:
            self.module.load_state_dict({name: torch.as_tensor(tensor) for name, tensor in tensors.items()})

    def _take_shape_of(self, checkpoint: Checkpoint, resumed: bool) -> dict[str, Any]:
        """Adopt the shape of the checkpoint's network, and return its weights, padded for any new inputs."""
        wanted = self.architecture
        start, tensors = read_network(checkpoint)
        inputs = start.inputs if wanted.scalars < start.scalars else wanted.inputs
        # Whether to prune at all depends on this run's deck. Only the threshold is the checkpoint's.
        doubt = wanted.doubt if THOROUGH in (start.doubt, wanted.doubt) else start.doubt
        shape: Any = {name: getattr(start, name) for name in SHAPE} | {"doubt": doubt}
        self.architecture = start if resumed else dataclasses.replace(wanted, inputs=inputs, **shape)
        # New inputs start with zero weights, so the network at first computes what the checkpoint's does.
        new_inputs = self.architecture.scalars - start.scalars
        tensors["first.weight"] = np.pad(tensors["first.weight"], ((0, 0), (0, new_inputs)))
        if not start.responds:  # self-play never sets this input, so its weights are untrained
            tensors["first.weight"][:, ROLES * start.column_width + FROZEN_SCALAR] = 0
        return tensors

    def evaluator(self, _: Rules | None = None) -> Evaluator:
        """Return an object that values batches of afterstates for the search, with a copy of the current weights."""
        return SimdEvaluator(self.architecture, module_arrays(self.module))

    def evaluators(self, count: int) -> list[Evaluator]:
        """Return an afterstate evaluator with the current weights for each of `count` threads. They all share one."""
        return [self.evaluator()] * count

    def recycle(self, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
        """Reinitialise the hidden units that this batch of inputs hardly activates, as in ReDo."""
        recycle(self.module, inputs, generator)


class UserModel:
    """A user's value model, which both learns and plays in torch. It takes the arguments of `BuiltInModel`."""

    kind = USER_VALUE
    inputs = ("x",)
    margin_turns = 200_000  # a model that lacks the built-in features needs longer to learn its chances of winning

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
        self.architecture = validated(UserValueArchitecture, _common_fields(run, settings, sizes) | own, "bad settings")
        self.module = run.build_model(self.architecture.encoder.size)
        self._run = run
        self._replicas: list[nn.Module] = []
        if start and start is not run.saved:
            loading.load(start, run.model)  # refuses a model whose code has changed since the checkpoint
            with_weights(self.module, start)

    def evaluator(self, _: Rules | None = None) -> Evaluator:
        """Return an object that values afterstates with the very module that is being trained, and not a copy.

        The module is left in its current mode, training or evaluation.
        """
        return TorchEvaluator(self.module, self.architecture.encoder, Style.of(self.architecture))

    def evaluators(self, count: int) -> list[Evaluator]:
        """Return one evaluator for each of `count` threads, each with its own copy of the model in evaluation mode."""
        while len(self._replicas) < count:
            with torch.random.fork_rng(devices=[]):  # the number of copies must not change what dropout draws
                self._replicas.append(self._run.build_model(self.architecture.encoder.size))
        with blamed_on(name_of(self.module)):
            for replica in self._replicas:
                replica.load_state_dict(self.module.state_dict())
        return [TorchEvaluator(each, self.architecture.encoder, Style.of(self.architecture)) for each in self._replicas]

    def recycle(self, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
        """Do nothing: dormant units are reinitialised only in the built-in network, and never in a user's model."""


@torch.no_grad()
def recycle(network: ValueNetwork, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
    """Reinitialise the dormant units, as in ReDo (Sokar and others, 2023).

    A ReLU that no input activates gets no gradient, and stays dead. In a long run, that happens to about half of the
    units. Each gets new incoming weights, and outgoing weights of zero, so the network's values hardly change.

    Args:
        network: The network, which is changed in place.
        inputs: A batch of its inputs, on which the units' activity is measured.
        generator: The source of the new weights.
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
    for layer, following in reversed(layers):  # last first, so that a new unit gets no weights from other new units
        activity = seen[following].abs().mean(dim=0)
        units = (activity < DORMANT * activity.mean()).nonzero()[:, 0]
        following.weight[:, units] = 0
        if layer is network.first:
            rows = torch.cat([units, units + len(activity)]) if network.gated else units
            network.categories.weight[:, rows] = 0
            layer.weight[rows] = 0
            layer.bias[rows] = 0
        _draw_anew(layer, units, seen[layer], generator)


def _draw_anew(layer: nn.Linear, units: Tensor, inputs: Tensor, generator: np.random.Generator) -> None:
    """Reinitialise these units of a layer, with random weights of half the layer's standard deviation.

    Their biases are set so that their mean pre-activation on the batch `inputs` is zero.
    """
    weights = torch.from_numpy(generator.normal(0, layer.weight.std().item() / 2, (len(units), layer.in_features)))
    weights = weights.to(inputs) * (inputs.abs().mean(dim=0) >= DORMANT * inputs.abs().mean())
    layer.weight[units] = weights
    layer.bias[units] = -weights @ inputs.mean(dim=0)
