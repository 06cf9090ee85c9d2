"""Who plays: each agent with its name, and what may safely be done with it."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from skyjo_agents import loading
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike
from skyjo_env import Agent, Bot, Rules
from skyjo_env.agent import check_agent, name_of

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
        if loading.is_path(given):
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

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the agent anew, so that no agent has to be picklable."""
        return _load_again, (self.name, name_of(self.agent) if self.scripted else self.source)


def _load_again(name: str, source: Source) -> Entrant:
    return dataclasses.replace(Entrant.of(source), name=name)


def enter(given: Iterable[AgentLike], rules: Rules) -> list[Entrant]:
    """Load all the agents and check them against the rules, before any match is played."""
    entrants = [Entrant.of(agent) for agent in given]
    for entrant in entrants:
        check_agent(entrant.agent, rules, entrant.name)
    return entrants
