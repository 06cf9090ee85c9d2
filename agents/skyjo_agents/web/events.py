"""The public events of a match, one for each action, and the log that the page shows of them."""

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
    """What everyone at the table saw of one action."""

    seat: int
    kind: str  # draw, take, open, place or flip
    slot: int | None = None
    text: str = ""  # the whole turn in words, which the page puts after the player's name
    cleared: tuple[tuple[int, int], ...] = ()  # the slot and the value of each card that the action cleared
    last_view: View | None = None  # if the action ended the round: the table before the final reveal
    last_cards: Grids = ()  # if the action ended the round: every card on the table, face-down ones too

    @property
    def ends_round(self) -> bool:
        return self.last_view is not None

    @classmethod
    def of(cls, view: View, lying: Sequence[Sequence[int]], action: int) -> Self:
        """Return what everyone sees when the view's player plays `action`, or raise `IllegalAction`.

        `lying` has the true cards of every grid, face-down ones too, so that the event can name those that the action
        reveals.
        """
        seat = view.player
        if view.checked_action(action) in (DRAW, TAKE):
            return cls(seat, "draw" if action == DRAW else "take")
        slot = action % SLOTS
        cards = [list(grid) for grid in lying]
        shown = cards[seat][slot]
        after = view.after(action, shown)
        text = turn_words(view, action, shown)
        if view.held is None:
            return cls(seat, "open", slot, text)
        if action < FLIP:
            cards[seat][slot] = view.held
        cleared = tuple(gone(cards[seat], after.grids[seat]))
        ending = (after, tuple(map(tuple, cards))) if after.phase is Phase.REVEAL else (None, ())
        return cls(seat, "place" if action < FLIP else "flip", slot, text, cleared, *ending)


def gone(cards: Sequence[int], later: Sequence[int]) -> list[tuple[int, int]]:
    """Return the slot and the value of each card in the grid `cards` that has been cleared in the grid `later`."""
    return [(slot, card) for slot, card in enumerate(cards) if card != EMPTY and later[slot] == EMPTY]


@dataclass(frozen=True)
class EventLog:
    """What the page shows of a match's past: the latest move, the moves in words, and each seat's last used slot."""

    last: Event | None = None
    log: tuple[dict[str, Any], ...] = ()  # the latest lines; a line without a seat marks the end of a round
    lines: int = 0  # how many lines there have been in all
    rounds: int = 0
    touched: dict[int, int] = field(default_factory=dict)  # the slot that each seat last played in this round

    @classmethod
    def of(cls, game: Game) -> Self:
        """Return the log of a match so far, by replaying it."""
        events = cls()
        for before, action in game.replay():
            events = events.after(Event.of(before.view(before.player or 0), before.cards, action))
        return events

    @property
    def round_ended(self) -> bool:
        return self.last is not None and self.last.ends_round

    def after(self, event: Event) -> Self:
        """Return a new log with one more move, `event`, added."""
        touched = {} if self.round_ended else dict(self.touched)
        told: list[dict[str, Any]] = []
        if event.slot is not None:
            touched[event.seat] = event.slot
            told.append({"number": self.lines, "seat": event.seat, "text": event.text})
        if event.ends_round:
            told.append({"number": self.lines + 1, "seat": None, "round": self.rounds})
        log = (*self.log, *told)[-LOG_LINES:]
        return type(self)(event, log, self.lines + len(told), self.rounds + event.ends_round, touched)
