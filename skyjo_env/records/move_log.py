"""The public moves of many running matches, from which their views get a history."""

import numpy as np

from skyjo_env.engine import calls
from skyjo_env.engine.moves import MOVE
from skyjo_env.engine.state import SECRET, TABLE, Array
from skyjo_env.jit import assign, inlined, kernel
from skyjo_env.jit.rows import prefetch
from skyjo_env.moves import new_game_numbers
from skyjo_env.rules import Rules
from skyjo_env.view import View
from skyjo_env.views import Histories, Views

_FIRST_ROOM = 256
_BYTES_IN_USE = TABLE.itemsize + SECRET.itemsize  # of a game, by most steps


class MoveLog:
    """Game i has made `moves[i, : lengths[i]]`. The kernels that play the games write both."""

    def __init__(self, size: int) -> None:
        self.moves = np.zeros((size, _FIRST_ROOM), MOVE)
        self.lengths = np.zeros(size, np.int64)
        self.numbers = new_game_numbers(size) + np.arange(size)  # from which the views' keys follow

    def make_room(self) -> None:
        self.moves = np.pad(self.moves, ((0, 0), (0, self.moves.shape[1])))

    def views(self, rules: Rules, games: Array, rows: Array) -> Views:
        """What the player to move knows in each of these games. All of it is copied."""
        lengths, starts, tables = self.lengths[rows], np.empty(len(rows), np.int64), np.empty(len(rows), TABLE)
        moves = np.empty(lengths.sum(), MOVE)
        _gather(games, self.moves, rows, lengths, tables, moves, starts)
        return Views.from_engine(rules, tables, Histories(moves, starts, lengths, self.numbers[rows]))

    def view(self, rules: Rules, games: Array, row: int, player: int) -> View:
        tables, moves = np.empty(1, TABLE), self.moves[row, : self.lengths[row]]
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
        starts[index], start = start, start + lengths[index]


@inlined
def prefetch_game(games: Array, moves: Array, lengths: Array, row: int) -> None:
    if row < len(games):
        prefetch(games, row * games.itemsize, _BYTES_IN_USE)
        prefetch(moves, (row * moves.shape[1] + lengths[row]) * moves.itemsize, moves.itemsize)
