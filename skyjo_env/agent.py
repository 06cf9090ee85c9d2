"""What an agent is, and how it is asked to move."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.state import Array
from skyjo_env.rules import Rules
from skyjo_env.view import View, Views


@runtime_checkable
class Agent(Protocol):
    """Any object with `act`. It may also have:

    - `act_batch(views: Views)`, which returns an action for each view and is then preferred;
    - `reset(seed: int)`, so that its own randomness repeats;
    - `check_rules(rules: Rules)`, which raises ValueError for rules that it cannot play;
    - `name`, for results and errors.
    """

    def act(self, view: View) -> int: ...


class AgentError(ValueError):
    """An agent raised an exception, which is this error's cause, or chose an illegal action."""

    def __init__(self, name: str, problem: str, view: View, row: int) -> None:
        super().__init__(name, problem, view, row)
        self.name, self.problem, self.view, self.row = name, problem, view, row

    def __str__(self) -> str:
        return f"agent {self.name!r} {self.problem}, in {self.view}"


def name_of(agent: object) -> str:
    return str(getattr(agent, "name", type(agent).__name__))


def check_agent(agent: Any, rules: Rules) -> None:
    if isinstance(agent, type) or not callable(getattr(agent, "act", None)):
        raise ValueError(f"{agent!r} is not an agent: an agent is an object with a method act(view)")
    if hasattr(agent, "check_rules"):
        try:
            agent.check_rules(rules)
        except ValueError as error:
            raise ValueError(f"agent {name_of(agent)!r} cannot play these rules: {error}") from None


def ask(agent: Any, views: Views, rows: Array) -> Array:
    """The agent's legal action for each view, or an AgentError. `rows` names the views' games in that error."""
    if not hasattr(agent, "act_batch"):
        return np.array([_ask_one(agent, view, row) for view, row in zip(views, rows, strict=True)], np.int64)
    masks = views.action_mask()
    try:
        actions = checks.actions(agent.act_batch(views), len(views))
    except Exception as error:
        for view, row in zip(views, rows, strict=True):  # find the position that it fails on
            _ask_one(agent, view, row)
        raise AgentError(name_of(agent), f"failed in act_batch with {error!r}", views[0], int(rows[0])) from error
    for index in np.flatnonzero(masks[np.arange(len(views)), actions] == 0).tolist():
        raise _illegal(agent, views[index].refusal(actions[index]), views[index], rows[index])
    return actions


def _ask_one(agent: Agent, view: View, row: int) -> int:
    try:
        action = agent.act(view)
    except Exception as error:
        raise AgentError(name_of(agent), f"raised {error!r}", view, int(row)) from error
    try:
        return view.checked_action(action)
    except checks.IllegalAction as error:
        raise _illegal(agent, error, view, row) from None


def _illegal(agent: Agent, error: Exception, view: View, row: int) -> AgentError:
    return AgentError(name_of(agent), f"moved illegally ({error})", view, int(row))
