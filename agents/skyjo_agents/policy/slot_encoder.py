"""The inputs of `SymmetricNetwork`: features of each of the observer's card slots, and of the rest of the game."""

from typing import Any

import numpy as np

from skyjo_env import Rules, observation_slices
from skyjo_env.engine.observation import FULL, KINDS, empty_observations, expand_tokens, observation_size
from skyjo_env.engine.state import ROWS, SLOTS, VALUES, Array
from skyjo_env.jit import kernel

_SLOT_FIELDS = "cards", "face_down", "empty", "gains", "matches", "pairs"
_COLUMN_FIELDS = 0, 1, 5  # the indices of the fields that are also averaged over the slot's column
SLOT_INPUTS = len(_SLOT_FIELDS) + len(_COLUMN_FIELDS) + 1  # the last: whether the next player has a pair of this card
_SUMMARIES = 3  # of each grid: the highest card, the pairs, and the pairs that the card in play would clear
_CARDS, _FACE_DOWN, _EMPTY, _HELD, _HELD_VALUE, _DISCARD_VALUE = 0, 1, 2, 6, 7, 8  # indices into `starts`


class SlotEncoder:
    """Turns observations into the inputs of `SymmetricNetwork`.

    The compact "tokens" observation is first expanded to the "full" one.
    """

    def __init__(self, players: int, inputs: int) -> None:
        (kind,) = (kind for kind in KINDS if observation_size(players, kind) == inputs)
        self._expands = kind == "tokens"
        kind = "full" if self._expands else kind
        slices = observation_slices(Rules(num_players=players), kind)
        positions = np.arange(observation_size(players, kind))
        self._starts = np.array([slices[name].start for name in (*_SLOT_FIELDS, "held", "held_value", "discard_value")])
        self._unordered = np.concatenate([positions[part] for name, part in slices.items() if name not in _SLOT_FIELDS])
        self._players = players
        self._inputs = inputs
        self.table_inputs = len(self._unordered) + _SUMMARIES * players
        # The same indices as lists, which torch traces as constants.
        self._firsts = self._starts.tolist()
        self._others = self._unordered.tolist()

    def encode(self, observations: Array) -> tuple[Array, Array]:
        """Split observations into features of each of the observer's card slots, and features of the whole game.

        The two arrays are `[batch, 12, SLOT_INPUTS]` and `[batch, table_inputs]`, with the features on the last axis.
        """
        if observations.shape[1:] != (self._inputs,):
            raise ValueError(f"expected rows of {self._inputs} numbers, not shape {observations.shape}")
        if self._expands:
            tokens = np.ascontiguousarray(observations, np.int8)
            if not np.array_equal(tokens, observations):
                raise ValueError("tokens are whole numbers from -128 to 127: give them as they are, not normalised")
            observations = empty_observations(self._players, FULL, len(tokens))
            expand_tokens(tokens, self._players, observations)
        slots = np.empty((len(observations), SLOTS, SLOT_INPUTS), np.float32)
        table = np.empty((len(observations), self.table_inputs), np.float32)
        _encode(np.ascontiguousarray(observations, np.float32), self._starts, self._unordered, slots, table)
        return slots, table

    def encode_in_torch(self, x: Any) -> tuple[Any, Any]:
        """Compute the features of `encode` from a tensor of observations. This is slower, but torch can trace it."""
        import torch  # imported here, since playing needs no torch

        if self._expands:
            raise ValueError(
                "SymmetricNetwork cannot be traced on tokens: it learns the same from the full observation"
            )

        def part(field: int, size: int) -> Any:
            return x[:, self._firsts[field] :][:, :size]

        cards, face_down, empty = (part(field, SLOTS * self._players).unflatten(1, (-1, SLOTS)) for field in range(3))
        face_up = face_down + empty == 0
        previous = [slot - slot % ROWS + (slot - 1) % ROWS for slot in range(SLOTS)]
        paired = (cards == cards[..., previous]) & face_up & face_up[..., previous]
        in_play = torch.where(part(_HELD, VALUES).sum(1, True) > 0, part(_HELD_VALUE, 1), part(_DISCARD_VALUE, 1))
        summaries = cards.amax(2), paired.float().sum(2) / 2, (paired & (cards == in_play[:, None])).sum(2).float()
        own = torch.stack([part(field, SLOTS) for field in range(len(_SLOT_FIELDS))], 2)
        means = own[..., list(_COLUMN_FIELDS)].unflatten(1, (-1, ROWS)).mean(2).repeat_interleave(ROWS, 1)
        wanted = ((cards[:, 0, :, None] == cards[:, 1, None]) & paired[:, 1, None]).any(2) & face_up[:, 0]
        slots = torch.cat([own, means, wanted[..., None].float()], 2)
        return slots, torch.cat([x[:, self._others], *summaries], 1)


@kernel
def _encode(observations: Array, starts: Array, unordered: Array, slots: Array, table: Array) -> None:
    for row in range(len(observations)):
        seen = observations[row]
        for index in range(len(unordered)):
            table[row, index] = seen[unordered[index]]
        _summarise_grids(seen, starts, table[row, len(unordered) :])
        _describe_slots(seen, starts, slots[row])


@kernel
def _face_up(seen: Array, starts: Array, slot: int) -> bool:
    """Return whether a card slot holds a face-up card in the observation `seen`.

    `starts` has the offset of each field in the observation. `slot` counts through all the players' grids: 0 to 11 are
    the observer's, 12 to 23 the next player's, and so on.
    """
    return bool(seen[starts[_FACE_DOWN] + slot] + seen[starts[_EMPTY] + slot] == 0)


@kernel
def _pairs_with_previous(seen: Array, starts: Array, slot: int) -> bool:
    """Return whether a slot shows the same card as the slot above it. The top slot is compared with the bottom one."""
    other = slot - slot % ROWS + (slot + ROWS - 1) % ROWS
    equal = seen[starts[_CARDS] + slot] == seen[starts[_CARDS] + other]
    return bool(equal & _face_up(seen, starts, slot) & _face_up(seen, starts, other))


@kernel
def _summarise_grids(seen: Array, starts: Array, out: Array) -> None:
    """Write three features of each player's grid into `out`, from the observation `seen`.

    They are its highest card, its number of pairs (equal face-up cards in a column), and the number of pairs that the
    held card would complete. If no card is held, the top discard is used.
    """
    players = len(out) // _SUMMARIES
    holding = False
    for index in range(VALUES):
        holding |= seen[starts[_HELD] + index] != 0
    in_play = seen[starts[_HELD_VALUE if holding else _DISCARD_VALUE]]
    for player in range(players):
        highest = seen[starts[_CARDS] + SLOTS * player]
        pairs = 0
        cleared = 0
        for slot in range(SLOTS * player, SLOTS * (player + 1)):
            card = seen[starts[_CARDS] + slot]
            paired = _pairs_with_previous(seen, starts, slot)
            highest = max(highest, card)
            pairs += paired
            cleared += paired & (card == in_play)
        out[player] = highest
        out[players + player] = pairs / 2
        out[2 * players + player] = cleared


@kernel
def _describe_slots(seen: Array, starts: Array, out: Array) -> None:
    """Write into `out` the input features of each of the observer's twelve card slots, from the observation `seen`."""
    for slot in range(SLOTS):
        top = slot - slot % ROWS
        for field in range(len(_SLOT_FIELDS)):
            out[slot, field] = seen[starts[field] + slot]
        for index, field in enumerate(_COLUMN_FIELDS):
            first = starts[field] + top
            out[slot, len(_SLOT_FIELDS) + index] = (seen[first] + seen[first + 1] + seen[first + 2]) / np.float32(ROWS)
        out[slot, -1] = 0
    for other in range(SLOTS, 2 * SLOTS):
        if _pairs_with_previous(seen, starts, other):
            for slot in range(SLOTS):
                if seen[starts[_CARDS] + slot] == seen[starts[_CARDS] + other] and _face_up(seen, starts, slot):
                    out[slot, -1] = 1
