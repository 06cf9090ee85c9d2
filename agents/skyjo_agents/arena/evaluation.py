"""`evaluate`: one agent against a table of each opponent in turn."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skyjo_agents.arena.adjusting import LuckChoice, choose_judge
from skyjo_agents.arena.entrants import enter
from skyjo_agents.arena.habits import Habits, habits_from
from skyjo_agents.arena.playing import AgentFailure, Scored, Series
from skyjo_agents.arena.statistics import BAD_ROUND, MARGINS, SHARES, Estimate, Interval, Ratio, win_interval
from skyjo_agents.arena.tally import COUNTS
from skyjo_agents.arena.timing import time_a_move
from skyjo_agents.arena.workers import MAX_MATCHES, checked_workers, results
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike, listed
from skyjo_agents.validation import rules_from
from skyjo_env import BOT_NAMES, Rules, checks
from skyjo_env.engine.state import Array

AGENT, OPPONENT = range(2)
DEFAULT_MATCHES = 2000


@dataclass(frozen=True)
class Result:
    """Against one opponent. Intervals are at 95%."""

    opponent: str
    matches: int
    win_rate: float
    """The share of matches really won; a shared win counts as its share."""
    win_rate_ci: Interval
    adjusted_win_rate: float | None
    """The same quantity, with the luck taken out as far as that narrows its interval; None without a luck network."""
    adjusted_win_rate_ci: Interval | None
    margin: float
    """Points a round by which the agent beat the mean of the others, less luck if there is a luck network."""
    margin_ci: Interval
    raw_margin: float
    raw_margin_ci: Interval
    round_score: float
    """The agent's mean score in a round."""
    luck_network: str | None
    """The name and digest of the network that measured luck."""
    habits: Habits | None

    @property
    def wins(self) -> Estimate:
        """The win rate to cite: the adjusted one wherever luck was measured."""
        if self.adjusted_win_rate is None or self.adjusted_win_rate_ci is None:
            return Estimate(self.win_rate, self.win_rate_ci)
        return Estimate(self.adjusted_win_rate, self.adjusted_win_rate_ci)


@dataclass(frozen=True)
class Evaluation:
    agent: str
    rules: Rules
    seed: int
    results: tuple[Result, ...]
    trained_rules: Rules | None
    """Those of a checkpoint's training, which may differ."""


def evaluate(
    agent: AgentLike,
    against: AgentLike | Sequence[AgentLike] = BOT_NAMES,
    *,
    matches: int = DEFAULT_MATCHES,
    seed: int = 0,
    workers: int | None = None,
    luck: LuckChoice = None,
    habits: bool = False,
    progress: bool = True,
    rules: Rules | None = None,
    **rule_keywords: Any,
) -> Evaluation:
    """Play `matches` matches against a table of each opponent, moving one seat on after every match.

    `luck` is True, False or the value agent that measures it; by default it is measured wherever that saves time.
    `habits` adds how the agent plays. Rules come whole or as keywords: `evaluate("expert", "greedy", num_players=4)`.
    """
    rules = rules_from(rules, rule_keywords, evaluate)
    matches, workers = checks.integer("matches", matches, 1, MAX_MATCHES), checked_workers(workers)
    player, *opponents = enter([agent, *listed(against)], rules)
    if not opponents:
        raise ValueError("name at least one opponent")
    seating = partial(rotated, rules.num_players)
    judge = choose_judge(luck, [player, *opponents], rules)  # for all, so that one table has one kind of figure
    books = [Book(Series([player, opponent], rules, seed, seating, judge)) for opponent in opponents]
    for book in books:
        book.series.check_seats()

    def so_far(seconds_per_move: float | None = None) -> Evaluation:
        found = tuple(book.result(habits, seconds_per_move) for book in books if book.wins.count)
        trained = player.source.rules if isinstance(player.source, Checkpoint) else None
        return Evaluation(player.name, rules, books[0].series.seed, found, trained)

    for book, opponent in zip(books, opponents, strict=True):
        try:
            with results(book.series, matches, workers, f"against {opponent.name}" if progress else None) as chunks:
                for scored in chunks:
                    book.add(scored)
        except AgentFailure as failure:
            failure.finished = so_far() if books[0].wins.count else None
            raise
    return so_far(time_a_move(player, rules) if habits else None)


def rotated(players: int, indices: Array) -> tuple[Array, Array]:
    return indices, np.where(indices[:, None] % players == np.arange(players), AGENT, OPPONENT)


class Book:
    """The running sums against one opponent."""

    def __init__(self, series: Series) -> None:
        self.series = series
        self.wins, self.margin = Ratio(), Ratio()
        self.counts = np.zeros(COUNTS, np.int64)

    def add(self, scored: Scored) -> None:
        own, counted = scored.log.seats == AGENT, scored.tally
        self.wins.add(counted.shares[own], luck=scored.luck.win[own])
        self.margin.add(counted.margins[own], counted.rounds, scored.luck.margin[own])
        self.counts += counted.counts[AGENT]

    def result(self, with_habits: bool = False, seconds_per_move: float | None = None) -> Result:
        judge, habits = self.series.judge, habits_from(self.counts)
        wins_ci, margin_ci = win_interval(self.wins.estimate, self.wins.count), self.margin.interval(MARGINS)
        wins = self.wins.adjusted(wins_ci, SHARES, extremes=SHARES)
        margin = self.margin.adjusted(margin_ci, MARGINS, extremes=Interval(-BAD_ROUND, BAD_ROUND))
        return Result(
            opponent=self.series.entrants[OPPONENT].name,
            matches=self.wins.count,
            win_rate=self.wins.estimate,
            win_rate_ci=wins_ci,
            adjusted_win_rate=wins.value if judge else None,
            adjusted_win_rate_ci=wins.interval if judge else None,
            margin=margin.value,
            margin_ci=margin.interval,
            raw_margin=self.margin.estimate,
            raw_margin_ci=margin_ci,
            round_score=habits.round_score,
            luck_network=judge.name if judge else None,
            habits=dataclasses.replace(habits, seconds_per_move=seconds_per_move) if with_habits else None,
        )
