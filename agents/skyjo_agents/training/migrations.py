"""Training states of format versions 1 and 2, as version 3 has them."""

from typing import Any

import numpy as np

from skyjo_agents.training.state import State


def migrated(state: State, algo: str) -> State:
    if algo == "td":
        return state | _no_moves(len(state["generators"])) | {"unlearnt": []}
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


def _no_moves(games: int) -> State:
    """Their games go on as matches with no past."""
    return {"moves": np.zeros(0, np.uint16), "lengths": np.zeros(games, np.int64)}


def _transposed(tensors: dict[str, Any]) -> dict[str, Any]:
    """Their layers were `[inputs, outputs]`."""
    return {name: tensor.t().contiguous() for name, tensor in tensors.items()}
