"""`perfect`, and our methods against it on `Rules.mini()`.

python benchmarks/solved.py               # all parts: about half an hour
python benchmarks/solved.py solve exact   # some

The runs are kept in runs/solved, and only measured again if they are there.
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

MINI, ROOT = Rules.mini(), Path(__file__).resolve().parents[1]
SEEDS, EVALUATION_SEED = (7101, 7102, 7103), 7100


class Restyled:
    """A network whose values become moves in another way."""

    digest = ""

    def __init__(self, network, **style):
        self.network, self.style = network, style

    def evaluator(self, rules):
        evaluator = copy.copy(self.network.evaluator(rules))
        evaluator.style = evaluator.style._replace(**self.style)
        return evaluator


def row(label, agent, target="", matches=6000):
    options = {"matches": matches, "seed": EVALUATION_SEED, "luck": True, "errors": True, "progress": False}
    (result,) = skyjo_agents.evaluate(agent, "perfect", rules=MINI, **options).results
    loss = percent_range(result.errors.per_match, result.errors.per_match_ci, digits=3)
    print(f"| {label} | {matches:,} | {percent_range(*result.wins)} | {loss} | {target} |", flush=True)


def trained(algo, minutes, seed):
    out = ROOT / "runs" / "solved" / f"{algo.partition(':')[0]}-{seed}"
    settings = {"algo": algo, "minutes": minutes, "seed": seed, "eval_every": 0, "rules": MINI}
    return skyjo_agents.train(settings, out=out, resume=True, progress=False).agent


def solve():
    perfect = skyjo_agents.load("perfect")
    perfect.act(Game(dataclasses.replace(MINI, max_turns=1), seed=0).view(0))  # loads the compiled code
    started = time.perf_counter()
    perfect.check_rules(MINI)
    seconds, gigabytes = time.perf_counter() - started, psutil.Process().memory_info().rss / 1e9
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
        agent = skyjo_agents.load(trained("td", 1, seed))
        row(f"`td`, seed {seed}", agent, "49%")
        row("with search", SearchAgent(agent.network, "search"), "a quarter of that loss", matches=1000)


def ppo():
    for seed in SEEDS:
        row(f"`ppo`, seed {seed}", trained("ppo", 3, seed), "47%")


def expert_iteration():
    sys.path.append(str(ROOT / "examples"))
    agent = trained("expert_iteration:ExpertIteration", 5, SEEDS[0])
    row("expert iteration's policy", agent, "45%")
    row("with its search", agent.replace(":ExpertIteration@", ":searching@"), "45%", matches=1000)


PARTS = {part.__name__: part for part in (solve, exact, td, ppo, expert_iteration)}


def main(*parts: str):
    print("| agent | matches | wins (95%) | loss | target |\n" + "|---" * 5 + "|")
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    cyclopts.run(main)
