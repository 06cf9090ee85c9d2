"""The processes that train one run together: a single one, or all that `torchrun` started."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import cast

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from skyjo_agents.support.process import available_cores
from skyjo_agents.training.array_module import ArrayModule

PATIENCE = timedelta(minutes=5)  # the timeout for a silent peer; a closed connection is noticed at once
_STILL_THERE = -1  # a heartbeat, sent in place of a message's length
_LOST = re.compile("connection|socket|timed? ?out|broken pipe", re.IGNORECASE)  # the back ends' errors have no types


class ProcessGroup:
    """This process's rank, and its communication with the other processes. With one process, nothing is sent."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank = rank
        self.size = size
        self.is_rank_zero = rank == 0  # it alone reads and writes the run's folder
        self.communication_seconds = 0.0
        self._shares_gradients = False

    def seed_for(self, seed: int) -> int:
        """Derive this process's seed from the run's seed, so that each process plays different games."""
        return int(np.random.default_rng([self.rank, seed]).integers(2**62))

    def workers_for(self, workers: int | None) -> int:
        """Return how many cores this process may use. The default is an even share of the host's cores."""
        return workers or max(1, available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))

    def device_for(self, name: str) -> torch.device:
        """Return this process's torch device. Plain "cuda" means the GPU with the process's local rank."""
        if (device := torch.device(name)).type != "cuda":
            return device
        index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
        if index >= (found := torch.cuda.device_count()):
            raise ValueError(f"device {name} is not available: torch finds {found} CUDA devices")
        torch.cuda.set_device(index)
        return torch.device("cuda", index)

    def average_gradients(self, parameters: Iterable[torch.Tensor]) -> None:
        """Average the gradients over all processes. Call it between `backward` and `step`, equally often in each."""
        if self.size == 1:
            return
        self._shares_gradients = True
        learning = [parameter for parameter in parameters if parameter.requires_grad]
        for parameter in learning:  # another rank's samples may have used it
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        self._exchange([cast(torch.Tensor, parameter.grad) for parameter in learning], self._average)

    def synchronize(self, module: torch.nn.Module) -> None:
        """Copy rank 0's weights and buffers to every rank. They go as bytes, since the back ends lack some dtypes."""
        if self.size > 1:
            state = module.state_dict()
            self._exchange(list(state.values()), lambda flat: dist.broadcast(flat.view(torch.uint8), 0))
            if isinstance(module, ArrayModule):  # whose state is a copy
                module.load_state_dict(state)

    def merge_weights(self, module: torch.nn.Module) -> None:
        """Make all ranks' weights equal after an iteration, by averaging them unless the gradients were averaged.

        Rank 0's weights are then copied in either case: hosts round differently, and an optimiser can amplify that.
        """
        if self.size > 1 and isinstance(module, ArrayModule):
            state = module.state_dict()
            self._exchange([each for each in state.values() if each.is_floating_point()], self._average)
            module.load_state_dict(state)
        elif self.size > 1 and not self._shares_gradients:
            self._exchange([each.data for each in module.parameters() if each.requires_grad], self._average)
        self.synchronize(module)

    def _average(self, flat: torch.Tensor) -> None:
        dist.all_reduce(flat.div_(self.size))

    def _exchange(self, tensors: list[torch.Tensor], collective: Callable[[torch.Tensor], object]) -> None:
        """Run a collective operation on the tensors in place, with one message for each dtype."""
        for kind in dict.fromkeys(tensor.dtype for tensor in tensors):
            alike = [tensor for tensor in tensors if tensor.dtype == kind]
            flat = torch.cat([tensor.reshape(-1) for tensor in alike])
            with self._communicating():
                collective(flat)
            for tensor, part in zip(alike, flat.split([tensor.numel() for tensor in alike]), strict=True):
                tensor.copy_(part.view_as(tensor))

    # torch's own exchanges of objects would unpickle what comes over the network; these pass plain bytes.

    def gather(self, message: bytes) -> list[bytes]:
        """Send every rank's message to rank 0. Rank 0 returns them in order of rank, and the others return []."""
        if self.is_rank_zero:
            return [message, *(self._receive(rank) for rank in range(1, self.size))]
        self._send(message, 0)
        return []

    def scatter(self, messages: Sequence[bytes]) -> bytes:
        """Send `messages[rank]` from rank 0 to each rank, and return this rank's message."""
        if not self.is_rank_zero:
            return self._receive(0)
        for rank in range(1, self.size):
            self._send(messages[rank], rank)
        return messages[0]

    def broadcast(self, message: bytes) -> bytes:
        """Return rank 0's message on every rank."""
        return self.scatter([message] * self.size)

    @contextmanager
    def keeping_alive(self) -> Iterator[None]:
        """Send heartbeats from rank 0 during the block, so that the waiting ranks do not time out."""
        done = threading.Event()

        def signal_life() -> None:
            while not done.wait(PATIENCE.total_seconds() / 5):
                for rank in range(1, self.size):
                    with suppress(RuntimeError):  # the next real message will report the lost connection
                        dist.send(torch.tensor([_STILL_THERE]), rank)

        if self.size == 1 or not self.is_rank_zero:
            yield
            return
        (thread := threading.Thread(target=signal_life)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _send(self, message: bytes, rank: int) -> None:
        with self._communicating():
            dist.send(torch.tensor([len(message)]), rank)
            if message:
                dist.send(torch.frombuffer(bytearray(message), dtype=torch.uint8), rank)

    def _receive(self, rank: int) -> bytes:
        length = torch.tensor([_STILL_THERE])
        with self._communicating():
            while length == _STILL_THERE:
                dist.recv(length, rank)
            message = torch.empty(int(length), dtype=torch.uint8)
            if len(message):
                dist.recv(message, rank)
        return message.numpy().tobytes()

    @contextmanager
    def _communicating(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        except RuntimeError as error:
            if _LOST.search(str(error)):
                raise ConnectionError(f"process {self.rank} lost touch with another training process") from error
            raise ValueError(f"process {self.rank} cannot exchange with the others: {error}") from error
        self.communication_seconds += time.perf_counter() - started


@contextmanager
def join_group() -> Iterator[ProcessGroup]:
    """Connect to the other processes, if `torchrun` started any, and yield the group."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield ProcessGroup()
        return
    store, rank, size = next(rendezvous("env://", timeout=PATIENCE))
    # torchrun's store outlives a restart and a script's earlier runs, whose addresses the new group must not read.
    earlier_groups = (store.add("skyjo/joined", 1) - 1) // size
    store = dist.PrefixStore(f"skyjo/{earlier_groups}", store)  # type: ignore[attr-defined]
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, timeout=PATIENCE, store=store, rank=rank, world_size=size)
    try:
        yield ProcessGroup(rank, size)
    finally:
        dist.destroy_process_group()
