"""Building a user's model, and its weights in a checkpoint. docs/models.md is the contract."""

import copy
import inspect
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.files import Arrays
from skyjo_agents.models.calling import ModelError, blamed_on, initial_state, is_recurrent
from skyjo_env import Rules
from skyjo_env.generators import borrowed_globals


def build_model(model: Any, rules: Rules, inputs: int, model_args: dict[str, Any]) -> nn.Module:
    """In evaluation mode."""
    name = getattr(model, "__name__", repr(model))
    with blamed_on(name, inspect.getattr_static(model, "__init__") if inspect.isclass(model) else model):
        module = model(rules=rules, inputs=inputs, **copy.deepcopy(model_args))
    if not isinstance(module, nn.Module):
        raise ModelError(f"model {name} must be a torch.nn.Module, not {type(module).__name__}")
    module.eval()
    if any(map(nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
        with torch.no_grad(), blamed_on(name, module.forward):
            module(torch.zeros(2, inputs), *([initial_state(module, 2)] if is_recurrent(module) else []))
    make_contiguous(module)
    return module


def make_contiguous(module: nn.Module) -> None:
    """Fused optimisers walk raw memory, so a parameter must be laid out as its gradient and its saved moments are."""
    for tensor in chain(module.parameters(), module.buffers()):
        tensor.data = tensor.data.contiguous()


def trained_model(checkpoint: Checkpoint, inputs: int, model_args: dict[str, Any]) -> nn.Module:
    with borrowed_globals(0):  # loading must not move the caller's generators
        module = build_model(checkpoint.model, checkpoint.rules, inputs, model_args)
    return with_weights(module, checkpoint)


def with_weights(module: nn.Module, checkpoint: Checkpoint) -> nn.Module:
    try:
        module.load_state_dict({name: torch.from_numpy(array.copy()) for name, array in checkpoint.tensors.items()})
    except (RuntimeError, TypeError) as error:
        cause = " ".join(str(error).split()).partition(": ")[2][:400]
        raise ValueError(f"{checkpoint.name} does not fit {type(module).__name__} as that is now: {cause}") from None
    return module


def module_arrays(module: nn.Module) -> Arrays:
    """A copy of a module's weights and buffers, for a checkpoint."""
    arrays = {}
    for name, tensor in module.state_dict().items():
        if not isinstance(tensor, torch.Tensor):
            raise ModelError(f"a checkpoint holds only tensors, but {name} of {type(module).__name__} is none")
        arrays[name] = as_array(tensor).copy()
    return arrays


def as_array(tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)  # numpy has no bfloat16
