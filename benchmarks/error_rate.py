"""How well does the error rate rank agents, and how many matches does it save? About ten minutes on one core.

Twenty agents play `expert`: bots, bots and a network with random moves mixed in, and checkpoints of all three trainers.
An agent's true win rate is taken from many matches, and its error rate from others.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import skyjo_agents
from skyjo_agents import runs

OPPONENT, TRUE_MATCHES, SAMPLE, SAMPLES = "expert", 4000, 10, 20
RUNS = {"td": (150_000, 5), "ppo": (2_500_000, 4), "sb3": (700_000, 3)}  # steps, and checkpoints to take


class Careless:
    """Makes a share of its moves at random."""

    def __init__(self, name, share):
        self.name, self.agent, self.share = f"{name}, {share:.0%} at random", skyjo_agents.load(name), share

    def act(self, view):
        return np.random.choice(view.legal_actions) if np.random.random() < self.share else self.agent.act(view)

    def act_batch(self, views):
        at_random = (views.action_mask() * np.random.random((len(views), 26))).argmax(axis=1)
        return np.where(np.random.random(len(views)) < self.share, at_random, self.agent.act_batch(views))


def field(folder):
    agents = {name: name for name in ("greedy", "guide", "expert")}
    mixed = [("expert", 0.01), ("expert", 0.03), ("expert", 0.06), ("expert", 0.12), ("guide", 0.02)]
    agents |= {(agent := Careless(*each)).name: agent for each in mixed}
    for algo, (steps, count) in RUNS.items():
        settings = {"algo": algo, "steps": steps, "workers": 1, "eval_every": 0, "save_seconds": 0, "keep": count + 2}
        run = skyjo_agents.train(settings, out=Path(folder) / algo, progress=False)
        agents |= {f"{algo} at {step:,}": path for step, path in list(runs.checkpoints(run.out).items())[-count:]}
    return agents


def play(agent, matches, seed, errors=False):
    options = {"matches": matches, "seed": seed, "errors": errors, "luck": False, "progress": False, "workers": 1}
    return skyjo_agents.evaluate(agent, OPPONENT, **options).results[0]


def figures(result):
    return result.errors.per_move, result.errors.per_match, result.errors.points_per_move


def ordered_rightly(truth, scores):
    """The share of pairs that `scores`, `[agents, samples]`, put in their true order. A tie counts half."""
    pairs = itertools.combinations(np.argsort(-truth), 2)
    return np.mean([(1 + np.sign(scores[better] - scores[worse])) / 2 for better, worse in pairs])


def matches_for(truth, share):
    """How many matches the raw win rate needs to order as many pairs rightly."""
    generator = np.random.default_rng(0)
    for matches in np.unique(np.geomspace(1, 20_000, 200).astype(int)):
        if ordered_rightly(truth, generator.binomial(matches, truth[:, None], (len(truth), 500))) >= share:
            break
    return matches


def main():
    print("| agent | won (95%) | chance lost a move | a match | points lost a move |\n|---|--:|--:|--:|--:|")
    truth, errors = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, agent in field(folder).items():
            true = play(agent, TRUE_MATCHES, seed=7300)
            truth.append(true.win_rate)
            errors.append([figures(play(agent, SAMPLE, 7301 + seed, errors=True)) for seed in range(SAMPLES)])
            (move, match, points), (low, high) = np.mean(errors[-1], axis=0), true.win_rate_ci
            won = f"{true.win_rate:.1%} ({low:.1%} to {high:.1%})"
            print(f"| {name} | {won} | {move:.3%} | {match:.1%} | {points:.3f} |", flush=True)
    print(
        f"\n| figure | Spearman's ρ, from {SAMPLE * SAMPLES} matches | pairs in order, from {SAMPLE} "
        "| matches that the win rate needs for that |\n|---|--:|--:|--:|"
    )
    truth = np.array(truth)
    for name, lost in zip(["chance a move", "chance a match", "points a move"], np.moveaxis(errors, 2, 0), strict=True):
        rho, share = stats.spearmanr(truth, -lost.mean(axis=1)).statistic, ordered_rightly(truth, -lost)
        print(f"| {name} | {rho:.2f} | {share:.1%} | {matches_for(truth, share):,} |")


if __name__ == "__main__":
    main()
