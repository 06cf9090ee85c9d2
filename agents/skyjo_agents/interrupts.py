"""Ctrl-C while kernels compile."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C stop the compiler too. Wait for worker threads inside this block, or they will compile to the end."""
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
