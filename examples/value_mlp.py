"""A plain value network, trained by TD(λ) self-play. It is told only the afterstate's observation.

The same from a shell, in this folder:

    skyjo train --model value_mlp:ValueMLP --out runs/value --minutes 3
    skyjo evaluate value_mlp:ValueMLP@runs/value --against greedy
"""

from torch import Tensor, nn

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import Rules


class ValueMLP(nn.Module):
    def __init__(self, rules: Rules, inputs: int, width: int = 128) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, 2)
        )

    def forward(self, x: Tensor) -> Tensor:
        """[batch, 2]: the logit of winning the match, and this round's margin / 20."""
        return self.layers(x)


def main(out: str = "runs/value", matches: int = 2000, **settings: object) -> Result:
    run = skyjo_agents.train({"minutes": 3}, out=out, algo="td", model=ValueMLP, **settings)
    agent = skyjo_agents.load(run.checkpoint, model=ValueMLP)
    (result,) = skyjo_agents.evaluate(agent, "greedy", matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
