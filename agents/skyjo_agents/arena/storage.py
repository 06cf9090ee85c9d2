"""The folder that keeps a series: its settings, a line for each match in order, and the transcripts.

It survives a kill at any moment. A tournament has one, and an evaluation one for each agent and opponent.
"""

import codecs
import hashlib
import itertools
import json
import secrets
import string
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field

from skyjo_agents.arena.entrants import Entrant, unused_name
from skyjo_agents.arena.habits import Tally, tally
from skyjo_agents.arena.identity import as_stored, stored_version, version_of
from skyjo_agents.arena.lines import (
    MAX_BYTES,
    Letters,
    Versioned,
    actions_of,
    append_lines,
    letters_of,
    parsed,
    read_lines,
)
from skyjo_agents.arena.scheduling import play
from skyjo_agents.arena.series import PURPOSE, Played, Scored, Series, play_chunk, score
from skyjo_agents.arena.transcripts import Transcript
from skyjo_agents.support.files import Format, locked, read_text, write_atomically
from skyjo_agents.support.terminal import say
from skyjo_env import Game, Rules, checks
from skyjo_env.engine.moves import PLAYER_MASK, PLAYER_SHIFT
from skyjo_env.engine.state import MAX_PLAYERS, Array
from skyjo_env.records.match_log import IllegalMove, MatchLog
from skyjo_env.rules import STANDARD_CARDS

FORMAT, EVALUATION_FORMAT = Format("Skyjo tournament", version=2), Format("Skyjo evaluation", version=1)
LINE_VERSION = 2  # a line with standard cards and no forfeit is written as 1
SETTINGS, MATCHES, TRANSCRIPTS = "tournament.json", "matches.jsonl", "transcripts"
DEFAULT_PARENT = Path("tournaments")
MAX_OTHER_BYTES = 256 * 1024  # besides the letters: parsed, a long list takes hundreds of times its size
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
def open_folder(path: Path, series: Series, against: str | None = None) -> Iterator["MatchFolder"]:
    """Lock the folder, for a new series or for more of the same one. An evaluation names whom it is `against`."""
    kind, form = ("tournament", FORMAT) if against is None else ("evaluation", EVALUATION_FORMAT)
    file, table = path / f"{kind}.json", {} if against is None else {"against": against}
    entrants: list[Entrant] = []
    for each in series.entrants:  # an agent may meet another of its name
        name = unused_name(each.name, (other.name for other in entrants))
        entrants.append(each if name == each.name else each.named(name))
    series = replace(series, entrants=entrants)
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, not a folder for the {kind}")
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        if not file.exists():
            for name in MATCHES, TRANSCRIPTS:
                if (path / name).exists():
                    raise ValueError(f"{path} has a {name} but no {file.name}: choose another folder")
            _write_settings(file, form, _settings(series) | table)
        stored = form.loads(read_text(file), file)
        (path / MATCHES).touch()
        folder = MatchFolder(path, kind, series, stored, _conflicts(stored, _settings(series) | table))
        settings = _settings(folder.series) | table
        yield folder
        with suppress(OSError):  # unless it holds any
            (path / TRANSCRIPTS).rmdir()
        if stored != settings:  # its agents have now shown that they are the same
            _write_settings(file, form, settings)


def _write_settings(path: Path, form: Format, settings: dict[str, Any]) -> None:
    text = form.dumps(settings, indent=2)
    form.loads(text, path)  # what could not be read back is refused now, before any match is played
    write_atomically(path, f"{text}\n".encode())


def play_and_keep(
    folders: Sequence["MatchFolder"], matches: int, workers: int, label: str | None, add: Callable[[Scored], None]
) -> None:
    """Call `add` with each folder's first `matches` in order: those that it holds, and then the new ones."""
    for index, folder in enumerate(folders):
        for scored in folder.kept(matches):
            add(replace(scored, series=index))
        for note in folder.notes(matches) if label else ():
            say(note)
    wanted = [
        range(max(matches, folder.to_repeat)) if folder.to_repeat else range(folder.count, matches)
        for folder in folders
    ]

    def keep(scored: Scored) -> None:
        if new := folders[scored.series].keep(scored, matches):
            add(replace(new, series=scored.series))

    if any(wanted):
        play([folder.series for folder in folders], wanted, workers, label, keep)


class MatchFolder:
    """The kept matches of a series with these settings. Read what is `kept` before keeping more."""

    def __init__(self, folder: Path, kind: str, series: Series, stored: dict[str, Any], conflicts: list[str]) -> None:
        self._folder, self._kind, self._path = folder, kind, folder / MATCHES
        self.count = self._end = 0  # of the matches read or written, and of the last one's line
        self._refuse(conflicts)
        found = _table(stored.get("versions", stored.get("fingerprints")))  # version 1 had hashes
        versions = {each.name: stored_version(each, _text(found.get(each.name))) for each in series.entrants}
        self.series = replace(series, entrants=[as_stored(each, versions[each.name]) for each in series.entrants])
        """With the champions that it began with, and its transcripts."""
        now, typed = _settings(self.series)["versions"], _settings(series)["versions"]
        self._refuse([f"{name} has changed" for name, version in versions.items() if version not in (None, now[name])])
        self._earlier = {name: version for name, version in now.items() if version != typed[name]}
        self._unknown = [name for name, version in versions.items() if version is None]
        self.to_repeat = 0
        """How many matches must be played again, to know an agent by its moves and to rebuild its memory."""
        self._kept_actions = (actions_of(line.actions) for line, _ in read_lines(self._path, parse_line))
        # An evaluation is kept only so that no call is made twice, so there any agent counts as slow.
        if any(each.may_be_slow for each in series.entrants) and (
            series.slow or kind == "evaluation" or not self._unknown
        ):
            self._keep_moves()
        elif self._unknown:
            self.to_repeat = sum(1 for _ in read_lines(self._path, parse_line))

    def _keep_moves(self) -> None:
        (transcripts := self._folder / TRANSCRIPTS).mkdir(exist_ok=True)
        self.series = replace(self.series, transcripts=transcripts)
        if self._unknown and (self._path.stat().st_size or any(transcripts.iterdir())):
            message = (
                f"{self._unknown[0]} has no version, so only its name says that it played what {self._folder} holds"
            )
            warnings.warn(f"{message}: if it has changed since, choose another folder", stacklevel=2)

    def _refuse(self, conflicts: list[str]) -> None:
        if conflicts:
            raise ValueError(
                f"{self._folder} holds another {self._kind} ({'; '.join(conflicts)}): choose another folder"
            )

    def notes(self, matches: int) -> Iterator[str]:
        yield f"Matches are kept in {self._folder}, which holds {self.count:,} of {matches:,}."
        for name, version in self._earlier.items():
            yield f"{name} goes on as {version}, with which this {self._kind} began."
        if self.to_repeat:
            yield f"No version is stored for {self._unknown[0]}, so it must first repeat the kept matches."

    def kept(self, most: int) -> Iterator[Scored]:
        """The first matches, each checked by replaying it."""
        series = self.series
        for batch in self._batches(most):
            try:
                log, counted = _log_of(batch, series, self.count)
            except ValueError as error:
                raise ValueError(f"{self._path} is damaged: {error}") from None
            calls = [each.read()[: series.rules.num_players] for each in self._transcripts(len(log))]
            yield score(series, Played(self.count, log, None, calls=np.stack(calls) if calls else None), counted)
            self.count += len(log)

    def keep(self, scored: Scored, most: int) -> Scored | None:
        """Append those of the first `most` matches that are new in this chunk, and return them."""
        if scored.first < self.to_repeat:
            self._check_repeated(scored)
        new = slice(max(self.count - scored.first, 0), max(most - scored.first, 0))
        if not len(log := scored.log[new]):
            return None
        if len(log) < len(scored.log):
            calls = None if scored.calls is None else scored.calls[new]
            scored = score(self.series, Played(self.count, log, None, calls=calls))
        self._end = append_lines(self._path, self._end, _write_lines(self.series, self.count, log, scored.tally))
        for row, transcript in enumerate(self._transcripts(len(log))):
            if scored.calls is None or not scored.calls[row].any():  # the match's line has all that it holds
                transcript.path.unlink(missing_ok=True)
        self.count += len(log)
        return scored

    def _transcripts(self, matches: int) -> list[Transcript]:
        """Those of the next matches, if moves are kept."""
        folder = self.series.transcripts
        return [Transcript(folder, self.count + row) for row in range(matches)] if folder else []

    def _batches(self, most: int) -> Iterator[list["Line"]]:
        batch: list[Line] = []
        longest = 0  # a batch's actions are padded to this
        for line, end in itertools.islice(read_lines(self._path, parse_line), most):
            longest, self._end = max(longest, len(line.actions)), end
            if len(batch) == _BATCH_LINES or len(batch) * longest > MAX_BYTES:
                yield batch
                batch, longest = [], len(line.actions)
            batch.append(line)
        if batch:
            yield batch

    def _check_repeated(self, played: Played) -> None:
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


def _conflicts(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if stored.get("agents") != wanted["agents"]:
        return [f"its agents are {str(stored.get('agents'))[:500]}"]
    if stored.get("against") != wanted.get("against"):
        return [f"it is against {str(stored.get('against'))[:500]}"]
    before, now = (STANDARD_CARDS | _table(each.get("rules")) | {"seed": each.get("seed")} for each in (stored, wanted))
    changed = [name for name, value in now.items() if json.dumps(before.get(name)) != json.dumps(value)]
    return [f"its {name} is {before.get(name)!r}" for name in changed]


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


class Line(Versioned):
    """One match as one line of JSON, from which it can be replayed without its agents."""

    model_config = ConfigDict(extra="forbid")

    match: Annotated[int, Field(ge=0, le=checks.MAX_MATCH)]
    players: Annotated[list[str], Field(max_length=MAX_PLAYERS)]
    totals: Annotated[list[int], Field(max_length=MAX_PLAYERS)]
    seed: Annotated[int, Field(ge=0, le=checks.MAX_SEED)]
    rules: Rules
    actions: Letters


def _write_lines(series: Series, first: int, log: MatchLog, counted: Tally) -> bytes:
    """The lines of matches `first`, `first + 1`, ..."""
    names = [json.dumps(entrant.name) for entrant in series.entrants]
    # Formatted directly: through `Line`, writing would take longer than bots take to play.
    shared = json.dumps({"seed": series.seed, "rules": series.rules.as_dict()})[1:-1]
    versions = np.where(counted.forfeited.any(axis=1) | (not series.rules.has_standard_cards), LINE_VERSION, 1)
    letters, room = letters_of(log.actions), log.moves.shape[1]
    rows = zip(log.seats.tolist(), counted.totals.tolist(), log.lengths.tolist(), versions.tolist(), strict=True)
    return "".join(
        f'{{"match": {first + row}, "players": [{", ".join([names[agent] for agent in seats])}], "totals": {totals}, '
        f'{shared}, "version": {version}, "actions": "{letters[row * room : row * room + moves]}"}}\n'
        for row, (seats, totals, moves, version) in enumerate(rows)
    ).encode()


def parse_line(text: bytes) -> Line:
    if len(text) > MAX_BYTES:
        raise ValueError(f"a match's line has at most {MAX_BYTES:,} bytes")
    if len(text.translate(None, string.ascii_lowercase.encode())) > MAX_OTHER_BYTES:
        raise ValueError(f"a match's line has at most {MAX_OTHER_BYTES:,} bytes besides its actions")
    return parsed(Line, LINE_VERSION, "match's line", text.removeprefix(codecs.BOM_UTF8))


def _log_of(lines: Sequence[Line], series: Series, first: int) -> tuple[MatchLog, Tally]:
    """These lines as matches `first`, `first + 1`, ... of the series, if that is what they are."""
    _, seats = series.seating(np.arange(first, first + len(lines)))
    for row, (line, table) in enumerate(zip(lines, seats.tolist(), strict=True)):
        expected = first + row, [series.entrants[agent].name for agent in table], series.seed, series.rules
        if (line.match, line.players, line.seed, line.rules) != expected:
            raise ValueError(f"where match {first + row} of these should be, there is another")
    return _replayed(lines, seats, len(series.entrants))


def game_of(line: Line) -> Game:
    log, _ = _replayed([line], np.zeros((1, line.rules.num_players), np.int64), agents=1)
    game = Game.from_log(log, 0, line.rules)
    game.names = line.players
    return game


def _replayed(lines: Sequence[Line], seats: Array, agents: int) -> tuple[MatchLog, Tally]:
    """Of lines with the same rules and seed."""
    stream, deals = checks.stream(lines[0].seed, PURPOSE), np.array([line.match for line in lines])
    log = MatchLog.dealt(lines[0].rules, stream, deals, seats, [actions_of(line.actions) for line in lines])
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
    """The finished match that a line of a `matches.jsonl` holds."""
    if not isinstance(line, str | bytes):
        raise ValueError(f"a match's line is JSON text, not {type(line).__name__}")
    return game_of(parse_line(line.encode(errors="replace") if isinstance(line, str) else line))


def find_line(path: Path, match: int) -> Line:
    """That match of a folder, or of any file of lines."""
    path = path / MATCHES if path.is_dir() else path
    for line, _ in read_lines(path, parse_line):
        if line.match == match:
            return line
    raise ValueError(f"{path} has no match {match}")
