"""Which network takes the luck out of a result, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from skyjo_agents.arena.entrants import Entrant, enter
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike
from skyjo_agents.search.control_variates import Luck, match_luck
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.network import Network
from skyjo_env import Rules
from skyjo_env.match_log import MatchLog

LuckChoice: TypeAlias = bool | AgentLike | None
"""True for the champion's network, False for none, or a value agent for its own. None: wherever it saves time."""


@dataclass(frozen=True)
class LuckJudge:
    """A value agent, whose network measures luck."""

    entrant: Entrant

    @property
    def _network(self) -> Network:
        assert isinstance(self.entrant.agent, ValueAgent)
        return self.entrant.agent.network

    @property
    def name(self) -> str:
        return f"{self.entrant.name} {self._network.digest}"

    def measure(self, log: MatchLog, rules: Rules) -> Luck:
        return match_luck(self._network.evaluator(rules), log)


def choose_judge(choice: LuckChoice, table: Sequence[Entrant], rules: Rules) -> LuckJudge | None:
    if choice is None:
        choice = not all(map(_outruns_luck, table))
    if choice is False:
        return None
    (entrant,) = enter(["champion" if choice is True else choice], rules)
    if not isinstance(entrant.agent, ValueAgent):
        raise ValueError(f"{entrant.name!r} cannot measure luck: only a value agent can, such as 'champion'")
    return LuckJudge(entrant)


def _outruns_luck(entrant: Entrant) -> bool:
    """Whether it plays so fast that more matches are the cheaper way to a narrow interval.

    This goes by its kind and never by a timing, so that results repeat.
    """
    return entrant.scripted or (isinstance(entrant.source, Checkpoint) and not isinstance(entrant.agent, ValueAgent))
