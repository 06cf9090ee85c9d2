"""`evaluate`: one agent against a table of each opponent in turn."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast, overload

import numpy as np

from skyjo_agents.arena.errors import Errors, ErrorSums
from skyjo_agents.arena.habits import FORFEITS, Habits, habits_from, habits_table
from skyjo_agents.arena.scheduling import MAX_MATCHES, checked_workers, play, results, say_hint
from skyjo_agents.arena.scoring import AgentSums, Scored
from skyjo_agents.arena.statistics import BAD_ROUND, SHARES, Estimate, Interval, Ratio, possible_margins, win_interval
from skyjo_agents.arena.storage import open_folder, play_and_keep
from skyjo_agents.arena.timing import time_a_move
from skyjo_agents.arena.wording import number, percent_range, points_range
from skyjo_agents.entrants import Entrant, LuckChoice, enter, judge_of_errors, judge_of_luck
from skyjo_agents.loading import AgentLike, listed
from skyjo_agents.matches.series import AGENT, OPPONENT, AgentFailure, Series, rotated
from skyjo_agents.matches.transcripts import Replies, replies_parts
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.support.files import user_path
from skyjo_agents.support.tables import Tabulated, TextTable
from skyjo_agents.text_agent import TextAgent
from skyjo_env import BOT_NAMES, Pool, Rules, checks
from skyjo_env.engine.state import Array
from skyjo_env.opponents import seat_odds
from skyjo_env.spaces import Illegal, forfeits

DEFAULT_MATCHES = 2000
_TRAINING_CHUNK = 100  # few calls of a network, and still two chunks in a usual evaluation

Against: TypeAlias = AgentLike | Pool | Sequence[AgentLike | Pool]
"""A list has one for each other seat, in turn order after the agent."""


@dataclass(frozen=True)
class Result(Tabulated):
    """An agent's figures against one opponent. Intervals are at 95%."""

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
    """Matches that the agent lost by an illegal move under illegal="forfeit", or as a text agent by giving none."""
    opponent_forfeits: int
    replies: tuple[Replies, ...] = ()
    """Of each text agent at the table, the agent first."""

    @property
    def wins(self) -> Estimate:
        """The win rate to cite: the adjusted one wherever luck was measured."""
        if self.adjusted_win_rate is None or self.adjusted_win_rate_ci is None:
            return Estimate(self.win_rate, self.win_rate_ci)
        return Estimate(self.adjusted_win_rate, self.adjusted_win_rate_ci)

    def parts(self) -> Iterator[str | TextTable]:
        return _tables([self], with_matches=True)


@dataclass(frozen=True)
class Evaluation(Tabulated):
    """An agent's results against each of its opponents."""

    agent: str
    rules: Rules
    seed: int
    results: tuple[Result, ...]
    trained_rules: Rules | None
    """Those of a checkpoint's training, which may differ."""

    def parts(self) -> Iterator[str | TextTable]:
        alike = len({result.matches for result in self.results}) == 1
        each = f", {self.results[0].matches:,} matches each" if alike else ""
        yield f"{self.agent}: {self.rules.describe()}, seed {self.seed}{each}"
        yield from _tables(self.results, with_matches=not alike)


class Evaluations(Tabulated, tuple[Evaluation, ...]):
    """A tuple with an evaluation for each agent."""

    def parts(self) -> Iterator[str | TextTable]:
        for evaluation in self:
            yield from evaluation.parts()
            yield ""


def _tables(found: Sequence[Result], with_matches: bool) -> Iterator[str | TextTable]:
    forfeited = any(result.forfeits or result.opponent_forfeits for result in found)
    rows = [
        {"against": result.opponent}
        | ({"matches": f"{result.matches:,}"} if with_matches else {})
        | {"wins": percent_range(*result.wins), "margin": points_range(result.margin, result.margin_ci)}
        | {"score": number(result.round_score, ".1f")}
        | ({"forfeits": f"{result.forfeits:,}", "theirs": f"{result.opponent_forfeits:,}"} if forfeited else {})
        for result in found
    ]
    yield TextTable(list(rows[0]), [list(row.values()) for row in rows])
    yield "Intervals are at 95%. Margin and score are in points a round."
    if forfeited:
        yield "They include the large total that a forfeit scores, so go by the wins."
    if network := found[0].luck_network:
        yield f"Wins and margin have the luck taken out, by {network}."
    yield from replies_parts(
        [(each.agent + f" ({result.opponent})" * (len(found) > 1), each) for result in found for each in result.replies]
    )
    if habits := [(result.opponent, result.habits) for result in found if result.habits]:
        yield habits_table("against", habits)
    for result in found:
        if result.errors:
            yield ""
            yield from result.errors.parts(result.opponent)


@overload
def evaluate(agent: list[Any] | tuple[Any, ...], against: Any = ..., **options: Any) -> Evaluations: ...
@overload
def evaluate(agent: AgentLike, against: Any = ..., **options: Any) -> Evaluation: ...
def evaluate(
    agent: AgentLike | Sequence[AgentLike],
    against: AgentLike | Pool | Sequence[Against] = BOT_NAMES,
    *,
    matches: int = DEFAULT_MATCHES,
    seed: int = 0,
    workers: int | None = None,
    concurrency: int = 1,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    luck: LuckChoice = None,
    habits: bool = False,
    errors: bool | AgentLike = False,
    illegal: Illegal = "raise",
    progress: bool = True,
    rules: Rules | str | None = None,
    **rule_keywords: Any,
) -> Evaluation | Evaluations:
    """Play `matches` matches against a table of each opponent, moving one seat on after every match.

    An opponent may be a `Pool`, or a list with one for each other seat. A list of agents gives an evaluation of each.
    `workers` is the number of cores, by default all; a user's agent plays on one, unless it is `Processes(n)`.
    `concurrency` is how many calls of slow agents run at once, each in a match of its own.
    `out` is a folder that keeps every move as it is made. An evaluation that it holds already is continued if the
    agents are known to be the same, or repeat its moves. `resume` vouches for any others, and asks for no move again.
    `luck` is True, False or the value agent that measures it; by default it is measured wherever that saves time.
    `habits` adds how the agent plays, and `errors` what its moves throw away, by that value agent or by the default
    judge: "perfect" where the rules can be solved, and otherwise the champion.
    Rules come whole or as keywords: `evaluate("expert", "greedy", num_players=4)`.
    """
    rules, several = rules_from(rules, rule_keywords, evaluate), isinstance(agent, list | tuple)
    matches, workers = checks.integer("matches", matches, 1, MAX_MATCHES), checked_workers(workers)
    if resume and out is None:
        raise ValueError("name the folder to resume with --out")
    players = enter(listed(agent) if several else [cast(AgentLike, agent)], rules)
    tables = [Opposition.of(each, rules) for each in listed(cast(Any, against))]
    if not (players and tables):
        raise ValueError("name an agent, and at least one opponent")
    # One judge for all, so that one table has one kind of figure.
    luck_judge = judge_of_luck(luck, [*players, *(entrant for table in tables for entrant in table.entrants)], rules)
    judges = {"luck_judge": luck_judge, "error_judge": judge_of_errors(errors, rules)}
    options: dict[str, Any] = {**judges, "illegal": illegal, "concurrency": concurrency}
    by_player = [[table.sums_for(player, rules, seed, **options) for table in tables] for player in players]

    def so_far(timed: bool) -> Any:
        found = Evaluations(_evaluation(own, habits, timed) for own in by_player if own[0].wins.count)
        return (found if several else found[0]) if found else None

    try:
        play_into([sums for own in by_player for sums in own], matches, workers, progress, out, resume)
    except AgentFailure as failure:
        failure.finished = so_far(timed=False)
        raise
    return cast(Evaluation, so_far(timed=habits))


def _evaluation(own: list["ResultSums"], habits: bool, timed: bool) -> Evaluation:
    series, player = own[0].series, own[0].series.entrants[AGENT]
    seconds_per_move = time_a_move(player, series) if timed else None
    found = tuple(sums.result(habits, seconds_per_move) for sums in own if sums.wins.count)
    trained = player.checkpoint.rules if player.checkpoint else None
    return Evaluation(player.name, series.rules, series.seed, found, trained)


def play_into(
    all_sums: Sequence["ResultSums"],
    matches: int,
    workers: int,
    progress: bool,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
) -> None:
    """Play the series of each in turn, and add up its matches. `out` keeps the first, and out/2, ... the rest."""

    def add(scored: Scored) -> None:
        all_sums[scored.series].add(scored)

    label = "evaluating" if progress else None
    if out is None:
        if progress and any(sums.series.slow for sums in all_sums):
            total = matches * len(all_sums)
            say_hint("out", f"None of these {total:,} matches is kept: to go on after an error, give --out.")
        play([sums.series for sums in all_sums], matches, workers, label, add)
        return
    with ExitStack() as stack:
        folders = []
        for index, sums in enumerate(all_sums, start=1):
            path = user_path(out) / (str(index) if index > 1 else "")
            folders.append(stack.enter_context(open_folder(path, sums.series, resume, sums.opponent)))
            sums.series = folders[-1].series
        play_and_keep(folders, matches, workers, label, add)


def play_matches(
    agent: Entrant, opponent: Entrant, rules: Rules, *, matches: int, seed: int, purpose: str, workers: int = 1
) -> tuple[Result, Array]:
    """Play on the deals of this purpose, without luck or progress. Returns the result, and each match's win share."""
    seating = partial(rotated, rules.num_players)
    series = Series([agent, opponent], rules, seed, seating, purpose=purpose, chunk_size=_TRAINING_CHUNK)
    sums, shares = ResultSums(opponent.name, series), []
    with results([series], matches, workers) as chunks:
        for scored in chunks:
            sums.add(scored)
            shares.append(scored.tally.shares[scored.log.seats == AGENT])
    return sums.result(), np.concatenate(shares)


@dataclass(frozen=True)
class Opposition:
    """Who sits with the agent: one opponent in every seat, a fixed mixed table, or a pool."""

    name: str
    entrants: list[Entrant]
    odds: Array  # [other seats, entrants]

    @staticmethod
    def of(against: Against, rules: Rules) -> "Opposition":
        members, odds = seat_odds(against, rules)
        entrants = enter(members, rules)
        seats = against if isinstance(against, list | tuple) else [against]
        names = [
            _seat_name(entrants, shares, isinstance(seat, Pool)) for seat, shares in zip(seats, odds, strict=False)
        ]
        return Opposition(" + ".join(names), entrants, odds)

    def sums_for(self, player: Entrant, rules: Rules, seed: int, **options: Any) -> "ResultSums":
        """Empty sums for that player's matches at this table. The options are fields of `Series`."""
        seating = partial(_drawn, self.odds, checks.stream(seed, "seating"))
        series = Series([player, *self.entrants], rules, seed, seating, **options)
        series.check_seats()
        return ResultSums(self.name, series)


def _seat_name(entrants: list[Entrant], shares: Array, is_pool: bool) -> str:
    drawn = [(entrant.name, share) for entrant, share in zip(entrants, shares, strict=True) if share]
    uneven = len({share for _, share in drawn}) > 1
    names = ", ".join(f"{name} {share:.0%}" if uneven else name for name, share in drawn)
    return f"pool({names})" if is_pool else names


def _drawn(odds: Array, stream: int, indices: Array) -> tuple[Array, Array]:
    """As `rotated`, with each other seat's opponent drawn by its odds."""
    others = len(odds)
    generator = np.random.Generator(np.random.PCG64(stream % 2**64).advance(int(indices[0]) * others))
    lots = generator.random((len(indices), others, 1))
    after_agent = OPPONENT + (lots * odds.sum(axis=1, keepdims=True) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=2)
    table = np.column_stack([np.full(len(indices), AGENT), after_agent])
    return indices, np.take_along_axis(table, (np.arange(others + 1) - indices[:, None]) % (others + 1), axis=1)


class ResultSums:
    """The running sums of a series, from which its first entrant's `Result` is made."""

    def __init__(self, opponent: str, series: Series) -> None:
        self.opponent, self.series = opponent, series
        self._may_forfeit = [
            (forfeits(series.illegal) and not each.is_ours) or isinstance(each.agent, TextAgent)
            for each in series.entrants
        ]
        self.wins, self.margin, self.errors = Ratio(), Ratio(), ErrorSums(self._may_forfeit[AGENT])
        self._agents = AgentSums(len(series.entrants))
        self.counts = self._agents.counts

    def add(self, scored: Scored) -> None:
        own, counted = scored.log.seats == AGENT, scored.tally
        self.wins.add(counted.shares[own], luck=scored.luck.win[own])
        self.margin.add(counted.margins[own], counted.rounds, scored.luck.margin[own])
        self._agents.add(scored)
        if scored.losses is not None:
            self.errors.add(scored.losses, (counted.forfeited & ~own).any(axis=1))

    def result(self, with_habits: bool = False, seconds_per_move: float | None = None) -> Result:
        luck_judge, error_judge = self.series.luck_judge, self.series.error_judge
        habits, wins_ci = habits_from(self.counts[AGENT]), win_interval(self.wins.estimate, self.wins.count)
        wins, (raw_margin_ci, margin) = self.wins.adjusted(wins_ci, SHARES, extremes=SHARES), self._margins()
        return Result(
            opponent=self.opponent,
            matches=self.wins.count,
            win_rate=self.wins.estimate,
            win_rate_ci=wins_ci,
            adjusted_win_rate=wins.value if luck_judge else None,
            adjusted_win_rate_ci=wins.interval if luck_judge else None,
            margin=margin.value,
            margin_ci=margin.interval,
            raw_margin=self.margin.estimate,
            raw_margin_ci=raw_margin_ci,
            round_score=habits.round_score,
            luck_network=luck_judge.name if luck_judge else None,
            habits=dataclasses.replace(habits, seconds_per_move=seconds_per_move) if with_habits else None,
            errors=self.errors.result(error_judge.name) if error_judge else None,
            forfeits=int(self.counts[AGENT, FORFEITS]),
            opponent_forfeits=int(self.counts[OPPONENT:, FORFEITS].sum()),
            replies=self._agents.replies(self.series),
        )

    def _margins(self) -> tuple[Interval, Estimate]:
        """The raw interval, and the margin less luck. Both allow for a forfeit by whoever may move illegally."""
        rules, margins = self.series.rules, possible_margins(self.series.rules)
        forfeit = rules.target_score + margins.high  # about the widest gap between two totals
        low = -forfeit if self._may_forfeit[AGENT] else None
        high = forfeit / (rules.num_players - 1) if any(self._may_forfeit[OPPONENT:]) else None
        possible = Interval(low or margins.low, max(high or 0, margins.high))
        raw = self.margin.interval(possible, low, high)
        return raw, self.margin.adjusted(raw, possible, extremes=Interval(low or -BAD_ROUND, high or BAD_ROUND))
