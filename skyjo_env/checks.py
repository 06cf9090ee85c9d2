"""Reading and checking what users pass in. Each error names the value and what is allowed."""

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
    """An action that the rules do not allow now. The game is unchanged."""


def integer(name: str, value: Any, low: int, high: int, error: type[ValueError] = ValueError) -> int:
    """`value` as a plain int. numpy integers and 0-d arrays count; booleans and floats do not."""
    try:
        number = None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        raise error(f"{name} must be an integer from {low} to {high}, not {reprlib.repr(value)}")
    return number


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def as_listed(value: Any, allowed: Sequence[str]) -> Any:
    """The allowed word that `value` is in another letter case, or else `value` itself."""
    if not isinstance(value, str) or value in allowed:
        return value
    return next((word for word in allowed if word.casefold() == value.casefold()), value)


def choice(name: str, value: Any, allowed: Sequence[Word]) -> Word:
    """The allowed word that was typed, in any letter case. Keep this, and not `value`."""
    return exactly(name, as_listed(value, allowed), allowed)


def exactly(name: str, value: Any, allowed: Sequence[Word]) -> Word:
    """`value`, if it is among those allowed. This is for the names of keys and arguments, whose letter case counts."""
    if not isinstance(value, str) or value not in allowed:
        nearest = get_close_matches(as_listed(str(value)[:50], allowed), allowed, n=1)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        raise ValueError(f"unknown {name} {reprlib.repr(value)}{hint}: use one of {', '.join(map(repr, allowed))}")
    return allowed[allowed.index(value)]


def observation(kind: Any) -> int:
    """The engine's number for a kind of observation."""
    return KINDS.index(choice("observation", kind, KINDS))


def key(name: str, value: Any) -> int:
    return integer(name, value, -(2**63), 2**63 - 1)


def action(value: Any) -> int:
    if type(value) is np.int64 and 0 <= (number := int(value)) < ACTIONS:  # the usual case, quickly
        return number
    return integer("an action", value, 0, ACTIONS - 1, IllegalAction)


def one_for_each(values: Any, size: int, rows: str) -> Array:
    """An integer for each of `size` games or other `rows`, as a new int64 array."""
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
    """One action for each of `size` games, as a new int64 array."""
    array = one_for_each(values, size, "games")
    if size and (array.min() < 0 or array.max() >= ACTIONS):
        game = int(np.argmax((array < 0) | (array >= ACTIONS)))
        integer(f"game {game}: an action", int(array[game]), 0, ACTIONS - 1, IllegalAction)
    return array


def deck(cards: Any) -> Array:
    """A stacked deck as an int8 array. Whether the game has these cards is for `checked_deck` to say."""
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
    """The key of a series of matches; `chance.derive(stream, n)` is that of match n. No seed gives a fresh series."""
    number = secrets.randbits(128) if seed is None else integer("seed", seed, 0, MAX_SEED)
    return int.from_bytes(hashlib.blake2b(f"{purpose}:{number}".encode(), digest_size=8).digest(), "big", signed=True)


def decode(data: bytes) -> str:
    """A file's text, in any encoding that editors save. Short texts mislead a guess, so UTF-8 wins where it fits."""
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(readings, key=lambda text: ("\0" in str(text), "utf_8" not in text.could_be_from_charset), default="")
    return str(best).removeprefix("\ufeff")
