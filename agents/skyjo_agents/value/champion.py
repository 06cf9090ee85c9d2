"""The shipped player. docs/champion.md gives its recipe and its results."""

import functools
from pathlib import Path

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.network import Network
from skyjo_agents.value.search import SearchAgent

WEIGHTS = Path(__file__).with_name("weights")
PARTS = "duel", "table"  # for two players, and for three to eight
# Above two players these weights understate a lead. Fitted to self-play at 3, 4, 6 and 8 players, and
# smoothed. New weights need new figures, which benchmarks/calibration.py checks.
SHARPNESS = {3: 1.05, 4: 1.15, 5: 1.2, 6: 1.2, 7: 1.2, 8: 1.2}


def champion_checkpoint(players: int) -> Checkpoint:
    return Checkpoint.load(WEIGHTS / f"{PARTS[players > 2]}.safetensors")


@functools.cache
def _network() -> Network:
    return Network([champion_checkpoint(2), champion_checkpoint(3)])


def load_champion(search: bool = False) -> ValueAgent:
    kind, name = (SearchAgent, "champion-search") if search else (ValueAgent, "champion")
    return kind(_network(), name, SHARPNESS)
