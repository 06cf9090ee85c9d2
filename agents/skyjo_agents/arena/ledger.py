"""A tournament's folder: its settings, and a line for each match in index order. It survives a kill at any moment."""

import hashlib
import itertools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skyjo_agents.arena import lines
from skyjo_agents.arena.lineup import fingerprint
from skyjo_agents.arena.playing import Scored, Series
from skyjo_agents.arena.tally import Matches, Tally, tally
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.files import Format, locked, read_text, write_atomically

FORMAT = Format("Skyjo tournament", version=1)
SETTINGS, MATCHES = "tournament.json", "matches.jsonl"
DEFAULT_PARENT = Path("tournaments")
_BATCH_LINES = 2048


def default_folder(series: Series) -> Path:
    """The same for the same tournament, so that repeating a command resumes it.

    Not with a user's code, though: it may read files that have changed since, so only naming the folder resumes it.
    """
    known = all(entrant.is_built_in or isinstance(entrant.source, Checkpoint) for entrant in series.entrants)
    identity = FORMAT.dumps(_settings(series)) if known else secrets.token_hex()
    return DEFAULT_PARENT / hashlib.sha256(identity.encode()).hexdigest()[:10]


class Ledger:
    """Made by `open_ledger`. Read what is `kept` before appending."""

    def __init__(self, path: Path, series: Series) -> None:
        self._path, self._series = path, series
        self._end = 0  # of the last whole line

    def kept(self, most: int) -> Iterator[tuple[Matches, Tally]]:
        """The first matches, each checked by replaying it."""
        series, first = self._series, 0
        for batch in self._batches(most):
            try:
                matches = lines.matches_of(batch, series, first)
                counted = tally(matches, series.rules, series.stream, len(series.entrants))
                for line, totals in zip(batch, counted.totals.tolist(), strict=True):
                    if line.totals != totals:
                        raise ValueError(f"the actions of match {line.match} do not lead to its totals")
            except ValueError as error:
                raise ValueError(f"{self._path} is damaged: {error}") from None
            yield matches, counted
            first += len(batch)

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

    def append(self, scored: Scored, skipped: int) -> None:
        try:
            with self._path.open("r+b") as file:
                file.truncate(self._end)
                file.seek(max(self._end - 1, 0))
                unended = file.read(1) not in (b"", b"\n")
                file.seek(0, os.SEEK_END)
                file.write(b"\n" * unended + lines.write_lines(self._series, scored, skipped))
                self._end = file.tell()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None


@contextmanager
def open_ledger(folder: Path, series: Series) -> Iterator[Ledger]:
    """Lock the folder, for a new tournament or for more of the same one."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a tournament")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _agree(folder, _settings(series))
        (folder / MATCHES).touch()
        yield Ledger(folder / MATCHES, series)


def _settings(series: Series) -> dict[str, Any]:
    agents = {entrant.name: fingerprint(entrant) for entrant in series.entrants}
    return {"agents": list(agents), "fingerprints": agents, "rules": vars(series.rules), "seed": series.seed}


def _agree(folder: Path, wanted: dict[str, Any]) -> None:
    path = folder / SETTINGS
    if not path.exists():
        if (folder / MATCHES).exists():
            raise ValueError(f"{folder} has a {MATCHES} but no {SETTINGS}: choose another folder")
        text = FORMAT.dumps(wanted, indent=2)
        FORMAT.loads(text, path)  # what could not be read back is refused now, before any match is played
        write_atomically(path, f"{text}\n".encode())
    elif conflicts := _conflicts(FORMAT.loads(read_text(path), path), wanted):
        raise ValueError(f"{folder} holds another tournament ({'; '.join(conflicts)}): choose another folder")


def _conflicts(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    def differences(before: Any, after: dict[str, Any]) -> dict[str, Any]:
        before = before if isinstance(before, dict) else {}
        return {name: before.get(name) for name, value in after.items() if before.get(name) != value}

    if stored.get("agents") != wanted["agents"]:
        return [f"its agents are {str(stored.get('agents'))[:500]}"]
    plain = differences(stored.get("rules"), wanted["rules"]) | differences(stored, {"seed": wanted["seed"]})
    changed = differences(stored.get("fingerprints"), wanted["fingerprints"])
    return [f"its {name} is {value!r}" for name, value in plain.items()] + [f"{name} has changed" for name in changed]


def find_line(path: Path, match: int) -> lines.Line:
    """That match of a tournament's folder, or of any file of lines."""
    path = path / MATCHES if path.is_dir() else path
    for line, _ in lines.read_lines(path):
        if line.match == match:
            return line
    raise ValueError(f"{path} has no match {match}")
