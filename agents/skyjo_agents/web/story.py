"""What the page tells of a match's moves so far."""

from dataclasses import dataclass, field
from typing import Self

from skyjo_agents.web.events import Event
from skyjo_agents.web.frames import Json
from skyjo_env import Game

LOG_LINES = 500


@dataclass(frozen=True)
class Story:
    last: Event | None = None
    log: tuple[Json, ...] = ()  # the latest lines. One without a seat stands for the end of a round.
    lines: int = 0  # told so far
    rounds: int = 0
    touched: dict[int, int] = field(default_factory=dict)  # the slot that each seat last played in this round

    @classmethod
    def of(cls, game: Game) -> Self:
        story = cls()
        for before, action in game.replay():
            story = story.after(Event.of(before.view(before.player or 0), before.cards, action))
        return story

    @property
    def round_ended(self) -> bool:
        return self.last is not None and self.last.ends_round

    def after(self, event: Event) -> Self:
        touched = {} if self.round_ended else dict(self.touched)
        told: list[Json] = []
        if event.slot is not None:
            touched[event.seat] = event.slot
            told.append({"number": self.lines, "seat": event.seat, "text": event.text})
        if event.ends_round:
            told.append({"number": self.lines + 1, "seat": None, "round": self.rounds})
        log = (*self.log, *told)[-LOG_LINES:]
        return type(self)(event, log, self.lines + len(told), self.rounds + event.ends_round, touched)
