"""Estimates with their intervals, ratings, and the sequential test. docs/statistics.md gives the methods."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import choix
import numpy as np
from scipy import optimize, special

from skyjo_env.engine.state import WORST_SCORE, Array
from skyjo_env.rules import Rules, best_score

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

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    @classmethod
    def around(cls, centre: float, radius: float, possible: "Interval") -> "Interval":
        return cls(possible.nearest(centre - radius), possible.nearest(centre + radius))


class Estimate(NamedTuple):
    value: float
    interval: Interval

    def rounded(self, digits: int) -> "Estimate":
        return Estimate(round(self.value, digits), Interval(*(round(each, digits) for each in self.interval)))


SHARES = Interval(0.0, 1.0)


def possible_margins(rules: Rules) -> Interval:
    widest = WORST_SCORE - best_score(rules)
    return Interval(-widest, widest)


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


def student(degrees: float) -> float:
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

    def interval(self, possible: Interval, rare_low: float | None = None, rare_high: float | None = None) -> Interval:
        """The 95% interval, for a number of matches that was fixed beforehand.

        `rare_low` and `rare_high` are the y of matches that the sample may lack, such as forfeits, with an x of 1.
        """
        if self.count < 2 or not self._moments[0, 1]:
            return possible
        count, value, residual = self.count, self.estimate, np.array([0, -self.estimate, 1, 0])
        variance, mean_x = max(residual @ self._moments @ residual, 0) / (count - 1), self._moments[0, 1] / count
        below, above = (
            _reach(variance, 0 if rare is None else abs(rare - value), count, count - 1) / mean_x
            for rare in (rare_low, rare_high)
        )
        return Interval(min(possible.nearest(value - below), value), max(possible.nearest(value + above), value))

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
        below, above = (_reach(variance, abs(each - value * mean_x), count, count - 2) / mean_x for each in extremes)
        interval = Interval(possible.nearest(value - below), possible.nearest(value + above))
        return Estimate(value, interval) if interval.width < raw.width else Estimate(self.estimate, raw)


def _reach(variance: float, distance: float, count: int, degrees: int) -> float:
    """How far the true mean may lie from the sample's, towards a rare result at this distance that the sample lacks.

    Mixing in enough of that result to move the mean by d adds about d × distance to the variance, as in Wilson's
    interval. This solves d² = t² (variance + d × distance) / count.
    """
    weight = student(degrees) ** 2 / count
    half = weight * distance / 2
    return half + math.sqrt(half**2 + weight * variance)


def mean_over_seeds(seeds: Sequence[Estimate], possible: Interval = SHARES) -> Estimate:
    """Return the mean of the seeds' results, with its 95% t-interval over the seeds.

    Seeds may happen to lie closer together than the noise of their matches allows, so the interval is never narrower
    than their own intervals give for their mean. A single seed keeps its own interval.
    """
    mean = _mean(seeds)
    below, above = _reaches(seeds)
    return Estimate(mean, Interval(possible.nearest(mean - below), possible.nearest(mean + above)))


class Lead(NamedTuple):
    """By how much one mean win rate exceeds another."""

    value: float
    interval: Interval
    chance: float
    """One less the one-sided p-value: it passes 97.5% where the interval comes to lie above zero."""


def lead_over_seeds(first: Sequence[Estimate], second: Sequence[Estimate]) -> Lead:
    """Return the first mean win rate less the second, with Welch's 95% t-interval over the seeds of both.

    It is never narrower than the seeds' own intervals give. A single result is taken for a fixed agent's, which varies
    only by its matches.
    """
    lead = _mean(first) - _mean(second)
    if min(len(first), len(second)) == 1:
        degrees = math.inf
        below, above = np.hypot(_reaches(first), _reaches(second)[::-1])
    else:
        degrees = _welch_degrees(first, second)
        between = student(degrees) * math.hypot(_standard_error(first), _standard_error(second))
        below, above = np.maximum(between, np.hypot(_match_noise(first), _match_noise(second)[::-1]))
    reach_to_zero = below if lead > 0 else above
    chance = float(special.stdtr(degrees, student(degrees) * lead / reach_to_zero)) if lead else 0.5
    return Lead(lead, Interval(max(float(lead - below), -1.0), min(float(lead + above), 1.0)), chance)


def _mean(seeds: Sequence[Estimate]) -> float:
    return float(np.mean([each.value for each in seeds]))


def _standard_error(seeds: Sequence[Estimate]) -> float:
    return float(np.std([each.value for each in seeds], ddof=1)) / math.sqrt(len(seeds))


def _match_noise(seeds: Sequence[Estimate]) -> Array:
    """Return how far the interval of the mean would reach below and above it, if only the matches varied."""
    distances = [[each.value - each.interval.low, each.interval.high - each.value] for each in seeds]
    return np.asarray(np.linalg.norm(distances, axis=0) / len(seeds))


def _reaches(seeds: Sequence[Estimate]) -> Array:
    between = student(len(seeds) - 1) * _standard_error(seeds) if len(seeds) > 1 else 0.0
    return np.maximum(between, _match_noise(seeds))


def _welch_degrees(first: Sequence[Estimate], second: Sequence[Estimate]) -> float:
    """Return Welch's degrees of freedom, but at most those of two samples as small as the smaller one.

    Without that limit, two or three seeds that happen to agree would borrow the certainty of the other side's thirty.
    """
    variances = np.array([_standard_error(first), _standard_error(second)]) ** 2
    degrees = np.array([len(first), len(second)]) - 1
    limit = 2.0 * degrees.min()
    return float(min(variances.sum() ** 2 / (variances**2 / degrees).sum(), limit) if variances.any() else limit)


ELO = 400 / math.log(10)
# Matches are added up in groups by their index, whose scatter gives the intervals. A prime above any number of
# agents, so that every group gets every pairing.
GROUPS = 127
PRIOR_WINS = 0.5  # and as many losses, for each agent: one that never wins or never loses keeps a finite rating


class Wins:
    """Who beat whom, for Elo-scaled ratings and the cross table. A table's winner beats each of its other seats."""

    def __init__(self, agents: int) -> None:
        self._by_group = np.zeros((GROUPS, agents, agents))
        self._met = np.zeros((agents, agents))  # as in their sum, but once a match, however many seats the loser had

    def add(self, first: int, seats: Array, shares: Array) -> None:
        rows, winning_seats = np.nonzero(shares)
        tables, winners, share = seats[rows], seats[rows, winning_seats][:, None], shares[rows, winning_seats][:, None]
        beaten = share * (tables != winners)
        copies = (tables[:, :, None] == tables[:, None, :]).sum(axis=2)
        np.add.at(self._by_group, (((first + rows) % GROUPS)[:, None], winners, tables), beaten)
        np.add.at(self._met, (winners, tables), beaten / copies)

    def head_to_head(self, row: int, column: int) -> tuple[float, float]:
        """Of the matches that one of these two won with the other at the table: the first one's share, and how many."""
        won, lost = self._by_group[:, row, column].sum(), self._by_group[:, column, row].sum()
        return float(won / (won + lost)) if won else 0.0, float(self._met[row, column] + self._met[column, row])

    def ratings(self, anchor: int) -> tuple[Array, Array]:
        """Each agent's Elo points above the anchor, and half its 95% interval."""
        agents = len(self._met)
        prior = PRIOR_WINS / (agents - 1) * (1 - np.eye(agents))
        wins = self._by_group.sum(axis=0) + prior
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000, tol=1e-6)
        expected = special.expit(strengths[:, None] - strengths)
        # The sandwich estimator: one match gives several comparisons, which the likelihood takes for independent.
        surprises = self._by_group * expected.T
        scores = surprises.sum(axis=2) - surprises.sum(axis=1)
        scatter = scores.T @ scores + _laplacian(prior * expected.T**2)
        free = np.ix_(*2 * [np.arange(agents) != anchor])
        inverse = np.linalg.inv(_laplacian(wins * expected * expected.T)[free])
        errors = np.insert(np.sqrt(np.diag(inverse @ scatter[free] @ inverse)), anchor, 0)
        return ELO * (strengths - strengths[anchor]), ELO * student(GROUPS - 1) * errors


def _laplacian(weights: Array) -> Array:
    both = weights + weights.T
    return np.asarray(np.diag(both.sum(axis=1)) - both)


Verdict = Literal["better", "worse", "equal", "undecided"]

ABOVE, BELOW = 1, -1
_STAKES = 0.5 ** np.arange(10)  # bold ones find a large lead soon, timid ones a small lead at all
_FUNDS = 0.7 ** np.arange(10) / np.sum(0.7 ** np.arange(10))
_TRUST = 3  # luck starts with its full weight, as if it had earned that in this many results
_RUINED, _RICH = 1e-300, 500.0  # keep logarithms and exponentials finite


class SequentialTest:
    """A test by betting of whether the ratio of y to x is above `even`, below it, or within `tolerance` of it.

    To test a value of the ratio, gamblers stake fixed shares of their wealth on each result falling above it, or below.
    If the value is true the bets are fair, and the chance that a wealth of 1 ever reaches w is at most 1 / w.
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
