"""The weights of a learner in JAX or numpy, in the form of the torch module that the training loop expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class ArrayModule(nn.Module):
    """Wraps any object whose `state_dict()` is a dict of arrays, and whose `load_state_dict` takes one."""

    def __init__(self, owner: Any) -> None:
        super().__init__()
        self.owner = owner

    def state_dict(self) -> dict[str, Tensor]:  # type: ignore[override]
        """Return the wrapped object's weights, copied into torch tensors."""
        arrays = self.owner.state_dict()
        wanted = f"{type(self.owner).__name__}.state_dict() must return a flat dict from names to arrays of numbers"
        if not isinstance(arrays, Mapping):
            raise ValueError(f"{wanted}, not a {type(arrays).__name__}")
        for name, array in arrays.items():
            if not (isinstance(name, str) and hasattr(array, "dtype") and np.dtype(array.dtype).kind in "biuf"):
                raise ValueError(f"{wanted}, but {name!r} is a {getattr(array, 'dtype', type(array).__name__)}")
        return {name: torch.from_numpy(np.array(array, order="C")) for name, array in arrays.items()}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:  # type: ignore[override]
        """Load the tensors into the wrapped object, as numpy copies. A wrong name or shape raises RuntimeError."""
        own, given = ({name: list(each.shape) for name, each in part.items()} for part in (self.state_dict(), tensors))
        if misfits := [name for name in own | given if own.get(name) != given.get(name)]:
            name = misfits[0]
            raise RuntimeError(f"cannot load: {name!r} has the shape {own.get(name)}, and {given.get(name)} is stored")
        self.owner.load_state_dict({name: tensor.numpy().copy() for name, tensor in tensors.items()})


def module_of(trainer: Any) -> nn.Module:
    """Return the trainer's `module` as a torch module.

    Raises:
        ValueError: If the trainer has none.
    """
    module = getattr(trainer, "module", None)
    if isinstance(module, nn.Module):
        return module
    if not (hasattr(module, "state_dict") and hasattr(module, "load_state_dict")):
        raise ValueError(
            f"trainer {type(trainer).__name__} must keep what it trains as self.module: a torch module, or any object "
            "with state_dict() and load_state_dict(arrays)"
        )
    return ArrayModule(module)
