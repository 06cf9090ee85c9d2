"""The leading process's part: it keeps the clock and the logs, and decides when all save or stop."""

import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from skyjo_agents.checkpoint import BadWeights, Checkpoint
from skyjo_agents.training.folder import RunFolder
from skyjo_agents.training.logs import Logs
from skyjo_agents.training.trainer import Iteration, Trainer


class Diverged(ValueError):
    """Training produced NaN, infinity or runaway weights."""


@dataclass(frozen=True)
class Report:
    """What a callback is told."""

    steps: int
    seconds: float
    metrics: dict[str, float]
    """Means since the last report, as in metrics.jsonl."""
    checkpoint: Checkpoint
    """The agent at this moment: `skyjo_agents.load` plays it."""


Callback = Callable[[Report], object]
"""Called with every report. Returning True stops the run, after a save."""


@dataclass(frozen=True)
class Order:
    """What every process does next."""

    steps: int
    seconds: float
    save: bool
    stop: bool


class Leader:
    def __init__(self, folder: RunFolder, trainer: Trainer, logs: Logs, callback: Callback | None) -> None:
        self._folder, self._trainer, self._logs, self._callback = folder, trainer, logs, callback
        self._settings = folder.settings
        self._steps, self._seconds = folder.saved.steps, folder.saved.seconds
        self._reported_steps, self._reported_seconds = self._steps, self._seconds
        self._unreported: defaultdict[str, list[float]] = defaultdict(list)
        self._saved_seconds = self._seconds
        self._clock = time.perf_counter()

    def first_order(self) -> Order:
        """Saves at once, so that even a run killed in its first seconds has a checkpoint."""
        return Order(self._steps, self._seconds, save=True, stop=self._settings.spent(self._steps, self._seconds) >= 1)

    def next_order(self, iterations: list[Iteration], interrupted: bool) -> Order:
        """Account for one iteration of every process."""
        took = time.perf_counter() - self._clock
        self._seconds += took
        self._steps += sum(iteration.steps for iteration in iterations)
        for iteration in iterations:
            for name, value in iteration.metrics.items():
                if not math.isfinite(value):
                    raise self._diverged(f"{name} is {value}")
                self._unreported[name].append(value)

        settings = self._settings
        stop = interrupted or settings.spent(self._steps, self._seconds) >= 1
        # Save now if one more iteration would make it late.
        save = stop or self._seconds + took - self._saved_seconds >= settings.save_seconds
        if (save or self._seconds - self._reported_seconds >= settings.report_seconds) and self._report():
            save = stop = True
        self._clock = time.perf_counter()  # a callback's time is not training
        return Order(self._steps, self._seconds, save, stop)

    def save(self, states: list[bytes]) -> None:
        self._folder.save(self._checkpoint(), states)
        self._saved_seconds = self._seconds

    def _report(self) -> bool:
        """Log the iterations since the last report; whether the callback wants to stop."""
        metrics = {name: fmean(values) for name, values in self._unreported.items()}
        metrics["steps_per_second"] = (self._steps - self._reported_steps) / (self._seconds - self._reported_seconds)
        self._logs.write(self._steps, self._seconds, self._settings.spent(self._steps, self._seconds), metrics)
        self._unreported.clear()
        self._reported_steps, self._reported_seconds = self._steps, self._seconds
        return bool(self._callback and self._callback(Report(self._steps, self._seconds, metrics, self._checkpoint())))

    def _checkpoint(self) -> Checkpoint:
        try:
            return dataclasses.replace(self._trainer.checkpoint(), steps=self._steps, seconds=self._seconds)
        except BadWeights as error:
            raise self._diverged(str(error)) from None

    def _diverged(self, sign: str) -> Diverged:
        return Diverged(
            f"training diverged by step {self._steps:,} ({sign}): {self._folder.path} keeps its last good "
            "checkpoint; try a lower learning rate"
        )
