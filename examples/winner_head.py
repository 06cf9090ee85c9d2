"""PPO with a head that predicts who wins the match: `skyjo train --algo winner_head:WinnerPPO --out runs/a`."""

import numpy as np
from torch import nn

from skyjo_agents import PPO, SymmetricNetwork


class WithWinner(SymmetricNetwork):
    def __init__(self, rules, inputs, width):
        super().__init__(rules, inputs, width)
        self.winner = nn.Linear(width, rules.num_players)  # by seat, counted from the mover's

    def heads(self, table, slots):
        return *super().heads(table, slots), self.winner(table)


class WinnerPPO(PPO):
    def __init__(self, run, winner_weight=0.25, horizon=64, **settings):  # more moves then see their match end
        super().__init__(run, horizon=horizon, **settings)
        self.winner_weight = winner_weight

    def build_model(self):
        return WithWinner(self.run.rules, self.inputs, self.settings.width)

    def targets(self, rollout):
        winners = np.empty_like(rollout["player"])
        winner = -1  # where the match outlasts the rollout
        for time in reversed(range(len(winners))):
            winners[time] = winner = np.where(rollout["done"][time], rollout["totals"][time].argmin(1), winner)
        seen_by_mover = np.where(winners < 0, -1, (winners - rollout["player"]) % self.players)
        return super().targets(rollout) | {"winner": seen_by_mover}

    def loss(self, moves, outputs):
        figures = super().loss(moves, outputs)
        errors = nn.functional.cross_entropy(outputs.extras[0], moves["winner"], ignore_index=-1, reduction="sum")
        error = errors / (moves["winner"] >= 0).sum().clamp(min=1)
        return figures | {"loss": figures["loss"] + self.winner_weight * error, "winner_loss": error}
