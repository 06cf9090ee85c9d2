"""What everyone at the table saw of one action, and the log of those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from skyjo_env import DRAW, EMPTY, FLIP, TAKE, Game, Phase, View
from skyjo_env.engine.state import SLOTS
from skyjo_env.render.words import turn_words
from skyjo_env.view import Grids

LOG_LINES = 500


@dataclass(frozen=True)
class Event:
    seat: int
    kind: str  # draw, take, open, place or flip
    slot: int | None = None
    text: str = ""  # the whole turn, to follow the player's name
    cleared: tuple[tuple[int, int], ...] = ()  # slot and card
    last_view: View | None = None  # if it ended the round: the table before the face-down cards were turned up...
    last_cards: Grids = ()  # ...and all that lay on it

    @property
    def ends_round(self) -> bool:
        return self.last_view is not None

    @classmethod
    def of(cls, view: View, lying: Sequence[Sequence[int]], action: int) -> Self:
        """Of the observer's next action. `lying` has the face-down cards that it shows. Raises IllegalAction."""
        seat = view.player
        if view.checked_action(action) in (DRAW, TAKE):
            return cls(seat, "draw" if action == DRAW else "take")
        slot, cards = action % SLOTS, [list(grid) for grid in lying]
        shown = cards[seat][slot]
        after, text = view.after(action, shown), turn_words(view, action, shown)
        if view.held is None:
            return cls(seat, "open", slot, text)
        if action < FLIP:
            cards[seat][slot] = view.held
        cleared = tuple(gone(cards[seat], after.grids[seat]))
        ending = (after, tuple(map(tuple, cards))) if after.phase is Phase.REVEAL else (None, ())
        return cls(seat, "place" if action < FLIP else "flip", slot, text, cleared, *ending)


def gone(cards: Sequence[int], later: Sequence[int]) -> list[tuple[int, int]]:
    """The slot and value of each card that has since been cleared."""
    return [(slot, card) for slot, card in enumerate(cards) if card != EMPTY and later[slot] == EMPTY]


@dataclass(frozen=True)
class EventLog:
    last: Event | None = None
    log: tuple[dict[str, Any], ...] = ()  # the latest lines. One without a seat stands for the end of a round.
    lines: int = 0  # told so far
    rounds: int = 0
    touched: dict[int, int] = field(default_factory=dict)  # the slot that each seat last played in this round

    @classmethod
    def of(cls, game: Game) -> Self:
        events = cls()
        for before, action in game.replay():
            events = events.after(Event.of(before.view(before.player or 0), before.cards, action))
        return events

    @property
    def round_ended(self) -> bool:
        return self.last is not None and self.last.ends_round

    def after(self, event: Event) -> Self:
        touched = {} if self.round_ended else dict(self.touched)
        told: list[dict[str, Any]] = []
        if event.slot is not None:
            touched[event.seat] = event.slot
            told.append({"number": self.lines, "seat": event.seat, "text": event.text})
        if event.ends_round:
            told.append({"number": self.lines + 1, "seat": None, "round": self.rounds})
        log = (*self.log, *told)[-LOG_LINES:]
        return type(self)(event, log, self.lines + len(told), self.rounds + event.ends_round, touched)
