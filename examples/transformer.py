"""A transformer over one's own columns and the table, trained by PPO.

The same from a shell, in this folder:

    skyjo train --algo ppo --model transformer:CardTransformer --observation tokens --out runs/transformer --minutes 5
    skyjo evaluate transformer:CardTransformer@runs/transformer --against greedy
"""

import torch
from torch import Tensor, nn

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import Rules

COLUMNS = 4


class CardTransformer(nn.Module):
    """Each own column attends to the others and to the table. Its slots then score placing there and turning it up."""

    def __init__(self, rules: Rules, inputs: int, width: int = 32, heads: int = 2, layers: int = 1) -> None:
        super().__init__()
        self.encoder = skyjo_agents.TableEncoder(rules, width)
        layer = nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True)
        self.transformer = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.slot_head, self.table_head = nn.Linear(width, 2), nn.Linear(width, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of the 26 actions, which the trainer masks, and the value."""
        table, slots = self.encoder(x)
        columns = slots.unflatten(1, (COLUMNS, -1))
        attended = self.transformer(torch.cat([columns.mean(2), table[:, None]], dim=1))
        slots = (columns + attended[:, :COLUMNS, None]).relu().flatten(1, 2)
        place_and_flip = self.slot_head(slots).transpose(1, 2).flatten(1)
        piles, value = self.table_head(attended[:, COLUMNS]).split([2, 1], dim=1)
        return torch.cat([place_and_flip, piles], dim=1), value[:, 0]


def main(out: str = "runs/transformer", matches: int = 2000, **settings: object) -> Result:
    usual = {"minutes": 5, "observation": "tokens"}
    run = skyjo_agents.train(usual, out=out, algo="ppo", model=CardTransformer, **settings)
    agent = skyjo_agents.load(run.checkpoint, model=CardTransformer)
    (result,) = skyjo_agents.evaluate(agent, "greedy", matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
