"""Who plays: each agent with its name, and what may safely be done with it."""

import dataclasses
import hashlib
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

from skyjo_agents import loading
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.identity import fingerprint
from skyjo_agents.loading import AgentLike
from skyjo_agents.support.terminal import printable
from skyjo_agents.value.agent import SearchAgent, ValueAgent
from skyjo_env import BOT_NAMES, Agent, Rules
from skyjo_env.agent import check_agent, declares, is_batched, is_thread_safe, name_of
from skyjo_env.bots import is_plain_bot
from skyjo_env.copies import Copies
from skyjo_env.generators import is_generator

# The release in which a built-in agent last changed its moves without new weights. Older tournaments cannot resume.
_PLAY_REVISION, _SEARCH_REVISION = "0.1.0", "0.3.0"

_CHAMPIONS = ValueAgent, SearchAgent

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
            return cls(_honest_name(given), loading.load(given), None)
        if checkpoint := loading.checkpoint_named(given):
            return cls.of(checkpoint)  # read once: a run that is still training moves on
        return cls(os.fspath(given), loading.load(given), os.fspath(given))

    @property
    def scripted(self) -> bool:
        return is_plain_bot(self.agent)

    @property
    def is_built_in(self) -> bool:
        return self.scripted or loading.is_champion(self.source)

    @property
    def is_ours(self) -> bool:
        """Whether it runs only our code."""
        return self.is_built_in or (isinstance(self.source, Checkpoint) and self.source.model is None)

    @property
    def batched(self) -> bool:
        return is_batched(self.agent)

    @cached_property
    def player(self) -> Agent | Copies:
        """What a runner seats."""
        make = None if self.source is None else partial(loading.load, self.source)
        return self.agent if self.batched else Copies(self.agent, self.name, make)

    @cached_property
    def twin(self) -> Agent | Copies:
        return self.player.twin() if isinstance(self.player, Copies) else self.player

    def spare(self) -> Self:
        """With a copy of an agent that has only `act`, if there can be one."""
        return dataclasses.replace(self, agent=self.player.twin().agent) if isinstance(self.player, Copies) else self

    def require_seats(self, seats: int, rules: Rules) -> None:
        if isinstance(self.player, Copies):
            self.player.require(seats)

    @cached_property
    def fits_threads(self) -> bool:
        """Threads share one object, which could not be reset for each of their chunks, nor draw in a fixed order."""
        if not is_thread_safe(self.agent) or hasattr(self.agent, "reset"):
            return self.scripted
        return not any(map(is_generator, vars(self.agent).values()))

    @property
    def fits_processes(self) -> bool:
        """Whether a copy in another process is sure to play a chunk as this one would."""
        if self.is_built_in or isinstance(self.source, Checkpoint):
            return True
        return self.source is not None and (self.fits_threads or declares(self.agent, "reset"))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what decides its moves, as far as that can be seen. Take it before the agent plays."""
        if isinstance(self.source, Checkpoint):
            decisive = b"".join(self.source.tensors[name].tobytes() for name in sorted(self.source.tensors))
            decisive += fingerprint(self.source.model).encode() if self.source.model else b""
        elif self.is_built_in:
            weights = getattr(getattr(self.agent, "network", None), "digest", "")
            revision = _SEARCH_REVISION if isinstance(self.agent, SearchAgent) else _PLAY_REVISION
            decisive = f"{name_of(self.agent)} {weights} {revision}".encode()
        else:
            return fingerprint(self.agent)
        return hashlib.sha256(decisive).hexdigest()[:12]

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the agent anew, so that no agent has to be picklable."""
        return _load_again, (self.name, name_of(self.agent) if self.scripted else self.source)


def _honest_name(agent: Agent) -> str:
    """A subclass or wrapper inherits a built-in agent's name, and must not pass for it."""
    name, kind = name_of(agent), type(agent)
    borrowed = not is_plain_bot(agent) if name in BOT_NAMES else loading.is_champion(name) and kind not in _CHAMPIONS
    return f"{kind.__name__}({name})" if borrowed else name


def _load_again(name: str, source: Source) -> Entrant:
    return dataclasses.replace(Entrant.of(source), name=name)


def enter(given: Iterable[AgentLike], rules: Rules) -> list[Entrant]:
    """Load all the agents and check them against the rules, before any match is played."""
    entrants = [Entrant.of(agent) for agent in given]
    for entrant in entrants:
        check_agent(entrant.agent, rules, entrant.name)
    warn_of_other_rules(entrants, rules)
    return entrants


class OtherRules(UserWarning):
    """An agent is measured under rules that it was not trained for."""


def warn_of_other_rules(entrants: Iterable[Entrant], rules: Rules) -> None:
    names_by_rules: dict[Rules, list[str]] = {}
    for entrant in entrants:
        if isinstance(entrant.source, Checkpoint):
            trained = dataclasses.replace(entrant.source.rules, num_players=rules.num_players)
            names_by_rules.setdefault(trained, []).append(entrant.name)
    for trained, names in names_by_rules.items():
        if trained != rules:
            who = printable(names[0]) + (f", like {len(names) - 1} more," if names[1:] else "")
            message = f"{who} was trained under other rules ({trained.describe()}) than these ({rules.describe()})"
            warnings.warn(message, OtherRules, stacklevel=4)
