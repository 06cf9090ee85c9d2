"""Reading and writing a game record as JSON, in the format that docs/reference.md describes.

The format has its own pydantic models here, so that a change to `Record` or `Position` cannot alter it by accident.
"""

import json
import reprlib
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skyjo_env.checks import decode
from skyjo_env.engine.state import DECK_SIZE, MAX_PLAYERS, SLOTS, Phase
from skyjo_env.position import Position
from skyjo_env.records.record import Record, RoundLog, checked_names
from skyjo_env.rules import Rules

FORMAT = "skyjo-game"
VERSION = 3  # version 2 added the names, and version 3 added `columns`, `copies` and `with_replacement`
MAX_BYTES = 4_000_000  # the longest match under the default limits takes under half of this

Item = TypeVar("Item")
# Validation stops at the first bad item, or a long list of bad items would build an error for each.
Items = Annotated[list[Item], Field(fail_fast=True)]
Cards = Annotated[list[int], Field(max_length=DECK_SIZE)]
BySeat = Annotated[list[Item], Field(max_length=MAX_PLAYERS)]


class _Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Header(_Model):
    model_config = ConfigDict(extra="ignore")

    format: Literal["skyjo-game"]
    version: Annotated[int, Field(ge=1)]


class _Position(_Model):
    grids: BySeat[Annotated[list[int], Field(max_length=SLOTS)]]
    totals: BySeat[int]
    discard: int | None
    held: int | None
    phase: Phase
    to_move: int | None
    finisher: int | None
    starter: int | None
    buried: Cards
    pile: Cards | None
    round: int
    turns: int
    scores: BySeat[int] | None = None


class _Start(_Model):
    key: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]  # text, since JavaScript rounds 64-bit numbers
    deck: Cards = []
    position: _Position | None = None


class _Round(_Model):
    cards: Cards
    lot: int
    actions: Items[int]
    draws: Items[int]


class _File(_Header):
    model_config = ConfigDict(extra="forbid")

    rules: Rules
    names: BySeat[str] | None = None
    start: _Start
    rounds: Annotated[Items[_Round], Field(min_length=1)]
    forfeited: bool = False


def write(record: Record) -> str:
    """Return the record as one line of JSON."""
    start = _Start(
        key=record.key.to_bytes(8, "big", signed=True).hex(),
        deck=record.deck,
        position=None if record.position is None else _Position(**vars(Position.of(record.position))),
    )
    file = _File(
        format="skyjo-game",
        # The oldest version that can hold this record, so that older releases can read it.
        version=VERSION if not record.rules.has_standard_cards else 2 if record.names else 1,
        rules=record.rules,
        names=list(record.names or ()),
        start=start,
        rounds=[_Round(**vars(log)) for log in record.rounds],
        forfeited=record.forfeited,
    )
    content = file.model_dump(mode="json", exclude=None if record.names else {"names"})
    content["rules"] = record.rules.as_dict()
    return json.dumps(content, separators=(",", ":"))  # all ASCII, so that names survive any pipe


def read(text: str | bytes) -> Record:
    """Parse JSON text into a `Record`, or raise ValueError.

    Whether the record's cards and moves were possible is not checked here. `Game.from_json` checks that by replaying
    it.
    """
    file = _parse(_decode(text))
    start = file.start
    if start.position and start.deck:
        raise ValueError("damaged game record: it starts from both a position and a deck")
    try:
        position = Position(**dict(start.position)).view(file.rules) if start.position else None
    except ValueError as error:
        raise ValueError(f"damaged game record: its starting position: {error}") from None
    try:
        names = None if file.names is None else checked_names(file.names, file.rules)
    except ValueError as error:
        raise ValueError(f"damaged game record: {error}") from None
    key = int.from_bytes(bytes.fromhex(start.key), "big", signed=True)
    rounds = [RoundLog(**dict(log)) for log in file.rounds]
    return Record(file.rules, key, start.deck, position, rounds, file.forfeited, names)


def _decode(text: str | bytes) -> str:
    if not isinstance(text, str | bytes):
        raise ValueError(f"a game record is JSON text, not {type(text).__name__}")
    if len(text) > MAX_BYTES:
        raise ValueError(f"a game record has at most {MAX_BYTES:,} bytes, and this one has {len(text):,}")
    return decode(text) if isinstance(text, bytes) else text.removeprefix("\ufeff")


def _parse(text: str) -> _File:
    problem = "not a game record"
    try:
        version = _Header.model_validate_json(text).version
        if version > VERSION:
            raise ValueError(f"this game record has format version {version}; this release reads up to {VERSION}")
        problem = "damaged game record"
        return _File.model_validate_json(text)
    except ValidationError as error:
        first = error.errors(include_url=False, include_context=False, include_input=False)[0]
        if first["type"] == "json_invalid":
            raise ValueError(_why_unreadable(text)) from None
        place = ".".join(reprlib.repr(part).strip("'") for part in first["loc"])
        message = first["msg"].removeprefix("Value error, ")
        raise ValueError(": ".join(filter(None, [problem, place, message]))) from None


def _why_unreadable(text: str) -> str:
    if f'"{FORMAT}"' in text:
        return "damaged game record: it is cut short, or an edit has broken it; download or save it again"
    return f"not a game record: {'it is not JSON' if text.strip() else 'it is empty'}"
