"""Benchmarking a trainer: storing its settings, and training and scoring its seeds."""

import copy
import dataclasses
import json
import math
from importlib.metadata import version
from pathlib import Path

from skyjo_agents import runs
from skyjo_agents.benchmarking.results import RESULTS, Benchmark, Score, SeedScore
from skyjo_agents.benchmarking.scoring import DIGITS, Scorer, another_benchmark, mean_figure
from skyjo_agents.benchmarking.standings import Method, budget_size
from skyjo_agents.benchmarking.tasks import CURVE_POINTS, DEFAULT_SEEDS, MOST_SPENT, TASKS, Budget, Task
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.entrants import Entrant
from skyjo_agents.loading import load, read_checkpoint
from skyjo_agents.support.files import MAX_TEXT_BYTES
from skyjo_agents.support.validation import validated
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.entry import train
from skyjo_agents.training.folder import EXPERIMENT_FORMAT, read_experiment
from skyjo_agents.training.loop import TrainingResult
from skyjo_agents.training.managed_run import ManagedRun
from skyjo_agents.training.migrations import migrated_experiment
from skyjo_agents.training.rank_zero import Callback
from skyjo_agents.training.settings import (
    Given,
    Settings,
    code_of,
    given_settings,
    parse_settings,
    resumed_settings,
    set_objects_aside,
)

STORED_SETTINGS = "algo", "algo_args", "model", "model_args", "observation"
MAX_SETTINGS_BYTES = MAX_TEXT_BYTES // 4  # the rest of the file has room for thirty seeds
_METHODS: dict[object, Method] = {False: "plays", True: "looks ahead"}  # by the trainer's looks_ahead


class TrainerCandidate:
    """Runs the benchmark's tasks for a trainer: it trains several seeds in each task, and scores their checkpoints.

    Each task is one call of `train`, in a subfolder named after the task.
    """

    def __init__(
        self,
        given: Given,
        budget: Budget | None,
        num_seeds: int | None,
        callback: Callback | None,
        folder: Path,
        scorer: Scorer,
    ) -> None:
        self._given = given_settings(given)
        self._named, self._objects = set_objects_aside(self._given | {"out": folder})
        self._budget = budget
        self._num_seeds = num_seeds
        self._callback = callback
        self._folder = folder
        self._scorer = scorer

    def begun(self) -> Benchmark:
        settings = parse_settings(self._named, self._objects)
        stored = json.dumps({name: settings.stored()[name] for name in STORED_SETTINGS})
        if len(stored) > MAX_SETTINGS_BYTES:
            raise ValueError(f"a benchmark stores at most {MAX_SETTINGS_BYTES:,} bytes of algo_args and model_args")
        looks_ahead = getattr(code_of(settings.algo, self._objects), "looks_ahead", None)
        return Benchmark(
            release=version("skyjo-rl"),
            name="+".join(each.rpartition(":")[2] for each in (settings.algo, settings.model) if each),
            method="other" if settings.algo_args.get("init") else _METHODS.get(looks_ahead, "other"),
            budget=self._budget or "small",
            num_seeds=self._num_seeds or DEFAULT_SEEDS,
            settings=json.loads(stored),
            settings_version=EXPERIMENT_FORMAT.version,
        )

    def continued(self, stored: Benchmark) -> Benchmark:
        """Return the saved results of an earlier benchmark to resume from, after checking the arguments against them.

        A setting that the user does not give again keeps its stored value.
        """
        if not (stored.budget and stored.num_seeds):
            raise ValueError(f"{self._folder} holds the benchmark of an agent: name that, or choose another --out")
        if self._budget not in (None, stored.budget):
            raise another_benchmark(self._folder, "budget")
        if self._num_seeds and self._num_seeds < stored.num_seeds:
            raise ValueError(
                f"{self._folder} holds a benchmark of {stored.num_seeds} seeds, which can grow but not shrink: "
                "leave --num-seeds out, or choose another --out"
            )
        # This also refuses a trainer or model that the file names and the user has not named again.
        settings = resumed_settings(self._stored_settings(stored, TASKS["two"]), self._named, self._objects)
        for score in stored.scores:  # `train` checks the runs of the other tasks
            for run in runs.seed_runs(self._folder / score.task).values():
                if runs.checkpoints(run):  # the user may have kept only the results
                    load(self._playable(run, settings))  # loading refuses code that has changed
        return dataclasses.replace(stored, num_seeds=self._num_seeds or stored.num_seeds)

    def scored(self, results: Benchmark, task: Task) -> Benchmark:
        """Train and score the task's seeds that have no score yet, and return the results with the task's score."""
        out = self._folder / task.name
        earlier = results.score(task.name)
        seeds = {each.seed: each for each in (earlier.seeds if earlier else ())}
        wanted = [seed for seed in range(1, (results.num_seeds or 0) + 1) if seed not in seeds]
        experiment = train(
            self._training_settings(results, task),
            self._callback,
            out=out,
            seeds=wanted,
            workers=1,  # a trainer's weights may depend on its cores
            resume=True,
            progress=self._scorer.progress,
        )
        if not experiment.finished:
            return results
        used = read_experiment(out)
        for seed in wanted:
            seeds[seed] = self._seed_score(seed, experiment.runs[seed], used, task, budget_size(results))
        by_opponent = zip(*(seed.figures for seed in seeds.values()), strict=True)
        metrics = runs.read_metrics(experiment.runs[wanted[0]].out)
        score = Score(
            task.name,
            figures=tuple(mean_figure(each, task) for each in by_opponent),
            seeds=tuple(seeds.values()),
            steps_as_actions=not any(runs.ACTIONS_PER_STEP in line for line in metrics),
            chosen=self._chosen(results, task, used),
        )
        return _with_chosen_observation(results.with_score(score))

    def _stored_settings(self, results: Benchmark, task: Task) -> Settings:
        """Return a task's training settings, rebuilt from the saved `results` and migrated to this release's format.

        They include the settings that the benchmark fixes for the task, such as the rules and the number of actions.
        """
        damaged = f"{self._folder / RESULTS} has bad settings"
        stored = {name: results.settings.get(name) for name in STORED_SETTINGS} | _fixed_settings(results, task)
        stored = copy.deepcopy(validated(Settings, stored | {"out": self._folder}, damaged).stored())
        migrated = migrated_experiment(stored, results.settings_version or EXPERIMENT_FORMAT.version)
        return validated(Settings, migrated | {"out": self._folder}, damaged)

    def _training_settings(self, results: Benchmark, task: Task) -> Given:
        """Return the settings to pass to `train` for this task.

        The arguments that the user passed in this call take precedence over the settings saved in `results`. Only the
        arguments can hold Python objects, such as a model's class or an agent.
        """
        given = dict(self._given)
        # Drop the arguments that are None, which means that the trainer chooses. The stored settings already say so, or
        # hold the trainer's choice.
        given["algo_args"] = {name: value for name, value in given.get("algo_args", {}).items() if value is not None}
        if (self._folder / task.name / runs.EXPERIMENT).exists():
            return given | {"rules": task.rules, "actions": budget_size(results)}
        settings = self._stored_settings(results, task).stored()
        if self._chooses_observation(results, task):
            settings["observation"] = None
        score = results.score(task.name)  # if the user has deleted its runs, new seeds must still train as they did
        return given_settings(settings, score.chosen if score else {}, given)

    def _chooses_observation(self, results: Benchmark, task: Task) -> bool:
        has_chosen = any("observation" in score.chosen for score in results.scores)
        return has_chosen or self._stored_settings(results, task).observation is None

    def _chosen(self, results: Benchmark, task: Task, used: Settings) -> Given:
        """Return those of the run's settings, `used`, that the user left open and the trainer chose for this task."""
        stored = results.settings["algo_args"]
        algo_args = {name: value for name, value in used.algo_args.items() if stored.get(name) != value}
        chosen: Given = {"algo_args": algo_args} if algo_args else {}
        return chosen | ({"observation": used.observation} if self._chooses_observation(results, task) else {})

    def _playable(self, run: Path, settings: Settings) -> Checkpoint:
        """Return the run's latest checkpoint, with any user's model or trainer class that it needs in order to play."""
        on_cpu = dataclasses.replace(settings, device="cpu")
        return ManagedRun(on_cpu, ProcessGroup(), self._objects).with_code(read_checkpoint(run))

    def _seed_score(self, seed: int, run: TrainingResult, settings: Settings, task: Task, budget: int) -> SeedScore:
        """Return one training seed's score in a task: its last checkpoint's results, and its learning curve.

        The checkpoint plays each of the task's opponents. Raise ValueError if the run took more than `MOST_SPENT` times
        its `budget` of actions.
        """
        if run.steps > MOST_SPENT * budget:
            spent = f"seed {seed} took {run.steps:,} actions, over {MOST_SPENT:.0%} of the budget"
            raise ValueError(f"{spent}: make its iterations shorter, and choose another --out")
        player = Entrant.of(self._playable(run.checkpoint, settings))
        figures = tuple(self._scorer.figure(player, task, opponent, seed) for opponent in task.opponents)
        logged = runs.evaluation_figure(task.headline_opponent, "win_rate")
        evaluations = [line for line in runs.read_metrics(run.out) if logged in line]
        curve = tuple((int(line["steps"]), round(line[logged], DIGITS)) for line in evaluations)
        return SeedScore(seed, run.steps, figures, curve)


def _fixed_settings(results: Benchmark, task: Task) -> Given:
    """Return the training settings that the benchmark fixes for a task."""
    return {
        "rules": task.rules,
        "actions": budget_size(results),
        "eval_every": math.ceil(budget_size(results) / CURVE_POINTS),
        "eval_against": task.headline_opponent,
        "eval_matches": task.curve_matches,
    }


def _with_chosen_observation(results: Benchmark) -> Benchmark:
    """Return the results with the observation format that the trainer chose, or None if it differs between tasks."""
    chosen = {score.chosen["observation"] for score in results.scores if "observation" in score.chosen}
    if not chosen:
        return results
    observation = chosen.pop() if len(chosen) == 1 else None
    return dataclasses.replace(results, settings=results.settings | {"observation": observation})
