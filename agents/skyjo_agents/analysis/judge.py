"""The agent whose values rank moves."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from skyjo_agents.loading import AgentLike, load
from skyjo_env import View
from skyjo_env.agent import name_of
from skyjo_env.engine.state import Array


@runtime_checkable
class Judge(Protocol):
    """The champion, or any checkpoint of `--algo td`."""

    def act(self, view: View) -> int: ...

    def move_values(self, view: View) -> Sequence[Any]:
        """The `action`, `win_probability` and `margin` of each legal move, best first."""

    def win_chances(self, view: View) -> Array:
        """By seat."""


def load_judge(name: AgentLike) -> Judge:
    agent = load(name)
    if not isinstance(agent, Judge):
        raise ValueError(f"{name_of(agent)!r} cannot value moves: use 'champion' or a checkpoint of --algo td")
    return agent
