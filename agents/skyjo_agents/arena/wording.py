"""Figures as text, the same in a terminal and in the report."""

import dataclasses
from collections.abc import Iterable

from skyjo_agents.arena.habits import Habits
from skyjo_agents.arena.statistics import Interval
from skyjo_env import Rules


def printable(name: str) -> str:
    """A name without the characters that would steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def describe_rules(rules: Rules) -> str:
    """The table size, and whatever is not standard."""
    standard = dataclasses.asdict(Rules(num_players=rules.num_players))
    changed = [f"{name}={value}" for name, value in dataclasses.asdict(rules).items() if value != standard[name]]
    return ", ".join([f"{rules.num_players} players", *changed])


def percent_range(share: float, interval: Interval) -> str:
    return f"{share:.1%} ({100 * interval.low:.1f}-{100 * interval.high:.1f})"


def plus_minus(value: float, interval: Interval) -> str:
    return f"{value:+.2f} ±{(interval.high - interval.low) / 2:.2f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = next((scale, unit) for scale, unit in _UNITS if seconds >= scale or unit == "ns")
    return f"{float(f'{seconds / scale:.2g}'):g} {unit}"


_UNITS = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")


def habit_rows(habits: Iterable[Habits]) -> tuple[list[str], list[list[str]]]:
    """Column headers, and a row for each agent."""
    headers = ["score", "finishes", "doubled", "clears", "takes", "turns", "limit", "a move"]
    rows = [
        [
            f"{habit.round_score:.1f} ±{habit.round_score_sd:.1f}",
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
    return headers, rows
