"""The `Agent` protocol, and the functions that check an agent and ask it for its moves."""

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

# The exceptions that count as an agent's failure. SystemExit is one, or an agent that calls `sys.exit` would end a
# command as if it had succeeded.
AGENT_FAULTS = Exception, SystemExit
MAX_CONCURRENCY = 256
_LOOP_THREAD = "skyjo-agents"
_starting_loop = threading.Lock()


@runtime_checkable
class Agent(Protocol):
    """The protocol of an agent, which is any object with a method `act(view)`. It need not inherit from this class.

    An object with only `act` plays one seat of one match at a time, so it may remember things in its attributes. An
    agent may also have any of these members:

    - `act_batch(views)` takes a `Views` and returns an action for each view. One object then plays many matches at
      once, and tells them apart by `views.key`.
    - `reset(seed)` seeds the agent's own randomness, so that results repeat. It is called before each match, or for an
      agent with `act_batch`, at the start of a seeded run.
    - `check_rules(rules)` raises ValueError for rules that the agent cannot play.
    - `thread_safe = True` declares that the agent remembers nothing, so that one object may serve many seats, matches
      and threads at once.
    - `version` identifies the agent when stored results are resumed. Without one, an agent is recognised by whether it
      repeats its stored moves.
    - `name` is shown in results and errors. By default, it is the name of the class.

    A subclass or wrapper that overrides `act` does not inherit `act_batch`, `thread_safe` or `version`.

    Example:
        >>> from skyjo_env import Agent, Game
        >>> class FirstLegal:
        ...     def act(self, view):
        ...         return view.legal_actions[0]
        >>> isinstance(FirstLegal(), Agent)
        True
        >>> FirstLegal().act(Game(seed=0).view(0))
        12
    """

    def act(self, view: View) -> Any:
        """Choose an action. The method may be `async`.

        Args:
            view: What the player to move knows.

        Returns:
            One of `view.legal_actions`.
        """


class AgentError(ValueError):
    """Raised when an agent chooses an illegal action or raises an exception, which is then the `__cause__`.

    Attributes:
        name: The agent's name.
        problem: What the agent did, in words.
        view: The view that the agent was given.
        row: The index of that view's game, among the games that were being played together.
    """

    def __init__(self, name: str, problem: str, view: View, row: int) -> None:
        super().__init__(name, problem, view, row)
        self.name = name
        self.problem = problem
        self.view = view
        self.row = row

    def __str__(self) -> str:
        return f"agent {self.name!r} {self.problem}, in {self.view!r}"


def name_of(agent: object) -> str:
    """Return the agent's `name`, or the name of its class if it has none."""
    return str(getattr(agent, "name", type(agent).__name__))


def checked_agent(agent: Any, name: str | None = None) -> Agent:
    """Return the agent, or a new instance if it is a class, and raise ValueError if it has no `act`.

    If `name` is given, errors use it in place of the agent's own name.
    """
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
    """Raise ValueError if the object has no `act`, or if its `check_rules` refuses these rules."""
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
    """Call the agent's `reset(seed)` if it has one, and report any failure as a ValueError."""
    if hasattr(agent, "reset"):
        try:
            agent.reset(seed)
        except AGENT_FAULTS as error:
            raise ValueError(f"agent {name or name_of(agent)!r} failed in reset with {located(error)}") from error


def declares(agent: Any, member: str) -> bool:
    """Return whether the agent has an optional member, such as `act_batch`, that is safe to use with its `act`.

    A member does not count if it comes from a base class or a wrapped agent whose `act` has been overridden, since
    using the member would bypass the override.
    """
    own, act = _depth(agent, member), _depth(agent, "act")
    if own == act == math.inf:  # a wrapper forwards both, so ask the wrapped agent
        inner = getattr(agent.act, "__self__", agent)
        return inner is not agent and hasattr(agent, member) and declares(inner, member)
    return own <= act


def _depth(agent: Any, member: str) -> float:
    """Return where a member is defined: 0 on the object, 1 on its class, and so on up the base classes.

    A member that is missing, or that only `__getattr__` finds, has an infinite depth.
    """
    owners = agent, *type(agent).__mro__
    return next((depth for depth, owner in enumerate(owners) if member in getattr(owner, "__dict__", ())), math.inf)


def is_batched(agent: Any) -> bool:
    """Return whether the agent has an `act_batch` that may be called in place of its `act`."""
    return declares(agent, "act_batch")


def is_thread_safe(agent: Any) -> bool:
    """Return whether the agent declares that one object may be asked about many matches at once."""
    return declares(agent, "thread_safe") and bool(agent.thread_safe)


def awaited(answer: Any) -> Any:
    """Return `answer`, or if it is awaitable, wait for it and return its result.

    All awaitables run on one event loop, in a background thread. Async clients stay bound to the first loop that they
    use, and the caller's thread may already be running a loop, as in a notebook.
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
        future.cancel()  # stops the coroutine if Ctrl-C interrupted the wait
    if isinstance(result, SystemExit):
        raise result
    return result


@cache
def _event_loop(_process: int) -> asyncio.AbstractEventLoop:
    """Return this process's background event loop, which is started on the first call.

    The cache is keyed by the process id, since a forked child does not inherit the loop's thread.
    """
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(MAX_CONCURRENCY))  # or `to_thread` would run only a few calls at once
    threading.Thread(target=loop.run_forever, name=_LOOP_THREAD, daemon=True).start()
    return loop


async def _result_or_exit(answer: Awaitable[Any]) -> Any:
    try:
        return await answer
    except SystemExit as error:  # returned as a value, since raising it would stop the event loop
        return error


def ask(agent: Agent, view: View, row: int = 0, name: str | None = None, forfeit: bool = False) -> int:
    """Ask an agent for its action in one view, and check that the action is legal.

    Args:
        agent: The agent to ask.
        view: What the player to move knows.
        row: The index of the view's game, for the error.
        name: The agent's name in the error. By default, its own.
        forfeit: If True, return FORFEIT for an illegal action, and raise no error.

    Raises:
        AgentError: If the agent raises an exception, or moves illegally without `forfeit`.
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
    """Ask an agent for its actions in many views with one call of `act_batch`, and check them as `ask` does.

    If the call fails and `find_view` is True, the agent is asked about each view alone, so that the error can name the
    view that caused the failure.
    """
    masks = views.action_mask()
    try:
        given = awaited(agent.act_batch(views))
        if forfeit and np.shape(given) == (len(views),) and np.asarray(given).dtype.kind in "iu":
            # An action outside 0 to 25 becomes FORFEIT here. The engine itself forfeits any other illegal action.
            return np.where(np.isin(given, range(FORFEIT)), given, FORFEIT).astype(np.int64)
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
    """Describe an exception with the file and line of the agent's code that raised it.

    Commands show no traceback, so this is the user's only pointer to the fault.
    """
    ours = Path(__file__).parent
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ours not in Path(frame.filename).parents]
    return f"{error!r} at {frames[-1].filename}:{frames[-1].lineno}" if frames else repr(error)
