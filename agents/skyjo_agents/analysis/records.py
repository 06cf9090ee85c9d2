"""From a file to the match in it."""

from pathlib import Path

from pydantic_core import from_json

from skyjo_agents.analysis.recognising import Kind, kind_of, wrong_file
from skyjo_env import Game
from skyjo_env.checks import decode

MAX_BYTES = 1_000_000
MAX_MOVES = 20_000


def read_record_file(path: Path) -> Game:
    with path.open("rb") as file:
        return read_record(file.read(MAX_BYTES + 1), str(path))


def read_record(data: bytes, name: str = "the file") -> Game:
    """The match in a record or in a tournament's line, if it is small enough to review."""
    kind = kind_of(data)
    if len(data) > MAX_BYTES and kind not in (Kind.PICTURE, Kind.LINES):
        raise ValueError(f"{name} is too large: a record to review has at most {MAX_BYTES:,} bytes")
    if kind not in (Kind.RECORD, Kind.LINE):
        raise wrong_file(name, kind, Kind.RECORD)
    try:
        return checked_length(Game.from_json(data) if kind is Kind.RECORD else _game_in_line(decode(data)))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def checked_length(game: Game) -> Game:
    if len(game.actions) > MAX_MOVES:
        raise ValueError(f"a match to review has at most {MAX_MOVES:,} moves, and this one has {len(game.actions):,}")
    return game


def _game_in_line(text: str) -> Game:
    from skyjo_agents.arena.storage import game_of, parse_line  # late: the arena's statistics take a second to import

    try:
        from_json(text)
    except ValueError:
        raise ValueError("this line of a tournament is cut short or broken: copy the whole line again") from None
    return game_of(parse_line(text.encode()))
