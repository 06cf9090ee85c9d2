"""Where the environments' matches begin: at a deal, a stacked deck, a position, or one that a sampler draws."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import Array
from skyjo_env.position import Position
from skyjo_env.rules import Rules, checked_deck
from skyjo_env.view import View

Sampler: TypeAlias = Callable[[np.random.Generator], Position | View | None]
Positions: TypeAlias = Position | View | Sampler | None
"""A position, or a function that draws one for each match. None is a new deal."""


class Start:
    """A checked `position` or `deck`, or neither."""

    def __init__(self, rules: Rules, position: Positions = None, deck: Any = None) -> None:
        self.rules = rules
        self.deck = checked_deck(deck, rules)
        self.position = position if callable(position) else _movers_view(position, rules)
        if position is not None and len(self.deck):
            raise ValueError("a match starts from a position or from a deck, not from both")

    def overridden(self, position: Positions = None, deck: Any = None) -> "Start":
        """The start for a reset: the given position or deck, or else this one."""
        return self if position is None and deck is None else Start(self.rules, position, deck)

    def view(self, stream: int, match: int) -> View | None:
        """Where that match begins. A sampler draws by the match's key, and so gives it the same start in every form."""
        if not callable(self.position):
            return self.position
        # Hashed, since the key itself would tell the cards.
        seed = checks.stream(derive(stream, match) % 2**64, "position") % 2**64
        return _movers_view(self.position(np.random.default_rng(seed)), self.rules)

    def views(self, streams: Array | int, matches: Array) -> dict[int, View]:
        """Those that begin at a position, by their index among `matches`."""
        if self.position is None:
            return {}
        views = map(self.view, np.broadcast_to(streams, matches.shape).tolist(), matches.tolist())
        return {index: view for index, view in enumerate(views) if view is not None}


def start_options(options: object) -> dict[str, Any]:
    """The `position` and `deck` among a reset's options. PettingZoo requires that unknown ones be accepted."""
    if not isinstance(options, Mapping | None):
        raise ValueError(f'options must be a dict, such as {{"deck": [5, 5, 5]}}, not {type(options).__name__}')
    for name, value in (options or {}).items():
        if isinstance(value, Position | View) and name != "position":
            raise ValueError(f"the option for a position is 'position', not {reprlib.repr(name)}")
    return {name: options.get(name) if options else None for name in ("position", "deck")}


def _movers_view(position: object, rules: Rules) -> View | None:
    if position is None:
        return None
    view = position.view(rules) if isinstance(position, Position) else position
    if not isinstance(view, View):
        raise ValueError(
            "a position must be a Position, the View of the player to move, or a function that takes a numpy "
            f"Generator and returns one of these, not {reprlib.repr(position)}"
        )
    if (to_move := view.to_move) is None:
        raise ValueError("a match cannot start from a position in which nobody is to move")
    if view.player != to_move:
        raise ValueError(f"a match starts from the view of the player to move, {to_move}, not of player {view.player}")
    if view.rules != rules:
        raise ValueError(f"the view has other rules ({view.rules.describe()}): pass Position.of(view) instead")
    return view
