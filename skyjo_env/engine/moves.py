"""Packing a move into 16 bits, and unpacking a match's moves into one player's history.

A packed move holds only what every player saw. A draw does not record its card, which shows in the drawer's next move.
So a log of packed moves is safe to give to any player.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from skyjo_env.engine import play
from skyjo_env.engine.rules import legal_actions, turns_card_up
from skyjo_env.engine.state import ACTIONS, DRAW, HIGHEST, LOWEST, NOBODY, TAKE, UNKNOWN, Array, GameState, Table
from skyjo_env.jit import inlined, kernel

MOVE = np.dtype(np.uint16)
PASS = -1  # given in place of an action, to leave a game as it is
FORFEIT = ACTIONS  # logged in place of an illegal action
NO_CARD = HIGHEST + 1
# A packed move, from its lowest bit: 5 bits for the action, 3 for the player, 4 for the card turned up, and 4 for the
# held card.
ACTION_MASK = 31
PLAYER_SHIFT = 5
PLAYER_MASK = 7
CARD_SHIFT = 8
HELD_SHIFT = 12
CARD_MASK = 15


@inlined
def packed_move(table: Table, action: int, card: int) -> int:
    """Pack a legal action into 16 bits, before it is applied. `card` is recorded only if the action turns it up."""
    shown = card if turns_card_up(table, action) else NO_CARD
    held = min(table.discard if action == TAKE else table.held, NO_CARD)
    return int(action | table.to_move << PLAYER_SHIFT | shown - LOWEST << CARD_SHIFT | held - LOWEST << HELD_SHIFT)


@inlined
def step_and_log(game: GameState, action: int, moves: Array, row: int, index: int) -> bool:
    """Play an action, store its 16-bit code in `moves[row, index]`, and return whether it ended a round.

    An illegal action forfeits the match.
    """
    if not legal_actions(game.table) >> action & 1:
        moves[row, index] = packed_move(game.table, FORFEIT, UNKNOWN)
        play.forfeit(game)
        return True
    moves[row, index] = packed_move(game.table, action, play.card_under(game, action))
    return play.step(game, action)


@kernel
def have_not_moved(tables: Array, moves: Array, starts: Array, lengths: Array, first: Array) -> None:
    """Set `first[row]` to whether the player to move in the state `tables[row]` has yet to move in the match.

    The match's moves so far are `moves[starts[row]:][:lengths[row]]`.
    """
    for row in range(len(tables)):
        first[row] = True
        for index in range(starts[row], starts[row] + lengths[row]):
            if moves[index] >> PLAYER_SHIFT & PLAYER_MASK == tables[row].to_move:
                first[row] = False
                break


@kernel
def first_illegal(games: Array, actions: Array) -> int:
    """Return the index of the first game whose action is illegal, or NOBODY (-1) if there is none.

    The action PASS, which leaves a game as it is, is always allowed.
    """
    for row in range(len(games)):
        if actions[row] != PASS and not legal_actions(games[row].table) >> actions[row] & 1:
            return row
    return NOBODY


class Move(NamedTuple):
    """One move of a match as one player saw it, which is an entry of `View.history`."""

    player: int
    """The seat that moved."""
    action: int
    """The action, from 0 to 25."""
    card: int | None
    """The card that the move drew or turned up. It is None if there was none, and for another player's draw."""
    held: int | None
    """The card that the move took, placed or discarded, which every player saw. It is None for other moves."""
    round: int
    """The number of the round, from 0."""


class History(Sequence[Move]):
    """A match's moves as one player saw them. It acts as a tuple, but unpacks only the moves that are read."""

    def __init__(self, packed: bytes, observer: int, held: int | None, round_now: int, turns: int) -> None:
        """Wrap a match's moves, given as bytes with 16 bits for each move, as the seat `observer` saw them.

        `held` is the card in hand that the observer sees now, `round_now` is the current round's number, and `turns`
        counts that round's completed turns.
        """
        moves = memoryview(packed).cast("H")
        self._moves = moves[:-1] if moves and moves[-1] & ACTION_MASK == FORFEIT else moves
        self._observer = observer
        self._held = held
        self._round_now = round_now
        self._turns = turns

    def __len__(self) -> int:
        return len(self._moves)

    @overload
    def __getitem__(self, index: int) -> Move: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Move, ...]: ...
    def __getitem__(self, index: int | slice) -> Move | tuple[Move, ...]:
        chosen = range(len(self))[index]
        return tuple(map(self._move, chosen)) if isinstance(chosen, range) else self._move(chosen)

    def __iter__(self) -> Iterator[Move]:
        return map(self._move, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, History | tuple) and self[:] == other[:]

    def __hash__(self) -> int:
        return hash(self[:])

    def __add__(self, other: Sequence[Move]) -> tuple[Move, ...]:
        return (*self, *other)

    def __radd__(self, other: Sequence[Move]) -> tuple[Move, ...]:
        return (*other, *self)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self[:],)

    def __repr__(self) -> str:
        return repr(self[:])

    def _move(self, index: int) -> Move:
        bits = self._moves[index]
        later = len(self._moves) - 1 - index
        player = bits >> PLAYER_SHIFT & PLAYER_MASK
        action = bits & ACTION_MASK
        card = _card(bits >> CARD_SHIFT)
        if action == DRAW and player == self._observer:
            card = _card(self._moves[index + 1] >> HELD_SHIFT) if later else self._held
        in_this_round = later < 2 * self._turns  # a turn is two moves
        rounds_ago = 0 if in_this_round else len(self._round_ends) - bisect_left(self._round_ends, index)
        return Move(player, action, card, _card(bits >> HELD_SHIFT), self._round_now - rounds_ago)

    @cached_property
    def _round_ends(self) -> list[int]:
        """The index of the last move of each earlier round.

        It is found as a move that ends a turn and is followed by an opening flip.
        """
        moves = np.frombuffer(self._moves, MOVE)
        in_grid = moves & ACTION_MASK < DRAW
        holding = moves >> HELD_SHIFT != NO_CARD - LOWEST
        opening_follows = np.append((in_grid & ~holding)[1:], self._turns == 0)
        return list(np.flatnonzero(in_grid & holding & opening_follows).tolist())


def _card(bits: int) -> int | None:
    card = LOWEST + (bits & CARD_MASK)
    return None if card == NO_CARD else card
