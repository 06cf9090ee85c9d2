"""The figures of a report."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from skyjo_agents.arena import AgentFailure, evaluate
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.arena.lineup import unused_name
from skyjo_agents.arena.statistics import SHARES, Interval, win_interval
from skyjo_agents.loading import AgentLike, is_champion, is_path, listed
from skyjo_agents.reports.reading import Run, read_runs
from skyjo_agents.reports.seeds import interval_of, plausible_means
from skyjo_env import BOT_NAMES, Rules

Folder: TypeAlias = str | os.PathLike[str]
MAX_EXPERIMENTS = 20


@dataclass(frozen=True)
class Point:
    """One seed's result against one opponent."""

    experiment: str
    opponent: str
    seed: int
    steps: int
    matches: int
    win_rate: float
    margin: float


@dataclass(frozen=True)
class Final:
    experiment: str
    opponent: str
    seeds: tuple[Point, ...]
    win_rate: float
    """The mean over the seeds."""
    win_rate_ci: Interval
    """At 95%, for the mean over all possible seeds. With one seed, only for that seed's own agent."""
    margin: float


@dataclass(frozen=True)
class Advantage:
    opponent: str
    better: str
    worse: str
    chance: float | None
    """That `better` has the higher mean win rate over all possible seeds. None unless both have several."""


@dataclass(frozen=True)
class Summary:
    finals: tuple[Final, ...]
    advantages: tuple[Advantage, ...]
    curves: tuple[Point, ...]
    """The evaluations while training."""
    rules: Rules
    seed: int | None
    """Of the final results' matches. None if those are the last evaluations while training."""
    notes: tuple[str, ...]
    """Where the final results come from, and what they cannot say."""


class _Measured(NamedTuple):
    points: list[Point]
    notes: list[str]


def report(
    experiments: Folder | Sequence[Folder] | Mapping[str, Folder],
    *,
    against: AgentLike | Sequence[AgentLike] | None = None,
    matches: int = DEFAULT_MATCHES,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Summary:
    """Sum up experiments, each the `out` of one training. A mapping gives them their names.

    Each seed's latest checkpoint plays `matches` fresh matches against the opponents, by default those of the
    evaluations while training.
    """
    folders = [experiments] if isinstance(experiments, str | os.PathLike) else experiments
    named = folders if isinstance(folders, Mapping) else {os.fspath(folder): folder for folder in folders}
    if not 0 < len(named) <= MAX_EXPERIMENTS:
        raise ValueError(f"a report takes 1 to {MAX_EXPERIMENTS} experiments, not {len(named)}")
    found = {name: read_runs(folder) for name, folder in named.items()}
    if len(rules := {run.settings.rules: name for name, each in found.items() for run in each}) > 1:
        described = " and ".join(f"{name} ({each.describe()})" for each, name in rules.items())
        raise ValueError(f"results under different rules cannot be compared: {described}")
    curves = [
        Point(name, opponent, run.settings.seed, steps, *_figures(figures))
        for name, each in found.items()
        for run in each
        for opponent in run.opponents
        for steps, figures in run.evaluations(opponent).items()
    ]
    asked = against is not None or (matches, seed) != (DEFAULT_MATCHES, 0)
    if unnamed := [(name, each[0]) for name, each in found.items() if not each[0].playable]:
        measured = _last_evaluations(found, curves, f"{unnamed[0][1].settings.model}@{named[unnamed[0][0]]}", asked)
    else:
        opponents = _usual_opponents(found) if against is None else listed(against)
        measured = _final_checkpoints(found, opponents, matches=matches, seed=seed, workers=workers, progress=progress)
    finals, advantages = _compared(measured.points)
    notes = (*measured.notes, *_cautions(found))
    return Summary(finals, advantages, tuple(curves), next(iter(rules)), None if unnamed else seed, notes)


def _figures(logged: dict[str, float]) -> tuple[int, float, float]:
    return int(logged.get("matches", 1)), logged["win_rate"], logged.get("margin", 0.0)


def _usual_opponents(found: dict[str, list[Run]]) -> list[AgentLike]:
    """Those of the evaluations while training that are still there. A file may not choose code to run."""
    all_runs = itertools.chain(*found.values())
    names = dict.fromkeys(name for run in all_runs for name in run.opponents if name in run.settings.eval_opponents)
    return [name for name in names if name in BOT_NAMES or is_champion(name) or is_path(name)] or ["greedy"]


def _final_checkpoints(found: dict[str, list[Run]], opponents: list[AgentLike], **options: object) -> _Measured:
    points = []
    for name, each in found.items():
        for run in each:
            try:
                results = evaluate(run.checkpoint, opponents, luck=False, rules=run.settings.rules, **options).results
            except AgentFailure as failure:
                failure.finished = None  # one seed's matches are no report
                raise
            seed, steps, met = run.settings.seed, run.checkpoint.steps, set[str]()
            for one in results:
                met.add(opponent := unused_name(one.opponent, met))
                points.append(Point(name, opponent, seed, steps, one.matches, one.win_rate, one.margin))
    return _Measured(points, ["Final results are each seed's latest checkpoint's, on deals that training never used."])


def _last_evaluations(found: dict[str, list[Run]], curves: list[Point], address: str, asked: bool) -> _Measured:
    advice = f"a file may not choose code, so to measure the latest checkpoints, name it as {address}"
    last = {(point.experiment, point.opponent, point.seed): point for point in curves}
    if asked or {key[0] for key in last} != found.keys():
        raise ValueError(f"an experiment has a model of yours, and {advice}")
    return _Measured(list(last.values()), [f"Final results are the last evaluations while training: {advice}"])


def _compared(points: list[Point]) -> tuple[tuple[Final, ...], tuple[Advantage, ...]]:
    generator, finals, advantages = np.random.default_rng(0), list[Final](), list[Advantage]()
    for opponent in dict.fromkeys(point.opponent for point in points):
        means, ranked = {}, []
        for name in dict.fromkeys(point.experiment for point in points if point.opponent == opponent):
            seeds = tuple(point for point in points if (point.experiment, point.opponent) == (name, opponent))
            rates, matches = [point.win_rate for point in seeds], sum(point.matches for point in seeds)
            interval = win_interval(fmean(rates), matches)
            if len(seeds) > 1:
                middle = (interval.low + interval.high) / 2  # not the rate, which shows no noise at 0 or 1
                means[name] = plausible_means(rates, middle * (1 - middle) * len(seeds) / matches, generator)
                low, high = interval_of(means[name], SHARES)
                interval = Interval(min(low, interval.low), max(high, interval.high))
            ranked.append(Final(name, opponent, seeds, fmean(rates), interval, fmean(point.margin for point in seeds)))
        ranked.sort(key=lambda final: (-final.win_rate, -final.margin))
        for better, worse in itertools.combinations([final.experiment for final in ranked], 2):
            known = better in means and worse in means
            advantages.append(
                Advantage(opponent, better, worse, float(np.mean(means[better] > means[worse])) if known else None)
            )
        finals += ranked
    return tuple(finals), tuple(advantages)


def _cautions(found: dict[str, list[Run]]) -> list[str]:
    notes = []
    for name, each in found.items():
        if len(each) == 1:
            notes.append(
                f"{name} has one seed. Its interval covers only that agent's matches: how much training varies from "
                "seed to seed cannot be known, nor whether it beats another setting. It needs several --seeds."
            )
        finished = {run.settings.seed for run in each if run.finished}
        if unfinished := [str(seed) for seed in each[0].planned_seeds if seed not in finished]:
            notes.append(f"{name} has not finished training: seed {', '.join(unfinished)}.")
        if not any(run.opponents for run in each):
            notes.append(f"{name} has no learning curve: it ended before its first evaluation. Lower --eval-every.")
    return notes
