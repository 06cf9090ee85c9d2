"""The shipped players, and their names. docs/champion.md gives their recipe and their results."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from skyjo_agents.checkpoint import Checkpoint

if TYPE_CHECKING:  # imported late, so that reading a name costs nothing
    from skyjo_agents.value.agent import Network, ValueAgent

VERSIONS = "v1", "v2"
"""Oldest first. A version's moves never change: a stronger champion is one more entry, with its files in WEIGHTS."""
WEIGHTS = Path(__file__).with_name("weights")
PARTS = "duel", "table"  # for two players, and for three to eight

_NAME = re.compile(f"champion(?:-(?P<version>{'|'.join(VERSIONS)}))?(?P<search>-search(?:-(?P<budget>[0-9]{{1,9}}))?)?")


def is_champion(name: object) -> TypeGuard[str]:
    """Whether this is "champion", with or without a version, a search and its budget: "champion-v1-search-500"."""
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def versioned_name(name: str, version: str = VERSIONS[-1]) -> str:
    """The name to store for a typed one: "champion-search" gives "champion-v2-search". Any other stays as it is."""
    found = _NAME.fullmatch(name)
    return f"champion-{found['version'] or version}{found['search'] or ''}" if found else name


def champion_checkpoint(players: int, name: str = "champion") -> Checkpoint:
    """The network with which that champion plays this table size."""
    return Checkpoint.load(WEIGHTS / f"{_parts(name)['version']}-{PARTS[players > 2]}.safetensors")


def load_champion(name: str) -> "ValueAgent":
    from skyjo_agents.value.agent import DEFAULT_BUDGET, SearchAgent, ValueAgent

    parts = _parts(name)
    network = _network(f"champion-{parts['version']}")
    if parts["search"]:
        return SearchAgent(network, name, int(parts["budget"] or DEFAULT_BUDGET))
    return ValueAgent(network, name)


def _parts(name: str) -> re.Match[str]:
    found = _NAME.fullmatch(versioned_name(name))
    assert found
    return found


@functools.cache
def _network(name: str) -> "Network":
    from skyjo_agents.value.agent import Network

    return Network([champion_checkpoint(2, name), champion_checkpoint(3, name)])
