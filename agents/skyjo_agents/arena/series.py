"""A series of matches, and playing one chunk of it. Its result depends on nothing outside but what agents remember."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skyjo_agents.arena.chunk_runner import ChunkRunner, Threads
from skyjo_agents.arena.entrants import Entrant, ValueJudge
from skyjo_agents.arena.errors import losses
from skyjo_agents.arena.habits import COUNTS, FORFEITS, Tally, tally
from skyjo_agents.arena.transcripts import OUTCOMES, Replies, replies_from
from skyjo_agents.value.search.control_variates import Luck, match_luck
from skyjo_env import AgentError, Rules, View, Views, checks
from skyjo_env.agent import MAX_CONCURRENCY, awaited, reset_agent
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals
from skyjo_env.records.match_log import MatchLog
from skyjo_env.runner import Runner
from skyjo_env.spaces import Illegal

PURPOSE = "evaluate"  # training deals from other streams
AGENT, OPPONENT = range(2)  # their indices among a series' entrants; further opponents follow
MATCHES_A_CALL = 4  # under way for each call at once, so that the calls stay busy while the last matches end
_TIMED_BATCHES, _ENOUGH_SECONDS = (1, 4, 16, 64, 256, 1024), 0.05

Schedule = Callable[[Array], tuple[Array, Array]]
"""From the indices of consecutive matches to their deals [matches], and who sits where [matches, players]."""


class AgentFailure(AgentError):
    """An agent raised an exception or moved illegally, and the run stopped.

    `Game.from_json(record)` is the match at that moment, `view` is what the agent saw, and `finished` is the result
    of the matches before it, if there were any.
    """

    def __init__(self, name: str, problem: str, view: View, match: int, record: str) -> None:
        super().__init__(name, problem, view, match)
        self.args = (*self.args, record)
        self.match, self.record = match, record
        self.finished: Any = None

    def __str__(self) -> str:
        return f"match {self.match}: {super().__str__()}"


@dataclass(frozen=True)
class Series:
    """Everything that decides the matches numbered 0, 1, 2, ..."""

    entrants: Sequence[Entrant]
    rules: Rules
    seed: int
    seating: Schedule
    luck_judge: ValueJudge | None = None
    error_judge: ValueJudge | None = None
    """Counts the first entrant's errors."""
    illegal: Illegal = "raise"
    paired: bool = False
    """Whether each odd match has the cards of the one before it, which no agent may then remember."""
    purpose: str = PURPOSE
    chunk_size: int | None = None
    """By default chunks grow."""
    concurrency: int = 1
    """How many calls of users' agents run at once."""
    transcripts: Path | None = None
    """The folder in which each move of a user's agent is kept."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, checks.MAX_SEED))
        object.__setattr__(self, "concurrency", checks.integer("concurrency", self.concurrency, 1, MAX_CONCURRENCY))

    @property
    def stream(self) -> int:
        return checks.stream(self.seed, self.purpose)

    @property
    def concurrent(self) -> bool:
        """Whether matches run side by side on threads. Batched agents alone are better asked in batches."""
        return self.concurrency > 1 and any(each.may_be_slow and not each.batched for each in self.entrants)

    @property
    def slow(self) -> bool:
        """Whether calls are dear, so that none is made but for a new move of these matches."""
        return self.concurrent or any(entrant.is_slow for entrant in self.entrants)

    def check_seats(self) -> None:
        """Raise ValueError if an agent has to take more seats at once than it can."""
        _, seats = self.seating(np.arange(256))
        tables = MATCHES_A_CALL * self.concurrency if self.concurrent else 1
        for index, entrant in enumerate(self.entrants):
            entrant.require_seats(tables * int((seats == index).sum(axis=1).max()))


def rotated(players: int, indices: Array) -> tuple[Array, Array]:
    """Seat the agent at a table of one opponent, and move it one seat on after every match."""
    return indices, np.where(indices[:, None] % players == np.arange(players), AGENT, OPPONENT)


@dataclass(frozen=True)
class Played:
    first: int  # the first match's index in the series
    log: MatchLog
    failure: AgentFailure | None  # what cut the chunk short
    calls: Array | None = field(default=None, kw_only=True)  # [matches, players, outcomes], if text agents made any


@dataclass(frozen=True)
class Scored(Played):
    tally: Tally
    luck: Luck  # all zero without its judge
    losses: Array | None  # with a judge of errors
    series: int = 0  # its index, where several are played in turn


class AgentSums:
    """The running sums of what each agent of a series did."""

    def __init__(self, agents: int) -> None:
        self.counts, self._calls = np.zeros((agents, COUNTS), np.int64), np.zeros((agents, len(OUTCOMES)), np.int64)

    def add(self, scored: Scored) -> None:
        self.counts += scored.tally.counts
        if scored.calls is not None:
            np.add.at(self._calls, scored.log.seats, scored.calls)

    def replies(self, series: Series) -> tuple[Replies, ...]:
        return replies_from((each.name for each in series.entrants), self._calls, self.counts[:, FORFEITS])


def play_chunk(series: Series, chunk: range, threads: Threads | None = None) -> Played:
    """Play these matches. With `threads`, others are playing too, so the global generators are left alone."""
    entrants, runner, rows = series.entrants, ChunkRunner(series, chunk, threads), np.arange(len(chunk))
    together = all(entrant.batched for entrant in entrants)
    try:
        with closing(runner), nullcontext() if threads else seeded(entrants, series.seed, chunk.start):
            for group in [rows] if together else rows[:, None]:
                runner.play(group)
    except AgentError as error:
        row, name = error.row, entrants[runner.seats[error.row, error.view.player]].name
        failure = AgentFailure(name, error.problem, error.view, chunk[row], runner.game(row).to_json())
        failure.__cause__ = error.__cause__
        if together and row and not series.transcripts:  # the matches before it were cut short too
            before = play_chunk(series, chunk[:row], threads)
            return dataclasses.replace(before, failure=before.failure or failure)
        return _played(runner, chunk.start, 0 if together else row, failure)
    return _played(runner, chunk.start, len(chunk))


def _played(runner: ChunkRunner, first: int, matches: int, failure: AgentFailure | None = None) -> Played:
    log, calls = (
        dataclasses.replace(runner.match_log(), seats=np.ascontiguousarray(runner.seats)),
        runner.calls[:matches],
    )
    return Played(first, log[:matches], failure, calls=calls if calls.any() else None)


def score(series: Series, played: Played, counted: Tally | None = None) -> Scored:
    """Count what happened in these matches, unless that is `counted`, and measure their luck and errors."""
    log, judge, nothing = played.log, series.luck_judge, np.zeros(played.log.seats.shape)
    luck = match_luck(judge.agent.evaluator(series.rules), log) if judge and len(log) else Luck(nothing, nothing)
    lost = losses(series.error_judge.agent, log, series.rules, AGENT) if series.error_judge else None
    counted = counted or tally(log, len(series.entrants))
    return Scored(played.first, log, played.failure, counted, luck, lost, calls=played.calls)


@contextmanager
def seeded(entrants: Sequence[Entrant], seed: int, first_match: int) -> Iterator[None]:
    """Seed the global generators for a chunk, and the batched agents. The others are reset for each match."""
    sequence = np.random.SeedSequence(seed, spawn_key=(first_match,))
    shared_seed, *seeds = sequence.generate_state(1 + len(entrants)).tolist()
    with borrowed_globals(shared_seed):
        for entrant, own_seed in zip(entrants, seeds, strict=True):
            if entrant.batched and not entrant.scripted:
                reset_agent(entrant.agent, own_seed, entrant.name)
        yield


def time_a_move(entrant: Entrant, series: Series) -> float | None:
    """Seconds a move, in whole matches against `greedy`, side by side if it is batched. None if it is slow, or fails.

    The series cannot say: bots move inside compiled code, and other threads run beside them.
    """
    if series.slow and entrant.may_be_slow:
        return None
    rules = series.rules
    try:
        with seeded([entrant], 0, 0):
            if not entrant.batched:
                reset_agent(entrant.agent, 0, entrant.name)
            for size in _TIMED_BATCHES if entrant.batched else [1]:
                timed, rows = _Timed(entrant), np.arange(size)
                with closing(Runner(rules, size, [timed, "greedy"])) as runner:
                    runner.start(rows, checks.stream(0, "timing"), *rotated(rules.num_players, rows))
                    runner.run()
                if timed.seconds > _ENOUGH_SECONDS and size > 1:  # the first calls may compile
                    break
    except AgentError as error:  # no reason to lose the matches, which it played properly
        warnings.warn(f"{entrant.name!r} could not be timed: it {error.problem}", stacklevel=2)
        return None
    return timed.seconds / timed.moves


class _Timed:
    """Stands in for an agent, and adds up the time that it takes."""

    def __init__(self, entrant: Entrant) -> None:
        self.agent: Any = entrant.agent
        self.batched, self.seconds, self.moves = entrant.batched, 0.0, 0

    def act(self, view: View) -> Any:
        return awaited(self.agent.act(view))

    def act_batch(self, views: Views) -> Any:
        view, started = views[0], time.perf_counter()
        actions = awaited(self.agent.act_batch(views)) if self.batched else [self.act(view)]
        self.seconds, self.moves = self.seconds + time.perf_counter() - started, self.moves + len(views)
        return actions
