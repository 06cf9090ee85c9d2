"""From a name to an agent."""

import dataclasses
import inspect
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from skyjo_agents import runs
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.files import user_path
from skyjo_agents.imports import import_object
from skyjo_agents.user_code import blamed_on, import_users, source_of
from skyjo_agents.validation import did_you_mean
from skyjo_env.agent import Agent, checked_agent
from skyjo_env.bots import BOT_NAMES, Bot

# A checkpoint's kind, and the function that builds its agent. A file can only choose among these.
KINDS = {
    "value": "skyjo_agents.value.agent:from_checkpoint",
    "ppo": "skyjo_agents.networks.ppo_agent:from_checkpoint",
    "sb3": "skyjo_agents.networks.sb3_policy:from_checkpoint",
}
CHAMPIONS = {"champion": False, "champion-search": True}  # whether each searches

AgentLike: TypeAlias = str | os.PathLike[str] | Checkpoint | Agent
"""All that `load` takes."""

_PYTHON_ADDRESS = re.compile(r"[\w.]+:[\w.]+")  # a Windows path has a slash after its colon
_SCRIPT = re.compile(r"(?P<file>.+\.py)(:(?P<agent>[\w.]+))?")


def load(name: AgentLike) -> Agent:
    """The agent that `name` stands for. An agent is returned as it is.

    A name is a bot's, "champion", "champion-search", a run's folder (its latest checkpoint), a checkpoint, or
    "my_module:my_agent". Built-in names come first: write "./greedy" for a folder of that name.
    """
    if isinstance(name, Checkpoint):
        return from_checkpoint(name)
    if not isinstance(name, str | os.PathLike):
        return checked_agent(name)
    if isinstance(name, str) and name in BOT_NAMES:
        return Bot(name)
    if isinstance(name, str) and name in CHAMPIONS:
        champion: Agent = import_object("skyjo_agents.value.champion:load_champion")(search=CHAMPIONS[name])
        return champion
    text = os.fspath(name)
    if is_path(name):
        return from_checkpoint(read_checkpoint(text))
    _refuse_script(text)
    if names_code(text):
        return _from_python(text)
    raise ValueError(
        f"unknown agent {text!r}: it is no run's folder, checkpoint, my_module:my_agent or built-in name; "
        + did_you_mean(text, [*BOT_NAMES, *CHAMPIONS])
    )


def is_path(name: str | os.PathLike[str]) -> bool:
    """Whether `load` would read this from a checkpoint or a run's folder."""
    if name in ("", *BOT_NAMES, *CHAMPIONS):
        return False
    return os.path.exists(user_path(name))  # noqa: PTH110 (pathlib's raises on a name that is too long)


def listed(agents: AgentLike | Iterable[AgentLike]) -> list[AgentLike]:
    """For arguments that take one agent or several."""
    if isinstance(agents, str | Agent) or not isinstance(agents, Iterable):  # torch's Sequential is iterable
        return [agents]
    return list(agents)


def names_code(name: str) -> bool:
    """Whether loading this agent would import a module. Such a name must come from the user, never from a file."""
    return bool(_PYTHON_ADDRESS.fullmatch(name))


def read_checkpoint(name: str | os.PathLike[str]) -> Checkpoint:
    """A checkpoint file, or the latest in a run's folder, named as the caller named it."""
    _refuse_script(os.fspath(name))
    path = user_path(name)
    checkpoint = Checkpoint.load(runs.latest_checkpoint(path) if path.is_dir() else path)
    return dataclasses.replace(checkpoint, name=os.fspath(name))


def from_checkpoint(checkpoint: Checkpoint) -> Agent:
    if checkpoint.kind not in KINDS:
        raise ValueError(
            f"{checkpoint.name} holds an agent of kind {checkpoint.kind[:40]!r}; this release knows {', '.join(KINDS)}"
        )
    agent: Agent = import_object(KINDS[checkpoint.kind])(checkpoint)
    return agent


def _refuse_script(name: str) -> None:
    if (found := _SCRIPT.fullmatch(name)) and is_path(found["file"]) and user_path(found["file"]).is_file():
        address = f"{Path(found['file']).stem}:{found['agent'] or 'my_agent'}"
        raise ValueError(f"an agent in Python is named by its module, not its file: in that folder, write {address}")


def _from_python(address: str) -> Agent:
    """An agent, or a class or function that makes one without arguments."""
    found = import_users(address, "agent")
    if inspect.isclass(found) or (callable(found) and not hasattr(found, "act")):
        with blamed_on(address, "agent"):
            found = found()
    return checked_agent(found, f"{address} in {source_of(address)}")
