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
    """Render `view()` in this mode, and return what an environment's `render` should return.

    With no mode, it warns and does not call `view`.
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
