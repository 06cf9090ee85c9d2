"""Runs of earlier format versions, as today's have them."""

from typing import Any

import numpy as np

from skyjo_agents.training.state import State


def migrated(state: State, algo: str) -> State:
    """A state of version 1 or 2."""
    if algo == "td":
        return state | _no_moves(len(state["generators"])) | {"unlearnt": [], "optimizer": _one_optimizer(state)}
    if algo == "sb3":
        return state | {
            "games": state["games"] | _no_moves(len(state["games"]["matches"])) | {"layout": state["layout"]}
        }
    moments = {index: _transposed(each) for index, each in state["optimizer"]["state"].items()}
    return state | {
        "module": _transposed(state["weights"]),
        "optimizer": state["optimizer"] | {"state": moments},
        "pool": list(map(_transposed, state["pool"])),
        "games": state["batch"],
    }


def migrated_settings(stored: Any) -> Any:
    """`ppo` and `sb3` had no choice of optimiser before version 3, and `sb3` none of network before version 4."""
    for algo, implied in ("ppo", {"optimizer": "adam"}), ("sb3", {"optimizer": "adam", "network": "mlp"}):
        if isinstance(stored, dict) and isinstance(stored.get(algo), dict):
            stored[algo] = implied | stored[algo]
    return stored


def _one_optimizer(state: State) -> State:
    """There was Adam, and with SOAP a second one for the matrices."""
    split, moments = len(state["optimizers"]) > 1, dict[int, State]()
    for is_soap, saved in enumerate(state["optimizers"]):
        own = [index for index, each in enumerate(state["module"].values()) if (split and each.ndim == 2) == is_soap]
        moments |= {own[int(index)]: values for index, values in saved["state"].items()}
    return {"state": moments}


def _no_moves(games: int) -> State:
    """Their games go on as matches with no past."""
    return {"moves": np.zeros(0, np.uint16), "lengths": np.zeros(games, np.int64)}


def _transposed(tensors: dict[str, Any]) -> dict[str, Any]:
    """Their layers were `[inputs, outputs]`."""
    return {name: tensor.t().contiguous() for name, tensor in tensors.items()}
