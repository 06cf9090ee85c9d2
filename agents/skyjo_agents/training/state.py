"""A trainer's state as bytes, without pickle.

A state is made of Python's plain values and containers, numpy's arrays and numbers, and torch's tensors. It comes back
as it was given, so `optimizer.state_dict()` and `generator.bit_generator.state` go in as they are.
"""

import json
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from skyjo_agents.models import as_array
from skyjo_agents.support.files import Arrays

# JSON's only containers are lists, and dicts with text for keys. A subclass comes back as the first that fits it.
_MAPPINGS = {"$counter": Counter, "$ordered": OrderedDict, "$dict": dict}
_COLLECTIONS = {"$tuple": tuple, "$set": set, "$frozenset": frozenset, "$bytes": bytes}


def pack(state: dict[str, Any]) -> bytes:
    """Serialise a state as safetensors bytes: its arrays, and a JSON tree for the rest."""
    arrays: Arrays = {}

    def set_aside(array: Any) -> str:
        arrays[name := str(len(arrays))] = np.asarray(array, order="C")
        return name

    tree = json.dumps(_encoded(state, set_aside)).encode()
    return safetensors.numpy.save({"tree": np.frombuffer(tree, np.uint8), **arrays})


def _encoded(value: Any, set_aside: Callable[[Any], str]) -> Any:
    if isinstance(value, torch.Tensor):
        return {"$tensor": set_aside(as_array(value)), "bfloat16": value.dtype == torch.bfloat16, "cpu": value.is_cpu}
    if isinstance(getattr(value, "dtype", None), np.dtype) and value.dtype.kind in "biuf":  # JAX's arrays too
        return {"$number" if isinstance(value, np.generic) else "$array": set_aside(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | deque):
        items = [_encoded(item, set_aside) for item in value]
        return items if isinstance(value, list) else {"$deque": items, "maxlen": value.maxlen}
    for tag, kind in (_MAPPINGS | _COLLECTIONS).items():
        if isinstance(value, kind):
            plain: Any = map(list, value.items()) if isinstance(value, dict) else value
            return {tag: _encoded(list(plain), set_aside)}
    raise ValueError(
        f"a trainer's state cannot hold a {type(value).__name__}, since a file may not hold code: "
        "give its state_dict(), its arrays or, for a numpy generator, its bit_generator.state"
    )


def unpack(data: bytes, device: torch.device) -> Any:
    """Rebuild a state from the bytes of `pack`. Tensors that were not on the CPU are put on `device`."""
    arrays = safetensors.numpy.load(data)

    def decoded(node: dict[str, Any]) -> object:
        content: Any
        tag, content = next(iter(node.items()), ("", ""))
        if tag == "$tensor":
            tensor = torch.from_numpy(arrays[content].copy()).to("cpu" if node.get("cpu", True) else device)
            return tensor.bfloat16() if node.get("bfloat16") else tensor
        if tag in ("$array", "$number"):
            return arrays[content].copy() if tag == "$array" else arrays[content][()]
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(content))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](content)
        return deque(content, node["maxlen"]) if tag == "$deque" else node

    return json.loads(arrays["tree"].tobytes(), object_hook=decoded)
