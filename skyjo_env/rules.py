"""The settings of a match."""

import reprlib
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Literal, Self, get_args

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.state import GAME, MAX_PLAYERS, MIN_PLAYERS, Array

Penalty = Literal["beaten", "tied_or_beaten", "off"]
PENALTIES = get_args(Penalty)  # in the order of the engine's constants
LIMIT = 10_000


@dataclass(frozen=True)
class Rules:
    """The table size and the variant.

    Parameters
    ----------
    num_players
        Players at the table, 2 to 8.
    target_score
        The match ends after the round in which a total reaches this.
    max_rounds
        The match ends after this many rounds at the latest.
    max_turns
        A round with no finisher is scored after this many turns by every player.
    penalty
        When the finisher's score is doubled.
    clear_rows
        Row Elimination: three or four equal cards side by side leave too.
    """

    num_players: int = 2
    target_score: int = 100
    max_rounds: int = 200
    max_turns: int = 100
    penalty: Penalty = "beaten"
    clear_rows: bool = False

    def __post_init__(self) -> None:
        ranges = {"num_players": (MIN_PLAYERS, MAX_PLAYERS)}
        for name in "num_players", "target_score", "max_rounds", "max_turns":
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), *ranges.get(name, (1, LIMIT))))
        object.__setattr__(self, "penalty", checks.choice("penalty", self.penalty, PENALTIES))
        if not isinstance(self.clear_rows, bool | np.bool_):
            raise ValueError(f"clear_rows must be True or False, not {reprlib.repr(self.clear_rows)}")
        object.__setattr__(self, "clear_rows", bool(self.clear_rows))

    def describe(self) -> str:
        """The table size, and whatever is not standard."""
        standard = vars(type(self)(num_players=self.num_players))
        changed = [f"{name}={value}" for name, value in vars(self).items() if value != standard[name]]
        return ", ".join([f"{self.num_players} players", *changed])

    @classmethod
    def from_keywords(
        cls, keywords: dict[str, Any], others: tuple[str, ...] = (), whole: "Rules | None" = None
    ) -> Self:
        """`whole`, changed by a caller's keywords. `others` are the caller's own, which an error lists as allowed."""
        for keyword in keywords:
            checks.exactly("keyword", keyword, [field.name for field in fields(cls)] + list(others))
        return cls(**({} if whole is None else vars(checked_rules(whole))) | keywords)


def checked_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise ValueError(f"rules must be a Rules, such as Rules(num_players=4), not {reprlib.repr(rules)}")
    return rules


def new_games(rules: Rules, size: int) -> Array:
    """Engine records under these rules, not yet dealt."""
    games = np.zeros(size, GAME)
    stored = games["table"]["rules"]
    for name, value in vars(checked_rules(rules)).items():
        stored[name] = PENALTIES.index(value) if name == "penalty" else value
    return games


@lru_cache
def stored_rules(rules: Rules) -> bytes:
    """The rules as an engine table holds them."""
    return new_games(rules, 1)["table"]["rules"].tobytes()
