"""One match as one line of JSON, from which it can be replayed without its agents."""

import codecs
import json
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skyjo_agents.arena.playing import PURPOSE, Series
from skyjo_agents.arena.tally import Tally, tally
from skyjo_env import Game, Rules, checks
from skyjo_env.engine.state import MAX_PLAYERS, Array
from skyjo_env.records.match_log import IllegalMove, MatchLog

VERSION = 1
MAX_BYTES = 16_000_000
MAX_OTHER_BYTES = 256 * 1024  # besides the letters: parsed, a long list takes hundreds of times its size
_FIRST_LETTER = ord(string.ascii_lowercase[0])  # the 26 actions are written as the 26 letters


class _Versioned(BaseModel):
    model_config = ConfigDict(strict=True)

    version: Annotated[int, Field(ge=1)]


class Line(_Versioned):
    model_config = ConfigDict(extra="forbid")

    match: Annotated[int, Field(ge=0, le=checks.MAX_MATCH)]
    players: Annotated[list[str], Field(max_length=MAX_PLAYERS)]
    totals: Annotated[list[int], Field(max_length=MAX_PLAYERS)]
    seed: Annotated[int, Field(ge=0, le=checks.MAX_SEED)]
    rules: Rules
    actions: Annotated[str, Field(pattern="^[a-z]+$")]

    def action_array(self) -> Array:
        return np.frombuffer(self.actions.encode(), np.int8) - np.int8(_FIRST_LETTER)


def write_lines(series: Series, first: int, log: MatchLog, totals: Array) -> bytes:
    """The lines of matches `first`, `first + 1`, ..."""
    names = [json.dumps(entrant.name) for entrant in series.entrants]
    # Formatted directly: through `Line`, writing would take longer than bots take to play.
    shared = json.dumps({"seed": series.seed, "rules": vars(series.rules), "version": VERSION})[1:-1]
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
        if (version := _Versioned.model_validate_json(text).version) > VERSION:
            raise ValueError(f"this match's line has format version {version}; this release reads up to {VERSION}")
        return Line.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100]
        raise ValueError(": ".join(filter(None, ["not a match's line", place, first["msg"]]))) from None


def read_lines(path: Path) -> Iterator[tuple[Line, int]]:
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


def log_of(lines: Sequence[Line], series: Series, first: int) -> tuple[MatchLog, Tally]:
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
