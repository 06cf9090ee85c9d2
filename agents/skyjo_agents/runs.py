"""The names of the files in a training run's folder, and functions to read them. `training.folder` writes them."""

import json
import re
from pathlib import Path

SETTINGS = "settings.json"
METRICS = "metrics.jsonl"
STATE = "state.safetensors"
EXPERIMENT = "experiment.json"  # in the folder that holds a run for each seed
BEST = "best.safetensors"
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
ACTIONS_PER_STEP = "actions_per_step"  # in the metrics of a trainer that counts its actions

_CHECKPOINT_NAME = re.compile(r"step-([0-9]+)\.safetensors")


def checkpoint_path(run: Path, steps: int) -> Path:
    """Return the path of the run's checkpoint after this many steps."""
    return run / CHECKPOINTS / f"step-{steps:012d}.safetensors"


def checkpoints(run: Path) -> dict[int, Path]:
    """Return the paths of the run's checkpoints by their steps, oldest first."""
    matches = ((_CHECKPOINT_NAME.fullmatch(path.name), path) for path in (run / CHECKPOINTS).glob("*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def seed_run(experiment: Path, seed: int) -> Path:
    """Return the folder of one seed's run within an experiment."""
    return experiment / f"seed-{seed}"


def seed_runs(experiment: Path) -> dict[int, Path]:
    """Return the folders of an experiment's runs by seed, for the seeds that have started."""
    found = ((re.fullmatch("seed-([0-9]+)", path.name), path) for path in experiment.glob("seed-*"))
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def latest_checkpoint(run: Path) -> Path:
    """Return the path of the run's latest checkpoint, or raise ValueError if it has none."""
    found = checkpoints(run)
    if not found and (seeds := seed_runs(run)):
        raise ValueError(f"{run} holds a run for each seed: name one, such as {seeds[min(seeds)]}, or use skyjo report")
    if not found:
        raise ValueError(f"{run} is not a run's folder, or has no checkpoint yet")
    return found[max(found)]


def read_metrics(run: Path) -> list[dict[str, float]]:
    """Return the lines of the run's `metrics.jsonl` in order, each a dict with `steps`, `seconds` and other metrics.

    A half-written line is skipped.
    """
    if not (run / METRICS).is_file():
        return []
    with (run / METRICS).open("rb") as lines:
        return [report for report in map(_parse_report, lines) if report]


def evaluation_figure(opponent: str, figure: str) -> str:
    """Return the name under which a result of an evaluation during training is logged, as "eval/greedy/win_rate"."""
    return f"eval/{opponent}/{figure}"


def evaluated(report: dict[str, float], figure: str) -> dict[str, float]:
    """Return one evaluation metric, such as "win_rate", for each opponent in one line of a run's logged metrics."""
    found = ((re.fullmatch(evaluation_figure("(.+)", figure), name), value) for name, value in report.items())
    return {match[1]: value for match, value in found if match}


def _parse_report(line: bytes) -> dict[str, float] | None:
    try:
        report = json.loads(line)
    except (ValueError, RecursionError):
        return None
    whole = isinstance(report, dict) and {"steps", "seconds"} <= report.keys()
    return report if whole and all(isinstance(value, int | float) for value in report.values()) else None
