"""Figures as text, the same in a terminal and in the report."""

import math
from collections.abc import Iterable

from skyjo_agents.arena.habits import Habits
from skyjo_agents.arena.statistics import Interval
from skyjo_env import Rules

HABITS = {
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
_UNITS = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")


def percent_range(share: float, interval: Interval) -> str:
    """The interval is rounded outwards, so that it never looks narrower than it is."""
    low, high = math.floor(round(1000 * interval.low, 6)) / 10, math.ceil(round(1000 * interval.high, 6)) / 10
    return f"{share:.1%} ({low:.1f}-{high:.1f})"


def points_range(points: float, interval: Interval) -> str:
    return f"{points:+.2f} ({interval.low:+.2f} to {interval.high:+.2f})"


def rating(points: float) -> str:
    return f"{round(points):+d}" if round(points) else "0"


def rating_range(interval: Interval) -> str:
    return "anchor" if interval.low == interval.high else f"{rating(interval.low)} to {rating(interval.high)}"


def cross_caption(rules: Rules) -> str:
    if rules.num_players == 2:
        return "The row's wins against the column, in percent."
    return "Of the matches that the row or the column won, the row's share in percent."


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = next((scale, unit) for scale, unit in _UNITS if seconds >= scale or unit == "ns")
    return f"{float(f'{seconds / scale:.2g}'):g} {unit}"


def habit_rows(habits: Iterable[Habits]) -> tuple[list[str], list[list[str]]]:
    """Column headers, and a row for each agent."""
    rows = [
        [
            f"{habit.round_score:.1f}",
            f"{habit.round_score_sd:.1f}",
            f"{habit.finishes:.0%}",
            f"{habit.doubled:.0%}",
            f"{habit.columns_cleared:.2f}",
            f"{habit.discards_taken:.0%}",
            f"{habit.turns_per_round:.1f}",
            f"{habit.turn_limit:.1%}",
            duration(habit.seconds_per_move),
        ]
        for habit in habits
    ]
    return list(HABITS), rows
