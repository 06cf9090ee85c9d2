"""The running process: counting cores, starting workers, handling Ctrl-C and timing work."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

import loky

MAX_WORKERS = 256
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def available_cores() -> int:
    """Return how many cores this process may use, within the limits of a scheduler, a container or `taskset`."""
    return int(loky.cpu_count())


@contextmanager
def process_pool(workers: int, set_up: Callable[[], object] | None = None) -> Iterator[Any]:
    """Give an executor whose worker processes ignore Ctrl-C, and exit when this process does, even if it is killed.

    Unlike multiprocessing's workers, they neither fork nor run the caller's script again. Each calls `set_up` first.
    """
    lifeline, own_end = multiprocessing.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(workers, initializer=_follow_caller, initargs=(lifeline, set_up), env=_ONE_THREAD)
    with lifeline, own_end:
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _follow_caller(lifeline: Any, set_up: Callable[[], object] | None) -> None:
    """Prepare a worker: exit when the parent process is gone, ignore signals, and call `set_up`."""

    def leave_with_caller() -> None:
        with suppress(EOFError, OSError):  # nothing is ever sent: the pipe closes when the caller is gone
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=leave_with_caller, daemon=True).start()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    if set_up:
        set_up()


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C interrupt numba's compiler too. Join worker threads inside the block, so that they stop as well."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def interrupt(*_: object) -> None:
        # Not imported here, since `skyjo --help` must not wait for numba. Until it has loaded, nothing compiles.
        jit = sys.modules.get("skyjo_env.jit")
        if jit and hasattr(jit, "compiling_stopped"):
            stack.enter_context(jit.compiling_stopped())
            if jit.this_thread_compiles():
                return  # LLVM's callbacks would swallow an exception, so the compiler raises it at a safe point
        raise KeyboardInterrupt

    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield


_TICK = 0.05  # seconds between two readings of the clocks
_LONGEST_TICK = 0.5  # a longer gap between two readings counts as a suspension


class Stopwatch:
    """Measures elapsed time, without the time for which the process was suspended, as by Ctrl-Z or a laptop's sleep.

    A thread reads the clocks many times a second. In a long gap between two readings, only the CPU time used counts.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._wall = time.monotonic()
        self._used = time.process_time()
        self._start = time.perf_counter()  # shifted forward by the length of each suspension

    def __enter__(self) -> Self:
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def seconds(self) -> float:
        """Return the seconds since the stopwatch was created, without suspensions."""
        with self._lock:
            wall = time.monotonic()
            used = time.process_time()
            if wall - self._wall > _LONGEST_TICK:
                self._start += max(wall - self._wall - max(used - self._used, _TICK), 0)
            self._wall = wall
            self._used = used
            return time.perf_counter() - self._start

    def _tick(self) -> None:
        while not self._stopped.wait(_TICK):
            self.seconds()
