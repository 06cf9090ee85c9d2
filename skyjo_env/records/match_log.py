"""The log of many matches as arrays, and the compiled loop that plays them again."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skyjo_env.engine import play
from skyjo_env.engine.moves import ACTION_MASK, MOVE, step_and_log
from skyjo_env.engine.state import DRAW, NOBODY, OVER, TABLE, Array, copy_records
from skyjo_env.jit import assign, kernel
from skyjo_env.rules import Rules, new_games

_FEWEST_MOVES = 8  # in a whole round: each of two players opens, and has one turn
STEP = np.dtype(
    [
        ("table", TABLE),  # before the move
        ("action", "i1"),
        ("card", "i1"),  # the one that it drew or turned up, if any
        ("match", "i4"),  # its row in the log
    ],
    align=True,
)
ROUND = np.dtype([("table", TABLE), ("match", "i4"), ("step", "i4")], align=True)  # as scored; and its last step


class Replay(NamedTuple):
    """What a log's matches went through. Steps and rounds come match by match, in the order played."""

    games: Array  # [matches] engine records, where the log ends
    rounds: Array  # of ROUND
    steps: Array  # of STEP; empty unless they were asked for


@dataclass(frozen=True)
class MatchLog:
    """Matches, or stretches of them: where each began, who sat where, and the moves. It holds the face-down cards."""

    starts: Array  # [matches] engine records
    seats: Array  # [matches, players]: the index of the agent in each seat
    moves: Array  # [matches, room]: packed, or bare actions, which `replay` packs...
    lengths: Array  # [matches]: ...and how many they are

    @classmethod
    def dealt(cls, rules: Rules, stream: int, deals: Array, seats: Array, actions: list[Array]) -> Self:
        """These matches of a stream, with the actions that someone claims for them."""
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
        """[matches, room] int8."""
        return (self.moves & ACTION_MASK).astype(np.int8)

    def replay(self, with_steps: bool = False) -> Replay:
        """Play every match again. Raises IllegalMove at the first move that could not have been made."""
        games = copy_records(self.starts)
        moves = int(self.lengths.sum())
        rounds = np.empty(moves // _FEWEST_MOVES + 2 * len(self), ROUND)
        steps = np.empty(moves if with_steps else 0, STEP)
        row, count = _replay(games, self.moves, self.lengths, rounds, steps)
        if row != NOBODY:
            raise IllegalMove(row, count)
        return Replay(games, rounds[:count], steps)


class IllegalMove(ValueError):
    def __init__(self, row: int, move: int) -> None:
        super().__init__(f"move {move + 1} of logged match {row} is illegal")
        self.row, self.move = row, move


@kernel
def _replay(games: Array, moves: Array, lengths: Array, rounds: Array, steps: Array) -> tuple[int, int]:
    """Returns NOBODY and the number of rounds, or the row and index of an illegal move."""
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
                if moves[row, index] & ACTION_MASK != action:  # logged as a forfeit, which it was not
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
