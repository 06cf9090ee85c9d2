"""What one player knows: all that an agent is ever given."""

import threading
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls
from skyjo_env.engine.moves import MOVE, History
from skyjo_env.engine.observation import Observation, empty_observations
from skyjo_env.engine.state import ACTIONS, DRAW, HIGHEST, LOWEST, NOBODY, SLOTS, TABLE, UNKNOWN, VALUES, Array, Phase
from skyjo_env.render.text import render_line, render_text
from skyjo_env.rules import Rules, stored_rules

Grids = tuple[tuple[int, ...], ...]


_PHASES = tuple(Phase)
_DUTIES = {
    Phase.OPENING: "must turn up a face-down card",
    Phase.CHOOSING: "must draw or take the discard",
    Phase.HOLDING_DRAWN: "must place the drawn card or turn one up",
    Phase.HOLDING_TAKEN: "must place the taken card",
}
_RULES_OFFSET = TABLE.fields["rules"][1]  # type: ignore[index]


def seat_or_none(seat: Any) -> int | None:
    return None if seat == NOBODY else int(seat)


def actions_in(bits: int) -> list[int]:
    return [action for action in range(ACTIONS) if bits >> action & 1]


def listed_cards(counts: Array) -> list[int]:
    """From the engine's count of each value to the cards, in ascending order."""
    return [LOWEST + index for index, count in enumerate(counts.tolist()) for _ in range(count)]


def slot_bits(marked: Array) -> Array:
    """From `[..., slot]` booleans to the engine's bit for each slot."""
    return np.asarray(marked @ (1 << np.arange(SLOTS)))


def grids_of(table: Any, rules: Rules) -> Grids:
    return tuple(map(tuple, table["grid"][: rules.num_players].tolist()))


class View:
    """A frozen picture of the table from one seat. Get one from `Game.view` or `Position.view`."""

    __slots__ = ("_bytes", "_game", "_moves", "player", "rules")
    _bytes: bytes
    _moves: bytes  # packed, and all public
    _game: int  # which game this is, by `new_game_numbers`
    player: int
    rules: Rules

    def __init__(self, rules: Rules, player: int, table: bytes, moves: bytes = b"", game: int = 0) -> None:
        whole = type(table) is bytes and len(table) == TABLE.itemsize
        if not (whole and table.startswith(stored_rules(rules), _RULES_OFFSET) and 0 <= player < rules.num_players):
            raise ValueError("that is no seat at a table under these rules: get a view from Game.view or Position.view")
        object.__setattr__(self, "rules", rules)
        object.__setattr__(self, "player", player)
        object.__setattr__(self, "_bytes", table)
        object.__setattr__(self, "_moves", moves)
        object.__setattr__(self, "_game", game)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a View is frozen")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a View is frozen")

    def __reduce__(self) -> tuple[type["View"], tuple[Rules, int, bytes, bytes]]:
        return View, (self.rules, self.player, self._bytes, self._moves)  # a game's number holds in one process only

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and (self.player, self._bytes) == (other.player, other._bytes)

    def __hash__(self) -> int:
        return hash((self.player, self._bytes))

    def __repr__(self) -> str:
        return f"<View of player {self.player}, {render_line(self)}>"

    def __str__(self) -> str:
        return render_text(self).rstrip()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Show the table in a notebook too."""
        printer.text(str(self))

    @property
    def tables(self) -> Array:
        """For kernels: a new array that holds this one engine table."""
        return np.frombuffer(bytearray(self._bytes), TABLE)

    @property
    def _table(self) -> Any:
        return np.frombuffer(self._bytes, TABLE)[0]

    def _card(self, field: str) -> int | None:
        card = int(self._table[field])
        return card if card <= HIGHEST else None

    @property
    def grids(self) -> Grids:
        """`[player][slot]`, by seat: a value, HIDDEN or EMPTY."""
        return grids_of(self._table, self.rules)

    @property
    def discard(self) -> int | None:
        return self._card("discard")

    @property
    def discards(self) -> tuple[int, ...]:
        """The discard pile's cards. The last is the top one, after the one beneath it; the rest come in no order.

        With replacement, only those two are kept.
        """
        counts = self._table["discards"].copy()
        uppermost = [card for card in (self._card("beneath"), self.discard) if card is not None]
        for card in uppermost:
            counts[card - LOWEST] -= 1
        return *listed_cards(counts.clip(0)), *uppermost

    @property
    def history(self) -> History:
        """The match's moves so far, as this player saw them."""
        return History(self._moves, self.player, self.held, self.round, self.turns)

    @property
    def held(self) -> int | None:
        """The card in the mover's hand. None if there is none, or if another player drew it."""
        return self._card("held")

    @property
    def to_move(self) -> int | None:
        return seat_or_none(self._table["to_move"])

    @property
    def phase(self) -> Phase:
        return _PHASES[int(self._table["phase"])]

    @property
    def totals(self) -> tuple[int, ...]:
        return tuple(self._table["totals"][: self.rules.num_players].tolist())

    @property
    def finisher(self) -> int | None:
        return seat_or_none(self._table["finisher"])

    @property
    def round(self) -> int:
        """The round being played, from 0."""
        return int(self._table["round"])

    @property
    def turns(self) -> int:
        """Turns completed in this round, by all players together."""
        return int(self._table["turns"])

    @property
    def pile_size(self) -> int:
        return int(self._table["pile_size"])

    @property
    def legal_actions(self) -> list[int]:
        """Sorted, as `Game.legal_actions()` is, and empty unless the observer is to move."""
        return actions_in(calls.legal(self.tables)) if self.player == self.to_move else []

    @property
    def draw_odds(self) -> Array:
        """The chances that the next draw brings −2, −1, ..., 12."""
        return self._odds()[0]

    @property
    def flip_odds(self) -> Array:
        """The chances that a face-down card is −2, −1, ..., 12."""
        return self._odds()[1]

    def _odds(self) -> tuple[Array, Array]:
        draws, flips = np.empty(VALUES), np.empty(VALUES)
        calls.odds(self.tables, draws, flips)
        return draws, flips

    def observation(self, kind: Observation = "full") -> Array:
        """The environments' vector."""
        number = checks.observation(kind)
        observation = empty_observations(self.rules.num_players, number)
        calls.observe_table(self.tables, self.player, number, observation)
        return observation

    def shows_card(self, action: int) -> bool:
        """Whether this legal action draws a card or turns one up."""
        return calls.shows_card(self.tables, self.checked_action(action))

    def after(self, action: int, card: int | None = None) -> "View":
        """The view after the observer's `action`, if it draws or turns up `card`; otherwise `card` is ignored.

        Nothing else is guessed: a round's last move leads to `Phase.REVEAL` with the other cards still face down, and
        a tied opening goes to the first of the tied seats.
        """
        action = self.checked_action(action)
        shown = UNKNOWN
        if self.shows_card(action):
            shown = checks.integer(f"the card that action {action} shows", card, LOWEST, HIGHEST)
            if not (self.draw_odds if action == DRAW else self.flip_odds)[shown - LOWEST]:
                raise ValueError(f"action {action} cannot show a {shown}: none is left where it would come from")
        tables = self.tables
        move = MOVE.type(calls.advance_table(tables, action, shown))
        return View(self.rules, self.player, tables.tobytes(), self._moves + move.tobytes(), self._game)

    def checked_action(self, action: int) -> int:
        """`action` as a plain int, if it is legal."""
        action = checks.action(action)
        if action not in self.legal_actions:
            raise self.refusal(action)
        return action

    def refusal(self, action: int) -> IllegalAction:
        """The error that explains why `action` is not allowed."""
        if self.to_move is None:
            reason = "the match is over" if self.phase is Phase.OVER else "the round is over"
        elif self.to_move != self.player:
            reason = f"player {self.to_move} is to move, not player {self.player}"
        else:
            reason = f"player {self.player} {_DUTIES[self.phase]}, with one of {self.legal_actions}"
        return IllegalAction(f"action {action} is illegal: {reason}")


def tables_of(views: Iterable[View]) -> Array:
    """For kernels: a new array of these views' engine tables."""
    return np.frombuffer(bytearray().join([view._bytes for view in views]), TABLE)


_numbering = threading.Lock()
_next_number = 1  # 0 stands for a view that belongs to no game


def new_game_numbers(count: int) -> int:
    """The first of `count` numbers that no other game in this process has: one agent may play in many environments."""
    global _next_number
    with _numbering:
        _next_number += count
        return _next_number - count
