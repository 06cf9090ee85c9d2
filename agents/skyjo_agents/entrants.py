"""The agents that take part in matches, each with its name and the source that builds it again."""

import dataclasses
import inspect
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

from skyjo_agents import loading
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import AgentLike, default_judge, is_built_in
from skyjo_agents.support.terminal import printable
from skyjo_agents.text_agent import TextAgent
from skyjo_agents.value.agent import SearchAgent, ValueAgent
from skyjo_agents.value.perfect import PerfectAgent
from skyjo_env import BOT_NAMES, Agent, Rules
from skyjo_env.agent import check_agent, is_batched, is_thread_safe, name_of
from skyjo_env.bots import is_plain_bot
from skyjo_env.copies import Copies

Source: TypeAlias = str | Checkpoint | type
LuckChoice: TypeAlias = bool | AgentLike | None
"""True for the default judge, False for none, or a value agent. None: wherever it saves time."""

_VALUE_AGENTS = ValueAgent, SearchAgent, PerfectAgent


@dataclass(frozen=True)
class Entrant:
    name: str
    agent: Agent
    source: Source | None
    """What `load` builds the same agent from. None for an object that the caller passed in."""
    checkpoint: Checkpoint | None = None
    """The weights that it plays: its source, or those that `load` gave the caller's object."""

    @staticmethod
    def of(given: "AgentLike | Entrant") -> "Entrant":
        """From a name, a checkpoint, an agent or an agent's class."""
        if isinstance(given, Entrant):
            return given
        if isinstance(given, Checkpoint):
            return Entrant(given.name, loading.load(given), given, given)
        if not isinstance(given, str | os.PathLike):
            agent = loading.load(given)
            return Entrant(
                _own_name(agent), agent, given if isinstance(given, type) else None, loading.loaded_from(agent)
            )
        if checkpoint := loading.checkpoint_named(given):
            return Entrant.of(checkpoint)  # read once: a run that is still training moves on
        agent = loading.load(given)
        return Entrant(os.fspath(given), agent, os.fspath(loading.respelled(given)), loading.loaded_from(agent))

    def named(self, name: str) -> "Entrant":
        return dataclasses.replace(self, name=name)

    def fresh(self) -> "Entrant":
        """With another instance, which has played nothing; with the same one, if it cannot be built or copied."""
        return dataclasses.replace(self, agent=self._copies.twin().agent)

    @property
    def scripted(self) -> bool:
        return is_plain_bot(self.agent)

    @property
    def is_ours(self) -> bool:
        """Whether it runs only our code, which remembers nothing, never moves illegally, and may run on threads."""
        if isinstance(self.source, Checkpoint):
            return not self.source.needs_model and is_thread_safe(self.agent)
        return self.scripted or (type(self.agent) in _VALUE_AGENTS and self.batched)

    @property
    def may_be_slow(self) -> bool:
        """Whether its moves may be worth keeping one by one: it is neither ours nor a checkpoint."""
        return not (self.is_ours or isinstance(self.source, Checkpoint))

    @property
    def is_slow(self) -> bool:
        """Whether it is of a kind that waits for its moves."""
        return isinstance(self.agent, TextAgent) or inspect.iscoroutinefunction(self.agent.act)

    @property
    def may_remember(self) -> bool:
        return not (self.is_ours or is_thread_safe(self.agent))

    @property
    def batched(self) -> bool:
        return is_batched(self.agent)

    @property
    def player(self) -> Agent | Copies:
        """What a runner seats."""
        return self.agent if self.batched else self._copies

    @cached_property
    def twin(self) -> Agent | Copies:
        """What a runner seats for cards that `player` has seen."""
        return self.agent if self.batched else self._copies.twin()

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self.agent, self.name, None if self.source is None else partial(loading.load, self.source))

    def require_seats(self, seats: int) -> None:
        """Raise ValueError unless it can take this many seats at once."""
        if not self.batched:
            self._copies.require(seats)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds it from its source, so that only an object has to be picklable."""
        return _entered_again, (self.name, self.agent if self.source is None else self.source)


def _entered_again(name: str, given: AgentLike) -> Entrant:
    return Entrant.of(given).named(name)


def _own_name(agent: Agent) -> str:
    """The agent's name, and its class's too if it has inherited that of a built-in agent."""
    name, kind = name_of(agent), type(agent)
    borrowed = not is_plain_bot(agent) if name in BOT_NAMES else is_built_in(name) and kind not in _VALUE_AGENTS
    return f"{kind.__name__}({name})" if borrowed else name


def unused_name(name: str, taken: Iterable[str]) -> str:
    """The name, or the first of "name#2", "name#3", ... that is not taken."""
    names = set(taken)
    candidates = [name, *(f"{name}#{number}" for number in range(2, len(names) + 2))]
    return next(each for each in candidates if each not in names)


class OtherRules(UserWarning):
    """An agent is measured under rules that it was not trained for."""


def enter(given: Iterable[AgentLike | Entrant], rules: Rules) -> list[Entrant]:
    """Load all the agents and check them against the rules, before any match is played."""
    entrants = [Entrant.of(agent) for agent in given]
    names_by_rules: dict[Rules, list[str]] = {}
    for entrant in entrants:
        check_agent(entrant.agent, rules, entrant.name)
        if entrant.checkpoint:
            names_by_rules.setdefault(entrant.checkpoint.rules, []).append(entrant.name)
    for trained, names in names_by_rules.items():
        if vars(trained) | {"num_players": rules.num_players} != vars(rules):
            who = printable(names[0]) + (f", like {len(names) - 1} more," if names[1:] else "")
            message = f"{who} was trained under other rules ({trained.describe()}) than these ({rules.describe()})"
            warnings.warn(message, OtherRules, stacklevel=3)
    return entrants


@dataclass(frozen=True)
class ValueJudge:
    """A value agent, whose network measures luck or errors."""

    entrant: Entrant

    @staticmethod
    def of(choice: Literal[True] | AgentLike, rules: Rules, task: str) -> "ValueJudge":
        (entrant,) = enter([default_judge(rules) if choice is True else choice], rules)
        if not isinstance(entrant.agent, ValueAgent):
            raise ValueError(f"{entrant.name!r} cannot measure {task}: only a value agent can, such as 'champion'")
        return ValueJudge(entrant)

    @property
    def agent(self) -> ValueAgent:
        assert isinstance(self.entrant.agent, ValueAgent)
        return self.entrant.agent

    @property
    def name(self) -> str:
        return f"{self.entrant.name} {self.agent.network.digest}".rstrip()


def judge_of_errors(choice: bool | AgentLike, rules: Rules) -> ValueJudge | None:
    if choice is False:
        return None
    judge = ValueJudge.of(choice, rules, "errors")
    judge.agent.evaluator_of_wins(rules)  # raises if it knows no chances of winning
    return judge


def judge_of_luck(choice: LuckChoice, entrants: Iterable[Entrant], rules: Rules) -> ValueJudge | None:
    """By default there is none among bots and policy networks, for which more matches are cheaper.

    That goes by their kind and never by a timing, so that results repeat.
    """
    if choice is None:
        choice = any(
            isinstance(each.agent, ValueAgent) or not (each.scripted or isinstance(each.source, Checkpoint))
            for each in entrants
        )
    return None if choice is False else ValueJudge.of(choice, rules, "luck")
