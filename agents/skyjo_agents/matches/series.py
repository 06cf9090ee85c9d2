"""A series of matches, and playing one chunk of it. Its result depends on nothing outside but what agents remember."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skyjo_agents.entrants import Entrant, ValueJudge
from skyjo_agents.matches.chunk_runner import ChunkRunner, Threads
from skyjo_env import AgentError, Rules, View, checks
from skyjo_env.agent import MAX_CONCURRENCY, reset_agent
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals
from skyjo_env.records.match_log import MatchLog
from skyjo_env.spaces import Illegal

PURPOSE = "evaluate"  # training deals from other streams
AGENT, OPPONENT = range(2)  # their indices among a series' entrants; further opponents follow
MATCHES_A_CALL = 4  # under way for each call at once, so that the calls stay busy while the last matches end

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
