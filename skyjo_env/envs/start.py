"""Where an environment's matches start: a new deal, a given order of cards, or a fixed or sampled position."""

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
"""A position, or a function that samples one for each match. None means a new deal."""


class Start:
    """The validated setting of how matches start, which by default is from a new random deal.

    `position` is a game state to start from, or a function that samples one. `deck` lists the cards to deal first.
    """

    def __init__(self, rules: Rules, position: Positions = None, deck: Any = None) -> None:
        self.rules = rules
        self.deck = checked_deck(deck, rules)
        self.position = position if callable(position) else _movers_view(position, rules)
        if position is not None and len(self.deck):
            raise ValueError("a match starts from a position or from a deck, not from both")

    def overridden(self, position: Positions = None, deck: Any = None) -> "Start":
        """Return a `Start` from the position or deck that was given to one `reset`, or `self` if both are None."""
        return self if position is None and deck is None else Start(self.rules, position, deck)

    def view(self, stream: int, match: int) -> View | None:
        """Return the position at which one match starts, as its player to move sees it, or None for a new deal.

        `stream` is the 64-bit seed of a series of matches, and `match` is the match's number in it. A function that
        samples positions is seeded from both, so the match has the same start in every kind of environment.
        """
        if not callable(self.position):
            return self.position
        # The match's key is hashed, since a sampler that knew the key could work out the cards.
        seed = checks.stream(derive(stream, match) % 2**64, "position") % 2**64
        return _movers_view(self.position(np.random.default_rng(seed)), self.rules)

    def views(self, streams: Array | int, matches: Array) -> dict[int, View]:
        """Return the positions from which these matches start, as views of the player to move.

        A match is identified by the 64-bit seed of a numbered series of matches, in `streams`, and by its number in
        that series, in `matches`. The result is keyed by the index in `matches`, and leaves out the matches that start
        from a new deal.
        """
        if self.position is None:
            return {}
        views = map(self.view, np.broadcast_to(streams, matches.shape).tolist(), matches.tolist())
        return {index: view for index, view in enumerate(views) if view is not None}


def start_options(options: object) -> dict[str, Any]:
    """Return the `position` and `deck` from a reset's options. Other keys are ignored, as PettingZoo requires."""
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
