"""The agents on offer, and the matches that the server holds."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Sequence

from werkzeug.exceptions import NotFound, TooManyRequests

from skyjo_agents.analysis.judge import load_judge
from skyjo_agents.analysis.reviewing import MAX_BYTES
from skyjo_agents.web.frames import Json
from skyjo_agents.web.match import Match, agent_move
from skyjo_env import Agent, Game, Rules, checks
from skyjo_env.agent import check_agent

MAX_MATCHES = 50


class Lobby:
    """Hold `lock` to use it or its matches: users' agents need not be thread-safe.

    `deal` starts a match. The default gives each its own random seed, so no record says anything about another match.
    """

    def __init__(
        self, agents: dict[str, Agent], suggested: list[str], rules: Rules, deal: Callable[[Rules], Game] = Game
    ) -> None:
        self.agents, self.suggested, self.rules, self._deal = agents, suggested, rules, deal
        self.judge = load_judge(agents["champion"])
        self.lock = threading.Lock()
        self._matches: dict[str, Match] = {}

    def warm_up(self) -> None:
        """Load the compiled code now, so that no move waits for it."""
        match = Match(
            Game(self.rules), [""] * self.rules.num_players, [None] + [self.judge] * (self.rules.num_players - 1)
        )
        match.state(self.judge)
        match.advance(0, match.state(None)["legal"][0])
        for agent in self.agents.values():
            with contextlib.suppress(ValueError):  # its own match will say what is wrong
                check_agent(agent, self.rules)
                agent_move(agent, Game(self.rules).view(0))

    def offer(self) -> Json:
        return {
            "agents": list(self.agents),
            "suggested": self.suggested,
            "rules": vars(self.rules),
            "max_upload": MAX_BYTES,
            "matches": [{"id": key, **match.summary()} for key, match in reversed(self._matches.items())],
        }

    def start(self, rules: Rules, seats: Sequence[str | None]) -> str:
        """Seat the named agents. None in the first seat is the person at the page."""
        if len(seats) != rules.num_players:
            raise ValueError(f"the rules are for {rules.num_players} players, but {len(seats)} are seated")
        names: list[str] = []
        agents: list[Agent | None] = []
        for seat, name in enumerate(seats):
            if name is None and seat == 0:
                names.append("You")
                agents.append(None)
                continue
            name = list(self.agents)[checks.choice("agent", name, list(self.agents))]
            check_agent(self.agents[name], rules, name)
            names.append(f"{name} {seats[: seat + 1].count(name)}" if seats.count(name) > 1 else name)
            agents.append(self.agents[name])
        return self._add(Match(self._deal(rules), names, agents))

    def add_record(self, game: Game) -> str:
        """An uploaded match can be reviewed but never played on, since the browser knows its cards."""
        players = game.rules.num_players
        match = Match(game, [f"Player {seat + 1}" for seat in range(players)], [None] * players)
        match.stop()
        return self._add(match)

    def find(self, match_id: str) -> Match:
        if match_id not in self._matches:
            raise NotFound("the server does not hold this match: it may have been restarted")
        return self._matches[match_id]

    def _add(self, match: Match) -> str:
        if len(self._matches) >= MAX_MATCHES:
            oldest_ended = next((key for key, held in self._matches.items() if held.ended), None)
            if oldest_ended is None:
                raise TooManyRequests(f"{MAX_MATCHES} matches are running, which is the limit: end one first")
            del self._matches[oldest_ended]
        match_id = secrets.token_hex(12)
        self._matches[match_id] = match
        return match_id
