"""The agents on offer. Each plays a match here as it would in a plain loop, across restarts too."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from werkzeug.exceptions import Conflict

from skyjo_agents.identity import fingerprint
from skyjo_agents.loading import CHAMPIONS
from skyjo_env import BOT_NAMES, Agent, Game, Rules, View, Views
from skyjo_env.agent import ask, ask_batch, check_agent, reset_agent
from skyjo_env.copies import Copies, playable

BUILT_IN = (*CHAMPIONS, *reversed(BOT_NAMES))  # none of them remembers anything
PATIENCE = 1.0  # seconds that a request waits for another, so that a slow agent ties up only one thread


@dataclass(frozen=True)
class Seated:
    """An agent's seat, as a stored match describes it. The name is only ever looked up among the agents on offer."""

    agent: str
    code: str  # a hash of its source and weights
    settings: str  # and of its other attributes, which may also be what it had remembered before the server started
    seed: int


@dataclass(eq=False)
class Visit:
    """One agent's seats in one match."""

    seats: dict[int, Seated]
    instances: dict[int, Agent] = field(default_factory=dict)
    in_step: bool = False  # whether the agent has seen the match so far. Once unset, its objects are free for others.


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
    """Asked one thing at a time, since users' agents need not be thread-safe."""

    def __init__(self, name: str, agent: Agent) -> None:
        self.name, self.agent = name, agent
        self.code, self.settings = fingerprint(agent, plain_values=False), fingerprint(agent)  # before it plays
        self._player = playable(agent)
        if not isinstance(self._player, Copies):
            reset_agent(agent, secrets.randbits(32), name)
        self._lock = threading.Lock()
        self._visits: list[Visit] = []  # those that hold its objects, the one that it last moved in last

    def check(self, rules: Rules, seats: int) -> None:
        check_agent(self.agent, rules, self.name)
        if isinstance(self._player, Copies):
            self._player.require(seats)

    def seated(self) -> Seated:
        return Seated(self.name, self.code, self.settings, secrets.randbits(32))

    def move(self, visit: Visit, game: Game) -> int:
        with waiting_for(self._lock):
            if not visit.in_step:
                self._sit_down(visit, game.rules)
                self._show_past(visit, game)
                visit.in_step = True
            self._visits.sort(key=lambda other: other is visit)
            return self._ask(visit, game.view(game.player or 0))

    def _sit_down(self, visit: Visit, rules: Rules) -> None:
        self._release([other for other in self._visits if not other.in_step])
        self._visits.append(visit)
        if not isinstance(self._player, Copies):
            return
        for seat, seated in visit.seats.items():
            try:
                visit.instances[seat] = self._player.acquire(seated.seed)
            except ValueError:  # it cannot be copied, so another match must give it up
                self._release(self._visits[:-1])
                visit.instances[seat] = self._player.acquire(seated.seed)

    def _release(self, visits: list[Visit]) -> None:
        for visit in visits:
            visit.in_step = False
            self._visits.remove(visit)
            while visit.instances and isinstance(self._player, Copies):
                self._player.release(visit.instances.popitem()[1])

    def _show_past(self, visit: Visit, game: Game) -> None:
        """Rebuild its memory. Its answers also tell whether it is still the agent that played."""
        if self.name in BUILT_IN:
            return
        repeats = [
            self._ask(visit, before.view(before.player)) == action
            for before, action in game.replay()
            if before.player is not None and before.player in visit.seats
        ]
        if all(repeats):
            return
        if any(seated.settings != self.settings for seated in visit.seats.values()):
            raise AgentChanged(self.name)
        message = "%s looks unchanged but does not repeat its moves, so what it remembers of this match may be wrong"
        logging.getLogger(__name__).warning(message, self.name)

    def _ask(self, visit: Visit, view: View) -> int:
        if isinstance(self._player, Copies):
            return ask(visit.instances[view.player], view, name=self.name)
        return int(ask_batch(self._player, Views.of(view), np.zeros(1, int), self.name)[0])
