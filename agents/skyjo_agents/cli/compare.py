"""`skyjo compare`."""

from skyjo_agents import arena
from skyjo_agents.arena.comparison import Metric
from skyjo_agents.cli.measuring import Luck, LuckNetwork, luck_choice, measure
from skyjo_agents.cli.options import STANDARD_RULES, Json, RulesFlags, Seed, Workers


def compare(
    a: str,
    b: str,
    *,
    metric: Metric = "win",
    matches: int = 20_000,
    minutes: float | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: Seed = 0,
    workers: Workers = None,
    luck: Luck = None,
    luck_network: LuckNetwork = None,
    json: Json = False,
    rules: RulesFlags = STANDARD_RULES,
) -> None:
    """Play until it is clear which of two agents is better.

    Parameters
    ----------
    a
        A bot, champion, a run's folder, a checkpoint, or my_module:my_agent.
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
    measure(
        lambda: arena.compare(
            a,
            b,
            metric=metric,
            matches=matches,
            minutes=minutes,
            alpha=alpha,
            tolerance=tolerance,
            seed=seed,
            workers=workers,
            luck=luck_choice(luck, luck_network),
            rules=rules,
        ),
        print,
        json,
    )
