"""Parsing the position files that people type. `skyjo_env.Position` checks whether a position is possible."""

import re
import reprlib
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from pydantic import StrictInt

from skyjo_agents.analysis.files import Kind, kind_of, wrong_file
from skyjo_agents.support.files import MAX_TOML_BYTES, parse_toml
from skyjo_agents.support.validation import validated
from skyjo_env import EMPTY, HIDDEN, Phase, Position, RuleKeywords, Rules, View, checks
from skyjo_env.checks import decode
from skyjo_env.engine.state import COLUMNS, HIGHEST, LOWEST, MAX_PLAYERS, MIN_PLAYERS, OPENING_FLIPS, ROWS, SLOTS
from skyjo_env.render.words import place_name

# Undoes the typographic dashes, quotes and invisible characters that word processors and phones insert.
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
    rules: dict[str, Any] | str = field(default_factory=dict)


@dataclass(frozen=True)
class _Player:
    grid: str
    total: StrictInt | None = None


def read_position(path: Path, /, **rules: Any) -> View:
    """Read a position from a TOML file, and return the view of the player to move.

    The keywords override the file's rules, as for `parse_position`.
    """
    with path.open("rb") as file:
        text = position_text(file.read(MAX_TOML_BYTES + 1), str(path))
    try:
        return parse_position(text, **rules)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def position_text(data: bytes, name: str) -> str:
    """Decode an uploaded or opened position file. Refuse a file of another kind, or one that is too large."""
    if (kind := kind_of(data)) not in (Kind.POSITION, Kind.TEXT):
        raise wrong_file(name, kind, Kind.POSITION)
    if len(data) > MAX_TOML_BYTES:
        raise ValueError(f"{name} is larger than the limit of {MAX_TOML_BYTES:,} bytes")
    return decode(data)


def parse_position(text: str, /, *, rules: Rules | str | None = None, **rule_keywords: Unpack[RuleKeywords]) -> View:
    """Read a position from the text of a position file.

    Args:
        text: The position in TOML, with the player to move listed first.
        rules: A `Rules`, "standard" or "mini", which replaces the rules in the text.
        **rule_keywords: Fields of `Rules`, such as `target_score=50`, which override `rules` or those in the text.

    Returns:
        The `View` of the player to move.

    Raises:
        ValueError: If the text does not hold a possible position. The message names the player and the place.
    """
    position, game_rules = typed_position(text, **({} if rules is None else {"rules": rules}), **rule_keywords)
    try:
        return position.view(game_rules)
    except ValueError as error:

        def as_listed(found: re.Match[str]) -> str:
            return f"player {(int(found[1]) - 1 - (position.to_move or 0)) % game_rules.num_players + 1}"

        raise ValueError(re.sub(r"player (\d)", as_listed, str(error))) from None


def typed_position(text: str, /, **rules: Any) -> tuple[Position, Rules]:
    """Parse the TOML text that a user typed into a position file, and return the position and its rules.

    Keywords override the rules in the text. This does not check that the position could arise in a game.
    """
    text = "\n".join(unicodedata.normalize("NFKC", text).translate(_AS_TYPED).splitlines())
    content = parse_toml(text, "the position")
    _check_order(content)
    file = validated(_File, content, "the position")
    count = checks.integer("the number of [[players]]", len(file.players), MIN_PLAYERS, MAX_PLAYERS)
    given = rules.pop("rules", file.rules)
    whole, typed = (None, given) if isinstance(given, dict) else (given, {})
    players_listed = {} if isinstance(whole, Rules) else {"num_players": count}
    game_rules = Rules.from_keywords(players_listed | typed | rules, whole=whole)
    if game_rules.num_players != count:
        raise ValueError(f"the rules are for {game_rules.num_players} players, but the position lists {count}")
    players = [validated(_Player, player, f"player {place}") for place, player in enumerate(file.players, start=1)]
    grids = [_grid(player.grid, f"player {place}", game_rules.columns) for place, player in enumerate(players, start=1)]
    totals = [player.total for player in players]
    if 0 < totals.count(None) < count:
        raise ValueError(f"player {totals.index(None) + 1}: total is missing; give every player's, or nobody's")
    return _position(file, grids, [total or 0 for total in totals], game_rules), game_rules


def _check_order(content: dict[str, Any]) -> None:
    """Refuse a top-level key that was typed below the players, where TOML takes it for a key of the last player."""
    players = content.get("players")
    for player in players if isinstance(players, list) else []:
        for name in "discard", "drawn", "seen", "round", "rules":
            if isinstance(player, dict) and name in player:
                raise ValueError(f"{name} must stand above the first [[players]]")


def _grid(text: str, player: str, columns: int) -> list[int]:
    """Parse one player's three rows of cards, and return the grid's 12 slots column by column."""
    rows = [cards for line in text.splitlines() if (cards := _CARD.findall(line.partition("#")[0]))]
    if len(rows) != ROWS:
        raise ValueError(f"{player}: a grid has {ROWS} rows, not {len(rows)}")
    for row, cards in enumerate(rows, start=1):
        filled_up = len(cards) == COLUMNS and all(_SYMBOLS.get(card) == EMPTY for card in cards[columns:])
        if len(cards) != columns and not filled_up:
            raise ValueError(f"{player}, row {row}: a row has {columns} cards, not {len(cards)} (x is an empty slot)")
        cards += ["x"] * (COLUMNS - len(cards))
    return [_card(rows[slot % ROWS][slot // ROWS], f"{player}, {place_name(slot)}") for slot in range(SLOTS)]


def _card(text: str, place: str) -> int:
    if text in _SYMBOLS:
        return _SYMBOLS[text]
    if re.fullmatch(r"[-+]?[0-9]{1,2}", text) and LOWEST <= int(text) <= HIGHEST:
        return int(text)
    raise ValueError(
        f"{place}: {reprlib.repr(text)} is no card: write {LOWEST} to {HIGHEST}, ? for face down or x for empty"
    )


def _position(file: _File, grids: list[list[int]], totals: list[int], rules: Rules) -> Position:
    count = len(grids)
    phase = phase_of(grids[0], file.drawn, rules)
    # The engine's opening goes by seat from seat 0. So the players who have already opened, whom the file lists last,
    # get the seats before the mover's.
    mover = sum(_has_opened(grid, rules) for grid in grids) if phase is Phase.OPENING else 0
    listed = [(seat - mover) % count for seat in range(count)]
    seated = [grids[index] for index in listed]
    return Position(
        grids=seated,
        totals=[totals[index] for index in listed],
        discard=file.discard,
        held=file.drawn,
        phase=phase,
        to_move=mover,
        finisher=finisher_of(seated, mover),
        buried=sorted(file.seen),
        round=checks.integer("round", file.round, 1, rules.max_rounds) - 1,
    )


def phase_of(movers_grid: list[int], drawn: int | None, rules: Rules) -> Phase:
    """Infer the phase of the turn from the grid of the player to move, and any card that they have drawn."""
    if drawn is not None:
        return Phase.HOLDING_DRAWN
    return Phase.CHOOSING if _has_opened(movers_grid, rules) else Phase.OPENING


def finisher_of(grids: list[list[int]], mover: int) -> int | None:
    """Infer which seat was first to turn up all its cards in this round, or return None if none has.

    It is the first seat after `mover`, the player to move, that has no card face down.

    Seats between that one and `mover` have had their last turn, so they may have no card face down either.
    """
    following = [(mover + offset) % len(grids) for offset in range(1, len(grids))]
    return next((seat for seat in following if HIDDEN not in grids[seat]), None)


def _has_opened(grid: list[int], rules: Rules) -> bool:
    return rules.slots - grid.count(HIDDEN) >= OPENING_FLIPS
