"""The observation type "tokens", a compact int8 vector: its layout, and its conversion from and to a game state."""

import numpy as np

from skyjo_env.engine.fields import Fields, Place, at
from skyjo_env.engine.knowledge import drawable
from skyjo_env.engine.state import (
    EMPTY,
    HIDDEN,
    LOWEST,
    MAX_COPIES,
    MAX_PLAYERS,
    NO_PENALTY,
    NOBODY,
    PHASES,
    SLOTS,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import inlined, kernel
from skyjo_env.jit.primitives import write_bytes, write_integer

_SYMBOL = (LOWEST, UNKNOWN)
_SEAT = (NOBODY, MAX_PLAYERS - 1)
_DIGITS = (-128, 127)
_SHORT, _LONG = 2, 3  # how many bytes a number takes
_HALVES = 0x808080  # 128 in each of three bytes

TOKEN_FIELDS = Fields()
_add = TOKEN_FIELDS.add
PHASE = _add("phase", 1, "the phase's index in `Phase`, from 0", 0, PHASES - 1)
DISCARD = _add("discard", 1, "the top discard's symbol", *_SYMBOL)
HELD = _add("held", 1, "the held card's symbol", *_SYMBOL)
TO_MOVE = _add("to_move", 1, "the seat to move", *_SEAT)
STARTER = _add("starter", 1, "the seat of this round's starter, once that is known", *_SEAT)
FINISHER = _add("finisher", 1, "the finisher's seat", *_SEAT)
UNSEEN = _add("face_down_pool", VALUES, "for each value from −2 to 12, how many cards a flip may show", high=MAX_COPIES)
DRAWABLE = _add("draw_pool", VALUES, "for each value, how many cards a draw may bring", high=MAX_COPIES)
RESHUFFLED = _add("reshuffled", 1, "1 after the round's first reshuffle, from which on the two pools differ")
PILE_SIZE = _add("pile_size", _SHORT, "a number: cards in the draw pile", *_DIGITS)
TURNS = _add("turns", _LONG, "a number: turns completed in this round, by all players together", *_DIGITS)
ROUND = _add("round", _SHORT, "a number: the round, from 0", *_DIGITS)
TARGET_SCORE = _add("target_score", _SHORT, "a number, from the rules", *_DIGITS)
MAX_ROUNDS = _add("max_rounds", _SHORT, "a number, from the rules", *_DIGITS)
MAX_TURNS = _add("max_turns", _SHORT, "a number, from the rules", *_DIGITS)
PENALTY = _add("penalty", 1, '0 for `"beaten"`, 1 for `"tied_or_beaten"`, 2 for `"off"`', 0, NO_PENALTY)
CLEAR_ROWS = _add("clear_rows", 1, "1 under Row Elimination")
TOTALS = _add("totals", _LONG, "a number: the match total", *_DIGITS, per_player=True)
CARDS = _add("cards", SLOTS, "each slot's symbol", *_SYMBOL, per_player=True)


@inlined
def write_tokens(seen: Table, observer: int, out: Array, _: int) -> None:
    """Encode the game state `seen` into `out`, as the compact int8 observation of the seat `observer`."""
    rules = seen.rules
    players = seen.rules.num_players
    player = observer
    out[at(PHASE, players, 0)] = seen.phase
    out[at(DISCARD, players, 0)] = seen.discard
    out[at(HELD, players, 0)] = seen.held
    out[at(TO_MOVE, players, 0)] = _counted_from(observer, seen.to_move, players)
    out[at(STARTER, players, 0)] = _counted_from(observer, seen.starter, players)
    out[at(FINISHER, players, 0)] = _counted_from(observer, seen.finisher, players)
    write_bytes(out, at(UNSEEN, players, 0), VALUES, seen.unseen)
    if seen.pile_size:
        write_bytes(out, at(DRAWABLE, players, 0), VALUES, seen.pile if seen.reshuffled else seen.unseen)
    else:
        for index in range(VALUES):
            out[at(DRAWABLE, players, index)] = drawable(seen, index)
    out[at(RESHUFFLED, players, 0)] = seen.reshuffled
    write_integer(out, at(PILE_SIZE, players, 0), _SHORT, _signed_digits(seen.pile_size))
    write_integer(out, at(TURNS, players, 0), _LONG, _signed_digits(seen.turns))
    write_integer(out, at(ROUND, players, 0), _SHORT, _signed_digits(seen.round))
    write_integer(out, at(TARGET_SCORE, players, 0), _SHORT, _signed_digits(rules.target_score))
    write_integer(out, at(MAX_ROUNDS, players, 0), _SHORT, _signed_digits(rules.max_rounds))
    write_integer(out, at(MAX_TURNS, players, 0), _SHORT, _signed_digits(rules.max_turns))
    out[at(PENALTY, players, 0)] = rules.penalty
    out[at(CLEAR_ROWS, players, 0)] = rules.clear_rows
    for position in range(players):
        seat = np.uint64(player)  # unsigned, so that numba emits no test for a negative index
        write_integer(out, at(TOTALS, players, _LONG * position), _LONG, _signed_digits(seen.totals[seat]))
        write_bytes(out, at(CARDS, players, SLOTS * position), SLOTS, seen.grid[seat])
        player = player + 1 if player + 1 < players else 0


@inlined
def _counted_from(observer: int, seat: int, players: int) -> int:
    return NOBODY if seat == NOBODY else seat - observer + players * (seat < observer)


@inlined
def _signed_digits(number: int) -> int:
    """Return an integer whose bytes, read as int8, are the digits of `number` in base 256, lowest first."""
    return (number + _HALVES) ^ _HALVES


@kernel
def read_tokens(tokens: Array, players: int, seen: Table) -> None:
    """Decode a compact int8 observation, `tokens`, into the game state `seen`, with the observer as seat 0.

    Only the fields that the float observation needs are filled.
    """
    rules = seen.rules
    rules.num_players = players
    rules.target_score = _number(tokens, TARGET_SCORE, players, 0, _SHORT)
    rules.max_rounds = _number(tokens, MAX_ROUNDS, players, 0, _SHORT)
    rules.max_turns = _number(tokens, MAX_TURNS, players, 0, _SHORT)
    rules.penalty = tokens[at(PENALTY, players, 0)]
    rules.clear_rows = tokens[at(CLEAR_ROWS, players, 0)]
    seen.phase = tokens[at(PHASE, players, 0)]
    seen.to_move = tokens[at(TO_MOVE, players, 0)]
    seen.discard = _symbol(tokens[at(DISCARD, players, 0)])
    seen.held = _symbol(tokens[at(HELD, players, 0)])
    seen.starter = tokens[at(STARTER, players, 0)]
    seen.finisher = tokens[at(FINISHER, players, 0)]
    seen.reshuffled = tokens[at(RESHUFFLED, players, 0)]
    seen.pile_size = _number(tokens, PILE_SIZE, players, 0, _SHORT)
    seen.turns = _number(tokens, TURNS, players, 0, _LONG)
    seen.round = _number(tokens, ROUND, players, 0, _SHORT)
    for index in range(VALUES):
        seen.unseen[index] = tokens[at(UNSEEN, players, index)]
        seen.pile[index] = tokens[at(DRAWABLE, players, index)]
        seen.discards[index] = seen.pile[index] + (seen.discard == LOWEST + index)  # read only if the pile is empty
    for player in range(players):
        seen.totals[player] = _number(tokens, TOTALS, players, _LONG * player, _LONG)
        seen.face_down[player] = seen.empty[player] = 0
        for slot in range(SLOTS):
            card = seen.grid[player, slot] = tokens[at(CARDS, players, SLOTS * player + slot)]
            seen.face_down[player] |= (card == HIDDEN) << slot
            seen.empty[player] |= (card == EMPTY) << slot


@kernel
def _symbol(token: int) -> int:
    """Clamp an int8 entry of an observation to a card's value, HIDDEN, EMPTY or UNKNOWN.

    Compiled code uses the result as an index without checking bounds.
    """
    return min(max(token, LOWEST), UNKNOWN)


@kernel
def _number(tokens: Array, start: Place, players: int, offset: int, digits: int) -> int:
    number = 0
    for digit in range(digits):
        number += tokens[at(start, players, offset + digit)] << 8 * digit
    return number
