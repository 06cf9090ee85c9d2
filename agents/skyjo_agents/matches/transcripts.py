"""Transcripts, which save a match's moves and its text agents' calls as they are made, and counts of those calls."""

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
MAX_REPLY = 100_000  # characters
MAX_LINE_BYTES = 2_000_000  # an escaped character takes up to 12 bytes


class _Line(Versioned):
    """A transcript's line: either one call of a text agent, or the actions since the previous line of actions."""

    seat: Annotated[int, Field(ge=0, lt=MAX_PLAYERS)] = 0
    outcome: Outcome | None = None
    actions: Letters = ""


def _parse(text: bytes) -> _Line:
    if len(text) > MAX_LINE_BYTES:
        raise ValueError(f"a transcript's line has at most {MAX_LINE_BYTES:,} bytes")
    return parsed(_Line, VERSION, "transcript's line", text)


class Transcript:
    """The file that saves one match's moves, and its text agents' calls, as they are made.

    Load what the file holds with `read` before appending to it with `keep`.
    """

    def __init__(self, folder: Path, match: int) -> None:
        self.path = folder / f"{match}.jsonl"
        self.letters = ""
        self._end = 0

    def read(self) -> Array:
        """Load the saved moves into `letters`, one letter for each action, and count the text agents' saved calls.

        The counts are returned as `[seats, outcomes]`. An outcome is a legal move, an unreadable reply or an illegal
        move.
        """
        calls = np.zeros((MAX_PLAYERS, len(OUTCOMES)), np.int64)
        pending: list[tuple[int, int]] = []  # a call counts only if its move was saved too
        for line, end in read_lines(self.path, _parse) if self.path.exists() else ():
            if line.outcome:
                pending.append((line.seat, OUTCOMES.index(line.outcome)))
            elif line.actions:
                self.letters = self.letters + line.actions
                self._end = end
                while pending:
                    calls[pending.pop()] += 1
        return calls

    def begin_anew(self) -> None:
        """Delete the file of saved moves, so that the match starts again."""
        self.path.unlink()
        self.letters = ""
        self._end = 0

    def keep(self, letters: str, seat: int = 0, calls: Iterable[Call] = ()) -> None:
        """Append the match's actions that are not yet saved. `letters` holds all its actions, one letter for each.

        `calls` are the calls to a language model that the agent in `seat` made to choose the last action.
        """
        if new := letters[len(self.letters) :]:
            lines = [{"move": len(letters) - 1, "seat": seat, **_storable(call)._asdict()} for call in calls]
            text = "".join(f"{json.dumps({'version': VERSION, **line})}\n" for line in [*lines, {"actions": new}])
            self.letters = letters
            self._end = append_lines(self.path, self._end, text.encode())


def _storable(call: Call) -> Call:
    """Return the call with a long reply cut to its end, and without lone surrogates, which JSON readers refuse."""
    return call._replace(reply=call.reply[-MAX_REPLY:].encode(errors="replace").decode())


@dataclass(frozen=True)
class Replies:
    """How many calls an agent made to its language model, and how many replies were unreadable or illegal moves."""

    agent: str
    """The agent's name."""
    calls: int
    """How many calls it made, second tries included."""
    unreadable: int
    """How many replies gave no move in the required form. Empty and truncated replies count here."""
    illegal: int
    """How many replies gave an illegal move."""
    forfeits: int
    """How many matches the agent forfeited."""
    prompt_version: int = prompts.VERSION
    """The version of the prompts that it was given."""


def replies_from(names: Iterable[str], calls: Array, forfeits: Array) -> tuple[Replies, ...]:
    """Return the counts of calls and bad replies for each agent that called a language model.

    `calls` is `[agents, 3]`: how many replies gave a legal move, were unreadable, and gave an illegal move. `forfeits`
    is `[agents]`: how many matches each agent forfeited.
    """
    return tuple(
        Replies(name, moves + unreadable + illegal, unreadable, illegal, forfeited)
        for name, (moves, unreadable, illegal), forfeited in zip(names, calls.tolist(), forfeits.tolist(), strict=True)
        if moves + unreadable + illegal
    )


def replies_parts(named: Sequence[tuple[str, Replies]]) -> Iterator[str | TextTable]:
    """Yield a table of each text agent's calls, bad replies and forfeits, or nothing if there is no such agent."""
    if named:
        columns = "calls", "unreadable", "illegal", "forfeits"
        rows = [[name, *(f"{getattr(replies, column):,}" for column in columns)] for name, replies in named]
        yield TextTable([f"replies to prompt {prompts.VERSION}", *columns], rows)
