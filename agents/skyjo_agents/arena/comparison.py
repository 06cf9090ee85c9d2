"""`compare`: plays until a sequential test says which of two agents is better."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from skyjo_agents.arena.scheduling import checked_workers, results
from skyjo_agents.arena.scoring import AgentSums, Scored
from skyjo_agents.arena.statistics import (
    BAD_ROUND,
    SHARES,
    ControlVariate,
    Interval,
    Ratio,
    SequentialTest,
    Verdict,
    possible_margins,
)
from skyjo_agents.entrants import LuckChoice, enter, judge_of_luck
from skyjo_agents.loading import AgentLike
from skyjo_agents.matches.series import AgentFailure, Series
from skyjo_agents.matches.transcripts import Replies, replies_parts
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.support.process import Stopwatch
from skyjo_agents.support.tables import Tabulated, TextTable
from skyjo_env import Rules, checks
from skyjo_env.engine.state import Array

Metric = Literal["win", "margin"]
A, B = range(2)
TOLERANCES = {"win": 0.01, "margin": 0.1}
DEFAULT_BUDGET, DEFAULT_ALPHA = 20_000, 0.05
MAX_MATCHES = 10_000_000  # the test keeps 16 bytes for each pair


@dataclass(frozen=True)
class Comparison(Tabulated):
    a: str
    b: str
    verdict: Verdict
    """Of A: better, worse, equal (within the tolerance), or undecided when the budget ended."""
    metric: Metric
    matches: int
    estimate: float
    """A's share of the wins, or its margin in points a round; less luck if there is a luck network."""
    interval: Interval
    """Holds with probability 1 − alpha, wherever the test stopped."""
    raw_estimate: float
    alpha: float
    tolerance: float
    luck_network: str | None
    rules: Rules
    seed: int
    replies: tuple[Replies, ...] = ()
    """Of each text agent."""

    def parts(self) -> Iterator[str | TextTable]:
        a, b, (low, high) = self.a, self.b, self.interval
        if self.metric == "win":
            within = f"{100 * self.tolerance:g}% of an even share of the wins"
            evidence = f"{a} wins {self.estimate:.1%} ({low:.1%} to {high:.1%}"
        else:
            within = f"{self.tolerance:g} points a round"
            evidence = f"{a} has a margin of {self.estimate:+.2f} points a round ({low:+.2f} to {high:+.2f}"
        answer = {
            "better": f"{a} is better than {b}",
            "worse": f"{b} is better than {a}",
            "equal": f"{a} and {b} are equal to within {within}",
            "undecided": f"Undecided between {a} and {b} when the budget ended",
        }[self.verdict]
        luck = f", luck removed by {self.luck_network}" if self.luck_network else ""
        yield f"{answer}: {evidence}, {100 * (1 - self.alpha):g}% confidence) over {self.matches:,} matches{luck}."
        yield from replies_parts([(each.agent, each) for each in self.replies])


def compare(
    a: AgentLike,
    b: AgentLike,
    *,
    metric: Metric = "win",
    matches: int = DEFAULT_BUDGET,
    minutes: float | None = None,
    alpha: float = DEFAULT_ALPHA,
    tolerance: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    concurrency: int = 1,
    luck: LuckChoice = None,
    progress: bool = True,
    rules: Rules | str | None = None,
    **rule_keywords: Any,
) -> Comparison:
    """Play until A is shown better, worse or equal within `tolerance`, or `matches` or `minutes` run out.

    The chance of a wrong verdict is at most `alpha`. A and B take alternate seats, and swap them for a second match
    with the same cards. The other arguments are as for `evaluate`.
    """
    rules = rules_from(rules, rule_keywords, compare)
    metric = checks.choice("metric", metric, get_args(Metric))
    matches, workers = checks.integer("matches", matches, 2, MAX_MATCHES) // 2 * 2, checked_workers(workers)
    alpha = _number("alpha", alpha, 1e-9, 0.5)
    tolerance = TOLERANCES[metric] if tolerance is None else tolerance
    tolerance = _number("tolerance", tolerance, 0, 0.25 if metric == "win" else 100)
    seconds = np.inf if minutes is None else 60 * _number("minutes", minutes, 1e-6, 1e7)
    table = enter([a, b], rules)
    seating, judge = partial(mirrored, rules.num_players), judge_of_luck(luck, table, rules)
    series = Series(table, rules, seed, seating, judge, paired=True, concurrency=concurrency)
    series.check_seats()
    test, raw, control, agents = new_test(metric, rules, alpha, tolerance), Ratio(), ControlVariate(), AgentSums(2)

    def so_far() -> Comparison:
        return Comparison(
            a=table[A].name,
            b=table[B].name,
            verdict=test.verdict,
            metric=metric,
            matches=2 * test.count,
            estimate=test.estimate,
            interval=test.interval(),
            raw_estimate=raw.estimate,
            alpha=alpha,
            tolerance=tolerance,
            luck_network=judge.name if judge else None,
            rules=rules,
            seed=series.seed,
            replies=agents.replies(series),
        )

    try:
        with Stopwatch() as clock, results([series], matches, workers, "comparing" if progress else None) as chunks:
            for scored in chunks:
                agents.add(scored)
                sums, lucks, weights = _by_pair(scored, metric)
                used = test.add(control.subtract(sums, weights, lucks), weights)
                raw.add(sums[:used], weights[:used])
                if test.verdict != "undecided" or (clock.seconds() > seconds and not scored.failure):
                    break
    except AgentFailure as failure:
        failure.finished = so_far() if test.count else None
        raise
    return so_far()


def mirrored(players: int, indices: Array) -> tuple[Array, Array]:
    """Seat A B A B ..., and then B A B A ... with the same cards."""
    return indices // 2, (indices[:, None] + np.arange(players)) % 2


def new_test(metric: Metric, rules: Rules, alpha: float, tolerance: float) -> SequentialTest:
    """A test of sums over a pair of matches, which can hardly stray further than two wins or two lost matches."""
    if metric == "win":
        return SequentialTest(0.5, tolerance, alpha, 2.0, SHARES)
    bad_match = min(rules.target_score, (rules.max_rounds - 1) * BAD_ROUND) + BAD_ROUND
    return SequentialTest(0.0, tolerance, alpha, 2.0 * bad_match, possible_margins(rules))


def _by_pair(scored: Scored, metric: Metric) -> tuple[Array, Array, Array]:
    """For each whole pair of matches: A's sum, its luck, and the matches or rounds that they are sums over."""
    is_a, counted = scored.log.seats == A, scored.tally
    if metric == "win":
        by_seat, weights = (counted.shares, scored.luck.win), np.ones(len(is_a))
        factors = is_a * 1.0
    else:
        # A seat's margin is against all the others, its own side too. These factors leave B's mean less A's.
        by_seat, weights, players = (counted.margins, scored.luck.margin), counted.rounds, is_a.shape[1]
        own = is_a.sum(axis=1, keepdims=True)
        factors = np.where(is_a, 1 / own, -1 / (players - own)) * (players - 1) / players
    by_match = np.stack([*((values * factors).sum(axis=1) for values in by_seat), weights])
    sums, lucks, weights = by_match[:, : len(is_a) // 2 * 2].reshape(3, -1, 2).sum(axis=2)
    return sums, lucks, weights


def _number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {reprlib.repr(value)}")
    return float(value)
