"""Sharing a kernel's rows out among threads."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")
MAX_WORKERS = 1024


def split(size: int, workers: int) -> list[tuple[int, int]]:
    """A start and a stop for each worker that has any rows."""
    return list(pairwise(sorted({size * worker // workers for worker in range(workers + 1)})))


def in_threads(kernel: Callable[..., Result], spans: Sequence[tuple[int, int]], *arguments: Any) -> list[Result]:
    """`kernel(start, stop, *arguments)` for each span: the first in this thread, and the others beside it."""
    if len(spans) == 1:
        return [kernel(*spans[0], *arguments)]
    others = [_pool(os.getpid()).submit(kernel, *span, *arguments) for span in spans[1:]]
    return [kernel(*spans[0], *arguments), *(other.result() for other in others)]


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """The process's own, since a forked child has none of its parent's threads. They start as they are needed."""
    return ThreadPoolExecutor(MAX_WORKERS)
