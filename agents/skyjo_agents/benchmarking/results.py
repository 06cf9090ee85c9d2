"""A benchmark's results, their file, and their tables beside the reference results."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skyjo_agents.arena.statistics import Interval
from skyjo_agents.arena.wording import percent_range, points_range
from skyjo_agents.benchmarking.tasks import BUDGETS, TASKS, Budget, TaskName
from skyjo_agents.support.files import Format, read_text
from skyjo_agents.support.tables import Tabulated, TextTable
from skyjo_agents.support.validation import validated

FORMAT = Format("Skyjo benchmark", version=1)
RESULTS = "benchmark.json"  # in a benchmark's folder
REFERENCE = Path(__file__).with_name("reference-v1.jsonl")

Method = Literal["agent", "plays", "looks ahead", "other"]
HEADINGS: dict[Method, str] = {
    "agent": "Agents",
    "plays": "Only playing",
    "looks ahead": "Looking ahead",
    "other": "Other trainers",
}
LEGEND = (
    "Matches won against perfect in mini, and else against champion-v2, with the luck taken out. Intervals are at 95%, "
    "and a trainer's include the spread between its seeds. A star marks yours."
)


@dataclass(frozen=True)
class Figure:
    """A result against one opponent. Intervals are at 95%."""

    opponent: str
    matches: int
    win_rate: float
    win_rate_ci: Interval
    margin: float
    margin_ci: Interval


@dataclass(frozen=True)
class SeedScore:
    """The result of one training run."""

    seed: int
    actions: int
    figures: tuple[Figure, ...]
    curve: tuple[tuple[int, float], ...]
    """Actions, and the raw win rate at that point against the task's last opponent."""


@dataclass(frozen=True)
class Score:
    """The result in one task."""

    task: TaskName
    figures: tuple[Figure, ...] = ()
    """The headline first; for a trainer, the means over its seeds."""
    seeds: tuple[SeedScore, ...] = ()
    cannot_play: str | None = None
    """Why there are no figures."""
    steps_as_actions: bool = False
    """Whether the trainer counted no actions, so that its steps were taken for them."""


@dataclass(frozen=True, kw_only=True)
class Benchmark(Tabulated):
    """The results of an agent, or of a trainer at one budget."""

    benchmark: Literal["skyjo-benchmark-v1"] = "skyjo-benchmark-v1"
    release: str
    name: str
    method: Method
    budget: Budget | None = None
    settings: dict[str, Any]
    """A trainer's; for an agent, its version."""
    scores: tuple[Score, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name}, {self.budget}" if self.budget else self.name

    def score(self, task: str) -> Score | None:
        return next((each for each in self.scores if each.task == task), None)

    def with_score(self, score: Score) -> "Benchmark":
        by_task = {each.task: each for each in (*self.scores, score)}
        return dataclasses.replace(
            self, scores=tuple(by_task[task.name] for task in TASKS.values() if task.name in by_task)
        )

    def notes(self) -> Iterator[str]:
        yield from (f"{score.task} is not scored: {score.cannot_play}" for score in self.scores if score.cannot_play)
        if any(score.steps_as_actions for score in self.scores):
            yield 'Its iterate returns no "actions", so this holds only if each of its steps is one.'
        if self.method == "other":
            yield "A trainer that starts from nothing is listed with its kind, if its class declares looks_ahead."

    def dumps(self) -> str:
        return FORMAT.dumps(dataclasses.asdict(self)) + "\n"

    def parts(self) -> Iterator[str | TextTable]:
        return Benchmarks([self]).parts()


class Benchmarks(Tabulated, tuple[Benchmark, ...]):
    """A tuple of results, which shows beside the reference results."""

    def parts(self) -> Iterator[str | TextTable]:
        for own in self:
            trained = f", trained for {BUDGETS[own.budget]:,} actions" if own.budget else ""
            yield f"{own.benchmark}: {own.name}{trained}"
            if rows := [_cells(score, figure) for score in own.scores for figure in score.figures]:
                yield TextTable(["task", "against", "matches", "wins", "margin"], rows)
            yield from own.notes()
            yield ""
        yield "The headline figures, beside the reference results:"
        yield from headline_tables(self.references(), self)
        yield LEGEND

    def references(self) -> list[Benchmark]:
        """The agents, and the trainers at the same budgets; beside agents alone, at the large one."""
        budgets = {each.budget for each in self if each.budget} or {"large"}
        return [each for each in reference() if each.budget in (None, *budgets)]


def _cells(score: Score, figure: Figure) -> list[str]:
    wins, margin = percent_range(figure.win_rate, figure.win_rate_ci), points_range(figure.margin, figure.margin_ci)
    return [score.task, figure.opponent, f"{figure.matches:,}", wins, margin]


def headline_tables(known: Sequence[Benchmark], own: Sequence[Benchmark] = ()) -> Iterator[TextTable]:
    """A table for each method."""
    named = [(each.label, each) for each in known] + [(f"* {each.label}", each) for each in own]
    for method, heading in HEADINGS.items():
        if rows := [
            [name, *(_wins(each.score(task)) for task in TASKS)] for name, each in named if each.method == method
        ]:
            yield TextTable([heading, *TASKS], rows)


def _wins(score: Score | None) -> str:
    if not (score and score.figures):
        return "cannot play" if score else "-"
    return percent_range(score.figures[0].win_rate, score.figures[0].win_rate_ci)


@functools.cache
def reference() -> tuple[Benchmark, ...]:
    """The shipped results, with each seed's figures and curve."""
    return tuple(_parsed(line, REFERENCE) for line in REFERENCE.read_text(encoding="utf-8").splitlines())


def read_results(folder: Path) -> Benchmark:
    return _parsed(read_text(folder / RESULTS), folder / RESULTS)


def _parsed(text: str, path: Path) -> Benchmark:
    return validated(Benchmark, FORMAT.loads(text, path), f"{path} is damaged")
