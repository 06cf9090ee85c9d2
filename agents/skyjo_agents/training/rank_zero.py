"""Rank 0's part: it keeps the clock and the logs, evaluates, and decides when all save or stop."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, SupportsFloat

import numpy as np

from skyjo_agents.checkpoint import BadWeights, Checkpoint
from skyjo_agents.support.process import Stopwatch
from skyjo_agents.training.evaluation import Validation, merit
from skyjo_agents.training.folder import RunFolder
from skyjo_agents.training.logs import Logs
from skyjo_agents.training.trainer import Iteration, Trainer


class Diverged(ValueError):
    """Training produced NaN, infinity or runaway weights."""


def diverged(run: Path, steps: int, sign: str) -> Diverged:
    advice = f"{run} keeps its last good checkpoint; try a lower learning rate"
    return Diverged(f"training diverged by step {steps:,} ({sign}): {advice}")


@dataclass(frozen=True)
class Report:
    """What a callback is told."""

    steps: int
    seconds: float
    metrics: dict[str, float]
    """Means since the last report, and any evaluation since. Figures that the callback adds are logged too."""
    checkpoint: Checkpoint
    """The agent at this moment: `skyjo_agents.load` plays it."""
    seed: int


Callback = Callable[[Report], object]
"""Called with every report. Returning True stops the run, after a save; a dict of figures is logged."""


@dataclass(frozen=True)
class Order:
    """What every rank does next."""

    steps: int
    seconds: float
    save: bool
    stop: bool


class RankZero:
    def __init__(
        self,
        folder: RunFolder,
        trainer: Trainer,
        model: Any,
        logs: Logs,
        clock: Stopwatch,
        validation: Validation,
        callback: Callback | None,
    ) -> None:
        self._folder, self._trainer, self._model, self._logs = folder, trainer, model, logs
        self._clock, self._validation, self._callback = clock, validation, callback
        self._settings = folder.settings
        self._steps, self._seconds = folder.saved.steps, folder.saved.seconds
        self._reported_steps, self._reported_seconds = self._steps, self._seconds
        self._unreported: defaultdict[str, list[float]] = defaultdict(list)
        self._saved_seconds = self._seconds
        self._counted = clock.seconds()

    def first_order(self) -> Order:
        """Saves at once, so that even a run killed in its first seconds has a checkpoint."""
        return Order(self._steps, self._seconds, save=True, stop=self._settings.spent(self._steps, self._seconds) >= 1)

    def next_order(self, iterations: list[Iteration], interrupted: bool) -> Order:
        """Account for one iteration of every rank."""
        took, before = self._clock.seconds() - self._counted, self._steps
        self._seconds += took
        self._steps += sum(iteration.steps for iteration in iterations)
        for iteration in iterations:
            for name, value in iteration.metrics.items():
                if not math.isfinite(value):
                    raise diverged(self._folder.path, self._steps, f"{name} is {value}")
                self._unreported[name].append(value)

        settings, evaluation = self._settings, self._evaluate(self._validation.due(before, self._steps))
        stop = interrupted or settings.spent(self._steps, self._seconds) >= 1
        # Save now if one more iteration would make it late.
        save = stop or bool(evaluation) or self._seconds + took - self._saved_seconds >= settings.save_seconds
        if (save or self._seconds - self._reported_seconds >= settings.report_seconds) and self._report(evaluation):
            save = stop = True
        self._counted = self._clock.seconds()  # evaluations and callbacks are not training
        return Order(self._steps, self._seconds, save, stop)

    def save(self, states: list[bytes], final: bool) -> None:
        self._folder.save(self._checkpoint(), states, final)
        self._saved_seconds = self._seconds

    def _evaluate(self, due: range) -> dict[str, float]:
        if not due:
            return {}
        checkpoint = self._checkpoint()
        figures = self._validation.figures(checkpoint)
        self._logs.write(due[-1], self._seconds, figures)  # at the steps that it was due at, for every seed alike
        self._folder.offer_best(checkpoint, merit(figures))
        return figures

    def _report(self, evaluation: dict[str, float]) -> bool:
        """Log the iterations since the last report; whether the callback wants to stop."""
        metrics = {name: fmean(values) for name, values in self._unreported.items()}
        metrics["steps_per_second"] = (self._steps - self._reported_steps) / (self._seconds - self._reported_seconds)
        self._unreported.clear()
        self._reported_steps, self._reported_seconds = self._steps, self._seconds
        told, answer = metrics | evaluation, None
        try:
            if self._callback:
                answer = self._callback(
                    Report(self._steps, self._seconds, told, self._checkpoint(), self._settings.seed)
                )
        finally:
            own = loggable(told, answer)
            metrics = {name: value for name, value in own.items() if name not in evaluation} | metrics
            self._logs.write(self._steps, self._seconds, metrics)
        self._logs.line.show(self._steps, self._seconds, self._settings.spent(self._steps, self._seconds), told)
        return stops(answer)

    def _checkpoint(self) -> Checkpoint:
        try:
            checkpoint = self._trainer.checkpoint()
        except BadWeights as error:
            raise diverged(self._folder.path, self._steps, str(error)) from None
        return dataclasses.replace(checkpoint, steps=self._steps, seconds=self._seconds, model=self._model)


def stops(answer: object) -> bool:
    return isinstance(answer, bool | np.bool_) and bool(answer)


def loggable(metrics: dict[str, Any], answer: object) -> dict[str, float]:
    """What a log can hold of the metrics that a callback was given, and of a dict that it returned."""
    values = metrics | (dict(answer) if isinstance(answer, Mapping) else {})
    numbers = {
        str(name): float(value)
        for name, value in values.items()
        if isinstance(value, SupportsFloat)
        and not isinstance(value, str)
        and math.prod(getattr(value, "shape", ())) == 1
    }
    return {name: value for name, value in numbers.items() if math.isfinite(value) and name not in ("steps", "seconds")}
