"""Reports as HTML files that load nothing and run nothing: what all of them share, and a tournament's."""

import base64
import io
import itertools
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from skyjo_agents import runs
from skyjo_agents.arena import wording
from skyjo_agents.arena.habits import HEADERS, Habits
from skyjo_agents.arena.storage import MATCHES, SETTINGS
from skyjo_agents.arena.tournaments import Standing, Tournament
from skyjo_agents.support.files import LOCK, user_path, write_atomically
from skyjo_agents.support.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"  # safe for the colour-blind
CROSS_COLUMNS = 8  # abreast, so that the cross table fits A4
SCORE_EDGES = np.arange(-20, 85, 5)  # of the bars that show round scores; the last one takes all above too
_METRICS = {"round_score": "Mean round score in training", "turns_per_round": "Turns a round in training"}
_MOST_POINTS, _SIZE = 300, (4.4, 3)  # of a learning curve
_PACKAGES = "skyjo-rl", "numpy", "numba", "scipy", "choix"
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 10,
    "svg.hashsalt": "skyjo",
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3
}


def output_path(path: str | os.PathLike[str], mark: str | Callable[[Path], bool]) -> Path:
    """Where a report will go, made ready, so that a bad path is refused before the matches and not after.

    It may replace only an earlier report, which has `mark` near its start, or for which `mark` is true.
    """
    file = user_path(path)
    if file.is_dir():
        raise ValueError(f"{file} is a folder: give the report a file's name, such as report.html")
    if file.exists() and not (file.is_file() and (mark(file) if callable(mark) else _starts_with(file, mark))):
        raise ValueError(f"{file} exists and is not a report, so it is left as it is: give the report another name")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _starts_with(file: Path, mark: str) -> bool:
    with file.open("rb") as opened:
        start = opened.read(300)
    return not start or (mark.encode() in start and not start.startswith(b"{"))


def write_page(path: Path, template: Path, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template.parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    versions = {"Python": platform.python_version()} | {package: version(package) for package in _PACKAGES}
    page = templates.get_template(template.name).render(printable=printable, versions=versions, **values)
    write_atomically(path, page.encode(errors="replace"))


@contextmanager
def chart(width: float, height: float) -> Iterator["Axes"]:
    """Axes with training steps along the bottom. Take its `data_url` inside the block."""
    import matplotlib  # late: it would slow every command
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE):
        axes = Figure(figsize=(width, height), layout="constrained").subplots()
        label_steps(axes, "training steps")
        yield axes


def label_steps(axes: "Axes", label: str) -> None:
    """Give the horizontal axis this label, and ticks such as "300 k"."""
    from matplotlib.ticker import EngFormatter

    axes.set_xlabel(label)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.locator_params(nbins=5)


def data_url(axes: Any) -> str:
    """Return the picture that these axes are in, or this figure, as an SVG for an `img` element."""
    axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def write_report(result: Tournament, path: str | os.PathLike[str], command: str | None = None) -> None:
    """Write the tournament as one HTML file. `command` is shown as the way to repeat it."""
    standings = result.standings
    colours = dict(zip(sorted({each.run for each in standings if each.run}), itertools.cycle(COLOURS)))
    low, high = min(each.rating_ci.low for each in standings), max(each.rating_ci.high for each in standings)
    write_page(
        report_path(path),
        Path(__file__).with_name("report.html.jinja"),
        result=result,
        rules={name: getattr(result.rules, name) for name in result.rules.as_dict()},
        wording=wording,
        command=command,
        rivals=_rivals_for_first(result),
        cross_columns=CROSS_COLUMNS,
        position=lambda rating: f"{2 + 96 * (rating - low) / (high - low):.2f}%",
        habits=(list(HEADERS), [each.habits.cells() for each in standings]),
        meanings=HEADERS,
        bars=[_score_bars(each.habits) for each in standings],
        edges=SCORE_EDGES.tolist(),
        colours=colours,
        curves=learning_curves(standings, colours),
    )


def report_path(path: str | os.PathLike[str], tournament: Path | None = None) -> Path:
    """As `output_path`, for a tournament's report, which may not take the place of one of its files."""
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


def learning_curves(standings: Sequence[Standing], colours: dict[str, str]) -> dict[str, str]:
    """Each picture's title and data URL: the ratings of each run's checkpoints, and what its training logged."""
    if not colours:
        return {}
    reports = {run: runs.read_metrics(user_path(run)) for run in colours}
    pictures = {"Rating, with its 95% interval": _ratings(standings, colours)}
    for metric, title in _METRICS.items():
        with chart(*_SIZE) as axes:
            for run, colour in colours.items():
                points = [(report["steps"], report[metric]) for report in reports[run] if metric in report]
                if points:
                    parts = np.array_split(np.array(points, float), min(len(points), _MOST_POINTS))
                    marker = "o" if len(parts) == 1 else None
                    axes.plot(*np.transpose([part.mean(axis=0) for part in parts]), color=colour, marker=marker)
            if axes.lines:
                pictures[title] = data_url(axes)
    return pictures


def _ratings(standings: Sequence[Standing], colours: dict[str, str]) -> str:
    with chart(*_SIZE) as axes:
        axes.axhline(0, color="grey", linewidth=1)
        for run, colour in colours.items():
            points = sorted((each.steps, each.rating, *each.rating_ci) for each in standings if each.run == run)
            steps, ratings, low, high = np.transpose(np.array(points, float))
            axes.errorbar(steps, ratings, [ratings - low, high - ratings], color=colour, marker="o", ms=4, elinewidth=1)
        return data_url(axes)
