"""The clock that `--minutes` is spent by."""

import threading
import time
from typing import Self

_TICK, _LONGEST_TICK = 0.05, 0.5  # seconds


class Stopwatch:
    """Leaves out the time in which the process stood still, as under Ctrl-Z or with the lid shut.

    A thread looks at the clocks many times a second. Of a long gap, only the processor time that was used counts.
    """

    def __init__(self) -> None:
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._wall, self._used = time.monotonic(), time.process_time()
        self._start = time.perf_counter()  # moves on by each pause

    def __enter__(self) -> Self:
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def seconds(self) -> float:
        with self._lock:
            wall, used = time.monotonic(), time.process_time()
            if wall - self._wall > _LONGEST_TICK:
                self._start += max(wall - self._wall - max(used - self._used, _TICK), 0)
            self._wall, self._used = wall, used
            return time.perf_counter() - self._start

    def _tick(self) -> None:
        while not self._stopped.wait(_TICK):
            self.seconds()
