"""`skyjo train`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.cli.options import typed_flags
from skyjo_agents.support.terminal import printable
from skyjo_agents.training.settings import Settings, given_settings, read_config

if TYPE_CHECKING:
    Flags = dict[str, Any]
else:
    Flags = typed_flags(Settings, "The run")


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
    if os.environ.get("RANK", "0") != "0":
        return
    for run in result.runs.values() if hasattr(result, "runs") else [result]:
        print(printable(f"Trained for {run.steps:,} steps in {run.seconds:,.0f} s. Latest checkpoint: {run.agent}"))
        if run.best:
            print(printable(f"Best while training: {run.agent.removesuffix(str(run.checkpoint))}{run.best}"))
