"""The one way in which we replace a private part of numba."""

import numba


def replace(owner: object, name: str, value: object) -> None:
    """Setting a part that numba has renamed would do nothing, and its own cache would then keep old rules running."""
    if not hasattr(owner, name):
        problem = f"numba {numba.__version__} is not supported, since its {type(owner).__name__} has no {name}"
        raise ImportError(f"{problem}: install skyjo-rl again, which brings a numba that is", name="numba")
    setattr(owner, name, value)
