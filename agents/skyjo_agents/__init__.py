"""Everything that learns, searches, measures or plays Skyjo.

Start with `train`, `evaluate` and `load`. The game and its environments are in `skyjo_env`.

Names are imported on first use, so that the command line starts at once and torch is needed only to train.
"""

import importlib.metadata as _metadata
import importlib.util as _util
import sys as _sys

import lazy_loader as _lazy_loader

from skyjo_agents import kinds as _kinds
from skyjo_agents.support import imports as _imports

__version__ = _metadata.version("skyjo-rl")

# __init__.pyi lists the public names. No submodule may have a function's name: importing it would replace the function.
_import_name, _, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "sb3"]


def __getattr__(name):
    with _imports.extras_explained():
        return _import_name(name)


def __dir__():
    """List the public names. `help` imports all that is listed, so leave out those whose extra is not installed."""
    return ["__version__", *filter(_is_installed, _names)]


def _is_installed(name):
    if all(map(_util.find_spec, ["torch", "sb3_contrib", "onnx", "onnxruntime", "onnxscript"])):
        return True  # without the seconds that importing torch takes
    try:
        __getattr__(name)
    except _imports.MissingExtra:
        return False
    return True


def _users_trainer_agent(checkpoint):
    from skyjo_agents.training.twin import from_checkpoint

    return from_checkpoint(checkpoint)


# Trainers load agents, so `training` lies above `loading`. But a checkpoint of a user's trainer plays only by building
# that trainer again. This module is above both layers, so it is the one to give that builder to the loader.
_kinds.BUILDERS["user-trainer"] = _users_trainer_agent

# Stable-Baselines3 pickles a model's optimiser by its module's name, and zips saved with release 0.5.0 have this one.
_sys.modules["skyjo_agents.support.soap"] = _sys.modules[__name__]
