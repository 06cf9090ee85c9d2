"""Which network takes the luck out of a result, and when; and which one counts errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from skyjo_agents.arena.entrants import Entrant, enter
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike
from skyjo_agents.value.agent import ValueAgent
from skyjo_env import Rules

LuckChoice: TypeAlias = bool | AgentLike | None
"""True for the champion's network, False for none, or a value agent for its own. None: wherever it saves time."""


@dataclass(frozen=True)
class Judge:
    """A value agent, whose network measures luck or errors."""

    entrant: Entrant

    @classmethod
    def of(cls, choice: Literal[True] | AgentLike, rules: Rules, task: str) -> "Judge":
        (entrant,) = enter(["champion" if choice is True else choice], rules)
        if not isinstance(entrant.agent, ValueAgent):
            raise ValueError(f"{entrant.name!r} cannot measure {task}: only a value agent can, such as 'champion'")
        return cls(entrant)

    @property
    def agent(self) -> ValueAgent:
        assert isinstance(self.entrant.agent, ValueAgent)
        return self.entrant.agent

    @property
    def name(self) -> str:
        return f"{self.entrant.name} {self.agent.network.digest}"


def choose_critic(choice: bool | AgentLike, rules: Rules) -> Judge | None:
    if choice is False:
        return None
    critic = Judge.of(choice, rules, "errors")
    critic.agent.evaluator_of_wins(rules)
    return critic


def choose_judge(choice: LuckChoice, table: Sequence[Entrant], rules: Rules) -> Judge | None:
    if choice is None:
        choice = not all(map(_outruns_luck, table))
    return None if choice is False else Judge.of(choice, rules, "luck")


def _outruns_luck(entrant: Entrant) -> bool:
    """Whether it plays so fast that more matches are the cheaper way to a narrow interval.

    This goes by its kind and never by a timing, so that results repeat.
    """
    return entrant.scripted or (isinstance(entrant.source, Checkpoint) and not isinstance(entrant.agent, ValueAgent))
