"""Counts of what happened in finished matches, found by replaying them, and each agent's style of play."""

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
    "sd": "standard deviation of the round score",
    "finishes": "share of rounds in which the agent was the finisher",
    "doubled": "share of its finishes in which its score was doubled",
    "clears": "columns cleared per round",
    "takes": "share of turns in which it took the discard",
    "turns": "its turns per round",
    "limit": "share of rounds that reached the turn limit",
    "time": "time per move, in batches if the agent takes them",
}


@dataclass(frozen=True)
class Habits:
    """An agent's style of play, as averages over its rounds. Shares are from 0 to 1.

    Each seat that the agent took counts separately. A figure is NaN if there was no round to measure it in. A round
    that ended in a forfeit counts only in the scores of the agent that forfeited, as the worst possible score.
    """

    rounds: int
    """How many rounds the agent played."""
    round_score: float
    """The mean round score, in points."""
    round_score_sd: float
    """The standard deviation of the round score, in points."""
    finishes: float
    """The share of rounds in which the agent was the finisher."""
    doubled: float
    """The share of the agent's finishes in which its score was doubled."""
    columns_cleared: float
    """Columns cleared per round. Under Row Elimination, every three cleared cards count as one column."""
    discards_taken: float
    """The share of turns in which the agent took the discard instead of drawing."""
    turns_per_round: float
    """The agent's mean number of turns per round."""
    turn_limit: float
    """The share of rounds that reached the turn limit with no finisher."""
    round_scores: dict[int, int] = field(repr=False)
    """A histogram that maps each round score to the number of rounds that ended with it."""
    seconds_per_move: float | None = field(default=None, compare=False)
    """The time per move against `greedy`, in batches if the agent takes them. None if it was not timed.

    This is the only figure that differs between two runs with the same seed.
    """

    def cells(self) -> list[str]:
        """Return the figures as text, in the order of the printed table's columns.

        :meta private:
        """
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
    """Return a table with a row for each name and its statistics of play. `heading` stands over the names."""
    return TextTable([heading, *HEADERS], [[name, *habits.cells()] for name, habits in named])


def habits_from(counts: Array, seconds_per_move: float | None = None) -> Habits:
    """Compute an agent's statistics of play, such as its mean round score and how often it ends the round.

    `counts` is the agent's row of `Tally.counts`: its numbers of turns, of rounds with each score, and so on.
    """
    histogram = counts[SCORES:]
    scores = np.arange(len(histogram)) + BEST_SCORE
    rounds = int(histogram.sum())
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
    """The outcomes of a batch of matches, and each agent's counts of events, such as turns taken and rounds ended."""

    over: Array
    """`[matches]`: whether the log reaches the end of the match."""
    rounds: Array
    """`[matches]`: the number of rounds."""
    totals: Array
    """`[matches, players]`: the final totals."""
    shares: Array
    """`[matches, players]`: each seat's share of the win."""
    margins: Array
    """`[matches, players]`: the sum of each seat's round margins, in points."""
    forfeited: Array
    """`[matches, players]`: whether the seat forfeited."""
    counts: Array
    """`[agents, COUNTS]`: each agent's turns, finishes, round scores and so on, summed over the matches."""


def tally(log: MatchLog, agents: int) -> Tally:
    """Replay the matches of a log, and count their outcomes. `agents` is the number of agents that take part."""
    replay = log.replay()
    shape = log.seats.shape
    lengths = log.lengths.copy()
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
    """Add each seat's turns, and the turns in which it took the discard, to its agent's counts."""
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
    """Fill in each seat's share of the win, its margin and whether it forfeited, and add to each agent's counts.

    A forfeited match's entry in `lengths` is shortened by the moves of its last round, so that those turns are not
    counted.
    """
    for index in range(len(rounds)):
        scored = rounds[index].table
        row = rounds[index].match
        forfeiter = NOBODY
        for player in range(seats.shape[1]):
            margins[row, player] += margin(scored, player)
            shares[row, player] = win_share(scored, player)  # each round overwrites it, so the last one counts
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
    """Add one player's finished round to its agent's counts: the score, cleared cards, and who finished the round."""
    counts[SCORES + scored.scores[player] - BEST_SCORE] += 1
    counts[FINISHES] += scored.finisher == player
    counts[DOUBLINGS] += scored.finisher == player and scored.scores[player] != face_up_sum(scored, player)
    counts[CLEARED_CARDS] += count_bits(scored.empty[player]) - (SLOTS - dealt_slots(scored))
    counts[UNFINISHED_ROUNDS] += scored.finisher == NOBODY
