"""The record of one match, which has every card and move, so it can be replayed without the random generator."""

import reprlib
from dataclasses import dataclass, field, replace
from typing import Self

from skyjo_env.rules import Rules
from skyjo_env.view import Grids, View


@dataclass(frozen=True)
class Round:
    """A round that has been scored, as listed in `Game.rounds`."""

    scores: tuple[int, ...]
    """Each seat's points in this round, after any doubling."""
    finisher: int | None
    """The first seat to have no face-down card, or None if the turn limit or a forfeit ended the round."""
    doubled: bool
    """Whether the finisher's score was doubled."""
    turns: int
    """The number of turns that were played, by all players together."""
    grids: Grids
    """The cards that were scored, as `grids[seat][slot]`, after all were turned up and matching ones cleared."""


@dataclass
class RoundLog:
    """The cards that were dealt and drawn in one round, and the actions that were played."""

    cards: list[int]  # the face-down cards by player and slot; then the first discard, unless play began at a position
    lot: int  # the random number that settles a tied opening
    actions: list[int] = field(default_factory=list)
    draws: list[int] = field(default_factory=list)


@dataclass
class Record:
    """How a match started, and the cards and actions of each of its rounds so far."""

    rules: Rules
    key: int  # the match's random key, which decides the cards that are still to come
    deck: list[int]
    position: View | None  # where play began, if not at a deal
    rounds: list[RoundLog]
    forfeited: bool = False
    names: tuple[str, ...] | None = None

    def copy(self) -> Self:
        """Return a copy that later moves in the original do not change."""
        *ended, last = self.rounds  # ended rounds never change, so the copy shares them
        return replace(self, rounds=[*ended, RoundLog(last.cards, last.lot, last.actions.copy(), last.draws.copy())])


def checked_names(names: object, rules: Rules) -> tuple[str, ...]:
    """Return the players' names as a tuple, or raise ValueError unless there is one string for each player."""
    count = rules.num_players
    if not (isinstance(names, list | tuple) and len(names) == count and all(isinstance(name, str) for name in names)):
        raise ValueError(f"names must be a list of {count} strings, one for each player, not {reprlib.repr(names)}")
    return tuple(name.encode(errors="replace").decode() for name in names)  # JSON cannot hold a path's surrogates
