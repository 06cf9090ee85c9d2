"""Which network takes the luck out of a result, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from skyjo_agents.arena.entrants import AgentLike, Entrant, enter
from skyjo_agents.imports import import_object
from skyjo_env import Rules
from skyjo_env.driver import Driver
from skyjo_env.engine.state import Array

LuckChoice: TypeAlias = bool | AgentLike | None
"""True for the champion's network, False for none, or a value agent for its own. None: wherever it saves time."""


@dataclass(frozen=True)
class Judge:
    """A value agent, whose network measures luck."""

    entrant: Entrant

    @property
    def _network(self) -> Any:
        return getattr(self.entrant.agent, "network", None)

    @property
    def name(self) -> str:
        return f"{self.entrant.name} ({self._network.digest})"

    def luck(self, driver: Driver) -> tuple[Array, Array]:
        """Each seat's luck in its summed margins and in its share of the win."""
        margin, win = import_object("skyjo_agents.value.luck:luck")(self._network, driver)
        return margin, win


def choose_judge(luck: LuckChoice, table: Sequence[Entrant], rules: Rules) -> Judge | None:
    if luck is None:
        luck = False
    if luck is False:
        return None
    judge = Judge(*enter(["champion" if luck is True else luck], rules))
    if not hasattr(judge._network, "digest"):
        raise ValueError(f"{judge.entrant.name!r} cannot measure luck: only a value agent can, such as 'champion'")
    return judge
