"""Stable-Baselines3 (SB3): a fast `VecEnv`, a policy, and functions that turn a trained model into an agent."""

from skyjo_agents.support.imports import import_object

import_object("sb3_contrib")  # if the `train` extra is missing, this says what to install

from skyjo_agents.sb3.convert import UnsupportedPolicy, save_checkpoint, to_agent, to_checkpoint  # noqa: E402
from skyjo_agents.sb3.policies import SymmetricPolicy, TablePolicy  # noqa: E402
from skyjo_agents.sb3.vec_env import SkyjoVecEnv  # noqa: E402

__all__ = [
    "SkyjoVecEnv",
    "SymmetricPolicy",
    "TablePolicy",
    "UnsupportedPolicy",
    "save_checkpoint",
    "to_agent",
    "to_checkpoint",
]
