"""The agents on offer. Each plays a match here as it would in a plain loop, across restarts too."""

import logging
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from werkzeug.exceptions import Conflict

from skyjo_agents.entrants import Entrant
from skyjo_agents.identity import as_stored, has_version, version_of
from skyjo_agents.loading import PERFECT, is_built_in, respelled
from skyjo_agents.value.champion import VERSIONS, is_champion, versioned_name
from skyjo_agents.value.perfect import PerfectAgent, is_solved
from skyjo_env import BOT_NAMES, Agent, Game, Rules, View, Views
from skyjo_env.agent import ask, ask_batch, check_agent, reset_agent
from skyjo_env.copies import Copies

BUILT_IN = "champion", "champion-search", *reversed(BOT_NAMES), PERFECT  # always on offer
PATIENCE = 1.0  # seconds that a request waits for another, so that a slow agent ties up only one thread
_TRIES = 5  # an agent that gives the same other answers this often has changed, and did not just draw them


@dataclass(frozen=True)
class Seated:
    """An agent's seat, as a stored match describes it. The name is only ever looked up among the agents on offer."""

    agent: str
    version: str | None  # without one, the agent is known by its moves
    seed: int


@dataclass(eq=False)
class AgentSeats:
    """One agent's seats in one match, and the instances that sit in them."""

    seats: dict[int, Seated]
    instances: dict[int, Agent] = field(default_factory=dict)
    in_step: bool = False  # whether the agent has seen the match so far. Once unset, its objects are free for others.
    known: Entrant | None = None  # the agent, once it is known to be the one that began the match


class AgentChanged(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has changed since this match began: start the server with the agent as it was")


@contextmanager
def waiting_for(lock: threading.Lock) -> Iterator[None]:
    if not lock.acquire(timeout=PATIENCE):
        raise Conflict("an agent is still thinking")
    try:
        yield
    finally:
        lock.release()


class Opponent:
    """An agent on offer. It is asked one thing at a time, since users' agents need not be thread-safe."""

    def __init__(self, name: str, agent: Agent | Entrant) -> None:
        self._entrant = Entrant.of(agent).named(name)
        self.name, self.agent, self._player = name, self._entrant.agent, self._entrant.player
        if self._entrant.batched:
            reset_agent(self.agent, secrets.randbits(32), name)
        self._lock = threading.Lock()
        self._holders: list[AgentSeats] = []  # those that hold its objects, the one that it last moved in last

    def check(self, game: Rules | View, seats: int) -> None:
        """Raise ValueError unless it can take this many seats under these rules, or from this position on."""
        if not isinstance(self.agent, PerfectAgent):  # whose own check would solve the game, at each change of the form
            check_agent(self.agent, game.rules if isinstance(game, View) else game, self.name)
        elif not is_solved(game):
            raise ValueError(f"{self.name} plays only a game that it has solved. Choose Mini, or another player")
        self._entrant.require_seats(seats)

    def seated(self) -> Seated:
        return Seated(self.name, version_of(self._entrant), secrets.randbits(32))

    def fits(self, seated: Seated) -> bool:
        """Whether it may be the agent of that seat. If no version was stored, its first move will tell."""
        return seated.version is None or has_version(as_stored(self._entrant, seated.version), seated.version)

    def move(self, seats: AgentSeats, game: Game) -> int:
        with waiting_for(self._lock):
            if seats.known is None:
                seats.known = self._recognise(seats, game)
            elif not seats.in_step:
                self._catch_up(seats.known, seats, game)
            seats.in_step = True
            self._holders.sort(key=lambda other: other is seats)
            return self._ask(seats.known, seats, game.view(game.player or 0))

    def _recognise(self, seats: AgentSeats, game: Game) -> Entrant:
        """The agent that began the match, shown its past. Raises AgentChanged if this one plays otherwise."""
        version, entrant = next(iter(seats.seats.values())).version, self._entrant
        if version or entrant.scripted or entrant.is_slow:
            self._catch_up(entrant := as_stored(entrant, version), seats, game)
            return entrant
        candidates = [entrant] * _TRIES
        if is_champion(entrant.source):
            candidates = [as_stored(entrant, versioned_name(entrant.source, each)) for each in reversed(VERSIONS)]
        answers, kept = set(), tuple(action for _, action in _decisions(seats, game))
        for candidate in candidates:
            if (answered := self._show_past(candidate, seats, game)) == kept:
                return candidate
            answers.add(answered)
        if len(answers) == 1 or entrant.is_ours:
            raise AgentChanged(self.name)
        message = (
            "%s does not repeat its moves, so it may have changed, and what it remembers of this match may be wrong"
        )
        logging.getLogger(__name__).warning(message, self.name)
        return entrant

    def _catch_up(self, entrant: Entrant, seats: AgentSeats, game: Game) -> None:
        if entrant.may_remember:
            self._show_past(entrant, seats, game)
        elif not entrant.is_ours:
            self._seat(seats)

    def _show_past(self, entrant: Entrant, seats: AgentSeats, game: Game) -> tuple[int, ...]:
        """Seat it anew, and ask for each of its moves so far, which rebuilds its memory. Returns its answers."""
        self._seat(seats)
        return tuple(self._ask(entrant, seats, view) for view, _ in _decisions(seats, game))

    def _seat(self, seats: AgentSeats) -> None:
        self._release([other for other in self._holders if not other.in_step])
        self._holders.append(seats)
        if isinstance(self._player, Copies):
            for seat, seated in seats.seats.items():
                try:
                    seats.instances[seat] = self._player.acquire(seated.seed)
                except ValueError:  # it cannot be copied, so another match must give it up
                    self._release(self._holders[:-1])
                    seats.instances[seat] = self._player.acquire(seated.seed)

    def _release(self, holders: list[AgentSeats]) -> None:
        for seats in holders:
            seats.in_step = False
            self._holders.remove(seats)
            while seats.instances and isinstance(self._player, Copies):
                self._player.release(seats.instances.popitem()[1])

    def _ask(self, entrant: Entrant, seats: AgentSeats, view: View) -> int:
        if entrant.batched:
            return int(ask_batch(entrant.agent, Views.of(view), np.zeros(1, int), self.name)[0])
        return ask(seats.instances[view.player], view, name=self.name)


class Opponents:
    """The agents on offer, and any other built-in agent that a kept match names, such as an earlier champion."""

    def __init__(self, offered: Mapping[str, Agent | Entrant]) -> None:
        self.offered = list(offered)
        self._loaded = {name: Opponent(name, agent) for name, agent in offered.items()}

    def __getitem__(self, name: str) -> Opponent:
        """Raises ValueError for an agent of the user's that this server was not given."""
        if name in self._loaded:
            return self._loaded[name]
        if not is_built_in(respelled(name)):
            raise ValueError(f"{name} is not on offer here: start the server with it after --against")
        return self._loaded.setdefault(name, Opponent(name, Entrant.of(name)))


def _decisions(seats: AgentSeats, game: Game) -> Iterator[tuple[View, int]]:
    """What the agent has seen and done in this match."""
    for before, action in game.replay():
        if before.player is not None and before.player in seats.seats:
            yield before.view(before.player), action
