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
    """The sum of `y` over the sum of `x`, from independent pairs (x, y). With x = 1, a mean."""

    def __init__(self) -> None:
        self.count = 0
        self._sums = np.zeros(5)  # of x, y, xx, xy, yy

    def add(self, y: Array, x: Array | float = 1.0) -> None:
        x = np.broadcast_to(x, y.shape)
        terms = np.stack([x, y, x * x, x * y, y * y], axis=1)
        # Added one by one, so that rounding does not depend on how the pairs were grouped.
        self._sums = np.cumsum(np.vstack([self._sums, terms]), axis=0)[-1].copy()
        self.count += len(y)

    @property
    def estimate(self) -> float:
        return float(self._sums[1] / self._sums[0])

    def interval(self, possible: Interval) -> Interval:
        """For a number of pairs that was fixed beforehand."""
        if self.count < 2:
            return possible
        x, _, xx, xy, yy = self._sums
        squared_residuals = max(yy - 2 * self.estimate * xy + self.estimate**2 * xx, 0)
        error = math.sqrt(squared_residuals * self.count / (self.count - 1)) / x
        return Interval.around(self.estimate, student(self.count - 1) * error, possible)
