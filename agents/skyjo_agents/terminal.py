"""Text on its way to a terminal or a pipe."""

import codecs
import io
import sys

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
