"""`View`, which holds what one player knows, and is all that an agent is ever given."""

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
    """Convert a seat number from compiled code to an int, or to None if it is -1, which stands for no player."""
    return None if seat == NOBODY else int(seat)


def actions_in(bits: int) -> list[int]:
    """Return the sorted actions whose bits are set in a bit mask."""
    return [action for action in range(ACTIONS) if bits >> action & 1]


def listed_cards(counts: Array) -> list[int]:
    """Expand the engine's count of each card value into a list of the cards, in ascending order."""
    return [LOWEST + index for index, count in enumerate(counts.tolist()) for _ in range(count)]


def slot_bits(marked: Array) -> Array:
    """Pack `[..., 12]` booleans, one for each slot, into bit masks with slot 0 as the lowest bit."""
    return np.asarray(marked @ (1 << np.arange(SLOTS)))


def grids_of(table: Any, rules: Rules) -> Grids:
    """Return the players' grids from a game state's `TABLE` record, as nested tuples indexed by `[player][slot]`."""
    return tuple(map(tuple, table["grid"][: rules.num_players].tolist()))


class View:
    """What one player knows at one moment of a match. It is all that an agent is given.

    Get a view from `Game.view` or `Position.view`, and do not call the constructor. A view is frozen and hashable. Two
    views are equal if the same player sees the same table, whatever their histories. Printing a view shows the table.

    Example:
        >>> from skyjo_env import DRAW, FLIP, Game
        >>> game = Game(seed=0)
        >>> for action in [FLIP, FLIP + 1] * 2:  # each player turns up two cards
        ...     round_over = game.step(action)
        >>> view = game.view(game.player)
        >>> view.legal_actions
        [24, 25]
        >>> view.after(DRAW, card=-2).held
        -2
    """

    __slots__ = ("_bytes", "_game", "_moves", "player", "rules")
    _bytes: bytes
    _moves: bytes  # the match's moves so far, in 16 bits each; they hold only public information
    _game: int  # the game's number from `new_game_numbers`, on which `Views.key` is based
    player: int
    """The seat of the observer, the player whose view this is."""
    rules: Rules
    """The rules of the match."""

    def __init__(self, rules: Rules, player: int, table: bytes, moves: bytes = b"", game: int = 0) -> None:
        whole = type(table) is bytes and len(table) == TABLE.itemsize
        if not (whole and table.startswith(stored_rules(rules), _RULES_OFFSET) and 0 <= player < rules.num_players):
            raise ValueError(
                "the table or the seat does not fit these rules: get a view from Game.view or Position.view"
            )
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
        # `_game` is left out, since a game's number is valid in one process only.
        return View, (self.rules, self.player, self._bytes, self._moves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and (self.player, self._bytes) == (other.player, other._bytes)

    def __hash__(self) -> int:
        return hash((self.player, self._bytes))

    def __repr__(self) -> str:
        return f"<View of player {self.player}, {render_line(self)}>"

    def __str__(self) -> str:
        return render_text(self).rstrip()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Show the table when a notebook displays the view."""
        printer.text(str(self))

    @property
    def tables(self) -> Array:
        """A new array of one `TABLE` record, which is this view's game state in the form that compiled code takes.

        :meta private:
        """
        return np.frombuffer(bytearray(self._bytes), TABLE)

    @property
    def _table(self) -> Any:
        return np.frombuffer(self._bytes, TABLE)[0]

    def _card(self, field: str) -> int | None:
        card = int(self._table[field])
        return card if card <= HIGHEST else None

    @property
    def grids(self) -> Grids:
        """The cards as `grids[seat][slot]`, each a value, `HIDDEN` or `EMPTY`. A grid always has twelve slots."""
        return grids_of(self._table, self.rules)

    @property
    def discard(self) -> int | None:
        """The top card of the discard pile, or None if the pile is empty."""
        return self._card("discard")

    @property
    def discards(self) -> tuple[int, ...]:
        """The cards of the discard pile, with the top card last and the card beneath it just before.

        The order of the deeper cards means nothing. If the rules draw cards with replacement, the result has
        only the top two cards.
        """
        counts = self._table["discards"].copy()
        uppermost = [card for card in (self._card("beneath"), self.discard) if card is not None]
        for card in uppermost:
            counts[card - LOWEST] -= 1
        return *listed_cards(counts.clip(0)), *uppermost

    @property
    def history(self) -> History:
        """The match's moves so far as this player saw them, as a sequence of `Move`.

        The sequence acts as a tuple, but builds a `Move` only when it is read. Another player's draw does not show the
        drawn card. That card appears in the field `held` of that player's next move, which places or discards it.
        """
        return History(self._moves, self.player, self.held, self.round, self.turns)

    @property
    def held(self) -> int | None:
        """The card in the hand of the player to move. It is None if there is none, or if another player drew it."""
        return self._card("held")

    @property
    def to_move(self) -> int | None:
        """The seat of the player to move, or None if the round or the match is over."""
        return seat_or_none(self._table["to_move"])

    @property
    def phase(self) -> Phase:
        """The stage of play, which decides what kind of action comes next."""
        return _PHASES[int(self._table["phase"])]

    @property
    def totals(self) -> tuple[int, ...]:
        """Each seat's points, summed over the rounds that have been scored."""
        return tuple(self._table["totals"][: self.rules.num_players].tolist())

    @property
    def finisher(self) -> int | None:
        """The seat of the first player with no face-down card left in this round, or None if there is none yet."""
        return seat_or_none(self._table["finisher"])

    @property
    def round(self) -> int:
        """The number of the current round, from 0."""
        return int(self._table["round"])

    @property
    def turns(self) -> int:
        """The number of turns completed in this round, by all players together."""
        return int(self._table["turns"])

    @property
    def pile_size(self) -> int:
        """The number of cards in the draw pile."""
        return int(self._table["pile_size"])

    @property
    def legal_actions(self) -> list[int]:
        """The sorted legal actions of this view's player. The list is empty unless that player is to move."""
        return actions_in(calls.legal(self.tables)) if self.player == self.to_move else []

    @property
    def draw_odds(self) -> Array:
        """`[15]`, the probabilities that the next card drawn is −2, −1, ..., 12."""
        return self._odds()[0]

    @property
    def flip_odds(self) -> Array:
        """`[15]`, the probabilities that any one face-down card is −2, −1, ..., 12."""
        return self._odds()[1]

    def _odds(self) -> tuple[Array, Array]:
        draws, flips = np.empty(VALUES), np.empty(VALUES)
        calls.odds(self.tables, draws, flips)
        return draws, flips

    def observation(self, kind: Observation = "full") -> Array:
        """Return the observation vector that the environments would give this player.

        Args:
            kind: `"full"`, `"no_counts"` or `"tokens"`.

        Returns:
            A new float32 vector, or an int8 one for tokens. `observation_slices` locates its parts.
        """
        number = checks.observation(kind)
        observation = empty_observations(self.rules.num_players, number)
        calls.observe_table(self.tables, self.player, number, observation)
        return observation

    def shows_card(self, action: int) -> bool:
        """Return whether an action reveals a card, by drawing it or by uncovering a face-down slot.

        Args:
            action: One of `legal_actions`.

        Raises:
            IllegalAction: If the action is not legal.
        """
        return calls.shows_card(self.tables, self.checked_action(action))

    def after(self, action: int, card: int | None = None) -> "View":
        """Return the view that this view's player would have after an action.

        No card but `card` is guessed. So a round's last move leads to `Phase.REVEAL`, unscored and with the other cards
        still face down. If the opening cards tie for the right to start, the first of the tied seats starts.

        Args:
            action: One of `legal_actions`.
            card: The value of the card that the action draws or uncovers. It is required if `shows_card(action)`, and
                ignored otherwise.

        Raises:
            IllegalAction: If the action is not legal.
            ValueError: If `card` is needed and missing, or no card of that value is left to show.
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
        """Return `action` as a plain int, or raise `IllegalAction` if it is not legal in this view.

        :meta private:
        """
        action = checks.action(action)
        if action not in self.legal_actions:
            raise self.refusal(action)
        return action

    def refusal(self, action: int) -> IllegalAction:
        """Return, without raising it, an `IllegalAction` that explains why `action` is not legal in this view.

        :meta private:
        """
        if self.to_move is None:
            reason = "the match is over" if self.phase is Phase.OVER else "the round is over"
        elif self.to_move != self.player:
            reason = f"player {self.to_move} is to move, not player {self.player}"
        else:
            reason = f"player {self.player} {_DUTIES[self.phase]}, with one of {self.legal_actions}"
        return IllegalAction(f"action {action} is illegal: {reason}")


def tables_of(views: Iterable[View]) -> Array:
    """Return these views' game states as a new array of `TABLE` records, which is the form that compiled code takes."""
    return np.frombuffer(bytearray().join([view._bytes for view in views]), TABLE)


_numbering = threading.Lock()
_next_number = 1  # 0 stands for a view that belongs to no game


def new_game_numbers(count: int) -> int:
    """Reserve `count` consecutive game numbers that are unique in this process, and return the first.

    They make up `Views.key`, the id under which a batched agent keeps its memory of a game. That id has to be unique
    even if one agent plays in several environments.
    """
    global _next_number
    with _numbering:
        _next_number += count
        return _next_number - count
