"""Keeps a command's results apart from whatever else its process writes."""

import ctypes
import io
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress

_OUTPUT, _ERRORS = 1, 2


@contextmanager
def results_apart(until_exit: bool) -> Iterator[None]:
    """Leave `sys.stdout` the only way to standard output: descriptor 1 leads to standard error, in children too.

    `until_exit` keeps it so after the block, for what an agent writes as the process ends.
    """
    _flush()
    with ExitStack() as stack:
        output = os.dup(_OUTPUT)
        stack.callback(os.close, output)
        if not until_exit:
            stack.callback(os.dup2, output, _OUTPUT)
        os.dup2(_ERRORS, _OUTPUT)
        stack.callback(_flush)
        if isinstance(sys.stdout, io.TextIOWrapper) and _is_output(sys.stdout):
            results = stack.enter_context(open(output, "w", encoding=sys.stdout.encoding, closefd=False))
            results.reconfigure(line_buffering=bool(sys.stdout.line_buffering or sys.stdout.write_through))
            stack.enter_context(redirect_stdout(results))
        yield


def prints_aside() -> AbstractContextManager[object]:
    """For the time that agents run: what they print must not land among the results."""
    return redirect_stdout(sys.stderr)


def _is_output(stream: io.TextIOWrapper) -> bool:
    """A caller from Python may have put a stream of its own in `sys.stdout`."""
    with suppress(io.UnsupportedOperation):
        return stream.fileno() == _OUTPUT
    return False


def _flush() -> None:
    """Python's buffer and C's, while descriptor 1 still leads where their text belongs."""
    for stream in filter(None, [sys.stdout, sys.__stdout__]):
        stream.flush()
    ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
