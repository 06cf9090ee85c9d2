"""An experiment: one training, repeated over seeds. Each seed is a run of its own, in a process of its own."""

import dataclasses
import os
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

import cloudpickle
from loky.backend.context import get_context

from skyjo_agents import runs
from skyjo_agents.support.files import locked, write_atomically
from skyjo_agents.support.imports import import_users
from skyjo_agents.support.process import available_cores
from skyjo_agents.support.validation import validated
from skyjo_agents.training.folder import EXPERIMENT_FORMAT, read_experiment
from skyjo_agents.training.logs import ProgressLine, open_progress
from skyjo_agents.training.loop import Result, deferred_signals, train_run
from skyjo_agents.training.rank_zero import Callback, Report, loggable, stops
from skyjo_agents.training.settings import Given, Settings, parse_settings, resumed_settings
from skyjo_env.jit import wait_for_compilers


@dataclass(frozen=True)
class Experiment:
    out: Path
    runs: dict[int, Result]
    """By seed."""
    finished: bool


def train_experiment(given: Given, objects: dict[str, Any], callback: Callback | None, progress: bool) -> Experiment:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise ValueError("torchrun trains one run: give each launch a --seed and an --out of its own, not --seeds")
    out, signals = _check(given).out, list[int]()
    wait_for_compilers()  # or each seed would compile the same
    out.mkdir(parents=True, exist_ok=True)
    with locked(out), deferred_signals(signals):
        path, settings = out / runs.EXPERIMENT, _settings(given, out)
        before = path.read_bytes() if path.exists() else None
        processes = _Processes(settings, objects, callback, signals)
        text = EXPERIMENT_FORMAT.dumps(settings.stored() | {"seeds": settings.seeds}, indent=2)
        write_atomically(path, f"{text}\n".encode())
        try:
            results = processes.run(progress)
        except Exception:
            if not processes.trained:  # settings that the seeds refuse must not stay
                _restore(path, before)
            raise
    if signals:
        if progress:
            print("Stopped and saved. To go on, add --resume to the command.", file=sys.stderr)
        signal.raise_signal(signals[0])
    finished = len(results) == len(settings.seeds) and all(result.finished for result in results.values())
    return Experiment(out, dict(sorted(results.items())), finished)


def _restore(path: Path, before: bytes | None) -> None:
    if before is None:
        path.unlink()
    else:
        write_atomically(path, before)


def _check(given: Given) -> Settings:
    settings = validated(Settings, given, "bad settings")
    if settings.out.exists() and not settings.out.is_dir():
        raise ValueError(f"{settings.out} is a file, not a folder for an experiment")
    if (settings.out / runs.SETTINGS).exists():
        raise ValueError(f"{settings.out} holds a single run, so it cannot take --seeds: choose another --out")
    if settings.seed or len(set(settings.seeds)) != len(settings.seeds):
        raise ValueError("give each seed once in --seeds, and no --seed beside them")
    return settings if (settings.out / runs.EXPERIMENT).exists() else parse_settings(given)


def _settings(given: Given, out: Path) -> Settings:
    """Those of all its runs. They are stored, since a seed may not have begun when the experiment is stopped."""
    path = out / runs.EXPERIMENT
    begun = any(runs.checkpoints(run) for run in runs.seed_runs(out).values())
    if not (begun or (given.get("resume") and path.exists())):
        for run in runs.seed_runs(out).values():
            (run / runs.SETTINGS).unlink(missing_ok=True)  # of a start that failed
        settings = parse_settings(given)
    elif not given.get("resume"):
        raise ValueError(f"{out} already holds an experiment: continue it with --resume, or choose another --out")
    else:
        stored = read_experiment(out)
        seeds = tuple(dict.fromkeys([*stored.seeds, *given.get("seeds", ())]))
        settings = dataclasses.replace(resumed_settings(stored, given), seeds=seeds)
    return settings


class _Processes:
    """As many at a time as there are cores for. Each sends its reports here, and is told whether to stop."""

    def __init__(
        self, settings: Settings, objects: dict[str, Any], callback: Callback | None, signals: list[int]
    ) -> None:
        self._settings, self._objects, self._callback, self._signals = settings, objects, callback, signals
        # Every seed gets as many cores, the last too, so that a budget in minutes buys each the same.
        shared = max(available_cores() // len(settings.seeds), 1) if settings.algo != "sb3" else None
        self._workers = settings.workers or shared
        if settings.model and settings.model not in objects:
            import_users(settings.model, "model")  # the seeds' reports refer to it
        self._results: dict[int, Result] = {}
        self._failure: BaseException | None = None
        self.trained = False

    def run(self, show: bool) -> dict[int, Result]:
        waiting, running = list(self._settings.seeds), dict[Any, tuple[int, Any, ProgressLine]]()
        at_once = max(available_cores() // (self._workers or 1), 1)
        with open_progress(show) as progress:
            try:
                while True:
                    while waiting and not self._stopping and len(running) < at_once:
                        seed = waiting.pop(0)
                        connection, process = self._start(seed)
                        running[connection] = seed, process, ProgressLine(progress, f"seed {seed}  ")
                    if not running:
                        break
                    for ready in wait(list(running)):
                        seed, process, line = running[ready]
                        if not self._answer(seed, cast(Connection, ready), line):
                            running.pop(ready)
                            process.join()
            finally:
                for connection, (_, process, _) in running.items():
                    connection.close()  # its next report then fails, which ends it
                    process.join()
        if self._failure:
            raise self._failure
        return self._results

    @property
    def _stopping(self) -> bool:
        return bool(self._signals or self._failure)

    def _start(self, seed: int) -> tuple[Connection, Any]:
        out = runs.seed_run(self._settings.out, seed)
        context = get_context("loky")  # it neither forks nor reruns the caller's script
        given = self._settings.stored() | {"out": str(out), "seed": seed, "workers": self._workers, "resume": True}
        ours, theirs = context.Pipe()
        process = context.Process(target=_train_seed, args=(cloudpickle.dumps((given, self._objects)), theirs))
        process.start()
        theirs.close()
        return ours, process

    def _answer(self, seed: int, connection: Connection, line: ProgressLine) -> bool:
        """Deal with one message, and say whether that seed goes on."""
        try:
            message = cloudpickle.loads(connection.recv_bytes())
        except (EOFError, ConnectionError):
            died = ValueError(f"the process of seed {seed} died: --resume goes on from its last save")
            message = None if self._signals else died
        if isinstance(message, Report):
            line.show(
                message.steps, message.seconds, self._settings.spent(message.steps, message.seconds), message.metrics
            )
            self.trained = True
            connection.send_bytes(cloudpickle.dumps(self._call_back(message)))
            return True
        if isinstance(message, Result):
            self._results[seed] = message
        else:
            self._failure = self._failure or message
        return False

    def _call_back(self, report: Report) -> tuple[dict[str, float], bool]:
        """The figures to log, and whether to stop."""
        try:
            answer = self._callback(report) if self._callback else None
        except Exception as error:  # raised once every seed has saved
            answer, self._failure = None, self._failure or error
        return loggable(report.metrics, answer), self._stopping or stops(answer)


def _train_seed(arguments: bytes, connection: Connection) -> None:
    def ask(report: Report) -> Any:
        connection.send_bytes(cloudpickle.dumps(report))
        metrics, answer = cloudpickle.loads(connection.recv_bytes())  # fails if the caller is gone, which ends this too
        report.metrics.update(metrics)
        return answer

    for number in signal.SIGINT, signal.SIGTERM:  # while it trains, they take effect after a save
        signal.signal(number, _end_quietly)
    try:
        given, objects = cloudpickle.loads(arguments)
        outcome: Result | BaseException = train_run(given, objects, ask, progress=False)
    except Exception as error:
        error.add_note("".join(traceback.format_exception(error)))
        outcome = error
    with suppress(OSError):
        connection.send_bytes(cloudpickle.dumps(outcome))


def _end_quietly(*_: object) -> None:
    os._exit(0)
