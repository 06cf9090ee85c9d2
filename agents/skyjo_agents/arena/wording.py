"""Formats figures as text, in the same way for the terminal and for reports."""

import math

from skyjo_agents.arena.statistics import Interval
from skyjo_env import Rules

_UNITS = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")


def number(value: float, form: str) -> str:
    """Format the value by the format specification `form`, or return a dash for NaN."""
    return "-" if math.isnan(value) else format(value, form)


def percent_range(share: float, interval: Interval, digits: int = 1) -> str:
    """Format a share as "52.0% (49.7-54.3)". The interval is rounded outwards, so it never looks too narrow."""
    scale = 10**digits
    low, high = math.floor(round(100 * scale * interval.low, 6)), math.ceil(round(100 * scale * interval.high, 6))
    return "-" if math.isnan(share) else f"{share:.{digits}%} ({low / scale:.{digits}f}-{high / scale:.{digits}f})"


def points_range(points: float, interval: Interval) -> str:
    """Format a margin as "+1.20 (+0.80 to +1.60)"."""
    return f"{points:+.2f} ({interval.low:+.2f} to {interval.high:+.2f})"


def lead_range(lead: float, interval: Interval) -> str:
    """Format a difference of two win rates in percentage points, with its interval rounded outwards."""
    low = math.floor(round(1000 * interval.low, 6)) / 10
    high = math.ceil(round(1000 * interval.high, 6)) / 10
    return f"{100 * lead:+.1f} ({low:+.1f} to {high:+.1f})"


def rating(points: float) -> str:
    """Format an Elo rating as a signed whole number."""
    return f"{round(points):+d}" if round(points) else "0"


def rating_range(interval: Interval) -> str:
    """Format an Elo rating's interval. The agent whose rating is fixed at 0 has none, and gets the word "anchor"."""
    return "anchor" if interval.low == interval.high else f"{rating(interval.low)} to {rating(interval.high)}"


def cross_caption(rules: Rules) -> str:
    """Return the sentence that explains the table of head-to-head win rates, for this number of players."""
    if rules.num_players == 2:
        return "Each cell is the row agent's win rate against the column agent, in percent."
    return "Each cell is the row agent's percentage of the matches that row or column won."


def duration(seconds: float | None) -> str:
    """Format seconds with two significant digits and a fitting unit, or return a dash for None."""
    if seconds is None:
        return "-"
    scale, unit = next((scale, unit) for scale, unit in _UNITS if seconds >= scale or unit == "ns")
    return f"{float(f'{seconds / scale:.2g}'):g} {unit}"
