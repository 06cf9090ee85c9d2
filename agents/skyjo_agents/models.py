"""Building and calling a torch model, and its weights in a checkpoint. docs/models.md is the contract."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from skyjo_agents.checkpoint import BadWeights, Checkpoint, check_weights
from skyjo_agents.support.files import Arrays
from skyjo_agents.support.imports import users_frames
from skyjo_env import Rules
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.generators import borrowed_globals

LOADING_SEED = 2**63 - 1  # not a run's, so that what a model draws and does not save comes out otherwise
_COMPILED = "_orig_mod."  # torch.compile puts this in the names of a module's tensors


class ModelError(ValueError):
    """A model raised an exception, which is this error's cause, or does not do what its trainer needs."""


class PolicyOutputs(NamedTuple):
    logits: Tensor  # [batch, 26]
    value: Tensor  # [batch]
    state: Tensor | None  # a recurrent model's next one
    extras: Sequence[Tensor]  # whatever further it returned


def build_model(model: Any, rules: Rules, inputs: int, model_args: Mapping[str, Any]) -> nn.Module:
    """Build a user's model, in evaluation mode."""
    name = getattr(model, "__name__", repr(model))
    with blamed_on(name):
        module = model(rules=rules, inputs=inputs, **copy.deepcopy(model_args))
    if not isinstance(module, nn.Module):
        raise ModelError(f"model {name} must be a torch.nn.Module, not {type(module).__name__}")
    return prepared(module, inputs)


def prepared(module: nn.Module, inputs: int) -> nn.Module:
    """The module in evaluation mode, with its lazy layers made, and laid out as fused optimisers need."""
    module.eval()
    if any(map(nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
        with torch.no_grad(), blamed_on(name_of(module)):
            state = initial_state(module, 2)
            module(torch.zeros(2, inputs), *([] if state is None else [state]))
    for tensor in chain(module.parameters(), module.buffers()):
        tensor.data = tensor.data.contiguous()
    return module


def trained_model(checkpoint: Checkpoint, inputs: int, model_args: Mapping[str, Any]) -> nn.Module:
    with borrowed_globals(LOADING_SEED):
        module = build_model(checkpoint.model, checkpoint.rules, inputs, model_args)
    return with_weights(module, checkpoint)


def with_weights(module: nn.Module, checkpoint: Checkpoint, new_layers: bool = False) -> nn.Module:
    """Give the module the checkpoint's tensors. With `new_layers` it may have more, which stay as they are."""
    own = module.state_dict()
    names = {name.replace(_COMPILED, ""): name for name in own}
    given = {names.get(name, name): torch.from_numpy(array.copy()) for name, array in checkpoint.tensors.items()}
    try:
        module.load_state_dict(own | given if new_layers else given)
    except (RuntimeError, TypeError) as error:
        cause = " ".join(str(error).split()).partition(": ")[2][:400]
        raise ValueError(f"{checkpoint.name} does not fit {name_of(module)} as that is now: {cause}") from None
    return module


def module_arrays(module: nn.Module) -> Arrays:
    """A copy of a module's weights and buffers, for a checkpoint."""
    arrays = {}
    for name, tensor in module.state_dict().items():
        if not isinstance(tensor, Tensor):
            raise ModelError(f"a checkpoint holds only tensors, but {name} of {name_of(module)} is none")
        arrays[name.replace(_COMPILED, "")] = as_array(tensor).copy()
    return arrays


def as_array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)  # numpy has no bfloat16


def uncompiled(module: Any) -> Any:
    return getattr(module, _COMPILED.rstrip("."), module)


def name_of(module: nn.Module) -> str:
    return type(uncompiled(module)).__name__


def device_of(module: nn.Module) -> torch.device:
    return next(chain(module.parameters(), module.buffers()), torch.empty(0)).device


@contextmanager
def unchanged(module: nn.Module) -> Iterator[None]:
    """Put the module's buffers and modes back after the block, so that trying it out leaves no trace."""
    modes = [(part, part.training) for part in module.modules()]
    buffers = [
        (part, name, each, each.clone()) for part, _ in modes for name, each in part.named_buffers(recurse=False)
    ]
    try:
        yield
    finally:
        for part, name, buffer, before in buffers:  # in place: a trainer may learn through a view of one
            setattr(part, name, buffer if buffer.equal(before) else buffer.resize_as_(before).copy_(before))
        for part, training in modes:
            part.training = training


def initial_state(module: Any, count: int) -> Tensor | None:
    """A recurrent model's state for so many seats that are yet to move. None for any other model."""
    if not callable(getattr(module, "initial_state", None)):
        return None
    state, *others = _checked(module, module.initial_state, [count], {"state": (count, ...)})
    if others:
        raise ModelError(f"initial_state of model {name_of(module)} must return one tensor: stack an LSTM's two")
    return state.to(device_of(module))


def call_policy(module: nn.Module, x: Tensor, state: Tensor | None = None) -> PolicyOutputs:
    """Call a policy model, and check what it returns. Its logits and value come as float32, whatever it computes in."""
    shapes = {"logits": (len(x), ACTIONS), "value": (len(x),)}
    if state is None:
        logits, value, *extras = _checked(module, module, [x], shapes)
        return PolicyOutputs(logits.float(), value.float(), None, extras)
    logits, value, after, *extras = _checked(module, module, [x, state], shapes | {"state": tuple(state.shape)})
    return PolicyOutputs(logits.float(), value.float(), after.to(state.dtype), extras)


def call_value(module: nn.Module, *inputs: Tensor) -> Sequence[Tensor]:
    """Call a value model: `[batch, 2]` for the logit of winning and the margin, and whatever further it returns."""
    return _checked(module, module, inputs, {"values": (len(inputs[0]), 2)})


def call_extractor(module: Any, x: Tensor) -> Tensor:
    return _checked(module, module, [x], {"features": (len(x), module.features_dim)})[0]


@torch.no_grad()
def check_repeats(module: nn.Module, x: Tensor) -> None:
    """Refuse a policy whose answer to an observation varies, and warn of one that training mode would make vary.

    A policy gradient compares a move's probability now with that when it was played. They must start out equal.
    """

    def logits(rows: int, training: bool, seed: int) -> Tensor:
        with unchanged(module), borrowed_globals(seed):
            module.train(training)
            return call_policy(module, x[:rows], initial_state(module, rows)).logits[: len(x) // 2].softmax(1)

    played, name = logits(len(x), False, 0), name_of(module)
    if not torch.allclose(played, logits(len(x) // 2, False, 1), rtol=0.02, atol=1e-5):
        raise ModelError(
            f"model {name} gives one observation other logits by chance, or by what else is in the batch, so no "
            "policy gradient can be taken: let it draw and gather statistics only while self.training"
        )
    if not torch.allclose(played, logits(len(x), True, 0), rtol=1e-4, atol=1e-6):
        warnings.warn(
            f"model {name} learns in evaluation mode, as it plays: dropout is off, and batch statistics are gathered "
            "between updates",
            stacklevel=3,
        )


@torch.no_grad()
def gather_statistics(module: nn.Module, x: Tensor) -> None:
    """Show a policy observations in training mode, for its running statistics. It ends in evaluation mode."""
    module.train()
    call_policy(module, x, initial_state(module, len(x)))
    module.eval()


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Turn an exception of the model's into a ModelError that gives its line."""
    try:
        yield
    except (ModelError, BadWeights, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        place = "".join(f" at {frame.filename}:{frame.lineno}" for frame in users_frames(error)[-1:])
        raise ModelError(f"model {name} raised {type(error).__name__}{place}: {error}") from error


def _checked(
    module: nn.Module, call: Callable[..., Any], inputs: Sequence[Any], shapes: dict[str, Any]
) -> Sequence[Tensor]:
    """The outputs of the call, of which the first must have these shapes and be finite."""
    with blamed_on(name_of(module)):
        result = call(*inputs)
    outputs = result if isinstance(result, tuple | list) else [result]
    if len(outputs) < len(shapes) or not all(map(_fits, outputs, shapes.values())):
        expected = ", ".join(f"{part} {_shown(shape)}" for part, shape in shapes.items())
        raise ModelError(f"model {_located(module)} returned {_described(result)}, but must return {expected}")
    for part, output in zip(shapes, outputs, strict=False):
        checked = output.detach().clamp(min=0) if part == "logits" else output.detach()  # a model may mask by −inf
        if not checked.sum().isfinite() and not checked.isfinite().all():
            check_weights(name_of(module), {name: as_array(weight) for name, weight in module.named_parameters()})
            raise ModelError(f"model {_located(module)} returned NaN or infinity in its {part}")
    return outputs


def _fits(output: object, shape: tuple[Any, ...]) -> bool:
    if not (isinstance(output, Tensor) and output.is_floating_point()):
        return False
    return bool(output.shape[:1] == shape[:1] if shape[-1] is ... else output.shape == shape)


def _located(module: nn.Module) -> str:
    code = getattr(inspect.unwrap(uncompiled(module).forward), "__code__", None)
    return name_of(module) + (f" at {code.co_filename}:{code.co_firstlineno}" if code else "")


def _shown(shape: Sequence[Any]) -> str:
    return str(list(shape)).replace("Ellipsis", "...")


def _described(result: object) -> str:
    if isinstance(result, tuple | list):
        return f"({', '.join(map(_described, result[:5]))})"
    if isinstance(result, Tensor):
        return _shown(result.shape) + ("" if result.is_floating_point() else f" of {result.dtype}")
    return type(result).__name__
