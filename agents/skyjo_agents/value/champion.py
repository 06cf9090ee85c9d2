"""The champions, which are the pretrained agents in the package, and their names. See docs/champion.md."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from skyjo_agents.checkpoint import Checkpoint

if TYPE_CHECKING:  # imported late, so that parsing a name does not load the compiled code
    from skyjo_agents.value.agent import Network, ValueAgent

VERSIONS = "v1", "v2"
"""The versions, oldest first. A version's moves never change, so a stronger champion is a new entry."""
WEIGHTS = Path(__file__).with_name("weights")  # a file for each version and part
PARTS = "duel", "table"  # the network for two players, and the one for three to eight

_NAME = re.compile(f"champion(?:-(?P<version>{'|'.join(VERSIONS)}))?(?P<search>-search(?:-(?P<budget>[0-9]{{1,9}}))?)?")


def is_champion(name: object) -> TypeGuard[str]:
    """Return whether `name` is that of a pretrained agent, such as "champion", "champion-v2" or "champion-search".

    After "champion" may come a version, then "-search", and after "-search" a number, which is the search's budget.
    """
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def versioned_name(name: str, version: str = VERSIONS[-1]) -> str:
    """Return a champion's name with its version spelt out: "champion-search" gives "champion-v2-search".

    Files store this form. A name that is not a champion's is returned unchanged.
    """
    found = _NAME.fullmatch(name)
    return f"champion-{found['version'] or version}{found['search'] or ''}" if found else name


def champion_checkpoint(players: int, name: str = "champion") -> Checkpoint:
    """Return the checkpoint of the network that the named champion uses for this number of players."""
    return Checkpoint.load(WEIGHTS / f"{_parts(name)['version']}-{PARTS[players > 2]}.safetensors")


def load_champion(name: str) -> "ValueAgent":
    """Load the pretrained agent with this name, such as "champion" or "champion-v2-search"."""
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
