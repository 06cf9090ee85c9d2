"""What a few seeds say of a setting's mean result. docs/statistics.md gives the method."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from skyjo_agents.arena.statistics import UPPER_QUANTILE, Interval
from skyjo_env.engine.state import Array

RESAMPLES = 20_000


def plausible_means(results: Sequence[float], noise: float, generator: np.random.Generator) -> Array:
    """Draws of the mean over all possible seeds, from two or more results. `noise` is one's variance from its matches.

    A plain bootstrap of so few is far too sure. So each deviation is scaled as Student's t scales a normal one, and
    where the seeds happen to lie closer than their matches' noise allows, the rest of that is added.
    """
    count, mean, spread = len(results), np.mean(results), np.var(results, ddof=1)
    resampled = stats.bootstrap([results], np.mean, n_resamples=RESAMPLES, method="percentile", random_state=generator)
    scale = np.sqrt(count / generator.chisquare(count - 1, RESAMPLES))
    missing = generator.normal(0, np.sqrt(max(noise - spread, 0) / count), RESAMPLES)
    return np.asarray(mean + scale * (resampled.bootstrap_distribution - mean) + missing)


def interval_of(means: Array, possible: Interval) -> Interval:
    return Interval(*map(possible.nearest, np.quantile(means, [1 - UPPER_QUANTILE, UPPER_QUANTILE])))
