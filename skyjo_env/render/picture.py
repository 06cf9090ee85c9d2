"""Drawing a table as a picture, for `render_mode="rgb_array"`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skyjo_env.engine.state import COLUMNS, EMPTY, HIDDEN, ROWS, Array, Phase

if TYPE_CHECKING:
    from skyjo_env.view import View

_CLOTH = "#10262e"
_PANEL = "#183640"
_LINE = "#35606d"
_TEXT = "#f4f1e8"
_MUTED = "#9db8bf"
_GOLD = "#ffd166"
_PAPER = "#fffdf7"
_INK = "#14232a"
_BACK = "#27596a"
_BACK_PATTERN = "#4f8fa3"
# Cards are coloured by ranges of values. For each range: its highest value, its background and its text colour.
_BANDS = (
    (-1, "#5a4fcf", _PAPER),
    (0, "#8fd8f2", _INK),
    (4, "#8ed081", _INK),
    (8, "#f7d560", _INK),
    (12, "#cf4438", _PAPER),
)

# In pixels. These sizes make a frame's width and height multiples of 16, as video encoders want.
_CARD_WIDTH = 48
_CARD_HEIGHT = 64
_GAP = 8
_MARGIN = 16
_SEAT_WIDTH = 240
_SEAT_HEIGHT = 256
_SEAT_TITLE = 36
_HEADER = 112
_SMOOTHING = 4  # Pillow draws jagged shapes, so cards are drawn larger and shrunk


def render_picture(view: View) -> Array:
    """Draw a view as a `[height, width, 3]` uint8 array, whose size depends only on the number of players."""
    players = view.rules.num_players
    rows = 1 if players <= 4 else 2
    abreast = -(-players // rows)
    width, height = _MARGIN + abreast * (_SEAT_WIDTH + _MARGIN), _HEADER + rows * (_SEAT_HEIGHT + _MARGIN)
    image = Image.new("RGB", (width, height), _CLOTH)
    _draw_header(image, view)
    for seat in range(players):
        row, column = divmod(seat, abreast)
        left, top = _MARGIN + column * (_SEAT_WIDTH + _MARGIN), _HEADER + row * (_SEAT_HEIGHT + _MARGIN)
        _draw_seat(image, view, seat, left, top)
    return np.array(image)


def _draw_header(image: Image.Image, view: View) -> None:
    draw = ImageDraw.Draw(image)
    draw.text((_MARGIN, 48), f"Round {view.round + 1}", _TEXT, _font(28), anchor="ls")
    draw.text((_MARGIN, 76), _status(view), _GOLD, _font(16), anchor="ls")
    holding = view.phase in (Phase.HOLDING_DRAWN, Phase.HOLDING_TAKEN)
    piles = {
        f"pile {view.pile_size}": HIDDEN if view.pile_size else EMPTY,
        "discard": EMPTY if view.discard is None else view.discard,
        "in hand": view.held if view.held is not None else HIDDEN if holding else EMPTY,
    }
    pitch = _CARD_WIDTH + 2 * _GAP
    for index, (label, card) in enumerate(piles.items()):
        left = image.width - _GAP - (len(piles) - index) * pitch
        image.paste(_card(card), (left, _MARGIN), _card(card))
        draw.text((left + _CARD_WIDTH // 2, _MARGIN + _CARD_HEIGHT + 18), label, _MUTED, _font(13), anchor="ms")


def _status(view: View) -> str:
    if view.to_move is None:
        return "The match is over" if view.phase is Phase.OVER else "The round is over"
    if view.phase is Phase.OPENING:
        return f"Player {view.to_move} turns up a card"
    return f"Player {view.to_move}'s {'turn' if view.finisher is None else 'last turn'}"


def _draw_seat(image: Image.Image, view: View, seat: int, left: int, top: int) -> None:
    draw = ImageDraw.Draw(image)
    outline = _GOLD if seat == view.to_move else _PANEL
    draw.rounded_rectangle((left, top, left + _SEAT_WIDTH - 1, top + _SEAT_HEIGHT - 1), 12, _PANEL, outline, 2)
    inset = (_SEAT_WIDTH - COLUMNS * (_CARD_WIDTH + _GAP) + _GAP) // 2
    name = f"Player {seat}, finisher" if seat == view.finisher else f"Player {seat}"
    draw.text((left + inset, top + 25), name, _TEXT, _font(16), anchor="ls")
    draw.text((left + _SEAT_WIDTH - inset, top + 25), f"total {view.totals[seat]}", _MUTED, _font(16), anchor="rs")
    inset += (COLUMNS - view.rules.columns) * (_CARD_WIDTH + _GAP) // 2
    for slot, card in enumerate(view.grids[seat][: view.rules.slots]):
        column, row = divmod(slot, ROWS)
        corner = left + inset + column * (_CARD_WIDTH + _GAP), top + _SEAT_TITLE + row * (_CARD_HEIGHT + _GAP)
        image.paste(_card(card), corner, _card(card))


@cache
def _card(card: int) -> Image.Image:
    unit = _SMOOTHING
    width, height = _CARD_WIDTH * unit, _CARD_HEIGHT * unit
    image = Image.new("RGBA", (width, height))
    draw = ImageDraw.Draw(image)
    box = (0, 0, width - 1, height - 1)
    x = width // 2
    y = height // 2
    if card == EMPTY:
        draw.rounded_rectangle(box, 7 * unit, None, _LINE, unit)
    elif card == HIDDEN:
        draw.rounded_rectangle(box, 7 * unit, _BACK, _BACK_PATTERN, 2 * unit)
        far, near = 14 * unit, 3 * unit
        star = [(0, -far), (near, -near), (far, 0), (near, near), (0, far), (-near, near), (-far, 0), (-near, -near)]
        draw.polygon([(x + dx, y + dy) for dx, dy in star], _BACK_PATTERN)
    else:
        colour, ink = next((colour, ink) for highest, colour, ink in _BANDS if card <= highest)
        draw.rounded_rectangle(box, 7 * unit, colour, _PAPER, 2 * unit)
        draw.text((x, y), str(card), ink, _font(28 * unit), anchor="mm", stroke_width=unit // 2)
    return image.reduce(unit)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
