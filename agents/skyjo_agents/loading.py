"""`load`, which turns a name, a path or a checkpoint into an agent."""

import dataclasses
import inspect
import os
import re
import weakref
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from skyjo_agents import kinds, runs
from skyjo_agents.checkpoint import Checkpoint, is_trainer
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.support.files import user_path
from skyjo_agents.support.imports import blamed_on, extras_explained, import_users, source_of
from skyjo_agents.support.validation import did_you_mean
from skyjo_agents.text_agent import CHAT, chat
from skyjo_agents.value.champion import VERSIONS, is_champion, load_champion
from skyjo_env import Rules, View
from skyjo_env.agent import Agent, checked_agent
from skyjo_env.bots import BOT_NAMES, Bot
from skyjo_env.generators import torch_types

PERFECT = "perfect"
CHAMPIONS = "champion", "champion-search", *(f"champion-{version}" for version in VERSIONS)

AgentLike: TypeAlias = str | os.PathLike[str] | Checkpoint | Agent | type
"""All that `load` takes."""

_CODE = r"(?!\d)[\w.]+:(?!\d)[\w.]+"  # a Windows path has a slash after its colon
_PYTHON_ADDRESS = re.compile(rf"({_CODE}(?:\+{_CODE})?)(?:@(.+))?", re.DOTALL)
_SCRIPT = re.compile(r"(?P<file>.+\.py)(:(?P<agent>[\w.]+))?")
_loaded: dict[int, tuple[Checkpoint, list[object]]] = {}  # by the id of each living agent that a checkpoint gave


class ChangedCode(ValueError):
    """Raised when a user's model or trainer code no longer gives the outputs or moves that its checkpoint recorded."""


def load(name: AgentLike, model: Any = None) -> Agent:
    """Return the agent that a name, a path or a checkpoint stands for.

    Args:
        name: One of the following. Built-in names come first, so write "./greedy" for a folder of that name.

            - A bot's name, "perfect", or a champion such as "champion", "champion-search" or "champion-v1-search-500".
            - A run's folder, which stands for its latest checkpoint; a checkpoint's file; or an ONNX file.
            - "my_module:my_agent": an agent, or a class or function that makes one.
            - "my_module:Net@PATH": your model or trainer with the weights at PATH. If the run had both, write
              "my_module:Trainer+my_module:Net@PATH". Anything else before the @ is called with the path.
            - "chat:MODEL": a language model.
            - A `Checkpoint`; an agent, which is returned as it is; or an agent's class, which is built.
        model: The class of your model or trainer, or the pair `(Trainer, Net)`, if `name` is a path or a `Checkpoint`
            that needs your code.

    Returns:
        An agent: an object with `act(view)`.

    Raises:
        ValueError: If the name is unknown, the file is damaged, or your code is missing or has changed since training.

    Example:
        >>> from skyjo_env import Game, Rules
        >>> game = Game(Rules(), seed=0)
        >>> view = game.view(game.player)
        >>> load("greedy").act(view) in view.legal_actions
        True
    """
    if isinstance(name, Checkpoint):
        return from_checkpoint(name.with_model(model))
    if model is not None and isinstance(name, str | os.PathLike):
        return from_checkpoint(read_checkpoint(name).with_model(model))
    if not isinstance(name, str | os.PathLike):
        return checked_agent(name)
    if (name := respelled(name)) in BOT_NAMES:
        return Bot(str(name))
    if is_champion(name):
        return load_champion(name)
    if name == PERFECT:
        from skyjo_agents.value.perfect import PerfectAgent  # imported only when it is needed

        return checked_agent(PerfectAgent)
    if is_chat(name):
        return chat(str(name)[len(CHAT) :])
    text = os.fspath(name)
    if checkpoint := checkpoint_named(name):
        return from_checkpoint(checkpoint)
    _refuse_script(text)
    if names_code(text):
        return _from_python(text)
    raise ValueError(
        f"unknown agent {text!r}: it is no run's folder, checkpoint, my_module:my_agent or built-in name; "
        + did_you_mean(text, [*BOT_NAMES, *CHAMPIONS, PERFECT])
    )


def is_built_in(name: object) -> bool:
    """Return whether this is the name of a bot, of a champion, or of the perfect agent."""
    return name in (*BOT_NAMES, PERFECT) or is_champion(name)


def default_judge(game: Rules | View) -> str:
    """Return the name of the agent whose values are used by default to judge moves.

    That is the optimal agent "perfect" if the exact solver covers these rules or this view's match, and otherwise the
    pretrained agent "champion".
    """
    from skyjo_agents.value.perfect import is_solved

    return PERFECT if is_solved(game) else "champion"


def respelled(name: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Return a built-in agent's name in lower case. Any other name, and an existing path, is returned unchanged."""
    built_in = isinstance(name, str) and is_built_in(name.lower())
    return str(name).lower() if built_in and not is_path(name) else name


def is_chat(name: str | os.PathLike[str]) -> bool:
    """Return whether this is a language model's name, "chat:MODEL"."""
    return isinstance(name, str) and name.lower().startswith(CHAT)


def is_path(name: str | os.PathLike[str]) -> bool:
    """Return whether `load` would read this name as a file or a run's folder."""
    if name == "" or is_built_in(name) or is_chat(name):
        return False
    return os.path.exists(user_path(name))  # noqa: PTH110 (pathlib's raises on a name that is too long)


def listed(agents: AgentLike | Iterable[AgentLike]) -> list[AgentLike]:
    """Return one agent or several as a list."""
    if isinstance(agents, str | Agent) or not isinstance(agents, Iterable):  # torch's Sequential is iterable
        return [agents]
    return list(agents)


def names_code(name: str) -> bool:
    """Return whether loading this name would import a module or call a server.

    Such a name is accepted only from the user, and never from a saved file.
    """
    return is_chat(name) or bool(_PYTHON_ADDRESS.fullmatch(name))


def split_address(name: str | os.PathLike[str]) -> tuple[str, str] | None:
    """Split "my_module:Name@PATH" into the code and the path. Return None for any other name."""
    found = None if is_path(name) or is_chat(name) else _PYTHON_ADDRESS.fullmatch(os.fspath(name))
    return (found[1], found[2]) if found and found[2] else None


def checkpoint_named(name: str | os.PathLike[str]) -> Checkpoint | None:
    """Read the checkpoint that a name refers to, or return None if the name is no checkpoint's.

    For a name such as "my_module:Net@PATH", the user's class is imported and attached to the checkpoint.
    """
    if not (parts := split_address(name)):
        return read_checkpoint(name) if is_path(name) else None
    found = import_code(parts[0])
    if not (isinstance(found, tuple) or is_trainer(found) or _is_module_class(found) or _is_model_factory(found)):
        return None
    try:
        checkpoint = read_checkpoint(parts[1])
    except (OSError, ValueError):
        if hasattr(found, "act"):  # an agent, with a file of its own
            return None
        raise
    return dataclasses.replace(checkpoint.with_model(found), name=os.fspath(name))


def import_code(address: str) -> Any:
    """Import the user's code in a name such as "my_module:Net@PATH", given the part before the @.

    The result is one object, or the pair of a trainer and its model if a + joins two names.
    """
    found = tuple(import_users(part, "agent") for part in address.split("+"))
    return found if len(found) > 1 else found[0]


def _is_module_class(found: Any) -> bool:
    return inspect.isclass(found) and issubclass(found, torch_types("Module"))


def _is_model_factory(found: Any) -> bool:
    return inspect.isfunction(found) and {"rules", "inputs"} <= inspect.signature(found).parameters.keys()


def read_checkpoint(name: str | os.PathLike[str]) -> Checkpoint:
    """Read a checkpoint, an ONNX file, or a run's latest checkpoint. The result keeps `name` as its name."""
    _refuse_script(os.fspath(name))
    path = user_path(name)
    path = runs.latest_checkpoint(path) if path.is_dir() else path
    if is_onnx(path):
        with extras_explained():
            from skyjo_agents.sharing import onnx_file
        checkpoint = onnx_file.read(path)
    else:
        checkpoint = Checkpoint.load(path)
    return dataclasses.replace(checkpoint, name=os.fspath(name))


def is_onnx(path: Path) -> bool:
    """Return whether a path has the suffix of an ONNX file."""
    return path.suffix.lower() == ".onnx"


def from_checkpoint(checkpoint: Checkpoint) -> Agent:
    """Build a checkpoint's agent, after checking that any code of the user's still plays as it did."""
    if checkpoint.kind not in kinds.BUILDERS:
        known = ", ".join(kinds.BUILDERS)
        raise ValueError(
            f"{checkpoint.name} holds an agent of kind {checkpoint.kind[:40]!r}; this release knows {known}"
        )
    has_both = isinstance(checkpoint.model, tuple)
    if checkpoint.needs_model and (checkpoint.model is None or has_both != ("+" in checkpoint.address(""))):
        address = checkpoint.address((split_address(checkpoint.name) or [checkpoint.name])[-1])
        raise ValueError(f"{checkpoint.name} needs code of yours, and a file may not choose code: name it as {address}")
    if checkpoint.probe:  # a separate agent is probed, since an agent may remember the positions
        check_probe(kinds.build_agent(checkpoint), checkpoint)
    agent = kinds.build_agent(checkpoint)
    with suppress(TypeError):  # an object with slots may allow no weak reference
        weakref.finalize(agent, _loaded.pop, id(agent), None)
        _loaded[id(agent)] = checkpoint, _changeable_parts(agent)
    return agent


def loaded_from(agent: Agent) -> Checkpoint | None:
    """Return the checkpoint that this very object was loaded from, unless it has been changed or trained on since."""
    checkpoint, parts = _loaded.get(id(agent), (None, None))
    return checkpoint if checkpoint and parts == _changeable_parts(agent) else None


def _changeable_parts(agent: Agent) -> list[object]:
    """Return a fingerprint of what a caller could change in a loaded agent: its methods, network and weights."""
    attributes = getattr(agent, "__dict__", {})
    parts: list[object] = [id(attributes.get(name)) for name in ("act", "act_batch", "network")]
    module: Any = attributes.get("module")
    if isinstance(agent, PolicyAgent) and _is_module_class(type(module)):
        from skyjo_agents.models import as_array

        tensors: list[Any] = [each for each in module.state_dict().values() if isinstance(each, torch_types("Tensor"))]
        parts += [module.training, *(zlib.crc32(as_array(tensor).tobytes()) for tensor in tensors)]
    return parts


def check_probe(agent: Agent, checkpoint: Checkpoint) -> None:
    """Raise ChangedCode unless the agent repeats the outputs or moves that the checkpoint saved for a fixed match."""
    if checkpoint.probe is None:
        return
    from skyjo_agents.probes import answers_alike

    if not answers_alike(agent, checkpoint.probe):
        trained_with = checkpoint.address("").rstrip("@")
        cause = f"the code is not the {trained_with} that it was trained with" if trained_with else "it is damaged"
        raise ChangedCode(
            f"{checkpoint.name} answers otherwise than when it was saved: {cause}, or has been changed since"
        )


def _refuse_script(name: str) -> None:
    if (found := _SCRIPT.fullmatch(name)) and is_path(found["file"]) and user_path(found["file"]).is_file():
        address = f"{Path(found['file']).stem}:{found['agent'] or 'my_agent'}"
        raise ValueError(f"an agent in Python is named by its module, not its file: in that folder, write {address}")


def _from_python(name: str) -> Agent:
    """Import an agent. A class or a function is called to make one, with the path after an @ if there is one."""
    address, *path = split_address(name) or [name]
    found = import_users(address, "agent")
    if is_trainer(found) or (_is_module_class(found) and not hasattr(found, "act")):
        kind = "trainer" if is_trainer(found) else "model"
        raise ValueError(f"{address} is a {kind}, not an agent: name its trained weights too, as {address}@runs/mine")
    if path or inspect.isclass(found) or (callable(found) and not hasattr(found, "act")):
        with blamed_on(address, "agent"):
            found = found(*map(os.path.expanduser, path))
    return checked_agent(found, f"{name} in {source_of(address)}")
