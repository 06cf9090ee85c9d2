"""Validation of the values that users pass in. Each error names the value and says what is allowed."""

import hashlib
import math
import operator
import reprlib
import secrets
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

import charset_normalizer
import numpy as np

from skyjo_env.engine.observation import KINDS
from skyjo_env.engine.state import ACTIONS, DECK_SIZE, HIGHEST, LOWEST, Array

Word = TypeVar("Word", bound=str)

MAX_SEED = 2**128 - 1
MAX_MATCH = MAX_STEPS = 2**62
MAX_GAMES = 10_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]


class IllegalAction(ValueError):
    """Raised for an action that the rules do not allow now. The game is left unchanged."""


def integer(name: str, value: Any, low: int, high: int, error: type[ValueError] = ValueError) -> int:
    """Return `value` as a plain int, or raise `error` unless it is an integer from `low` to `high` inclusive.

    numpy integers and 0-d arrays are accepted, and booleans and floats are not.
    """
    try:
        number = None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        raise error(f"{name} must be an integer from {low} to {high}, not {reprlib.repr(value)}")
    return number


def boolean(name: str, value: Any) -> bool:
    """Return `value` as a plain bool, or raise ValueError unless it is a Python or numpy boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def as_listed(value: Any, allowed: Sequence[str]) -> Any:
    """Return the word in `allowed` that equals `value` apart from letter case, or `value` itself if there is none."""
    if not isinstance(value, str) or value in allowed:
        return value
    return next((word for word in allowed if word.casefold() == value.casefold()), value)


def choice(name: str, value: Any, allowed: Sequence[Word]) -> Word:
    """Return the word in `allowed` that matches `value` in any letter case, or raise ValueError.

    Callers should store the result in place of `value`, since the result has the standard spelling.
    """
    return exactly(name, as_listed(value, allowed), allowed)


def exactly(name: str, value: Any, allowed: Sequence[Word]) -> Word:
    """Return `value` if it is in `allowed`, with letter case counting, or raise ValueError with the nearest word.

    Use it for the names of keys and arguments, and use `choice` for their values.
    """
    if not isinstance(value, str) or value not in allowed:
        nearest = get_close_matches(as_listed(str(value)[:50], allowed), allowed, n=1)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        raise ValueError(f"unknown {name} {reprlib.repr(value)}{hint}: use one of {', '.join(map(repr, allowed))}")
    return allowed[allowed.index(value)]


def observation(kind: Any) -> int:
    """Check an observation type, "full", "no_counts" or "tokens", and return its index for compiled code."""
    return KINDS.index(choice("observation", kind, KINDS))


def key(name: str, value: Any) -> int:
    """Return the random seed `value` as a plain int, or raise ValueError unless it is a signed 64-bit integer."""
    return integer(name, value, -(2**63), 2**63 - 1)


def action(value: Any) -> int:
    """Return `value` as a plain int, or raise `IllegalAction` unless it is an integer from 0 to 25."""
    if type(value) is np.int64 and 0 <= (number := int(value)) < ACTIONS:  # a fast path for the usual case
        return number
    return integer("an action", value, 0, ACTIONS - 1, IllegalAction)


def one_for_each(values: Any, size: int, rows: str) -> Array:
    """Return `values` as a new `[size]` int64 array, or raise `IllegalAction` for a wrong shape or dtype.

    `rows` is the plural noun that the error uses, such as "games".
    """
    try:
        array = np.asarray(values)
    except ValueError:
        raise IllegalAction(f"expected one action for each of {size} {rows}, not {reprlib.repr(values)}") from None
    if array.shape != (size,):
        raise IllegalAction(f"expected one action for each of {size} {rows}, not an array of shape {array.shape}")
    if size and array.dtype.kind not in "iu":
        raise IllegalAction(f"actions must be integers from 0 to {ACTIONS - 1}, not {array.dtype}")
    return array.astype(np.int64)


def actions(values: Any, size: int) -> Array:
    """Return `values` as a new `[size]` int64 array, or raise `IllegalAction` unless each is from 0 to 25."""
    array = one_for_each(values, size, "games")
    if size and (array.min() < 0 or array.max() >= ACTIONS):
        game = int(np.argmax((array < 0) | (array >= ACTIONS)))
        integer(f"game {game}: an action", int(array[game]), 0, ACTIONS - 1, IllegalAction)
    return array


def deck(cards: Any) -> Array:
    """Return a list of cards to deal first as an int8 array, after checking its length and each card's range.

    A card is from -2 to 12. `checked_deck` also checks that the rules' deck has these cards.
    """
    if cards is None or (isinstance(cards, np.ndarray) and cards.shape == (0,)):
        return np.empty(0, np.int8)
    if isinstance(cards, str | bytes | dict | set) or not np.iterable(cards):
        raise ValueError(f"a deck must be a list of cards from {LOWEST} to {HIGHEST}, not {reprlib.repr(cards)}")
    values = []
    for position, card in enumerate(cards):
        if position == DECK_SIZE:
            raise ValueError(f"a deck has at most {DECK_SIZE} cards")
        values.append(integer(f"card {position} of the deck", card, LOWEST, HIGHEST))
    return np.array(values, np.int8)


def stream(seed: Any, purpose: str = "play") -> int:
    """Hash a user's seed and a label, such as "train", into the 64-bit seed of a numbered series of matches.

    The label `purpose` lets one seed deal different matches for different uses. A seed of None gives a random series.
    Match number `n` is dealt from the seed `chance.derive(stream, n)`.
    """
    number = secrets.randbits(128) if seed is None else integer("seed", seed, 0, MAX_SEED)
    return int.from_bytes(hashlib.blake2b(f"{purpose}:{number}".encode(), digest_size=8).digest(), "big", signed=True)


def decode(data: bytes) -> str:
    """Decode a file's bytes as UTF-8, UTF-16, UTF-32 or Windows-1252, and drop any byte-order mark.

    UTF-8 is preferred whenever it fits, since guessing the encoding of a short text is unreliable.
    """
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(readings, key=lambda text: ("\0" in str(text), "utf_8" not in text.could_be_from_charset), default="")
    return str(best).removeprefix("\ufeff")
