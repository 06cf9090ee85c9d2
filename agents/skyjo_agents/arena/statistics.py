"""Estimates and their intervals, in constant memory. docs/statistics.md gives the method."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from skyjo_env.engine.state import BEST_SCORE, WORST_SCORE, Array

UPPER_QUANTILE = 0.975  # of a two-sided 95% interval
LEAST_COVERAGE = 0.93  # of a win rate's interval, at any true rate and number of matches
FEWEST_TO_ADJUST = 10  # matches: from fewer, the luck's weight cannot be told
BAD_ROUND = 50  # points


class Interval(NamedTuple):
    low: float
    high: float

    def nearest(self, value: float) -> float:
        return float(min(max(value, self.low), self.high))

    @property
    def width(self) -> float:
        return self.high - self.low

    @classmethod
    def around(cls, centre: float, radius: float, possible: "Interval") -> "Interval":
        return cls(possible.nearest(centre - radius), possible.nearest(centre + radius))


class Estimate(NamedTuple):
    value: float
    interval: Interval


SHARES = Interval(0.0, 1.0)
MARGINS = Interval(BEST_SCORE - WORST_SCORE, WORST_SCORE - BEST_SCORE)


def wilson(rate: float, matches: float) -> Interval:
    """Wilson's score interval. Written out, since shared wins are not whole numbers."""
    weight = special.ndtri(UPPER_QUANTILE) ** 2 / matches
    centre, radius = rate + weight / 2, math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = Interval.around(centre / (1 + weight), radius / (1 + weight), SHARES)
    return Interval(min(low, rate), max(high, rate))  # rounding must not leave a rate of 0 or 1 outside


def win_interval(rate: float, matches: float) -> Interval:
    """Wilson's, widened to Clopper and Pearson's exact 93% interval where wins or losses are too few for it to hold."""
    wins, losses, tail = rate * matches, (1 - rate) * matches, (1 - LEAST_COVERAGE) / 2
    low, high = wilson(rate, matches)
    return Interval(
        min(low, float(special.betaincinv(wins, losses + 1, tail))) if wins > 0 else 0.0,
        max(high, float(special.betaincinv(wins + 1, losses, 1 - tail))) if losses > 0 else 1.0,
    )


def student(degrees: int) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    return float(special.stdtrit(degrees, UPPER_QUANTILE))


class Ratio:
    """The sum of `y` over the sum of `x`, from independent matches. With x = 1, a mean.

    `luck` is a control variate for `y`: noise with a mean of zero.
    """

    def __init__(self) -> None:
        self.count = 0
        self._moments = np.zeros((4, 4))  # the sums of the products of 1, x, y and luck

    def add(self, y: Array, x: Array | float = 1.0, luck: Array | float = 0.0) -> None:
        terms = np.stack(np.broadcast_arrays(1.0, x, y, luck), axis=1)
        products = np.concatenate([self._moments[None], terms[:, :, None] * terms[:, None]])
        self._moments = products.cumsum(axis=0)[-1].copy()  # one by one, so that rounding ignores the grouping
        self.count += len(y)

    @property
    def estimate(self) -> float:
        return float(self._moments[0, 2] / self._moments[0, 1])

    def interval(self, possible: Interval) -> Interval:
        """For a number of matches that was fixed beforehand."""
        if self.count < 2:
            return possible
        residual = np.array([0, -self.estimate, 1, 0])
        squares = max(residual @ self._moments @ residual, 0)
        error = math.sqrt(squares * self.count / (self.count - 1)) / self._moments[0, 1]
        low, high = Interval.around(self.estimate, student(self.count - 1) * error, possible)
        return Interval(min(low, self.estimate), max(high, self.estimate))  # a forfeit's margin is beyond any round's

    def adjusted(self, raw: Interval, possible: Interval, extremes: Interval) -> Estimate:
        """The estimate less the luck, weighted by how well that predicts; the raw one, unless this is narrower.

        `extremes` are the y of rare matches, lost and won against the run of the cards, which the sample may lack.
        """
        count, sums = self.count, self._moments[0]
        scatter = self._moments - np.outer(sums, sums) / max(count, 1)
        if count < FEWEST_TO_ADJUST or scatter[3, 3] <= 0:
            return Estimate(self.estimate, raw)
        weight = SHARES.nearest((scatter[2, 3] - self.estimate * scatter[1, 3]) / scatter[3, 3])
        value = (sums[2] - weight * sums[3]) / sums[1]
        residual = np.array([0, -value, 1, -weight])
        variance = max(residual @ scatter @ residual, 0) / (count - 2) * (1 + sums[3] ** 2 / count / scatter[3, 3])
        mean_x, value = sums[1] / count, possible.nearest(value)
        below, above = (_reach(variance, abs(extreme - value * mean_x), count) / mean_x for extreme in extremes)
        interval = Interval(possible.nearest(value - below), possible.nearest(value + above))
        return Estimate(value, interval) if interval.width < raw.width else Estimate(self.estimate, raw)


def _reach(variance: float, distance: float, count: int) -> float:
    """How far the true mean may lie from the sample's, towards a rare result at this distance that the sample lacks.

    Mixing in enough of that result to move the mean by d adds about d × distance to the variance, as in Wilson's
    interval. This solves d² = t² (variance + d × distance) / count.
    """
    weight = student(count - 2) ** 2 / count
    half = weight * distance / 2
    return half + math.sqrt(half**2 + weight * variance)
