"""The settings of a match."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Literal, Self, TypedDict, get_args

import numpy as np

from skyjo_env import checks
from skyjo_env.deck import STANDARD_DECK, CardCounts, checked_copies, packed
from skyjo_env.engine.state import BEST_SCORE, COLUMNS, GAME, LOWEST, MAX_PLAYERS, MIN_COLUMNS, MIN_PLAYERS, ROWS, Array

Penalty = Literal["beaten", "tied_or_beaten", "off"]
PENALTIES = get_args(Penalty)  # in the order of the engine's constants
RulesName = Literal["standard", "mini"]
LIMIT = 10_000
STANDARD_CARDS = {"columns": COLUMNS, "copies": STANDARD_DECK, "with_replacement": False}

_RANGES = {"num_players": (MIN_PLAYERS, MAX_PLAYERS), "columns": (MIN_COLUMNS, COLUMNS)}
_SPARE_CARDS = 2  # beside the grids: the top discard, and one to draw
_STANDARD_BEST = 5 * -2 + 7 * -1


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
    columns
        Columns of three cards in a grid, 2 to 4.
    copies
        The deck: how many cards it has of each value, as in "-1:10,2:10,5..8:4". Up to 15 of each, and 150 in all.
    with_replacement
        Every card comes from the whole deck, whatever has come before.
    """

    num_players: int = 2
    target_score: int = 100
    max_rounds: int = 200
    max_turns: int = 100
    penalty: Penalty = "beaten"
    clear_rows: bool = False
    columns: int = COLUMNS
    copies: CardCounts = STANDARD_DECK
    with_replacement: bool = False

    def __post_init__(self) -> None:
        for name in "num_players", "target_score", "max_rounds", "max_turns", "columns":
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), *_RANGES.get(name, (1, LIMIT))))
        for name in "clear_rows", "with_replacement":
            object.__setattr__(self, name, checks.boolean(name, getattr(self, name)))
        object.__setattr__(self, "penalty", checks.choice("penalty", self.penalty, PENALTIES))
        object.__setattr__(self, "copies", checked_copies(self.copies))
        cards = sum(self.copies.values())
        needed = self.slots * self.num_players + _SPARE_CARDS
        if cards < needed and not self.with_replacement:
            raise ValueError(
                f"the deck is too small: copies has {cards} cards, and {self.num_players} players with {self.columns} "
                f"columns need {needed}, unless they play with_replacement"
            )

    def __repr__(self) -> str:
        return f"Rules({', '.join(f'{name}={getattr(self, name)!r}' for name in self.as_dict())})"

    @classmethod
    def mini(cls) -> Self:
        """A game that is small enough to solve."""
        copies = dict.fromkeys([-1, 2, 6, 11], 10)
        return cls(num_players=2, max_rounds=1, max_turns=15, columns=2, copies=copies, with_replacement=True)

    @classmethod
    def named(cls, name: str) -> Self:
        """The rules "standard" or "mini"."""
        return cls.mini() if checks.choice("rules", name, get_args(RulesName)) == "mini" else cls()

    @property
    def slots(self) -> int:
        """How many cards each player is dealt."""
        return ROWS * self.columns

    @property
    def has_standard_cards(self) -> bool:
        """Whether the columns, the deck and the way of drawing are those of the game in the box."""
        return all(getattr(self, name) == value for name, value in STANDARD_CARDS.items())

    def as_dict(self) -> dict[str, Any]:
        """The fields as JSON has them, for `Rules(**fields)`.

        With standard cards it leaves out their three, so that such files and their hashes are those of any release.
        """
        if self.has_standard_cards:
            return {name: value for name, value in vars(self).items() if name not in STANDARD_CARDS}
        return vars(self) | {"copies": {str(card): count for card, count in self.copies.items()}}

    def describe(self) -> str:
        """The table size, and whatever is not standard."""
        standard = vars(type(self)(num_players=self.num_players))
        changed = [f"{name}={value}" for name, value in vars(self).items() if value != standard[name]]
        return ", ".join([f"{self.num_players} players", *changed])

    @classmethod
    def from_keywords(
        cls, keywords: dict[str, Any], others: tuple[str, ...] = (), whole: "Rules | str | None" = None
    ) -> Self:
        """`whole`, or the rules of that name, changed by a caller's keywords.

        `others` are the caller's own keywords, which an error lists as allowed.
        """
        whole = cls.named(whole) if isinstance(whole, str) else whole
        for keyword in keywords:
            checks.exactly("keyword", keyword, [field.name for field in fields(cls)] + list(others))
        return cls(**({} if whole is None else vars(checked_rules(whole))) | keywords)


class RuleKeywords(TypedDict, total=False):
    """The fields of `Rules`, as the type of a function's keywords: `**rule_keywords: Unpack[RuleKeywords]`."""

    num_players: int
    target_score: int
    max_rounds: int
    max_turns: int
    penalty: Penalty
    clear_rows: bool
    columns: int
    copies: Mapping[int, int] | str
    with_replacement: bool


def checked_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise ValueError(f"rules must be a Rules, such as Rules(num_players=4), not {reprlib.repr(rules)}")
    return rules


def checked_deck(cards: object, rules: Rules) -> Array:
    """A stacked deck that these rules can deal, as an int8 array."""
    deck = checks.deck(cards)
    copies = checked_rules(rules).copies
    for card, count in sorted(Counter(deck.tolist()).items()) if len(deck) else ():
        if card not in copies or (count > copies[card] and not rules.with_replacement):
            raise ValueError(f"the deck has {count} cards of {card}, but the game has {copies.get(card, 0)}")
    return deck


def best_score(rules: Rules) -> int:
    """A bound below every score. It is the standard game's where that holds, so that such games share their spaces."""
    more_lowest = rules.with_replacement or rules.copies.get(LOWEST, 0) > STANDARD_DECK[LOWEST]
    return BEST_SCORE if LOWEST in rules.copies and more_lowest else _STANDARD_BEST


def new_games(rules: Rules, size: int) -> Array:
    """Engine records under these rules, not yet dealt."""
    games = np.zeros(size, GAME)
    stored = games["table"]["rules"]
    numbers = vars(checked_rules(rules)) | {"penalty": PENALTIES.index(rules.penalty), "copies": packed(rules.copies)}
    for name, value in numbers.items():
        stored[name] = value
    return games


@lru_cache
def stored_rules(rules: Rules) -> bytes:
    """The rules as an engine table holds them."""
    return new_games(rules, 1)["table"]["rules"].tobytes()
