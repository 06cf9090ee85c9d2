"""A match as it stands, and all that the browser may know of it."""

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
    status: Status
    game: Game
    events: EventLog

    def changed(self, **changes: Any) -> Self:
        return replace(self, status=replace(self.status, **changes))

    def after(self, action: int) -> Self:
        game = self.game.copy()
        event = Event.of(game.view(game.player or 0), game.cards, action)
        status = replace(self.status, step=self.status.step + 1, scores_showing=game.step(action))
        return type(self)(status, game, self.events.after(event))

    @property
    def names(self) -> list[str]:
        return player_names(self.game)

    @property
    def person(self) -> int | None:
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
        """The game deals the next round at once. If the match ends before anyone moves in it, it was never played."""
        return self.events.round_ended and (self.status.scores_showing or self.ended)

    @property
    def waits_for_person(self) -> bool:
        return not (self.ended or self.shows_scores) and self.game.player == self.person

    def view(self) -> View:
        """The person's view. A spectator gets that of a seat which is not moving, and so knows only what is public."""
        return self.game.view(self.person if self.person is not None else int(self.game.player == 0))

    def summary(self) -> ListEntry:
        game = self.game
        totals, rounds = list(played_totals(game)), rounds_before(game) + len(played_rounds(game))
        return ListEntry(self.names, game.rules, totals, rounds, list(game.winners), self.ending)

    def outline(self) -> Json:
        """What a match's page and its review both show."""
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
        last = self.events.last
        if last and self.shows_scores:
            return round_end_frame(last, played_rounds(self.game)[-1])
        return frame(self.view(), None if self.events.round_ended else last) | {"totals": played_totals(self.game)}

    def state(self, hints: bool, halted: str | None = None) -> Json:
        """All that the page shows. With hints, the chances of winning too."""
        view, events = self.view(), self.events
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
