"""`TableEncoder`: encodes the "tokens" observation as a vector for the whole game, and one for each own card slot.

It has two halves: `TokenReader` computes hand-crafted features, and `TableEncoder` learns from them. A *line* is three
slots whose cards are removed if they are equal: a column, or under Row Elimination also three neighbours in a row. This
file imports only documented names: copy it and change it.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from skyjo_env import EMPTY, HIDDEN, UNKNOWN, Phase, Rules, observation_slices

Array = Any  # numpy's or torch's

LOWEST, HIGHEST = -2, 12
TYPICAL = 5  # the mean of the deck, rounded
VALUES = HIGHEST - LOWEST + 1
SYMBOLS = UNKNOWN - LOWEST + 1  # the values, then HIDDEN, EMPTY and UNKNOWN
SLOTS = 12

# A line is three slots that leave if their cards are equal. In a row, it is the three on the left or on the right.
COLUMN_LINES = [[top, top + 1, top + 2] for top in (0, 3, 6, 9)]
ROW_LINES = [[first, first + 3, first + 6] for first in range(6)]
# For each slot, the two others of each of its lines. An outer slot has its one line in the row twice.
COLUMN_MATES = [[[other for other in line if other != slot]] for line in COLUMN_LINES for slot in line]
ROW_MATES = [
    [[3 * column + row for column in columns] for columns in lines]
    for lines in ([(1, 2), (1, 2)], [(0, 2), (2, 3)], [(1, 3), (0, 1)], [(1, 2), (1, 2)])
    for row in range(3)
]

LINE_INPUTS = SYMBOLS + 6
PLAYER_INPUTS = 13
SHARED_INPUTS = len(Phase) + 2 * SYMBOLS + VALUES + 11
SLOT_INPUTS = 6  # of the slot itself
MATE_INPUTS = 7  # for each line that the slot is in

# Where some groups of features lie.
LINE_CARDS = slice(1, 1 + VALUES)  # of a line: how many cards of each value it has
MATCH_STANDING = slice(7, 10)  # of a player: the total, beside the target score and the observer's
CARDS_IN_PLAY = slice(len(Phase) + 2, len(Phase) + 2 + 2 * SYMBOLS)  # shared: the held card and the discard, one-hot
DRAW_ODDS = slice(CARDS_IN_PLAY.stop, CARDS_IN_PLAY.stop + VALUES)  # shared


class NotTokens(ValueError):
    """A `TableEncoder` was given an observation other than "tokens", or one that was normalised."""


class TableFeatures(NamedTuple):
    """The hand-crafted features that `TokenReader` computes for a batch. Player 0 is the observer."""

    lines: Tensor
    """`[batch, players, lines]`: an index into `TokenReader.line_inputs` for each column or row triple of a grid."""
    players: Tensor
    """`[batch, players, PLAYER_INPUTS]`: each player's standing in the round and in the match."""
    shared: Tensor
    """`[batch, SHARED_INPUTS]`: the phase, the piles, the odds of a draw, and the rules."""
    slots: Tensor
    """`[batch, 12, TokenReader.slot_inputs]`: the features of each of the observer's card slots."""


class TokenReader(nn.Module):
    """Computes hand-crafted features from the "tokens" observation, which is the game's state as small integers.

    A plain network is slow to learn such features. This module has no weights.

    Args:
        rules: The rules of the game. Their table size and `clear_rows` decide the shapes.
    """

    line_inputs: Tensor
    line_slots: Tensor
    mate_slots: Tensor

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.num_players = rules.num_players
        self.parts = observation_slices(rules, "tokens")
        self.size = self.parts["cards"].stop
        lines = torch.tensor(COLUMN_LINES + ROW_LINES * rules.clear_rows)
        mates = torch.cat([torch.tensor(each) for each in [COLUMN_MATES] + [ROW_MATES] * rules.clear_rows], 1)
        self.slot_inputs = SLOT_INPUTS + MATE_INPUTS * mates.shape[1]

        # Only 1,140 columns differ in more than order. So a network can read them all once, and then look them up.
        symbols = torch.arange(LOWEST, UNKNOWN + 1)
        in_row, cards = torch.cartesian_prod(torch.arange(1 + rules.clear_rows), *[symbols] * 3).split([1, 3], 1)
        distinct, line_kinds = torch.cat([in_row, cards.sort(1).values], 1).unique(dim=0, return_inverse=True)
        line_inputs, line_facts = describe_lines(distinct[:, :1], distinct[:, 1:])
        constants = {
            "symbols": symbols.float()[:, None],
            "line_slots": lines.T.contiguous(),
            "line_offsets": (torch.arange(len(lines))[:, None] >= len(COLUMN_LINES)) * SYMBOLS**3,
            "line_kinds": line_kinds,
            "line_inputs": line_inputs,
            "line_facts": line_facts,
            "mate_slots": mates.permute(1, 2, 0).contiguous(),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, x: Tensor, with_slots: bool = True) -> TableFeatures:
        """Return the features of "tokens" observations `[batch, n]`, given as bytes or floats.

        If `with_slots` is false, the features of the observer's card slots are skipped, and `slots` is empty.
        """
        if x.ndim != 2 or x.shape[1] not in (self.size, self.size + 1):  # td adds one
            raise NotTokens(
                f"TableEncoder takes [batch, {self.size}] tokens at {self.num_players} players, not {list(x.shape)}: "
                'it needs observation="tokens", or --observation tokens'
            )
        traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or x.requires_grad  # type: ignore[attr-defined]
        # A trace cannot branch on values, and a GPU would have to wait for the answer.
        if not traced and x.is_cpu and x.is_floating_point() and x.frac().any():
            raise NotTokens(
                "TableEncoder takes tokens, which are whole numbers, but it got fractions: remove any wrapper that "
                "normalises or scales observations, such as VecNormalize"
            )
        arrays: dict[str, Array] = dict(self.named_buffers()) | {"tokens": x.to(self.line_inputs.dtype).T.contiguous()}
        # The features take some 200 small operations, and numpy's overhead for each is a fifth of torch's.
        if x.is_cpu and self.line_inputs.dtype in (torch.float32, torch.float64) and not traced:
            reading = self.reading(np, {name: tensor.numpy() for name, tensor in arrays.items()})
        else:
            reading = self.reading(torch, arrays)
        slots = reading.slots() if with_slots else arrays["tokens"][:0]
        features = reading.lines, reading.players(), reading.shared(), slots
        return TableFeatures(*(torch.as_tensor(each).movedim(-1, 0).contiguous() for each in features))

    def reading(self, xp: ModuleType, arrays: dict[str, Array]) -> "Reading":
        """Return the object that computes the features of one batch of observations, in numpy or torch (`xp`)."""
        return Reading(xp, self.parts, arrays)


class Reading:
    """Computes the hand-crafted features of one batch of observations, in operations that numpy and torch share.

    The batch is each array's last dimension.

    Args:
        xp: The module `numpy` or `torch`.
        parts: Where each part of the tokens lies.
        arrays: The "tokens", `[n, batch]`, and the buffers of `TokenReader`.
    """

    def __init__(self, xp: ModuleType, parts: dict[str, slice], arrays: dict[str, Array]) -> None:
        self.xp = xp
        self.arrays = arrays
        self.tokens = {name: arrays["tokens"][part] for name, part in parts.items()}
        self.added = arrays["tokens"][parts["cards"].stop :]
        self.symbols = arrays["symbols"]
        self.values = self.symbols[:VALUES]
        self.counting = self.symbols[-LOWEST:]  # 0, 1, 2, ...
        self.num_players = len(self.tokens["cards"]) // SLOTS

        flips = odds(self.tokens["face_down_pool"])
        self.draws = odds(self.tokens["draw_pool"])
        self.mean = (flips * self.values).sum(0)  # of a face-down card
        held, discard = self.tokens["held"][0], self.tokens["discard"][0]
        self.in_play = xp.where(held <= HIGHEST, held, discard)
        # The odds of that card's value, which is certain unless the card is about to show.
        self.offer = xp.where(self.in_play == UNKNOWN, flips, self.as_float(self.in_play == self.values))

        indices = xp.asarray(self.tokens["cards"] - LOWEST, dtype=xp.int64)
        grids = indices.reshape(self.num_players, SLOTS, -1)
        first, second, third = (grids[:, slots] for slots in arrays["line_slots"])
        self.lines = arrays["line_kinds"][(first * SYMBOLS + second) * SYMBOLS + third + arrays["line_offsets"]]
        facts = look_up(arrays["line_facts"], self.lines).sum(1).swapaxes(1, 2)
        self.savings = facts[:, :VALUES]  # [players, 15]: what clearing a line with each value would save, / 12
        self.singles = facts[:, VALUES : 2 * VALUES]  # [players, 15]: the cards of each value in lines without a pair
        points, unseen, self.face_down = facts[:, 2 * VALUES :].swapaxes(0, 1)
        self.expected = points + unseen * self.mean  # [players]: each grid's sum, with unseen cards at their mean

    def players(self) -> Array:
        """Return each player's features, `[players, PLAYER_INPUTS, batch]`."""
        xp = self.xp
        expected = self.expected
        seats = self.counting[: self.num_players]
        totals = number(self.tokens["totals"].reshape(self.num_players, 3, -1).swapaxes(0, 1))
        room = number(self.tokens["target_score"]) - totals
        behind = expected - expected[:1]
        in_round = [expected / 20 - 2, behind / 15, xp.tanh(behind / 5), self.face_down / 6 - 1]
        in_turn = [self.face_down == 1, self.tokens["to_move"] == seats, self.tokens["finisher"] == seats]
        in_match = [room / 50 - 1, xp.tanh((room - expected) / 20), (totals - totals[:1] + behind) / 40]
        prospects = [(self.savings, self.offer), (self.savings, 8 * self.draws), (self.singles, self.offer)]
        in_cards = [(worth * chance).sum(1) for worth, chance in prospects]
        return self.stack(in_round + in_turn + in_match + in_cards).clip(-8, 8)

    def shared(self) -> Array:
        """Return the features that belong to no player, such as the phase, the top discard and the odds of a draw.

        The shape is `[SHARED_INPUTS, batch]`.
        """
        tokens = self.tokens
        one_hots = [tokens["phase"] == self.counting[: len(Phase)], tokens["penalty"] == self.counting[1:3]]
        one_hots += [self.in_play == self.symbols, tokens["discard"] == self.symbols]
        draw_mean, offer_mean = ((chances * self.values).sum(0) for chances in (self.draws, self.offer))
        means = [self.mean - TYPICAL, draw_mean - TYPICAL, (offer_mean - TYPICAL) / 4]
        turns_left = number(tokens["max_turns"]) - number(tokens["turns"]) / self.num_players
        rounds_left = number(tokens["max_rounds"]) - number(tokens["round"])
        limits = [(1 - turns_left / 10).clip(0, 1), 1 / rounds_left.clip(1)]
        # What the observer's single cards would save the next player, and the other way round.
        feeding = [(self.singles[giver] * self.savings[1 - giver]).sum(0) / 2 for giver in (0, 1)]
        scalars = self.xp.stack([*means, *limits, *feeding, tokens["clear_rows"][0], self.added.sum(0)])
        return self.xp.concatenate([*map(self.as_float, one_hots), 10 * self.draws - 10 / VALUES, scalars])

    def slots(self) -> Array:
        """Return the features of each of the observer's twelve card slots, `[12, features, batch]`.

        They compare the slot's card, and the other cards in its column or row, with the held card. If no card is held,
        the top discard is used.
        """
        cards = self.tokens["cards"][:SLOTS]
        in_play = self.in_play
        shown = cards <= HIGHEST
        value = self.xp.where(shown, cards, self.mean * (cards != EMPTY)) / 6
        gain = (value - in_play / 6) * (in_play <= HIGHEST)
        alike = (cards == in_play) & shown
        index = self.xp.asarray(cards.clip(None, HIGHEST) - LOWEST, dtype=self.xp.int64)
        outs = 10 * gather(self.draws, index)
        wanted = gather(self.savings[1], index) * shown  # by the next player
        features = [value, gain, cards == HIDDEN, cards == EMPTY, alike, wanted]
        for first, second in self.arrays["mate_slots"]:
            one, other = cards[first], cards[second]
            paired = ((one == cards) | (other == cards)) & shown
            matched = alike[first] | alike[second]
            completed = alike[first] & alike[second]
            mates_value = value[first] + value[second]
            features += [paired, paired * outs, matched, completed, completed * mates_value, mates_value / 2]
            features += [(one == other) & (one <= HIGHEST)]
        return self.stack(features)

    def as_float(self, array: Array) -> Array:
        """Convert a tensor to floats, since ONNX cannot concatenate booleans and floats. numpy needs no conversion."""
        return array.type_as(self.symbols) if isinstance(array, Tensor) else array

    def stack(self, features: list[Array]) -> Array:
        """Convert the arrays in `features` to floats, and stack them along a new feature axis at dimension 1."""
        return self.xp.stack([self.as_float(each) for each in features], 1)


class TableEncoder(nn.Module):
    """Encodes the "tokens" observation as a vector for the whole game, and one for each of the observer's 12 slots.

    One small network reads every column of every grid, and a grid is the sum of its columns. So reordering columns, or
    the cards within one, leaves `table` as it is and only reorders `slots`. Under Row Elimination it reads rows too.
    The weights have the same shapes at every table size.

    Args:
        rules: The rules of the game.
        width: The length of each vector.

    Example:
        >>> import torch
        >>> from skyjo_env import Batch, Rules
        >>> tokens = Batch(Rules(), 8, seed=0, observation="tokens").reset().observation
        >>> table, slots = TableEncoder(Rules(), width=32)(torch.from_numpy(tokens))
        >>> list(table.shape), list(slots.shape)
        ([8, 32], [8, 12, 32])
    """

    def __init__(self, rules: Rules, width: int = 64) -> None:
        super().__init__()
        self.width = width
        self.reader = TokenReader(rules)
        half = (width + 1) // 2
        self.line = nn.Sequential(nn.Linear(LINE_INPUTS, half), nn.ReLU(), nn.Linear(half, half))
        self.rival = nn.Linear(half + PLAYER_INPUTS, half)
        self.whole = nn.Linear(2 * (half + PLAYER_INPUTS) + half + SHARED_INPUTS, width)
        self.slot = nn.Linear(self.reader.slot_inputs, width)
        self.context = nn.Linear(width, width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Encode a batch of tokens.

        Args:
            x: Tokens, `[batch, n]`, as bytes or floats. The afterstates of `td` will do too.

        Returns:
            `table`, `[batch, width]`, and `slots`, `[batch, 12, width]`. Both have passed a ReLU.

        Raises:
            ValueError: If `x` is another observation than tokens, or a wrapper has normalised the tokens.
        """
        features = self.reader(x)
        table = self._table(features)
        return table, (self.slot(features.slots) + self.context(table)[:, None]).relu_()

    def table(self, x: Tensor) -> Tensor:
        """Return only the vector for the whole game, without the slots' vectors, in half the time of `forward`.

        That is all that a value model or a features extractor needs.

        Args:
            x: Tokens, `[batch, n]`, as bytes or floats.

        Returns:
            A tensor `[batch, width]`.
        """
        return self._table(self.reader(x, with_slots=False))

    def _table(self, features: TableFeatures) -> Tensor:
        """Encode the whole game as a vector, from the observer, the next player, the pooled opponents and the piles."""
        grids = look_up(self.line(self.reader.line_inputs), features.lines).sum(2)
        players = torch.cat([grids, features.players], 2)
        rivals = self.rival(players[:, 1:]).relu_().amax(1)
        table: Tensor = self.whole(torch.cat([players[:, :2].flatten(1), rivals, features.shared], 1))
        return table.relu_()


def odds(counts: Array) -> Array:
    """Normalise card counts to probabilities along the first dimension."""
    return counts / counts.sum(0).clip(1)


def number(digits: Array) -> Array:
    """Decode a number from its base-256 digits, which lie along the first dimension, lowest first."""
    lowest, *higher = digits
    return sum((digit * 256**place for place, digit in enumerate(higher, start=1)), lowest)


def look_up(table: Array, rows: Array) -> Array:
    """Return `table[rows]`, by the quickest call in numpy or torch."""
    if isinstance(table, Tensor):
        return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
    return table.take(rows, axis=0)


def gather(by_value: Array, index: Array) -> Array:
    """Return `by_value[index[i, j], j]` for every i and j, in numpy or torch."""
    return by_value.gather(0, index) if isinstance(index, Tensor) else np.take_along_axis(by_value, index, 0)


def describe_lines(in_row: Tensor, cards: Tensor) -> tuple[Tensor, Tensor]:
    """Compute features for lines: triples of cards that are a column of a grid, or three neighbours in a row.

    `cards` is `[lines, 3]`. `in_row` is `[lines, 1]`, with 1 for a line in a row and 0 for a column.

    The first result is the network's input, `[lines, LINE_INPUTS]`. The second has a row for each line too, with
    quantities that the caller sums over a grid. For each card value, it has the scaled points saved if one more such
    card makes three of a kind, which removes the line. For each value again, it has whether the line shows that card
    once and has no pair. Last, for columns only, come the sum of the face-up cards, the number of cards of unknown
    value, and the number of face-down cards.
    """
    counts = (cards[:, :, None] == torch.arange(LOWEST, UNKNOWN + 1)).sum(1)
    points = cards * (cards <= HIGHEST)
    unseen = (cards == HIDDEN) | (cards == UNKNOWN)
    values = (points + TYPICAL * unseen).sort(1).values
    pairs = counts[:, :VALUES] == 2
    paired = pairs.any(1, keepdim=True)
    savings = pairs * values.sum(1, keepdim=True) / 12
    singles = (counts[:, :VALUES] == 1) & ~paired
    sums = torch.stack([points, unseen, cards == HIDDEN], 2).sum(1) * (1 - in_row)  # columns have every card once
    inputs = [in_row, counts, values / 6, paired, savings.sum(1, keepdim=True)]
    return torch.cat(inputs, 1), torch.cat([savings, singles, sums], 1)
