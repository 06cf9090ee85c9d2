"""Stopping the compiler, on whichever thread it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock


class _Interrupter(event.Listener):
    def on_start(self, happening: Any) -> None:
        if happening.kind == "numba:run_pass":
            raise KeyboardInterrupt

    def on_end(self, happening: Any) -> None:
        raise KeyboardInterrupt


@contextmanager
def compiling_stopped() -> Iterator[None]:
    """Every thread that compiles gets a KeyboardInterrupt: between two passes, or as it leaves the compiler."""
    listener = _Interrupter()
    with event.install_listener("numba:run_pass", listener), event.install_listener("numba:compiler_lock", listener):
        yield


def this_thread_compiles() -> bool:
    return bool(global_compiler_lock.is_locked())
