"""Where reports go: metrics.jsonl, TensorBoard and the terminal."""

import json
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from skyjo_agents import runs
from skyjo_agents.support.terminal import ShowProgress

HEADLINE = {"round_score": "score {:.1f}", "turns_per_round": "turns {:.1f}", "loss": "loss {:.3g}"}


class ProgressLine:
    """Formats a run's latest figures for the progress bar. It remembers the win rates between evaluations."""

    def __init__(self) -> None:
        self._wins: dict[str, float] = {}

    def text(self, steps: int, metrics: dict[str, float]) -> str:
        """Return the progress bar's text: the steps, the speed, the latest win rates and a few of the `metrics`."""
        self._wins |= runs.evaluated(metrics, "win_rate")
        wins = [f"wins {rate:.0%} against {opponent}" for opponent, rate in self._wins.items()]
        figures = [form.format(metrics[name]) for name, form in HEADLINE.items() if name in metrics]
        return "  ".join([f"{steps:,} steps", f"{metrics['steps_per_second']:,.0f}/s", *wins, *figures])


class Logs:
    """Writes a run's figures to metrics.jsonl and TensorBoard, and shows them on the progress bar."""

    def __init__(self, run: Path, steps: int, show: ShowProgress) -> None:
        self._metrics = run / runs.METRICS
        self._line = ProgressLine()
        self._show = show
        (run / runs.TENSORBOARD).mkdir(exist_ok=True)
        self._events = run / runs.TENSORBOARD / f"events.out.tfevents.{time.time_ns()}.skyjo"
        self._write_event(Event(file_version="brain.Event:2"))
        # Tells TensorBoard to drop what a killed process logged after its last save.
        self._write_event(Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START)))

    def write(self, steps: int, seconds: float, metrics: dict[str, float]) -> None:
        """Append one line to metrics.jsonl, and the same figures to TensorBoard."""
        with self._metrics.open("a", encoding="utf-8") as file:
            print(json.dumps({"steps": steps, "seconds": round(seconds, 3), **metrics}), file=file)
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._write_event(Event(step=steps, summary=Summary(value=values)))

    def show(self, steps: int, spent: float, metrics: dict[str, float]) -> None:
        """Update the progress bar. `spent` is the share of the budget that is used up."""
        self._show(spent, self._line.text(steps, metrics))

    def _write_event(self, event: Event) -> None:
        # SummaryWriter writes on a thread of its own, where a full disk would not stop the run cleanly.
        event.wall_time = time.time()
        with self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
