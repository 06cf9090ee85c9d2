"""Plays one chunk of a series of matches. Its result depends on nothing outside the chunk but what agents remember."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from skyjo_agents.arena.adjusting import Judge
from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.errors import losses
from skyjo_agents.arena.tally import Tally, tally
from skyjo_agents.value.search.control_variates import Luck, match_luck
from skyjo_env import AgentError, Rules, View, checks
from skyjo_env.agent import reset_agent
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals
from skyjo_env.records.match_log import MatchLog
from skyjo_env.runner import Runner
from skyjo_env.spaces import Illegal

PURPOSE = "evaluate"  # training deals from other streams

Seating = Callable[[Array], tuple[Array, Array]]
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
    seating: Seating
    judge: Judge | None = None
    critic: Judge | None = None
    """Counts the first entrant's errors."""
    illegal: Illegal = "raise"
    paired: bool = False
    """Whether each odd match has the cards of the one before it, which no agent may then remember."""
    purpose: str = PURPOSE

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, checks.MAX_SEED))

    @property
    def stream(self) -> int:
        return checks.stream(self.seed, self.purpose)

    def check_seats(self) -> None:
        """Raise ValueError if an agent has to take more seats at a table than it can."""
        _, seats = self.seating(np.arange(256))
        for index, entrant in enumerate(self.entrants):
            entrant.require_seats(int((seats == index).sum(axis=1).max()), self.rules)


@dataclass(frozen=True)
class Played:
    first: int  # the first match's index in the series
    log: MatchLog
    failure: AgentFailure | None  # what cut the chunk short


@dataclass(frozen=True)
class Scored(Played):
    tally: Tally
    luck: Luck  # all zero without a judge
    losses: Array | None  # with a critic


def play_chunk(series: Series, chunk: range, abandoned: threading.Event | None = None) -> Played:
    """With `abandoned`, other threads are playing too, so the global generators are left alone."""
    entrants, indices = series.entrants, np.arange(chunk.start, chunk.stop)
    deals, seats = series.seating(indices)
    players, taken = [entrant.player for entrant in entrants], seats
    if series.paired:
        players, taken = players + [entrant.twin for entrant in entrants], seats + indices[:, None] % 2 * len(players)
    together = all(entrant.batched for entrant in entrants)
    runner = Runner(series.rules, len(chunk), players, agents_illegal=series.illegal, record=True)
    rows = np.arange(len(chunk))
    try:
        with closing(runner), nullcontext() if abandoned else seeded(entrants, series.seed, chunk.start):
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
    log, judge, nothing = played.log, series.judge, np.zeros(played.log.seats.shape)
    luck = match_luck(judge.agent.evaluator(series.rules), log) if judge and len(log) else Luck(nothing, nothing)
    lost = losses(series.critic.agent, log, series.rules, agent=0) if series.critic else None
    return Scored(played.first, log, played.failure, tally(log, len(series.entrants)), luck, lost)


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
