"""Settings are plain values, which a run stores. Here a caller's classes and agents are given names to stand in."""

import functools
import os
from pathlib import Path
from typing import Any

from skyjo_agents.training.settings import OBJECT_PREFIX, TRAINERS, Given
from skyjo_env import Pool
from skyjo_env.agent import name_of
from skyjo_env.bots import is_plain_bot


def set_objects_aside(given: Given) -> tuple[Given, dict[str, Any]]:
    """The same settings with names only, and the object for each new name."""
    given, objects = {name: dict(value) if isinstance(value, dict) else value for name, value in given.items()}, {}
    if isinstance(sb3 := given.get("sb3"), dict) and isinstance(sb3.get("policy_kwargs"), dict):
        sb3["policy_kwargs"] = {name: _torch_name(value) for name, value in sb3["policy_kwargs"].items()}
    if isinstance(given.get("model"), functools.partial):
        raise ValueError("a partial has no name to load it by: give its class as model, and its keywords as model_args")
    if callable(model := given.get("model")):
        given["model"] = address_of(model)
        objects[given["model"]] = model
    for own in (given[algo] for algo in TRAINERS if isinstance(given.get(algo), dict)):
        if isinstance(pool := own.get("opponent"), Pool):
            own["opponent"], own["opponent_weights"] = pool.members, pool.weights
        if own.get("opponent") is not None:
            own["opponent"] = _named(own["opponent"], objects)
    if "eval_against" in given:
        given["eval_against"] = _named(given["eval_against"], objects)
    return given, objects


def address_of(model: Any) -> str:
    """What to type for it: a script's class goes by the script's name."""
    module, name = getattr(model, "__module__", "my_module"), getattr(model, "__qualname__", "MyModel")
    if module == "__main__" or not module.replace(".", "").isidentifier():
        code = getattr(getattr(model, "forward", model), "__code__", None)
        module = stem if code and (stem := Path(code.co_filename).stem).isidentifier() else "__main__"
    return f"{module}:{name.rpartition('<locals>.')[2].strip('<>')}"


def _torch_name(value: Any) -> Any:
    return value.__name__ if isinstance(value, type) and value.__module__.startswith("torch.") else value


def _named(agents: Any, objects: dict[str, Any]) -> Any:
    if isinstance(agents, list | tuple):
        return [_named(agent, objects) for agent in agents]
    if isinstance(agents, str | os.PathLike):
        return os.fspath(agents)
    if is_plain_bot(agents):
        return agents.name
    if not (hasattr(agents, "act") or hasattr(agents, "tensors")):
        return agents  # for the settings to refuse
    name = OBJECT_PREFIX + name_of(agents)
    while objects.setdefault(name, agents) is not agents:
        name += "′"
    return name
