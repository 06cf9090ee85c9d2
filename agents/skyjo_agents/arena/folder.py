"""A tournament's folder: its settings, and a line for each match in index order. It survives a kill at any moment."""

import hashlib
import itertools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from skyjo_agents.arena import lines
from skyjo_agents.arena.playing import Series
from skyjo_agents.arena.tally import Tally
from skyjo_agents.arena.verifying import first_difference
from skyjo_agents.arena.workers import MAX_MATCHES
from skyjo_agents.identity import fingerprint
from skyjo_agents.support.files import Format, locked, read_text, write_atomically
from skyjo_env.agent import declares
from skyjo_env.engine.state import Array
from skyjo_env.records.match_log import MatchLog

FORMAT = Format("Skyjo tournament", version=1)
SETTINGS, MATCHES = "tournament.json", "matches.jsonl"
DEFAULT_PARENT = Path("tournaments")
_BATCH_LINES = 2048
_CHECKED_EACH = 16  # matches for each agent that are played again, where no fingerprint has changed


def default_folder(series: Series, fingerprints: dict[str, str]) -> Path:
    """The same for the same tournament, so that repeating a command resumes it.

    Not with a user's code, though: no hash sees all that it may read, so only naming the folder resumes it.
    """
    known = all(entrant.is_ours for entrant in series.entrants)
    identity = FORMAT.dumps(_settings(series, fingerprints)) if known else secrets.token_hex()
    return DEFAULT_PARENT / hashlib.sha256(identity.encode()).hexdigest()[:10]


class TournamentFolder:
    """Made by `open_folder`. Read what is `kept` before appending."""

    def __init__(self, folder: Path, series: Series) -> None:
        self._path, self._series = folder / MATCHES, series
        self._end = 0  # of the last whole line
        self.must_play_again = False
        """Whether an agent may carry something from match to match, and so has to go through the kept ones first."""

    def kept(self, most: int) -> Iterator[tuple[MatchLog, Tally]]:
        """The first matches, each checked by replaying it."""
        first = self._end = 0
        for batch in self._batches(most):
            try:
                checked = lines.log_of(batch, self._series, first)
            except ValueError as error:
                raise ValueError(f"{self._path} is damaged: {error}") from None
            yield checked
            first += len(batch)

    def kept_actions(self) -> Iterator[Array]:
        return (line.action_array() for line, _ in lines.read_lines(self._path))

    def _batches(self, most: int) -> Iterator[list[lines.Line]]:
        batch: list[lines.Line] = []
        longest = 0  # a batch's actions are padded to this
        for line, end in itertools.islice(lines.read_lines(self._path), most):
            longest, self._end = max(longest, len(line.actions)), end
            if len(batch) == _BATCH_LINES or len(batch) * longest > lines.MAX_BYTES:
                yield batch
                batch, longest = [], len(line.actions)
            batch.append(line)
        if batch:
            yield batch

    def append(self, first: int, log: MatchLog, totals: Array) -> None:
        try:
            with self._path.open("r+b") as file:
                file.truncate(self._end)
                file.seek(max(self._end - 1, 0))
                unended = file.read(1) not in (b"", b"\n")
                file.seek(0, os.SEEK_END)
                file.write(b"\n" * unended + lines.write_lines(self._series, first, log, totals))
                self._end = file.tell()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None


@contextmanager
def open_folder(folder: Path, series: Series, fingerprints: dict[str, str]) -> Iterator[TournamentFolder]:
    """Lock the folder, for a new tournament or for more of the same one."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a tournament")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        path, wanted, opened = folder / SETTINGS, _settings(series, fingerprints), TournamentFolder(folder, series)
        stored = FORMAT.loads(read_text(path), path) if path.exists() else None
        if stored is None and (folder / MATCHES).exists():
            raise ValueError(f"{folder} has a {MATCHES} but no {SETTINGS}: choose another folder")
        if stored is not None:
            (folder / MATCHES).touch()
            if conflicts := _conflicts(stored, wanted) or _changed_agents(stored, wanted, series, opened):
                raise ValueError(f"{folder} holds another tournament ({'; '.join(conflicts)}): choose another folder")
        if stored != wanted:
            text = FORMAT.dumps(wanted, indent=2)
            FORMAT.loads(text, path)  # what could not be read back is refused now, before any match is played
            write_atomically(path, f"{text}\n".encode())
        (folder / MATCHES).touch()
        yield opened


def _settings(series: Series, fingerprints: dict[str, str]) -> dict[str, Any]:
    return {
        "agents": list(fingerprints),
        "fingerprints": fingerprints,
        "rules": vars(series.rules),
        "seed": series.seed,
    }


def _differences(before: Any, after: dict[str, Any]) -> dict[str, Any]:
    before = before if isinstance(before, dict) else {}
    return {name: before.get(name) for name, value in after.items() if before.get(name) != value}


def _conflicts(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if stored.get("agents") != wanted["agents"]:
        return [f"its agents are {str(stored.get('agents'))[:500]}"]
    plain = _differences(stored.get("rules"), wanted["rules"]) | _differences(stored, {"seed": wanted["seed"]})
    return [f"its {name} is {value!r}" for name, value in plain.items()]


def _changed_agents(
    stored: dict[str, Any], wanted: dict[str, Any], series: Series, folder: TournamentFolder
) -> list[str]:
    """A user's agent may differ by what it remembers, or in what no hash sees. So its kept moves decide."""
    changed = _differences(stored.get("fingerprints"), wanted["fingerprints"])
    if ours := [entrant.name for entrant in series.entrants if entrant.is_ours and entrant.name in changed]:
        return [f"{name} has changed" for name in ours]
    if all(entrant.is_ours for entrant in series.entrants):
        return []
    count = sum(len(log) for log, _ in folder.kept(MAX_MATCHES))
    most = count if changed else _CHECKED_EACH * len(series.entrants)
    # Copies are tried, so that the agents themselves meet each match once.
    tried = [entrant.spare() for entrant in series.entrants]
    before = [None if entrant.batched else fingerprint(entrant.agent) for entrant in tried]
    if (found := first_difference(replace(series, entrants=tried), folder.kept_actions(), count, most)) is None:
        folder.must_play_again = any(
            spare.agent is not entrant.agent and not declares(spare.agent, "reset") and fingerprint(spare.agent) != old
            for entrant, spare, old in zip(series.entrants, tried, before, strict=True)
        )
        return []
    return [
        f"{found.agent} has changed, or draws its moves without reset(seed): it plays match {found.match} otherwise"
    ]


def find_line(path: Path, match: int) -> lines.Line:
    """That match of a tournament's folder, or of any file of lines."""
    path = path / MATCHES if path.is_dir() else path
    for line, _ in lines.read_lines(path):
        if line.match == match:
            return line
    raise ValueError(f"{path} has no match {match}")
