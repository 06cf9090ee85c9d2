"""The kinds of checkpoint, and the function that builds an agent of each. A file can only choose among these.

Each builder imports its agent when it is called, so a checkpoint needs torch or onnxruntime only if its kind does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from skyjo_agents.support.imports import extras_explained

if TYPE_CHECKING:  # the package imports this module, and the command line must not wait for numpy
    from skyjo_agents.checkpoint import Checkpoint
    from skyjo_env import Agent


def _value_agent(checkpoint: Checkpoint) -> Agent:
    from skyjo_agents.value.agent import from_checkpoint

    return from_checkpoint(checkpoint)


def _numpy_policy(checkpoint: Checkpoint) -> Agent:
    from skyjo_agents.policy.numpy_agent import NumpyAgent

    return NumpyAgent(checkpoint)


def _table_policy(checkpoint: Checkpoint) -> Agent:
    from skyjo_agents.policy.torch_agent import TableAgent

    return TableAgent(checkpoint)


def _torch_policy(checkpoint: Checkpoint) -> Agent:
    from skyjo_agents.policy.torch_agent import from_checkpoint

    return from_checkpoint(checkpoint)


def _sb3_policy(checkpoint: Checkpoint) -> Agent:
    from skyjo_agents.sb3.policies import from_checkpoint

    return from_checkpoint(checkpoint)


def _onnx_agent(checkpoint: Checkpoint) -> Agent:
    from skyjo_agents.sharing.onnx_agents import from_checkpoint

    return from_checkpoint(checkpoint)


BUILDERS: dict[str, Callable[[Checkpoint], Agent]] = {
    "value": _value_agent,
    "table": _table_policy,
    "ppo": _numpy_policy,
    "sb3": _numpy_policy,
    "user-value": _value_agent,
    "user-policy": _torch_policy,
    "user-sb3": _sb3_policy,
    "onnx-policy": _onnx_agent,
    "onnx-value": _onnx_agent,
}
"""The builder for each kind. `skyjo_agents/__init__.py` adds "user-trainer", whose builder is in a higher layer."""


def build_agent(checkpoint: Checkpoint) -> Agent:
    """Build a new agent from a checkpoint whose kind is in `BUILDERS`."""
    with extras_explained():
        return BUILDERS[checkpoint.kind](checkpoint)
