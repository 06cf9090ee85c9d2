"""What happened in finished matches, counted by replaying them."""

from dataclasses import dataclass

import numpy as np

from skyjo_env.engine.moves import ACTION_MASK, PLAYER_MASK, PLAYER_SHIFT
from skyjo_env.engine.play import forfeit_total
from skyjo_env.engine.rewards import margin
from skyjo_env.engine.rules import face_up_sum, win_share
from skyjo_env.engine.state import BEST_SCORE, DRAW, NOBODY, OVER, TAKE, WORST_SCORE, Array, Table
from skyjo_env.jit import count_bits, kernel
from skyjo_env.records.match_log import MatchLog

# The columns of an agent's counts. Rounds that scored `s` are counted in column `SCORES + s - BEST_SCORE`.
TURNS, TAKES, FINISHES, DOUBLINGS, CLEARED_CARDS, UNFINISHED_ROUNDS, FORFEITS, SCORES = range(8)
COUNTS = SCORES + WORST_SCORE - BEST_SCORE + 1


@dataclass(frozen=True)
class Tally:
    over: Array  # [matches]: whether the log reaches the match's end
    rounds: Array  # [matches]
    totals: Array  # [matches, players]
    shares: Array  # [matches, players]: of the win
    margins: Array  # [matches, players]: the rounds' margins added up, in points
    counts: Array  # [agents, COUNTS]


def tally(log: MatchLog, agents: int) -> Tally:
    replay, shape = log.replay(), log.seats.shape
    tables = replay.games["table"]
    counted = Tally(
        over=tables["phase"] == OVER,
        rounds=tables["round"].astype(np.int64) + 1,
        totals=tables["totals"][:, : shape[1]].astype(np.int64),
        shares=np.zeros(shape),
        margins=np.zeros(shape),
        counts=np.zeros((agents, COUNTS), np.int64),
    )
    _count_turns(log.seats, log.moves, log.lengths, counted.counts)
    _count_rounds(log.seats, replay.rounds, counted.shares, counted.margins, counted.counts)
    return counted


@kernel
def _count_turns(seats: Array, moves: Array, lengths: Array, counts: Array) -> None:
    for row in range(len(seats)):
        for player in range(seats.shape[1]):
            draws = takes = 0
            for index in range(lengths[row]):
                move = moves[row, index] & (ACTION_MASK | PLAYER_MASK << PLAYER_SHIFT)
                draws += move == DRAW | player << PLAYER_SHIFT
                takes += move == TAKE | player << PLAYER_SHIFT
            counts[seats[row, player], TURNS] += draws + takes
            counts[seats[row, player], TAKES] += takes


@kernel
def _count_rounds(seats: Array, rounds: Array, shares: Array, margins: Array, counts: Array) -> None:
    for index in range(len(rounds)):
        scored, row = rounds[index].table, rounds[index].match
        for player in range(seats.shape[1]):
            margins[row, player] += margin(scored, player)
            shares[row, player] = win_share(scored, player)  # the last round's stands
            _count_round(scored, player, counts[seats[row, player]])


@kernel
def _count_round(scored: Table, player: int, counts: Array) -> None:
    counts[FORFEITS] += scored.totals[player] == forfeit_total(scored)
    counts[SCORES + min(scored.scores[player], WORST_SCORE) - BEST_SCORE] += 1  # a forfeit's may be more
    counts[FINISHES] += scored.finisher == player
    counts[DOUBLINGS] += scored.finisher == player and scored.scores[player] != face_up_sum(scored, player)
    counts[CLEARED_CARDS] += count_bits(scored.empty[player])
    counts[UNFINISHED_ROUNDS] += scored.finisher == NOBODY
