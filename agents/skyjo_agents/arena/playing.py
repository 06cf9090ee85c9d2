"""Plays one chunk of a series of matches. Its result depends on nothing outside the chunk."""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from skyjo_agents.arena.adjusting import LuckJudge
from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.tally import Matches, Tally, tally
from skyjo_env import AgentError, Rules, View, checks
from skyjo_env.agent import ask, reset_agent
from skyjo_env.driver import FINISHED, Driver
from skyjo_env.engine.state import Array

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
    judge: LuckJudge | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checks.integer("seed", self.seed, 0, checks.MAX_SEED))

    @property
    def stream(self) -> int:
        return checks.stream(self.seed, PURPOSE)


@dataclass(frozen=True)
class Played:
    matches: Matches
    driver: Driver  # holds just those matches
    failure: AgentFailure | None  # what cut the chunk short


@dataclass(frozen=True)
class Scored:
    matches: Matches
    tally: Tally
    margins: Array  # as in the tally, less luck if there is a judge
    shares: Array  # likewise
    failure: AgentFailure | None


def play_chunk(series: Series, chunk: range, abandoned: threading.Event | None = None) -> Played:
    deals, seats = series.seating(np.arange(chunk.start, chunk.stop))
    bots = [entrant.agent if entrant.scripted else None for entrant in series.entrants]
    driver = Driver(series.rules, len(chunk), bots, record=True)
    driver.start(np.arange(len(chunk)), series.stream, deals, seats)
    driver.run()
    failure = None
    with seeded(series.entrants, series.seed, chunk.start):
        while (driver.matches.waiting != FINISHED).any():
            if abandoned and abandoned.is_set():
                raise InterruptedError
            try:
                driver.step(_ask_all(series, driver, chunk))
            except AgentFailure as error:
                # The matches before it are played out, unless the agent fails in one of those too.
                unfinished = np.flatnonzero(driver.matches.waiting != FINISHED)
                _keep_first(driver, int(unfinished[0]) if failure else error.match - chunk.start)
                failure = failure or error
    held = driver.matches
    return Played(Matches(chunk.start, deals[: driver.size], held.seats, held.log, held.moves), driver, failure)


def score(series: Series, played: Played) -> Scored:
    counted = tally(played.matches, series.rules, series.stream, len(series.entrants))
    margin_luck, win_luck = series.judge.measure(played.driver) if series.judge and len(played.matches) else (0, 0)
    return Scored(played.matches, counted, counted.margins - margin_luck, counted.shares - win_luck, played.failure)


def _ask_all(series: Series, driver: Driver, chunk: range) -> Array:
    actions = np.zeros(driver.size, np.int64)
    for index, entrant in enumerate(series.entrants):
        if not entrant.scripted and len(rows := np.flatnonzero(driver.matches.waiting == index)):
            try:
                actions[rows] = ask(entrant.agent, driver.views(rows), rows)
            except AgentError as error:
                match, record = chunk[error.row], driver.game(error.row).to_json()
                raise AgentFailure(entrant.name, error.problem, error.view, match, record) from error.__cause__
    return actions


def _keep_first(driver: Driver, size: int) -> None:
    driver.matches, driver.size = type(driver.matches)(*(array[:size] for array in driver.matches)), size


@contextmanager
def seeded(entrants: Sequence[Entrant], seed: int, first_match: int) -> Iterator[None]:
    """Seed the agents for a chunk, and lend them Python's and numpy's global generators, seeded too."""
    if all(entrant.fits_threads for entrant in entrants):  # other threads may be playing
        yield
        return
    sequence = np.random.SeedSequence(seed, spawn_key=(first_match,))
    shared_seed, *seeds = sequence.generate_state(1 + len(entrants)).tolist()
    before = random.getstate(), np.random.get_state()
    random.seed(shared_seed)
    np.random.seed(shared_seed)
    try:
        for entrant, own_seed in zip(entrants, seeds, strict=True):
            if not entrant.scripted:
                reset_agent(entrant.agent, own_seed, entrant.name)
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
