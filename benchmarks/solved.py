"""`perfect`, and our methods against it on `Rules.mini()`.

python benchmarks/solved.py          # all parts
python benchmarks/solved.py solve    # some
"""

import dataclasses
import time

import cyclopts
import psutil

import skyjo_agents
from skyjo_env import Game, Rules

MINI = Rules.mini()


def solve():
    perfect = skyjo_agents.load("perfect")
    perfect.act(Game(dataclasses.replace(MINI, max_turns=1), seed=0).view(0))  # loads the compiled code
    started = time.perf_counter()
    perfect.check_rules(MINI)
    seconds, gigabytes = time.perf_counter() - started, psutil.Process().memory_info().rss / 1e9
    print(f"Solved in {seconds:.1f} s (target: under 5); the process holds {gigabytes:.2f} GB (target: under 1).")


PARTS = {part.__name__: part for part in (solve,)}


def main(*parts: str):
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    cyclopts.run(main)
