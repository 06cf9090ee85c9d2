"""`TableEncoder`: from tokens to a vector for the table, and one for each of the observer's slots.

This file is plain torch, and imports only documented names: copy it and change it.
"""

import torch
from torch import Tensor, nn

from skyjo_env import EMPTY, HIDDEN, UNKNOWN, Phase, Rules, observation_slices

LOWEST, HIGHEST, TYPICAL = -2, 12, 5
VALUES, SYMBOLS = HIGHEST - LOWEST + 1, UNKNOWN - LOWEST + 1
COLUMNS, ROWS = 4, 3
FACTS = 2 * VALUES + 3


def describe_columns(cards: Tensor) -> tuple[Tensor, Tensor]:
    counts = (cards[:, :, None] == torch.arange(LOWEST, UNKNOWN + 1)).sum(1)
    shown, unseen = cards <= HIGHEST, (cards == HIDDEN) | (cards == UNKNOWN)
    points = (cards * shown).sum(1, keepdim=True)
    values = (cards * shown + TYPICAL * unseen).sort(1).values
    pairs, singles = counts[:, :VALUES] == 2, counts[:, :VALUES] == 1
    saving = pairs * values.sum(1, keepdim=True)
    description = [counts, values / 6, pairs.sum(1, keepdim=True), saving.sum(1, keepdim=True) / 12, pairs]
    facts = [saving / 12, singles * ~pairs.any(1, keepdim=True), points, unseen.sum(1, keepdim=True), (cards == HIDDEN).sum(1, keepdim=True)]
    return torch.cat(description, 1), torch.cat(facts, 1)


class TableEncoder(nn.Module):
    def __init__(self, rules: Rules, width: int = 64) -> None:
        super().__init__()
        self.parts = observation_slices(rules, "tokens")
        self.players = rules.num_players
        symbols = torch.arange(LOWEST, UNKNOWN + 1)
        columns, kinds = torch.cartesian_prod(symbols, symbols, symbols).sort(1).values.unique(dim=0, return_inverse=True)
        descriptions, facts = describe_columns(columns)
        for name, tensor in dict(kinds=kinds, descriptions=descriptions, facts=facts, symbols=symbols.float(), digits=256.0 ** torch.arange(3), seats=torch.arange(8.0)).items():
            self.register_buffer(name, tensor, persistent=False)
        half = self.half_width = width // 2
        self.column = nn.Sequential(nn.Linear(descriptions.shape[1], width), nn.ReLU(), nn.Linear(width, half))
        self.rival = nn.Linear(half + 13, half)
        self.mix = nn.Linear(2 * (half + 13) + half + 6 + 2 * SYMBOLS + VALUES + 11, width)
        self.slot, self.context = nn.Linear(10, width), nn.Linear(width, width)
        self.own_column = nn.Linear(half, width, bias=False)

    def part(self, x, name):
        return x[:, self.parts[name]]

    def number(self, x, name):
        digits = self.part(x, name)
        return (digits * self.digits[: digits.shape[1]]).sum(1, keepdim=True)

    def table(self, x):
        return self._table(x.float())[0]

    def _table(self, x):
        P, n = self.players, x.shape[0]
        s = (self.part(x, "cards").long() - LOWEST).view(n, P * COLUMNS, ROWS)
        kinds = self.kinds.index_select(0, ((s[..., 0] * SYMBOLS + s[..., 1]) * SYMBOLS + s[..., 2]).flatten())
        learnt = self.column(self.descriptions)
        bags = kinds.view(-1, COLUMNS)
        grids = nn.functional.embedding_bag(bags, learnt, mode="sum").view(n, P, -1)
        facts = nn.functional.embedding_bag(bags, self.facts, mode="sum").view(n, P, -1)
        saving, singles, points, unseen, face_down = facts.split([VALUES, VALUES, 1, 1, 1], 2)
        held, discard = self.part(x, "held"), self.part(x, "discard")
        in_play = torch.where(held <= HIGHEST, held, discard)
        offered = (in_play == self.symbols).float()
        flips, draws = (pool / pool.sum(1, keepdim=True).clamp(min=1) for pool in (self.part(x, "face_down_pool"), self.part(x, "draw_pool")))
        values = self.symbols[:VALUES, None]
        mean = flips @ values
        odds = torch.addcmul(offered[:, :VALUES], offered[:, -1:], flips)
        expected = points[..., 0] + unseen[..., 0] * mean
        totals = (self.part(x, "totals").reshape(n, P, 3) * self.digits).sum(2)
        room = self.number(x, "target_score") - totals
        seats = self.seats[:P]
        lead = expected - expected[:, :1]
        scalars = torch.stack([
            expected / 20 - 2, face_down[..., 0] / 6 - 1, lead / 15, (lead / 5).tanh(),
            (room / 50).clamp(max=4) - 1, ((room - expected) / 20).tanh(), ((totals - totals[:, :1] + lead) / 40).clamp(-4, 4),
            (self.part(x, "to_move") == seats).float(), (self.part(x, "finisher") == seats).float(),
            (saving * odds[:, None]).sum(2), 8 * (saving * draws[:, None]).sum(2),
            (singles * odds[:, None]).sum(2), (face_down[..., 0] == 1).float(),
        ], 2)
        players = torch.cat([grids, scalars], 2)
        rivals = self.rival(players[:, 1:]).relu().amax(1)
        turns_left = self.number(x, "max_turns") - self.number(x, "turns") / P
        rounds_left = self.number(x, "max_rounds") - self.number(x, "round")
        rest = [
            self.part(x, "phase") == self.seats[:6], offered, discard == self.symbols, 10 * draws - 0.67,
            mean - TYPICAL, draws @ values - TYPICAL, (odds @ values - TYPICAL) / 4, (1 - turns_left / 10).clamp(0, 1), 1 / rounds_left.clamp(min=1),
            self.part(x, "penalty") == self.seats[1:3], self.part(x, "clear_rows"), x[:, self.parts["cards"].stop :].sum(1, keepdim=True),
            (singles[:, 0] * saving[:, 1]).sum(1, keepdim=True) / 2, (singles[:, 1] * saving[:, 0]).sum(1, keepdim=True) / 2,
        ]
        table = self.mix(torch.cat([players[:, :2].flatten(1), rivals, *rest], 1)).relu()
        return table, learnt, kinds.view(n, -1)[:, :COLUMNS], in_play, mean, saving[:, 1], draws

    def forward(self, x):
        x, n = x.float(), x.shape[0]
        table, learnt, kinds, in_play, mean, wanted, draws = self._table(x)
        cards = self.part(x, "cards")[:, :12]
        shown, hidden = cards <= HIGHEST, cards == HIDDEN
        value = torch.where(shown, cards, mean * (cards != EMPTY))
        grid = cards.reshape(n, COLUMNS, ROWS)
        first, second = grid.roll(1, 2).flatten(1), grid.roll(2, 2).flatten(1)
        playing = in_play <= HIGHEST
        matches = ((first == in_play).float() + (second == in_play)) * playing
        paired = ((first == cards) | (second == cards)) & shown
        index = (cards.clamp(max=HIGHEST) - LOWEST).long()
        features = torch.stack([
            value / 6, hidden, (value - in_play) * playing / 6, matches == 1, matches == 2, matches * in_play / 6, paired,
            wanted.gather(1, index) * shown, 10 * draws.gather(1, index) * paired, (cards == in_play) & shown,
        ], 2)
        column = self.own_column(learnt.index_select(0, kinds.flatten())).view(n, COLUMNS, -1) + self.context(table)[:, None]
        slots = self.slot(features).view(n, COLUMNS, ROWS, -1) + column[:, :, None]
        return table, slots.flatten(1, 2).relu_()
