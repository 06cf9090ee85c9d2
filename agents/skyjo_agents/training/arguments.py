"""A trainer's `algo_args`: their defaults, and checking them against its constructor and its `Settings`."""

import dataclasses
import inspect
from collections import ChainMap
from contextlib import suppress
from typing import Any

from skyjo_agents.support.validation import as_storable, validated


def settings_fields(trainer: Any) -> list[str]:
    """Return the fields of the trainer's `Settings`, if it has that dataclass."""
    settings = getattr(trainer, "Settings", None)
    return [field.name for field in dataclasses.fields(settings)] if dataclasses.is_dataclass(settings) else []


def default_arguments(trainer: Any) -> dict[str, Any]:
    """Return the defaults in the signature of the trainer's constructor, except those that a run cannot store."""
    _run, *parameters = inspect.signature(trainer).parameters.values() or [None]
    defaults: dict[str, Any] = {}
    for parameter in parameters:
        if parameter and parameter.default is not parameter.empty and parameter.kind != parameter.POSITIONAL_ONLY:
            with suppress(ValueError):
                defaults |= as_storable({parameter.name: parameter.default})
    return defaults


def completed_arguments(trainer: Any, arguments: dict[str, Any], algo: str) -> dict[str, Any]:
    """Validate the keywords for a trainer's constructor, and return them with the defaults added.

    A default in the constructor's signature overrides the one in the trainer's `Settings` dataclass.
    """
    if fields := settings_fields(trainer):
        named = ChainMap[str, Any](*(dict(inspect.signature(base.__init__).parameters) for base in trainer.__mro__))
        defaults = {name: each.default for name, each in named.items() if each.default is not each.empty}
        settings = {name: each for name, each in (defaults | arguments).items() if name in fields or name not in named}
        arguments = arguments | dataclasses.asdict(validated(trainer.Settings, settings, f"bad settings of {algo}"))
    try:
        inspect.signature(trainer).bind("run", **arguments)
    except TypeError as error:
        raise ValueError(f"{algo} cannot be built as {trainer.__name__}(run, **algo_args): {error}") from None
    return default_arguments(trainer) | arguments
