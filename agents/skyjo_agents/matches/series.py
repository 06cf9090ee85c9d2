"""`Series`, the definition of a numbered sequence of matches, and `play_chunk`, which plays a range of them.

Such a range is a *chunk*. Its result depends only on the series, and on any state that users' agents keep.
"""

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

PURPOSE = "evaluate"  # selects the stream of deals; training uses other streams
AGENT, OPPONENT = range(2)  # their indices among a series' entrants; further opponents follow
MATCHES_A_CALL = 4  # matches under way per concurrent call, so that the calls stay busy while the last matches end

Schedule = Callable[[Array], tuple[Array, Array]]
"""Maps consecutive match numbers to their deals, `[matches]`, and to each seat's agent, `[matches, players]`."""


class AgentFailure(AgentError):
    """Raised when an agent raises an exception or moves illegally, which stops the matches.

    The agent's own exception, if there is one, is the `__cause__`.

    Attributes:
        name: The agent's name.
        problem: What went wrong, in words.
        view: The `skyjo_env.View` that the agent was given.
        match: The match's number, from 0.
        record: The match up to that move, as JSON that `skyjo_env.Game.from_json` reads.
        finished: The result of the matches before that one, of the type that the call would have returned. None if
        there is no such result.
    """

    def __init__(self, name: str, problem: str, view: View, match: int, record: str) -> None:
        super().__init__(name, problem, view, match)
        self.args = (*self.args, record)
        self.match = match
        self.record = record
        self.finished: Any = None

    def __str__(self) -> str:
        return f"match {self.match}: {super().__str__()}"


@dataclass(frozen=True)
class Series:
    """The agents, rules, seed and seating that determine a sequence of matches, numbered 0, 1, 2 and so on."""

    entrants: Sequence[Entrant]
    """The agents, which `seating` refers to by index."""
    rules: Rules
    """The rules of every match."""
    seed: int
    """The seed of the deals and of the agents."""
    seating: Schedule
    """Gives each match its deal and its seats."""
    luck_judge: ValueJudge | None = None
    """The value agent that measures luck, if any."""
    error_judge: ValueJudge | None = None
    """The value agent that measures the errors of the first agent in `entrants`, if any."""
    illegal: Illegal = "raise"
    """Whether an illegal move raises `AgentFailure` or forfeits the match."""
    paired: bool = False
    """Whether each odd match repeats the cards of the match before it. Agents that may keep state play it as copies."""
    purpose: str = PURPOSE
    """The name of the stream of deals, which keeps training and evaluation apart."""
    chunk_size: int | None = None
    """A fixed number of matches to play together in each batch. By default batches start small and grow."""
    concurrency: int = 1
    """How many calls to users' agents may run at once."""
    transcripts: Path | None = None
    """The folder in which each move of a user's agent is saved as it is made, if any."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, checks.MAX_SEED))
        object.__setattr__(self, "concurrency", checks.integer("concurrency", self.concurrency, 1, MAX_CONCURRENCY))

    @property
    def stream(self) -> int:
        """The random key, made from `seed` and `purpose`, from which every shuffle of the cards is derived."""
        return checks.stream(self.seed, self.purpose)

    @property
    def concurrent(self) -> bool:
        """Whether matches are played at the same time, each on its own thread.

        That is so if `concurrency` is above 1 and one of the agents is a user's agent without an `act_batch` method.
        """
        return self.concurrency > 1 and any(each.may_be_slow and not each.batched for each in self.entrants)

    @property
    def slow(self) -> bool:
        """Whether the agents probably wait for a server: one is a text agent or async, or the matches run on threads.

        Each call to such an agent is expensive, so callers avoid extra calls that measure its speed or repeat a move.
        """
        return self.concurrent or any(entrant.is_slow for entrant in self.entrants)

    def check_seats(self) -> None:
        """Raise ValueError if an agent cannot be copied for as many seats as it will take at once."""
        _, seats = self.seating(np.arange(256))
        tables = MATCHES_A_CALL * self.concurrency if self.concurrent else 1
        for index, entrant in enumerate(self.entrants):
            entrant.require_seats(tables * int((seats == index).sum(axis=1).max()))


def rotated(players: int, indices: Array) -> tuple[Array, Array]:
    """Return the deal and the seating of the matches numbered `indices`, for one agent against copies of an opponent.

    Each match has its own shuffle of the cards, so the deal numbers are `indices` itself. The seating is `[matches,
    players]`, with `AGENT` in one seat and `OPPONENT` in the others. The agent moves one seat on after every match.
    """
    return indices, np.where(indices[:, None] % players == np.arange(players), AGENT, OPPONENT)


@dataclass(frozen=True)
class Played:
    """A batch of consecutively numbered matches that have been played: their moves, and any failure of an agent."""

    first: int
    """The number of the batch's first match."""
    log: MatchLog
    """The moves of the finished matches."""
    failure: AgentFailure | None
    """The agent's exception or illegal move that cut the batch short, if any."""
    calls: Array | None = field(default=None, kw_only=True)
    """`[matches, players, outcomes]`: the counts of text agents' calls, or None if there were none."""


def play_chunk(series: Series, chunk: range, threads: Threads | None = None) -> Played:
    """Play the matches of `series` whose numbers are in `chunk`. An agent's failure is returned, not raised.

    Pass `threads` if other matches are being played meanwhile. The global random generators are then not seeded.
    """
    entrants = series.entrants
    runner = ChunkRunner(series, chunk, threads)
    rows = np.arange(len(chunk))
    together = all(entrant.batched for entrant in entrants)
    try:
        with closing(runner), nullcontext() if threads else seeded(entrants, series.seed, chunk.start):
            for group in [rows] if together else rows[:, None]:
                runner.play(group)
    except AgentError as error:
        row = error.row
        name = entrants[runner.seats[error.row, error.view.player]].name
        failure = AgentFailure(name, error.problem, error.view, chunk[row], runner.game(row).to_json())
        failure.__cause__ = error.__cause__
        if together and row and not series.transcripts:  # the matches before it were cut short too
            before = play_chunk(series, chunk[:row], threads)
            return dataclasses.replace(before, failure=before.failure or failure)
        return _played(runner, chunk.start, 0 if together else row, failure)
    return _played(runner, chunk.start, len(chunk))


def _played(runner: ChunkRunner, first: int, matches: int, failure: AgentFailure | None = None) -> Played:
    """Return the moves and the text agents' calls of the runner's first `matches` matches, numbered from `first`."""
    log = dataclasses.replace(runner.match_log(), seats=np.ascontiguousarray(runner.seats))
    calls = runner.calls[:matches]
    return Played(first, log[:matches], failure, calls=calls if calls.any() else None)


@contextmanager
def seeded(entrants: Sequence[Entrant], seed: int, first_match: int) -> Iterator[None]:
    """Seed the global random generators and the agents with `act_batch`, for a batch that starts at `first_match`.

    Other agents are not seeded here, since they are reset for each match.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(first_match,))
    shared_seed, *seeds = sequence.generate_state(1 + len(entrants)).tolist()
    with borrowed_globals(shared_seed):
        for entrant, own_seed in zip(entrants, seeds, strict=True):
            if entrant.batched and not entrant.scripted:
                reset_agent(entrant.agent, own_seed, entrant.name)
        yield
