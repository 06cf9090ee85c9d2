"""`perfect`, and our methods against it on `Rules.mini()`.

python benchmarks/solved.py               # all parts: about half an hour
python benchmarks/solved.py solve exact   # some

The runs are kept in runs/solved. A run that is already there is evaluated again, but not trained again.
"""

import copy
import dataclasses
import sys
import time
from pathlib import Path

import cyclopts
import psutil

import skyjo_agents
from skyjo_agents.arena.wording import percent_range
from skyjo_agents.value.agent import SearchAgent, ValueAgent
from skyjo_agents.value.architecture import THOROUGH
from skyjo_env import Game, Rules

MINI = Rules.mini()
ROOT = Path(__file__).resolve().parents[1]
SEEDS = 7101, 7102, 7103
EVALUATION_SEED = 7100
TD_STEPS = 500_000  # about a minute on two cores; a budget in steps repeats exactly


class Restyled:
    """The same network with another `Style`, which says how expectimax turns its values into moves."""

    digest = ""

    def __init__(self, network, **style):
        self.network = network
        self.style = style

    def evaluator(self, rules):
        evaluator = copy.copy(self.network.evaluator(rules))
        evaluator.style = evaluator.style._replace(**self.style)
        return evaluator


def row(label, agent, target="", matches=6000):
    options = {"matches": matches, "seed": EVALUATION_SEED, "luck": True, "errors": True, "progress": False}
    (result,) = skyjo_agents.evaluate(agent, "perfect", rules=MINI, **options).results
    loss = percent_range(result.errors.per_match, result.errors.per_match_ci, digits=3)
    print(f"| {label} | {matches:,} | {percent_range(*result.wins)} | {loss} | {target} |", flush=True)


def trained(algo, seed, **budget):
    out = ROOT / "runs" / "solved" / f"{algo.partition(':')[0]}-{seed}"
    settings = {"algo": algo, "seed": seed, "eval_every": 0, "rules": MINI, **budget}
    return skyjo_agents.train(settings, out=out, resume=True, progress=False).agent


def solve():
    perfect = skyjo_agents.load("perfect")
    perfect.act(Game(dataclasses.replace(MINI, max_turns=1), seed=0).view(0))  # loads the compiled code
    started = time.perf_counter()
    perfect.check_rules(MINI)
    seconds = time.perf_counter() - started
    gigabytes = psutil.Process().memory_info().rss / 1e9
    print(f"Solved in {seconds:.1f} s (target: under 5); the process holds {gigabytes:.2f} GB (target: under 1).")


def exact():
    styles = {
        "as with a small deck": ({"threshold": THOROUGH}, "under 0.05"),
        "without the margin term": ({"threshold": THOROUGH, "win_weight": 1e9}, "nothing"),
        "pruned as in the standard game": ({"threshold": 0.01}, ""),
    }
    for label, (style, target) in styles.items():
        network = Restyled(skyjo_agents.load("perfect").network, **{"exact": False, "win_weight": 1.0} | style)
        row(f"expectimax on exact values, {label}", ValueAgent(network, label), target)


def td():
    for seed in SEEDS:
        agent = skyjo_agents.load(trained("td", seed, steps=TD_STEPS))
        row(f"`td`, seed {seed}", agent, "a loss of 0.5%")
        row("with search", SearchAgent(agent.network, "search"), "a quarter of that loss", matches=1000)


def ppo():
    for seed in SEEDS:
        row(f"`ppo`, seed {seed}", trained("ppo", seed, minutes=3), "47%")


def expert_iteration():
    sys.path.append(str(ROOT / "examples"))
    agent = trained("expert_iteration:ExpertIteration", SEEDS[0], minutes=5)
    row("expert iteration's policy", agent, "45%")
    row("with its search", agent.replace(":ExpertIteration@", ":searching@"), "45%", matches=1000)


PARTS = {part.__name__: part for part in (solve, exact, td, ppo, expert_iteration)}


def main(*parts: str):
    print("| agent | matches | wins (95%) | loss | target |\n" + "|---" * 5 + "|")
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    cyclopts.run(main)
