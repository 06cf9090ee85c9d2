"""A value network, trained by TD(λ) self-play: two layers on what `TableEncoder` makes of an afterstate.

The same from a shell, in this folder:

    skyjo train --model value_mlp:ValueMLP --observation tokens --out runs/value --minutes 3
    skyjo evaluate value_mlp:ValueMLP@runs/value --against greedy
"""

from torch import Tensor, nn

import skyjo_agents
from skyjo_agents.arena import Result
from skyjo_env import Rules


class ValueMLP(nn.Module):
    def __init__(self, rules: Rules, inputs: int, width: int = 64) -> None:
        super().__init__()
        self.encoder = skyjo_agents.TableEncoder(rules, width)
        self.layers = nn.Sequential(nn.Linear(width, width // 2), nn.ReLU(), nn.Linear(width // 2, 2))

    def forward(self, x: Tensor) -> Tensor:
        """Return `[batch, 2]`: the logit of winning the match, and this round's margin / 20."""
        return self.layers(self.encoder.table(x))


def main(out: str = "runs/value", matches: int = 2000, **settings: object) -> Result:
    run = skyjo_agents.train({"minutes": 3, "observation": "tokens"}, out=out, algo="td", model=ValueMLP, **settings)
    agent = skyjo_agents.load(run.checkpoint, model=ValueMLP)
    (result,) = skyjo_agents.evaluate(agent, "greedy", matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against greedy: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
