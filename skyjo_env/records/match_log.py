"""`MatchLog`, which holds many matches as arrays, and the compiled loop that replays them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skyjo_env.engine import play
from skyjo_env.engine.moves import ACTION_MASK, MOVE, step_and_log
from skyjo_env.engine.state import DRAW, NOBODY, OVER, TABLE, Array, copy_records
from skyjo_env.jit import assign, kernel
from skyjo_env.rules import Rules, new_games

_FEWEST_MOVES = 8  # in any whole round: two players each make two opening flips and one turn of two moves
STEP = np.dtype(
    [
        ("table", TABLE),  # before the move
        ("action", "i1"),
        ("card", "i1"),  # the card that the move drew or turned up, if any
        ("match", "i4"),  # the match's row in the log
    ],
    align=True,
)
# A finished round: its table as it was scored, its match's row in the log, and the index of its last step.
ROUND = np.dtype([("table", TABLE), ("match", "i4"), ("step", "i4")], align=True)


class Replay(NamedTuple):
    """The result of replaying a `MatchLog`: the final game states, the finished rounds, and optionally every move.

    `rounds` and `steps`, which holds the moves, are ordered by match, and within a match as they were played.
    """

    games: Array  # [matches] `GAME` records, after their last logged moves
    rounds: Array  # a ROUND record for each finished round
    steps: Array  # a STEP record for each move; empty without `with_steps`


@dataclass(frozen=True)
class MatchLog:
    """Many matches, whole or in part, each as its starting state, its seating and its moves.

    The starting states include the face-down cards.
    """

    starts: Array  # [matches] `GAME` records
    seats: Array  # [matches, players]: the index of the agent in each seat
    moves: Array  # [matches, capacity]: packed moves, or plain actions, which `replay` packs in place
    lengths: Array  # [matches]: the number of moves in each row

    @classmethod
    def dealt(cls, rules: Rules, stream: int, deals: Array, seats: Array, actions: list[Array]) -> Self:
        """Build a log from each match's list of actions, by dealing its starting state again from its seed.

        `stream` is the 64-bit seed of a series of matches, and `deals` holds each match's number in that series.
        `seats` holds the index of the agent in each seat.

        The actions are not checked until `replay` is called.
        """
        starts = new_games(rules, len(deals))
        lengths = np.array([len(each) for each in actions], np.int64)
        play.begin_matches(starts, np.arange(len(deals)), np.full(len(deals), stream, np.int64), deals)
        moves = np.zeros((len(deals), lengths.max(initial=0)), MOVE)
        moves[np.arange(moves.shape[1]) < lengths[:, None]] = np.concatenate(actions)
        return cls(starts, np.ascontiguousarray(seats), moves, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.starts[rows], self.seats[rows], self.moves[rows], self.lengths[rows])

    @property
    def actions(self) -> Array:
        """The action of each logged move, as a `[matches, capacity]` int8 array.

        `capacity` is the most moves that a row can hold. Only the first `lengths[i]` entries of row `i` are moves.
        """
        return (self.moves & ACTION_MASK).astype(np.int8)

    def replay(self, with_steps: bool = False) -> Replay:
        """Replay every match, and return the final game states and a record of each finished round.

        With `with_steps`, also return a record of each move: the state before it, its action, and the card that it
        showed.

        Raises:
            IllegalMove: At the first logged move that was not legal.
        """
        games = copy_records(self.starts)
        moves = int(self.lengths.sum())
        rounds = np.empty(moves // _FEWEST_MOVES + 2 * len(self), ROUND)
        steps = np.empty(moves if with_steps else 0, STEP)
        row, count = _replay(games, self.moves, self.lengths, rounds, steps)
        if row != NOBODY:
            raise IllegalMove(row, count)
        return Replay(games, rounds[:count], steps)


class IllegalMove(ValueError):
    """Raised when a logged move is not legal. `row` is its match, and `move` is its index in that match."""

    def __init__(self, row: int, move: int) -> None:
        super().__init__(f"move {move + 1} of logged match {row} is illegal")
        self.row, self.move = row, move


@kernel
def _replay(games: Array, moves: Array, lengths: Array, rounds: Array, steps: Array) -> tuple[int, int]:
    """Play the logged moves in `games`, and record each finished round in `rounds` and each move in `steps`.

    If `steps` is empty, the moves are not recorded.

    Returns:
        `(NOBODY, number of finished rounds)` if all moves were legal, where NOBODY is -1. Otherwise the row of the
        match with the first illegal move, and that move's index in the match.
    """
    round_count = step_count = 0
    for row in range(len(games)):
        game = games[row]
        for index in range(lengths[row]):
            action = int(np.int64(moves[row, index] & ACTION_MASK))
            if game.table.phase == OVER:
                return row, index
            if len(steps):
                step = steps[step_count]
                assign(step.table, game.table)
                step.action = action
                step.card = play.card_under(game, action)
                step.match = row
            if step_and_log(game, action, moves, row, index):
                if moves[row, index] & ACTION_MASK != action:  # the action was illegal, so it became a forfeit
                    return row, index
                scored = rounds[round_count]
                assign(scored.table, game.scored)
                scored.match = row
                scored.step = step_count
                round_count = round_count + 1
            if len(steps) and action == DRAW:
                steps[step_count].card = game.table.held
            step_count += 1
    return NOBODY, round_count
