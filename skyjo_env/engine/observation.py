"""The observation vector: one table of named slices, and the kernel that fills them."""

from dataclasses import dataclass

import numpy as np

from skyjo_env.engine.jit import count_bits, kernel
from skyjo_env.engine.knowledge import drawable, mean_face_down
from skyjo_env.engine.rules import face_up_sum, legal_actions, next_player, turns_left
from skyjo_env.engine.state import (
    ACTIONS,
    DECK_SIZE,
    EMPTY,
    HIDDEN,
    HIGHEST,
    LOWEST,
    NO_PENALTY,
    PHASES,
    ROWS,
    SLOTS,
    TIED_OR_BEATEN,
    VALUES,
    Array,
    Table,
)

CARD_SCALE, SUM_SCALE, COUNT_SCALE = 6, 30, 10


@dataclass(frozen=True)
class Field:
    name: str
    size: int
    per_player: bool  # then there is one of `size` for each player: the observer first, the others in turn order
    low: float
    high: float
    meaning: str


FIELDS: list[Field] = []


def _field(
    name: str, size: int, meaning: str, low: float = 0, high: float = 1, per_player: bool = False
) -> tuple[int, int]:
    """Add a field, and return where it starts: at `first + second * players`."""
    start = sum(f.size for f in FIELDS if not f.per_player), sum(f.size for f in FIELDS if f.per_player)
    FIELDS.append(Field(name, size, per_player, low, high, meaning))
    return start


_CARD = LOWEST / CARD_SCALE, HIGHEST / CARD_SCALE
_SUM = SLOTS * LOWEST / SUM_SCALE, SLOTS * HIGHEST / SUM_SCALE
_GAIN = (HIGHEST - LOWEST) / CARD_SCALE

CARDS = _field("cards", SLOTS, f"each face-up card / {CARD_SCALE}; otherwise 0", *_CARD, per_player=True)
FACE_DOWN = _field("face_down", SLOTS, "1 for a face-down card", per_player=True)
CLEARED = _field("empty", SLOTS, "1 for an empty slot", per_player=True)
SUMS = _field("expected_sum", 1, f"the grid's sum / {SUM_SCALE}, face-down cards at their mean", *_SUM, per_player=True)
LEFT = _field("face_down_count", 1, f"face-down cards / {SLOTS}", per_player=True)
TOTALS = _field("totals", 1, "the match total / `target_score`", -np.inf, np.inf, per_player=True)
TO_MOVE = _field("to_move", 1, "1 for the player to move", per_player=True)
STARTER = _field("starter", 1, "1 for this round's starter, once that is known", per_player=True)
FINISHER = _field("finisher", 1, "1 for the finisher", per_player=True)
PHASE = _field("phase", PHASES, "one-hot, in the order of `Phase`")
DISCARD = _field("discard", VALUES, "the top discard, one-hot from −2 to 12")
DISCARD_VALUE = _field("discard_value", 1, f"the top discard / {CARD_SCALE}", *_CARD)
HELD = _field("held", VALUES, "the held card, one-hot; all 0 if there is none or another player drew it")
HELD_VALUE = _field("held_value", 1, f"that card / {CARD_SCALE}", *_CARD)
GAINS = _field(
    "gains",
    SLOTS,
    f"own card (face down: the mean) less the card in play, / {CARD_SCALE}; in play is the held card, else the discard",
    -_GAIN,
    _GAIN,
)
MATCHES = _field("matches", SLOTS, "the share of the other two cards in that own column which equal the card in play")
PAIRS = _field("pairs", SLOTS, "1 for an own face-up card with an equal one in its column")
UNSEEN = _field("face_down_pool", VALUES, f"cards of each value that a flip may show / {COUNT_SCALE}", high=1.5)
DRAWABLE = _field("draw_pool", VALUES, f"cards of each value that a draw may bring / {COUNT_SCALE}", high=1.5)
PILE_SIZE = _field("pile_size", 1, f"cards in the draw pile / {DECK_SIZE}")
RESHUFFLED = _field("reshuffled", 1, "1 once the two pools are separate")
TURNS_LEFT = _field("turns_left", 1, "the share of the round's turns that is left before `max_turns`")
ROUNDS_LEFT = _field("rounds_left", 1, "rounds left, this one included, / `max_rounds`")
VARIANT = _field("variant", 4, "100 / (100 + `target_score`); doubling is on; a tie is doubled; rows clear")

_END = sum(f.size for f in FIELDS if not f.per_player), sum(f.size for f in FIELDS if f.per_player)
_ONE_CARD = np.float32(1 / CARD_SCALE)
_ONE_COPY = np.float32(1 / COUNT_SCALE)
_NONE = np.float32(0)


def observation_size(players: int) -> int:
    return _END[0] + _END[1] * players


@kernel
def _at(start: tuple[int, int], players: int, offset: int) -> int:
    """Unsigned, which spares the compiled code its test for a negative index."""
    return np.uint64(start[0] + start[1] * players + offset)  # type: ignore[return-value]


@kernel
def observe(seen: Table, observer: int, out: Array) -> None:
    """Fill `out` from `seen`, which must hold no more than `observer` knows."""
    players, mean = seen.rules.num_players, mean_face_down(seen)
    player = observer
    for position in range(players):
        _observe_player(seen, player, position, mean, out)
        player = next_player(seen, player)
    for index in range(_at(PHASE, players, 0), _at(GAINS, players, 0)):
        out[index] = 0
    out[_at(PHASE, players, seen.phase)] = 1
    if seen.discard <= HIGHEST:
        out[_at(DISCARD, players, seen.discard - LOWEST)] = 1
        out[_at(DISCARD_VALUE, players, 0)] = seen.discard * _ONE_CARD
    if seen.held <= HIGHEST:
        out[_at(HELD, players, seen.held - LOWEST)] = 1
        out[_at(HELD_VALUE, players, 0)] = seen.held * _ONE_CARD
    _observe_options(seen, observer, mean, out)
    _observe_counts(seen, out)


@kernel
def _observe_player(seen: Table, player: int, position: int, mean: float, out: Array) -> None:
    players = seen.rules.num_players
    for slot in range(SLOTS):
        card = seen.grid[player, slot]
        out[_at(CARDS, players, SLOTS * position + slot)] = np.float32(card) * _ONE_CARD if card <= HIGHEST else _NONE
        out[_at(FACE_DOWN, players, SLOTS * position + slot)] = card == HIDDEN
        out[_at(CLEARED, players, SLOTS * position + slot)] = card == EMPTY
    face_down = count_bits(seen.face_down[player])
    out[_at(SUMS, players, position)] = (face_up_sum(seen, player) + face_down * mean) * (1 / SUM_SCALE)
    out[_at(LEFT, players, position)] = face_down * (1 / SLOTS)
    out[_at(TOTALS, players, position)] = seen.totals[player] / seen.rules.target_score
    out[_at(TO_MOVE, players, position)] = player == seen.to_move
    out[_at(STARTER, players, position)] = player == seen.starter
    out[_at(FINISHER, players, position)] = player == seen.finisher


@kernel
def _observe_options(seen: Table, observer: int, mean: float, out: Array) -> None:
    """Comparisons within one's own grid: implied by the rest, but slow for a plain network to find."""
    players = seen.rules.num_players
    in_play = seen.held if seen.held <= HIGHEST else seen.discard
    playable = in_play <= HIGHEST
    for top in range(0, SLOTS, ROWS):
        for row in range(ROWS):
            card = seen.grid[observer, top + row]
            second, third = seen.grid[observer, top + (row + 1) % ROWS], seen.grid[observer, top + (row + 2) % ROWS]
            worth = np.float32(mean) if card == HIDDEN else np.float32(card)
            open_slot = np.float32(playable & (card != EMPTY))
            out[_at(GAINS, players, top + row)] = open_slot * (worth - np.float32(in_play)) * _ONE_CARD
            out[_at(MATCHES, players, top + row)] = open_slot * np.float32((second == in_play) + (third == in_play)) / 2
            out[_at(PAIRS, players, top + row)] = (card <= HIGHEST) & ((card == second) | (card == third))


@kernel
def _observe_counts(seen: Table, out: Array) -> None:
    rules, players = seen.rules, seen.rules.num_players
    for index in range(VALUES):
        out[_at(UNSEEN, players, index)] = np.float32(seen.unseen[index]) * _ONE_COPY
        out[_at(DRAWABLE, players, index)] = np.float32(drawable(seen, index)) * _ONE_COPY
    out[_at(PILE_SIZE, players, 0)] = seen.pile_size * (1 / DECK_SIZE)
    out[_at(RESHUFFLED, players, 0)] = seen.reshuffled
    out[_at(TURNS_LEFT, players, 0)] = turns_left(seen) / (rules.max_turns * players)
    out[_at(ROUNDS_LEFT, players, 0)] = (rules.max_rounds - seen.round) / rules.max_rounds
    out[_at(VARIANT, players, 0)] = 100 / (100 + rules.target_score)
    out[_at(VARIANT, players, 1)] = rules.penalty != NO_PENALTY
    out[_at(VARIANT, players, 2)] = rules.penalty == TIED_OR_BEATEN
    out[_at(VARIANT, players, 3)] = rules.clear_rows


@kernel
def write_mask(seen: Table, observer: int, mask: Array) -> None:
    legal = legal_actions(seen) if observer == seen.to_move else 0
    for action in range(ACTIONS):
        mask[action] = legal >> action & 1
