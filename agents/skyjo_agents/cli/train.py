"""`skyjo train`."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_type_hints

import docstring_parser
from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.training.settings import Settings, given_settings, read_config


def _flags(settings: Any, group: str) -> Any:
    """A settings dataclass as flags that are simply absent when not typed.

    Filled with defaults, they would override a file's values, and contradict those of a resumed run.
    """
    types = get_type_hints(settings)
    helps = {entry.arg_name: entry.description for entry in docstring_parser.parse_from_object(settings).params}
    flags = {}
    for field in dataclasses.fields(settings):
        kind = types[field.name]
        if field.name == "rules":
            flags[field.name] = Annotated[_flags(kind, "Rules"), Parameter(name="*")]
        elif dataclasses.is_dataclass(kind):
            flags[field.name] = _flags(kind, f"With --algo {field.name}")
        else:
            default = False if field.default in (None, dataclasses.MISSING) else str(field.default)
            flags[field.name] = Annotated[
                kind, Parameter(help=helps.get(field.name), group=group, show_default=default)
            ]
    return TypedDict("Flags", flags, total=False)  # type: ignore[operator]


if TYPE_CHECKING:
    Flags = dict[str, Any]
else:
    Flags = _flags(Settings, "The run")


def train(
    *,
    flags: Annotated[Flags | None, Parameter(name="*")] = None,
    config: Annotated[Path | None, Parameter(group="The run", help="A TOML file of settings. Flags win.")] = None,
) -> None:
    """Train an agent, into a run's folder."""
    given = given_settings(read_config(config) if config else {}, flags or {})
    if "out" not in given:
        raise ValueError("name the run's folder with --out")
    result = skyjo_agents.train(given)
    if os.environ.get("RANK", "0") == "0":
        print(f"Trained for {result.steps:,} steps in {result.seconds:,.0f} s. Latest checkpoint: {result.checkpoint}")
