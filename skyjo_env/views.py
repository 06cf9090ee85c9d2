"""`Views`, the batch of views that `act_batch` takes, and the log of moves that gives the views their histories."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple, Self, overload

import numpy as np

from skyjo_env import checks
from skyjo_env.deck import counts_of
from skyjo_env.engine import calls
from skyjo_env.engine.moves import MOVE, have_not_moved
from skyjo_env.engine.observation import Observation, empty_observations
from skyjo_env.engine.state import (
    ACTIONS,
    EMPTY,
    HIDDEN,
    HIGHEST,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    MAX_PLAYERS,
    NOBODY,
    OPENING,
    RULES,
    SECRET,
    TABLE,
    Array,
)
from skyjo_env.jit import assign, inlined, kernel
from skyjo_env.jit.primitives import prefetch
from skyjo_env.rules import Rules, checked_rules, stored_rules
from skyjo_env.view import View, new_game_numbers, slot_bits, tables_of

_FIRST_ROOM = 256  # the moves that a `MoveLog` can hold for each game at first
_BYTES_IN_USE = TABLE.itemsize + SECRET.itemsize  # the part of a `GAME` record that most steps touch


class Histories(NamedTuple):
    """The moves so far of many views, in one flat array.

    The moves of view `i` are `moves[starts[i]:][:lengths[i]]`, each packed into one integer. `games[i]` is the id of
    the game that the view comes from, on which `Views.key` is based.
    """

    moves: Array
    starts: Array
    lengths: Array
    games: Array


def no_histories(count: int) -> Histories:
    """Return empty move histories for `count` views that were not taken from a running game.

    Each view gets a different negative number as its game's id, so that no `Views.key` equals that of a real game.
    """
    nothing = np.zeros(count, np.int64)
    return Histories(np.zeros(0, MOVE), nothing, nothing, -1 - np.arange(count))


class Views:
    """A batch of `n` views under the same rules, each of the player to move. An agent's `act_batch` takes one.

    Get one from `Views.of` or `Batch.views`, and do not call the constructor. Iterating, or indexing with an integer,
    gives a `View`. Indexing with a slice or an array gives a smaller `Views`.

    Attributes:
        rules: The `Rules` of all the views.

    Example:
        >>> from skyjo_env import Game, Views
        >>> views = Views.of(Game(seed=0).view(0), Game(seed=1).view(0))
        >>> views.observation().shape, views.action_mask().shape
        ((2, 196), (2, 26))
        >>> views.first.tolist()
        [True, True]
    """

    def __init__(self, rules: Rules, tables: Array) -> None:
        if not (isinstance(tables, np.ndarray) and tables.dtype == TABLE and tables.ndim == 1):
            raise ValueError("expected an array of engine tables: to gather views, call Views.of(*views)")
        self.rules = checked_rules(rules)
        self.tables = np.array(tables)  # a copy, so that an agent cannot reach the hidden cards through its `base`
        for part, sound in _soundness(rules, self.tables).items():
            for row in np.nonzero(~sound)[0]:
                raise ValueError(f"table {row} is not valid for a player to move under these rules: see its {part!r}")
        self._histories = no_histories(len(tables))

    @classmethod
    def from_engine(cls, rules: Rules, tables: Array, histories: Histories) -> Self:
        """Make a `Views` from game states that compiled code has just written, without checking or copying them.

        :meta private:
        """
        views = cls.__new__(cls)
        views.rules = rules
        views.tables = tables
        views._histories = histories
        return views

    @classmethod
    def of(cls, view: View, *others: View) -> Self:
        """Gather views into a batch. With `Views.of(view)`, an agent's `act` can call its `act_batch`.

        Args:
            view: The first view.
            *others: Any further views.

        Raises:
            ValueError: If a view's player is not to move, or the views have different rules.
        """
        views = view, *others
        for each in views:
            if not isinstance(each, View):
                raise ValueError(f"expected a View as each argument, not {type(each).__name__}")
            if each.player != each.to_move:
                raise ValueError(f"player {each.player} is not to move, so has no action to choose")
        if any(other.rules != view.rules for other in others):
            raise ValueError("the views of a batch must all have the same rules")
        moves = np.frombuffer(bytearray().join([each._moves for each in views]), MOVE)
        lengths = [len(each._moves) // MOVE.itemsize for each in views]
        rows = np.array([[0, *accumulate(lengths[:-1])], lengths, [each._game for each in views]])
        return cls.from_engine(view.rules, tables_of(views), Histories(moves, rows[0], rows[1], rows[2]))

    @property
    def key(self) -> Array:
        """`[n]` int64, an identifier of each view's game and seat, under which an agent can keep its memory.

        It stays the same throughout a match, and reveals nothing about the cards. A later match may reuse it.
        """
        keys: Array = self._histories.games * MAX_PLAYERS + self.tables["to_move"]
        return keys

    @property
    def first(self) -> Array:
        """`[n]` bool, whether this is the seat's first decision in its match.

        Where it is True, clear any memory kept under `key`, which may belong to an earlier match.
        """
        first = np.empty(len(self), bool)
        have_not_moved(self.tables, *self._histories[:3], first)
        return first

    def __len__(self) -> int:
        return len(self.tables)

    @overload
    def __getitem__(self, index: int) -> View: ...
    @overload
    def __getitem__(self, index: slice | Array) -> Self: ...
    def __getitem__(self, index: int | slice | Array) -> View | Self:
        moves, starts, lengths, games = self._histories
        if isinstance(index, slice) or np.ndim(index):
            histories = Histories(moves, starts[index].copy(), lengths[index].copy(), games[index])
            # Copied as raw bytes, since numpy would copy records field by field, which is slow.
            tables = self.tables.view(f"V{TABLE.itemsize}")[index].copy().view(TABLE)
            return self.from_engine(self.rules, tables, histories)
        table = self.tables[index]
        start = starts.item(index)
        history = moves[start : start + lengths.item(index)].tobytes()
        return View(self.rules, int(table["to_move"]), table.tobytes(), history, games.item(index))

    def __iter__(self) -> Iterator[View]:
        return (self[index] for index in range(len(self)))

    def observation(self, kind: Observation = "full") -> Array:
        """Return the observation vectors that the environments would give, with a row for each view.

        Args:
            kind: `"full"`, `"no_counts"` or `"tokens"`.

        Returns:
            A new `[n, observation size]` array of float32, or of int8 for tokens.
        """
        number = checks.observation(kind)
        observations = empty_observations(self.rules.num_players, number, len(self))
        calls.observe_tables(self.tables, number, observations)
        return observations

    def action_mask(self) -> Array:
        """Return a new `[n, 26]` int8 array with 1 for each legal action."""
        masks = np.empty((len(self), ACTIONS), np.int8)
        calls.mask_tables(self.tables, masks)
        return masks


def _soundness(rules: Rules, tables: Array) -> dict[str, Array]:
    """Check that the fields of the game states `tables` are in range, since compiled code uses them as indices.

    It does not check that play could reach the states, which `Position` does.

    Returns:
        For each field's name, a boolean array that is True where the field is valid.
    """
    players = rules.num_players
    last = rules.num_players - 1
    copies = counts_of(rules.copies)
    ranges: dict[str, tuple[Any, Any]] = {
        "phase": (OPENING, HOLDING_TAKEN),
        "to_move": (0, last),
        "turns": (0, (rules.max_turns + 1) * players),
        "round": (0, rules.max_rounds - 1),
        **dict.fromkeys(["starter", "finisher"], (NOBODY, last)),
        **dict.fromkeys(["grid", "held", "discard", "beneath"], (LOWEST, EMPTY)),
        **dict.fromkeys(["unseen", "pile", "discards"], (0, copies)),
    }
    if rules.with_replacement:
        ranges |= {"unseen": (copies, copies), **dict.fromkeys(["pile", "discards", "reshuffled"], (0, 0))}
    sound = {"rules": tables["rules"] == np.frombuffer(stored_rules(rules), RULES)}
    sound |= {part: (low <= tables[part]) & (tables[part] <= high) for part, (low, high) in ranges.items()}
    sound["held"] &= (tables["held"] <= HIGHEST) == (tables["phase"] >= HOLDING_DRAWN)
    grids = tables["grid"][:, :players]
    sound["face_down"] = tables["face_down"][:, :players] == slot_bits(grids == HIDDEN)
    sound["empty"] = tables["empty"][:, :players] == slot_bits(grids == EMPTY)
    dealt = 0 if rules.with_replacement else (grids == HIDDEN).sum(axis=(1, 2))
    to_draw = (tables["unseen"] + tables["pile"]).sum(axis=1) - dealt
    sound["pile_size"] = (tables["pile_size"] == to_draw) & (to_draw >= 0)
    return sound


class MoveLog:
    """The moves so far in each of `size` games. Those of game `i` are `moves[i, : lengths[i]]`.

    The compiled loops that play the games write both arrays.
    """

    def __init__(self, size: int) -> None:
        self.moves = np.zeros((size, _FIRST_ROOM), MOVE)
        self.lengths = np.zeros(size, np.int64)
        self.numbers = new_game_numbers(size) + np.arange(size, dtype=np.int64)  # `Views.key` is based on these

    def make_room(self) -> None:
        """Double the number of moves that the log can hold for each game."""
        self.moves = np.pad(self.moves, ((0, 0), (0, self.moves.shape[1])))

    def views(self, rules: Rules, games: Array, rows: Array) -> Views:
        """Return a copy of what the player to move knows, history included, in each of the games `rows`."""
        lengths = self.lengths[rows]
        starts = np.empty(len(rows), np.int64)
        tables = np.empty(len(rows), TABLE)
        moves = np.empty(lengths.sum(), MOVE)
        _gather(games, self.moves, rows, lengths, tables, moves, starts)
        return Views.from_engine(rules, tables, Histories(moves, starts, lengths, self.numbers[rows]))

    def view(self, rules: Rules, games: Array, row: int, player: int) -> View:
        """Return what `player` knows in the game `row`, history included."""
        tables = np.empty(1, TABLE)
        moves = self.moves[row, : self.lengths[row]]
        calls.information_state_of(games[row : row + 1], player, tables)
        return View(rules, player, tables.tobytes(), moves.tobytes(), self.numbers.item(row))


@kernel
def _gather(games: Array, log: Array, rows: Array, lengths: Array, tables: Array, moves: Array, starts: Array) -> None:
    start = 0
    for index in range(len(rows)):
        assign(tables[index], games[rows[index]].table)
        source, target = log[rows[index]], moves[start:]
        for move in range(lengths[index]):
            target[move] = source[move]
        starts[index] = start
        start = start + lengths[index]


@inlined
def prefetch_game(games: Array, moves: Array, lengths: Array, row: int) -> None:
    """Start loading game `row` and the end of its move log into the processor's cache, if there is such a game."""
    if row < len(games):
        prefetch(games, row * games.itemsize, _BYTES_IN_USE)
        prefetch(moves, (row * moves.shape[1] + lengths[row]) * moves.itemsize, 1)
