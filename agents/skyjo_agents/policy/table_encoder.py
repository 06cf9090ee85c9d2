"""`TableEncoder`: from tokens to a vector for the table, and one for each of the observer's slots.

This file is plain torch, and imports only documented names: copy it and change it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from skyjo_env import EMPTY, HIDDEN, UNKNOWN, Phase, Rules, observation_slices

LOWEST, HIGHEST, TYPICAL = -2, 12, 5
VALUES, SYMBOLS, SLOTS = HIGHEST - LOWEST + 1, UNKNOWN - LOWEST + 1, 12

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
# How many numbers `_players`, `_shared` and `_slots` stack.
PLAYER_INPUTS, SHARED_INPUTS, SLOT_INPUTS, MATE_INPUTS = 13, len(Phase) + 2 * SYMBOLS + VALUES + 11, 6, 7


class Seen(NamedTuple):
    """The tokens by name, and what follows from them at once."""

    parts: dict[str, Tensor]
    in_play: Tensor  # [batch, 1]: the held card, or else the top discard
    offer: Tensor  # [batch, 15]: the odds of that card's value, which is certain unless it is about to show
    draws: Tensor  # [batch, 15]: the odds of a draw
    mean: Tensor  # [batch, 1]: of a face-down card
    grids: Tensor  # [batch, players, width / 2]: what is learnt of each line, summed
    savings: Tensor  # [batch, players, 15]: what clearing a line with each value would save, / 12
    singles: Tensor  # [batch, players, 15]: the cards of each value in lines without a pair
    expected: Tensor  # [batch, players]: the grid's sum, with unseen cards at their mean
    face_down: Tensor  # [batch, players]


class TableEncoder(nn.Module):
    """Maps tokens `[batch, n]` to `table`, `[batch, width]`, and the observer's `slots`, `[batch, 12, width]`.

    One small network reads every column of every grid, and a grid is the sum of its columns. So reordering columns, or
    the cards within one, leaves `table` as it is and only reorders `slots`. Under Row Elimination it reads rows too.
    The weights have the same shapes at every table size.
    """

    symbols: Tensor
    lines: Tensor
    line_codes: Tensor
    mates: Tensor
    kinds: Tensor
    descriptions: Tensor
    facts: Tensor

    def __init__(self, rules: Rules, width: int = 64) -> None:
        super().__init__()
        self.width, self.num_players = width, rules.num_players
        self.sizes = {name: part.stop - part.start for name, part in observation_slices(rules, "tokens").items()}
        # Only 1,140 columns differ in more than order. Each call reads them all once, and then looks them up.
        symbols, in_row = torch.arange(LOWEST, UNKNOWN + 1), torch.arange(1 + rules.clear_rows)
        in_row, cards = torch.cartesian_prod(in_row, symbols, symbols, symbols).split([1, 3], 1)
        distinct, kinds = torch.cat([in_row, cards.sort(1).values], 1).unique(dim=0, return_inverse=True)
        descriptions, facts = describe_lines(distinct[:, :1], distinct[:, 1:])
        lines = torch.tensor(COLUMN_LINES + ROW_LINES * rules.clear_rows)
        mates = torch.cat([torch.tensor(each) for each in [COLUMN_MATES] + [ROW_MATES] * rules.clear_rows], 1)
        constants = {"symbols": symbols.float(), "lines": lines.T.flatten(), "mates": mates, "kinds": kinds}
        constants |= {"line_codes": (torch.arange(len(lines)) >= len(COLUMN_LINES)) * SYMBOLS**3}
        for name, constant in (constants | {"descriptions": descriptions, "facts": facts}).items():
            self.register_buffer(name, constant, persistent=False)

        half = (width + 1) // 2
        self.line = nn.Sequential(nn.Linear(descriptions.shape[1], half), nn.ReLU(), nn.Linear(half, half))
        self.rival = nn.Linear(half + PLAYER_INPUTS, half)
        self.whole = nn.Linear(2 * (half + PLAYER_INPUTS) + half + SHARED_INPUTS, width)
        self.slot, self.context = nn.Linear(SLOT_INPUTS + MATE_INPUTS * mates.shape[1], width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        seen = self._read(x)
        table = self._table(seen)
        return table, (self.slot(self._slots(seen)) + self.context(table)[:, None]).relu_()

    def table(self, x: Tensor) -> Tensor:
        """`table` alone, in half the time: all that a value model needs."""
        return self._table(self._read(x))

    def _read(self, x: Tensor) -> Seen:
        size = sum(self.sizes.values())
        if x.ndim != 2 or x.shape[1] not in (size, size + 1):  # td adds one
            raise ValueError(
                f"TableEncoder takes [batch, {size}] tokens at {self.num_players} players, not {list(x.shape)}: "
                'it needs observation="tokens", or --observation tokens'
            )
        split = x.to(self.symbols.dtype).split([*self.sizes.values(), x.shape[1] - size], 1)
        parts = dict(zip([*self.sizes, "added"], split, strict=True))
        flips, draws = odds(parts["face_down_pool"]), odds(parts["draw_pool"])
        in_play = torch.where(parts["held"] <= HIGHEST, parts["held"], parts["discard"])
        offer = torch.where(in_play == UNKNOWN, flips, in_play == self.symbols[:VALUES])
        mean = flips @ self.symbols[:VALUES, None]

        cards = (parts["cards"].long() - LOWEST).unflatten(1, (self.num_players, SLOTS))
        first, second, third = cards.index_select(2, self.lines).chunk(3, 2)
        codes = (first * SYMBOLS + second) * SYMBOLS + third + self.line_codes
        by_kind = torch.cat([self.line(self.descriptions), self.facts], 1)
        summed = by_kind.index_select(0, self.kinds[codes].flatten()).unflatten(0, codes.shape).sum(2)
        grids, savings, singles, sums = summed.split([self.rival.out_features, VALUES, VALUES, 3], 2)
        points, unseen, face_down = sums.unbind(2)
        return Seen(parts, in_play, offer, draws, mean, grids, savings, singles, points + unseen * mean, face_down)

    def _table(self, seen: Seen) -> Tensor:
        """From the observer, the next player, the most that any opponent has of each feature, and what all share."""
        players = torch.cat([seen.grids, self._players(seen)], 2)
        rivals = self.rival(players[:, 1:]).relu_().amax(1)
        inputs = as_floats([players[:, :2].flatten(1), rivals, *self._shared(seen)])
        table: Tensor = self.whole(torch.cat(inputs, 1))
        return table.relu_()

    def _players(self, seen: Seen) -> Tensor:
        parts, seats = seen.parts, self.symbols[-LOWEST:][: self.num_players]
        totals = number(parts["totals"].unflatten(1, (self.num_players, -1)))[:, :, 0]
        room, behind = number(parts["target_score"]) - totals, seen.expected - seen.expected[:, :1]
        in_round = [seen.expected / 20 - 2, behind / 15, (behind / 5).tanh(), seen.face_down / 6 - 1]
        in_turn = [seen.face_down == 1, parts["to_move"] == seats, parts["finisher"] == seats]
        in_match = [room / 50 - 1, ((room - seen.expected) / 20).tanh(), (totals - totals[:, :1] + behind) / 40]
        prospects = [(seen.savings, seen.offer), (seen.savings, 8 * seen.draws), (seen.singles, seen.offer)]
        in_cards = [(worth * chance[:, None]).sum(2) for worth, chance in prospects]
        return torch.stack(as_floats(in_round + in_turn + in_match + in_cards), 2).clamp(-8, 8)

    def _shared(self, seen: Seen) -> list[Tensor]:
        parts, values, counting = seen.parts, self.symbols[:VALUES, None], self.symbols[-LOWEST:]
        turns_left = number(parts["max_turns"]) - number(parts["turns"]) / self.num_players
        rounds_left = number(parts["max_rounds"]) - number(parts["round"])
        one_hot = [parts["phase"] == counting[: len(Phase)], parts["penalty"] == counting[1:3]]
        one_hot += [seen.in_play == self.symbols, parts["discard"] == self.symbols]
        means = [seen.mean - TYPICAL, seen.draws @ values - TYPICAL, (seen.offer @ values - TYPICAL) / 4]
        limits = [(1 - turns_left / 10).clamp(0, 1), 1 / rounds_left.clamp(min=1)]
        feeding = (seen.singles[:, :2] * seen.savings[:, :2].flip(1)).sum(2) / 2  # observer and next player, both ways
        flags = [parts["clear_rows"], parts["added"].sum(1, keepdim=True)]
        return [*one_hot, 10 * seen.draws - 10 / VALUES, *means, *limits, feeding, *flags]

    def _slots(self, seen: Seen) -> Tensor:
        """What lies in each own slot, and in the rest of its lines, beside the card in play."""
        cards, playing = seen.parts["cards"][:, :SLOTS], seen.in_play <= HIGHEST
        shown, index = cards <= HIGHEST, cards.clamp(max=HIGHEST).long() - LOWEST
        value = torch.where(shown, cards, seen.mean * (cards != EMPTY)) / 6
        alike, outs = (cards == seen.in_play) & shown, 10 * seen.draws.gather(1, index)
        wanted = seen.savings[:, 1].gather(1, index) * shown  # by the next player
        features = [value, (value - seen.in_play / 6) * playing, cards == HIDDEN, cards == EMPTY, alike, wanted]
        for first, second in self.mates.permute(1, 2, 0):
            one, other = cards[:, first], cards[:, second]
            paired, matched = ((one == cards) | (other == cards)) & shown, alike[:, first] | alike[:, second]
            completed, mates_value = alike[:, first] & alike[:, second], value[:, first] + value[:, second]
            features += [paired, paired * outs, matched, completed, completed * mates_value, mates_value / 2]
            features += [(one == other) & (one <= HIGHEST)]
        return torch.stack(as_floats(features), 2)


def as_floats(tensors: list[Tensor]) -> list[Tensor]:
    """All in the first one's type. torch would join booleans and floats as they are, but ONNX does not."""
    return [tensor.type_as(tensors[0]) for tensor in tensors]


def odds(counts: Tensor) -> Tensor:
    return counts / counts.sum(1, keepdim=True).clamp(min=1)


def number(digits: Tensor) -> Tensor:
    """From a number's tokens, in the last dimension, to the number."""
    first, *higher = digits.split(1, -1)
    total: Tensor = sum((digit * 256**place for place, digit in enumerate(higher, start=1)), first)
    return total


def describe_lines(in_row: Tensor, cards: Tensor) -> tuple[Tensor, Tensor]:
    """For each line, what the network reads; and the facts that add up over a grid, in the order of `Seen`."""
    counts = (cards[:, :, None] == torch.arange(LOWEST, UNKNOWN + 1)).sum(1)
    points, unseen = cards * (cards <= HIGHEST), (cards == HIDDEN) | (cards == UNKNOWN)
    values = (points + TYPICAL * unseen).sort(1).values
    pairs = counts[:, :VALUES] == 2
    paired, savings = pairs.any(1, keepdim=True), pairs * values.sum(1, keepdim=True) / 12
    descriptions = [in_row, counts, values / 6, paired, savings.sum(1, keepdim=True)]
    sums = torch.stack([points, unseen, cards == HIDDEN], 2).sum(1) * (1 - in_row)  # columns have every card once
    return torch.cat(descriptions, 1), torch.cat([savings, (counts[:, :VALUES] == 1) & ~paired, sums], 1)
