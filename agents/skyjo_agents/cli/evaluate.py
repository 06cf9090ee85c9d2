"""`skyjo evaluate`."""

from functools import partial

from skyjo_agents import arena
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.arena.wording import percent_range, points_range
from skyjo_agents.cli.measuring import AgentName, LuckFlags, ShowHabits, measure, print_habits, print_table
from skyjo_agents.cli.options import AgentNames
from skyjo_agents.terminal import printable
from skyjo_env import BOT_NAMES


def evaluate(
    agent: AgentName,
    *,
    against: AgentNames | None = None,
    matches: int = DEFAULT_MATCHES,
    habits: ShowHabits = False,
    flags: LuckFlags = LuckFlags(),  # noqa: B008 (frozen)
) -> None:
    """Measure an agent against others.

    Parameters
    ----------
    against
        The opponents: each in turn fills all the other seats. Default: the four bots.
    matches
        Against each opponent.
    """
    opponents = BOT_NAMES if against is None else against
    measure(partial(arena.evaluate, agent, opponents, matches=matches, habits=habits), show, flags)


def show(evaluation: arena.Evaluation) -> None:
    results = evaluation.results
    counts = {result.matches for result in results}
    each = f", {results[0].matches:,} matches each" if len(counts) == 1 else ""
    print(f"{printable(evaluation.agent)}: {evaluation.rules.describe()}, seed {evaluation.seed}{each}")
    rows = [_row(result, with_matches=not each) for result in results]
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    print("\nIntervals are at 95%. Margin and score are in points a round.")
    if network := results[0].luck_network:
        print(f"Wins and margin have the luck taken out, by {printable(network)}.")
    if habits := {result.opponent: result.habits for result in results if result.habits}:
        print_habits("against", habits)


def _row(result: arena.Result, with_matches: bool) -> dict[str, str]:
    cells = {
        "against": result.opponent,
        "matches": f"{result.matches:,}" if with_matches else None,
        "wins": percent_range(*result.wins),
        "margin": points_range(result.margin, result.margin_ci),
        "score": f"{result.round_score:.1f}",
    }
    return {header: cell for header, cell in cells.items() if cell is not None}
