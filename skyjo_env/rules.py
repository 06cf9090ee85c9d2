"""`Rules`, the settings of a match, and their conversion to the form that the engine stores."""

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
_SPARE_CARDS = 2  # that a deck needs besides the grids: the first discard, and one card to draw
_STANDARD_BEST = 5 * -2 + 7 * -1  # the sum of the standard deck's twelve lowest cards


@dataclass(frozen=True)
class Rules:
    """The settings of a match: the number of players, the variant and the deck.

    The defaults are the standard game for two. Rules are frozen and hashable. Every field is also a keyword of the
    PettingZoo and Gymnasium environments, and a flag of the commands.

    Args:
        num_players: The number of players, 2 to 8.
        target_score: The match ends after the round in which a player's total reaches this many points, 1 to 10,000.
        max_rounds: The match ends after this many rounds at the latest, 1 to 10,000.
        max_turns: A round without a finisher is scored once every player has had this many turns, 1 to 10,000.
        penalty: When the finisher's score is doubled: if another player's is lower (`beaten`), if another player's is
            lower or equal (`tied_or_beaten`), or never (`off`).
        clear_rows: Play Row Elimination, in which three or four equal cards side by side in a row are cleared too.
        columns: The number of columns, of three cards each, in a player's grid, 2 to 4.
        copies: How many cards the deck has of each value from -2 to 12, as in `-1:10,2:10,5..8:4`. Up to 15 of one
            value, and 150 in all.
        with_replacement: Deal and draw every card from the whole deck, so that the odds never change.

    Raises:
        ValueError: If a field is out of range, or the deck is too small to fill the grids and leave two cards.

    Example:
        >>> from skyjo_env import Rules
        >>> Rules(num_players=4, target_score=50).describe()
        '4 players, target_score=50'
        >>> Rules(columns=2, copies={-1: 10, 2: 10, 6: 10, 11: 10}).slots
        6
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
        """Return the rules of `mini`, a variant that is small enough to solve exactly.

        Two players play one round of at most 15 turns each, with two columns. The cards are -1, 2, 6 and 11, equally
        likely and drawn with replacement.
        """
        copies = dict.fromkeys([-1, 2, 6, 11], 10)
        return cls(num_players=2, max_rounds=1, max_turns=15, columns=2, copies=copies, with_replacement=True)

    @classmethod
    def named(cls, name: str) -> Self:
        """Return the rules that have this name.

        Args:
            name: `"standard"` or `"mini"`, in any letter case.

        Raises:
            ValueError: If the name is unknown.
        """
        return cls.mini() if checks.choice("rules", name, get_args(RulesName)) == "mini" else cls()

    @property
    def slots(self) -> int:
        """The number of cards that each player is dealt."""
        return ROWS * self.columns

    @property
    def has_standard_cards(self) -> bool:
        """Whether `columns`, `copies` and `with_replacement` are all as in the standard game."""
        return all(getattr(self, name) == value for name, value in STANDARD_CARDS.items())

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as a dict that JSON can store, and from which `Rules(**fields)` rebuilds the rules.

        With standard cards, `columns`, `copies` and `with_replacement` are left out. Files and hashes made from the
        dict are then the same as in releases that did not have these three fields.
        """
        if self.has_standard_cards:
            return {name: value for name, value in vars(self).items() if name not in STANDARD_CARDS}
        return vars(self) | {"copies": {str(card): count for card, count in self.copies.items()}}

    def describe(self) -> str:
        """Return a short text with the number of players and every field that differs from its default."""
        standard = vars(type(self)(num_players=self.num_players))
        changed = [f"{name}={value}" for name, value in vars(self).items() if value != standard[name]]
        return ", ".join([f"{self.num_players} players", *changed])

    @classmethod
    def from_keywords(
        cls, keywords: Mapping[str, Any], others: tuple[str, ...] = (), whole: "Rules | str | None" = None
    ) -> Self:
        """Build rules from the keywords that a function was given, with a helpful error for a misspelt one.

        Args:
            keywords: Values for fields of `Rules`.
            others: The names of the function's other keywords, which an error lists as allowed too.
            whole: The rules to start from, or their name. By default, the standard rules.

        Returns:
            A copy of `whole` with the fields in `keywords` replaced.

        Raises:
            ValueError: If a keyword is not a field of `Rules`, or its value is invalid.
        """
        whole = cls.named(whole) if isinstance(whole, str) else whole
        for keyword in keywords:
            checks.exactly("keyword", keyword, [field.name for field in fields(cls)] + list(others))
        return cls(**({} if whole is None else vars(checked_rules(whole))) | dict(keywords))


class RuleKeywords(TypedDict, total=False):
    """The fields of `Rules` as the type of a function's keywords, so that a type checker knows their names.

    Write `**rule_keywords: Unpack[RuleKeywords]`. Every key is optional, and `Rules` describes each.
    """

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
    """Return `rules` unchanged, or raise ValueError if it is not a `Rules`."""
    if not isinstance(rules, Rules):
        raise ValueError(f"rules must be a Rules, such as Rules(num_players=4), not {reprlib.repr(rules)}")
    return rules


def checked_deck(cards: object, rules: Rules) -> Array:
    """Return `cards`, the values of the first cards to deal in a match, as an int8 array.

    Raise ValueError if the deck that `rules` describes cannot supply all these cards.
    """
    deck = checks.deck(cards)
    copies = checked_rules(rules).copies
    for card, count in sorted(Counter(deck.tolist()).items()) if len(deck) else ():
        if card not in copies or (count > copies[card] and not rules.with_replacement):
            raise ValueError(f"the deck has {count} cards of {card}, but the game has {copies.get(card, 0)}")
    return deck


def best_score(rules: Rules) -> int:
    """Return a lower bound on a player's score in one round, where lower scores are better.

    The bound is -17, the sum of the standard deck's twelve lowest cards, unless the rules allow more cards of -2 than
    that deck has. The observation space depends on the bound, so most variants share the standard game's bound on
    purpose.
    """
    more_lowest = rules.with_replacement or rules.copies.get(LOWEST, 0) > STANDARD_DECK[LOWEST]
    return BEST_SCORE if LOWEST in rules.copies and more_lowest else _STANDARD_BEST


def new_games(rules: Rules, size: int) -> Array:
    """Return a structured array of `size` game states that hold these rules, with no cards dealt yet."""
    games = np.zeros(size, GAME)
    stored = games["table"]["rules"]
    numbers = vars(checked_rules(rules)) | {"penalty": PENALTIES.index(rules.penalty), "copies": packed(rules.copies)}
    for name, value in numbers.items():
        stored[name] = value
    return games


@lru_cache
def stored_rules(rules: Rules) -> bytes:
    """Return these rules as the raw bytes that a game state stores, to check which rules a state belongs to."""
    return new_games(rules, 1)["table"]["rules"].tobytes()
