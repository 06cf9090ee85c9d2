"""A match's current state, and the JSON of it that the browser may see."""

from dataclasses import dataclass, replace
from typing import Any, Self

from skyjo_agents.analysis.judge import load_judge, ranked, ranking_points, seat_chances
from skyjo_agents.analysis.outcome import played_rounds, played_totals, player_names
from skyjo_agents.web.events import Event, EventLog
from skyjo_agents.web.frames import Json, frame, round_end_frame, rounds_before, score_sheet
from skyjo_agents.web.storage import Ending, ListEntry, Status
from skyjo_env import Game, View

PERSON = "You"  # the name of the person's seat, on the page and in the record


@dataclass(frozen=True)
class MatchState:
    """An immutable snapshot of a match in the web app: its `Game`, its log of moves, and its `Status`.

    The status says who has each seat, and whether the match is paused or stopped.
    """

    status: Status
    game: Game
    events: EventLog

    def changed(self, **changes: Any) -> Self:
        """Return a copy in which these fields of `status`, such as `paused` or `stopped`, have new values."""
        return replace(self, status=replace(self.status, **changes))

    def after(self, action: int) -> Self:
        """Return the state after the player to move has played this action."""
        game = self.game.copy()
        event = Event.of(game.view(game.player or 0), game.cards, action)
        status = replace(self.status, step=self.status.step + 1, scores_showing=game.step(action))
        return type(self)(status, game, self.events.after(event))

    @property
    def names(self) -> list[str]:
        return player_names(self.game)

    @property
    def person(self) -> int | None:
        """The human player's seat, or None if only agents play."""
        if not self.status.seats:  # opened from a record, where only the names tell
            return self.names.index(PERSON) if PERSON in self.names else None
        return self.status.seats.index(None) if None in self.status.seats else None

    @property
    def ended(self) -> bool:
        return self.status.stopped or self.game.over

    @property
    def ending(self) -> Ending | None:
        if self.game.over:
            return "finished" if self.game.forfeiter is None else "forfeit"
        return "abandoned" if self.status.stopped else None

    @property
    def shows_scores(self) -> bool:
        """Whether the page shows the scored round, and not the next round, which the game has already dealt.

        That also holds if the match was ended before anyone moved in the next round.
        """
        return self.events.round_ended and (self.status.scores_showing or self.ended)

    @property
    def waits_for_person(self) -> bool:
        return not (self.ended or self.shows_scores) and self.game.player == self.person

    def view(self) -> View:
        """Return the game as the human player sees it.

        If only agents play, return the view of a seat that is not to move, so that a drawn card stays hidden.
        """
        return self.game.view(self.person if self.person is not None else int(self.game.player == 0))

    def summary(self) -> ListEntry:
        """Return the match's entry for the list of matches."""
        game = self.game
        totals = list(played_totals(game))
        rounds = rounds_before(game) + len(played_rounds(game))
        return ListEntry(self.names, game.rules, totals, rounds, list(game.winners), self.ending)

    def outline(self) -> Json:
        """Return the JSON that both the play page and the review page need: names, rules, scores and the result."""
        return {
            "names": self.names,
            "person": self.person,
            "rules": self.game.rules.as_dict(),
            "sheet": score_sheet(self.game),
            "winners": self.game.winners,
            "ending": self.ending,
            "forfeiter": self.game.forfeiter,
            "imported": not self.status.seats,
        }

    def frame(self) -> Json:
        """Return the JSON from which the page draws the cards: the round just scored, or the human player's view."""
        last = self.events.last
        if last and self.shows_scores:
            return round_end_frame(last, played_rounds(self.game)[-1])
        return frame(self.view(), None if self.events.round_ended else last) | {"totals": played_totals(self.game)}

    def state(self, hints: bool, halted: str | None = None) -> Json:
        """Return all the JSON that the match's page shows.

        With `hints`, it includes the chances of winning, for each seat and after each of the human player's moves.
        `halted` is the reason why the match's agents cannot go on, if there is one. No action is then listed as legal.
        """
        view = self.view()
        events = self.events
        legal = view.legal_actions if self.waits_for_person and not halted else []
        touched = {} if events.round_ended and not self.shows_scores else events.touched
        state = self.outline() | {
            "step": self.status.step,
            "frame": self.frame(),
            "touched": [touched.get(seat) for seat in range(view.rules.num_players)],
            "log": events.log,
            "ended": self.ended,
            "paused": self.status.paused,
            "halted": halted,
            "legal": legal,
        }
        if hints:
            judge = load_judge(None, view)
            options = ranked(judge, view) if legal else []
            state["chances"] = seat_chances(judge, view, options[0] if options else None)
            if options:
                state["hints"] = [[option.action, option.chance] for option in options]
                state["ranking_points"] = ranking_points(judge, options)
        return state
