"""Saving game states as bytes, and checking loaded ones before compiled code is allowed to use them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skyjo_env.engine.chance import LOTS
from skyjo_env.engine.state import DECK_SIZE, HIDDEN, LOWEST, VALUES, Array
from skyjo_env.position import Position
from skyjo_env.rules import Rules, stored_rules
from skyjo_env.view import View


def restore_array(target: Array, saved: Any) -> None:
    """Copy a saved array into `target`, or raise ValueError if its shape or dtype differs.

    If `target` is a structured array, `saved` is its bytes, from `as_bytes`.
    """
    saved = np.ascontiguousarray(saved)
    if target.dtype.names and saved.nbytes == target.nbytes:
        saved = saved.view(target.dtype).reshape(target.shape)
    if (saved.shape, saved.dtype) != (target.shape, target.dtype):
        raise ValueError(f"a saved array of shape {saved.shape} does not fit one of {target.shape}")
    target[...] = saved


def as_bytes(records: Array) -> Array:
    """Return a copy of a structured array as uint8, with a row of bytes for each record, so that it can be saved."""
    return np.ascontiguousarray(records).view(np.uint8).reshape(*records.shape, records.itemsize).copy()


def check_indices(indices: Array, low: int, high: int) -> None:
    """Raise ValueError unless all loaded indices are from `low` to `high`, since compiled code checks no bounds."""
    if indices.min() < low or indices.max() > high:
        raise ValueError(f"saved indices lie outside {low} to {high}")


def check_games(games: Array, allowed: Iterable[Rules]) -> None:
    """Raise ValueError unless each loaded game is a running match under `allowed` rules, with consistent cards."""
    by_bytes = {stored_rules(rules): rules for rules in allowed}
    for row, game in enumerate(games):
        try:
            _check_game(game["table"], game["secret"], by_bytes[game["table"]["rules"].tobytes()])
        except (LookupError, ValueError):
            raise ValueError(f"saved game {row} is not a possible one") from None


def _check_game(table: Any, secret: Any, rules: Rules) -> None:
    view = View(rules, int(table["to_move"]), table.tobytes())
    if view.to_move is None or Position.of(view).view(rules) != view:
        raise ValueError
    dealt, size = int(secret["dealt"]), int(secret["size"])
    if not (0 <= dealt <= size <= DECK_SIZE and 0 <= secret["lot"] < LOTS):
        raise ValueError
    face_down = secret["cards"][table["grid"] == HIDDEN]
    if rules.with_replacement:
        decided = {*face_down.tolist(), *secret["pile"][dealt : secret["stacked"]].tolist()}
        sound = dealt < size == DECK_SIZE and dealt <= secret["stacked"] and decided.issubset(rules.copies)
    else:
        pile = _counted(secret["pile"][dealt:size])
        sound = size - dealt == table["pile_size"]
        sound &= np.array_equal(_counted(face_down) + pile, table["unseen"] + table["pile"])
        sound &= not table["reshuffled"] or np.array_equal(pile, table["pile"])
    if not sound:
        raise ValueError


def _counted(cards: Array) -> Array:
    return np.bincount(cards.astype(int) - LOWEST, minlength=VALUES)
