"""Text on its way to a terminal or a pipe, and keeping a command's results apart from all else that is written."""

import codecs
import ctypes
import io
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress

_PLAIN_SIGNS = str.maketrans({"−": "-", "–": "-", "×": "x", "µ": "u", "′": "'", "…": "...", "±": "+/-", "λ": "lambda"})


def printable(text: str) -> str:
    """With the characters that would steer a terminal written out as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def keep_meaning_in_any_encoding() -> None:
    """A pipe's encoding may lack the minus sign, or a name's letters: write the plain sign, or else an escape."""
    codecs.register_error("skyjo-plain", _plain_spelling)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="skyjo-plain")


def _plain_spelling(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return missing.translate(_PLAIN_SIGNS).encode("ascii", "backslashreplace").decode(), error.end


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
