"""Reads and appends JSON Lines files that stay valid if the process is killed, and encodes actions as letters."""

import os
import string
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skyjo_env.engine.state import Array

MAX_BYTES = 16_000_000  # the longest line
Letters = Annotated[str, Field(pattern="^[a-z]*[a-z!]$")]
_LETTERS = f"{string.ascii_lowercase}!".encode()  # for the 26 actions, and FORFEIT
_NUMBERS = bytes(range(len(_LETTERS)))
_TO_LETTERS = bytes.maketrans(_NUMBERS, _LETTERS)
_TO_NUMBERS = bytes.maketrans(_LETTERS, _NUMBERS)


def letters_of(actions: Array) -> str:
    """Encode int8 actions as letters: "a" to "z" for 0 to 25, and "!" for a forfeit."""
    return actions.tobytes().translate(_TO_LETTERS).decode()


def actions_of(letters: str) -> Array:
    """Decode a string with one letter for each action into int8 actions: "a" to "z" are 0 to 25, and "!" a forfeit."""
    return np.frombuffer(letters.encode().translate(_TO_NUMBERS), np.int8)


class Versioned(BaseModel):
    """A line of JSON with a format version."""

    model_config = ConfigDict(strict=True)

    version: Annotated[int, Field(ge=1)]


T = TypeVar("T", bound=Versioned)


def parsed(kind: type[T], newest: int, what: str, text: bytes) -> T:
    """Parse a line of JSON as the pydantic model `kind`.

    Raises ValueError if the line is invalid, or its format version is above `newest`. The message calls the line
    `what`.
    """
    try:
        if (version := Versioned.model_validate_json(text).version) > newest:
            raise ValueError(f"this {what} has format version {version}; this release reads up to {newest}")
        return kind.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100]
        raise ValueError(": ".join(filter(None, [f"not a {what}", place, first["msg"]]))) from None


def read_lines(path: Path, parse: Callable[[bytes], T]) -> Iterator[tuple[T, int]]:
    """Yield each parsed line with the offset at which it ends. A half-written last line is skipped."""
    with path.open("rb") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), start=1):
            try:
                line = parse(text) if text.strip() else None
            except ValueError as error:
                if not text.endswith(b"\n") and len(text) <= MAX_BYTES:
                    return
                raise ValueError(f"{path}, line {number}: {error}") from None
            if line:
                yield line, file.tell()


def append_lines(path: Path, end: int, lines: bytes) -> int:
    """Cut the file off at the offset `end`, append these lines, and return the new end."""
    try:
        with path.open("r+b" if end else "w+b") as file:
            file.truncate(end)
            file.seek(max(end - 1, 0))
            unended = file.read(1) not in (b"", b"\n")
            file.seek(0, os.SEEK_END)
            file.write(b"\n" * unended + lines)
            return file.tell()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
