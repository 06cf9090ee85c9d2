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

LOADING_SEED = 2**63 - 1  # differs from a run's seed, to expose random values that a model does not save
_COMPILED = "_orig_mod."  # torch.compile puts this in the names of a module's tensors


class ModelError(ValueError):
    """A model raised an exception, which is this error's cause, or does not do what its trainer needs."""


class PolicyOutputs(NamedTuple):
    """A policy model's outputs for a batch, as `call_policy` returns them: logits, value, hidden state and extras."""

    logits: Tensor
    """`[batch, 26]`: each action's logit or advantage."""
    value: Tensor
    """`[batch]`: the state's value."""
    state: Tensor | None
    """A recurrent model's next hidden state, or None."""
    extras: Sequence[Tensor]
    """Any further tensors that the model returned."""


def build_model(model: Any, rules: Rules, inputs: int, model_args: Mapping[str, Any]) -> nn.Module:
    """Build a user's model, in evaluation mode."""
    name = getattr(model, "__name__", repr(model))
    with blamed_on(name):
        module = model(rules=rules, inputs=inputs, **copy.deepcopy(model_args))
    if not isinstance(module, nn.Module):
        raise ModelError(f"model {name} must be a torch.nn.Module, not {type(module).__name__}")
    return prepared(module, inputs)


def prepared(module: nn.Module, inputs: int) -> nn.Module:
    """Put a module in evaluation mode, build its lazy layers, and make its tensors contiguous for fused optimisers."""
    module.eval()
    if any(map(nn.parameter.is_lazy, chain(module.parameters(), module.buffers()))):
        with torch.no_grad(), blamed_on(name_of(module)):
            state = initial_state(module, 2)
            module(torch.zeros(2, inputs), *([] if state is None else [state]))
    for tensor in chain(module.parameters(), module.buffers()):
        tensor.data = tensor.data.contiguous()
    return module


def trained_model(checkpoint: Checkpoint, inputs: int, model_args: Mapping[str, Any]) -> nn.Module:
    """Build the user's model of a checkpoint, with the checkpoint's weights."""
    with borrowed_globals(LOADING_SEED):
        module = build_model(checkpoint.model, checkpoint.rules, inputs, model_args)
    return with_weights(module, checkpoint)


def with_weights(module: nn.Module, checkpoint: Checkpoint, new_layers: bool = False) -> nn.Module:
    """Load the checkpoint's tensors into the module, and return the module.

    With `new_layers`, the module may have tensors that the checkpoint lacks. Those keep their current values.
    """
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
    """Return a copy of a module's weights and buffers as numpy arrays, for a checkpoint."""
    arrays = {}
    for name, tensor in module.state_dict().items():
        if not isinstance(tensor, Tensor):
            raise ModelError(f"a checkpoint holds only tensors, but {name} of {name_of(module)} is none")
        arrays[name.replace(_COMPILED, "")] = as_array(tensor).copy()
    return arrays


def as_array(tensor: Tensor) -> Array:
    """Return a tensor as a numpy array on the CPU."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)  # numpy has no bfloat16


def uncompiled(module: Any) -> Any:
    """Return the module that `torch.compile` has wrapped, or the module itself."""
    return getattr(module, _COMPILED.rstrip("."), module)


def name_of(module: nn.Module) -> str:
    """Return the name of a module's class, for messages."""
    return type(uncompiled(module)).__name__


def device_of(module: nn.Module) -> torch.device:
    """Return the device of a module's first tensor, or the CPU if it has none."""
    return next(chain(module.parameters(), module.buffers()), torch.empty(0)).device


@contextmanager
def unchanged(module: nn.Module) -> Iterator[None]:
    """Restore the module's buffers and training modes after the block, so that a trial call changes nothing."""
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
    """Return a recurrent model's hidden state at the start of a match.

    Args:
        module: Any model. It is recurrent if it has a method `initial_state(count)`.
        count: How many states to return.

    Returns:
        A tensor `[count, ...]` on the module's device, or None if the model is not recurrent.

    Raises:
        ValueError: If the model's method fails, or does not return one tensor of that shape.
    """
    if not callable(getattr(module, "initial_state", None)):
        return None
    state, *others = _checked(module, module.initial_state, [count], {"state": (count, ...)})
    if others:
        raise ModelError(f"initial_state of model {name_of(module)} must return one tensor: stack an LSTM's two")
    return state.to(device_of(module))


def call_policy(module: nn.Module, x: Tensor, state: Tensor | None = None) -> PolicyOutputs:
    """Call a policy model, and check the shapes and values of its outputs.

    Args:
        module: The model.
        x: Observations, `[batch, n]`. Tokens in int8 are converted to float32.
        state: A recurrent model's hidden state, `[batch, ...]`.

    Returns:
        A named tuple of `logits` (`[batch, 26]`) and `value` (`[batch]`), both in float32; the next `state`, or None;
        and any further outputs as `extras`.

    Raises:
        ValueError: If the model raises an exception, or returns a wrong shape, NaN or infinity. A logit may be −inf.

    Example:
        >>> import torch
        >>> from skyjo_agents import MLPNetwork
        >>> from skyjo_env import Rules
        >>> outputs = call_policy(MLPNetwork(Rules(), inputs=10), torch.zeros(4, 10))
        >>> list(outputs.logits.shape), outputs.state
        ([4, 26], None)
    """
    x = _as_given(x)
    shapes = {"logits": (len(x), ACTIONS), "value": (len(x),)}
    if state is None:
        logits, value, *extras = _checked(module, module, [x], shapes)
        return PolicyOutputs(logits.float(), value.float(), None, extras)
    logits, value, after, *extras = _checked(module, module, [x, state], shapes | {"state": tuple(state.shape)})
    return PolicyOutputs(logits.float(), value.float(), after.to(state.dtype), extras)


def call_value(module: nn.Module, *inputs: Tensor) -> Sequence[Tensor]:
    """Call a value model, and return its outputs after checking the first output's shape and that it is finite.

    The first output is `[batch, 2]`: the logit of winning the match, and the predicted lead in the round's score, in
    units of 20 points (`MARGIN_SCALE`).
    """
    return _checked(module, module, list(map(_as_given, inputs)), {"values": (len(inputs[0]), 2)})


def call_extractor(module: Any, x: Tensor) -> Tensor:
    """Call a features extractor, and return its checked features, `[batch, features_dim]`."""
    return _checked(module, module, [x], {"features": (len(x), module.features_dim)})[0]


def _as_given(x: Tensor) -> Tensor:
    """Convert int8 tokens to float32, in which a model gets every observation."""
    return x.float() if x.dtype == torch.int8 else x


@torch.no_grad()
def check_repeats(module: nn.Module, x: Tensor) -> None:
    """Check that a policy gives the same logits whenever it gets the same observation.

    PPO's probability ratio must start at 1, which needs this. If only training mode changes the logits, as dropout
    does, there is a warning.

    Args:
        module: The policy model.
        x: At least two observations, `[batch, n]`.

    Raises:
        ValueError: If the logits are random, or depend on the rest of the batch, in evaluation mode.
    """

    def logits(rows: int, training: bool, seed: int) -> Tensor:
        with unchanged(module), borrowed_globals(seed):
            module.train(training)
            return call_policy(module, x[:rows], initial_state(module, rows)).logits[: len(x) // 2].softmax(1)

    played = logits(len(x), False, 0)
    name = name_of(module)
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
    """Update a policy's running statistics, such as batch normalisation's, by one call in training mode.

    Args:
        module: The policy model. It is left in evaluation mode.
        x: Observations, `[batch, n]`.
    """
    module.train()
    call_policy(module, x, initial_state(module, len(x)))
    module.eval()


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Re-raise an exception from the block as a ModelError that names the model and the failing line of user code."""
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
    """Return the outputs of `call(*inputs)`, which runs the model `module`, or raise ModelError if they are invalid.

    `shapes` gives the name and the required shape of each leading output, in order. These outputs must be finite,
    except that logits may be −inf. Any later outputs are not checked.
    """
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
