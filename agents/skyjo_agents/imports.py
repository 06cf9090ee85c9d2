"""Late imports, and what to say when one needs an extra."""

import pkgutil
from typing import Any

EXTRAS = {
    **dict.fromkeys(["sb3_contrib", "stable_baselines3", "tensorboard", "torch"], "train"),
    **dict.fromkeys(["h5py", "minari"], "minari"),
}


class MissingExtra(ModuleNotFoundError):
    """A package of an extra is not installed."""


def import_object(address: str) -> Any:
    """Import "module:name", or a whole "module"."""
    try:
        return pkgutil.resolve_name(address if ":" in address else f"{address}:")
    except ModuleNotFoundError as error:
        raise missing_extra(error) or error from None


def missing_extra(error: BaseException) -> MissingExtra | None:
    """The advice to give, if `error` comes from a package that an extra would have installed."""
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if package in EXTRAS:
        advice = f'this needs {package}: run pip install ".[{EXTRAS[package]}]" in a clone of the project'
        return MissingExtra(advice, name=package)
    return missing_extra(error.__cause__) if error.__cause__ else None
