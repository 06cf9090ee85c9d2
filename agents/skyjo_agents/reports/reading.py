"""Reading the inputs of a report: the runs in a training's folder, other agents, or benchmarks' results."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skyjo_agents import runs
from skyjo_agents.benchmarking.results import RESULTS, Benchmark, Benchmarks, read_results
from skyjo_agents.entrants import Entrant
from skyjo_agents.loading import AgentLike, is_path, listed, read_checkpoint, split_address
from skyjo_agents.support.files import user_path
from skyjo_agents.training.folder import read_experiment, read_settings
from skyjo_env import Rules


@dataclass(frozen=True)
class TrainedRun:
    """The facts that a report needs from a run's folder."""

    seed: int
    rules: Rules
    eval_opponents: tuple[str, ...]
    metrics: list[dict[str, float]]
    finished: bool
    planned_seeds: tuple[int, ...]  # all the seeds of the run's experiment, including any that have not started
    address: str  # the name by which the user can load the run, such as my_module:Net@FOLDER


@dataclass(frozen=True)
class Seed:
    """One replicate of an experiment: the agent of one random seed, with its training run if it has one."""

    entrant: Entrant | None  # None if the run needs a model of the user's, and the user has not named that model
    run: TrainedRun | None


def read_benchmarks(groups: Iterable[tuple[str | None, Any]]) -> Benchmarks:
    """Return the benchmarks among a report's experiments, under any names that the user gave them.

    The result is empty if none is a benchmark. A mix of benchmarks and other experiments is refused.
    """
    members = [(name, member) for name, group in groups for member in listed(group)]
    found: list[tuple[Benchmark, Path | None]] = []
    for name, member in members:
        folder = _benchmarks_folder(member)
        results = read_results(folder) if folder else member
        if isinstance(results, Benchmark):
            found.append((results if name in (None, member) else replace(results, name=str(name)), folder))
    if 0 < len(found) < len(members):
        raise ValueError("report either benchmarks or other experiments; a benchmark's runs are in FOLDER/TASK")
    return _told_apart(found)


def _benchmarks_folder(member: object) -> Path | None:
    path = (split_address(member) or [member])[-1] if isinstance(member, str | os.PathLike) else None
    return user_path(path) if path and is_path(path) and (user_path(path) / RESULTS).is_file() else None


def _told_apart(found: list[tuple[Benchmark, Path | None]]) -> Benchmarks:
    """Rename benchmark results that share a name and budget, by adding their folders' names, or if need be paths."""
    labels = Counter(results.label for results, _ in found)
    last_parts = Counter((results.label, folder.name) for results, folder in found if folder)
    renamed = []
    for results, folder in found:
        if folder and labels[results.label] > 1:
            is_enough = folder.name and last_parts[results.label, folder.name] == 1
            renamed.append(replace(results, name=f"{results.name} ({folder.name if is_enough else folder})"))
        else:
            renamed.append(results)
    return Benchmarks(renamed)


def read_seeds(given: AgentLike) -> list[Seed]:
    """Return a `Seed`, which is an agent and the log of its training, for each run in the folder `given`.

    The folder holds one training run, or one for each random seed. Write "my_module:Net@FOLDER" if the runs need the
    user's model class. If `given` is an agent that is no such folder, the result is one `Seed` without a log.
    """
    address = split_address(given) if isinstance(given, str | os.PathLike) else None
    if not (address or (isinstance(given, str | os.PathLike) and is_path(given))):
        return [Seed(Entrant.of(given), None)]
    code, path = address or (None, str(given))
    folder = user_path(path)
    folders = [run for run in runs.seed_runs(folder).values() if runs.checkpoints(run)] or [folder]
    if not (folders[0] / runs.SETTINGS).is_file():
        return [Seed(Entrant.of(given), None)]
    planned = read_experiment(folder).seeds if (folder / runs.EXPERIMENT).exists() else ()
    seeds = []
    for each in folders:
        settings = read_settings(each)
        latest = read_checkpoint(each)
        run = TrainedRun(
            seed=settings.seed,
            rules=settings.rules,
            eval_opponents=tuple(settings.eval_opponents),
            metrics=runs.read_metrics(each),
            finished=settings.spent(latest.steps, latest.seconds) >= 1,
            planned_seeds=planned or (settings.seed,),
            address=latest.address(path),
        )
        playable = code or not latest.needs_model
        seeds.append(Seed(Entrant.of(f"{code}@{each}" if code else latest) if playable else None, run))
    return seeds
