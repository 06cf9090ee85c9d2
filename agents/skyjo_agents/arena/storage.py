"""A tournament's folder: its settings, and a line for each match in order. It survives a kill at any moment."""

import codecs
import hashlib
import itertools
import json
import os
import secrets
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skyjo_agents.arena.habits import Tally, tally
from skyjo_agents.arena.identity import as_stored, stored_version, version_of
from skyjo_agents.arena.series import PURPOSE, Played, Series, play_chunk
from skyjo_agents.support.files import Format, locked, read_text, write_atomically
from skyjo_env import Game, Rules, checks
from skyjo_env.engine.moves import PLAYER_MASK, PLAYER_SHIFT
from skyjo_env.engine.state import MAX_PLAYERS, Array
from skyjo_env.records.match_log import IllegalMove, MatchLog
from skyjo_env.rules import STANDARD_CARDS

FORMAT, LINE_VERSION = Format("Skyjo tournament", version=2), 2  # a line with standard cards is written as 1
SETTINGS, MATCHES = "tournament.json", "matches.jsonl"
DEFAULT_PARENT = Path("tournaments")
MAX_BYTES = 16_000_000  # of a line
MAX_OTHER_BYTES = 256 * 1024  # besides the letters: parsed, a long list takes hundreds of times its size
_FIRST_LETTER = ord(string.ascii_lowercase[0])  # the 26 actions are written as the 26 letters
_BATCH_LINES = 2048


def default_folder(series: Series) -> Path:
    """The same folder for the same tournament, so that repeating a command resumes it, if all agents have versions."""
    settings = _settings(series)
    key = FORMAT.dumps(settings) if all(settings["versions"].values()) else secrets.token_hex()
    return DEFAULT_PARENT / hashlib.sha256(key.encode()).hexdigest()[:10]


def _settings(series: Series) -> dict[str, Any]:
    versions = {entrant.name: version_of(entrant) for entrant in series.entrants}
    return {"agents": list(versions), "versions": versions, "rules": series.rules.as_dict(), "seed": series.seed}


@contextmanager
def open_folder(path: Path, series: Series) -> Iterator["TournamentFolder"]:
    """Lock the folder, for a new tournament or for more of the same one."""
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, not a folder for a tournament")
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        if not (path / SETTINGS).exists():
            if (path / MATCHES).exists():
                raise ValueError(f"{path} has a {MATCHES} but no {SETTINGS}: choose another folder")
            _write_settings(path / SETTINGS, _settings(series))
        stored = FORMAT.loads(read_text(path / SETTINGS), path / SETTINGS)
        (path / MATCHES).touch()
        folder = TournamentFolder(path, series, stored)
        settings = _settings(folder.series)
        yield folder
        if stored != settings:  # its agents have now shown that they are the same
            _write_settings(path / SETTINGS, settings)


def _write_settings(path: Path, settings: dict[str, Any]) -> None:
    text = FORMAT.dumps(settings, indent=2)
    FORMAT.loads(text, path)  # what could not be read back is refused now, before any match is played
    write_atomically(path, f"{text}\n".encode())


class TournamentFolder:
    """The kept matches of a tournament with these settings. Read what is `kept` before appending."""

    def __init__(self, folder: Path, series: Series, stored: dict[str, Any]) -> None:
        self._folder, self._path = folder, folder / MATCHES
        self._end = 0  # of the last whole line
        self._refuse(_conflicts(stored, _settings(series)))
        found = _table(stored.get("versions", stored.get("fingerprints")))  # version 1 had hashes
        versions = {each.name: stored_version(each, _text(found.get(each.name))) for each in series.entrants}
        self.series = replace(series, entrants=[as_stored(each, versions[each.name]) for each in series.entrants])
        """With the champions that the tournament began with."""
        now, typed = _settings(self.series)["versions"], _settings(series)["versions"]
        self._refuse([f"{name} has changed" for name, version in versions.items() if version not in (None, now[name])])
        self._earlier = {name: version for name, version in now.items() if version != typed[name]}
        self._unknown = [name for name, version in versions.items() if version is None]
        self.to_repeat = sum(1 for _ in _read_lines(self._path)) if self._unknown else 0
        """How many matches must be played again, to know an agent by its moves and to rebuild its memory."""
        self._kept_actions = (line.action_array() for line, _ in _read_lines(self._path))

    def _refuse(self, conflicts: list[str]) -> None:
        if conflicts:
            raise ValueError(f"{self._folder} holds another tournament ({'; '.join(conflicts)}): choose another folder")

    def notes(self, kept: int, matches: int) -> Iterator[str]:
        yield f"Matches are kept in {self._folder}, which holds {kept:,} of {matches:,}."
        for name, version in self._earlier.items():
            yield f"{name} goes on as {version}, with which this tournament began."
        if self.to_repeat:
            yield f"No version is stored for {self._unknown[0]}, so it must first repeat the kept matches."

    def kept(self, most: int) -> Iterator[tuple[MatchLog, Tally]]:
        """The first matches, each checked by replaying it."""
        first = self._end = 0
        for batch in self._batches(most):
            try:
                checked = _log_of(batch, self.series, first)
            except ValueError as error:
                raise ValueError(f"{self._path} is damaged: {error}") from None
            yield checked
            first += len(batch)

    def _batches(self, most: int) -> Iterator[list["Line"]]:
        batch: list[Line] = []
        longest = 0  # a batch's actions are padded to this
        for line, end in itertools.islice(_read_lines(self._path), most):
            longest, self._end = max(longest, len(line.actions)), end
            if len(batch) == _BATCH_LINES or len(batch) * longest > MAX_BYTES:
                yield batch
                batch, longest = [], len(line.actions)
            batch.append(line)
        if batch:
            yield batch

    def check_repeated(self, played: Played) -> None:
        """Raise ValueError unless these matches, the next of `to_repeat`, are those that were kept."""
        kept = list(itertools.islice(self._kept_actions, min(len(played.log), self.to_repeat - played.first)))
        if not (found := self._differences(played, kept)):
            return
        # A batched agent's randomness runs through its chunk, whose first matches may come from a shorter run.
        shorter = range(played.first, max(found) + 1)
        if len(shorter) == len(played.log) or max(found) in self._differences(play_chunk(self.series, shorter), kept):
            match, name = min(found.items())
            self._refuse(
                [f"{name} has changed, or draws its moves without reset(seed): it plays match {match} otherwise"]
            )

    def _differences(self, played: Played, kept: Sequence[Array]) -> dict[int, str]:
        """For each match that went otherwise, the agent that first moved otherwise."""
        log, found = played.log, {}
        for row, (actions, old) in enumerate(zip(log.actions, kept, strict=False)):
            new = actions[: min(log.lengths[row], len(old))]
            for move in np.flatnonzero(new != old[: len(new)])[:1]:
                seat = log.moves[row, move] >> PLAYER_SHIFT & PLAYER_MASK
                found[played.first + row] = self.series.entrants[log.seats[row, seat]].name
        return found

    def append(self, first: int, log: MatchLog, totals: Array) -> None:
        try:
            with self._path.open("r+b") as file:
                file.truncate(self._end)
                file.seek(max(self._end - 1, 0))
                unended = file.read(1) not in (b"", b"\n")
                file.seek(0, os.SEEK_END)
                file.write(b"\n" * unended + _write_lines(self.series, first, log, totals))
                self._end = file.tell()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None


def _conflicts(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if stored.get("agents") != wanted["agents"]:
        return [f"its agents are {str(stored.get('agents'))[:500]}"]
    before, now = (STANDARD_CARDS | _table(each.get("rules")) | {"seed": each.get("seed")} for each in (stored, wanted))
    changed = [name for name, value in now.items() if json.dumps(before.get(name)) != json.dumps(value)]
    return [f"its {name} is {before.get(name)!r}" for name in changed]


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


class _Versioned(BaseModel):
    model_config = ConfigDict(strict=True)

    version: Annotated[int, Field(ge=1)]


class Line(_Versioned):
    """One match as one line of JSON, from which it can be replayed without its agents."""

    model_config = ConfigDict(extra="forbid")

    match: Annotated[int, Field(ge=0, le=checks.MAX_MATCH)]
    players: Annotated[list[str], Field(max_length=MAX_PLAYERS)]
    totals: Annotated[list[int], Field(max_length=MAX_PLAYERS)]
    seed: Annotated[int, Field(ge=0, le=checks.MAX_SEED)]
    rules: Rules
    actions: Annotated[str, Field(pattern="^[a-z]+$")]

    def action_array(self) -> Array:
        return np.frombuffer(self.actions.encode(), np.int8) - np.int8(_FIRST_LETTER)


def _write_lines(series: Series, first: int, log: MatchLog, totals: Array) -> bytes:
    """The lines of matches `first`, `first + 1`, ..."""
    names = [json.dumps(entrant.name) for entrant in series.entrants]
    # Formatted directly: through `Line`, writing would take longer than bots take to play.
    version = 1 if series.rules.has_standard_cards else LINE_VERSION
    shared = json.dumps({"seed": series.seed, "rules": series.rules.as_dict(), "version": version})[1:-1]
    letters, room = (log.actions + np.int8(_FIRST_LETTER)).tobytes().decode(), log.moves.shape[1]
    rows = zip(log.seats.tolist(), totals.tolist(), log.lengths.tolist(), strict=True)
    return "".join(
        f'{{"match": {first + row}, "players": [{", ".join([names[agent] for agent in seats])}], '
        f'"totals": {totals}, {shared}, "actions": "{letters[row * room : row * room + moves]}"}}\n'
        for row, (seats, totals, moves) in enumerate(rows)
    ).encode()


def parse_line(text: bytes) -> Line:
    if len(text) > MAX_BYTES:
        raise ValueError(f"a match's line has at most {MAX_BYTES:,} bytes")
    if len(text.translate(None, string.ascii_lowercase.encode())) > MAX_OTHER_BYTES:
        raise ValueError(f"a match's line has at most {MAX_OTHER_BYTES:,} bytes besides its actions")
    text = text.removeprefix(codecs.BOM_UTF8)
    try:
        if (version := _Versioned.model_validate_json(text).version) > LINE_VERSION:
            raise ValueError(f"this match's line has format version {version}; this release reads up to {LINE_VERSION}")
        return Line.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100]
        raise ValueError(": ".join(filter(None, ["not a match's line", place, first["msg"]]))) from None


def _read_lines(path: Path) -> Iterator[tuple[Line, int]]:
    """Each match with the offset at which its line ends. A last line that a kill has torn is left out."""
    with path.open("rb") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), start=1):
            try:
                line = parse_line(text) if text.strip() else None
            except ValueError as error:
                if not text.endswith(b"\n") and len(text) <= MAX_BYTES:
                    return
                raise ValueError(f"{path}, line {number}: {error}") from None
            if line:
                yield line, file.tell()


def _log_of(lines: Sequence[Line], series: Series, first: int) -> tuple[MatchLog, Tally]:
    """These lines as matches `first`, `first + 1`, ... of the series, if that is what they are."""
    _, seats = series.seating(np.arange(first, first + len(lines)))
    for row, (line, table) in enumerate(zip(lines, seats.tolist(), strict=True)):
        expected = first + row, [series.entrants[agent].name for agent in table], series.seed, series.rules
        if (line.match, line.players, line.seed, line.rules) != expected:
            raise ValueError(f"where match {first + row} of this tournament should be, there is another")
    return _replayed(lines, seats, len(series.entrants))


def game_of(line: Line) -> Game:
    log, _ = _replayed([line], np.zeros((1, line.rules.num_players), np.int64), agents=1)
    game = Game.from_log(log, 0, line.rules)
    game.names = line.players
    return game


def _replayed(lines: Sequence[Line], seats: Array, agents: int) -> tuple[MatchLog, Tally]:
    """Of lines with the same rules and seed."""
    stream, deals = checks.stream(lines[0].seed, PURPOSE), np.array([line.match for line in lines])
    log = MatchLog.dealt(lines[0].rules, stream, deals, seats, [line.action_array() for line in lines])
    try:
        counted = tally(log, agents)
    except IllegalMove as error:
        place = f"match {lines[error.row].match} is damaged at move {error.move + 1}"
        raise ValueError(f"{place}: its actions are not those of a legal match") from None
    for line, over, totals in zip(lines, counted.over.tolist(), counted.totals.tolist(), strict=True):
        if not over or line.totals != totals or len(line.players) != len(totals):
            raise ValueError(f"match {line.match} is damaged: its actions do not lead to its totals")
    return log, counted


def replay(line: str | bytes) -> Game:
    """The finished match that a line of a tournament's `matches.jsonl` holds."""
    if not isinstance(line, str | bytes):
        raise ValueError(f"a match's line is JSON text, not {type(line).__name__}")
    return game_of(parse_line(line.encode(errors="replace") if isinstance(line, str) else line))


def find_line(path: Path, match: int) -> Line:
    """That match of a tournament's folder, or of any file of lines."""
    path = path / MATCHES if path.is_dir() else path
    for line, _ in _read_lines(path):
        if line.match == match:
            return line
    raise ValueError(f"{path} has no match {match}")
