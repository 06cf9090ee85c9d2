"""The observation types, the layout and encoding of the float ones, and the privileged state for critics."""

from typing import Literal, get_args

import numpy as np

from skyjo_env.engine.chance import next_card
from skyjo_env.engine.fields import Fields, at
from skyjo_env.engine.knowledge import deck_mean, drawable, mean_face_down
from skyjo_env.engine.rules import ALL_SLOTS, legal_actions, next_player, turns_left
from skyjo_env.engine.state import (
    ACTIONS,
    DECK_SIZE,
    DRAW,
    HIGHEST,
    LOWEST,
    MAX_COPIES,
    MAX_PLAYERS,
    NO_PENALTY,
    OVER,
    PHASES,
    ROWS,
    SECRET,
    SLOTS,
    SYMBOLS,
    TABLE,
    TIED_OR_BEATEN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.engine.tokens import TOKEN_FIELDS, read_tokens, write_tokens
from skyjo_env.jit import assign, count_bits, inlined, kernel, scratch
from skyjo_env.jit.primitives import add_at_bits, by_dtype, prefetch, sum_up_to, write_bits, write_scaled

CARD_SCALE = 6
SUM_SCALE = 30
COUNT_SCALE = 10
NEXT_DRAWS = MAX_PLAYERS  # the coming draws that a privileged state shows: enough for one each at any table

Observation = Literal["full", "no_counts", "tokens"]
KINDS: tuple[Observation, ...] = get_args(Observation)
FULL, NO_COUNTS, TOKENS = range(len(KINDS))  # as numbers, for kernels
DTYPES = np.dtype(np.float32), np.dtype(np.float32), np.dtype(np.int8)

_CARD = LOWEST / CARD_SCALE, HIGHEST / CARD_SCALE
_SUM = SLOTS * LOWEST / SUM_SCALE, SLOTS * HIGHEST / SUM_SCALE
_GAIN = (HIGHEST - LOWEST) / CARD_SCALE + 1e-6  # with a margin for float32 rounding

FIELDS = Fields()
_add = FIELDS.add
FACE_UP = _add("cards", SLOTS, f"each face-up card / {CARD_SCALE}; otherwise 0", *_CARD, per_player=True)
FACE_DOWN = _add("face_down", SLOTS, "1 for a face-down card", per_player=True)
CLEARED = _add("empty", SLOTS, "1 for an empty slot", per_player=True)
SUMS = _add(
    "expected_sum",
    1,
    f"the grid's sum / {SUM_SCALE}, with each face-down card counted as the mean",
    *_SUM,
    per_player=True,
)
LEFT = _add("face_down_count", 1, f"face-down cards / {SLOTS}", per_player=True)
TOTALS = _add("totals", 1, "the match total / `target_score`", -np.inf, np.inf, per_player=True)
TO_MOVE = _add("to_move", 1, "1 for the player to move", per_player=True)
STARTER = _add("starter", 1, "1 for this round's starter, once that is known", per_player=True)
FINISHER = _add("finisher", 1, "1 for the finisher", per_player=True)
PHASE = _add("phase", PHASES, "one-hot, in the order of `Phase`")
DISCARD = _add("discard", VALUES, "the top discard, one-hot from −2 to 12")
DISCARD_VALUE = _add("discard_value", 1, f"the top discard / {CARD_SCALE}", *_CARD)
HELD = _add("held", VALUES, "the held card, one-hot; all 0 if there is none or another player drew it")
HELD_VALUE = _add("held_value", 1, f"the held card / {CARD_SCALE}", *_CARD)
GAINS = _add(
    "gains",
    SLOTS,
    f"for each of the observer's slots, (its card − the card in play) / {CARD_SCALE}; "
    "a face-down card counts as the mean",
    -_GAIN,
    _GAIN,
)
MATCHING = _add(
    "matches",
    SLOTS,
    "for each of the observer's slots, the share of its column's other two cards that equal the card in play",
)
PAIRS = _add("pairs", SLOTS, "1 for each of the observer's face-up cards that has an equal one in its column")
UNSEEN = _add("face_down_pool", VALUES, f"for each value, how many cards a flip may show / {COUNT_SCALE}", high=1.5)
DRAWABLE = _add("draw_pool", VALUES, f"for each value, how many cards a draw may bring / {COUNT_SCALE}", high=1.5)
PILE_SIZE = _add("pile_size", 1, f"cards in the draw pile / {DECK_SIZE}")
RESHUFFLED = _add("reshuffled", 1, "1 after the round's first reshuffle, from which on the two pools differ")
TURNS_LEFT = _add("turns_left", 1, "the share of the round's turns that is left before `max_turns`")
ROUNDS_LEFT = _add("rounds_left", 1, "rounds left, this one included, / `max_rounds`")
VARIANT = _add(
    "variant", 4, "100 / (100 + `target_score`), then 1 each if doubling is on, if a tie is doubled, and if rows clear"
)

# The fields that only a player who counts cards would know. They are adjacent, and "no_counts" leaves them out.
_COUNTS = "face_down_pool", "draw_pool", "pile_size", "reshuffled"
_COUNTS_SIZE = sum(field.size for field in FIELDS if field.name in _COUNTS)
FIELDS_OF = FIELDS, Fields(field for field in FIELDS if field.name not in _COUNTS), TOKEN_FIELDS
_ENDS = [fields.end() for fields in FIELDS_OF]
_TOP_ROW = sum(1 << top for top in range(0, SLOTS, ROWS))
_SYMBOLS = LOWEST + np.arange(SYMBOLS)
_SCALED = np.where(_SYMBOLS <= HIGHEST, _SYMBOLS, 0).astype(np.float32) * np.float32(1 / CARD_SCALE)


def observation_size(players: int, kind: Observation = "full") -> int:
    """Return the length of an observation vector of this type, in a game with `players` players."""
    fixed, each = _ENDS[KINDS.index(kind)]
    return fixed + each * players


def empty_observations(players: int, kind: int, *rows: int) -> Array:
    """Allocate an uninitialised `[*rows, observation size]` array with the dtype of the observation type `kind`."""
    fixed, each = _ENDS[kind]
    return np.empty((*rows, fixed + each * players), DTYPES[kind])


@inlined
def observed_mean(seen: Table, kind: int) -> float:
    """Return the value that an observation of the type `kind` assumes for a face-down card.

    It is the mean of the unseen cards for the type "full", and otherwise the mean of the whole deck.
    """
    return mean_face_down(seen) if kind == FULL else deck_mean(seen)


@inlined
def observe(seen: Table, observer: int, out: Array, kind: int) -> None:
    """Encode the game state `seen` as the observation vector of the seat `observer`, in `out`.

    `kind` is the index of the observation type, and `out` must have that type's dtype.

    Nothing is hidden here, so `seen` must hold no more than the observer knows.
    """
    by_dtype(out, _write_floats, write_tokens)(seen, observer, out, kind)


@kernel
def expand_tokens(tokens: Array, players: int, observations: Array) -> None:
    """Convert each row of `tokens`, a compact int8 observation, into the float observation of the type "full".

    The result goes into the same row of `observations`.
    """
    seen = scratch(TABLE)
    for row in range(len(tokens)):
        read_tokens(tokens[row], players, seen)
        observe(seen, 0, observations[row], FULL)


@kernel
def _write_floats(seen: Table, observer: int, out: Array, kind: int) -> None:
    players = seen.rules.num_players
    mean = np.float32(observed_mean(seen, kind))
    # In a batch, the memory after `out` is the next game's row.
    prefetch(out, len(out) * out.itemsize, len(out) * out.itemsize)
    player = observer
    for position in range(players):
        _observe_player(seen, player, players, position, mean, out)
        player = next_player(seen, player)
    write_bits(out, at(PHASE, players, 0), PHASES, 1 << seen.phase)
    _observe_card(seen.discard, at(DISCARD, players, 0), at(DISCARD_VALUE, players, 0), out)
    _observe_card(seen.held, at(HELD, players, 0), at(HELD_VALUE, players, 0), out)
    _observe_options(seen, observer, players, mean, out)
    if kind == FULL:
        _observe_counts(seen, players, out)
    _observe_rules(seen, players, 0 if kind == FULL else -_COUNTS_SIZE, out)


@inlined
def _observe_player(seen: Table, player: int, players: int, position: int, mean: np.float32, out: Array) -> None:
    face_down = count_bits(seen.face_down[player])
    face_up = sum_up_to(seen.grid[player], SLOTS, HIGHEST)
    write_scaled(out, at(FACE_UP, players, SLOTS * position), SLOTS, seen.grid[player], HIGHEST, 1 / CARD_SCALE)
    write_bits(out, at(FACE_DOWN, players, SLOTS * position), SLOTS, seen.face_down[player])
    write_bits(out, at(CLEARED, players, SLOTS * position), SLOTS, seen.empty[player])
    out[at(SUMS, players, position)] = (np.float32(face_up) + np.float32(face_down) * mean) * np.float32(1 / SUM_SCALE)
    out[at(LEFT, players, position)] = np.float32(face_down) * np.float32(1 / SLOTS)
    out[at(TOTALS, players, position)] = np.float32(seen.totals[player]) / np.float32(seen.rules.target_score)
    out[at(TO_MOVE, players, position)] = player == seen.to_move
    out[at(STARTER, players, position)] = player == seen.starter
    out[at(FINISHER, players, position)] = player == seen.finisher


@inlined
def _observe_card(card: int, one_hot: int, value: int, out: Array) -> None:
    # All 0 for HIDDEN, EMPTY and UNKNOWN, whose bits lie past VALUES.
    write_bits(out, one_hot, VALUES, 1 << card - LOWEST)
    out[value] = _SCALED[card - LOWEST]


@inlined
def _observe_options(seen: Table, observer: int, players: int, mean: np.float32, out: Array) -> None:
    """Write the observation's hand-crafted features about each slot of the observer's own grid.

    `gains` is the points saved by putting the held card, or else the top discard, in the slot. `matches` is the share
    of the column's other cards that equal that card. `pairs` marks a card that has an equal one in its column. They
    follow from the other features, but a plain network is slow to learn them.
    """
    in_play = seen.held if seen.held <= HIGHEST else seen.discard
    grid = seen.grid[observer]
    filled = ALL_SLOTS & ~seen.empty[observer]
    equal = like_next = 0
    for top in range(0, SLOTS, ROWS):
        for row in range(ROWS):
            equal |= (grid[top + row] == in_play) << top + row
            like_next |= (grid[top + row] == grid[top + (row + 1) % ROWS]) << top + row
    face_down = seen.face_down[observer]
    write_bits(out, at(PAIRS, players, 0), SLOTS, (like_next | _roll(_roll(like_next))) & filled & ~face_down)
    gains, matches = at(GAINS, players, 0), at(MATCHING, players, 0)
    write_bits(out, matches, SLOTS, 0)
    if in_play > HIGHEST:
        write_bits(out, gains, SLOTS, 0)
        return
    add_at_bits(out, matches, SLOTS, _roll(equal) & filled, 0.5)
    add_at_bits(out, matches, SLOTS, _roll(_roll(equal)) & filled, 0.5)
    write_scaled(out, gains, SLOTS, grid, HIGHEST, 1 / CARD_SCALE)
    add_at_bits(out, gains, SLOTS, face_down, mean * np.float32(1 / CARD_SCALE))
    add_at_bits(out, gains, SLOTS, filled, -_SCALED[in_play - LOWEST])


@kernel
def _roll(slots: int) -> int:
    """Rotate a bit mask of slots within each column, so that each slot gets the bit of the slot below it.

    The bottom slot gets the bit of the top one.
    """
    return (slots & ~_TOP_ROW) >> 1 | (slots & _TOP_ROW) << ROWS - 1


@inlined
def _observe_counts(seen: Table, players: int, out: Array) -> None:
    write_scaled(out, at(UNSEEN, players, 0), VALUES, seen.unseen, MAX_COPIES, 1 / COUNT_SCALE)
    if seen.pile_size:
        pool = seen.pile if seen.reshuffled else seen.unseen
        write_scaled(out, at(DRAWABLE, players, 0), VALUES, pool, MAX_COPIES, 1 / COUNT_SCALE)
    else:
        for index in range(VALUES):
            out[at(DRAWABLE, players, index)] = np.float32(drawable(seen, index)) * np.float32(1 / COUNT_SCALE)
    out[at(PILE_SIZE, players, 0)] = seen.pile_size * (1 / DECK_SIZE)
    out[at(RESHUFFLED, players, 0)] = seen.reshuffled


@inlined
def _observe_rules(seen: Table, players: int, shift: int, out: Array) -> None:
    rules = seen.rules
    out[at(TURNS_LEFT, players, shift)] = turns_left(seen) / (rules.max_turns * players)
    out[at(ROUNDS_LEFT, players, shift)] = (rules.max_rounds - seen.round) / rules.max_rounds
    out[at(VARIANT, players, shift)] = 100 / (100 + rules.target_score)
    out[at(VARIANT, players, shift + 1)] = rules.penalty != NO_PENALTY
    out[at(VARIANT, players, shift + 2)] = rules.penalty == TIED_OR_BEATEN
    out[at(VARIANT, players, shift + 3)] = rules.clear_rows


@inlined
def write_mask(seen: Table, observer: int, mask: Array) -> None:
    """Fill `mask` with 1 for each legal action, or with zeros if the seat `observer` is not to move."""
    write_bits(mask, 0, ACTIONS, legal_actions(seen) if observer == seen.to_move else 0)


@inlined
def write_sampling_mask(table: Table, mask: Array) -> None:
    """Fill `mask` with 1 for each legal action of the player to move, and allow DRAW if the match is over.

    No row is then all zeros, so callers can sample from every row, or take a masked maximum.
    """
    write_mask(table, table.to_move, mask)
    if table.phase == OVER:
        mask[DRAW] = 1


@kernel
def observe_privileged(games: Array, observers: Array, states: Array) -> None:
    """Write each game's privileged state, which includes hidden information, into its row of `states`.

    A row has the observation of the type "full" for the seat `observers[row]`, then the true values of every player's
    face-down cards, and then the next NEXT_DRAWS cards of the draw pile.
    """
    pile = scratch(SECRET)  # looking ahead deals cards, so it is done on a copy
    for row in range(len(games)):
        table = games[row].table
        secret = games[row].secret
        out = states[row]
        players = table.rules.num_players
        draws = len(out) - NEXT_DRAWS
        observe(table, observers[row], out, FULL)
        for position in range(players):
            player = (observers[row] + position) % players
            start = draws - SLOTS * (players - position)
            for slot in range(SLOTS):
                out[start + slot] = (
                    secret.cards[player, slot] / CARD_SCALE if table.face_down[player] >> slot & 1 else 0
                )
        assign(pile, secret)
        for index in range(draws, len(out)):
            out[index] = next_card(table, pile) / CARD_SCALE if pile.dealt < pile.size else 0
