"""A deck's number of cards of each value: parsing it from what users give, and packing it for the engine."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Annotated, Any, NoReturn

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.state import COPY_BITS, DECK_SIZE, HIGHEST, LOWEST, MAX_COPIES, Array

_CARD = r"[-+]?[0-9]{1,9}"
_ENTRY = re.compile(rf"({_CARD})(?:\.\.({_CARD}))?[:=]({_CARD})")
_AS_TYPED = str.maketrans("−–,;{}\"'", "--      ")  # so that a pasted dict can be parsed too


class Deck(dict[int, int]):
    """A frozen dict from each card value in the deck, in ascending order, to the number of such cards."""

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Deck, (dict(self),)

    def __str__(self) -> str:
        """Return the deck in the text form that `checked_copies` reads, such as "-2:5 -1:10 0:15 1..12:10"."""
        parts = []
        for (_, count), group in groupby(enumerate(self), lambda pair: (pair[1] - pair[0], self[pair[1]])):
            first, *others = (card for _, card in group)
            parts.append(f"{first}..{others[-1]}:{count}" if others else f"{first}:{count}")
        return " ".join(parts)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the rules are frozen: make new ones, with copies=rules.copies | {...}")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: Any) -> Any:
        """Make pydantic accept any value for a deck, so that `checked_copies` does the validation."""
        return handler.generate_schema(Any)


CardCounts = Annotated[Mapping[int, int], Deck]
STANDARD_DECK = Deck({-2: 5, -1: 10, 0: 15} | dict.fromkeys(range(1, 13), 10))


def checked_copies(copies: object) -> Deck:
    """Parse and check a deck that is given as a mapping, or as text such as "-1:10,2..5:4".

    A mapping's keys may be strings, as they are in JSON and TOML files.
    """
    if copies is STANDARD_DECK:
        return STANDARD_DECK
    counts: dict[int, int] = {}
    for value, count in _entries(copies):
        card = _card(value)
        if card in counts:
            raise ValueError(f"copies lists {card} twice")
        counts[card] = checks.integer(f"the copies of {card}", count, 0, MAX_COPIES)
    if not 0 < (cards := sum(counts.values())) <= DECK_SIZE:
        raise ValueError(f"copies has {cards} cards, but a deck has 1 to {DECK_SIZE}")
    return Deck(sorted((card, count) for card, count in counts.items() if count))


def _entries(copies: object) -> Iterator[tuple[object, object]]:
    if isinstance(copies, Mapping):
        yield from copies.items()
        return
    if not isinstance(copies, str):
        raise ValueError(
            f"copies must map values to numbers of cards, as {{-1: 10, 2: 10}}, not {reprlib.repr(copies)}"
        )
    spaced = " ".join(copies.translate(_AS_TYPED).split())
    for text in re.sub(r" ?([:=]|\.\.) ?", r"\1", spaced).split():
        if not (entry := _ENTRY.fullmatch(text)):
            raise ValueError(f"copies: {reprlib.repr(text)} is not value:number, as in -1:10,2:10 or 1..12:10")
        first, last = sorted([_card(entry[1]), _card(entry[2] or entry[1])])
        yield from ((card, int(entry[3])) for card in range(first, last + 1))


def _card(value: object) -> int:
    number = int(value) if isinstance(value, str) and re.fullmatch(_CARD, value) else value
    return checks.integer("a value in copies", number, LOWEST, HIGHEST)


def counts_of(copies: Mapping[int, int]) -> Array:
    """Return a `[15]` array of the number of cards of each value, from -2 up to 12."""
    return np.array([copies.get(card, 0) for card in range(LOWEST, HIGHEST + 1)])


@lru_cache
def packed(copies: Deck) -> int:
    """Pack the card counts into one integer, with four bits for each value, as the engine stores them."""
    return sum(count << COPY_BITS * (card - LOWEST) for card, count in copies.items())
