"""The `opponents` keyword of the environments: the forms that it takes, and who gets which seat in each match."""

import reprlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from skyjo_env import checks
from skyjo_env.agent import Agent, check_agent, reset_agent
from skyjo_env.bots import Bot
from skyjo_env.copies import Copies, playable
from skyjo_env.engine.chance import below, derive
from skyjo_env.engine.state import Array
from skyjo_env.jit import kernel
from skyjo_env.rules import Rules
from skyjo_env.runner import Runner

CALLER = 0  # the index of the caller, who is the learner, in a runner's list of agents
ANY_SEAT = -1
_SEATS_KEY = -3  # `derive(match key, _SEATS_KEY)` seeds the seating; rounds and bots use other indices
_TICKETS = 2**30  # a seat's opponent is chosen by a random number below this


class Pool:
    """A set of opponents, from which each opposing seat draws one at random for each match.

    Args:
        members: Bots' names, agents or classes of agents.
        weights: The relative chance of each member. By default, all are equally likely.

    Attributes:
        members: The members, as a tuple.
        weights: The chance of each member, as a tuple that sums to 1.

    Raises:
        ValueError: If there is no member, or the weights are not one finite, non-negative number for each member with a
            positive sum.

    Example:
        >>> from skyjo_env import Pool
        >>> Pool(["guide", "expert"], weights=[1, 3])
        Pool(['guide', 'expert'], weights=[0.25, 0.75])
    """

    def __init__(self, members: Iterable[Any], weights: Iterable[float] | None = None) -> None:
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


Opponent: TypeAlias = Agent | type | str | Pool
Opponents: TypeAlias = Opponent | list[Any] | tuple[Opponent, ...]
"""One opponent for all the other seats, or a list with one for each other seat, in turn order after the learner."""


def seat_odds(opponents: Any, rules: Rules) -> tuple[list[Any], Array]:
    """Return the distinct opponents, and an `[other seats, opponents]` array of the chance of each in each seat."""
    others = rules.num_players - 1
    by_seat = list(opponents) if isinstance(opponents, list | tuple) else [opponents] * others
    if len(by_seat) != others:
        raise ValueError(
            f"a list of opponents has one for each other seat: {others} at a table of {rules.num_players}, "
            f"not {len(by_seat)}. To draw from them for each match, pass skyjo_env.Pool([...])"
        )
    pools = [seat if isinstance(seat, Pool) else Pool([seat]) for seat in by_seat]
    members = {_identity(member): member for pool in pools for member in pool.members}
    odds = np.zeros((others, len(members)))
    for seat, pool in enumerate(pools):
        for member, weight in zip(pool.members, pool.weights, strict=True):
            odds[seat, list(members).index(_identity(member))] += weight
    return list(members.values()), odds


def _identity(member: object) -> str | int:
    """Return a dict key for an opponent: its name if it is a string, or else its `id`.

    An opponent that appears in several seats then counts once, and is asked for all its moves in one batch.
    """
    return member if isinstance(member, str) else id(member)


class Seating:
    """Assigns the learner and the opponents to the seats of each new match that a `Runner`, the game loop, plays.

    Matches that are already running keep their old opponents.
    """

    def __init__(self, runner: Runner, opponents: Opponents) -> None:
        members, odds = seat_odds(opponents, runner.rules)
        self._players = [_player(member, runner.rules) for member in members]
        for player, seats_a_game in zip(self._players, (odds > 0).sum(axis=0).tolist(), strict=True):
            if isinstance(player, Copies):
                player.require(runner.size * seats_a_game)
        old = runner.players
        seats = runner.matches.seats  # running matches keep their opponents, under new indices
        agents = {id(agent): agent for agent in [None, *self._players, *(old[index] for index in np.unique(seats))]}
        indices = {identity: index for index, identity in enumerate(agents)}
        seats[:] = np.array([indices.get(id(agent), CALLER) for agent in old])[seats]
        runner.set_agents(list(agents.values()))
        self._last_tickets = np.round(odds.cumsum(axis=1) * _TICKETS).astype(np.int64)

    def reset(self, seed: int, purpose: str) -> None:
        """Seed the batched opponents, which are those with an `act_batch` method.

        Each gets its own hash of `seed` and of the label `purpose`, such as "train", which lets one seed give different
        random numbers for different uses. An opponent without `act_batch` is instead seeded when it takes a seat in a
        match.
        """
        for index, player in enumerate(self._players):
            if not isinstance(player, Copies):  # the seed is hashed, or an agent could work out the cards
                reset_agent(player, checks.stream(seed, f"{purpose} opponent {index}") % 2**32)

    def draw(self, streams: Array, matches: Array, callers_seats: Array) -> Array:
        """Assign agents to seats, reproducibly for each match.

        Args:
            streams: `[matches]`, the 64-bit seed of the series that each match belongs to.
            matches: `[matches]`, each match's number in its series.
            callers_seats: `[matches]`, the learner's seat, or ANY_SEAT to draw it at random.

        Returns:
            `[matches, players]`, the index in the runner's agents of the agent in each seat.
        """
        seats = np.empty((len(matches), len(self._last_tickets) + 1), np.int64)
        _draw_seats(streams, matches, callers_seats, self._last_tickets, seats)
        return seats


def _player(member: Any, rules: Rules) -> Agent | Copies:
    if isinstance(member, Copies):
        return member
    if isinstance(member, str):
        try:
            return Bot(member)
        except ValueError as error:
            raise ValueError(f"{error}, or an agent object, such as skyjo_agents.load(name) returns") from None
    make = member if isinstance(member, type) and hasattr(member, "act") else None
    check_agent(agent := make() if make else member, rules)
    return playable(agent, make)


@kernel
def _draw_seats(streams: Array, matches: Array, callers_seats: Array, last_tickets: Array, seats: Array) -> None:
    players = seats.shape[1]
    for row in range(len(matches)):
        key = derive(derive(streams[row], matches[row]), _SEATS_KEY)
        seat = below(derive(key, 0), players) if callers_seats[row] == ANY_SEAT else callers_seats[row]
        seats[row, seat] = CALLER
        for other in range(1, players):
            ticket = below(derive(key, other), _TICKETS)
            drawn = 0
            while ticket >= last_tickets[other - 1, drawn]:
                drawn += 1
            seats[row, (seat + other) % players] = CALLER + 1 + drawn
