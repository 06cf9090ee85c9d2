"""The web app's matches on disk. Each is a file of two JSON lines: its status and summary, then its game record."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from werkzeug.exceptions import NotFound

from skyjo_agents.analysis.files import KEPT_MATCH_FORMAT
from skyjo_agents.identity import version_at_the_table
from skyjo_agents.support.files import MAX_TEXT_BYTES, Format, write_atomically
from skyjo_agents.support.validation import validated
from skyjo_agents.web.opponents import Seated
from skyjo_env import Game, Rules
from skyjo_env.records import json_record

FORMAT = Format(KEPT_MATCH_FORMAT, version=2)
ID_BYTES = 12
_ID = re.compile(f"[0-9a-f]{{{2 * ID_BYTES}}}")
_SUFFIX = ".jsonl"
Ending = Literal["finished", "forfeit", "abandoned"]


@dataclass(frozen=True)
class Status:
    """The web app's facts about a match that its game record lacks, such as who plays and whether it is paused."""

    started: str  # in ISO 8601
    seats: list[Seated | None]  # None is the person. Empty for a record that was opened from a file.
    step: int = 0
    stopped: bool = False
    paused: bool = False
    scores_showing: bool = False  # a round has ended, and nobody has asked for the next


@dataclass(frozen=True)
class ListEntry:
    """What the list of matches shows of one match. It is stored, so that listing needs no replay."""

    names: list[str]
    rules: Rules
    totals: list[int]
    rounds: int  # how many rounds were completed
    winners: list[int]
    ending: Ending | None


@dataclass(frozen=True)
class Heading:
    """The first line of a match's file, with the match's status and its summary for the list of matches."""

    status: Status
    summary: ListEntry


class Gone(NotFound):
    """The 404 for a match whose file does not exist."""

    description = "It was deleted, or the server now keeps its matches in another folder."


class MatchFile:
    """One match's file. It remembers the file's size and time at its last read or write, to detect outside changes."""

    def __init__(self, folder: Path, match_id: str) -> None:
        if not _ID.fullmatch(match_id):
            raise Gone
        self.id = match_id
        self.path = folder / f"{match_id}{_SUFFIX}"
        self._seen: tuple[int, ...] | None = None

    @property
    def changed(self) -> bool:
        """Whether another process, such as a second server on the same folder, has written or deleted the file."""
        return self._stamp() != self._seen

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    def write(self, heading: Heading, game: Game) -> None:
        write_atomically(self.path, f"{FORMAT.dumps(asdict(heading))}\n{game.to_json()}\n".encode())
        self._seen = self._stamp()

    def heading(self) -> Heading:
        return self._read(record_bytes=0)[0]

    def read(self) -> tuple[Status, Game]:
        self._seen = self._stamp()
        heading, text = self._read(json_record.MAX_BYTES + 1)
        try:
            game = Game.from_json(text)
        except ValueError:  # the original message might reveal a face-down card
            raise ValueError(f"{self.path} is damaged: its game record cannot be read") from None
        seats = heading.status.seats
        if not (len(seats) == game.rules.num_players and seats.count(None) <= 1 if seats else heading.status.stopped):
            raise ValueError(f"{self.path} is damaged: its seats do not fit its game")
        return heading.status, game

    def _read(self, record_bytes: int) -> tuple[Heading, bytes]:
        try:
            with self.path.open("rb") as file:
                first = file.readline(MAX_TEXT_BYTES + 1)
                rest = file.read(record_bytes)
        except FileNotFoundError:
            raise Gone from None
        content = FORMAT.loads(first.decode(errors="replace"), self.path)
        match content:
            case {"status": {"seats": list(seats)}}:
                content["status"]["seats"] = [_upgraded(seat) for seat in seats]
        return validated(Heading, content, f"{self.path} is damaged"), rest


def _upgraded(seat: Any) -> Any:
    """Convert a seat of format version 1, which stored a hash of the agent's code, to the current format."""
    match seat:
        case {"agent": str(agent), "code": str(code), "seed": seed}:
            return {"agent": agent, "version": version_at_the_table(agent, code), "seed": seed}
    return seat


def match_files(folder: Path) -> list[MatchFile]:
    """Return the files of all the matches in the folder."""
    return [MatchFile(folder, path.stem) for path in folder.glob(f"*{_SUFFIX}") if _ID.fullmatch(path.stem)]
