"""A table as plain text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skyjo_env.engine.state import EMPTY, HIDDEN, ROWS, Phase

if TYPE_CHECKING:
    from skyjo_env.view import View

_SYMBOLS = {HIDDEN: "?", EMPTY: "x"}
_ABREAST, _WIDTH = 4, 20


def place_name(slot: int) -> str:
    """A slot as players name it, counting from 1."""
    return f"column {slot // ROWS + 1}, row {slot % ROWS + 1}"


def render_text(view: View) -> str:
    """The grids, four abreast, under a line that says where the turn stands. `?` is face down and `x` is empty."""
    lines = [f"round {view.round + 1}, discard {'none' if view.discard is None else view.discard}: {_status(view)}"]
    blocks = [_block(view, player) for player in range(view.rules.num_players)]
    for first in range(0, len(blocks), _ABREAST):
        lines.append("")
        for parts in zip(*blocks[first : first + _ABREAST], strict=True):
            lines.append("".join(part.ljust(_WIDTH) for part in parts).rstrip())
    return "\n".join(lines) + "\n"


def _status(view: View) -> str:
    held = "a card" if view.held is None else view.held
    status = {
        Phase.OPENING: f"player {view.to_move} turns up a card",
        Phase.CHOOSING: f"player {view.to_move} draws or takes",
        Phase.HOLDING_DRAWN: f"player {view.to_move} drew {held}",
        Phase.HOLDING_TAKEN: f"player {view.to_move} took {held}",
        Phase.REVEAL: "the round is over",
        Phase.OVER: "the match is over",
    }[view.phase]
    return status if view.finisher is None else f"{status} (player {view.finisher} finished)"


def _block(view: View, player: int) -> list[str]:
    grid = view.grids[player]
    rows = [" ".join(f"{_SYMBOLS.get(card, card):>2}" for card in grid[row::ROWS]) for row in range(ROWS)]
    return [f"player {player}, total {view.totals[player]}", *rows]
