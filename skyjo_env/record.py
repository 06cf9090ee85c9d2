"""The JSON record of a match: its rules, start, actions and the cards that came.

Replaying forces every card, so a record outlives any change to the generator. The key only decides the future of a
match that was recorded unfinished.
"""

import dataclasses
import json
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skyjo_env import checks
from skyjo_env.engine import calls
from skyjo_env.engine.chance import LOTS
from skyjo_env.engine.state import DRAW, HIGHEST, LOWEST
from skyjo_env.game import Game, RoundLog
from skyjo_env.position import Position
from skyjo_env.rules import Rules

FORMAT: Literal["skyjo-game"] = "skyjo-game"
VERSION = 1
MAX_BYTES = 16_000_000


class _Header(BaseModel):
    model_config = ConfigDict(strict=True)

    format: Literal["skyjo-game"]
    version: Annotated[int, Field(ge=1)]


class _Start(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    key: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]  # text, since JavaScript rounds 64-bit numbers
    deck: list[int] = []
    position: Position | None = None


class _Record(_Header):
    model_config = ConfigDict(extra="forbid")

    rules: Rules
    start: _Start
    rounds: Annotated[list[RoundLog], Field(min_length=1)]
    forfeited: bool = False


def _record(game: Game) -> _Record:
    start = _Start(
        key=int(game._games[0]["secret"]["key"]).to_bytes(8, "big", signed=True).hex(),
        deck=game._deck,
        position=None if game._position is None else Position.of(game._position),
    )
    logs = [dataclasses.replace(log, actions=log.actions.copy(), draws=log.draws.copy()) for log in game._logs]
    return _Record(
        format=FORMAT, version=VERSION, rules=game.rules, start=start, rounds=logs, forfeited=game._forfeited
    )


def write(game: Game) -> str:
    return _record(game).model_dump_json()


def read(text: str | bytes) -> Game:
    if not isinstance(text, str | bytes):
        raise ValueError(f"a game record is JSON text, not {type(text).__name__}")
    if len(text) > MAX_BYTES:
        raise ValueError(f"a game record has at most {MAX_BYTES:,} bytes, and this one has {len(text):,}")
    text = (text if isinstance(text, str) else text.decode(json.detect_encoding(text))).removeprefix("\ufeff")
    try:
        version = _Header.model_validate_json(text).version
        if version > VERSION:
            raise ValueError(f"this game record has format version {version}; this release reads up to {VERSION}")
        record = _Record.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"not a game record: {'.'.join(map(str, first['loc'])) or 'JSON'}: {first['msg']}") from None
    game = _start(record)
    for _ in _play(record, game):
        pass
    return game


def replay(game: Game) -> Iterator[tuple[Game, int]]:
    record = _record(game)
    replayed = _start(record)
    return ((replayed, action) for action in _play(record, replayed))


def _start(record: _Record) -> Game:
    start = record.start
    if start.position and start.deck:
        raise ValueError("damaged game record: it starts from both a position and a deck")
    key = int.from_bytes(bytes.fromhex(start.key), "big", signed=True)
    return Game.from_key(record.rules, key, start.deck, start.position.view(record.rules) if start.position else None)


def _play(record: _Record, game: Game) -> Iterator[int]:
    """Play the record into `game`, pausing before each action."""
    for number, log in enumerate(record.rounds):
        place = f"round {number + 1}"
        try:
            if len(game._logs) != number + 1:
                raise ValueError("the match is over" if game.over else "the round before it has not ended")
            _force_deal(game, log, first=number == 0)
            draws = iter(log.draws)
            for move, action in enumerate(log.actions, start=1):
                place = f"round {number + 1}, move {move}"
                if len(game._rounds) > number:
                    raise ValueError("the round has ended already")
                place += f" (seat {game.player})"
                yield action
                if action == DRAW and DRAW in game.legal_actions():
                    _force_draw(game, next(draws, None))
                game.step(action)
            if next(draws, None) is not None:
                raise ValueError("more cards are listed than were drawn")
        except ValueError as error:
            raise ValueError(f"damaged game record: {place}: {error}") from None
    if len(game._logs) != len(record.rounds):
        raise ValueError(f"damaged game record: the deal of round {len(game._logs)} is missing")
    if record.forfeited:
        game.forfeit()


def _force_deal(game: Game, log: RoundLog, first: bool) -> None:
    expected, whole = len(game._logs[-1].cards), not first or game._position is None
    if len(log.cards) != expected:
        raise ValueError(f"{len(log.cards)} cards are dealt, not {expected}")
    cards = checks.deck(log.cards + (game._deck[expected:] if first else []))
    if not calls.deal_again(game._games, cards, whole):
        raise ValueError("the face-down cards are not among the unseen ones")
    game._games["secret"]["lot"] = checks.integer("the lot", log.lot, 0, LOTS - 1)
    game._logs[-1] = game._log_deal(whole)


def _force_draw(game: Game, card: int | None) -> None:
    wanted = np.array([checks.integer("the drawn card", card, LOWEST, HIGHEST)], np.int8)
    if not calls.stack_draw(game._games, wanted):
        raise ValueError(f"the draw pile holds no {card}")
