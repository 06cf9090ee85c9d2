"""A transformer over one's own cards, trained by PPO.

The same from a shell, in this folder:

    skyjo train --algo ppo --model transformer:CardTransformer --out runs/transformer --minutes 5
    skyjo evaluate transformer:CardTransformer@runs/transformer --against greedy
"""

import torch
from torch import Tensor, nn

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import Rules, observation_slices

SLOTS = 12
SLOT_FIELDS = "cards", "face_down", "empty", "gains", "matches", "pairs"


class CardTransformer(nn.Module):
    """A token for each own slot scores placing there and turning it up. One for the table gives the rest."""

    def __init__(self, rules: Rules, inputs: int, width: int = 32, heads: int = 2, layers: int = 1) -> None:
        super().__init__()
        slices = observation_slices(rules)
        starts = torch.tensor([slices[name].start for name in SLOT_FIELDS])  # one's own grid comes first in each
        self.register_buffer("slot_inputs", torch.arange(SLOTS)[:, None] + starts, persistent=False)
        self.embed_slot = nn.Linear(len(SLOT_FIELDS), width)
        self.embed_table = nn.Sequential(nn.Linear(inputs, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.columns = nn.Parameter(0.1 * torch.randn(SLOTS // 3, width))
        layer = nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.slot_head, self.table_head = nn.Linear(width, 2), nn.Linear(width, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the 26 actions, which the trainer masks, and the value."""
        slots = self.embed_slot(x[:, self.slot_inputs]) + self.columns.repeat_interleave(3, dim=0)
        tokens = self.encoder(torch.cat([slots, self.embed_table(x)[:, None]], dim=1))
        place_and_flip = self.slot_head(tokens[:, :SLOTS]).transpose(1, 2).flatten(1)
        piles, value = self.table_head(tokens[:, SLOTS]).split([2, 1], dim=1)
        return torch.cat([place_and_flip, piles], dim=1), value[:, 0]


def main(out: str = "runs/transformer", matches: int = 2000, **settings: object) -> Result:
    run = skyjo_agents.train({"minutes": 5}, out=out, algo="ppo", model=CardTransformer, **settings)
    agent = skyjo_agents.load(run.checkpoint, model=CardTransformer)
    (result,) = skyjo_agents.evaluate(agent, "greedy", matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
