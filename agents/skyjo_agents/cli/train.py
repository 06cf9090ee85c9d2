"""The command `skyjo train`."""

import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.cli.options import typed_flags
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.terminal import printable
from skyjo_agents.training.settings import TRAINERS, Settings, given_settings, read_config


def train_command(tokens: Sequence[str]) -> Callable[..., None]:
    """Return the function that implements `skyjo train`, with flags that depend on the command line's `tokens`.

    A trainer's own flags, such as those that start with `--ppo.`, are added only if the tokens use them or ask for
    help, since importing a trainer takes seconds.
    """
    shows_all = {"--help", "-h"} & set(tokens) and find_spec("torch")  # without torch, help omits the trainers
    tables = {
        algo: import_object(address).Settings
        for algo, address in TRAINERS.items()
        if shows_all or any(token.startswith(f"--{algo}.") for token in tokens)
    }
    flags_type = typed_flags(Settings, "The run", dict.fromkeys(TRAINERS) | tables)

    def train(
        *,
        flags: Annotated[flags_type | None, Parameter(name="*")] = None,  # type: ignore[valid-type]
        config: Annotated[Path | None, Parameter(group="The run", help="A TOML file of settings. Flags win.")] = None,
    ) -> None:
        """Train an agent, and save it in a run's folder."""
        _train(given_settings(read_config(config) if config else {}, flags or {}))

    return train


def _train(given: dict[str, Any]) -> None:
    if "out" not in given:
        raise ValueError("name the run's folder with --out")
    result = skyjo_agents.train(given)
    if os.environ.get("RANK", "0") != "0":
        return
    for run in result.runs.values() if hasattr(result, "runs") else [result]:
        print(printable(f"Trained for {run.steps:,} steps in {run.seconds:,.0f} s. Latest checkpoint: {run.agent}"))
        if run.best:
            print(printable(f"Best while training: {run.agent.removesuffix(str(run.checkpoint))}{run.best}"))
