"""A match's moves, kept as they are made, with the calls that text agents made for them; and the counts of those."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_args

import numpy as np
from pydantic import Field

from skyjo_agents.matches.lines import Letters, Versioned, append_lines, parsed, read_lines
from skyjo_agents.support.tables import TextTable
from skyjo_agents.text_agent import Call, Outcome
from skyjo_env import prompts
from skyjo_env.engine.state import MAX_PLAYERS, Array

VERSION = 1
OUTCOMES = get_args(Outcome)
MAX_REPLY, MAX_LINE_BYTES = 100_000, 2_000_000  # a character takes up to 12 bytes


class _Line(Versioned):
    """A call, or else the actions since the last such line."""

    seat: Annotated[int, Field(ge=0, lt=MAX_PLAYERS)] = 0
    outcome: Outcome | None = None
    actions: Letters = ""


def _parse(text: bytes) -> _Line:
    if len(text) > MAX_LINE_BYTES:
        raise ValueError(f"a transcript's line has at most {MAX_LINE_BYTES:,} bytes")
    return parsed(_Line, VERSION, "transcript's line", text)


class Transcript:
    """The file of one match. Read it before keeping more."""

    def __init__(self, folder: Path, match: int) -> None:
        self.path, self.letters, self._end = folder / f"{match}.jsonl", "", 0

    def read(self) -> Array:
        """Take in the kept moves, and return their calls: `[seats, outcomes]`."""
        calls = np.zeros((MAX_PLAYERS, len(OUTCOMES)), np.int64)
        pending: list[tuple[int, int]] = []  # calls count only with their move, which a kill may have torn off
        for line, end in read_lines(self.path, _parse) if self.path.exists() else ():
            if line.outcome:
                pending.append((line.seat, OUTCOMES.index(line.outcome)))
            elif line.actions:
                self.letters, self._end = self.letters + line.actions, end
                while pending:
                    calls[pending.pop()] += 1
        return calls

    def begin_anew(self) -> None:
        self.path.unlink()
        self.letters, self._end = "", 0

    def keep(self, letters: str, seat: int = 0, calls: Iterable[Call] = ()) -> None:
        """Keep the match's actions so far, of which the last took that seat these calls."""
        if new := letters[len(self.letters) :]:
            lines = [{"move": len(letters) - 1, "seat": seat, **_storable(call)._asdict()} for call in calls]
            text = "".join(f"{json.dumps({'version': VERSION, **line})}\n" for line in [*lines, {"actions": new}])
            self.letters, self._end = letters, append_lines(self.path, self._end, text.encode())


def _storable(call: Call) -> Call:
    """With the end of a long reply, and without lone surrogates, which JSON readers refuse."""
    return call._replace(reply=call.reply[-MAX_REPLY:].encode(errors="replace").decode())


@dataclass(frozen=True)
class Replies:
    """What came of a text agent's calls."""

    agent: str
    calls: int
    unreadable: int
    """Replies that gave no move in the stated form, empty and cut ones among them."""
    illegal: int
    forfeits: int
    prompt_version: int = prompts.VERSION


def replies_from(names: Iterable[str], calls: Array, forfeits: Array) -> tuple[Replies, ...]:
    """Of each agent that made calls, from `[agents, outcomes]` and `[agents]`."""
    return tuple(
        Replies(name, moves + unreadable + illegal, unreadable, illegal, forfeited)
        for name, (moves, unreadable, illegal), forfeited in zip(names, calls.tolist(), forfeits.tolist(), strict=True)
        if moves + unreadable + illegal
    )


def replies_parts(named: Sequence[tuple[str, Replies]]) -> Iterator[str | TextTable]:
    if named:
        columns = "calls", "unreadable", "illegal", "forfeits"
        rows = [[name, *(f"{getattr(replies, column):,}" for column in columns)] for name, replies in named]
        yield TextTable([f"replies to prompt {prompts.VERSION}", *columns], rows)
