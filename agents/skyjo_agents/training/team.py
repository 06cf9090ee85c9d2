"""The processes that train one run together: a single one, or all that `torchrun` started."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist

from skyjo_agents.cores import available_cores
from skyjo_agents.training.settings import Settings

PATIENCE = timedelta(minutes=5)  # for a silent peer; one whose connection closes is noticed at once


class Team:
    """This process's place in the team. Alone, every exchange returns at once."""

    workers: int
    """The cores that this process may play on."""
    device: torch.device
    seed: int
    """A seed of this process's own, so that each plays other games."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank = rank
        self.size = size
        self.leads = rank == 0  # the leader alone reads and writes the run's folder
        self.communication_seconds = 0.0

    def configure(self, settings: Settings) -> None:
        neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self.workers = settings.workers or max(1, available_cores() // neighbours)
        self.seed = int(np.random.default_rng([self.rank, settings.seed]).integers(2**62))
        self.device = torch.device(settings.device)
        if self.device.type == "cuda":
            index = int(os.environ.get("LOCAL_RANK", 0)) if self.device.index is None else self.device.index
            if index >= torch.cuda.device_count():
                found = torch.cuda.device_count()
                raise ValueError(f"device {settings.device} is not available: torch finds {found} CUDA devices")
            self.device = torch.device("cuda", index)

    def average_gradients(self, parameters: Iterable[torch.Tensor]) -> None:
        """Call between `backward` and `step`, equally often in every process."""
        if self.size == 1:
            return
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        flat = torch.cat([gradient.reshape(-1) for gradient in gradients]) / self.size
        with self._communicating():
            dist.all_reduce(flat)
        for gradient, mean in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(mean.view_as(gradient))

    # torch's own exchanges of objects would unpickle what comes over the network; these pass plain bytes.

    def gather(self, message: bytes) -> list[bytes]:
        """The leader gets everyone's message, by rank; the others get none."""
        if self.leads:
            return [message, *(self._receive(rank) for rank in range(1, self.size))]
        self._send(message, 0)
        return []

    def scatter(self, messages: Sequence[bytes]) -> bytes:
        """Everyone gets their own of the leader's messages."""
        if not self.leads:
            return self._receive(0)
        for rank in range(1, self.size):
            self._send(messages[rank], rank)
        return messages[0]

    def broadcast(self, message: bytes) -> bytes:
        """Everyone gets the leader's message."""
        return self.scatter([message] * self.size)

    def _send(self, message: bytes, rank: int) -> None:
        with self._communicating():
            dist.send(torch.tensor([len(message)]), rank)
            if message:
                dist.send(torch.frombuffer(bytearray(message), dtype=torch.uint8), rank)

    def _receive(self, rank: int) -> bytes:
        length = torch.tensor([0])
        with self._communicating():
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
            raise ConnectionError(f"process {self.rank} lost touch with another training process") from error
        self.communication_seconds += time.perf_counter() - started


@contextmanager
def join_team() -> Iterator[Team]:
    """Meet the other processes, if `torchrun` started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield Team()
        return
    dist.init_process_group("gloo", timeout=PATIENCE)
    try:
        yield Team(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
