"""Who plays: each agent with its name, and what may safely be done with it."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from skyjo_agents import loading
from skyjo_agents.checkpoint import Checkpoint
from skyjo_env import BOT_NAMES, Agent, Bot, Rules
from skyjo_env.agent import check_agent, name_of
from skyjo_env.rules import checked_rules

AgentLike: TypeAlias = str | os.PathLike[str] | Checkpoint | Agent
"""An agent, a checkpoint, or any name that `load` takes."""

Source: TypeAlias = str | Checkpoint


@dataclass(frozen=True)
class Entrant:
    name: str
    agent: Agent
    source: Source | None
    """What another process can build the same agent from. None for an object that the caller passed in."""

    @classmethod
    def of(cls, given: AgentLike) -> Self:
        if isinstance(given, Checkpoint):
            return cls(given.name, loading.from_checkpoint(given), given)
        if not isinstance(given, str | os.PathLike):
            return cls(name_of(given), loading.load(given), None)
        if is_path(given):
            return cls.of(loading.read_checkpoint(given))  # read once: a run that is still training moves on
        return cls(os.fspath(given), loading.load(given), os.fspath(given))

    @property
    def scripted(self) -> bool:
        return type(self.agent) is Bot

    @property
    def is_built_in(self) -> bool:
        return self.scripted or (isinstance(self.source, str) and self.source in loading.CHAMPIONS)

    @property
    def fits_threads(self) -> bool:
        """Threads share one object, which could not be reset for each of their chunks."""
        return self.scripted or (getattr(self.agent, "thread_safe", False) and not hasattr(self.agent, "reset"))

    @property
    def fits_processes(self) -> bool:
        """Whether a copy in another process is sure to play a chunk as this one would."""
        if self.is_built_in or isinstance(self.source, Checkpoint):
            return True
        return self.source is not None and (self.fits_threads or hasattr(self.agent, "reset"))

    def check(self, rules: Rules) -> None:
        try:
            check_agent(self.agent, rules)
        except ValueError as error:
            raise ValueError(str(error).replace(repr(name_of(self.agent)), repr(self.name), 1)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the agent anew, so that no agent has to be picklable."""
        return Entrant.of, (name_of(self.agent) if self.scripted else self.source,)


def is_path(given: AgentLike) -> bool:
    """Whether `load` would read this from a checkpoint or a run's folder."""
    if not isinstance(given, str | os.PathLike) or given in (*BOT_NAMES, *loading.CHAMPIONS):
        return False
    return os.path.exists(os.path.expanduser(given))  # noqa: PTH110, PTH111 (pathlib raises on odd names)


def enter(given: Iterable[AgentLike], rules: Rules) -> list[Entrant]:
    """Load all the agents and check them against the rules, before any match is played."""
    entrants = [Entrant.of(agent) for agent in given]
    for entrant in entrants:
        entrant.check(rules)
    return entrants


def listed(agents: AgentLike | Sequence[AgentLike]) -> list[AgentLike]:
    return list(agents) if isinstance(agents, Iterable) and not isinstance(agents, str) else [agents]


def rules_from(rules: Rules | None, keywords: dict[str, Any], others: tuple[str, ...]) -> Rules:
    """Rules given whole, as keywords, or both. `others` are the caller's own keywords, for a "did you mean"."""
    whole = dataclasses.asdict(checked_rules(rules)) if rules is not None else {}
    return Rules.from_keywords(whole | keywords, ("rules", *others))
