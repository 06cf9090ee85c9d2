"""`evaluate`: measures an agent's win rate and margin against each of its opponents."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, Unpack, cast, overload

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
from skyjo_env import BOT_NAMES, Pool, RuleKeywords, Rules, checks
from skyjo_env.engine.state import Array
from skyjo_env.opponents import seat_odds
from skyjo_env.spaces import Illegal, forfeits

DEFAULT_MATCHES = 2000
_TRAINING_CHUNK = 100  # matches: enough to batch a network's calls, and half a usual evaluation while training

Against: TypeAlias = AgentLike | Pool | Sequence[AgentLike | Pool]
"""One opponent for all the other seats, a `Pool`, or a list with one opponent for each other seat, in turn order."""


@dataclass(frozen=True)
class Result(Tabulated):
    """An agent's results against one opponent, or against one mixed table.

    Rates are shares from 0 to 1. Every field that ends in `_ci` is a 95% confidence interval. `print` shows a table.
    """

    opponent: str
    """The opponent's name. A mixed table reads "expert + greedy", and a pool "pool(expert, greedy)"."""
    matches: int
    """How many matches were played."""
    win_rate: float
    """The raw share of matches won. A win that n players share counts as 1/n."""
    win_rate_ci: Interval
    """The interval of `win_rate`."""
    adjusted_win_rate: float | None
    """The luck-adjusted win rate, or None if luck was not measured.

    It estimates the same quantity as `win_rate`, with less variance. If adjusting would not narrow the interval, or
    there are fewer than ten matches, it equals `win_rate`.
    """
    adjusted_win_rate_ci: Interval | None
    """The interval of `adjusted_win_rate`, or None if luck was not measured."""
    margin: float
    """The opponents' mean round score minus the agent's, in points per round. Higher is better.

    It is luck-adjusted if luck was measured.
    """
    margin_ci: Interval
    """The interval of `margin`."""
    raw_margin: float
    """The margin as played, with no adjustment for luck."""
    raw_margin_ci: Interval
    """The interval of `raw_margin`."""
    round_score: float
    """The agent's mean score per round, in points. Lower is better."""
    luck_network: str | None
    """The value agent that measured luck, as its name and a hash of its weights. None if luck was not measured."""
    habits: Habits | None
    """The agent's style of play, if `habits=True` was given."""
    errors: Errors | None
    """The chance of winning that the agent's moves lost, if `errors` was given."""
    forfeits: int
    """How many matches the agent forfeited.

    An agent forfeits by an illegal move under `illegal="forfeit"`, and a text agent also by giving no legal move.
    """
    opponent_forfeits: int
    """How many matches an opponent forfeited."""
    replies: tuple[Replies, ...] = ()
    """The counts of calls and bad replies for each text agent at the table, the evaluated agent first."""

    @property
    def wins(self) -> Estimate:
        """The win rate to cite, with its 95% interval.

        If the luck of the cards was measured, this is `adjusted_win_rate`, which uses that luck as a control variate.
        Otherwise it is the raw `win_rate`.
        """
        if self.adjusted_win_rate is None or self.adjusted_win_rate_ci is None:
            return Estimate(self.win_rate, self.win_rate_ci)
        return Estimate(self.adjusted_win_rate, self.adjusted_win_rate_ci)

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and lines of text that `print` shows.

        :meta private:
        """
        return _tables([self], with_matches=True)


@dataclass(frozen=True)
class Evaluation(Tabulated):
    """An agent's results against each of its opponents, as `evaluate` returns them. `print` shows a table."""

    agent: str
    """The agent's name."""
    rules: Rules
    """The rules of the matches."""
    seed: int
    """The seed of the deals."""
    results: tuple[Result, ...]
    """One `Result` for each opponent, in the order given."""
    trained_rules: Rules | None
    """The rules that the agent was trained under, which may differ from `rules`. None unless it is a checkpoint."""

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and lines of text that `print` shows.

        :meta private:
        """
        alike = len({result.matches for result in self.results}) == 1
        each = f", {self.results[0].matches:,} matches each" if alike else ""
        yield f"{self.agent}: {self.rules.describe()}, seed {self.seed}{each}"
        yield from _tables(self.results, with_matches=not alike)


class Evaluations(Tabulated, tuple[Evaluation, ...]):
    """A tuple with one `Evaluation` for each agent, as `evaluate` returns it for a list of agents."""

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and lines of text that `print` shows.

        :meta private:
        """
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
        | ({"forfeits": f"{result.forfeits:,}", "opp. forfeits": f"{result.opponent_forfeits:,}"} if forfeited else {})
        for result in found
    ]
    yield TextTable(list(rows[0]), [list(row.values()) for row in rows])
    yield "Parentheses give 95% intervals. Score is the agent's mean points per round."
    yield "Margin is the opponents' mean round score minus the agent's."
    if forfeited:
        yield "A forfeit's large total distorts margin and score, so compare the wins."
    if network := found[0].luck_network:
        yield f"Wins and margin are luck-adjusted, using {network}."
    yield from replies_parts(
        [(each.agent + f" ({result.opponent})" * (len(found) > 1), each) for result in found for each in result.replies]
    )
    if habits := [(result.opponent, result.habits) for result in found if result.habits]:
        yield habits_table("against", habits)
    for result in found:
        if result.errors:
            yield ""
            yield from result.errors.parts(result.opponent)


# The overloads repeat every keyword, since an editor shows them in place of the function.
@overload
def evaluate(
    agent: list[Any] | tuple[AgentLike, ...],
    against: Against | Sequence[Against] = BOT_NAMES,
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
    **rule_keywords: Unpack[RuleKeywords],
) -> Evaluations: ...
@overload
def evaluate(
    agent: AgentLike,
    against: Against | Sequence[Against] = BOT_NAMES,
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
    **rule_keywords: Unpack[RuleKeywords],
) -> Evaluation: ...
def evaluate(
    agent: AgentLike | Sequence[AgentLike],
    against: Against | Sequence[Against] = BOT_NAMES,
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
    **rule_keywords: Unpack[RuleKeywords],
) -> Evaluation | Evaluations:
    """Measure an agent's win rate and margin against each opponent, with 95% confidence intervals.

    The agent moves one seat on after every match, so that it plays every seat equally often. All agents and opponents
    get the same deals, which training never uses.

    Args:
        agent: The agent to measure: a bot's name, `champion`, `perfect`, a run's folder, a checkpoint, an ONNX file,
            `my_module:my_agent` or `chat:MODEL`.

            It may also be any object with `act(view)`, or the class of one. A list of agents gives one evaluation for
            each.
        against: The opponents. Each in turn fills all the other seats, and gets a result of its own. Default: the four
            bots.

            Give one agent or a list. An item of the list may be a `skyjo_env.Pool`, from which each seat draws an agent
            for each match. It may also be a list with one agent for each other seat, in turn order after the agent.
        matches: How many matches to play against each opponent.
        seed: The seed of the deals, and of the agents' random choices. The same seed gives the same result.
        workers: How many cores to use. Default: all.

            An agent of yours may keep state between matches, so it plays on one core, unless this is
            `skyjo_agents.arena.Processes(n)`.
        concurrency: How many calls to a slow agent, such as `chat:MODEL`, may run at once, up to 256. Each call belongs
            to a different match.
        out: A folder in which to save every move as it is made. If the folder already holds part of this evaluation,
            the evaluation continues from there.
        resume: Continue from the saved matches even if the agents cannot be verified to be the ones that played them.
        luck: Whether to adjust the results for luck, which narrows their intervals. Default: on if a value agent or an
            agent of yours plays, and off among bots and policy checkpoints.

            A value agent here measures the luck in place of the default, which is `perfect` if the rules can be solved,
            and otherwise `champion`.
        habits: Also report the agent's style of play: how often it finishes and clears columns, its time per move, and
            more.
        errors: Also report the chance of winning that the agent's moves lose against the best moves. The judge is
            `perfect` if the rules can be solved, and otherwise `champion`.

            A value agent here is the judge instead.
        illegal: What an illegal move does: "raise" stops the evaluation, and "forfeit" loses that match.
        progress: Whether to show progress on standard error.
        rules: The rules, or their name, such as "mini". Default: the standard rules.
        **rule_keywords: Changes to those rules, such as `num_players=4`: any field of `skyjo_env.Rules`.

    Returns:
        An `Evaluation`, with one `Result` for each opponent. For a list of agents, `Evaluations`: a tuple of those.

    Raises:
        ValueError: If an argument is out of range, an agent cannot be loaded or cannot play these rules, or `out` holds
            a different evaluation.
        AgentFailure: If an agent raises an exception, or moves illegally under `illegal="raise"`.

    Example:
        >>> import skyjo_agents
        >>> evaluation = skyjo_agents.evaluate("expert", against="random", matches=100, progress=False)
        >>> rate, (low, high) = evaluation.results[0].wins
        >>> 0.9 < low < rate <= high
        True
    """
    rules = rules_from(rules, rule_keywords, evaluate)
    several = isinstance(agent, list | tuple)
    matches = checks.integer("matches", matches, 1, MAX_MATCHES)
    workers = checked_workers(workers)
    if resume and out is None:
        raise ValueError("name the folder to resume with --out")
    players = enter(listed(agent) if several else [cast(AgentLike, agent)], rules)
    tables = [Opposition.of(each, rules) for each in listed(cast(Any, against))]
    if not (players and tables):
        raise ValueError("name an agent, and at least one opponent")
    # One judge for all pairings, so that a printed table never mixes raw and luck-adjusted figures.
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
    """Return one agent's `Evaluation`, from its running sums against each opponent."""
    series = own[0].series
    player = own[0].series.entrants[AGENT]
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
    """Play `matches` matches for each pairing of agent and opponent, and add them to that pairing's `ResultSums`.

    With `out`, the first pairing is saved in that folder, and the others in `out/2`, `out/3` and so on.
    """

    def add(scored: Scored) -> None:
        all_sums[scored.series].add(scored)

    label = "evaluating" if progress else None
    if out is None:
        if progress and any(sums.series.slow for sums in all_sums):
            total = matches * len(all_sums)
            say_hint("out", f"These {total:,} matches are not saved. To be able to resume after an error, give --out.")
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
    """Evaluate an agent against one opponent, as training does: with no luck adjustment and no progress bar.

    `purpose` selects the stream of deals. Returns the result, and the agent's share of the win in each match.
    """
    seating = partial(rotated, rules.num_players)
    series = Series([agent, opponent], rules, seed, seating, purpose=purpose, chunk_size=_TRAINING_CHUNK)
    sums = ResultSums(opponent.name, series)
    shares = []
    with results([series], matches, workers) as chunks:
        for scored in chunks:
            sums.add(scored)
            shares.append(scored.tally.shares[scored.log.seats == AGENT])
    return sums.result(), np.concatenate(shares)


@dataclass(frozen=True)
class Opposition:
    """The agents in the other seats: one opponent in every seat, a fixed mixed table, or a pool."""

    name: str
    """The name under which results against this table are shown."""
    entrants: list[Entrant]
    """Every agent that may sit at the table."""
    odds: Array
    """`[other seats, agents]`: the chance that each agent in `entrants` takes each seat."""

    @staticmethod
    def of(against: Against, rules: Rules) -> "Opposition":
        """Load the opponents for one table, and check that they can play these rules.

        `against` is one agent or `Pool` for all the opponents' seats, or a list with one for each of those seats.
        """
        members, odds = seat_odds(against, rules)
        entrants = enter(members, rules)
        seats = against if isinstance(against, list | tuple) else [against]
        names = [
            _seat_name(entrants, shares, isinstance(seat, Pool)) for seat, shares in zip(seats, odds, strict=False)
        ]
        return Opposition(" + ".join(names), entrants, odds)

    def sums_for(self, player: Entrant, rules: Rules, seed: int, **options: Any) -> "ResultSums":
        """Set up the player's matches against these opponents, and return empty running sums for their results.

        `options` are further settings of those matches: fields of `Series`.
        """
        seating = partial(_drawn, self.odds, checks.stream(seed, "seating"))
        series = Series([player, *self.entrants], rules, seed, seating, **options)
        series.check_seats()
        return ResultSums(self.name, series)


def _seat_name(entrants: list[Entrant], shares: Array, is_pool: bool) -> str:
    """Name a seat by the agents that may take it, with their chances of taking it if those are unequal."""
    drawn = [(entrant.name, share) for entrant, share in zip(entrants, shares, strict=True) if share]
    uneven = len({share for _, share in drawn}) > 1
    names = ", ".join(f"{name} {share:.0%}" if uneven else name for name, share in drawn)
    return f"pool({names})" if is_pool else names


def _drawn(odds: Array, stream: int, indices: Array) -> tuple[Array, Array]:
    """Return the deal number of each match in `indices`, and the index of the agent in each seat.

    The evaluated agent moves one seat on after every match. The opponent in each other seat is drawn at random, with
    the seed `stream`. `odds` holds the chances, as `[other seats in turn order, opponents]`.
    """
    others = len(odds)
    generator = np.random.Generator(np.random.PCG64(stream % 2**64).advance(int(indices[0]) * others))
    lots = generator.random((len(indices), others, 1))
    after_agent = OPPONENT + (lots * odds.sum(axis=1, keepdims=True) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=2)
    table = np.column_stack([np.full(len(indices), AGENT), after_agent])
    return indices, np.take_along_axis(table, (np.arange(others + 1) - indices[:, None]) % (others + 1), axis=1)


class ResultSums:
    """Running sums over one agent's matches against one opponent or table, from which its `Result` is computed."""

    def __init__(self, opponent: str, series: Series) -> None:
        self.opponent = opponent
        self.series = series
        self._may_forfeit = [
            (forfeits(series.illegal) and not each.is_ours) or isinstance(each.agent, TextAgent)
            for each in series.entrants
        ]
        self.wins = Ratio()
        self.margin = Ratio()
        self.errors = ErrorSums(self._may_forfeit[AGENT])
        self._agents = AgentSums(len(series.entrants))
        self.counts = self._agents.counts

    def add(self, scored: Scored) -> None:
        """Add a batch of finished matches to the evaluated agent's running sums.

        The sums cover its wins and margins, its luck with the cards, and what its moves lost against the best moves.
        """
        own = scored.log.seats == AGENT
        counted = scored.tally
        self.wins.add(counted.shares[own], luck=scored.luck.win[own])
        self.margin.add(counted.margins[own], counted.rounds, scored.luck.margin[own])
        self._agents.add(scored)
        if scored.losses is not None:
            self.errors.add(scored.losses, (counted.forfeited & ~own).any(axis=1))

    def result(self, with_habits: bool = False, seconds_per_move: float | None = None) -> Result:
        """Return the `Result` of the matches added so far."""
        luck_judge = self.series.luck_judge
        error_judge = self.series.error_judge
        habits = habits_from(self.counts[AGENT])
        wins_ci = win_interval(self.wins.estimate, self.wins.count)
        wins = self.wins.adjusted(wins_ci, SHARES, extremes=SHARES)
        raw_margin_ci, margin = self._margins()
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
        """Return the raw margin's interval, and the luck-adjusted margin with its interval.

        If an agent can forfeit, both intervals allow for a forfeit that has not occurred in the sample.
        """
        rules = self.series.rules
        margins = possible_margins(self.series.rules)
        forfeit = rules.target_score + margins.high  # about the widest gap between two totals
        low = -forfeit if self._may_forfeit[AGENT] else None
        high = forfeit / (rules.num_players - 1) if any(self._may_forfeit[OPPONENT:]) else None
        possible = Interval(low or margins.low, max(high or 0, margins.high))
        raw = self.margin.interval(possible, low, high)
        return raw, self.margin.adjusted(raw, possible, extremes=Interval(low or -BAD_ROUND, high or BAD_ROUND))
