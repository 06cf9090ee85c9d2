"""A series of matches, and playing one chunk of it. Its result depends on nothing outside but what agents remember."""

import dataclasses
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from skyjo_agents.arena.entrants import Entrant, ValueJudge
from skyjo_agents.arena.errors import losses
from skyjo_agents.arena.habits import Tally, tally
from skyjo_agents.value.search.control_variates import Luck, match_luck
from skyjo_env import AgentError, Rules, View, Views, checks
from skyjo_env.agent import reset_agent
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals
from skyjo_env.records.match_log import MatchLog
from skyjo_env.runner import Runner
from skyjo_env.spaces import Illegal

PURPOSE = "evaluate"  # training deals from other streams
AGENT, OPPONENT = range(2)  # their indices among a series' entrants; further opponents follow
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, checks.MAX_SEED))

    @property
    def stream(self) -> int:
        return checks.stream(self.seed, self.purpose)

    def check_seats(self) -> None:
        """Raise ValueError if an agent has to take more seats at a table than it can."""
        _, seats = self.seating(np.arange(256))
        for index, entrant in enumerate(self.entrants):
            entrant.require_seats(int((seats == index).sum(axis=1).max()))


def rotated(players: int, indices: Array) -> tuple[Array, Array]:
    """Seat the agent at a table of one opponent, and move it one seat on after every match."""
    return indices, np.where(indices[:, None] % players == np.arange(players), AGENT, OPPONENT)


@dataclass(frozen=True)
class Played:
    first: int  # the first match's index in the series
    log: MatchLog
    failure: AgentFailure | None  # what cut the chunk short


@dataclass(frozen=True)
class Scored(Played):
    tally: Tally
    luck: Luck  # all zero without its judge
    losses: Array | None  # with a judge of errors
    series: int = 0  # its index, where several are played in turn


def play_chunk(series: Series, chunk: range, abandoned: threading.Event | None = None) -> Played:
    """Play these matches. With `abandoned`, other threads are playing too, so the global generators are left alone."""
    entrants, indices = series.entrants, np.arange(chunk.start, chunk.stop)
    deals, seats = series.seating(indices)
    players, taken = [entrant.player for entrant in entrants], seats
    if series.paired:
        players, taken = players + [entrant.twin for entrant in entrants], seats + indices[:, None] % 2 * len(players)
    together = all(entrant.batched for entrant in entrants)
    runner = Runner(series.rules, len(chunk), players, agents_illegal=series.illegal, record=True)
    rows = np.arange(len(chunk))
    try:
        with closing(runner), nullcontext() if abandoned else _seeded(entrants, series.seed, chunk.start):
            for group in [rows] if together else rows[:, None]:
                runner.start(group, series.stream, deals[group], taken[group])
                runner.run(stop=abandoned)
                if abandoned and abandoned.is_set():
                    raise InterruptedError
    except AgentError as error:
        row, record = error.row, runner.game(error.row).to_json()
        failure = AgentFailure(
            entrants[seats[row, error.view.player]].name, error.problem, error.view, chunk[row], record
        )
        failure.__cause__ = error.__cause__
        if together and row:  # the matches before it were cut short too, perhaps in the middle of an agent's call
            before = play_chunk(series, chunk[:row], abandoned)
            return Played(chunk.start, before.log, before.failure or failure)
        return Played(chunk.start, _log(runner, seats)[:row], failure)
    return Played(chunk.start, _log(runner, seats), None)


def _log(runner: Runner, seats: Array) -> MatchLog:
    return dataclasses.replace(runner.match_log(), seats=np.ascontiguousarray(seats))


def score(series: Series, played: Played) -> Scored:
    """Count what happened in these matches, and measure their luck and errors."""
    log, judge, nothing = played.log, series.luck_judge, np.zeros(played.log.seats.shape)
    luck = match_luck(judge.agent.evaluator(series.rules), log) if judge and len(log) else Luck(nothing, nothing)
    lost = losses(series.error_judge.agent, log, series.rules, AGENT) if series.error_judge else None
    return Scored(played.first, log, played.failure, tally(log, len(series.entrants)), luck, lost)


@contextmanager
def _seeded(entrants: Sequence[Entrant], seed: int, first_match: int) -> Iterator[None]:
    """Seed the global generators for a chunk, and the batched agents. The others are reset for each match."""
    sequence = np.random.SeedSequence(seed, spawn_key=(first_match,))
    shared_seed, *seeds = sequence.generate_state(1 + len(entrants)).tolist()
    with borrowed_globals(shared_seed):
        for entrant, own_seed in zip(entrants, seeds, strict=True):
            if entrant.batched and not entrant.scripted:
                reset_agent(entrant.agent, own_seed, entrant.name)
        yield


def time_a_move(entrant: Entrant, rules: Rules) -> float | None:
    """Seconds a move, in whole matches against `greedy`, side by side if it is batched. None if it fails in one.

    A series cannot say: bots move inside compiled code, and other threads run beside them.
    """
    try:
        with _seeded([entrant], 0, 0):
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
        return self.agent.act(view)

    def act_batch(self, views: Views) -> Any:
        view, started = views[0], time.perf_counter()
        actions = self.agent.act_batch(views) if self.batched else [self.act(view)]
        self.seconds, self.moves = self.seconds + time.perf_counter() - started, self.moves + len(views)
        return actions
