"""`evaluate`: one agent against a table of each opponent in turn."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, cast, overload

import numpy as np

from skyjo_agents.arena.adjusting import LuckChoice, choose_critic, choose_judge
from skyjo_agents.arena.entrants import enter
from skyjo_agents.arena.errors import ErrorBook, Errors
from skyjo_agents.arena.habits import Habits, habits_from
from skyjo_agents.arena.playing import AgentFailure, Scored, Series
from skyjo_agents.arena.statistics import BAD_ROUND, MARGINS, SHARES, Estimate, Interval, Ratio, win_interval
from skyjo_agents.arena.tables import AGENT, OPPONENT, Against, Opposition, drawn
from skyjo_agents.arena.tally import COUNTS, FORFEITS
from skyjo_agents.arena.timing import time_a_move
from skyjo_agents.arena.workers import MAX_MATCHES, checked_workers, results
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike, listed
from skyjo_agents.support.validation import rules_from
from skyjo_env import BOT_NAMES, Pool, Rules, checks
from skyjo_env.spaces import Illegal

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
    errors: Errors | None
    forfeits: int
    """Matches that the agent lost by an illegal move, under illegal="forfeit"."""
    opponent_forfeits: int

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


@overload
def evaluate(agent: list[Any] | tuple[Any, ...], against: Any = ..., **options: Any) -> tuple[Evaluation, ...]: ...
@overload
def evaluate(agent: AgentLike, against: Any = ..., **options: Any) -> Evaluation: ...
def evaluate(
    agent: AgentLike | Sequence[AgentLike],
    against: AgentLike | Pool | Sequence[Against] = BOT_NAMES,
    *,
    matches: int = DEFAULT_MATCHES,
    seed: int = 0,
    workers: int | None = None,
    luck: LuckChoice = None,
    habits: bool = False,
    errors: bool | AgentLike = False,
    illegal: Illegal = "raise",
    progress: bool = True,
    rules: Rules | None = None,
    **rule_keywords: Any,
) -> Evaluation | tuple[Evaluation, ...]:
    """Play `matches` matches against a table of each opponent, moving one seat on after every match.

    An opponent may be a `Pool`, or a list with one for each other seat. A list of agents gives an evaluation of each.
    `luck` is True, False or the value agent that measures it; by default it is measured wherever that saves time.
    `habits` adds how the agent plays, and `errors` what its moves throw away, by the champion or by that value agent.
    Rules come whole or as keywords: `evaluate("expert", "greedy", num_players=4)`.
    """
    rules, several = rules_from(rules, rule_keywords, evaluate), isinstance(agent, list | tuple)
    matches, workers = checks.integer("matches", matches, 1, MAX_MATCHES), checked_workers(workers)
    players = enter(listed(agent) if several else [cast(AgentLike, agent)], rules)
    tables = [Opposition.of(each, rules) for each in listed(cast(Any, against))]
    if not (players and tables):
        raise ValueError("name an agent, and at least one opponent")
    # One judge for all, so that one table has one kind of figure.
    judge = choose_judge(luck, [*players, *(entrant for table in tables for entrant in table.entrants)], rules)
    options: dict[str, Any] = {"judge": judge, "critic": choose_critic(errors, rules), "illegal": illegal}
    lots = checks.stream(checks.integer("seed", seed, 0, checks.MAX_SEED), "seating")
    books = [
        [
            Book(
                table.name, Series([player, *table.entrants], rules, seed, partial(drawn, table.odds, lots), **options)
            )
            for table in tables
        ]
        for player in players
    ]
    for book in chain(*books):
        book.series.check_seats()

    def so_far(timed: bool) -> Any:
        found = tuple(_evaluation(own, habits, timed) for own in books if own[0].wins.count)
        return (found if several else found[0]) if found else None

    for book in chain(*books):
        try:
            with results(book.series, matches, workers, f"against {book.opponent}" if progress else None) as chunks:
                for scored in chunks:
                    book.add(scored)
        except AgentFailure as failure:
            failure.finished = so_far(timed=False)
            raise
    return cast(Evaluation, so_far(timed=habits))


def _evaluation(books: list["Book"], habits: bool, timed: bool) -> Evaluation:
    series, player = books[0].series, books[0].series.entrants[AGENT]
    seconds_per_move = time_a_move(player, series.rules) if timed else None
    found = tuple(book.result(habits, seconds_per_move) for book in books if book.wins.count)
    trained = player.source.rules if isinstance(player.source, Checkpoint) else None
    return Evaluation(player.name, series.rules, series.seed, found, trained)


class Book:
    """The running sums against one opponent."""

    def __init__(self, opponent: str, series: Series) -> None:
        self.opponent, self.series = opponent, series
        self.wins, self.margin, self.errors = Ratio(), Ratio(), ErrorBook()
        self.counts = np.zeros((len(series.entrants), COUNTS), np.int64)

    def add(self, scored: Scored) -> None:
        own, counted = scored.log.seats == AGENT, scored.tally
        self.wins.add(counted.shares[own], luck=scored.luck.win[own])
        self.margin.add(counted.margins[own], counted.rounds, scored.luck.margin[own])
        self.counts += counted.counts
        if scored.losses is not None:
            self.errors.add(scored.losses)

    def result(self, with_habits: bool = False, seconds_per_move: float | None = None) -> Result:
        judge, habits = self.series.judge, habits_from(self.counts[AGENT])
        wins_ci, margin_ci = win_interval(self.wins.estimate, self.wins.count), self.margin.interval(MARGINS)
        wins = self.wins.adjusted(wins_ci, SHARES, extremes=SHARES)
        margin = self.margin.adjusted(margin_ci, MARGINS, extremes=Interval(-BAD_ROUND, BAD_ROUND))
        return Result(
            opponent=self.opponent,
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
            errors=self.errors.result(self.series.critic.name) if self.series.critic else None,
            forfeits=int(self.counts[AGENT, FORFEITS]),
            opponent_forfeits=int(self.counts[OPPONENT:, FORFEITS].sum()),
        )
