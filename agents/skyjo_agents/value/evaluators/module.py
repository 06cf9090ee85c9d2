"""The evaluator for any torch module."""

import threading

import numpy as np
import torch

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import call_value, device_of, trained_model
from skyjo_agents.value.architecture import UserValueArchitecture
from skyjo_agents.value.evaluators.queue import Style
from skyjo_agents.value.features.encoders import Encoder
from skyjo_env.engine.state import Array


class TorchEvaluator:
    """Values afterstates with a torch module, which should be in evaluation mode.

    A lock lets only one call run at a time, since a user's module may keep state between calls.
    """

    def __init__(self, module: torch.nn.Module, encoder: Encoder, style: Style) -> None:
        self.style = style
        self.cost = sum(parameter.numel() for parameter in module.parameters()) or 1
        self._module = module
        self._encoder = encoder
        self._device = device_of(module)
        self._lock = threading.Lock()

    def evaluate(self, queries: Array) -> Array:
        inputs = [torch.from_numpy(array).to(self._device) for array in self._encoder.encode(queries)]
        with self._lock, torch.no_grad():
            return np.ascontiguousarray(call_value(self._module, *inputs)[0].float().numpy(force=True))


def from_checkpoint(checkpoint: Checkpoint) -> tuple[tuple[int, ...], TorchEvaluator]:
    """Load a user's value model, and return the table sizes that it was trained for and its evaluator."""
    architecture = checkpoint.read_architecture(UserValueArchitecture)
    module = trained_model(checkpoint, architecture.encoder.size, architecture.model_args)
    return architecture.table_sizes, TorchEvaluator(module, architecture.encoder, Style.of(architecture))
