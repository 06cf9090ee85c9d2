"""Running a compiled function on several threads, each with its own range of rows."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")
MAX_WORKERS = 1024


def split(size: int, workers: int) -> list[tuple[int, int]]:
    """Divide `size` rows evenly among `workers`, and return the start and stop of each range that is not empty."""
    return list(pairwise(sorted({size * worker // workers for worker in range(workers + 1)})))


def in_threads(kernel: Callable[..., Result], spans: Sequence[tuple[int, int]], *arguments: Any) -> list[Result]:
    """Call `kernel(start, stop, *arguments)` for each `(start, stop)` range of rows in `spans`, in parallel threads.

    Return the results in the order of `spans`. The first range runs in the calling thread.
    """
    if len(spans) == 1:
        return [kernel(*spans[0], *arguments)]
    others = [_pool(os.getpid()).submit(kernel, *span, *arguments) for span in spans[1:]]
    return [kernel(*spans[0], *arguments), *(other.result() for other in others)]


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Return this process's thread pool, which starts threads as they are needed.

    The cache is keyed by the process id, since a forked child inherits none of its parent's threads.
    """
    return ThreadPoolExecutor(MAX_WORKERS)
