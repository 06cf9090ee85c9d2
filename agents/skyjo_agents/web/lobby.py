"""The web app's lobby, which lists the available agents and manages the matches stored in the data folder."""

import hashlib
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from werkzeug.exceptions import TooManyRequests

from skyjo_agents.analysis.files import MAX_BYTES
from skyjo_agents.analysis.outcome import numbered
from skyjo_agents.entrants import Entrant
from skyjo_agents.loading import PERFECT, default_judge
from skyjo_agents.web.events import EventLog
from skyjo_agents.web.frames import Json
from skyjo_agents.web.match import Match
from skyjo_agents.web.match_state import PERSON, MatchState
from skyjo_agents.web.opponents import BUILT_IN, Opponents
from skyjo_agents.web.storage import ID_BYTES, Gone, MatchFile, Status, match_files
from skyjo_env import Agent, Game, Rules, View, checks
from skyjo_env.rules import RulesName

MAX_MATCHES = 2000
ABOUT = {
    PERFECT: ("Mini only", "Has solved Mini, and makes no mistake there. Only luck beats it."),
    "champion": ("harder", "A trained network, which wins about 3 matches in 4 against expert."),
    "champion-search": ("hardest", "The champion, looking further ahead: a little stronger, and slower."),
    "expert": ("hard", "Counts cards and minds the totals. It wins about 19 matches in 20 against guide."),
    "guide": ("medium", "Plays as rules guides advise a family. It wins about 6 matches in 10 against greedy."),
    "greedy": ("easy", "Takes whatever lowers its sum at once, and never looks at the other players."),
    "random": ("easiest", "Makes any legal move."),
}


class Lobby:
    """The server's agents and matches. It starts, finds, lists and deletes matches.

    Args:
        agents: The agents on offer, by name.
        suggested: The names of the opponents that the form starts with.
        rules: The rules that the form starts with.
        folder: The folder that keeps the matches.
        deal: Returns a new match. The default gives each match its own random seed, so that one match's record reveals
            nothing about another's cards.
    """

    def __init__(
        self,
        agents: Mapping[str, Agent | Entrant],
        suggested: list[str],
        rules: Rules,
        folder: Path,
        deal: Callable[[Rules], Game] = Game,
    ) -> None:
        self.suggested = suggested
        self.rules = rules
        self._folder = folder
        self._deal = deal
        self._opponents = Opponents(agents)
        self._lock = threading.Lock()  # guards `_open`, and is never held while an agent thinks
        self._open: dict[str, Match] = {}

    def warm_up(self) -> None:
        """Play a short match with each built-in agent, so that no later move waits for compiled code to load."""
        for name in set(self._opponents.offered) & set(BUILT_IN):
            if name == PERFECT and default_judge(self.rules) != PERFECT:
                continue  # solving takes time and memory, so it waits until somebody chooses a solved game
            game = Game(self.rules if name == PERFECT else Rules(max_rounds=1, max_turns=3), seed=0)
            now = MatchState(Status(_now(), [None]), game, EventLog())
            while now.game.player is not None:
                now = now.after(self._opponents[name].agent.act(now.game.view(now.game.player)))
                now.state(hints=True)

    def offer(self) -> Json:
        """Return the JSON of the app's home page: the available agents, the default rules and the stored matches."""
        matches = [entry for file in match_files(self._folder) if (entry := _list_entry(file))]
        return {
            "agents": self._opponents.offered,
            "about": {name: {"strength": strength, "style": style} for name, (strength, style) in ABOUT.items()},
            "suggested": self.suggested,
            "rules": self.rules.as_dict(),
            "games": {name: Rules.named(name).as_dict() for name in get_args(RulesName)},
            "max_upload": MAX_BYTES,
            "matches": sorted(matches, key=lambda entry: entry.get("started", ""), reverse=True),
        }

    def preview(self, rules: Rules, seats: Sequence[str | None]) -> Json:
        """Return JSON for the form that sets up a match, before the match is started.

        It names the agent that would give move hints under these rules, and says for each seat why its agent cannot
        play them, if it cannot.
        """
        seats = self._among_offered(seats)
        refusals = self._refusals(rules, seats)
        return {"judge": default_judge(rules), "refusals": [name and refusals.get(name) for name in seats]}

    def start(self, rules: Rules, seats: Sequence[str | None], position: View | None = None) -> str:
        """Start a match, and return its id.

        `seats` has an agent's name for each seat, or None for the person's. If the match starts from a `position`, its
        unseen cards are dealt anew.
        """
        return self._start(rules, self._among_offered(seats), position)

    def rematch(self, match_id: str) -> str:
        """Start a new match with the rules and the seats of an earlier one, and return its id."""
        now = self.find(match_id).now
        return self._start(now.game.rules, [seated.agent if seated else None for seated in now.status.seats])

    def _among_offered(self, seats: Sequence[str | None]) -> list[str | None]:
        person = seats.index(None) if None in seats else None
        offered = self._opponents.offered
        return [None if seat == person else checks.choice("agent", name, offered) for seat, name in enumerate(seats)]

    def _refusals(self, game: Rules | View, seats: Sequence[str | None]) -> dict[str, str]:
        """Return the names of the agents that cannot play this game, each with the reason."""
        refusals = {}
        for name, count in Counter(name for name in seats if name is not None).items():
            try:
                self._opponents[name].check(game, count)
            except ValueError as error:
                refusals[name] = str(error)
        return refusals

    def _start(self, rules: Rules, seats: Sequence[str | None], position: View | None = None) -> str:
        if len(seats) != rules.num_players:
            raise ValueError(f"the rules are for {rules.num_players} players, but {len(seats)} are seated")
        if refusals := self._refusals(position or rules, seats):
            raise ValueError("; ".join(refusals.values()))
        game = self._deal(rules) if position is None else Game.from_view(position)
        game.names = numbered([PERSON if name is None else name for name in seats])
        seated = [None if name is None else self._opponents[name].seated() for name in seats]
        return self._add(secrets.token_hex(ID_BYTES), MatchState(Status(_now(), seated), game, EventLog()))

    def add_record(self, game: Game) -> str:
        """Store an uploaded match, and return its id.

        The match can be reviewed but never continued, since the browser knows its hidden cards.
        """
        # The id is a hash, so a record that is opened twice is listed once.
        match_id = hashlib.sha256(game.to_json().encode()).digest()[:ID_BYTES].hex()
        if MatchFile(self._folder, match_id).path.exists():
            return match_id
        return self._add(match_id, MatchState(Status(_now(), [], stopped=True), game, EventLog.of(game)))

    def find(self, match_id: str) -> Match:
        """Return the match with this id. It is read from disk unless an up-to-date copy is in memory."""
        with self._lock:
            if match_id in self._open and self._open[match_id].stale:
                self._open.pop(match_id).free_agents()
            if match_id not in self._open:
                file = MatchFile(self._folder, match_id)
                status, game = file.read()
                self._hold(match_id, Match(file, MatchState(status, game, EventLog.of(game)), self._opponents))
            return self._open[match_id]

    def delete(self, match_id: str) -> None:
        with self._lock:
            if match_id in self._open:
                self._open.pop(match_id).delete()
            MatchFile(self._folder, match_id).path.unlink(missing_ok=True)

    def _add(self, match_id: str, now: MatchState) -> str:
        with self._lock:
            if len(match_files(self._folder)) >= MAX_MATCHES:
                raise TooManyRequests(f"{MAX_MATCHES:,} matches are kept, which is the limit: delete some first")
            match = Match(MatchFile(self._folder, match_id), now, self._opponents)
            match.keep(now)
            self._hold(match_id, match)
        return match_id

    def _hold(self, match_id: str, match: Match) -> None:
        """Keep the match in memory, and drop the matches that have ended, which can be read from disk again."""
        self._open = {key: other for key, other in self._open.items() if not other.now.ended} | {match_id: match}


def _now() -> str:
    return datetime.now(UTC).isoformat()


def _list_entry(file: MatchFile) -> Json | None:
    """Return a match's entry in the home page's list of matches, or None if its file has just been deleted."""
    try:
        heading = file.heading()
    except Gone:
        return None
    except (ValueError, OSError) as error:
        return {"id": file.id, "problem": str(error)}
    status = heading.status
    return {"id": file.id, "started": status.started, "imported": not status.seats, **asdict(heading.summary)}
