"""The one checkpoint format: safetensors with versioned JSON metadata. Needs no torch, and unpickles nothing."""

import dataclasses
import os
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from skyjo_agents.support.files import Arrays, Format, user_path
from skyjo_agents.support.validation import validated
from skyjo_env import Rules

T = TypeVar("T")

FORMAT = Format("Skyjo checkpoint", version=6, max_bytes=256 * 2**20)
USER_TRAINER = "user-trainer"  # the kind that a user's trainer plays; all that need a user's code start with "user-"
MAX_WEIGHT = 1e6  # no working network comes near it, and beyond it sums overflow to NaN while playing


class BadWeights(ValueError):
    """Weights that no agent could play with."""


def check_weights(owner: str, tensors: Arrays) -> None:
    """Raise `BadWeights`, naming the `owner`, if a tensor holds NaN, infinity or a weight beyond `MAX_WEIGHT`."""
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise BadWeights(f"{owner}: tensor {reprlib.repr(name)} holds NaN or infinity")
        if float(np.abs(tensor).max(initial=0)) > MAX_WEIGHT:
            raise BadWeights(f"{owner}: tensor {reprlib.repr(name)} holds weights beyond {MAX_WEIGHT:g}")


def is_trainer(code: object) -> bool:
    """Return whether `code` is a trainer's class, which is any class with `iterate` and `agent`."""
    return isinstance(code, type) and hasattr(code, "iterate") and hasattr(code, "agent")


@dataclass(frozen=True)
class Probe:
    """An agent's network outputs, or else its moves, in the positions of one fixed match.

    A checkpoint stores them, so that loading can detect that the user's code has changed.
    """

    record: str
    outputs: tuple[float, ...]
    moves: tuple[int, ...]


@dataclass(frozen=True)
class _Metadata:
    kind: str
    rules: Rules
    architecture: dict[str, Any]
    steps: NonNegativeInt
    seconds: NonNegativeFloat
    probe: Probe | None = None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A trained network, and all that is needed to rebuild it. Its weights are never NaN.

    To play a checkpoint, pass it to `skyjo_agents.load` or `skyjo_agents.evaluate`.

    Example:
        >>> import numpy as np
        >>> from skyjo_env import Rules
        >>> Checkpoint("ppo", Rules(), {}, {"bias": np.zeros(3)}, steps=100).save("example.safetensors")
        >>> checkpoint = Checkpoint.load("example.safetensors")
        >>> checkpoint.steps, list(checkpoint.tensors)
        (100, ['bias'])
    """

    kind: str
    """Which agent plays it: a key of `skyjo_agents.kinds.BUILDERS`."""
    rules: Rules
    """The rules it was trained under."""
    architecture: dict[str, Any]
    """The network's settings, as JSON values, from which every tensor's shape follows."""
    tensors: Arrays = field(repr=False)
    """The weights, as numpy arrays by name."""
    steps: int = 0
    """The number of steps that it was trained for."""
    seconds: float = 0.0
    """The time that it was trained for, in seconds."""
    name: str = "checkpoint"
    """What results and errors call it: the path it was read from. Not stored."""
    model: Any = None
    """The user's model or trainer, or the pair of a trainer and its model, once the user has named it. Not stored."""
    probe: Probe | None = field(default=None, repr=False)
    """The answers that the user's code gave in fixed positions, to check on loading that it still plays the same."""

    def __post_init__(self) -> None:
        if not self.needs_model:
            check_weights(self.name, self.tensors)
        for name, tensor in self.tensors.items():  # a user's buffers may count far, or mask by infinity
            if np.isnan(tensor).any():
                raise BadWeights(f"{self.name}: tensor {reprlib.repr(name)} holds NaN")

    @property
    def needs_model(self) -> bool:
        """Whether the checkpoint can play only with the code of a user's model or trainer."""
        return self.kind.startswith("user-")

    @property
    def is_onnx(self) -> bool:
        """Whether the checkpoint stands for an ONNX file, whose bytes are then its one tensor.

        :meta private:
        """
        return self.kind.startswith("onnx-")

    @property
    def probe_rules(self) -> Rules:
        """The rules of the fixed test match whose network outputs are saved, so that loading can detect changed code.

        They are the checkpoint's `rules`, with a number of players that its network was trained for. For a value
        network, that number may differ from the one in `rules`.

        :meta private:
        """
        sizes = self.architecture.get("table_sizes") or [self.rules.num_players]
        return dataclasses.replace(self.rules, num_players=sizes[0])

    def with_model(self, model: Any) -> "Checkpoint":
        """Return a copy of the checkpoint with `model` attached: the user's class that the weights are loaded into.

        `model` may also be a trainer, or a pair of a trainer and its model. The trainer is ignored if the checkpoint
        can play without it.

        :meta private:
        """
        if self.kind != USER_TRAINER:
            model = model[-1] if isinstance(model, tuple) else model
            model = None if is_trainer(model) else model
        if model is not None and not self.needs_model:
            held = "an ONNX graph" if self.is_onnx else "a built-in network"
            raise ValueError(f"{self.name} holds {held}, not a model of yours: name it by its path alone")
        return self if model is None else dataclasses.replace(self, model=model)

    def address(self, path: object) -> str:
        """Return the name that loads this checkpoint from `path`, such as `my_module:Net@PATH`.

        :meta private:
        """
        code = [str(self.architecture[part])[:400] for part in ("trainer", "model") if self.architecture.get(part)]
        return f"{'+'.join(code)}@{path}" if self.needs_model else str(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the checkpoint to `path`, as a safetensors file."""
        metadata = _Metadata(self.kind, self.rules, self.architecture, self.steps, self.seconds, self.probe)
        FORMAT.write_arrays(user_path(path), self.tensors, dataclasses.asdict(metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Checkpoint":
        """Read a checkpoint, without running any code from it.

        Args:
            path: A file that `save` or a training run has written.

        Raises:
            ValueError: If the file is not a valid checkpoint.
        """
        tensors, content = FORMAT.read_arrays(user_path(path))
        metadata = validated(_Metadata, content, f"{path} has bad metadata")
        return cls(tensors=tensors, name=str(path), **vars(metadata))

    def read_architecture(self, kind: type[T]) -> T:
        """Return the architecture as the dataclass `kind`, checked against its annotations.

        :meta private:
        """
        return validated(kind, self.architecture, f"{self.name} has a bad architecture")

    def checked_tensors(self, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
        """Return the tensors as float32, or raise a `ValueError` unless their names and shapes are exactly these.

        :meta private:
        """
        disagrees = f"{self.name} disagrees with its metadata"
        if extra := sorted(self.tensors.keys() - shapes.keys()):
            raise ValueError(f"{disagrees}: tensor {reprlib.repr(extra[0])} is not expected")
        for name, shape in shapes.items():
            if name not in self.tensors:
                raise ValueError(f"{disagrees}: tensor {name!r} is missing")
            tensor = self.tensors[name]
            if tensor.shape != tuple(shape):
                raise ValueError(f"{disagrees}: tensor {name!r} has shape {tensor.shape}, not {tuple(shape)}")
            if tensor.dtype.kind != "f":
                raise ValueError(f"{disagrees}: tensor {name!r} holds {tensor.dtype}, not floating-point numbers")
        return {name: np.array(self.tensors[name], dtype=np.float32, order="C") for name in shapes}
