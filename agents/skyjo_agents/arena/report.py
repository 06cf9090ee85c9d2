"""A tournament as one HTML file that loads nothing and runs nothing."""

import itertools
import os
import platform
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np

from skyjo_agents.arena import wording
from skyjo_agents.arena.folder import MATCHES, SETTINGS
from skyjo_agents.arena.habits import Habits
from skyjo_agents.arena.standings import Standing, Tournament
from skyjo_agents.files import LOCK, user_path, write_atomically
from skyjo_agents.imports import import_object
from skyjo_agents.terminal import printable

_PACKAGES = "skyjo-rl", "numpy", "numba", "scipy", "choix"
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"  # safe for the colour-blind
CROSS_COLUMNS = 8  # abreast, so that the cross table fits A4
SCORE_EDGES = np.arange(-20, 85, 5)  # of the bars that show round scores; the last one takes all above too


def write_report(result: Tournament, path: str | os.PathLike[str], command: str | None = None) -> None:
    """`command` is shown as the way to repeat the tournament."""
    standings = result.standings
    colours = dict(zip(sorted({each.run for each in standings if each.run}), itertools.cycle(_COLOURS)))
    low, high = min(each.rating_ci.low for each in standings), max(each.rating_ci.high for each in standings)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.jinja").render(
        result=result,
        rules=vars(result.rules),
        wording=wording,
        printable=printable,
        command=command,
        rivals=_rivals_for_first(result),
        cross_columns=CROSS_COLUMNS,
        position=lambda rating: f"{2 + 96 * (rating - low) / (high - low):.2f}%",
        habits=wording.habit_rows(each.habits for each in standings),
        bars=[_score_bars(each.habits) for each in standings],
        edges=SCORE_EDGES.tolist(),
        colours=colours,
        curves=import_object("skyjo_agents.arena.plots:learning_curves")(standings, colours) if colours else {},
        versions={"Python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
    )
    write_atomically(report_path(path), page.encode(errors="replace"))


def report_path(path: str | os.PathLike[str], tournament: Path | None = None) -> Path:
    """Where the report will go, made ready, so that a bad path is refused before the matches and not after."""
    file = user_path(path)
    if file.is_dir():
        raise ValueError(f"{file} is a folder: give the report a file's name, such as report.html")
    kept = [user_path(tournament) / name for name in ("", MATCHES, SETTINGS, LOCK)] if tournament else []
    if file.resolve() in map(Path.resolve, kept):
        raise ValueError(f"the tournament itself needs {file}: give the report another name, such as report.html")
    if file.exists() and not _is_report(file):
        raise ValueError(f"{file} exists and is not a report, so it is left as it is: give the report another name")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _is_report(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as page:
        start = page.read(1000)
    return not start or (start.lower().startswith(b"<!doctype html>") and b"<title>Skyjo tournament" in start)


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
