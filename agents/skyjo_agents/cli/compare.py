"""`skyjo compare`."""

from functools import partial

from skyjo_agents import arena
from skyjo_agents.arena.comparison import DEFAULT_ALPHA, DEFAULT_BUDGET, Metric
from skyjo_agents.cli.measuring import AgentName, LuckFlags, measure


def compare(
    a: AgentName,
    b: str,
    *,
    metric: Metric = "win",
    matches: int = DEFAULT_BUDGET,
    minutes: float | None = None,
    alpha: float = DEFAULT_ALPHA,
    tolerance: float | None = None,
    flags: LuckFlags = LuckFlags(),  # noqa: B008 (frozen)
) -> None:
    """Play until it is clear which of two agents is better.

    Parameters
    ----------
    b
        The other agent. At a larger table the two take alternate seats.
    metric
        Judge by matches won, or by points a round.
    matches
        Give up after this many.
    minutes
        Give up after this long too.
    alpha
        The greatest chance of a wrong verdict.
    tolerance
        Call them equal once they are known to be this close. Default: 0.01 of the wins, or 0.1 points a round.
    """
    run = partial(
        arena.compare, a, b, metric=metric, matches=matches, minutes=minutes, alpha=alpha, tolerance=tolerance
    )
    measure(run, print, flags)
