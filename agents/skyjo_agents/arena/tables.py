"""Who sits with the agent in an evaluation: one opponent in every seat, a fixed mixed table, or a pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.arena.entrants import Entrant, enter
from skyjo_agents.loading import AgentLike
from skyjo_env import Pool, Rules
from skyjo_env.engine.state import Array

AGENT, OPPONENT = range(2)  # their indices among a series' entrants; further opponents follow

Against: TypeAlias = AgentLike | Pool | Sequence[AgentLike | Pool]
"""A list has one for each other seat, in turn order after the agent."""


@dataclass(frozen=True)
class Opposition:
    name: str
    entrants: list[Entrant]
    odds: Array  # [other seats, entrants]

    @classmethod
    def of(cls, against: Against, rules: Rules) -> "Opposition":
        others, mixed = rules.num_players - 1, isinstance(against, list | tuple)
        by_seat: list[Any] = list(against) if isinstance(against, list | tuple) else [against] * others
        if len(by_seat) != others:
            raise ValueError(f"a mixed table of {others + 1} players needs {others} opponents, not {len(by_seat)}")
        pools = [seat if isinstance(seat, Pool) else Pool([seat]) for seat in by_seat]
        members = {_identity(member): member for pool in pools for member in pool.members}
        entrants = dict(zip(members, enter(members.values(), rules), strict=True))
        odds, names = np.zeros((others, len(entrants))), []
        for seat, pool in enumerate(pools):
            for member, weight in zip(pool.members, pool.weights, strict=True):
                odds[seat, list(members).index(_identity(member))] += weight
            shares = [f" {weight:.0%}" if len(set(pool.weights)) > 1 else "" for weight in pool.weights]
            listed = ", ".join(
                entrants[_identity(each)].name + share for each, share in zip(pool.members, shares, strict=True)
            )
            names.append(f"pool({listed})" if isinstance(by_seat[seat], Pool) else listed)
        return cls(" + ".join(names) if mixed else names[0], list(entrants.values()), odds)


def _identity(member: object) -> object:
    return member if isinstance(member, str) else id(member)


def rotated(players: int, indices: Array) -> tuple[Array, Array]:
    """The agent moves one seat on after every match."""
    return indices, np.where(indices[:, None] % players == np.arange(players), AGENT, OPPONENT)


def drawn(odds: Array, stream: int, indices: Array) -> tuple[Array, Array]:
    """As `rotated`, with each other seat's opponent drawn by its odds."""
    others = len(odds)
    generator = np.random.Generator(np.random.PCG64(stream % 2**64).advance(int(indices[0]) * others))
    lots = generator.random((len(indices), others, 1))
    after_agent = OPPONENT + (lots * odds.sum(axis=1, keepdims=True) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=2)
    table = np.column_stack([np.full(len(indices), AGENT), after_agent])
    return indices, np.take_along_axis(table, (np.arange(others + 1) - indices[:, None]) % (others + 1), axis=1)
