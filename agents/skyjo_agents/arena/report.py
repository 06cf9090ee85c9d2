"""A tournament as one HTML file that loads nothing and runs nothing."""

import itertools
import os
from pathlib import Path

import numpy as np

from skyjo_agents.arena import wording
from skyjo_agents.arena.folder import MATCHES, SETTINGS
from skyjo_agents.arena.habits import Habits
from skyjo_agents.arena.pages import COLOURS, output_path, write_page
from skyjo_agents.arena.plots import learning_curves
from skyjo_agents.arena.standings import Standing, Tournament
from skyjo_agents.support.files import LOCK, user_path

CROSS_COLUMNS = 8  # abreast, so that the cross table fits A4
SCORE_EDGES = np.arange(-20, 85, 5)  # of the bars that show round scores; the last one takes all above too


def write_report(result: Tournament, path: str | os.PathLike[str], command: str | None = None) -> None:
    """`command` is shown as the way to repeat the tournament."""
    standings = result.standings
    colours = dict(zip(sorted({each.run for each in standings if each.run}), itertools.cycle(COLOURS)))
    low, high = min(each.rating_ci.low for each in standings), max(each.rating_ci.high for each in standings)
    write_page(
        report_path(path),
        Path(__file__).with_name("report.html.jinja"),
        result=result,
        rules=vars(result.rules),
        wording=wording,
        command=command,
        rivals=_rivals_for_first(result),
        cross_columns=CROSS_COLUMNS,
        position=lambda rating: f"{2 + 96 * (rating - low) / (high - low):.2f}%",
        habits=wording.habit_rows(each.habits for each in standings),
        bars=[_score_bars(each.habits) for each in standings],
        edges=SCORE_EDGES.tolist(),
        colours=colours,
        curves=learning_curves(standings, colours),
    )


def report_path(path: str | os.PathLike[str], tournament: Path | None = None) -> Path:
    """Where the report will go, made ready, so that a bad path is refused before the matches and not after."""
    file = user_path(path)
    kept = [user_path(tournament) / name for name in ("", MATCHES, SETTINGS, LOCK)] if tournament else []
    if file.resolve() in map(Path.resolve, kept):
        raise ValueError(f"the tournament itself needs {file}: give the report another name, such as report.html")
    return output_path(file, "<title>Skyjo tournament")


def _rivals_for_first(result: Tournament) -> list[Standing]:
    """Those that the leader is not shown to be ahead of.

    Ratings share the anchor's error, so two intervals may overlap where the matches between the two agents are clear.
    """
    first, *others = result.standings
    return [
        other
        for other, met in zip(others, result.cross_table[0][1:], strict=True)
        if first.rating_ci.low <= other.rating_ci.high and not (met and met.win_rate_ci.low > 0.5)
    ]


def _score_bars(habits: Habits) -> list[float]:
    scores = np.minimum(list(habits.round_scores), SCORE_EDGES[-1])
    counts, _ = np.histogram(scores, SCORE_EDGES, weights=list(habits.round_scores.values()))
    return [round(float(count / max(counts.max(), 1)), 3) for count in counts]
