"""A benchmark's results, their file, and the reference results."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from skyjo_agents.arena.statistics import Estimate, Interval
from skyjo_agents.benchmarking.standings import Difference, Method, Standings
from skyjo_agents.benchmarking.tasks import MOST_SEEDS, TASKS, Budget, TaskName
from skyjo_agents.support.files import Format, read_text, write_atomically
from skyjo_agents.support.tables import Tabulated, TextTable
from skyjo_agents.support.validation import validated

FORMAT = Format("Skyjo benchmark", version=2)
RESULTS = "benchmark.json"  # in a benchmark's folder
REFERENCE = Path(__file__).with_name("reference-v1.jsonl")


@dataclass(frozen=True)
class Figure:
    """A result against one opponent. It is luck-adjusted, unless the opponent is `expert`."""

    opponent: str
    matches: int
    """How many matches were played, by all seeds together."""
    win_rate: float
    """The share of matches won."""
    win_rate_ci: Interval
    """Its 95% interval. For the mean over a trainer's seeds, a t-interval over the seeds."""
    margin: float
    """The opponents' mean score less the agent's, in points a round."""
    margin_ci: Interval
    """Its 95% interval, of the same kind."""

    @property
    def wins(self) -> Estimate:
        """The win rate and its interval, as a pair."""
        return Estimate(self.win_rate, self.win_rate_ci)


@dataclass(frozen=True)
class SeedScore:
    """The result of one training run."""

    seed: int
    actions: int
    """How many actions the learner took, which may pass the budget by a tenth."""
    figures: tuple[Figure, ...]
    """Of its last checkpoint, in the order of `Score.figures`."""
    curve: tuple[tuple[int, float], ...]
    """The learning curve: actions, and the raw win rate at that point against the task's headline opponent."""


@dataclass(frozen=True)
class Score:
    """The result in one task."""

    task: TaskName
    figures: tuple[Figure, ...] = ()
    """Against `perfect` in `mini`, and otherwise against `champion-v2` and then `expert`. For a trainer, the means."""
    seeds: tuple[SeedScore, ...] = ()
    """A trainer's runs."""
    cannot_play: str | None = None
    """Why there are no figures."""
    steps_as_actions: bool = False
    """Whether the trainer counted no actions, so that its steps were taken for them."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The `algo_args` and the `observation` that the trainer chose for this task, where they were left to it."""

    def __post_init__(self) -> None:
        wanted = [] if self.cannot_play else [each.name for each in TASKS[self.task].opponents]
        for figures in self.figures, *(seed.figures for seed in self.seeds):
            if [figure.opponent for figure in figures] != wanted:
                raise ValueError(f"the figures of task {self.task} are not those against its opponents")

    @property
    def headline(self) -> Figure | None:
        """The figure to cite first: against `perfect` in `mini`, and otherwise against `expert`."""
        return self.figures[-1] if self.figures else None


@dataclass(frozen=True, kw_only=True)
class Benchmark(Tabulated):
    """The results of an agent, or of a trainer at one budget. It prints beside the reference results."""

    benchmark: Literal["skyjo-benchmark-v1"] = "skyjo-benchmark-v1"
    release: str
    """The release of skyjo-rl that began it."""
    name: str
    method: Method
    """Its kind: "agent"; for a trainer "plays" (model-free), "looks ahead" (planning with the rules) or "other"."""
    budget: Budget | None = None
    """None for an agent."""
    num_seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS)] | None = None
    """How many seeds each task has once the benchmark is finished. None for an agent."""
    tasks: tuple[TaskName, ...] = ()
    """The tasks that have a score once the benchmark is finished."""
    settings: dict[str, Any]
    """An agent's `version`. A trainer's `algo`, `algo_args` with their defaults, `model`, `model_args` and
    `observation`; an argument that the trainer chooses for each task is None here, and is in `Score.chosen`."""
    settings_version: PositiveInt | None = None
    """The version of the experiment format in which a trainer's `settings` were written."""
    scores: tuple[Score, ...] = ()
    cpu_seconds: NonNegativeFloat | None = None
    """Of a reference result: the processor time of all its training and scoring."""
    tuning: str | None = None
    """Of a reference result: how its settings were found."""

    def __post_init__(self) -> None:
        if any((each is None) != (self.method == "agent") for each in (self.budget, self.num_seeds)):
            raise ValueError("a trainer has a budget and a number of seeds, and an agent has neither")

    @property
    def label(self) -> str:
        """The name, and a trainer's budget."""
        return f"{self.name}, {self.budget}" if self.budget else self.name

    @property
    def finished(self) -> bool:
        """Whether each of its `tasks` has a score, over all its seeds."""
        return all(map(self.has_finished, self.tasks))

    def has_finished(self, task: str) -> bool:
        """Return whether the task of that name has a score, over all the seeds."""
        score = self.score(task)
        return score is not None and len(score.seeds) >= (self.num_seeds or 0)

    def score(self, task: str) -> Score | None:
        """Return the score in the task of that name, or None if it has none."""
        return next((each for each in self.scores if each.task == task), None)

    def with_score(self, score: Score) -> "Benchmark":
        """Return these results with that score, in place of any earlier one in its task."""
        by_task = {each.task: each for each in (*self.scores, score)}
        scores = tuple(by_task[task.name] for task in TASKS.values() if task.name in by_task)
        return dataclasses.replace(self, scores=scores)

    def dumps(self) -> str:
        """Return the line that a benchmark's folder, or the file of reference results, holds."""
        return FORMAT.dumps(dataclasses.asdict(self)) + "\n"

    def parts(self) -> Iterator[str | TextTable]:
        return Benchmarks([self]).parts()


class Benchmarks(Tabulated, tuple[Benchmark, ...]):
    """A tuple of results, which prints beside the reference results."""

    def references(self) -> list[Benchmark]:
        """Return the reference agents, and the reference trainers at the same budgets; for agents, at the large one."""
        budgets = {each.budget for each in self if each.budget} or {"large"}
        return [each for each in reference() if each.budget in (None, *budgets)]

    def differences(self) -> list[Difference]:
        """Compare the headline win rates in each task.

        Returns:
            Each result against the best reference of its kind and budget, and then each pair of these results.
        """
        return self.standings().differences()

    def standings(self) -> Standings:
        """Return these results together with their references, as every table shows them."""
        return Standings(self, self.references())

    def parts(self) -> Iterator[str | TextTable]:
        return self.standings().parts()


@functools.cache
def reference() -> tuple[Benchmark, ...]:
    """Return the reference results that ship with the package.

    Returns:
        A result for each agent, and for each trainer at each of its budgets, with every seed's figures and curve.
    """
    return read_lines(REFERENCE)


def read_lines(path: Path) -> tuple[Benchmark, ...]:
    """Return the results in a file that has one on each line."""
    return tuple(parsed(line, path) for line in path.read_text(encoding="utf-8").splitlines())


def read_results(folder: Path) -> Benchmark:
    """Return the results in a benchmark's folder."""
    return parsed(read_text(folder / RESULTS), folder / RESULTS)


def write_results(results: Benchmark, folder: Path) -> None:
    write_atomically(folder / RESULTS, results.dumps().encode())


def parsed(text: str, path: Path) -> Benchmark:
    """Return the results in a text of any version, which was read from that path."""
    content = FORMAT.loads(text, path)
    is_version_1 = json.loads(text)["version"] == 1
    if is_version_1 and content.get("budget"):
        content |= {"num_seeds": 3, "settings_version": 3}
    results = validated(Benchmark, content, f"{path} is damaged")
    if not is_version_1:
        return results
    # Version 1 did not list its tasks. One that was begun and not scored has left a folder.
    tasks = [task.name for task in TASKS.values() if results.score(task.name) or (path.parent / task.name).is_dir()]
    return dataclasses.replace(results, tasks=tuple(tasks or (task.name for task in TASKS.values())))
