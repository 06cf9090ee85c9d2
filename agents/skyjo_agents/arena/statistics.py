"""Estimates with their intervals, ratings, and the sequential test. docs/statistics.md gives the methods."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import choix
import numpy as np
from scipy import optimize, special

from skyjo_env.engine.state import WORST_SCORE, Array
from skyjo_env.rules import Rules, best_score

UPPER_QUANTILE = 0.975  # the upper end of a two-sided 95% interval
LEAST_COVERAGE = 0.93  # a win rate's interval covers at least this often, at any true rate and number of matches
FEWEST_TO_ADJUST = 10  # with fewer matches, the control variate's coefficient cannot be estimated
BAD_ROUND = 50  # the margin, in points, of a badly lost round


class Interval(NamedTuple):
    """A confidence interval, which unpacks as `low, high`."""

    low: float
    """The lower end."""
    high: float
    """The upper end."""

    def nearest(self, value: float) -> float:
        """Return the value clipped to the interval.

        :meta private:
        """
        return float(min(max(value, self.low), self.high))

    @property
    def width(self) -> float:
        """The distance between the ends."""
        return self.high - self.low

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval lies above zero, or below zero."""
        return self.low > 0 or self.high < 0

    @classmethod
    def around(cls, centre: float, radius: float, possible: "Interval") -> "Interval":
        """Return the interval `centre` ± `radius`, clipped to the `possible` values.

        :meta private:
        """
        return cls(possible.nearest(centre - radius), possible.nearest(centre + radius))


class Estimate(NamedTuple):
    """A value with its 95% confidence interval, which unpacks as `value, (low, high)`."""

    value: float
    """The point estimate."""
    interval: Interval
    """The 95% confidence interval."""

    def rounded(self, digits: int) -> "Estimate":
        """Return the estimate with its value and both ends rounded to this many decimal places.

        :meta private:
        """
        return Estimate(round(self.value, digits), Interval(*(round(each, digits) for each in self.interval)))


SHARES = Interval(0.0, 1.0)


def possible_margins(rules: Rules) -> Interval:
    """Return the range of margins that one round can have under these rules.

    A margin is the opponents' mean score minus the player's own, in points.
    """
    widest = WORST_SCORE - best_score(rules)
    return Interval(-widest, widest)


def wilson(rate: float, matches: float) -> Interval:
    """Return Wilson's 95% score interval for a win rate over this many matches.

    Library versions need a whole number of wins. Here the number may be fractional, since tied players share a win.
    """
    weight = special.ndtri(UPPER_QUANTILE) ** 2 / matches
    centre, radius = rate + weight / 2, math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = Interval.around(centre / (1 + weight), radius / (1 + weight), SHARES)
    return Interval(min(low, rate), max(high, rate))  # rounding must not leave a rate of 0 or 1 outside


def win_interval(rate: float, matches: float) -> Interval:
    """Return a win rate's 95% interval: Wilson's, widened to contain the exact 93% Clopper-Pearson interval.

    The widening matters only with very few wins or losses, where Wilson's interval covers too seldom.
    """
    wins = rate * matches
    losses = (1 - rate) * matches
    tail = (1 - LEAST_COVERAGE) / 2
    low, high = wilson(rate, matches)
    return Interval(
        min(low, float(special.betaincinv(wins, losses + 1, tail))) if wins > 0 else 0.0,
        max(high, float(special.betaincinv(wins + 1, losses, 1 - tail))) if losses > 0 else 1.0,
    )


def student(degrees: float) -> float:
    """Return the half-width of a 95% t-interval with these degrees of freedom, in standard errors."""
    return float(special.stdtrit(degrees, UPPER_QUANTILE))


class Ratio:
    """A ratio estimator: the sum of `y` over the sum of `x`, from independent matches. With x = 1, it is a mean.

    `luck` is a control variate for `y`: noise with a mean of zero.
    """

    def __init__(self) -> None:
        self.count = 0
        self._moments = np.zeros((4, 4))  # the sums of the products of 1, x, y and luck

    def add(self, y: Array, x: Array | float = 1.0, luck: Array | float = 0.0) -> None:
        """Add one observation for each match: its numerator `y`, its denominator `x` and its control variate `luck`.

        For example, `y` may be the sum of a match's margins, and `x` its number of rounds. Arrays are `[matches]`.
        """
        terms = np.stack(np.broadcast_arrays(1.0, x, y, luck), axis=1)
        products = np.concatenate([self._moments[None], terms[:, :, None] * terms[:, None]])
        self._moments = products.cumsum(axis=0)[-1].copy()  # summed in order, so chunk sizes change no rounding
        self.count += len(y)

    @property
    def estimate(self) -> float:
        """The raw ratio: the sum of the matches' numerators `y` over the sum of their denominators `x`.

        The control variate for luck is not subtracted.
        """
        return float(self._moments[0, 2] / self._moments[0, 1])

    def interval(self, possible: Interval, rare_low: float | None = None, rare_high: float | None = None) -> Interval:
        """Return the 95% interval of sum(y) / sum(x) over the matches, with no adjustment for luck.

        The interval is valid only if the number of matches was fixed beforehand.

        Args:
            possible: The range that the ratio can lie in.
            rare_low: The `y` of a rare low result, such as a forfeit, that the sample may lack. Its `x` is taken as 1.
            rare_high: The same for a rare high result.
        """
        if self.count < 2 or not self._moments[0, 1]:
            return possible
        count = self.count
        value = self.estimate
        residual = np.array([0, -self.estimate, 1, 0])
        variance = max(residual @ self._moments @ residual, 0) / (count - 1)
        mean_x = self._moments[0, 1] / count
        below, above = (
            _reach(variance, 0 if rare is None else abs(rare - value), count, count - 1) / mean_x
            for rare in (rare_low, rare_high)
        )
        return Interval(min(possible.nearest(value - below), value), max(possible.nearest(value + above), value))

    def adjusted(self, raw: Interval, possible: Interval, extremes: Interval) -> Estimate:
        """Return sum(y) / sum(x) with its 95% interval, after subtracting the control variate `luck` from each `y`.

        If that does not narrow the interval, return the raw, unadjusted ratio and interval.

        The luck is subtracted with its least-squares coefficient, clipped to between 0 and 1.

        Args:
            raw: The raw ratio's interval.
            possible: The range that the ratio can lie in.
            extremes: The `y` of a match that is lost despite good luck, and of one that is won despite bad luck. The
                interval allows for both, since the sample may lack them.
        """
        count = self.count
        sums = self._moments[0]
        scatter = self._moments - np.outer(sums, sums) / max(count, 1)
        if count < FEWEST_TO_ADJUST or scatter[3, 3] <= 0:
            return Estimate(self.estimate, raw)
        weight = SHARES.nearest((scatter[2, 3] - self.estimate * scatter[1, 3]) / scatter[3, 3])
        value = (sums[2] - weight * sums[3]) / sums[1]
        residual = np.array([0, -value, 1, -weight])
        variance = max(residual @ scatter @ residual, 0) / (count - 2) * (1 + sums[3] ** 2 / count / scatter[3, 3])
        mean_x = sums[1] / count
        value = possible.nearest(value)
        below, above = (_reach(variance, abs(each - value * mean_x), count, count - 2) / mean_x for each in extremes)
        interval = Interval(possible.nearest(value - below), possible.nearest(value + above))
        return Estimate(value, interval) if interval.width < raw.width else Estimate(self.estimate, raw)


def _reach(variance: float, distance: float, count: int, degrees: int) -> float:
    """Return the half-width of a 95% interval on the side of a rare result that the sample may lack.

    That result lies at `distance` from the mean. Mixing in enough of it to move the mean by d adds about d × distance
    to the variance, as in Wilson's interval. This solves d² = t² (variance + d × distance) / count.
    """
    weight = student(degrees) ** 2 / count
    half = weight * distance / 2
    return half + math.sqrt(half**2 + weight * variance)


def mean_over_seeds(seeds: Sequence[Estimate], possible: Interval = SHARES) -> Estimate:
    """Return the mean of several training seeds' results, with its 95% t-interval over the seeds.

    Each seed's result has its own interval, from the sampling noise of its matches. The returned interval is never
    narrower than that noise alone would make it, even if the seeds happen to agree closely. A single seed keeps its own
    interval.
    """
    mean = _mean(seeds)
    below, above = _reaches(seeds)
    return Estimate(mean, Interval(possible.nearest(mean - below), possible.nearest(mean + above)))


class Lead(NamedTuple):
    """The difference between two mean win rates."""

    value: float
    """The first win rate minus the second, from −1 to 1."""
    interval: Interval
    """The 95% confidence interval of the difference."""
    chance: float
    """One minus the one-sided p-value. It exceeds 97.5% exactly when the interval lies above zero."""


def lead_over_seeds(first: Sequence[Estimate], second: Sequence[Estimate]) -> Lead:
    """Return the first mean win rate minus the second, with Welch's 95% t-interval over the seeds of both.

    The interval is never narrower than the noise of the seeds' matches alone would make it. A single result is treated
    as that of a fixed agent, which varies only by its matches.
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
    """Return the 95% half-widths `[below, above]` of a mean over training seeds, from match noise alone.

    Each seed's result has an interval, since it was measured in finitely many matches. Those intervals are combined as
    independent errors. The spread between the seeds is ignored.
    """
    distances = [[each.value - each.interval.low, each.interval.high - each.value] for each in seeds]
    return np.asarray(np.linalg.norm(distances, axis=0) / len(seeds))


def _reaches(seeds: Sequence[Estimate]) -> Array:
    """Return how far the 95% interval of the mean over training seeds reaches below and above that mean.

    Each side is the half-width of the t-interval over the seeds, or if larger, the half-width that the sampling noise
    of the seeds' matches alone would give.
    """
    between = student(len(seeds) - 1) * _standard_error(seeds) if len(seeds) > 1 else 0.0
    return np.maximum(between, _match_noise(seeds))


def _welch_degrees(first: Sequence[Estimate], second: Sequence[Estimate]) -> float:
    """Return the degrees of freedom for Welch's t-interval between two samples of training seeds.

    They are capped at 2(k − 1), where k is the size of the smaller sample. Without the cap, a sample of two or three
    seeds that happen to agree would get nearly all the degrees of freedom of a much larger second sample.
    """
    variances = np.array([_standard_error(first), _standard_error(second)]) ** 2
    degrees = np.array([len(first), len(second)]) - 1
    limit = 2.0 * degrees.min()
    return float(min(variances.sum() ** 2 / (variances**2 / degrees).sum(), limit) if variances.any() else limit)


ELO = 400 / math.log(10)
# Matches are summed in groups, by their index modulo GROUPS, and the variance between groups gives the intervals.
# GROUPS is a prime above any number of agents, so that every group gets every pairing.
GROUPS = 127
PRIOR_WINS = 0.5  # each agent also gets as many losses, so that an agent that never wins or loses has a finite rating


class Wins:
    """Pairwise win counts, for the Elo ratings and the cross table. A match's winner beats each other seat once."""

    def __init__(self, agents: int) -> None:
        self._by_group = np.zeros((GROUPS, agents, agents))
        self._met = np.zeros((agents, agents))  # as above, but one win per match however many seats the loser had

    def add(self, first: int, seats: Array, shares: Array) -> None:
        """Count who beat whom in the matches numbered from `first`.

        `seats` holds each seat's agent, and `shares` each seat's share of the win. Both are `[matches, players]`.
        """
        rows, winning_seats = np.nonzero(shares)
        tables = seats[rows]
        winners = seats[rows, winning_seats][:, None]
        share = shares[rows, winning_seats][:, None]
        beaten = share * (tables != winners)
        copies = (tables[:, :, None] == tables[:, None, :]).sum(axis=2)
        np.add.at(self._by_group, (((first + rows) % GROUPS)[:, None], winners, tables), beaten)
        np.add.at(self._met, (winners, tables), beaten / copies)

    def head_to_head(self, row: int, column: int) -> tuple[float, float]:
        """Return agent `row`'s share of the wins between it and agent `column`, and the number of those matches."""
        won, lost = self._by_group[:, row, column].sum(), self._by_group[:, column, row].sum()
        return float(won / (won + lost)) if won else 0.0, float(self._met[row, column] + self._met[column, row])

    def ratings(self, anchor: int) -> tuple[Array, Array]:
        """Return each agent's Elo points above agent number `anchor`, and the half-widths of the 95% intervals."""
        agents = len(self._met)
        prior = PRIOR_WINS / (agents - 1) * (1 - np.eye(agents))
        wins = self._by_group.sum(axis=0) + prior
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000, tol=1e-6)
        expected = special.expit(strengths[:, None] - strengths)
        # The sandwich estimator, since the likelihood wrongly treats one match's several comparisons as independent.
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
_STAKES = 0.5 ** np.arange(10)  # large stakes detect a large lead quickly, and only small stakes detect a small lead
_FUNDS = 0.7 ** np.arange(10) / np.sum(0.7 ** np.arange(10))  # the share of the starting wealth for each stake
_TRUST = 3  # the control variate's coefficient starts at 1, with the weight of this many results
_RUINED = 1e-300  # the least wealth, which keeps its logarithm finite
_RICH = 500.0  # the greatest log wealth, which keeps its exponential finite


class SequentialTest:
    """A sequential test by betting: is a ratio above `even`, below it, or within `tolerance` of it?

    Each result is a numerator `y` and a denominator `x`, such as wins and matches. The ratio is E[y] / E[x], and `even`
    is its value between equally strong agents.

    To test a value of the ratio, gamblers stake fixed shares of their wealth on each result falling above that value,
    or below it. If the value is the true one, the bets are fair, so the chance that a wealth of 1 ever reaches w is at
    most 1 / w (Ville's inequality). A verdict is wrong with probability at most `alpha`, for results of any
    distribution that stay within `reach` of their mean.
    """

    def __init__(self, even: float, tolerance: float, alpha: float, reach: float, possible: Interval) -> None:
        self.verdict: Verdict = "undecided"
        self._stakes = _STAKES / reach
        self._goal = 2 / alpha
        self._possible = possible
        self._bets = (even, ABOVE), (even, BELOW), (even - tolerance, ABOVE), (even + tolerance, BELOW)
        self._log_wealth = np.zeros((len(self._bets), 1, len(_STAKES)))
        self._ratio = Ratio()
        self._taken: list[tuple[Array, Array]] = []  # every (y, x) so far, from which `interval` is computed

    def add(self, y: Array, x: Array) -> int:
        """Add observations to the test in order, until one of them gives a verdict. Return how many were used.

        `y` and `x` are `[observations]`: the numerators and denominators of the tested ratio, such as wins and matches.
        """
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
        """Return the log growth of a bettor's wealth for each observation and bet size, as `[observations, bet sizes]`.

        The bet is that an observation's ratio y / x lies on one `side` of `value`: `ABOVE` or `BELOW`.
        """
        return np.log(np.maximum(1 + np.outer(side * (y - value * x), self._stakes), _RUINED))

    @property
    def count(self) -> int:
        """How many observations the sequential test has used. Any that came after its verdict are not counted."""
        return self._ratio.count

    @property
    def estimate(self) -> float:
        """The estimate of the tested ratio, such as wins per match, clipped to the range that the ratio can lie in.

        It is the sum of the numerators `y` observed so far, over the sum of the denominators `x`.
        """
        return self._possible.nearest(self._ratio.estimate)

    def interval(self) -> Interval:
        """Return the confidence interval of the tested ratio, such as wins per match, at the level 1 − `alpha`.

        It holds every value that the sequential test by betting does not reject, given the observations so far.
        """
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
    """Reduces the variance of a sequential test's observations, by subtracting a multiple of each one's luck.

    Luck is an estimate, with a mean of zero, of how much the random cards helped. Its coefficient is fitted to earlier
    observations only, so the adjustment adds no bias and the test stays valid.
    """

    def __init__(self) -> None:
        self._sums = np.zeros(6)  # the sums of x, y, x × luck, y × luck, luck² and 1

    def subtract(self, y: Array, x: Array, luck: Array) -> Array:
        """Return each new observation's `y`, minus its control variate `luck` times a fitted coefficient.

        `y` and `x` are the numerators and denominators of the tested ratio, such as wins and matches. All arrays are
        `[observations]`. Each coefficient is fitted to the observations before the one that it adjusts.
        """
        terms = np.stack([x, y, x * luck, y * luck, luck**2, np.ones(len(y))], axis=1)
        sums = np.vstack([self._sums, terms]).cumsum(axis=0)
        self._sums = sums[-1]
        xs, ys, x_luck, y_luck, squares, count = sums[:-1].T
        slope = (y_luck - ys / np.maximum(xs, 1) * x_luck) / np.maximum(squares, _RUINED)
        weight = (count * slope.clip(0, 1) + _TRUST) / (count + _TRUST)
        return np.asarray(y - weight * luck)


def _wealth(log_wealth: Array) -> Array:
    """Return the total wealth of a bettor in the sequential test, who began with a wealth of 1.

    The bettor splits that wealth among several bet sizes. The last axis of `log_wealth` holds the log growth for each
    size.
    """
    return np.asarray(np.exp(np.minimum(log_wealth, _RICH)) @ _FUNDS)
