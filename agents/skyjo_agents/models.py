"""Calling a model, so that a wrong shape, a NaN or an exception becomes an error that points at its line."""

import copy
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from skyjo_agents.checkpoint import BadWeights, Checkpoint, check_weights
from skyjo_agents.support.files import Arrays
from skyjo_agents.support.imports import is_users, users_frames
from skyjo_env import Rules
from skyjo_env.engine.state import ACTIONS
from skyjo_env.generators import borrowed_globals


class ModelError(ValueError):
    """A model raised an exception, which is this error's cause, or returned something else than its trainer needs."""


def device_of(module: nn.Module) -> torch.device:
    return next(itertools.chain(module.parameters(), module.buffers()), torch.empty(0)).device


def is_recurrent(module: nn.Module) -> bool:
    return callable(getattr(module, "initial_state", None))


def call_value(module: nn.Module, *inputs: Tensor) -> Tensor:
    """`[batch, 2]`: the logit of winning, and the margin."""
    (values,) = _checked(module, module, inputs, {"values": (len(inputs[0]), 2)})
    return values


def call_policy(module: nn.Module, x: Tensor, state: Tensor | None = None) -> Sequence[Tensor]:
    """The logits and the value; after a state, the next one too."""
    shapes = {"logits": (len(x), ACTIONS), "value": (len(x),)}
    if state is None:
        return _checked(module, module, [x], shapes)
    return _checked(module, module, [x, state], shapes | {"state": tuple(state.shape)})


def call_extractor(module: Any, x: Tensor) -> Tensor:
    (features,) = _checked(module, module, [x], {"features": (len(x), module.features_dim)})
    return features


def initial_state(module: Any, count: int) -> Tensor:
    (state,) = _checked(module, module.initial_state, [count], {"state": (count, ...)})
    return state.to(device_of(module))


@contextmanager
def blamed_on(name: str, code: Any) -> Iterator[None]:
    """`code` is the function to point at, if the error shows no line of the user's."""
    try:
        yield
    except (ModelError, BadWeights, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = users_frames(error)
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else definition(code)
        raise ModelError(f"model {name} raised {type(error).__name__} at {place}: {error}") from error


def definition(function: Any) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def _checked(module: nn.Module, call: Any, inputs: Sequence[Any], shapes: dict[str, Any]) -> Sequence[Tensor]:
    name, function = type(module).__name__, module.forward if call is module else call
    with blamed_on(name, function):
        result = call(*inputs)
    outputs = result if isinstance(result, tuple | list) and len(shapes) > 1 else [result]
    if len(outputs) != len(shapes) or not all(map(_fits, outputs, shapes.values())):
        expected = ", ".join(f"{part} {_shown(shape)}" for part, shape in shapes.items())
        place = _return_line(function, lambda: call(*inputs))
        raise ModelError(f"model {name} returned {_described(result)} at {place}, but must return {expected}")
    for part, output in zip(shapes, outputs, strict=True):
        checked = output.detach().clamp(min=0) if part == "logits" else output.detach()  # a model may mask by −inf
        if not checked.sum().isfinite() and not checked.isfinite().all():
            check_weights(name, {key: weight.float().numpy(force=True) for key, weight in module.named_parameters()})
            place = _nan_line(lambda: call(*inputs)) or _return_line(function, lambda: call(*inputs))
            raise ModelError(f"model {name} returned NaN or infinity in its {part}, which arose at {place}")
    return outputs


def _fits(output: object, shape: tuple[Any, ...]) -> bool:
    if not (isinstance(output, Tensor) and output.is_floating_point()):
        return False
    return bool(output.shape[:1] == shape[:1] if shape[-1] is ... else output.shape == shape)


def _shown(shape: Sequence[Any]) -> str:
    return str(list(shape)).replace("Ellipsis", "...")


def _described(result: object) -> str:
    if isinstance(result, tuple | list):
        return f"({', '.join(map(_described, result[:5]))})"
    if isinstance(result, Tensor):
        return _shown(result.shape) + ("" if result.is_floating_point() else f" of {result.dtype}")
    return type(result).__name__


def _return_line(function: Any, call: Callable[[], object]) -> str:
    """Call again, to see which of the function's lines returns."""
    places, code, before = [definition(function)], getattr(inspect.unwrap(function), "__code__", None), sys.getprofile()

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_code is code:
            places.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")

    sys.setprofile(note)
    try:
        with suppress(Exception):
            call()
    finally:
        sys.setprofile(before)
    return places[-1]


def _nan_line(call: Callable[[], object]) -> str | None:
    """Call again, to find the user's line whose operation first gives a NaN; failing that, an infinity."""
    found: dict[str, str] = {}

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
            result = function(*arguments, **(keywords or {}))
            made = isinstance(result, Tensor) and "empty" not in getattr(function, "__name__", "")
            if made and not result.isfinite().all():
                stack = itertools.takewhile(lambda frame: frame.name != "_nan_line", traceback.extract_stack()[::-1])
                for frame in itertools.islice((frame for frame in stack if is_users(frame.filename)), 1):
                    found.setdefault("nan" if result.isnan().any() else "inf", f"{frame.filename}:{frame.lineno}")
            return result

    with suppress(Exception), Watch():
        call()
    return found.get("nan") or found.get("inf")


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
