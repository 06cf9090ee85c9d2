"""Data parallelism within a process: threads that share a model's parameters, and each take part of a batch."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import torch
from torch import nn

from skyjo_agents.training.trainer import worker_threads
from skyjo_env.generators import global_states

Part = TypeVar("Part")
Result = TypeVar("Result")


class Replicas:
    """Each has buffers and attributes of its own, since a model may keep things in itself.

    Threads would draw from a global generator in no fixed order. So a first call of each kind runs on one thread, and
    if the model draws, as with dropout, so do all. The results are the same either way.
    """

    def __init__(self, module: nn.Module, count: int, cores_each: int) -> None:
        torch.set_num_threads(cores_each)
        shared = {id(parameter): parameter for parameter in module.parameters()}
        self._modules = [module]
        with suppress(RuntimeError, TypeError):  # a model that cannot be copied, as under weight_norm, gets one thread
            self._modules += [copy.deepcopy(module, dict(shared)) for _ in range(count - 1)]
        self._threads, self._draws = worker_threads(max(count - 1, 1), cores_each), dict[bool, bool]()

    def __len__(self) -> int:
        return len(self._modules)

    def train(self, training: bool) -> None:
        """Set the mode. All get the first one's buffers, as ranks do."""
        for module in self._modules:
            module.train(training)
            for own, first in zip(module.buffers(), self._modules[0].buffers(), strict=True):
                own.copy_(first)

    def map(self, work: Callable[[nn.Module, Part], Result], parts: Sequence[Part]) -> list[Result]:
        jobs, mode = list(zip(self._modules, parts, strict=True)), self._modules[0].training
        if self._draws.get(mode, True):
            before = None if mode in self._draws else global_states()
            results = [work(*job) for job in jobs]
            self._draws.setdefault(mode, before is not None and global_states() != before)
            return results
        others = [self._threads.submit(work, *job) for job in jobs[1:]]
        return [work(*jobs[0]), *(other.result() for other in others)]
