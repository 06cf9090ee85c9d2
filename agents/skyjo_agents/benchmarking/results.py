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
    """A benchmark's win rate and margin in points against one opponent, with their 95% intervals.

    Both are luck-adjusted: the luck of the cards is subtracted as a control variate. Against the bot `expert`, both are
    raw.
    """

    opponent: str
    """The name of the agent in the other seats."""
    matches: int
    """How many matches were played, by all seeds together."""
    win_rate: float
    """The share of matches won, from 0 to 1."""
    win_rate_ci: Interval
    """The 95% interval of `win_rate`. For the mean over a trainer's seeds, it is a t-interval over the seeds."""
    margin: float
    """The opponents' mean score less the agent's, in points a round."""
    margin_ci: Interval
    """The 95% interval of `margin`, of the same kind as `win_rate_ci`."""

    @property
    def wins(self) -> Estimate:
        """The win rate and its interval, as a pair."""
        return Estimate(self.win_rate, self.win_rate_ci)


@dataclass(frozen=True)
class SeedScore:
    """The result of one training run in one task."""

    seed: int
    """The run's training seed, from 1."""
    actions: int
    """How many actions the learner took, which may exceed the budget by a tenth."""
    figures: tuple[Figure, ...]
    """The results of the run's last checkpoint, against the opponents in the order of `Score.figures`."""
    curve: tuple[tuple[int, float], ...]
    """The learning curve, as pairs of the actions so far and the raw win rate against the task's main opponent."""


@dataclass(frozen=True)
class Score:
    """The result of an agent or a trainer in one task."""

    task: TaskName
    """"mini", "two" or "four"."""
    figures: tuple[Figure, ...] = ()
    """The result against each opponent; for a trainer, the mean over its seeds.

    The opponent in `mini` is `perfect`. In the other tasks they are `champion-v2` and then `expert`.
    """
    seeds: tuple[SeedScore, ...] = ()
    """The result of each of a trainer's runs. It is empty for an agent."""
    cannot_play: str | None = None
    """If the agent refuses the task's rules, its reason. `figures` is then empty."""
    steps_as_actions: bool = False
    """Whether the trainer reported no "actions", so that its steps were counted against the budget instead."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The `algo_args` and the `observation` that the user left open, as the trainer set them for this task."""

    def __post_init__(self) -> None:
        wanted = [] if self.cannot_play else [each.name for each in TASKS[self.task].opponents]
        for figures in self.figures, *(seed.figures for seed in self.seeds):
            if [figure.opponent for figure in figures] != wanted:
                raise ValueError(f"the figures of task {self.task} are not those against its opponents")

    @property
    def headline(self) -> Figure | None:
        """The win rate and margin to cite first: against `perfect` in `mini`, and otherwise against `expert`."""
        return self.figures[-1] if self.figures else None


@dataclass(frozen=True, kw_only=True)
class Benchmark(Tabulated):
    """The results of an agent, or of a trainer at one budget, as `benchmark` returns them.

    Printing it shows them in a table beside the reference results.
    """

    benchmark: Literal["skyjo-benchmark-v1"] = "skyjo-benchmark-v1"
    """The name and version of the benchmark, to cite with the results."""
    release: str
    """The release of skyjo-rl with which the benchmark was started."""
    name: str
    """The name of the agent, or of the trainer and any model."""
    method: Method
    """The kind of method: "agent", or for a trainer "plays" (model-free), "looks ahead" (planning) or "other"."""
    budget: Budget | None = None
    """A trainer's budget: "small", "large" or "full". None for an agent."""
    num_seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS)] | None = None
    """How many seeds each task has once the benchmark is finished. None for an agent."""
    tasks: tuple[TaskName, ...] = ()
    """The tasks that have a score once the benchmark is finished."""
    settings: dict[str, Any]
    """An agent's `version`, or a trainer's `algo`, `algo_args`, `model`, `model_args` and `observation`.

    `algo_args` includes the defaults. An argument that the trainer chooses for each task is None here, and its value is
    in `Score.chosen`.
    """
    settings_version: PositiveInt | None = None
    """The version of the experiment format in which a trainer's `settings` were written."""
    scores: tuple[Score, ...] = ()
    """The result in each task that has been scored."""
    cpu_seconds: NonNegativeFloat | None = None
    """For a reference result, the processor time of all its training and scoring, in seconds."""
    tuning: str | None = None
    """For a reference result, how its settings were tuned."""

    def __post_init__(self) -> None:
        if any((each is None) != (self.method == "agent") for each in (self.budget, self.num_seeds)):
            raise ValueError("a trainer has a budget and a number of seeds, and an agent has neither")

    @property
    def label(self) -> str:
        """The name, followed for a trainer by its budget, as in "ppo, small"."""
        return f"{self.name}, {self.budget}" if self.budget else self.name

    @property
    def finished(self) -> bool:
        """Whether every task in `tasks` has been scored, and for a trainer, with all `num_seeds` training seeds."""
        return all(map(self.has_finished, self.tasks))

    def has_finished(self, task: str) -> bool:
        """Return whether the named task has been scored, and for a trainer, with all `num_seeds` training seeds."""
        score = self.score(task)
        return score is not None and len(score.seeds) >= (self.num_seeds or 0)

    def score(self, task: str) -> Score | None:
        """Return the result in one task.

        Args:
            task: "mini", "two" or "four".

        Returns:
            The task's `Score`, or None if the task has not been scored.
        """
        return next((each for each in self.scores if each.task == task), None)

    def with_score(self, score: Score) -> "Benchmark":
        """Return a copy of these results with the score added, in place of any earlier score in its task.

        :meta private:
        """
        by_task = {each.task: each for each in (*self.scores, score)}
        scores = tuple(by_task[task.name] for task in TASKS.values() if task.name in by_task)
        return dataclasses.replace(self, scores=scores)

    def dumps(self) -> str:
        """Return the results as one line of JSON, as `benchmark.json` and the file of reference results store them.

        :meta private:
        """
        return FORMAT.dumps(dataclasses.asdict(self)) + "\n"

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and the lines of text that printing shows.

        :meta private:
        """
        return Benchmarks([self]).parts()


class Benchmarks(Tabulated, tuple[Benchmark, ...]):
    """A tuple of `Benchmark` results, as `report` returns it. It prints beside the reference results."""

    def references(self) -> list[Benchmark]:
        """Return the package's reference results that these results are compared with.

        Those are the results of every fixed agent, and of every trainer at a training budget that occurs in these
        results. If these results include no trainer, the budget "large" is used.
        """
        budgets = {each.budget for each in self if each.budget} or {"large"}
        return [each for each in reference() if each.budget in (None, *budgets)]

    def differences(self) -> list[Difference]:
        """Compare the win rates against each task's main opponent: `perfect` in `mini`, and otherwise `expert`.

        Returns:
            The `Difference` between each result and the best reference of its kind and budget, and then between each
            pair of these results.
        """
        return self.standings().differences()

    def standings(self) -> Standings:
        """Return these results together with the published reference results, from which every table is made."""
        return Standings(self, self.references())

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and the lines of text that printing shows.

        :meta private:
        """
        return self.standings().parts()


@functools.cache
def reference() -> tuple[Benchmark, ...]:
    """Return the reference results that ship with the package.

    Returns:
        A result for each agent, and for each trainer at each of its budgets, with every seed's figures and curve.

    Example:
        >>> from skyjo_agents.benchmarking import reference
        >>> expert = next(results for results in reference() if results.name == "expert")
        >>> round(expert.score("two").headline.win_rate, 1)  # against itself
        0.5
    """
    return read_lines(REFERENCE)


def read_lines(path: Path) -> tuple[Benchmark, ...]:
    """Return the results in a file that has one on each line."""
    return tuple(parsed(line, path) for line in path.read_text(encoding="utf-8").splitlines())


def read_results(folder: Path) -> Benchmark:
    """Return the results in a benchmark's folder."""
    return parsed(read_text(folder / RESULTS), folder / RESULTS)


def write_results(results: Benchmark, folder: Path) -> None:
    """Write the results into a benchmark's folder."""
    write_atomically(folder / RESULTS, results.dumps().encode())


def parsed(text: str, path: Path) -> Benchmark:
    """Parse results of any format version. `path` is the file that the text came from."""
    content = FORMAT.loads(text, path)
    is_version_1 = json.loads(text)["version"] == 1
    if is_version_1 and content.get("budget"):
        content |= {"num_seeds": 3, "settings_version": 3}
    results = validated(Benchmark, content, f"{path} is damaged")
    if not is_version_1:
        return results
    # Version 1 did not list its tasks. A task that was started and not scored is known by its folder.
    tasks = [task.name for task in TASKS.values() if results.score(task.name) or (path.parent / task.name).is_dir()]
    return dataclasses.replace(results, tasks=tuple(tasks or (task.name for task in TASKS.values())))
