"""Reading an ONNX file as a checkpoint, and running its graph."""

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
from pydantic import NonNegativeInt

from skyjo_agents import checkpoint
from skyjo_agents.checkpoint import Checkpoint, Probe
from skyjo_agents.support.files import METADATA_KEY, Format
from skyjo_agents.support.validation import validated
from skyjo_env import Rules
from skyjo_env.engine.state import Array

FORMAT = Format("Skyjo ONNX agent", version=1, max_bytes=checkpoint.FORMAT.max_bytes)
_MODEL = "onnx"  # the checkpoint's one tensor: the file's bytes
# Onnxruntime's own domains, in which it would run its own operator in place of a function that the file defines.
_RUNTIMES_DOMAINS = "com.microsoft", "com.ms."


@dataclass(frozen=True)
class _Metadata:
    """The metadata keys that every ONNX agent has. The other keys become the checkpoint's `architecture`."""

    kind: Literal["policy", "value"]
    rules: Rules
    steps: NonNegativeInt = 0
    probe: Probe | None = None


def read(path: Path) -> Checkpoint:
    """Read an ONNX agent's file as a checkpoint."""
    FORMAT.check_file(path)
    return as_checkpoint(path.read_bytes(), path)


def as_checkpoint(data: bytes, path: Path) -> Checkpoint:
    """Parse the bytes of an ONNX agent as a checkpoint. `path` names the agent, and is used in errors."""
    entries = {entry.key: entry.value for entry in _parsed(data, str(path)).metadata_props}
    if METADATA_KEY not in entries:
        raise ValueError(f"{path} is cut short or not a {FORMAT.name}: its metadata has no entry {METADATA_KEY!r}")
    content = FORMAT.loads(entries[METADATA_KEY], path)
    common = {name: content.pop(name) for name in _Metadata.__annotations__ if name in content}
    metadata = validated(_Metadata, common, f"{path} has bad metadata")
    tensors = {_MODEL: np.frombuffer(data, "u1")}
    kind = f"onnx-{metadata.kind}"
    return Checkpoint(kind, metadata.rules, content, tensors, metadata.steps, name=str(path), probe=metadata.probe)


class Graph:
    """An onnxruntime session for an ONNX agent's graph.

    It computes on the calling thread, and several threads may call it at once.
    """

    def __init__(self, source: Checkpoint) -> None:
        self._source = source
        self.name = source.name
        data = source.tensors.get(_MODEL, np.empty(0)).tobytes()
        _check_self_contained(_parsed(data, self.name), self.name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # log nothing but fatal errors, since all errors are raised too
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the format that was checked
        onnxruntime.disable_telemetry_events()  # in case the user imported it first
        try:
            self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # onnxruntime's errors have no common class
            raise ValueError(f"{self.name} is damaged, or onnxruntime cannot run it: {_cause(error)}") from None
        self.inputs = {each.name: each for each in self._session.get_inputs()}
        self.outputs = {each.name for each in self._session.get_outputs()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self._source,)

    def run(self, x: Array, shapes: Mapping[str, tuple[int, ...]], **further: Array) -> list[Array]:
        """Run the graph on `x` and any further inputs, and return the outputs that `shapes` names.

        Raises:
            ValueError: If the graph fails, or an output is not finite float32 of the given shape. Logits may be −∞.
        """
        takes_bytes = x.dtype == np.int8 and "x" in self.inputs and self.inputs["x"].type == "tensor(int8)"
        inputs = {"x": x if takes_bytes else x.astype(np.float32, copy=False), **further}
        try:
            outputs: list[Array] = self._session.run(list(shapes), inputs)
        except Exception as error:
            given = " and ".join(f"{name} {_described(array)}" for name, array in inputs.items())
            raise ValueError(f"{self.name} must give {' and '.join(shapes)} for {given}: {_cause(error)}") from None
        for (name, shape), output in zip(shapes.items(), outputs, strict=True):
            if (found := _described(output)) != f"float32 {list(shape)}":
                raise ValueError(f"{self.name} gives {name} as {found}, but must give float32 {list(shape)}")
            if not np.isfinite(output.clip(0) if name == "logits" else output).all():  # a model may mask by −inf
                raise ValueError(f"{self.name} gives NaN or infinity in its {name}")
        return outputs


def _parsed(data: bytes, name: str) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(data)  # which, unlike `onnx.load`, opens no other file
    except Exception:  # protobuf's errors
        raise ValueError(f"{name} is cut short, damaged or not an ONNX file") from None


def _check_self_contained(model: onnx.ModelProto, name: str) -> None:
    """Refuse a graph with external data, which could name any path, or with an operator that is not standard ONNX.

    Functions that the file itself defines from standard operators are allowed.
    """
    own = {(each.domain, each.name) for each in model.functions if not str(each.domain).startswith(_RUNTIMES_DOMAINS)}
    for part in parts_of(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise ValueError(f"{name} has external data, in tensor {reprlib.repr(part.name)}: save it as one file")
        if isinstance(part, onnx.NodeProto) and (part.domain, part.op_type) not in own:
            operator = f"{part.domain}.{part.op_type}".removeprefix("ai.onnx.").lstrip(".")[:80]
            if not onnx.defs.has(operator):
                raise ValueError(f"{name} uses the custom operator {operator!r}: only ONNX's own are run")


def parts_of(message: Any) -> Iterator[Any]:
    """Yield a protobuf message and every message nested in it, such as attributes, subgraphs and functions."""
    yield message
    for field, value in () if isinstance(message, onnx.TensorProto) else message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from parts_of(inner)


def _described(value: object) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, np.ndarray) else type(value).__name__


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()).removeprefix("[ONNXRuntimeError] : ")[:400]
