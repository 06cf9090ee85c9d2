"""A recurrent policy, trained by PPO. The trainer and the agent keep a state for each game and seat.

The same from a shell, in this folder:

    skyjo train --algo ppo --model gru:GRUPolicy --out runs/gru --minutes 5
    skyjo evaluate gru:GRUPolicy@runs/gru --against greedy
"""

import torch
from torch import Tensor, nn

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import Rules

ACTIONS = 26


class GRUPolicy(nn.Module):
    def __init__(self, rules: Rules, inputs: int, width: int = 96, memory: int = 32) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.gru = nn.GRUCell(width, memory)
        self.head = nn.Sequential(nn.Linear(width + memory, width), nn.ReLU(), nn.Linear(width, ACTIONS + 1))

    def initial_state(self, count: int) -> Tensor:
        """For a seat's first move in a match."""
        return torch.zeros(count, self.gru.hidden_size)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        seen = self.encoder(x)
        state = self.gru(seen, state)
        logits, value = self.head(torch.cat([seen, state], dim=1)).split([ACTIONS, 1], dim=1)
        return logits, value[:, 0], state


def main(out: str = "runs/gru", matches: int = 2000, **settings: object) -> Result:
    run = skyjo_agents.train({"minutes": 5}, out=out, algo="ppo", model=GRUPolicy, **settings)
    agent = skyjo_agents.load(run.checkpoint, model=GRUPolicy)
    (result,) = skyjo_agents.evaluate(agent, "greedy", matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
