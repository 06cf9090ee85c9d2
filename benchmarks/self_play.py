"""Turns a second of `--algo td` on one core, at two players, for three sizes of network."""

import tempfile
import time
import tomllib
from pathlib import Path

import torch

import skyjo_agents
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.settings import parse_settings
from skyjo_agents.training.td.trainer import TDTrainer

RECIPES = Path(__file__).parent.parent / "recipes"
WARM_TURNS, SECONDS = 100_000, 3  # an untrained network's rounds are unlike real ones
TARGET = 50_000


def recipe(name):
    return tomllib.loads((RECIPES / f"{name}.toml").read_text())["td"]


NETWORKS = {
    "the baseline's: 64 → 16, 7 scalars": recipe("baseline"),
    "the default: 64 → 32, 55 scalars": {},
    "the champion's: 256 gated → 64 → 32, 125 scalars": recipe("champion-1-start") | {"init": "champion"},
}


def turns_a_second(td, learning):
    settings, group = parse_settings({"out": "unused", "workers": 1, "td": td}), ProcessGroup()
    group.configure(settings)
    trainer = TDTrainer(settings, group)
    if not learning:
        trainer.learn = lambda samples, rate: {}
    trainer.iterate(0.99)
    turns, started = 0, time.perf_counter()
    while time.perf_counter() - started < SECONDS:
        turns += trainer.iterate(0.99).steps
    return turns / (time.perf_counter() - started)


def main():
    torch.set_num_threads(1)
    print(f"| network | playing (target for the first: {TARGET:,}) | playing and learning |\n|---|---|---|")
    for name, td in NETWORKS.items():
        with tempfile.TemporaryDirectory() as out:
            if "init" not in td:
                skyjo_agents.train(out=out, steps=WARM_TURNS, workers=1, td=td, progress=False)
            speeds = [turns_a_second({"init": out} | td, learning) for learning in (False, True)]
        print(f"| {name} | {speeds[0]:,.0f} | {speeds[1]:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
