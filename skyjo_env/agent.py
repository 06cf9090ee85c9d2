"""What an agent is, and how it is asked to move."""

import reprlib
import traceback
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.state import Array
from skyjo_env.rules import Rules
from skyjo_env.view import View, Views

# What an agent's own code may raise. Its call of `sys.exit` must not end a command as if all had gone well.
AGENT_FAULTS = Exception, SystemExit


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


def checked_agent(agent: Any, name: str | None = None) -> Agent:
    """`name`, here and below, stands for the agent in errors, in place of its own."""
    if isinstance(agent, type) or not callable(getattr(agent, "act", None)):
        described = repr(name) if name else reprlib.repr(agent)
        raise ValueError(f"{described} is not an agent: an agent is an object with a method act(view)")
    return cast(Agent, agent)


def check_agent(agent: Any, rules: Rules, name: str | None = None) -> None:
    """Raise ValueError unless it is an agent, and willing to play these rules."""
    checked_agent(agent, name)
    if hasattr(agent, "check_rules"):
        name = name or name_of(agent)
        try:
            agent.check_rules(rules)
        except ValueError as error:
            raise ValueError(f"agent {name!r} cannot play these rules: {error}") from None
        except AGENT_FAULTS as error:
            raise ValueError(f"agent {name!r} failed in check_rules with {_located(error)}") from error


def reset_agent(agent: Any, seed: int, name: str | None = None) -> None:
    """Seed the agent's own randomness, if it has any."""
    if hasattr(agent, "reset"):
        try:
            agent.reset(seed)
        except AGENT_FAULTS as error:
            raise ValueError(f"agent {name or name_of(agent)!r} failed in reset with {_located(error)}") from error


def ask(agent: Any, views: Views, rows: Array) -> Array:
    """The agent's legal action for each view, or an AgentError. `rows` names the views' games in that error."""
    if not hasattr(agent, "act_batch"):
        return np.array([_ask_one(agent, view, row) for view, row in zip(views, rows, strict=True)], np.int64)
    masks = views.action_mask()
    try:
        actions = checks.actions(agent.act_batch(views), len(views))
    except AGENT_FAULTS as error:
        for view, row in zip(views, rows, strict=True):  # find the position that it fails on
            _ask_one(agent, view, row)
        problem = f"failed in act_batch with {_located(error)}"
        raise AgentError(name_of(agent), problem, views[0], int(rows[0])) from error
    for index in np.flatnonzero(masks[np.arange(len(views)), actions] == 0).tolist():
        raise _illegal(agent, views[index].refusal(actions[index]), views[index], rows[index])
    return actions


def _ask_one(agent: Agent, view: View, row: int) -> int:
    try:
        action = agent.act(view)
    except AGENT_FAULTS as error:
        raise AgentError(name_of(agent), f"raised {_located(error)}", view, int(row)) from error
    try:
        return view.checked_action(action)
    except checks.IllegalAction as error:
        raise _illegal(agent, error, view, row) from None


def _located(error: BaseException) -> str:
    """The error with the agent's line that led to it, since commands show no traceback."""
    ours = Path(__file__).parent
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ours not in Path(frame.filename).parents]
    return f"{error!r} at {frames[-1].filename}:{frames[-1].lineno}" if frames else repr(error)


def _illegal(agent: Agent, error: Exception, view: View, row: int) -> AgentError:
    return AgentError(name_of(agent), f"moved illegally ({error})", view, int(row))
