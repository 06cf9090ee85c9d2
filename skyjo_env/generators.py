"""Seeding the global random generators of `random`, numpy and torch, which agents may draw from."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np


def torch_types(*names: str) -> tuple[type, ...]:
    """Return torch's classes with these names, without importing torch.

    If torch has not been imported, the result is empty, since no object can then be an instance of its classes.
    """
    torch = sys.modules.get("torch")
    return (
        tuple(getattr(torch.nn if name in ("Module", "Parameter") else torch, name) for name in names) if torch else ()
    )


def seed_globals(seed: int) -> None:
    """Seed the global generators of `random` and numpy, and those of torch if it has been imported."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


@contextmanager
def borrowed_globals(seed: int) -> Iterator[None]:
    """Seed the global random generators for a `with` block, and restore their previous states after it."""
    torch = sys.modules.get("torch")
    before = (random.getstate(), np.random.get_state())
    devices = range(torch.cuda.device_count() if torch and torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices) if torch else nullcontext():
        seed_globals(seed)
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])
