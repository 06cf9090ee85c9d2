"""How well the puzzles rank twenty agents, against their win rates in a two-player tournament of all twenty.

python benchmarks/puzzle_ranking.py [--matches 10000] [--puzzles 2000]
"""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np
from scipy.stats import spearmanr

import skyjo_agents
from skyjo_agents import runs
from skyjo_agents.arena.wording import percent_range
from skyjo_env import BOT_NAMES, Bot, Views

NOISY = {"expert": (0.02, 0.05, 0.1, 0.2), "guide": (0.05, 0.2), "greedy": (0.05, 0.2)}
TRAINED = {"td": (10_000, 40_000, 150_000), "ppo": (200_000, 600_000, 1_500_000)}  # steps
app = cyclopts.App(help=__doc__)


class Noisy:
    """A bot that makes a share of its moves at random."""

    def __init__(self, name, share):
        self.bot, self.share = Bot(name), share

    def reset(self, seed):
        self.generator = np.random.default_rng(seed)

    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        masks = views.action_mask()
        at_random = (masks * (1 + self.generator.random(masks.shape))).argmax(axis=1)
        return np.where(self.generator.random(len(views)) < self.share, at_random, self.bot.act_batch(views))


def twenty_agents(folder):
    agents = {name: name for name in (*BOT_NAMES, "champion-v1", "champion-v2")}
    agents |= {f"{name}, {share:.0%} random": Noisy(name, share) for name in NOISY for share in NOISY[name]}
    for algo, budgets in TRAINED.items():
        skyjo_agents.train(algo=algo, steps=budgets[-1], out=folder / algo, seed=1, eval_every=0, progress=False)
        kept = runs.checkpoints(folder / algo)
        for steps in (min(kept, key=lambda steps: abs(steps - budget)) for budget in budgets):
            agents[f"{algo} at {steps:,} steps"] = kept[steps]
    return agents


@app.default
def main(matches: int = 10_000, puzzles: int = 2000):
    with tempfile.TemporaryDirectory() as folder:
        agents = twenty_agents(Path(folder))
        standings = skyjo_agents.tournament(agents, matches=matches, timed=False).standings
        found = skyjo_agents.puzzles(puzzles, split="test")
        losses = np.array([skyjo_agents.puzzle_losses(agents[each.name], found) for each in standings])
    for each, lost in zip(standings, losses, strict=True):
        wins = f"{percent_range(each.win_rate, each.win_rate_ci)} of {each.matches:,}"
        print(f"{each.name:24} wins {wins:28} throws away {lost.mean():.3%}")
    rates = [each.win_rate for each in standings]
    for size in (size for size in (100, 500, puzzles) if size <= puzzles):
        sets = [losses[:, first : first + size] for first in range(0, puzzles - size + 1, size)]
        ranks = [spearmanr(rates, -each.mean(axis=1)).statistic for each in sets]
        spread = f" ({min(ranks):.2f} to {max(ranks):.2f} over {len(sets)} sets)" if sets[1:] else ""
        print(f"{len(agents)} agents, {size:,} puzzles: Spearman {np.mean(ranks):.2f}{spread}")


if __name__ == "__main__":
    app()
