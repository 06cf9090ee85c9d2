"""`benchmark`: scores an agent in each task, or trains a trainer's seeds first and scores those."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from skyjo_agents import runs
from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.evaluation import evaluate
from skyjo_agents.arena.identity import has_version, plays_otherwise, version_of
from skyjo_agents.arena.scheduling import checked_workers, hints_once
from skyjo_agents.arena.series import AgentFailure
from skyjo_agents.arena.statistics import SHARES, Estimate, mean_of, possible_margins
from skyjo_agents.arena.storage import kept_games
from skyjo_agents.benchmarking.results import RESULTS, Benchmark, Figure, Method, Score, SeedScore, read_results
from skyjo_agents.benchmarking.tasks import BUDGETS, CURVE_POINTS, MOST_SPENT, SEEDS, TASKS, Budget, FixedOpponent, Task
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike, load, read_checkpoint
from skyjo_agents.support.files import locked, user_path, write_atomically
from skyjo_agents.support.terminal import say
from skyjo_agents.training.entry import train
from skyjo_agents.training.settings import TRAINERS, Given, code_of, given_settings, parse_settings, set_objects_aside
from skyjo_env import checks
from skyjo_env.agent import check_agent

TRAINING_SETTINGS = "algo", "algo_args", "model", "model_args", "observation", "device"
_METHODS: dict[object, Method] = {False: "plays", True: "looks ahead"}
_DIGITS = 5  # fewer than those in which machines differ


def benchmark(
    agent: AgentLike | None = None,
    *,
    budget: Budget | None = None,
    tasks: str | Sequence[str] = tuple(TASKS),
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    workers: int | None = None,
    concurrency: int = 1,
    progress: bool = True,
    **training: Any,
) -> Benchmark:
    """Score an agent in the benchmark's tasks; or with `algo`, train three seeds in each, and score those.

    `budget` is "small" (the default) or "large". These keywords of `train` set the trainer up: `algo`, `algo_args`,
    `model`, `model_args`, `observation` and `device`. `out` keeps the results, with the runs or the agent's matches,
    and `resume` continues what it holds, unless the agent or the trainer has changed. `workers` and `concurrency` are
    for the matches, as in `evaluate`.
    """
    names = {checks.choice("task", name, list(TASKS)) for name in ([tasks] if isinstance(tasks, str) else tasks)}
    folder, given = None if out is None else user_path(out), given_settings(training)
    options: dict[str, Any] = {"workers": checked_workers(workers), "concurrency": concurrency, "progress": progress}
    if not names:
        raise ValueError(f"name at least one task of {', '.join(TASKS)}")
    if (agent is None) != ("algo" in given) or (agent is not None and (given or budget)):
        raise ValueError("give either an agent, or a trainer as algo with its budget and settings")
    if resume and not folder:
        raise ValueError("name the folder to resume with --out")
    if agent is not None:
        entrant = Entrant.of(agent)
        found = _blank(entrant.name, "agent", {"version": version_of(entrant)})
        score: Callable[[Task], Score] = partial(_score_agent, entrant, folder, options | {"resume": resume})
        continued: Callable[[Path, Benchmark, bool], Benchmark] = partial(_agent_continued, entrant)
    elif folder:
        found, code = _of_trainer(given, folder, budget := checks.choice("budget", budget or "small", list(BUDGETS)))
        score = partial(_score_trainer, given, code, BUDGETS[budget], folder, options)
        continued = partial(_trainer_continued, code)
    else:
        raise ValueError("name the folder for the runs as out")
    with hints_once(), ExitStack() as stack:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder))
            found = continued(folder, found, resume)
        for task in (task for name, task in TASKS.items() if name in names):
            if found.budget and found.score(task.name):
                continue
            if progress:
                say(f"Task {task.name}: {task.rules.describe()}.")
            try:
                found = found.with_score(score(task))
            except AgentFailure as failure:
                failure.finished = found if found.scores else None
                raise
            if folder:
                write_atomically(folder / RESULTS, found.dumps().encode())
    return found


def _blank(name: str, method: Method, settings: Given, budget: Budget | None = None) -> Benchmark:
    as_stored = json.loads(json.dumps(settings))
    return Benchmark(release=version("skyjo-rl"), name=name, method=method, budget=budget, settings=as_stored)


def _of_trainer(given: Given, folder: Path, budget: Budget) -> tuple[Benchmark, Any]:
    """Its results without scores, and the code that plays its checkpoints."""
    if others := {name for name, value in given.items() if value is not None} - {*TRAINING_SETTINGS, *TRAINERS}:
        raise ValueError(f"the benchmark leaves only {', '.join(TRAINING_SETTINGS)} to choose, not {min(others)!r}")
    named, objects = set_objects_aside(given | {"out": folder})
    settings = parse_settings(named, objects)
    addresses = [each for each in (settings.algo, settings.model) if each]
    trainer, *model = (code_of(each, objects) for each in addresses)
    name = "+".join(each.rpartition(":")[2] for each in addresses)
    declared = None if settings.algo_args.get("init") else getattr(trainer, "looks_ahead", None)
    method = _METHODS.get(declared, "other")
    stored = {each: settings.stored()[each] for each in TRAINING_SETTINGS if each != "device"}
    return _blank(name, method, stored, budget), (trainer, *model) if model else trainer


def _agent_continued(entrant: Entrant, folder: Path, blank: Benchmark, resume: bool) -> Benchmark:
    """As `_continued`, for the agent that began it: by its version, or else by its first kept moves in each task."""
    found = _continued(folder, blank, resume, unchecked=["version"])
    stored = found.settings.get("version")
    if stored is not None and not has_version(entrant, str(stored)):
        raise ValueError(f"{folder} holds a benchmark with another version: choose another --out")
    for task in TASKS.values() if stored is None and not entrant.is_slow else ():
        games = kept_games(folder / task.name / task.opponents[0].name)
        # An evaluation moves its agent one seat on after every match.
        if plays_otherwise(entrant, ((game, match % task.rules.num_players) for match, game in enumerate(games))):
            raise ValueError(f"{entrant.name} has changed: it plays otherwise than in {folder}. Choose another --out")
    return dataclasses.replace(found, settings=blank.settings)


def _trainer_continued(code: Any, folder: Path, blank: Benchmark, resume: bool) -> Benchmark:
    """As `_continued`, if the code still plays the checkpoints of the finished tasks. `train` checks the others."""
    found = _continued(folder, blank, resume)
    for score in found.scores:
        for run in runs.seed_runs(folder / score.task).values():
            if runs.checkpoints(run):  # the user may have kept only the results
                load(_with_code(read_checkpoint(run), code))  # which refuses code that has changed
    return found


def _with_code(checkpoint: Checkpoint, code: Any) -> Checkpoint:
    return checkpoint.with_model(code) if checkpoint.needs_model else checkpoint


def _continued(folder: Path, blank: Benchmark, resume: bool, unchecked: Sequence[str] = ()) -> Benchmark:
    """What the folder holds of this benchmark. One that has yet to play or learn anything may be replaced."""
    begun = any(next(folder.glob(f"{task}/*/*.jsonl"), None) for task in TASKS)
    if (folder / RESULTS).exists() and ((stored := read_results(folder)).scores or begun):
        wanted, kept = ({"name": each.name, "budget": each.budget} | each.settings for each in (blank, stored))
        if changed := [name for name in wanted if name not in unchecked and wanted[name] != kept.get(name)]:
            raise ValueError(f"{folder} holds a benchmark with another {changed[0]}: choose another --out")
        if not resume:
            raise ValueError(f"{folder} already holds a benchmark: continue it with --resume, or choose another --out")
        return stored
    if begun or (folder / runs.SETTINGS).exists() or (folder / runs.EXPERIMENT).exists():
        raise ValueError(f"{folder} holds runs that are no benchmark's: choose another --out")
    write_atomically(folder / RESULTS, blank.dumps().encode())
    return blank


def _score_agent(entrant: Entrant, folder: Path | None, options: dict[str, Any], task: Task) -> Score:
    try:
        check_agent(entrant.agent, task.rules, entrant.name)
    except ValueError as error:
        if error.__cause__:  # a bug in its check_rules, and no refusal
            raise
        return Score(task.name, cannot_play=str(error))
    figures = []
    for opponent in task.opponents:
        # A fresh instance, so that a figure does not depend on which tasks came before.
        player, out = entrant if entrant.is_ours else entrant.fresh(), folder and folder / task.name / opponent.name
        figures.append(_figure(player, task, opponent, opponent.matches, task.deals(opponent), out=out, **options))
    return Score(task.name, tuple(figures))


def _score_trainer(given: Given, code: Any, actions: int, folder: Path, options: dict[str, Any], task: Task) -> Score:
    fixed: Given = {"rules": task.rules, "actions": actions, "seeds": SEEDS, "eval_every": actions // CURVE_POINTS}
    fixed |= {"eval_against": task.opponents[-1].name, "eval_matches": task.curve_matches}
    # A core for each seed, since a trainer's weights may depend on its cores.
    trained = train(given, out=folder / task.name, workers=1, resume=True, progress=options["progress"], **fixed)
    seeds = []
    for seed, run in trained.runs.items():
        if run.steps > MOST_SPENT * actions:
            spent = f"seed {seed} took {run.steps:,} actions, over {MOST_SPENT:.0%} of the budget"
            raise ValueError(f"{spent}: make its iterations shorter, and choose another --out")
        player = Entrant.of(_with_code(read_checkpoint(run.checkpoint), code))
        figures = [
            _figure(player, task, each, each.matches // len(SEEDS), task.deals(each, seed), **options)
            for each in task.opponents
        ]
        metrics = runs.read_metrics(run.out)
        logged = [(line["steps"], runs.evaluated(line, "win_rate")) for line in metrics]
        points = tuple((int(steps), round(rate, _DIGITS)) for steps, rates in logged for rate in rates.values())
        seeds.append(SeedScore(seed, run.steps, tuple(figures), points))
    by_opponent = zip(*(seed.figures for seed in seeds), strict=True)
    means, counted = tuple(_mean(each, task) for each in by_opponent), runs.ACTIONS_PER_STEP in metrics[-1]
    return Score(task.name, means, tuple(seeds), steps_as_actions=not counted)


def _figure(player: Entrant, task: Task, opponent: FixedOpponent, matches: int, seed: int, **options: Any) -> Figure:
    luck = opponent.judges_luck and opponent.name
    options |= {"matches": matches, "seed": seed, "luck": luck, "rules": task.rules}
    (result,) = evaluate(cast(AgentLike, player), opponent.name, **options).results
    return _rounded(opponent.name, result.matches, result.wins, Estimate(result.margin, result.margin_ci))


def _mean(figures: Sequence[Figure], task: Task) -> Figure:
    wins = mean_of([Estimate(each.win_rate, each.win_rate_ci) for each in figures], SHARES)
    margin = mean_of([Estimate(each.margin, each.margin_ci) for each in figures], possible_margins(task.rules))
    return _rounded(figures[0].opponent, sum(each.matches for each in figures), wins, margin)


def _rounded(opponent: str, matches: int, wins: Estimate, margin: Estimate) -> Figure:
    return Figure(opponent, matches, *wins.rounded(_DIGITS), *margin.rounded(_DIGITS))
