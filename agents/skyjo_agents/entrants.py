"""`Entrant`: an agent that takes part in matches, with its name and the source from which it can be built again."""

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
"""Who measures luck: True for the default judge, False for nobody, a value agent, or None to choose by the agents."""

_VALUE_AGENTS = ValueAgent, SearchAgent, PerfectAgent


@dataclass(frozen=True)
class Entrant:
    """A loaded agent, with what is needed to name it, copy it, send it to another process and decide how to run it."""

    name: str
    """The name shown in results."""
    agent: Agent
    """The loaded agent."""
    source: Source | None
    """The name, checkpoint or class from which `load` builds the same agent. None if the caller passed an object."""
    checkpoint: Checkpoint | None = None
    """The checkpoint whose weights the agent plays: its `source`, or the one that a passed object was loaded from."""

    @staticmethod
    def of(given: "AgentLike | Entrant") -> "Entrant":
        """Load an agent, with its name and source, from a name, a checkpoint, an agent object or an agent's class."""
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
            return Entrant.of(checkpoint)  # read only once, since a run in training keeps saving newer ones
        agent = loading.load(given)
        return Entrant(os.fspath(given), agent, os.fspath(loading.respelled(given)), loading.loaded_from(agent))

    def named(self, name: str) -> "Entrant":
        """Return a copy that holds the same agent, and is shown in results under another name."""
        return dataclasses.replace(self, name=name)

    def fresh(self) -> "Entrant":
        """Return a copy of this `Entrant` that holds a new instance of the agent.

        If the agent can be neither rebuilt nor copied, the copy holds the same instance.
        """
        return dataclasses.replace(self, agent=self._copies.twin().agent)

    @property
    def scripted(self) -> bool:
        """Whether the agent is an unmodified bot, which moves inside compiled code."""
        return is_plain_bot(self.agent)

    @property
    def is_ours(self) -> bool:
        """Whether the agent runs only this package's code, and so is stateless, always legal and safe on threads."""
        if isinstance(self.source, Checkpoint):
            return not self.source.needs_model and is_thread_safe(self.agent)
        return self.scripted or (type(self.agent) in _VALUE_AGENTS and self.batched)

    @property
    def may_be_slow(self) -> bool:
        """Whether the agent's moves may be slow to compute, which is assumed unless it is built in or a checkpoint.

        Such an agent's moves may be worth saving one by one, so that an interrupted match need not be played again.
        """
        return not (self.is_ours or isinstance(self.source, Checkpoint))

    @property
    def is_slow(self) -> bool:
        """Whether the agent is a `TextAgent` or has an async `act`: the kinds that usually wait for a server."""
        return isinstance(self.agent, TextAgent) or inspect.iscoroutinefunction(self.agent.act)

    @property
    def may_remember(self) -> bool:
        """Whether the agent may keep state between calls: it is neither built in nor `thread_safe`."""
        return not (self.is_ours or is_thread_safe(self.agent))

    @property
    def batched(self) -> bool:
        """Whether the agent has `act_batch`, and so moves in many games in one call."""
        return is_batched(self.agent)

    @property
    def player(self) -> Agent | Copies:
        """The object that makes the moves: the agent itself if it has `act_batch`, or else a copy for each seat."""
        return self.agent if self.batched else self._copies

    @cached_property
    def twin(self) -> Agent | Copies:
        """A second set of per-seat copies of the agent, to play a deal again without remembering its cards.

        The first set of copies has already seen that deal. An agent with `act_batch` is not copied, and is returned
        itself.
        """
        return self.agent if self.batched else self._copies.twin()

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self.agent, self.name, None if self.source is None else partial(loading.load, self.source))

    def require_seats(self, seats: int) -> None:
        """Raise ValueError unless the agent can be copied for this many seats at once."""
        if not self.batched:
            self._copies.require(seats)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the name, checkpoint or class that the agent was loaded from, in place of the agent.

        Only an agent that was passed as an object must then be picklable.
        """
        return _entered_again, (self.name, self.agent if self.source is None else self.source)


def _entered_again(name: str, given: AgentLike) -> Entrant:
    return Entrant.of(given).named(name)


def _own_name(agent: Agent) -> str:
    """Return an agent's name, or "Class(name)" for a user's agent that has the name of a built-in one."""
    name = name_of(agent)
    kind = type(agent)
    borrowed = not is_plain_bot(agent) if name in BOT_NAMES else is_built_in(name) and kind not in _VALUE_AGENTS
    return f"{kind.__name__}({name})" if borrowed else name


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return the name, or if it is taken, the first free one of "name#2", "name#3" and so on."""
    names = set(taken)
    candidates = [name, *(f"{name}#{number}" for number in range(2, len(names) + 2))]
    return next(each for each in candidates if each not in names)


class OtherRules(UserWarning):
    """A warning that an agent is being measured under rules that it was not trained for."""


def enter(given: Iterable[AgentLike | Entrant], rules: Rules) -> list[Entrant]:
    """Load the agents and check that they can play these rules. Warn of checkpoints trained under other rules."""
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
    """A loaded agent whose value network is used to analyse the matches of other agents.

    It measures either how much the random cards helped each seat ("luck"), or how much each move lost against the best
    move ("errors").
    """

    entrant: Entrant

    @staticmethod
    def of(choice: Literal[True] | AgentLike, rules: Rules, task: str) -> "ValueJudge":
        """Load the agent `choice`, or the default one for True, whose value network is to analyse matches.

        Raise ValueError if the agent has no value network. `task` names the measurement in that message: "luck" for how
        much the random cards helped, or "errors" for how much the moves lost against the best moves.
        """
        (entrant,) = enter([default_judge(rules) if choice is True else choice], rules)
        if not isinstance(entrant.agent, ValueAgent):
            raise ValueError(f"{entrant.name!r} cannot measure {task}: only a value agent can, such as 'champion'")
        return ValueJudge(entrant)

    @property
    def agent(self) -> ValueAgent:
        """The loaded agent whose value network analyses the matches, typed as a `ValueAgent`."""
        assert isinstance(self.entrant.agent, ValueAgent)
        return self.entrant.agent

    @property
    def name(self) -> str:
        """The agent's name and a hash of its weights, as results show them."""
        return f"{self.entrant.name} {self.agent.network.digest}".rstrip()


def judge_of_errors(choice: bool | AgentLike, rules: Rules) -> ValueJudge | None:
    """Return the value agent that is to rate the moves, as `evaluate`'s `errors` asks, or None for False."""
    if choice is False:
        return None
    judge = ValueJudge.of(choice, rules, "errors")
    judge.agent.evaluator_of_wins(rules)  # raises if the network predicts only the margin
    return judge


def judge_of_luck(choice: LuckChoice, entrants: Iterable[Entrant], rules: Rules) -> ValueJudge | None:
    """Return the value agent that is to measure the luck of the cards as a control variate, or None to use none.

    `choice` is the argument `luck` of `evaluate`: an agent, True for the default agent, False for none, or None to
    decide by the `entrants`. With None, luck is measured unless all of them are bots or policy checkpoints, for which
    playing more matches is cheaper. That decision never depends on a timing, so that results repeat.
    """
    if choice is None:
        choice = any(
            isinstance(each.agent, ValueAgent) or not (each.scripted or isinstance(each.source, Checkpoint))
            for each in entrants
        )
    return None if choice is False else ValueJudge.of(choice, rules, "luck")
