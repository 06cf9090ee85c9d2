"""A test by betting, which may look after every result. docs/statistics.md gives the method.

To test a value of the ratio, gamblers stake fixed shares of their wealth on each result falling above it, or below.
If the value is true the bets are fair, and the chance that a wealth of 1 ever reaches w is at most 1 / w.
"""

from typing import Literal

import numpy as np
from scipy import optimize

from skyjo_agents.arena.statistics import Interval, Ratio
from skyjo_env.engine.state import Array

Verdict = Literal["better", "worse", "equal", "undecided"]

ABOVE, BELOW = 1, -1
_STAKES = 0.5 ** np.arange(10)  # bold ones find a large lead soon, timid ones a small lead at all
_FUNDS = 0.7 ** np.arange(10) / np.sum(0.7 ** np.arange(10))
_TRUST = 3  # luck starts with its full weight, as if it had earned that in this many results
_RUINED, _RICH = 1e-300, 500.0  # keep logarithms and exponentials finite


class SequentialTest:
    """Is the ratio of y to x above `even`, below it, or within `tolerance` of it?

    A wrong verdict has a chance of at most `alpha`, for results of any distribution within `reach` of their mean.
    """

    def __init__(self, even: float, tolerance: float, alpha: float, reach: float, possible: Interval) -> None:
        self.verdict: Verdict = "undecided"
        self._stakes, self._goal, self._possible = _STAKES / reach, 2 / alpha, possible
        self._bets = (even, ABOVE), (even, BELOW), (even - tolerance, ABOVE), (even + tolerance, BELOW)
        self._log_wealth = np.zeros((len(self._bets), 1, len(_STAKES)))
        self._ratio = Ratio()
        self._taken: list[tuple[Array, Array]] = []  # to find the interval from

    def add(self, y: Array, x: Array) -> int:
        """Take results in order, up to the one that decides. Returns how many were taken."""
        if self.verdict != "undecided" or not len(y):
            return 0
        log_wealth = self._log_wealth + np.cumsum([self._log_gains(y, x, *bet) for bet in self._bets], axis=1)
        better, worse, not_much_worse, not_much_better = _wealth(log_wealth) >= self._goal
        reached: dict[Verdict, Array] = {"better": better, "worse": worse, "equal": not_much_worse & not_much_better}
        last = int(next(iter(np.flatnonzero(better | worse | reached["equal"])), len(y) - 1))
        self.verdict = next((verdict for verdict, at in reached.items() if at[last]), "undecided")
        self._log_wealth = log_wealth[:, [last]]
        self._taken.append((y[: last + 1].copy(), x[: last + 1].copy()))
        self._ratio.add(*self._taken[-1])
        return last + 1

    def _log_gains(self, y: Array, x: Array, value: float, side: int) -> Array:
        return np.log(np.maximum(1 + np.outer(side * (y - value * x), self._stakes), _RUINED))

    @property
    def count(self) -> int:
        return self._ratio.count

    @property
    def estimate(self) -> float:
        return self._possible.nearest(self._ratio.estimate)

    def interval(self) -> Interval:
        """The values against which betting has not got rich."""
        return Interval(self._bound(ABOVE), self._bound(BELOW))

    def _bound(self, side: int) -> float:
        def surplus(value: float) -> float:
            log_wealth = np.sum([self._log_gains(y, x, value, side).sum(axis=0) for y, x in self._taken], axis=0)
            return float(_wealth(log_wealth) - self._goal)

        outermost = self._possible.low if side == ABOVE else self._possible.high
        if surplus(outermost) < 0:
            return float(outermost)
        if surplus(self.estimate) >= 0:  # the estimate was beyond what is possible
            return self.estimate
        return float(optimize.bisect(surplus, outermost, self.estimate, xtol=1e-9))


class ControlVariate:
    """Takes the luck out of each result, weighted by how well it predicted those before. So the bets stay fair."""

    def __init__(self) -> None:
        self._sums = np.zeros(6)  # of x, y, x × luck, y × luck, luck² and 1

    def subtract(self, y: Array, x: Array, luck: Array) -> Array:
        terms = np.stack([x, y, x * luck, y * luck, luck**2, np.ones(len(y))], axis=1)
        sums = np.vstack([self._sums, terms]).cumsum(axis=0)
        self._sums, (xs, ys, x_luck, y_luck, squares, count) = sums[-1], sums[:-1].T
        slope = (y_luck - ys / np.maximum(xs, 1) * x_luck) / np.maximum(squares, _RUINED)
        weight = (count * slope.clip(0, 1) + _TRUST) / (count + _TRUST)
        return np.asarray(y - weight * luck)


def _wealth(log_wealth: Array) -> Array:
    return np.asarray(np.exp(np.minimum(log_wealth, _RICH)) @ _FUNDS)
