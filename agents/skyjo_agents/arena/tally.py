"""What happened in finished matches, counted by replaying their actions."""

from dataclasses import dataclass

import numpy as np

from skyjo_env import Rules
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.jit import count_bits, kernel
from skyjo_env.engine.rewards import margin
from skyjo_env.engine.rules import face_up_sum, legal_actions, win_share
from skyjo_env.engine.state import ACTIONS, BEST_SCORE, DRAW, NOBODY, OVER, TAKE, WORST_SCORE, Array, GameState, Table
from skyjo_env.rules import new_games

# The columns of an agent's counts. Rounds that scored `s` are counted in column `SCORES + s - BEST_SCORE`.
TURNS, TAKES, FINISHES, DOUBLINGS, CLEARED_CARDS, UNFINISHED_ROUNDS, SCORES = range(7)
COUNTS = SCORES + WORST_SCORE - BEST_SCORE + 1


@dataclass(frozen=True)
class Matches:
    """Consecutive matches of a series, with all that is needed to replay them."""

    first: int  # the first one's index in the series
    deals: Array  # [matches]: which match of the seed's stream each was dealt as
    seats: Array  # [matches, players]: the index of the agent in each seat
    log: Array  # [matches, room] int8: the actions...
    moves: Array  # [matches]: ...and how many they are

    def __len__(self) -> int:
        return len(self.deals)

    def after(self, skipped: int) -> "Matches":
        rest = slice(skipped, None)
        return Matches(self.first + skipped, self.deals[rest], self.seats[rest], self.log[rest], self.moves[rest])


@dataclass(frozen=True)
class Tally:
    rounds: Array  # [matches]
    totals: Array  # [matches, players]
    shares: Array  # [matches, players]: of the win
    margins: Array  # [matches, players]: the rounds' margins added up, in points
    counts: Array  # [agents, COUNTS]


def tally(matches: Matches, rules: Rules, stream: int, agents: int) -> Tally:
    """Raises ValueError unless each log is exactly one whole match."""
    shape = matches.seats.shape
    counted = Tally(
        rounds=np.zeros(len(matches), np.int64),
        totals=np.zeros(shape, np.int64),
        shares=np.zeros(shape),
        margins=np.zeros(shape),
        counts=np.zeros((agents, COUNTS), np.int64),
    )
    arrays = matches.deals, matches.seats, matches.log, matches.moves, *vars(counted).values()
    if (row := _replay_all(new_games(rules, 1), stream, *arrays)) != NOBODY:
        raise ValueError(f"the actions of match {matches.first + row} are not those of a whole, legal match")
    return counted


@kernel
def _replay_all(
    games: Array,
    stream: int,
    deals: Array,
    seats: Array,
    log: Array,
    moves: Array,
    rounds: Array,
    totals: Array,
    shares: Array,
    margins: Array,
    counts: Array,
) -> int:
    game = games[0]
    for row in range(len(deals)):
        play.begin_match(game, derive(stream, deals[row]))
        if not _replay(game, log[row, : moves[row]], seats[row], margins[row], counts):
            return row
        rounds[row] = game.table.round + 1
        for player in range(game.table.rules.num_players):
            totals[row, player], shares[row, player] = game.table.totals[player], win_share(game.table, player)
    return NOBODY


@kernel
def _replay(game: GameState, actions: Array, seats: Array, margins: Array, counts: Array) -> bool:
    for action in actions:
        if not (0 <= action < ACTIONS and legal_actions(game.table) >> action & 1):
            return False
        agent = seats[game.table.to_move]
        counts[agent, TURNS] += action >= DRAW
        counts[agent, TAKES] += action == TAKE
        if play.step(game, int(np.int64(action))):
            for player in range(len(seats)):
                margins[player] += margin(game.scored, player)
                _count_round(game.scored, player, counts[seats[player]])
    return bool(game.table.phase == OVER)


@kernel
def _count_round(scored: Table, player: int, counts: Array) -> None:
    counts[SCORES + scored.scores[player] - BEST_SCORE] += 1
    counts[FINISHES] += scored.finisher == player
    counts[DOUBLINGS] += scored.scores[player] != face_up_sum(scored, player)
    counts[CLEARED_CARDS] += count_bits(scored.empty[player])
    counts[UNFINISHED_ROUNDS] += scored.finisher == NOBODY
