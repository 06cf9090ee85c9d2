"""The shipped player. docs/champion.md gives its recipe and its results."""

import functools
from pathlib import Path

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.value.agent import Network, SearchAgent, ValueAgent

WEIGHTS = Path(__file__).with_name("weights")
PARTS = "duel", "table"  # for two players, and for three to eight


def champion_checkpoint(players: int) -> Checkpoint:
    return Checkpoint.load(WEIGHTS / f"{PARTS[players > 2]}.safetensors")


@functools.cache
def _network() -> Network:
    return Network([champion_checkpoint(2), champion_checkpoint(3)])


def load_champion(name: str) -> ValueAgent:
    """By its name: "champion", "champion-search", or that with a budget."""
    _, *search = name.split("-")
    return SearchAgent(_network(), name, *map(int, search[1:])) if search else ValueAgent(_network(), name)
