"""What one player knows: all that an agent is ever given."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NoReturn, Self, overload

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls
from skyjo_env.engine.observation import observation_size
from skyjo_env.engine.state import (
    ACTIONS,
    COPIES,
    DRAW,
    EMPTY,
    HIDDEN,
    HIGHEST,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    NOBODY,
    OPENING,
    RULES,
    SLOTS,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
)
from skyjo_env.rules import Rules, checked_rules, stored_rules

Grids = tuple[tuple[int, ...], ...]


class Phase(StrEnum):
    OPENING = "opening"
    CHOOSING = "choosing"
    HOLDING_DRAWN = "holding_drawn"
    HOLDING_TAKEN = "holding_taken"
    OVER = "over"
    REVEAL = "reveal"  # the round's last move is made; a game passes through this at once, `View.after` stops here


PHASES = tuple(Phase)  # in the order of the engine's constants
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


def slot_bits(marked: Array) -> Array:
    """From `[..., slot]` booleans to the engine's bit for each slot."""
    return np.asarray(marked @ (1 << np.arange(SLOTS)))


def grids_of(table: Any, rules: Rules) -> Grids:
    return tuple(map(tuple, table["grid"][: rules.num_players].tolist()))


class View:
    """A frozen picture of the table from one seat. Get one from `Game.view` or `Position.view`."""

    __slots__ = ("_bytes", "player", "rules")
    _bytes: bytes
    player: int
    rules: Rules

    def __init__(self, rules: Rules, player: int, table: bytes) -> None:
        whole = type(table) is bytes and len(table) == TABLE.itemsize
        if not (whole and table.startswith(stored_rules(rules), _RULES_OFFSET) and 0 <= player < rules.num_players):
            raise ValueError("that is no seat at a table under these rules: get a view from Game.view or Position.view")
        object.__setattr__(self, "rules", rules)
        object.__setattr__(self, "player", player)
        object.__setattr__(self, "_bytes", table)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a View is frozen")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a View is frozen")

    def __reduce__(self) -> tuple[type["View"], tuple[Rules, int, bytes]]:
        return View, (self.rules, self.player, self._bytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and (self.player, self._bytes) == (other.player, other._bytes)

    def __hash__(self) -> int:
        return hash((self.player, self._bytes))

    def __repr__(self) -> str:
        names = "player", "to_move", "grids", "discard", "held", "totals", "finisher"
        return f"View(phase='{self.phase}', {', '.join(f'{name}={getattr(self, name)}' for name in names)})"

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
    def held(self) -> int | None:
        """The card in the mover's hand. None if there is none, or if another player drew it."""
        return self._card("held")

    @property
    def to_move(self) -> int | None:
        return seat_or_none(self._table["to_move"])

    @property
    def phase(self) -> Phase:
        return PHASES[int(self._table["phase"])]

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

    def observation(self) -> Array:
        """The environments' vector."""
        observation = np.empty(observation_size(self.rules.num_players), np.float32)
        calls.observe_table(self.tables, self.player, observation)
        return observation

    def shows_card(self, action: int) -> bool:
        """Whether this legal action draws a card or turns one up."""
        return calls.shows_card(self.tables, self.checked_action(action))

    def after(self, action: int, card: int | None = None) -> "View":
        """The view after the observer's `action`, if it draws or turns up `card`; otherwise `card` is ignored.

        Nothing else is guessed: a round's last move leads to `Phase.REVEAL` with the other cards still face down, and
        a tied opening goes to the first of the tied seats.
        """
        action, shown = self.checked_action(action), UNKNOWN
        if self.shows_card(action):
            shown = checks.integer(f"the card that action {action} shows", card, LOWEST, HIGHEST)
            if not (self.draw_odds if action == DRAW else self.flip_odds)[shown - LOWEST]:
                raise ValueError(f"action {action} cannot show a {shown}: none is left where it would come from")
        tables = self.tables
        calls.advance_table(tables, action, shown)
        return View(self.rules, self.player, tables.tobytes())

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


class Views:
    """Many views under the same rules, each of the player to move: what an agent's `act_batch` is given."""

    def __init__(self, rules: Rules, tables: Array) -> None:
        if not (isinstance(tables, np.ndarray) and tables.dtype == TABLE and tables.ndim == 1):
            raise ValueError("expected an array of engine tables: to gather views, call Views.of(*views)")
        self.rules = checked_rules(rules)
        self.tables = np.array(tables)  # engine tables, for kernels: copies, with nothing secret behind them
        for part, sound in _soundness(rules, self.tables).items():
            for row in np.nonzero(~sound)[0]:
                raise ValueError(f"table {row} is not that of a player to move under these rules: see its {part!r}")

    @classmethod
    def from_engine(cls, rules: Rules, tables: Array) -> Self:
        """Unchecked, for tables that the engine has just written."""
        views = cls.__new__(cls)
        views.rules, views.tables = rules, tables
        return views

    @classmethod
    def of(cls, view: View, *others: View) -> Self:
        """A batch of these. With one, an agent can write `act` through `act_batch`."""
        for each in view, *others:
            if not isinstance(each, View):
                raise ValueError(f"expected a View as each argument, not {type(each).__name__}")
            if each.player != each.to_move:
                raise ValueError(f"player {each.player} is not to move, so has no action to choose")
        if any(other.rules != view.rules for other in others):
            raise ValueError("the views of a batch must all have the same rules")
        joined = bytearray().join([each._bytes for each in (view, *others)])
        return cls.from_engine(view.rules, np.frombuffer(joined, TABLE))

    def __len__(self) -> int:
        return len(self.tables)

    @overload
    def __getitem__(self, index: int) -> View: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> View | Self:
        if isinstance(index, slice):
            return self.from_engine(self.rules, self.tables[index].copy())
        table = self.tables[index]
        return View(self.rules, int(table["to_move"]), table.tobytes())

    def __iter__(self) -> Iterator[View]:
        return (self[index] for index in range(len(self)))

    def observation(self) -> Array:
        observations = np.empty((len(self), observation_size(self.rules.num_players)), np.float32)
        calls.observe_tables(self.tables, observations)
        return observations

    def action_mask(self) -> Array:
        masks = np.empty((len(self), ACTIONS), np.int8)
        calls.mask_tables(self.tables, masks)
        return masks


def _soundness(rules: Rules, tables: Array) -> dict[str, Array]:
    """For each part that kernels index by, where it is safe to. Whether play could get there is `Position`'s to say."""
    players, last = rules.num_players, rules.num_players - 1
    ranges: dict[str, tuple[Any, Any]] = {
        "phase": (OPENING, HOLDING_TAKEN),
        "to_move": (0, last),
        "turns": (0, (rules.max_turns + 1) * players),
        "round": (0, rules.max_rounds - 1),
        **dict.fromkeys(["starter", "finisher"], (NOBODY, last)),
        **dict.fromkeys(["grid", "held", "discard", "beneath"], (LOWEST, EMPTY)),
        **dict.fromkeys(["unseen", "pile", "discards"], (0, COPIES)),
    }
    sound = {"rules": tables["rules"] == np.frombuffer(stored_rules(rules), RULES)}
    sound |= {part: (low <= tables[part]) & (tables[part] <= high) for part, (low, high) in ranges.items()}
    sound["held"] &= (tables["held"] <= HIGHEST) == (tables["phase"] >= HOLDING_DRAWN)
    grids = tables["grid"][:, :players]
    sound["face_down"] = tables["face_down"][:, :players] == slot_bits(grids == HIDDEN)
    sound["empty"] = tables["empty"][:, :players] == slot_bits(grids == EMPTY)
    to_draw = (tables["unseen"] + tables["pile"]).sum(axis=1) - (grids == HIDDEN).sum(axis=(1, 2))
    sound["pile_size"] = (tables["pile_size"] == to_draw) & (to_draw >= 0)
    return sound
