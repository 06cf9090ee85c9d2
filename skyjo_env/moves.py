"""A match's moves as one player saw them, and the numbers that tell matches apart."""

import threading
from typing import NamedTuple

import numpy as np

from skyjo_env.engine import moves as packing
from skyjo_env.engine.state import DRAW, LOWEST


class Move(NamedTuple):
    """An entry of `View.history`."""

    player: int
    action: int
    card: int | None
    """The card that it drew or turned up. None if there was none, and for another player's draw."""
    held: int | None
    """The card that it took, placed or threw away, which everyone saw."""
    round: int


def unpack_moves(packed: bytes, observer: int, held: int | None, round_now: int, just_dealt: bool) -> tuple[Move, ...]:
    """From the last move back, since a draw shows in the move after it. `held` is the observer's card now."""
    moves = []
    round_number, opening_follows = round_now, just_dealt
    for bits in reversed(np.frombuffer(packed, packing.MOVE).tolist()):
        player, action = bits >> packing.PLAYER_SHIFT & packing.PLAYER_MASK, bits & packing.ACTION_MASK
        if action == packing.FORFEIT:
            opening_follows = False
            continue
        card = held if action == DRAW and player == observer else _card(bits >> packing.CARD_SHIFT)
        held = _card(bits >> packing.HELD_SHIFT)
        opening = held is None and action != DRAW
        round_number -= opening_follows and not opening
        opening_follows = opening
        moves.append(Move(player, action, card, held, round_number))
    return tuple(reversed(moves))


def _card(bits: int) -> int | None:
    card = LOWEST + (bits & packing.CARD_MASK)
    return None if card == packing.NO_CARD else card


_numbering = threading.Lock()
_next_number = 1  # 0 stands for a view that belongs to no game


def new_game_numbers(count: int) -> int:
    """The first of `count` numbers that no other game in this process has: one agent may play in many environments."""
    global _next_number
    with _numbering:
        _next_number += count
        return _next_number - count
