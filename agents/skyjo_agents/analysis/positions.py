"""Positions as people type them. Whether one is possible is for `skyjo_env.Position` to say."""

import re
import reprlib
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import StrictInt

from skyjo_agents.files import MAX_TOML_BYTES, parse_toml, read_text
from skyjo_agents.validation import validated
from skyjo_env import EMPTY, HIDDEN, Phase, Position, Rules, View, checks
from skyjo_env.engine.state import COLUMNS, HIGHEST, LOWEST, MAX_PLAYERS, MIN_PLAYERS, OPENING_FLIPS, ROWS, SLOTS
from skyjo_env.position import place_name

# What word processors and phones make of the keyboard's minus sign and quotes.
_AS_TYPED = str.maketrans("−‐‑‒–—“”„‘’", '------"""\'\'', "\u200b\ufeff")
_SYMBOLS = {"?": HIDDEN, "x": EMPTY, "X": EMPTY, "×": EMPTY}
_CARD = re.compile(r"[^\s,;|]+")


@dataclass(frozen=True)
class _File:
    discard: StrictInt
    players: list[Any]
    drawn: StrictInt | None = None
    seen: list[StrictInt] = field(default_factory=list)
    round: StrictInt = 1
    rules: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Player:
    grid: str
    total: StrictInt | None = None


def read_position(path: Path, /, **rules: Any) -> View:
    text = read_text(path, MAX_TOML_BYTES)
    try:
        return parse_position(text, **rules)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def parse_position(text: str, /, **rules: Any) -> View:
    """The mover's view of a position in TOML. Fields of `Rules`, given as keywords, override those in the text."""
    text = "\n".join(unicodedata.normalize("NFKC", text).translate(_AS_TYPED).splitlines())
    content = parse_toml(text, "the position")
    _check_order(content)
    file = validated(_File, content, "the position")
    count = checks.integer("the number of [[players]]", len(file.players), MIN_PLAYERS, MAX_PLAYERS)
    game_rules = Rules.from_keywords({"num_players": count, **file.rules, **rules})
    if game_rules.num_players != count:
        raise ValueError(f"the rules are for {game_rules.num_players} players, but the position lists {count}")
    players = [validated(_Player, player, f"player {place}") for place, player in enumerate(file.players, start=1)]
    grids = [_grid(player.grid, f"player {place}") for place, player in enumerate(players, start=1)]
    totals = [player.total for player in players]
    if 0 < totals.count(None) < count:
        raise ValueError(f"player {totals.index(None) + 1}: total is missing; give every player's, or nobody's")
    return _view(file, grids, [total or 0 for total in totals], game_rules)


def _check_order(content: dict[str, Any]) -> None:
    """TOML gives a line typed at the end of the file to the last player."""
    players = content.get("players")
    for player in players if isinstance(players, list) else []:
        for name in "discard", "drawn", "seen", "round":
            if isinstance(player, dict) and name in player:
                raise ValueError(f"{name} must stand above the first [[players]]")


def _grid(text: str, player: str) -> list[int]:
    rows = [cards for line in text.splitlines() if (cards := _CARD.findall(line.partition("#")[0]))]
    if len(rows) != ROWS:
        raise ValueError(f"{player}: a grid has {ROWS} rows, not {len(rows)}")
    for row, cards in enumerate(rows, start=1):
        if len(cards) != COLUMNS:
            raise ValueError(f"{player}, row {row}: a row has {COLUMNS} cards, not {len(cards)} (x is an empty slot)")
    return [_card(rows[slot % ROWS][slot // ROWS], f"{player}, {place_name(slot)}") for slot in range(SLOTS)]


def _card(text: str, place: str) -> int:
    if text in _SYMBOLS:
        return _SYMBOLS[text]
    if re.fullmatch(r"[-+]?[0-9]{1,2}", text) and LOWEST <= int(text) <= HIGHEST:
        return int(text)
    raise ValueError(
        f"{place}: {reprlib.repr(text)} is no card: write {LOWEST} to {HIGHEST}, ? for face down or x for empty"
    )


def _view(file: _File, grids: list[list[int]], totals: list[int], rules: Rules) -> View:
    count = len(grids)
    opened = [SLOTS - grid.count(HIDDEN) >= OPENING_FLIPS for grid in grids]
    phase = Phase.HOLDING_DRAWN if file.drawn is not None else Phase.CHOOSING if opened[0] else Phase.OPENING
    # Seat 0 opens first, so in the opening those who are done, listed last, sit before the mover.
    mover = sum(opened) if phase is Phase.OPENING else 0
    listed = [(seat - mover) % count for seat in range(count)]
    position = Position(
        grids=[grids[index] for index in listed],
        totals=[totals[index] for index in listed],
        discard=file.discard,
        held=file.drawn,
        phase=phase,
        to_move=mover,
        # Anyone listed after the finisher has had a last turn, and may have nothing face down either.
        finisher=next((seat for seat in range(1, count) if HIDDEN not in grids[listed[seat]]), None),
        buried=sorted(file.seen),
        round=checks.integer("round", file.round, 1, rules.max_rounds) - 1,
    )
    try:
        return position.view(rules)
    except ValueError as error:
        as_listed = re.sub(r"player (\d)", lambda found: f"player {listed[int(found[1]) - 1] + 1}", str(error))
        raise ValueError(as_listed) from None
