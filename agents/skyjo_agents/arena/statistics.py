"""Estimates and their intervals, in constant memory. docs/statistics.md gives the method."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from skyjo_env.engine.state import BEST_SCORE, WORST_SCORE, Array

UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


class Interval(NamedTuple):
    low: float
    high: float

    def nearest(self, value: float) -> float:
        return float(min(max(value, self.low), self.high))

    @classmethod
    def around(cls, centre: float, radius: float, possible: "Interval") -> "Interval":
        return cls(possible.nearest(centre - radius), possible.nearest(centre + radius))


SHARES = Interval(0.0, 1.0)
MARGINS = Interval(BEST_SCORE - WORST_SCORE, WORST_SCORE - BEST_SCORE)


def wilson(rate: float, matches: float) -> Interval:
    """Wilson's score interval, which holds near 0 and 1 too. Written out, since shared wins are not whole numbers."""
    weight = special.ndtri(UPPER_QUANTILE) ** 2 / matches
    centre, radius = rate + weight / 2, math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = Interval.around(centre / (1 + weight), radius / (1 + weight), SHARES)
    return Interval(min(low, rate), max(high, rate))  # rounding must not leave a rate of 0 or 1 outside


def student(degrees: int) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    return float(special.stdtrit(degrees, UPPER_QUANTILE))


class Ratio:
    """The sum of `y` over the sum of `x`, from independent pairs (x, y). With x = 1, a mean.

    `sums` may have leading axes: `running` gives the ratio as it stood after each pair.
    """

    def __init__(self, sums: Array | None = None) -> None:
        self.sums = np.zeros(6) if sums is None else sums  # of 1, x, y, xx, xy, yy

    def running(self, y: Array, x: Array | float = 1.0) -> "Ratio":
        x = np.broadcast_to(x, y.shape)
        terms = np.stack([np.ones(len(y)), x, y, x * x, x * y, y * y], axis=1)
        return Ratio(np.cumsum(np.vstack([self.sums, terms]), axis=0)[1:])

    def add(self, y: Array, x: Array | float = 1.0) -> None:
        if len(y):
            self.sums = self.running(y, x).sums[-1].copy()

    @property
    def count(self) -> int:
        return int(self.sums[0])

    @property
    def estimate(self) -> Array:
        return np.asarray(self.sums[..., 2] / self.sums[..., 1])

    @property
    def squared_residuals(self) -> Array:
        """The sum of (y − estimate × x)²."""
        xx, xy, yy = self.sums[..., 3:].T
        return np.asarray(np.maximum(yy - 2 * self.estimate * xy + self.estimate**2 * xx, 0))

    def interval(self, possible: Interval) -> Interval:
        """For a number of pairs that was fixed beforehand."""
        if self.count < 2:
            return possible
        error = math.sqrt(self.squared_residuals * self.count / (self.count - 1)) / self.sums[1]
        return Interval.around(float(self.estimate), student(self.count - 1) * error, possible)

    def anytime_radius(self, alpha: float, prior: float) -> Array:
        """Half an interval that holds at all counts at once, but for a chance of `alpha`: Robbins' normal mixture.

        `prior` is added to the squared residuals, so that a calm start cannot pass for a small variance.
        """
        variance = self.squared_residuals + prior
        return np.asarray(np.sqrt(variance * np.log(variance / (prior * alpha**2))) / self.sums[..., 1])
