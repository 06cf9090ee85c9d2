"""A move as the whole table saw it, packed into 16 bits.

A draw holds no card: that shows with the drawer's next move. So a log of these is safe to give to any player.
"""

from typing import NamedTuple

import numpy as np

from skyjo_env.engine import play
from skyjo_env.engine.rules import legal_actions, turns_card_up
from skyjo_env.engine.state import ACTIONS, DRAW, HIGHEST, LOWEST, NOBODY, TAKE, UNKNOWN, Array, GameState, Table
from skyjo_env.jit import inlined, kernel

MOVE = np.dtype(np.uint16)
PASS = -1  # in place of an action: leave this game as it is
FORFEIT = ACTIONS  # logged in place of an illegal action
NO_CARD = HIGHEST + 1
# From the lowest bit: five for the action, three for the player, four for the card turned up, four for the held one.
ACTION_MASK, PLAYER_SHIFT, PLAYER_MASK, CARD_SHIFT, HELD_SHIFT, CARD_MASK = 31, 5, 7, 8, 12, 15


@inlined
def packed_move(table: Table, action: int, card: int) -> int:
    """A legal action that is about to be made. `card` counts only if the action turns it up."""
    shown = card if turns_card_up(table, action) else NO_CARD
    held = min(table.discard if action == TAKE else table.held, NO_CARD)
    return int(action | table.to_move << PLAYER_SHIFT | shown - LOWEST << CARD_SHIFT | held - LOWEST << HELD_SHIFT)


@inlined
def step_and_log(game: GameState, action: int, moves: Array, row: int, index: int) -> bool:
    """Make a move in a running match, and say whether it ended a round. An illegal action forfeits the match."""
    if not legal_actions(game.table) >> action & 1:
        moves[row, index] = packed_move(game.table, FORFEIT, UNKNOWN)
        play.forfeit(game)
        return True
    moves[row, index] = packed_move(game.table, action, play.card_under(game, action))
    return play.step(game, action)


@kernel
def have_not_moved(tables: Array, moves: Array, starts: Array, lengths: Array, first: Array) -> None:
    """Whether each table's player to move has no move in `moves[starts[row]:][:lengths[row]]`."""
    for row in range(len(tables)):
        first[row] = True
        for index in range(starts[row], starts[row] + lengths[row]):
            if moves[index] >> PLAYER_SHIFT & PLAYER_MASK == tables[row].to_move:
                first[row] = False
                break


@kernel
def first_illegal(games: Array, actions: Array) -> int:
    """The first game whose action is neither legal nor PASS, or NOBODY."""
    for row in range(len(games)):
        if actions[row] != PASS and not legal_actions(games[row].table) >> actions[row] & 1:
            return row
    return NOBODY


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
    for bits in reversed(np.frombuffer(packed, MOVE).tolist()):
        player, action = bits >> PLAYER_SHIFT & PLAYER_MASK, bits & ACTION_MASK
        if action == FORFEIT:
            opening_follows = False
            continue
        card = held if action == DRAW and player == observer else _card(bits >> CARD_SHIFT)
        held = _card(bits >> HELD_SHIFT)
        opening = held is None and action != DRAW
        round_number -= opening_follows and not opening
        opening_follows = opening
        moves.append(Move(player, action, card, held, round_number))
    return tuple(reversed(moves))


def _card(bits: int) -> int | None:
    card = LOWEST + (bits & CARD_MASK)
    return None if card == NO_CARD else card
