"""Drawing a table as plain text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skyjo_env.engine.state import EMPTY, HIDDEN, ROWS, Phase

if TYPE_CHECKING:
    from skyjo_env.view import View

_SYMBOLS = {HIDDEN: "?", EMPTY: "x"}
_ABREAST = 4
_WIDTH = 20


def render_text(view: View) -> str:
    """Return the table as text: a status line, and then the grids, up to four side by side.

    `?` is a face-down card, and `x` is an empty slot.
    """
    lines = [_heading(view)]
    blocks = [[f"player {seat}, total {total}", *_rows(view, seat)] for seat, total in enumerate(view.totals)]
    for first in range(0, len(blocks), _ABREAST):
        lines.append("")
        for parts in zip(*blocks[first : first + _ABREAST], strict=True):
            lines.append("".join(part.ljust(_WIDTH) for part in parts).rstrip())
    return "\n".join(lines) + "\n"


def render_line(view: View) -> str:
    """Return the visible game state as one line of text for error messages, with slashes between each grid's rows."""
    grids = [" ".join(" / ".join(_rows(view, seat)).split()) for seat in range(view.rules.num_players)]
    return f"{_heading(view)}; totals {list(view.totals)}; grids [{'] ['.join(grids)}]"


def _heading(view: View) -> str:
    held = "a card" if view.held is None else view.held
    status = {
        Phase.OPENING: f"player {view.to_move} turns up a card",
        Phase.CHOOSING: f"player {view.to_move} draws or takes",
        Phase.HOLDING_DRAWN: f"player {view.to_move} drew {held}",
        Phase.HOLDING_TAKEN: f"player {view.to_move} took {held}",
        Phase.REVEAL: "the round is over",
        Phase.OVER: "the match is over",
    }[view.phase]
    finished = "" if view.finisher is None else f" (player {view.finisher} finished)"
    return f"round {view.round + 1}, discard {'none' if view.discard is None else view.discard}: {status}{finished}"


def _rows(view: View, seat: int) -> list[str]:
    grid = view.grids[seat][: view.rules.slots]
    return [" ".join(f"{_SYMBOLS.get(card, card):>2}" for card in grid[row::ROWS]) for row in range(ROWS)]
