"""Who a single learner plays against: the forms that `opponents` may take."""

import reprlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.agent import Agent, check_agent
from skyjo_env.bots import Bot
from skyjo_env.engine.state import Array
from skyjo_env.rules import Rules


class Pool:
    """Bots' names and agents, of which each seat draws one for each match: in proportion to `weights`, or evenly."""

    def __init__(self, members: Iterable[Agent | str], weights: Iterable[float] | None = None) -> None:
        if isinstance(members, str | set | dict) or not isinstance(members, Iterable):
            raise ValueError(f"a pool takes a list of bots' names and agents, not {reprlib.repr(members)}")
        self.members = tuple(members)
        if not self.members:
            raise ValueError("a pool needs at least one member")
        try:
            shares = np.ones(len(self.members)) if weights is None else np.array(list(weights), float)
        except (TypeError, ValueError):
            raise ValueError(f"a pool's weights are a list of numbers, not {reprlib.repr(weights)}") from None
        if shares.shape != (len(self.members),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
            raise ValueError(
                f"a pool of {len(self.members)} needs as many weights, finite, at least 0 and not all 0, "
                f"not {reprlib.repr(shares.tolist())}"
            )
        self.weights: tuple[float, ...] = tuple((shares / shares.sum()).tolist())

    def __repr__(self) -> str:
        return f"Pool({list(self.members)}, weights={list(self.weights)})"


Opponent: TypeAlias = Agent | str | Pool
Opponents: TypeAlias = Opponent | list[Any] | tuple[Opponent, ...]
"""One for all the other seats, or one for each of them, in turn order after the learner."""


def seat_odds(opponents: Opponents, rules: Rules) -> tuple[list[Agent], Array]:
    """The distinct agents, and for each of the other seats the chance that it goes to each of them."""
    others = rules.num_players - 1
    by_seat = list(opponents) if isinstance(opponents, list | tuple) else [opponents] * others
    if len(by_seat) != others:
        raise ValueError(
            f"a list of opponents has one for each other seat: {others} at a table of {rules.num_players}, "
            f"not {len(by_seat)}. To draw from them for each match, pass skyjo_env.Pool([...])"
        )
    pools = [seat if isinstance(seat, Pool) else Pool([seat]) for seat in by_seat]
    agents = {_identity(member): _checked(member, rules) for pool in pools for member in pool.members}
    columns = {identity: column for column, identity in enumerate(agents)}
    odds = np.zeros((others, len(agents)))
    for seat, pool in enumerate(pools):
        for member, weight in zip(pool.members, pool.weights, strict=True):
            odds[seat, columns[_identity(member)]] += weight
    return list(agents.values()), odds


def _identity(member: Agent | str) -> str | int:
    """An agent in several seats is still one agent, and gets one call for them all."""
    return member if isinstance(member, str) else id(member)


def _checked(member: Agent | str, rules: Rules) -> Agent:
    if not isinstance(member, str):
        check_agent(member, rules)
        return member
    try:
        return Bot(member)
    except ValueError as error:
        raise ValueError(f"{error}, or an agent object, such as skyjo_agents.load(name) returns") from None
