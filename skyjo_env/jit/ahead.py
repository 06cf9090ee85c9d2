"""Compiling side by side. numba compiles one function at a time, so other processes fill the cache."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from skyjo_env.jit.cache import KernelCache

_processes: list[subprocess.Popen[bytes]] = []


@contextmanager
def compiled_ahead(jobs: Mapping[Any, Callable[[], object]]) -> Iterator[None]:
    """For each kernel that is yet to be cached, run its job in a process. The first kernel called here waits for all.

    A job is a module's function that calls the kernel. If it fails, the kernel is compiled here as usual.
    """
    with ExitStack() as stack:
        for kernel, job in jobs.items():
            if sys.executable and isinstance(kernel._cache, KernelCache) and kernel._cache.is_empty():
                command = [sys.executable, "-P", "-c", f"from {job.__module__} import {job.__name__} as job; job()"]
                silent = subprocess.DEVNULL
                process = stack.enter_context(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))
                _processes.append(process)
                stack.callback(_processes.remove, process)
                stack.callback(process.kill)
        yield


def wait_for_compilers() -> None:
    for process in list(_processes):
        process.wait()
