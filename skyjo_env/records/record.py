"""The record of one match: enough to play it again without the generator."""

import reprlib
from dataclasses import dataclass, field, replace
from typing import Self

from skyjo_env.rules import Rules
from skyjo_env.view import Grids, View


@dataclass(frozen=True)
class Round:
    """A round that has been scored."""

    scores: tuple[int, ...]  # after doubling
    finisher: int | None  # None if the turn limit or a forfeit ended the round
    doubled: bool
    turns: int  # by all players together
    grids: Grids  # as scored: turned up and cleared


@dataclass
class RoundLog:
    """All that chance and the players did in one round."""

    cards: list[int]  # the face-down cards by player and slot, then the first discard if the round was dealt whole
    lot: int
    actions: list[int] = field(default_factory=list)
    draws: list[int] = field(default_factory=list)


@dataclass
class Record:
    """A match's start, and all that chance and the players have done since."""

    rules: Rules
    key: int  # decides the cards that have not come yet
    deck: list[int]
    position: View | None  # where play began, if not at a deal
    rounds: list[RoundLog]
    forfeited: bool = False
    names: tuple[str, ...] | None = None

    def copy(self) -> Self:
        *ended, last = self.rounds  # only the last one still grows
        return replace(self, rounds=[*ended, RoundLog(last.cards, last.lot, last.actions.copy(), last.draws.copy())])


def checked_names(names: object, rules: Rules) -> tuple[str, ...]:
    count = rules.num_players
    if not (isinstance(names, list | tuple) and len(names) == count and all(isinstance(name, str) for name in names)):
        raise ValueError(f"names must be a list of {count} strings, one for each player, not {reprlib.repr(names)}")
    return tuple(name.encode(errors="replace").decode() for name in names)  # a path may hold what JSON cannot
