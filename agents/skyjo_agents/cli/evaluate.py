"""`skyjo evaluate`."""

from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from skyjo_agents import arena
from skyjo_agents.arena.errors import Errors
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.arena.wording import percent_range, points_range
from skyjo_agents.cli.measuring import AgentName, LuckFlags, ShowHabits, measure, print_habits, print_table
from skyjo_agents.cli.options import AgentNames
from skyjo_agents.support.terminal import printable
from skyjo_env import BOT_NAMES, Pool
from skyjo_env.spaces import Illegal


def evaluate(
    *agents: AgentName,
    against: AgentNames | None = None,
    table: AgentNames | None = None,
    pool: AgentNames | None = None,
    matches: int = DEFAULT_MATCHES,
    habits: ShowHabits = False,
    errors: Annotated[bool, Parameter(negative=())] = False,
    judge: str | None = None,
    illegal: Illegal = "raise",
    flags: LuckFlags = LuckFlags(),  # noqa: B008 (frozen)
) -> None:
    """Measure agents against others.

    Parameters
    ----------
    against
        The opponents: each in turn fills all the other seats. Default: the four bots.
    table
        A mixed table: an opponent for each other seat, in turn order after the agent.
    pool
        Opponents of which each other seat draws one for each match. Repeat one to draw it more often.
    matches
        Against each opponent.
    errors
        Also show the chance of winning that its moves throw away, by the champion's values.
    judge
        A value agent to count those errors, instead of the champion.
    illegal
        What an illegal move does: raise stops the run, and forfeit loses that match.
    """
    opponents = [*(against or []), *([table] if table else []), *([Pool(pool)] if pool else [])] or BOT_NAMES
    options = {"matches": matches, "habits": habits, "errors": judge or errors, "illegal": illegal}
    measure(partial(arena.evaluate, agents[0] if len(agents) == 1 else agents, opponents, **options), show_all, flags)


def show_all(found: Any) -> None:
    for index, evaluation in enumerate(found if isinstance(found, tuple) else [found]):
        print(end="\n" * bool(index))
        show(evaluation)


def show(evaluation: arena.Evaluation) -> None:
    results = evaluation.results
    counts = {result.matches for result in results}
    each = f", {results[0].matches:,} matches each" if len(counts) == 1 else ""
    print(f"{printable(evaluation.agent)}: {evaluation.rules.describe()}, seed {evaluation.seed}{each}")
    forfeited = any(result.forfeits or result.opponent_forfeits for result in results)
    rows = [_row(result, not each, forfeited) for result in results]
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    print("\nIntervals are at 95%. Margin and score are in points a round.")
    if forfeited:
        print("They include the large total that a forfeit scores, so go by the wins.")
    if network := results[0].luck_network:
        print(f"Wins and margin have the luck taken out, by {printable(network)}.")
    if habits := {result.opponent: result.habits for result in results if result.habits}:
        print_habits("against", habits)
    for result in results:
        if result.errors:
            _show_errors(result.opponent, result.errors)


def _show_errors(opponent: str, errors: Errors) -> None:
    rows = [
        [
            kind,
            f"{loss.decisions:,}",
            _percent(loss.per_move, loss.per_move_ci, 3),
            _percent(loss.per_match, loss.per_match_ci, 1),
        ]
        for kind, loss in {**errors.by_kind, "all": errors}.items()
    ]
    print(f"\nThe chance of winning thrown away against {printable(opponent)}, by {printable(errors.judge)}:")
    print_table(["decision", "moves", "a move", "a match"], rows)
    low, high = errors.points_per_move_ci
    print(f"\nIn points: {errors.points_per_move:.3f} ({low:.3f} to {high:.3f}) a move.")


def _percent(share: float, interval: arena.Interval, digits: int) -> str:
    return f"{share:.{digits}%} ({100 * interval.low:.{digits}f}-{100 * interval.high:.{digits}f})"


def _row(result: arena.Result, with_matches: bool, with_forfeits: bool) -> dict[str, str]:
    cells = {
        "against": result.opponent,
        "matches": f"{result.matches:,}" if with_matches else None,
        "wins": percent_range(*result.wins),
        "margin": points_range(result.margin, result.margin_ci),
        "score": f"{result.round_score:.1f}",
        "forfeits": f"{result.forfeits:,}" if with_forfeits else None,
        "theirs": f"{result.opponent_forfeits:,}" if with_forfeits else None,
    }
    return {header: cell for header, cell in cells.items() if cell is not None}
