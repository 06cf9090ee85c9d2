"""How an agent plays."""

from dataclasses import dataclass, field

import numpy as np

from skyjo_agents.arena import tally
from skyjo_env.engine.state import BEST_SCORE, ROWS, Array


@dataclass(frozen=True)
class Habits:
    """Averages over the rounds that an agent played, each of its seats counting once."""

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


def habits_from(counts: Array, seconds_per_move: float | None = None) -> Habits:
    """From one agent's row of `Tally.counts`."""
    histogram = counts[tally.SCORES :]
    scores, rounds = np.arange(len(histogram)) + BEST_SCORE, int(histogram.sum())

    def per(count: Array | float, total: Array | float) -> float:
        return float(count / total) if total else 0.0

    mean = per(histogram @ scores, rounds)
    return Habits(
        rounds=rounds,
        round_score=mean,
        round_score_sd=per(histogram @ (scores - mean) ** 2, rounds) ** 0.5,
        finishes=per(counts[tally.FINISHES], rounds),
        doubled=per(counts[tally.DOUBLINGS], counts[tally.FINISHES]),
        columns_cleared=per(counts[tally.CLEARED_CARDS] / ROWS, rounds),
        discards_taken=per(counts[tally.TAKES], counts[tally.TURNS]),
        turns_per_round=per(counts[tally.TURNS], rounds),
        turn_limit=per(counts[tally.UNFINISHED_ROUNDS], rounds),
        round_scores={int(score): int(count) for score, count in zip(scores, histogram, strict=True) if count},
        seconds_per_move=seconds_per_move,
    )
