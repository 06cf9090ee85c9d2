"""What an algorithm provides. The loop in `loop.py` does the rest: budget, logs, saving and resuming."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import torch

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import blamed_on
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State
from skyjo_env.engine.state import Array


@dataclass(frozen=True)
class Iteration:
    steps: int
    """The steps that this process took: at least one."""
    metrics: dict[str, float]
    """Figures to log. Leave out one that has no value yet: NaN or infinity means that training diverged."""


def round_figures(scored: Array) -> dict[str, float]:
    """The figures to log for these scored tables: none, if there are none."""
    if not len(scored):
        return {}
    players = scored["rules"]["num_players"]
    return {
        "round_score": (scored["scores"].sum(axis=1) / players).mean(),
        "turns_per_round": (scored["turns"] / players).mean(),
    }


def worker_threads(count: int, cores_each: int = 1) -> ThreadPoolExecutor:
    """Each keeps torch to its cores: a new thread would otherwise take them all for a matrix product."""
    return ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(cores_each,))


def backward(module: torch.nn.Module, loss: torch.Tensor, group: ProcessGroup) -> None:
    """Leave the gradients of the loss in the module, averaged over the ranks."""
    module.zero_grad()
    with blamed_on(type(module).__name__, module.forward):
        loss.backward()
    group.average_gradients(module.parameters())


class Trainer(Protocol):
    module: torch.nn.Module
    """What is being learnt. After each iteration, every rank gets rank 0's."""

    def __init__(self, settings: Settings, group: ProcessGroup, resources: Resources) -> None:
        """Build the networks and the games.

        The global generators are seeded now, and before each iteration. Seed
        all else from `group.seed`. This is called twice: a first trainer does one iteration and is thrown away, so
        that compiling does not count against the budget. `settings.resume` says that `restore` will follow.
        """

    def iterate(self, spent: float) -> Iteration:
        """Play and learn for a second or two at most. `spent` is the budget's used fraction, for schedules."""

    def checkpoint(self) -> Checkpoint:
        """The agent as it is now. The loop fills in its steps and seconds."""

    def state(self) -> State:
        """All that decides the iterations to come: weights, optimiser, generators and games."""

    def restore(self, state: State) -> None:
        """Put a new trainer into a saved state. The workers and the device may have changed."""
