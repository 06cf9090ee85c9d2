"""A recurrent policy, trained by PPO. The trainer and the agent keep a state for each game and seat.

The same from a shell, in this folder:

    skyjo train --algo ppo --model gru:GRUPolicy --observation tokens --out runs/gru --minutes 5
    skyjo evaluate gru:GRUPolicy@runs/gru --against greedy
"""

import torch
from torch import Tensor, nn

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import Rules


class GRUPolicy(nn.Module):
    def __init__(self, rules: Rules, inputs: int, width: int = 32) -> None:
        super().__init__()
        self.encoder, self.gru = skyjo_agents.TableEncoder(rules, width), nn.GRUCell(width, width)
        self.slot_head, self.table_head = nn.Linear(width, 2), nn.Linear(2 * width, 3)

    def initial_state(self, count: int) -> Tensor:
        """Return the hidden state for a seat's first move in a match."""
        return torch.zeros(count, self.gru.hidden_size)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        table, slots = self.encoder(x)
        state = self.gru(table, state)
        place_and_flip = self.slot_head((slots + state[:, None]).relu()).transpose(1, 2).flatten(1)
        piles, value = self.table_head(torch.cat([table, state], dim=1)).split([2, 1], dim=1)
        return torch.cat([place_and_flip, piles], dim=1), value[:, 0], state


def main(out: str = "runs/gru", matches: int = 2000, **settings: object) -> Result:
    run = skyjo_agents.train({"minutes": 5, "observation": "tokens"}, out=out, algo="ppo", model=GRUPolicy, **settings)
    agent = skyjo_agents.load(run.checkpoint, model=GRUPolicy)
    (result,) = skyjo_agents.evaluate(agent, "greedy", matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
