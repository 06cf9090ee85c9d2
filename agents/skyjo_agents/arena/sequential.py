"""A test that may look after every result, because its interval holds at all counts at once."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from skyjo_agents.arena.statistics import Interval, Ratio
from skyjo_env.engine.state import Array

Verdict = Literal["better", "worse", "equal", "undecided"]


@dataclass
class SequentialTest:
    """Is a ratio above `even`, below it, or within `tolerance` of it? A wrong verdict has a chance of `alpha`."""

    even: float
    tolerance: float
    alpha: float
    prior: float  # see `Ratio.anytime_radius`
    possible: Interval
    verdict: Verdict = "undecided"
    _ratio: Ratio = field(default_factory=Ratio)

    def add(self, y: Array, x: Array) -> int:
        """Take results in order, up to the one that decides. Returns how many were taken."""
        if self.verdict != "undecided" or not len(y):
            return 0
        running = self._ratio.running(y, x)
        lead, radius = running.estimate - self.even, running.anytime_radius(self.alpha, self.prior)
        differs, equal = np.abs(lead) > radius, np.abs(lead) + radius < self.tolerance
        last = next(iter(np.flatnonzero(differs | equal)), len(y) - 1)
        self._ratio = Ratio(running.sums[last])
        if differs[last]:
            self.verdict = "better" if lead[last] > 0 else "worse"
        elif equal[last]:
            self.verdict = "equal"
        return int(last) + 1

    @property
    def count(self) -> int:
        return self._ratio.count

    @property
    def estimate(self) -> float:
        return self.possible.nearest(float(self._ratio.estimate))

    @property
    def interval(self) -> Interval:
        radius = float(self._ratio.anytime_radius(self.alpha, self.prior))
        return Interval.around(float(self._ratio.estimate), radius, self.possible)
