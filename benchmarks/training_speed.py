"""The trainers' speed, as ratios within one run: a second core, a user's model, and evaluating while training."""

import tempfile
import time

from torch import nn

import skyjo_agents

PASSES = 3


class OwnMLP(nn.Module):
    """The shape of `--ppo.network mlp`."""

    def __init__(self, rules, inputs, width=96):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.logits, self.value = nn.Linear(width, 26), nn.Linear(width, 1)

    def forward(self, x):
        hidden = self.body(x)
        return self.logits(hidden), self.value(hidden)[:, 0]


TD = {"steps": 100_000}
PPO = {"algo": "ppo", "steps": 250_000, "workers": 1}
SARSA = PPO | {"algo": "sarsa"}
PAIRS = {
    "`td` on two cores, and on one": (TD | {"workers": 2}, TD | {"workers": 1}, "1.7×"),
    "`sarsa` on two cores, and on one": (SARSA | {"workers": 2}, SARSA, ""),
    "`ppo` on two cores, and on one": (PPO | {"workers": 2}, PPO, ""),
    "`ppo` with a user's MLP, and the built-in one": (
        PPO | {"model": OwnMLP},
        PPO | {"ppo": {"network": "mlp"}},
        "0.9×",
    ),
}


def train(settings, callback=None):
    with tempfile.TemporaryDirectory() as out:
        return skyjo_agents.train(settings, callback, out=out, progress=False)


def steps_a_second(settings):
    run = train(settings | {"eval_every": 0})
    return run.steps / run.seconds


def evaluating_share(settings):
    """A run's clock leaves evaluations out, so they are what it lacks of the real time."""
    stamps = []
    train(settings, lambda report: stamps.append((time.perf_counter(), report.seconds)))
    (began, first), *_, (ended, last) = stamps
    return 1 - (last - first) / (ended - began)


def main():
    print(f"| steps a second, the best of {PASSES} | first | second | ratio | target |\n|---|--:|--:|--:|--:|")
    for name, (*pair, target) in PAIRS.items():
        first, second = map(max, zip(*(map(steps_a_second, pair) for _ in range(PASSES)), strict=True))
        print(f"| {name} | {first:,.0f} | {second:,.0f} | {first / second:.2f}× | {target} |", flush=True)
    print("\n| trainer | share of the time spent evaluating (target: under 10%) |\n|---|--:|")
    for algo in "td", "sarsa", "ppo", "sb3":
        print(f"| `{algo}` | {evaluating_share({'algo': algo, 'steps': 600_000}):.1%} |", flush=True)


if __name__ == "__main__":
    main()
