"""Figures as text, the same in a terminal and in a report."""

import math

from skyjo_agents.arena.statistics import Interval
from skyjo_env import Rules

_UNITS = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")


def number(value: float, form: str) -> str:
    """The value in that format, or a dash if nothing was measured."""
    return "-" if math.isnan(value) else format(value, form)


def percent_range(share: float, interval: Interval, digits: int = 1) -> str:
    """The share with its interval, which is rounded outwards so that it never looks narrower than it is."""
    scale = 10**digits
    low, high = math.floor(round(100 * scale * interval.low, 6)), math.ceil(round(100 * scale * interval.high, 6))
    return "-" if math.isnan(share) else f"{share:.{digits}%} ({low / scale:.{digits}f}-{high / scale:.{digits}f})"


def points_range(points: float, interval: Interval) -> str:
    return f"{points:+.2f} ({interval.low:+.2f} to {interval.high:+.2f})"


def lead_range(lead: float, interval: Interval) -> str:
    """A difference of two win rates in percentage points, with its interval rounded outwards."""
    low = math.floor(round(1000 * interval.low, 6)) / 10
    high = math.ceil(round(1000 * interval.high, 6)) / 10
    return f"{100 * lead:+.1f} ({low:+.1f} to {high:+.1f})"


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
