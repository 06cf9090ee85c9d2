"""`skyjo evaluate`."""

from functools import partial

from skyjo_agents import arena
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.arena.wording import describe_rules, percent_range, plus_minus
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
    network = next((result.luck_network for result in results if result.luck_network), None)
    counts = {result.matches for result in results}
    each = f", {results[0].matches:,} matches each" if len(counts) == 1 else ""
    print(f"{printable(evaluation.agent)}: {describe_rules(evaluation.rules)}, seed {evaluation.seed}{each}")
    rows = [_row(result, with_matches=not each, with_luck=bool(network)) for result in results]
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    print("\nIntervals are at 95%. Margin and score are in points a round.")
    if network:
        print(f"Luck is taken from 'adjusted' and 'margin' by {printable(network)}.")
    if habits := {result.opponent: result.habits for result in results if result.habits}:
        print_habits("against", habits)


def _row(result: arena.Result, with_matches: bool, with_luck: bool) -> dict[str, str]:
    adjusted = "-"
    if result.adjusted_win_rate is not None and result.adjusted_win_rate_ci:
        adjusted = percent_range(result.adjusted_win_rate, result.adjusted_win_rate_ci)
    cells = {
        "against": result.opponent,
        "matches": f"{result.matches:,}" if with_matches else None,
        "wins": percent_range(result.win_rate, result.win_rate_ci),
        "adjusted": adjusted if with_luck else None,
        "margin": plus_minus(result.margin, result.margin_ci),
        "raw": f"{result.raw_margin:+.2f}" if with_luck else None,
        "score": f"{result.round_score:.1f}",
    }
    return {header: cell for header, cell in cells.items() if cell is not None}
