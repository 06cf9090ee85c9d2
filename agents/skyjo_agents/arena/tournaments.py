"""`tournament`: several agents at mixed tables, rated."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents import runs
from skyjo_agents.arena import wording
from skyjo_agents.arena.habits import Habits, habits_from
from skyjo_agents.arena.scheduling import MAX_MATCHES, checked_workers, play
from skyjo_agents.arena.scoring import AgentSums, Scored
from skyjo_agents.arena.statistics import SHARES, Interval, Ratio, Wins, win_interval
from skyjo_agents.arena.storage import default_folder, open_folder, play_and_keep
from skyjo_agents.arena.timing import time_a_move
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.entrants import Entrant, enter, unused_name
from skyjo_agents.identity import version_of
from skyjo_agents.loading import AgentLike, listed, read_checkpoint, split_address
from skyjo_agents.matches.series import AgentFailure, Series
from skyjo_agents.matches.transcripts import Replies, replies_parts
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.support.files import user_path
from skyjo_agents.support.tables import Tabulated, TextTable
from skyjo_env import Rules, checks
from skyjo_env.engine.state import Array

ANCHOR = "greedy"
MAX_AGENTS = 100
MATCHES_PER_AGENT = 1000
_CROSS_COLUMNS = 4  # abreast, so that the cross table fits 80 columns

Agents: TypeAlias = AgentLike | Sequence[AgentLike] | Mapping[str, AgentLike]
"""A mapping gives each agent its name."""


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
    fingerprint: str | None
    """Its version, or the hash of its weights. None for an agent that is known only by its moves."""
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
class Tournament(Tabulated):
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
    replies: tuple[Replies, ...] = ()
    """Of each text agent."""

    def parts(self) -> Iterator[str | TextTable]:
        size = len(self.standings)
        labels = [f"{place:>{len(str(size))}} {each.name}" for place, each in enumerate(self.standings, start=1)]
        rows = [
            [
                label,
                wording.rating(each.rating),
                wording.rating_range(each.rating_ci),
                f"{each.matches:,}",
                wording.percent_range(each.win_rate, each.win_rate_ci),
            ]
            for label, each in zip(labels, self.standings, strict=True)
        ]
        yield f"{self.matches:,} matches: {self.rules.describe()}, seed {self.seed}"
        yield TextTable(["agent", "rating", "interval", "matches", "wins"], rows)
        yield "Ratings are Elo points above greedy. Intervals are at 95%."
        cells = [
            [f"{100 * met.win_rate:.1f} of {met.matches:,}" if met else "-" for met in row] for row in self.cross_table
        ]
        for first in range(0, size, _CROSS_COLUMNS):
            last = min(first + _CROSS_COLUMNS, size)
            rows = [[label, *row[first:last]] for label, row in zip(labels, cells, strict=True)]
            yield TextTable(["agent", *map(str, range(first + 1, last + 1))], rows)
        yield wording.cross_caption(self.rules)
        yield "Each cell gives its number of matches."
        yield from replies_parts([(each.agent, each) for each in self.replies])


def tournament(
    agents: Agents,
    *,
    matches: int | None = None,
    out: str | os.PathLike[str] | bool = False,
    resume: bool = False,
    latest: bool = False,
    seed: int = 0,
    workers: int | None = None,
    concurrency: int = 1,
    timed: bool = True,
    progress: bool = True,
    rules: Rules | str | None = None,
    **rule_keywords: Any,
) -> Tournament:
    """Rate the agents, and `greedy` with them, over `matches` matches in all: by default 1,000 for each agent.

    A run's folder stands for all its checkpoints, unless `latest`. `out` is a folder that keeps every match, or True
    for one under ./tournaments; a tournament that it holds already is continued, with `resume` where its agents cannot
    be shown to be the same. `timed` measures each agent's time a move, but for slow ones. The other arguments are as
    for `evaluate`.
    """
    rules, workers = rules_from(rules, rule_keywords, tournament), checked_workers(workers)
    if resume and not out:
        raise ValueError("name the folder to resume as out, or give out=True for the one under ./tournaments")
    entrants, run_folders = _line_up(agents, latest)
    size = len(enter(entrants, rules))
    matches = checks.integer("matches", MATCHES_PER_AGENT * size if matches is None else matches, size, MAX_MATCHES)
    seating = partial(mixed_tables, size, rules.num_players, checks.stream(seed, "seating"))
    series = Series(entrants, rules, seed, seating, concurrency=concurrency)
    series.check_seats()
    path = default_folder(series, resume) if out is True else user_path(out) if out else None
    with open_folder(path, series, resume) if path else nullcontext() as folder:
        sums = _StandingSums(folder.series if folder else series, run_folders, path)
        label = "tournament" if progress else None
        try:
            if folder:
                play_and_keep([folder], matches, workers, label, sums.add)
            else:
                play([series], matches, workers, label, sums.add)
        except AgentFailure as failure:
            failure.finished = sums.result(timed=False) if sums.matches else None
            raise
    return sums.result(timed)


def _line_up(agents: Agents, latest: bool) -> tuple[list[Entrant], list[str | None]]:
    """The agents under distinct names, with the anchor if it was left out; and the run that each was taken from."""
    named = agents.items() if isinstance(agents, Mapping) else [(None, agent) for agent in listed(agents)]
    entrants: list[Entrant] = []
    folders: list[str | None] = []

    def add(entrant: Entrant, name: str, run: str | None) -> None:
        entrants.append(entrant.named(unused_name(name, (other.name for other in entrants))))
        folders.append(run)

    for name, given in named:
        last = Entrant.of(given)
        run = _run_of(given) if isinstance(given, str | os.PathLike) and isinstance(last.source, Checkpoint) else None
        for entrant, suffix in _checkpoints(run, last) if run and not latest else [(last, "")]:
            if len(entrants) == MAX_AGENTS:
                raise ValueError(f"a tournament takes at most {MAX_AGENTS} agents, counting each checkpoint of a run")
            add(entrant, f"{entrant.name if name is None else name}{suffix}", run)
    if ANCHOR not in map(version_of, entrants):
        add(Entrant.of(ANCHOR), ANCHOR, None)
    if len(entrants) < 2:
        raise ValueError(f"a tournament needs at least one agent besides {ANCHOR}")
    return entrants, folders


def _run_of(given: str | os.PathLike[str]) -> str | None:
    *_, path = split_address(given) or [os.fspath(given)]
    return path if user_path(path).is_dir() else None


def _checkpoints(run: str, last: Entrant) -> Iterator[tuple[Entrant, str]]:
    assert isinstance(last.source, Checkpoint)
    for steps, path in runs.checkpoints(user_path(run)).items():
        yield Entrant.of(read_checkpoint(path).with_model(last.source.model)).named(str(Path(last.name))), f"@{steps}"


def mixed_tables(agents: int, players: int, stream: int, indices: Array) -> tuple[Array, Array]:
    """Seat every ordered pair of agents in turn, joined by others drawn by lot, in seats drawn by lot.

    An agent takes a second seat only when all have one. Two players keep their order, so seats are exactly even.
    """
    generator = np.random.PCG64(stream % 2**64).advance(int(indices[0]) * (agents + players))
    agent_lots, seat_lots = np.hsplit(np.random.Generator(generator).random((len(indices), agents + players)), [agents])
    rows, first = np.arange(len(indices)), indices % agents
    second = (first + 1 + indices // agents % (agents - 1)) % agents
    agent_lots[rows, first], agent_lots[rows, second] = -2, -1
    tables = agent_lots.argsort(axis=1)[:, np.arange(players) % agents]
    return indices, tables if players == 2 else np.take_along_axis(tables, seat_lots.argsort(axis=1), axis=1)


class _StandingSums:
    """The running sums from which a `Tournament` is made."""

    def __init__(self, series: Series, run_folders: list[str | None], out: Path | None) -> None:
        self.series, self.matches = series, 0
        self._runs, self._out, self._versions = run_folders, out, [version_of(each) for each in series.entrants]
        self._wins, self._shares = Wins(len(run_folders)), [Ratio() for _ in run_folders]
        self._agents = AgentSums(len(run_folders))

    def add(self, scored: Scored) -> None:
        """Add the matches that follow those added so far."""
        seats, counted = scored.log.seats, scored.tally
        self._wins.add(self.matches, seats, counted.shares)
        self.matches += len(seats)
        self._agents.add(scored)
        for agent, shares in enumerate(self._shares):
            own = seats == agent
            present = own.any(axis=1)
            shares.add((counted.shares * own).sum(axis=1)[present], own.sum(axis=1)[present])

    def result(self, timed: bool) -> Tournament:
        ratings, radii = self._wins.ratings(anchor=self._versions.index(ANCHOR))
        order = np.argsort(-ratings, kind="stable").tolist()
        return Tournament(
            standings=tuple(self._standing(each, float(ratings[each]), float(radii[each]), timed) for each in order),
            cross_table=tuple(tuple(self._head_to_head(row, column) for column in order) for row in order),
            matches=self.matches,
            rules=self.series.rules,
            seed=self.series.seed,
            agents=tuple(entrant.name for entrant in self.series.entrants),
            out=self._out,
            replies=self._agents.replies(self.series),
        )

    def _standing(self, agent: int, rating: float, radius: float, timed: bool) -> Standing:
        entrant, shares = self.series.entrants[agent], self._shares[agent]
        win_rate = shares.estimate if shares.count else 0.0
        return Standing(
            name=entrant.name,
            rating=rating,
            rating_ci=Interval(rating - radius, rating + radius),
            matches=shares.count,
            win_rate=win_rate,
            win_rate_ci=win_interval(win_rate, shares.count) if shares.count else SHARES,
            habits=habits_from(self._agents.counts[agent], time_a_move(entrant, self.series) if timed else None),
            fingerprint=self._versions[agent],
            run=self._runs[agent],
            steps=entrant.checkpoint.steps if entrant.checkpoint else None,
        )

    def _head_to_head(self, row: int, column: int) -> HeadToHead | None:
        share, matches = self._wins.head_to_head(row, column)
        return HeadToHead(share, win_interval(share, matches), max(round(matches), 1)) if matches else None
