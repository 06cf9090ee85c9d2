"""`skyjo tournament`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from skyjo_agents import arena
from skyjo_agents.arena import wording
from skyjo_agents.arena.report import report_path
from skyjo_agents.cli.measuring import Flags, ShowHabits, measure, print_habits, print_table
from skyjo_agents.cli.options import STANDARD_RULES

_CROSS_COLUMNS = 4  # abreast, so that the table fits 80 columns


def tournament(
    *agents: str,
    matches: int | None = None,
    out: Path | None = None,
    report: Path | None = None,
    latest: Annotated[bool, Parameter(negative=())] = False,
    habits: ShowHabits = False,
    flags: Flags = Flags(),  # noqa: B008 (frozen)
) -> None:
    """Rate several agents against each other.

    Parameters
    ----------
    agents
        Bots, champion, checkpoints, my_module:my_agent, or runs' folders for all their checkpoints. greedy always
        takes part, as the anchor.
    matches
        In all. Default: 1,000 for each agent.
    out
        The folder that keeps every match. If it holds part of this tournament, that is continued. Default: one under
        ./tournaments.
    report
        Write an HTML report to this file.
    latest
        Take only the latest checkpoint of each run.
    """

    def run(**shared: Any) -> arena.Tournament:
        page = report_path(report, out) if report else None
        timed = habits or bool(report)
        result = arena.tournament(agents, matches=matches, out=out or True, latest=latest, timed=timed, **shared)
        if page:
            arena.write_report(result, page, _command(agents, latest, result))
        return result

    measure(run, lambda result: show(result, habits), flags)


def _command(agents: tuple[str, ...], latest: bool, result: arena.Tournament) -> str:
    words = ["skyjo", "tournament", *agents, *["--latest"] * latest, f"--matches={result.matches}"]
    for name, value in {"seed": result.seed, **vars(result.rules)}.items():
        if value != getattr(STANDARD_RULES, name, None):
            words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return shlex.join(words)


def show(result: arena.Tournament, habits: bool) -> None:
    standings = result.standings
    labels = [f"{place:>{len(str(len(standings)))}} {each.name}" for place, each in enumerate(standings, start=1)]
    print(f"{result.matches:,} matches: {result.rules.describe()}, seed {result.seed}")
    print_table(
        ["agent", "rating", "interval", "matches", "wins"],
        [
            [
                label,
                wording.rating(each.rating),
                wording.rating_range(each.rating_ci),
                f"{each.matches:,}",
                wording.percent_range(each.win_rate, each.win_rate_ci),
            ]
            for label, each in zip(labels, standings, strict=True)
        ],
    )
    print("\nRatings are Elo points above greedy. Intervals are at 95%.")
    for first in range(0, len(standings), _CROSS_COLUMNS):
        columns = range(first, min(first + _CROSS_COLUMNS, len(standings)))
        cells = [[_cell(row[column]) for column in columns] for row in result.cross_table]
        headers = ["agent", *(str(column + 1) for column in columns)]
        print_table(headers, [[label, *row] for label, row in zip(labels, cells, strict=True)])
    print(f"\n{wording.cross_caption(result.rules)}\nEach cell gives its number of matches.")
    if habits:
        print_habits("agent", {each.name: each.habits for each in standings})


def _cell(cell: arena.HeadToHead | None) -> str:
    return f"{100 * cell.win_rate:.1f} of {cell.matches:,}" if cell else "-"
