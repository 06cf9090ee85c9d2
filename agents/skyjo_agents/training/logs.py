"""Where reports go: metrics.jsonl, TensorBoard and the terminal."""

import json
import time
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from skyjo_agents import runs
from skyjo_agents.support.terminal import printable

HEADLINE = {"round_score": "score {:.1f}", "turns_per_round": "turns {:.1f}", "loss": "loss {:.3g}"}
PIPED_LINE_SECONDS = 10.0


class ProgressLine:
    def __init__(self, progress: Progress, label: str = "") -> None:
        self._progress, self._label = progress, label
        self._task = progress.add_task(f"{label}starting", total=1.0)
        self._due, self._wins = 0.0, dict[str, float]()

    def show(self, steps: int, seconds: float, spent: float, metrics: dict[str, float]) -> None:
        self._wins |= runs.evaluated(metrics, "win_rate")
        wins = [f"wins {rate:.0%} against {printable(opponent)}" for opponent, rate in self._wins.items()]
        figures = [form.format(metrics[name]) for name, form in HEADLINE.items() if name in metrics]
        line = self._label + "  ".join([f"{steps:,} steps", f"{metrics['steps_per_second']:,.0f}/s", *wins, *figures])
        self._progress.update(self._task, completed=min(spent, 1.0), description=line)
        if self._progress.disable and (seconds >= self._due or spent >= 1):
            self._progress.console.out(f"{min(spent, 1.0):4.0%}  {seconds:,.0f} s  {line}", highlight=False)
            self._due = seconds + PIPED_LINE_SECONDS


class Logs:
    def __init__(self, run: Path, steps: int, progress: Progress) -> None:
        self._metrics, self.line = run / runs.METRICS, ProgressLine(progress)
        (run / runs.TENSORBOARD).mkdir(exist_ok=True)
        self._events = run / runs.TENSORBOARD / f"events.out.tfevents.{time.time_ns()}.skyjo"
        self._write_event(Event(file_version="brain.Event:2"))
        # Tells TensorBoard to drop what a killed process logged after its last save.
        self._write_event(Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START)))

    def write(self, steps: int, seconds: float, metrics: dict[str, float]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            print(json.dumps({"steps": steps, "seconds": round(seconds, 3), **metrics}), file=file)
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._write_event(Event(step=steps, summary=Summary(value=values)))

    def _write_event(self, event: Event) -> None:
        # SummaryWriter writes on a thread of its own, where a full disk would not stop the run cleanly.
        event.wall_time = time.time()
        with self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def open_progress(show: bool) -> Progress:
    """On a terminal progress is one live bar; in a pipe, a plain line now and then."""
    console = Console(stderr=True, quiet=not show)
    line = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    columns = BarColumn(bar_width=None), TaskProgressColumn(), TimeRemainingColumn(compact=True), line
    hidden = not console.is_interactive
    return Progress(*columns, console=console, disable=hidden, refresh_per_second=2, redirect_stdout=False)
