"""A tournament's result, and the running sums that it is made from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from skyjo_agents.arena.habits import Habits, habits_from
from skyjo_agents.arena.lineup import Lineup
from skyjo_agents.arena.ratings import Wins
from skyjo_agents.arena.statistics import SHARES, Interval, Ratio, win_interval
from skyjo_agents.arena.tally import COUNTS, Tally
from skyjo_agents.checkpoint import Checkpoint
from skyjo_env import Rules
from skyjo_env.engine.state import Array


@dataclass(frozen=True)
class Standing:
    name: str
    rating: float
    """Elo points above `greedy`."""
    rating_ci: Interval
    matches: int
    win_rate: float
    """For each seat that it took, against whoever it met."""
    win_rate_ci: Interval
    habits: Habits
    fingerprint: str
    """A hash of its weights, or of its source files and state."""
    run: str | None
    """The run's folder that it was taken from."""
    steps: int | None
    """How long a checkpoint was trained."""


@dataclass(frozen=True)
class HeadToHead:
    """The matches that one of two agents won while the other was at the table."""

    win_rate: float
    """The first one's share of them, seat for seat."""
    win_rate_ci: Interval
    matches: int


@dataclass(frozen=True)
class Tournament:
    standings: tuple[Standing, ...]
    """Best first."""
    cross_table: tuple[tuple[HeadToHead | None, ...], ...]
    """[agent][opponent], in the order of the standings. None where neither won a match in which they met."""
    matches: int
    rules: Rules
    seed: int
    agents: tuple[str, ...]
    """The names in the order of entry, on which the seating depends."""
    out: Path | None = field(compare=False)


class Book:
    def __init__(self, lineup: Lineup) -> None:
        agents = len(lineup.entrants)
        self.lineup, self.matches, self.wins = lineup, 0, Wins(agents)
        self.counts = np.zeros((agents, COUNTS), np.int64)
        self.shares = [Ratio() for _ in range(agents)]

    def add(self, seats: Array, counted: Tally) -> None:
        """The matches that follow those added so far."""
        self.wins.add(self.matches, seats, counted.shares)
        self.matches += len(seats)
        self.counts += counted.counts
        for agent, shares in enumerate(self.shares):
            own = seats == agent
            present = own.any(axis=1)
            shares.add((counted.shares * own).sum(axis=1)[present], own.sum(axis=1)[present])

    def result(
        self, rules: Rules, seed: int, out: Path | None, timings: list[float | None] | None = None
    ) -> Tournament:
        ratings, radii = self.wins.ratings(self.lineup.anchor)
        order = np.argsort(-ratings, kind="stable").tolist()
        return Tournament(
            standings=tuple(
                self._standing(agent, float(ratings[agent]), float(radii[agent]), timings[agent] if timings else None)
                for agent in order
            ),
            cross_table=tuple(tuple(self._head_to_head(row, column) for column in order) for row in order),
            matches=self.matches,
            rules=rules,
            seed=seed,
            agents=tuple(entrant.name for entrant in self.lineup.entrants),
            out=out,
        )

    def _standing(self, agent: int, rating: float, radius: float, seconds_per_move: float | None) -> Standing:
        entrant, shares = self.lineup.entrants[agent], self.shares[agent]
        win_rate = shares.estimate if shares.count else 0.0
        return Standing(
            name=entrant.name,
            rating=rating,
            rating_ci=Interval(rating - radius, rating + radius),
            matches=shares.count,
            win_rate=win_rate,
            win_rate_ci=win_interval(win_rate, shares.count) if shares.count else SHARES,
            habits=habits_from(self.counts[agent], seconds_per_move),
            fingerprint=self.lineup.fingerprints[entrant.name],
            run=self.lineup.runs[agent],
            steps=entrant.source.steps if isinstance(entrant.source, Checkpoint) else None,
        )

    def _head_to_head(self, row: int, column: int) -> HeadToHead | None:
        share, matches = self.wins.head_to_head(row, column)
        return HeadToHead(share, win_interval(share, matches), max(round(matches), 1)) if matches else None
