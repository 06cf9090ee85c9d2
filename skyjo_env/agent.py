"""What an agent is, and how it is asked to move."""

import asyncio
import inspect
import math
import os
import reprlib
import threading
import traceback
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.moves import FORFEIT
from skyjo_env.engine.state import Array
from skyjo_env.rules import Rules
from skyjo_env.view import View
from skyjo_env.views import Views

# What an agent's own code may raise. Its call of `sys.exit` must not end a command as if all had gone well.
AGENT_FAULTS = Exception, SystemExit
MAX_CONCURRENCY = 256
_LOOP_THREAD = "skyjo-agents"
_starting_loop = threading.Lock()


@runtime_checkable
class Agent(Protocol):
    """Any object with `act`, plain or async. It plays one seat of one match at a time, so it may remember things.

    It may also have:

    - `act_batch(views: Views)`, which returns an action for each view, and tells its matches apart by `views.key`;
    - `reset(seed: int)`, so that its own randomness repeats;
    - `check_rules(rules: Rules)`, which raises ValueError for rules that it cannot play;
    - `thread_safe = True`, if it remembers nothing, so that one object may take any number of seats;
    - `version`, by which it is known again, in place of its moves;
    - `name`, for results and errors.
    """

    def act(self, view: View) -> Any: ...


class AgentError(ValueError):
    """An agent raised an exception, which is this error's cause, or chose an illegal action."""

    def __init__(self, name: str, problem: str, view: View, row: int) -> None:
        super().__init__(name, problem, view, row)
        self.name = name
        self.problem = problem
        self.view = view
        self.row = row

    def __str__(self) -> str:
        return f"agent {self.name!r} {self.problem}, in {self.view!r}"


def name_of(agent: object) -> str:
    return str(getattr(agent, "name", type(agent).__name__))


def checked_agent(agent: Any, name: str | None = None) -> Agent:
    """The agent, or an instance of its class. `name`, here and below, stands for it in errors, in place of its own."""
    if isinstance(agent, type) and hasattr(agent, "act"):
        try:
            agent = agent()
        except AGENT_FAULTS as error:
            problem = f"cannot be built without arguments: {located(error)}"
            raise ValueError(f"agent {name or agent.__name__!r} {problem}") from error
    _require_act(agent, name)
    return cast(Agent, agent)


def _require_act(agent: Any, name: str | None) -> None:
    if isinstance(agent, type) or not callable(getattr(agent, "act", None)):
        described = repr(name) if name else reprlib.repr(agent)
        raise ValueError(f"{described} is not an agent: an agent is an object with a method act(view)")


def check_agent(agent: Any, rules: Rules, name: str | None = None) -> None:
    """Raise ValueError unless it is an agent, and willing to play these rules."""
    _require_act(agent, name)
    if hasattr(agent, "check_rules"):
        name = name or name_of(agent)
        try:
            agent.check_rules(rules)
        except ValueError as error:
            raise ValueError(f"agent {name!r} cannot play these rules: {error}") from None
        except AGENT_FAULTS as error:
            raise ValueError(f"agent {name!r} failed in check_rules with {located(error)}") from error


def reset_agent(agent: Any, seed: int, name: str | None = None) -> None:
    """Seed the agent's own randomness, if it has any."""
    if hasattr(agent, "reset"):
        try:
            agent.reset(seed)
        except AGENT_FAULTS as error:
            raise ValueError(f"agent {name or name_of(agent)!r} failed in reset with {located(error)}") from error


def declares(agent: Any, member: str) -> bool:
    """Whether the agent has this member, and does not merely inherit it from something whose `act` it replaces."""
    own, act = _depth(agent, member), _depth(agent, "act")
    if own == act == math.inf:  # a wrapper that passes both on has what the owner of its `act` has
        inner = getattr(agent.act, "__self__", agent)
        return inner is not agent and hasattr(agent, member) and declares(inner, member)
    return own <= act


def _depth(agent: Any, member: str) -> float:
    """How far from the object a member is defined. One that only `__getattr__` finds is the furthest."""
    owners = agent, *type(agent).__mro__
    return next((depth for depth, owner in enumerate(owners) if member in getattr(owner, "__dict__", ())), math.inf)


def is_batched(agent: Any) -> bool:
    return declares(agent, "act_batch")


def is_thread_safe(agent: Any) -> bool:
    """Whether it says that one object may be asked about many matches at once."""
    return declares(agent, "thread_safe") and bool(agent.thread_safe)


def awaited(answer: Any) -> Any:
    """What a call returned, or for an async function, its result.

    All of those run on one event loop, in a thread of its own: async clients stay bound to their first loop, and the
    caller's thread may be running one already, as in a notebook.
    """
    if not inspect.isawaitable(answer):
        return answer
    if threading.current_thread().name == _LOOP_THREAD:
        raise RuntimeError("an async agent cannot wait for another like this: await asyncio.to_thread(other.act, view)")
    with _starting_loop:
        future = asyncio.run_coroutine_threadsafe(_result_or_exit(answer), _event_loop(os.getpid()))
    try:
        result = future.result()
    finally:
        future.cancel()  # after Ctrl-C
    if isinstance(result, SystemExit):
        raise result
    return result


@cache
def _event_loop(_process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves the thread behind."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(MAX_CONCURRENCY))  # or `to_thread` would run only a few calls at once
    threading.Thread(target=loop.run_forever, name=_LOOP_THREAD, daemon=True).start()
    return loop


async def _result_or_exit(answer: Awaitable[Any]) -> Any:
    try:
        return await answer
    except SystemExit as error:  # it would end the loop
        return error


def ask(agent: Agent, view: View, row: int = 0, name: str | None = None, forfeit: bool = False) -> int:
    """The agent's legal action, or an AgentError, in which `row` names the view's game.

    With `forfeit`, an illegal action is no error, and gives FORFEIT.
    """
    try:
        action = awaited(agent.act(view))
    except AGENT_FAULTS as error:
        raise AgentError(name or name_of(agent), f"raised {located(error)}", view, row) from error
    try:
        return view.checked_action(action)
    except checks.IllegalAction as error:
        if forfeit:
            return FORFEIT
        raise AgentError(name or name_of(agent), f"moved illegally ({error})", view, row) from None


def ask_batch(
    agent: Any, views: Views, rows: Array, name: str | None = None, forfeit: bool = False, find_view: bool = True
) -> Array:
    """As `ask`, of a batched agent, for many views in one call. If that fails, `find_view` asks about each alone."""
    masks = views.action_mask()
    try:
        given = awaited(agent.act_batch(views))
        if forfeit and np.shape(given) == (len(views),) and np.asarray(given).dtype.kind in "iu":
            return np.where(np.isin(given, range(FORFEIT)), given, FORFEIT).astype(np.int64)  # the engine sees the rest
        actions = checks.actions(given, len(views))
    except AGENT_FAULTS as error:
        for view, row in zip(views, rows.tolist(), strict=True) if find_view else ():
            ask(agent, view, row, name, forfeit)
        problem = f"failed in act_batch with {located(error)}"
        raise AgentError(name or name_of(agent), problem, views[0], int(rows[0])) from error
    for index in np.flatnonzero(masks[np.arange(len(views)), actions] == 0).tolist():
        problem = f"moved illegally ({views[index].refusal(actions[index])})"
        raise AgentError(name or name_of(agent), problem, views[index], int(rows[index]))
    return actions


def located(error: BaseException) -> str:
    """The error with the agent's line that led to it, since commands show no traceback."""
    ours = Path(__file__).parent
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ours not in Path(frame.filename).parents]
    return f"{error!r} at {frames[-1].filename}:{frames[-1].lineno}" if frames else repr(error)
