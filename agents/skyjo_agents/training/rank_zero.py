"""What only rank 0 does: it keeps the clock and the logs, evaluates, and decides when all ranks save or stop."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from skyjo_agents import runs
from skyjo_agents.checkpoint import USER_TRAINER, BadWeights, Checkpoint
from skyjo_agents.loading import ChangedCode, check_probe, from_checkpoint
from skyjo_agents.models import ModelError, unchanged
from skyjo_agents.probes import take_probe
from skyjo_agents.support.process import Stopwatch
from skyjo_agents.training.array_module import module_of
from skyjo_agents.training.evaluation import Validation
from skyjo_agents.training.folder import RunFolder
from skyjo_agents.training.logs import Logs
from skyjo_agents.training.managed_run import ManagedRun, Trainer
from skyjo_agents.training.settings import TRAINERS
from skyjo_agents.training.twin import Twin, played_by
from skyjo_env.agent import checked_agent


class Diverged(ValueError):
    """Training produced NaN, infinity or runaway weights."""


def diverged(run: Path, steps: int, sign: str) -> Diverged:
    """Return the error for a run that has diverged. `sign` says how the divergence showed."""
    advice = f"{run} keeps its last good checkpoint; try a lower learning rate"
    return Diverged(f"training diverged by step {steps:,} ({sign}): {advice}")


@dataclass(frozen=True)
class Report:
    """The state of a run, as `train` passes it to the callback.

    Example:
        A callback that stops the run once the agent beats `expert`:

        >>> def beats_expert(report):
        ...     return report.metrics.get("eval/expert/win_rate", 0) > 0.5
    """

    steps: int
    """The steps so far. With an evaluation, it is rounded down to the step at which the evaluation is logged."""
    seconds: float
    """The training time so far, without start-up and evaluations."""
    metrics: dict[str, float]
    """Each figure's mean since the last report, and any new evaluation. Figures that the callback adds are logged."""
    checkpoint: Checkpoint
    """The current weights. `skyjo_agents.load` makes an agent of them."""
    seed: int
    """The run's seed, which tells the runs of an experiment apart."""


Callback = Callable[[Report], object]
"""Called with every report. Returning True stops the run, after a save; a dict of figures is logged."""


class Order(NamedTuple):
    """What rank 0 broadcasts before each iteration: the progress so far, and whether to save and to stop."""

    steps: int
    seconds: float
    save: bool
    stop: bool


class RankZero:
    """The work of process 0: it counts steps and time, logs, evaluates, and tells all processes to save or stop."""

    def __init__(
        self,
        folder: RunFolder,
        run: ManagedRun,
        trainer: Trainer,
        twin: Twin | None,
        logs: Logs,
        clock: Stopwatch,
        validation: Validation,
        callback: Callback | None,
    ) -> None:
        self._folder = folder
        self._run = run
        self._trainer = trainer
        self._twin = twin
        self._logs = logs
        self._clock = clock
        self._validation = validation
        self._callback = callback
        self._settings = folder.settings
        self._steps, self._seconds = folder.saved.steps, folder.saved.seconds
        self._reported_steps, self._reported_seconds = self._steps, self._seconds
        self._unreported: defaultdict[str, list[float]] = defaultdict(list)
        self._saved_seconds = self._seconds
        self.failure: Exception | None = None
        """An exception from an evaluation or the callback. It is raised once the run is saved."""

    def first_order(self) -> Order:
        """Return the instruction that all processes get before the first iteration.

        It always tells them to save, so that even a run that is killed in its first seconds has a checkpoint. It tells
        them to stop if the budget is already spent.
        """
        self._latest = self._checkpoint(checked=True)
        logged = {line["steps"] for line in runs.read_metrics(self._folder.path) if runs.evaluated(line, "margin")}
        for steps in self._folder.due:  # repeat an evaluation that failed before the run was resumed
            if self._settings.eval_every and steps not in logged:
                self._logs.write(steps, self._seconds, self._validation.evaluate(self._latest))
        self._folder.due = ()
        self._counted = self._clock.seconds()
        return Order(self._steps, self._seconds, save=True, stop=self._settings.spent(self._steps, self._seconds) >= 1)

    def next_order(self, iterations: list[dict[str, float]], compiling: float, interrupted: bool) -> Order:
        """Account for the iteration that just ended, and return whether all processes now save or stop, as an `Order`.

        `iterations` has each process's metrics. If it is time to, this also logs, evaluates and calls the callback.

        `compiling` is the seconds that numba took in the iteration, which do not count as training.
        """
        took = max(self._clock.seconds() - self._counted - compiling, 1e-6)
        before = self._steps
        settings = self._settings
        self._seconds += took
        self._steps += sum(int(figures.pop("steps")) for figures in iterations)
        for name, value in chain.from_iterable(figures.items() for figures in iterations):
            if math.isfinite(value):
                self._unreported[name].append(value)
            elif name == "loss":  # another figure may be NaN only because it is the mean of no samples
                raise diverged(self._folder.path, self._steps, f"loss is {value}")

        finished = settings.spent(self._steps, self._seconds) >= 1
        self._folder.due = self._validation.due(before, self._steps, finished)
        stop = interrupted or finished
        # Save now if one more iteration would make it late.
        save = stop or bool(self._folder.due) or self._seconds + took - self._saved_seconds >= settings.save_seconds
        if save or self._seconds - self._reported_seconds >= settings.report_seconds:
            self._latest = self._checkpoint(checked=True) if save else self._latest
            try:
                stop |= self._report(self._latest if save else None)
            except Exception as error:
                self.failure = error
                stop = True
            if stop and not save:
                self._latest = self._checkpoint(checked=True)
                save = True
        self._counted = self._clock.seconds()  # checks, evaluations and callbacks are not training
        return Order(self._steps, self._seconds, save, stop)

    def save(self, states: list[bytes], final: bool) -> None:
        """Save the latest checkpoint, with each process's serialised training state for resuming."""
        self._folder.opponents = self._run.identities
        self._folder.save(self._latest, states, final)
        self._saved_seconds = self._seconds

    def _report(self, checkpoint: Checkpoint | None) -> bool:
        """Evaluate if that is due, log the iterations since the last report, and return whether to stop."""
        metrics = {name: fmean(values) for name, values in self._unreported.items()}
        metrics["steps_per_second"] = (self._steps - self._reported_steps) / (self._seconds - self._reported_seconds)
        self._unreported.clear()
        self._reported_steps, self._reported_seconds = self._steps, self._seconds
        due = self._folder.due
        evaluation = dict[str, float]()
        added = dict[str, float]()
        stop = False
        try:
            if due and checkpoint:
                evaluation = self._validation.evaluate(checkpoint)
                self._folder.due = ()
            for steps in due:
                self._logs.write(steps, self._seconds, evaluation)
            if self._callback:
                checkpoint = checkpoint or self._checkpoint(checked=False)
                for steps in due or [self._steps]:
                    report = Report(steps, self._seconds, metrics | evaluation, checkpoint, self._settings.seed)
                    answer = self._callback(report)
                    added = added | loggable(report.metrics, answer)
                    stop = stop or stops(answer)
        finally:
            own = {name: value for name, value in added.items() if name not in evaluation}
            self._logs.write(self._steps, self._seconds, own | metrics)
        self._logs.show(self._steps, self._settings.spent(self._steps, self._seconds), metrics | evaluation)
        if stop and self._settings.eval_every and not due:  # the last checkpoint competes, wherever the run ends
            self._validation.evaluate(self._checkpoint(checked=True), planned=False)
        return stop

    def _checkpoint(self, checked: bool) -> Checkpoint:
        """Return a checkpoint of the current weights.

        If `checked` and a user's code is involved, also verify that the loaded checkpoint plays as the trainer does.
        """
        settings = self._settings
        module = module_of(self._trainer)
        try:
            checkpoint = self._run.checkpoint_of(self._trainer)
        except BadWeights as error:
            raise diverged(self._folder.path, self._steps, str(error)) from None
        checkpoint = dataclasses.replace(checkpoint, steps=self._steps, seconds=self._seconds, name=str(settings.out))
        if not checkpoint.needs_model and (settings.algo in TRAINERS or not checked):
            return checkpoint
        with unchanged(module):
            module.eval()
            agent = checked_agent(self._trainer.agent(), f"what {settings.algo}.agent() returns")
            probe = take_probe(agent, checkpoint.probe_rules)
        try:
            if checked:
                reloaded = from_checkpoint(played_by(self._twin, checkpoint))
                check_probe(reloaded, dataclasses.replace(checkpoint, probe=probe))
        except ChangedCode:
            if checkpoint.kind != USER_TRAINER and (probe.moves or not checkpoint.needs_model):
                raise ModelError(
                    f"the checkpoint() of {settings.algo} plays other moves than its agent(): let checkpoint() return "
                    "None, so that checkpoints play by agent() too"
                ) from None
            raise ModelError(
                f"{settings.model or settings.algo} answers otherwise once it is built anew and given its state_dict, "
                f"so the checkpoint of step {self._steps:,} would not play as it learnt: keep all that is learnt or "
                "drawn once in parameters or persistent buffers, and let its agent draw from the global generators"
            ) from None
        return dataclasses.replace(checkpoint, probe=probe) if checkpoint.needs_model else checkpoint


def stops(answer: object) -> bool:
    """Return whether a callback's answer is True, which stops the run."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def loggable(metrics: dict[str, Any], answer: object) -> dict[str, float]:
    """Return the finite numbers in a report's metrics and in the dict that the callback returned."""
    numbers = numbers_of(metrics) | numbers_of(answer)
    return {name: value for name, value in numbers.items() if math.isfinite(value) and name not in ("steps", "seconds")}


def numbers_of(figures: object) -> dict[str, float]:
    """Return the items of a dict whose values are scalars, from Python, numpy or torch, converted to floats."""
    return {
        str(name): float(value.item() if hasattr(value, "item") else value)
        for name, value in (figures.items() if isinstance(figures, Mapping) else ())
        if isinstance(value, SupportsFloat)
        and not isinstance(value, str)
        and math.prod(getattr(value, "shape", ())) == 1
    }
