"""A tournament's agents, and who sits where in each of its matches."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skyjo_agents import runs
from skyjo_agents.arena.entrants import Entrant, warn_of_other_rules
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike, listed, read_checkpoint, split_address
from skyjo_agents.support.files import user_path
from skyjo_env import Rules
from skyjo_env.agent import check_agent, name_of
from skyjo_env.engine.state import Array

ANCHOR = "greedy"
MAX_AGENTS = 100

Agents = AgentLike | Sequence[AgentLike] | Mapping[str, AgentLike]
"""A mapping gives each agent its name."""


@dataclass(frozen=True)
class Lineup:
    entrants: list[Entrant]
    runs: list[str | None]  # the run's folder that each came from
    anchor: int
    fingerprints: dict[str, str]  # by name, from before any of them played


def line_up(agents: Agents, rules: Rules, latest: bool) -> Lineup:
    """The agents under distinct names, a run standing for all its checkpoints, and the anchor if it was left out."""
    named = agents.items() if isinstance(agents, Mapping) else [(None, agent) for agent in listed(agents)]
    entrants: list[Entrant] = []
    folders: list[str | None] = []
    for name, given in named:
        last = Entrant.of(given)
        run = _run_of(given) if isinstance(given, str | os.PathLike) and isinstance(last.source, Checkpoint) else None
        for entrant, suffix in _checkpoints(run, last) if run and not latest else [(last, "")]:
            if len(entrants) == MAX_AGENTS:
                raise ValueError(f"a tournament takes at most {MAX_AGENTS} agents, counting each checkpoint of a run")
            entrants.append(_renamed(entrant, f"{entrant.name if name is None else name}{suffix}", entrants))
            folders.append(run)
    if not any(map(_is_anchor, entrants)):
        entrants.append(_renamed(Entrant.of(ANCHOR), ANCHOR, entrants))
        folders.append(None)
    if len(entrants) < 2:
        raise ValueError(f"a tournament needs at least one agent besides {ANCHOR}")
    for entrant in entrants:
        check_agent(entrant.agent, rules, entrant.name)
    warn_of_other_rules(entrants, rules)
    fingerprints = {entrant.name: entrant.fingerprint for entrant in entrants}
    return Lineup(entrants, folders, list(map(_is_anchor, entrants)).index(True), fingerprints)


def _run_of(given: str | os.PathLike[str]) -> str | None:
    *_, path = split_address(given) or [os.fspath(given)]
    return path if user_path(path).is_dir() else None


def _is_anchor(entrant: Entrant) -> bool:
    return entrant.scripted and name_of(entrant.agent) == ANCHOR


def _checkpoints(run: str, last: Entrant) -> Iterator[tuple[Entrant, str]]:
    assert isinstance(last.source, Checkpoint)
    for steps, path in runs.checkpoints(user_path(run)).items():
        entrant = Entrant.of(read_checkpoint(path).with_model(last.source.model))
        yield dataclasses.replace(entrant, name=str(Path(last.name))), f"@{steps}"


def _renamed(entrant: Entrant, name: str, others: list[Entrant]) -> Entrant:
    return dataclasses.replace(entrant, name=unused_name(name, {other.name for other in others}))


def unused_name(name: str, taken: set[str]) -> str:
    candidates = [name, *(f"{name}#{number}" for number in range(2, len(taken) + 2))]
    return next(each for each in candidates if each not in taken)


def mixed_tables(agents: int, players: int, stream: int, indices: Array) -> tuple[Array, Array]:
    """Every ordered pair of agents in turn, joined by others drawn by lot, in seats drawn by lot.

    An agent takes a second seat only when all have one. Two players keep their order, so seats are exactly even.
    """
    generator = np.random.PCG64(stream % 2**64).advance(int(indices[0]) * (agents + players))
    agent_lots, seat_lots = np.hsplit(np.random.Generator(generator).random((len(indices), agents + players)), [agents])
    rows, first = np.arange(len(indices)), indices % agents
    second = (first + 1 + indices // agents % (agents - 1)) % agents
    agent_lots[rows, first], agent_lots[rows, second] = -2, -1
    tables = agent_lots.argsort(axis=1)[:, np.arange(players) % agents]
    return indices, tables if players == 2 else np.take_along_axis(tables, seat_lots.argsort(axis=1), axis=1)
