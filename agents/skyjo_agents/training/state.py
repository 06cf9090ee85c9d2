"""A trainer's state as bytes, without pickle.

A state is a nested dict of JSON values, numpy arrays and torch tensors, so `module.state_dict()`,
`optimizer.state_dict()`, `torch_generator.get_state()` and `numpy_generator.bit_generator.state` go in as they are.
They come back the same, but for JSON's habits: keys become strings, and tuples lists.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from skyjo_agents.files import Arrays
from skyjo_env import Batch, Step
from skyjo_env.integrity import check_games

State = dict[str, Any]


def pack(state: State) -> bytes:
    arrays: Arrays = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        if isinstance(value, torch.Tensor):
            arrays[name] = np.asarray(value.numpy(force=True), order="C")
            return {"$tensor": name}
        if isinstance(value, np.ndarray):
            arrays[name] = (
                np.frombuffer(value.tobytes(), np.uint8) if value.dtype.names else np.asarray(value, order="C")
            )
            return {"$array": name}
        raise TypeError(f"a trainer's state cannot hold a {type(value).__name__}")

    tree = json.dumps(state, default=set_aside).encode()
    return safetensors.numpy.save({"tree": np.frombuffer(tree, np.uint8), **arrays})


def unpack(data: bytes) -> State:
    arrays = safetensors.numpy.load(data)

    def put_back(node: dict[str, Any]) -> object:
        if "$tensor" in node:
            return torch.from_numpy(arrays[node["$tensor"]].copy())
        return arrays[node["$array"]].copy() if "$array" in node else node

    state: State = json.loads(arrays["tree"].tobytes(), object_hook=put_back)
    return state


def restore_optimizer(optimizer: torch.optim.Optimizer, saved: State) -> None:
    """Load what `optimizer.state_dict()` gave. Only its moments: the step sizes follow from the settings."""
    moments = {int(index): values for index, values in saved["state"].items()}
    optimizer.load_state_dict({"state": moments, "param_groups": optimizer.state_dict()["param_groups"]})


def restore_array(target: NDArray[Any], saved: NDArray[Any]) -> None:
    """Fill `target` from its saved self, which must fit exactly. An array of records was saved as bytes."""
    if target.dtype.names and saved.nbytes == target.nbytes:
        saved = saved.view(target.dtype).reshape(target.shape)
    if (saved.shape, saved.dtype) != (target.shape, target.dtype):
        raise ValueError(f"a saved array of shape {saved.shape} does not fit one of {target.shape}")
    target[...] = saved


def check_indices(indices: NDArray[Any], low: int, high: int) -> None:
    """For saved numbers by which a kernel will index."""
    if indices.min() < low or indices.max() > high:
        raise ValueError(f"saved indices lie outside {low} to {high}")


def batch_state(batch: Batch) -> State:
    return {"games": batch.games, "matches": batch.matches, "layout": str(batch.games.dtype)}


def restore_batch(batch: Batch, saved: State) -> Step:
    """The games where they stood. If a release has changed the engine's records since, each starts its next match."""
    restore_array(batch.matches, saved["matches"])
    if saved["layout"] != str(batch.games.dtype):
        return batch.reset()
    restore_array(batch.games, saved["games"])
    check_games(batch.games, [batch.rules])
    return batch.observe()


def module_arrays(module: torch.nn.Module) -> Arrays:
    """A copy of a module's weights, for a checkpoint."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in module.state_dict().items()}
