"""The agents that a person can play against in the web app.

Each agent gets the same calls in a match as it would in a plain game loop, even if the server restarts in between.
"""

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
PATIENCE = 1.0  # seconds that a request waits for a lock, so that a slow agent ties up only one thread
# An agent that departs from its stored moves in the same way this many times has changed, and is not merely random.
_TRIES = 5


@dataclass(frozen=True)
class Seated:
    """What a stored match records about an agent in one seat: its name, its version and its random seed.

    The name is only looked up among the offered and the built-in agents, and never imported.
    """

    agent: str
    version: str | None  # without a version, the agent is recognised by its moves
    seed: int


@dataclass(eq=False)
class AgentSeats:
    """The seats that one agent plays in one match, and the instance of the agent that plays each."""

    seats: dict[int, Seated]
    instances: dict[int, Agent] = field(default_factory=dict)
    # Whether the agent has seen the whole match so far. If not, other matches may take its objects.
    in_step: bool = False
    known: Entrant | None = None  # the agent, once it is known to be the one that began the match


class AgentChanged(ValueError):
    """Raised when the agent of a stored match no longer plays as it did."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has changed since this match began: start the server with the agent as it was")


@contextmanager
def waiting_for(lock: threading.Lock) -> Iterator[None]:
    """Hold the lock, or answer 409 Conflict if it is not free within PATIENCE seconds."""
    if not lock.acquire(timeout=PATIENCE):
        raise Conflict("an agent is still thinking")
    try:
        yield
    finally:
        lock.release()


class Opponent:
    """One agent that the web app offers as an opponent, shared by all matches.

    Calls to the agent are serialised, since it need not be thread-safe.
    """

    def __init__(self, name: str, agent: Agent | Entrant) -> None:
        self._entrant = Entrant.of(agent).named(name)
        self.name = name
        self.agent = self._entrant.agent
        self._player = self._entrant.player
        if self._entrant.batched:
            reset_agent(self.agent, secrets.randbits(32), name)
        self._lock = threading.Lock()
        # The matches that hold objects of this agent, with the most recent mover last.
        self._holders: list[AgentSeats] = []

    def check(self, game: Rules | View, seats: int) -> None:
        """Raise a `ValueError` unless the agent can play `game`, and can fill `seats` seats of one match at once.

        `game` is the match's rules, or a view of the position from which the match starts.
        """
        # Perfect's own check would solve the game at each change of the form.
        if not isinstance(self.agent, PerfectAgent):
            check_agent(self.agent, game.rules if isinstance(game, View) else game, self.name)
        elif not is_solved(game):
            raise ValueError(f"{self.name} plays only a game that it has solved. Choose Mini, or another player")
        self._entrant.require_seats(seats)

    def seated(self) -> Seated:
        """Return what a new match stores about this agent in one seat: its name, its version and a new random seed."""
        return Seated(self.name, version_of(self._entrant), secrets.randbits(32))

    def fits(self, seated: Seated) -> bool:
        """Return whether this agent has the version that a stored match recorded for it in `seated`.

        If no version was recorded, return True. `move` then checks later that the agent repeats its stored moves.
        """
        return seated.version is None or has_version(as_stored(self._entrant, seated.version), seated.version)

    def move(self, seats: AgentSeats, game: Game) -> int:
        """Return the agent's move in a match. If the agent has not seen the match so far, replay that to it first."""
        with waiting_for(self._lock):
            if seats.known is None:
                seats.known = self._recognise(seats, game)
            elif not seats.in_step:
                self._catch_up(seats.known, seats, game)
            seats.in_step = True
            self._holders.sort(key=lambda other: other is seats)
            return self._ask(seats.known, seats, game.view(game.player or 0))

    def _recognise(self, seats: AgentSeats, game: Game) -> Entrant:
        """Check that this is the agent that began a stored match, and return it ready to continue that match.

        If the match stores no version of the agent, the agent is shown its past decisions again, and `AgentChanged` is
        raised if it consistently chooses other moves than it did then. That check is skipped for scripted bots, and for
        a `TextAgent` or an async agent, which usually wait for a server. For the champion, the shipped trained agent,
        each released version is tried, and the one that repeats the moves is returned.
        """
        version = next(iter(seats.seats.values())).version
        entrant = self._entrant
        if version or entrant.scripted or entrant.is_slow:
            self._catch_up(entrant := as_stored(entrant, version), seats, game)
            return entrant
        candidates = [entrant] * _TRIES
        if is_champion(entrant.source):
            candidates = [as_stored(entrant, versioned_name(entrant.source, each)) for each in reversed(VERSIONS)]
        answers = set()
        kept = tuple(action for _, action in _decisions(seats, game))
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
        """Prepare an agent to continue a match whose earlier moves it has not seen.

        An agent that may keep state between moves is shown each of its past decisions again, to rebuild that state.
        """
        if entrant.may_remember:
            self._show_past(entrant, seats, game)
        elif not entrant.is_ours:
            self._seat(seats)

    def _show_past(self, entrant: Entrant, seats: AgentSeats, game: Game) -> tuple[int, ...]:
        """Reset the agent, and show it each of its past decisions in this match again, to rebuild its memory.

        Returns the actions that it chooses this time.
        """
        self._seat(seats)
        return tuple(self._ask(entrant, seats, view) for view, _ in _decisions(seats, game))

    def _seat(self, seats: AgentSeats) -> None:
        """Give each of the agent's seats in this match a freshly reset instance of the agent."""
        self._release([other for other in self._holders if not other.in_step])
        self._holders.append(seats)
        if isinstance(self._player, Copies):
            for seat, seated in seats.seats.items():
                try:
                    seats.instances[seat] = self._player.acquire(seated.seed)
                except ValueError:  # the agent cannot be copied, so another match must give it up
                    self._release(self._holders[:-1])
                    seats.instances[seat] = self._player.acquire(seated.seed)

    def _release(self, holders: list[AgentSeats]) -> None:
        """Return to the pool the agent's instances that the matches in `holders` use, so that others can use them."""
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
    """The agents that the web app offers as opponents, by name.

    Any other built-in agent that a stored match names, such as an earlier version of the trained agent, is loaded on
    demand.
    """

    def __init__(self, offered: Mapping[str, Agent | Entrant]) -> None:
        self.offered = list(offered)
        self._loaded = {name: Opponent(name, agent) for name, agent in offered.items()}

    def __getitem__(self, name: str) -> Opponent:
        """Return the named agent. Raise a `ValueError` if it is neither offered nor built in."""
        if name in self._loaded:
            return self._loaded[name]
        if not is_built_in(respelled(name)):
            raise ValueError(f"{name} is not on offer here: start the server with it after --against")
        return self._loaded.setdefault(name, Opponent(name, Entrant.of(name)))


def _decisions(seats: AgentSeats, game: Game) -> Iterator[tuple[View, int]]:
    """Yield the view and the action of each move that the agent has made in this match."""
    for before, action in game.replay():
        if before.player is not None and before.player in seats.seats:
            yield before.view(before.player), action
