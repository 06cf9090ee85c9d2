"""Game states as text or pictures, and moves in words. Each is made from a `View`, so it cannot show a hidden card."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from skyjo_env import checks
from skyjo_env.engine.state import Array
from skyjo_env.render.text import render_text

if TYPE_CHECKING:
    from skyjo_env.view import View

MODES = "ansi", "human", "rgb_array"
FRAMES_PER_SECOND = 2


def checked_mode(mode: str | None) -> str | None:
    """Return the `render_mode` in its standard spelling, or raise ValueError if it is unknown."""
    return None if mode is None else checks.choice("render_mode", mode, MODES)


def frame(mode: str | None, view: Callable[[], View]) -> str | Array | None:
    """Draw the `View` that the function `view` returns, for an environment's `render` in the render mode `mode`.

    Return text for "ansi" and an image array for "rgb_array". For "human", print the text and return None. If `mode` is
    None, warn and return None without calling `view`.
    """
    if mode is None:
        warnings.warn("render() draws nothing: make the environment with a render_mode", stacklevel=3)
        return None
    if mode == "rgb_array":
        from skyjo_env.render.picture import render_picture  # imported here, since Pillow is slow to import

        return render_picture(view())
    if mode == "ansi":
        return render_text(view())
    print(render_text(view()))
    return None
