"""An experiment's runs, as they lie on disk."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skyjo_agents import runs
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import read_checkpoint, split_address
from skyjo_agents.support.files import user_path
from skyjo_agents.support.imports import import_users
from skyjo_agents.training.folder import read_experiment, read_settings
from skyjo_agents.training.settings import Settings


@dataclass(frozen=True)
class Run:
    settings: Settings
    checkpoint: Checkpoint  # the latest
    reports: list[dict[str, float]]
    planned_seeds: tuple[int, ...]  # of its experiment, begun or not

    @property
    def finished(self) -> bool:
        return self.settings.spent(self.checkpoint.steps, self.checkpoint.seconds) >= 1

    @property
    def playable(self) -> bool:
        return not self.checkpoint.needs_model or self.checkpoint.model is not None

    def evaluations(self, opponent: str) -> dict[int, dict[str, float]]:
        """By steps, each with its figures' plain names."""
        prefix = runs.evaluation_figure(opponent, "")
        return {
            int(report["steps"]): {name.removeprefix(prefix): value for name, value in report.items()}
            for report in self.reports
            if f"{prefix}win_rate" in report
        }

    @property
    def opponents(self) -> list[str]:
        return list(dict.fromkeys(name for report in self.reports for name in runs.evaluated(report, "win_rate")))


def read_runs(name: str | os.PathLike[str]) -> list[Run]:
    """Of the folder of one training, with one seed or many. For a user's model, it may be "my_module:Net@FOLDER"."""
    address = split_address(name)
    folder, model = user_path(address[1] if address else name), address and import_users(address[0], "model")
    folders = [run for run in runs.seed_runs(folder).values() if runs.checkpoints(run)] or [folder]
    if not (folders[0] / runs.SETTINGS).is_file():
        raise ValueError(f"{os.fspath(name)} holds no run: name the --out of a training")
    planned = read_experiment(folder).seeds if (folder / runs.EXPERIMENT).exists() else ()
    return [_read(run, model, planned) for run in folders]


def _read(folder: Path, model: Any, planned: tuple[int, ...]) -> Run:
    settings, checkpoint = read_settings(folder), read_checkpoint(folder).with_model(model)
    return Run(settings, checkpoint, runs.read_metrics(folder), planned or (settings.seed,))
