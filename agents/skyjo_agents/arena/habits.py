"""What happened in finished matches, counted by replaying them, and the habits of play that follow from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from skyjo_agents.arena import wording
from skyjo_agents.support.tables import TextTable
from skyjo_env.engine.moves import ACTION_MASK, PLAYER_MASK, PLAYER_SHIFT
from skyjo_env.engine.play import forfeit_total
from skyjo_env.engine.rewards import margin
from skyjo_env.engine.rules import dealt_slots, face_up_sum, win_share
from skyjo_env.engine.state import BEST_SCORE, DRAW, NOBODY, OVER, ROWS, SLOTS, TAKE, WORST_SCORE, Array, Table
from skyjo_env.jit import count_bits, kernel
from skyjo_env.records.match_log import MatchLog

# The columns of an agent's counts. Rounds that scored `s` are counted in column `SCORES + s - BEST_SCORE`.
TURNS, TAKES, FINISHES, DOUBLINGS, CLEARED_CARDS, UNFINISHED_ROUNDS, FORFEITS, SCORES = range(8)
COUNTS = SCORES + WORST_SCORE - BEST_SCORE + 1

HEADERS = {
    "score": "mean round score",
    "sd": "its standard deviation",
    "finishes": "rounds in which it was the finisher",
    "doubled": "finishes that were doubled",
    "clears": "columns cleared a round",
    "takes": "turns in which it took the discard",
    "turns": "its turns a round",
    "limit": "rounds that reached the turn limit",
    "a move": "time a move, in batches",
}


@dataclass(frozen=True)
class Habits:
    """Averages over the rounds that an agent played out, each of its seats counting once. NaN if there were none.

    A round that a forfeit cut short counts only in the score of the agent that forfeited, as the worst possible.
    """

    rounds: int
    round_score: float
    round_score_sd: float
    finishes: float
    """The share of rounds in which it was the finisher."""
    doubled: float
    """The share of its finishes that were doubled."""
    columns_cleared: float
    """A round. Under Row Elimination, every three cards that leave count as one."""
    discards_taken: float
    """The share of its turns."""
    turns_per_round: float
    turn_limit: float
    """The share of rounds that nobody finished."""
    round_scores: dict[int, int] = field(repr=False)
    """How many rounds ended with each score."""
    seconds_per_move: float | None = field(default=None, compare=False)
    """A timing, and so the one figure that does not repeat."""

    def cells(self) -> list[str]:
        """Its figures as text, in the order of HEADERS."""
        return [
            wording.number(self.round_score, ".1f"),
            wording.number(self.round_score_sd, ".1f"),
            wording.number(self.finishes, ".0%"),
            wording.number(self.doubled, ".0%"),
            wording.number(self.columns_cleared, ".2f"),
            wording.number(self.discards_taken, ".0%"),
            wording.number(self.turns_per_round, ".1f"),
            wording.number(self.turn_limit, ".1%"),
            wording.duration(self.seconds_per_move),
        ]


def habits_table(heading: str, named: Iterable[tuple[str, Habits]]) -> TextTable:
    return TextTable([heading, *HEADERS], [[name, *habits.cells()] for name, habits in named])


def habits_from(counts: Array, seconds_per_move: float | None = None) -> Habits:
    """The habits in one agent's row of `Tally.counts`."""
    histogram = counts[SCORES:]
    scores, rounds = np.arange(len(histogram)) + BEST_SCORE, int(histogram.sum())
    played_out = rounds - counts[FORFEITS]

    def per(count: Array | float, total: Array | float) -> float:
        return float(count / total) if total else math.nan

    mean = per(histogram @ scores, rounds)
    return Habits(
        rounds=rounds,
        round_score=mean,
        round_score_sd=per(histogram @ (scores - mean) ** 2, rounds) ** 0.5 if rounds else math.nan,
        finishes=per(counts[FINISHES], played_out),
        doubled=per(counts[DOUBLINGS], counts[FINISHES] or played_out),  # 0, if it never finished
        columns_cleared=per(counts[CLEARED_CARDS] / ROWS, played_out),
        discards_taken=per(counts[TAKES], counts[TURNS]),
        turns_per_round=per(counts[TURNS], played_out),
        turn_limit=per(counts[UNFINISHED_ROUNDS], played_out),
        round_scores={int(score): int(count) for score, count in zip(scores, histogram, strict=True) if count},
        seconds_per_move=seconds_per_move,
    )


@dataclass(frozen=True)
class Tally:
    over: Array  # [matches]: whether the log reaches the match's end
    rounds: Array  # [matches]
    totals: Array  # [matches, players]
    shares: Array  # [matches, players]: of the win
    margins: Array  # [matches, players]: the rounds' margins added up, in points
    forfeited: Array  # [matches, players]
    counts: Array  # [agents, COUNTS]


def tally(log: MatchLog, agents: int) -> Tally:
    replay, shape, lengths = log.replay(), log.seats.shape, log.lengths.copy()
    ends = replay.games["table"]
    counted = Tally(
        over=ends["phase"] == OVER,
        rounds=ends["round"].astype(np.int64) + 1,
        totals=ends["totals"][:, : shape[1]].astype(np.int64),
        shares=np.zeros(shape),
        margins=np.zeros(shape),
        forfeited=np.zeros(shape, bool),
        counts=np.zeros((agents, COUNTS), np.int64),
    )
    _count_rounds(log.seats, replay.rounds, lengths, counted.shares, counted.margins, counted.forfeited, counted.counts)
    _count_turns(log.seats, log.moves, lengths, counted.counts)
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
def _count_rounds(
    seats: Array, rounds: Array, lengths: Array, shares: Array, margins: Array, forfeited: Array, counts: Array
) -> None:
    """Count each seat's rounds, and take the moves of a forfeited round off its match's `lengths`."""
    for index in range(len(rounds)):
        scored, row, forfeiter = rounds[index].table, rounds[index].match, NOBODY
        for player in range(seats.shape[1]):
            margins[row, player] += margin(scored, player)
            shares[row, player] = win_share(scored, player)  # the last round's stands
            if scored.totals[player] == forfeit_total(scored):
                forfeiter = player
        if forfeiter == NOBODY:
            for player in range(seats.shape[1]):
                _count_round(scored, player, counts[seats[row, player]])
        else:
            forfeited[row, forfeiter] = True
            counts[seats[row, forfeiter], FORFEITS] += 1
            counts[seats[row, forfeiter], SCORES + WORST_SCORE - BEST_SCORE] += 1
            lengths[row] -= rounds[index].step - (rounds[index - 1].step if index else -1)


@kernel
def _count_round(scored: Table, player: int, counts: Array) -> None:
    counts[SCORES + scored.scores[player] - BEST_SCORE] += 1
    counts[FINISHES] += scored.finisher == player
    counts[DOUBLINGS] += scored.finisher == player and scored.scores[player] != face_up_sum(scored, player)
    counts[CLEARED_CARDS] += count_bits(scored.empty[player]) - (SLOTS - dealt_slots(scored))
    counts[UNFINISHED_ROUNDS] += scored.finisher == NOBODY
