"""Choosing and drawing the learning curves of a report, for its HTML page, for a PDF and for the manual."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from skyjo_agents.arena.pages import COLOURS, STYLE, data_url, label_steps
from skyjo_agents.benchmarking.results import Benchmark, reference
from skyjo_agents.benchmarking.standings import Standings
from skyjo_agents.benchmarking.tasks import BUDGETS, Budget, Task
from skyjo_agents.reports.summary import Summary
from skyjo_agents.support.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BAND = "A line is the mean over the seeds, and its band reaches from the worst seed to the best."
_DASHES = "-", "--", ":"
_KIND_DASHES = {"plays": "-", "looks ahead": "--", "other": ":"}
_REFERENCE_COLOURS = *COLOURS[:-1], "#882255", "#332288", "#999933", "#777777"  # black is kept for the user's curves
_OWN_MARKERS = "os^vDPX*<>"
_PANELS_ABREAST = 3
_PANEL_INCHES = 3.0, 2.6  # in a figure of several
_SINGLE_INCHES = 4.0, 3.0  # the text stays legible when a phone's screen shrinks it
_LEGEND_LINE_INCHES = 0.22
_LEGEND_LETTERS_AN_INCH = 13
_LEGEND_HANDLE_LETTERS = 8
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Curve:
    """One method's learning curve, over all its seeds."""

    label: str
    points: list[tuple[int, float]]
    """The steps and the win rate of every evaluation of every seed."""
    style: dict[str, Any]
    """Keywords of matplotlib's `plot`, with a "color"."""


@dataclass(frozen=True)
class Panel:
    """One plot, with the curves against one opponent or in one task."""

    title: str
    steps_label: str
    curves: list[Curve]
    even: float
    """The win rate of an agent that is as strong as its opponents."""


Grid = list[list[Panel]]
"""Rows of panels. A panel without curves leaves its place empty."""


def summary_grid(summary: Summary) -> Grid:
    """Return the plots of the learning curves, arranged in rows of up to three.

    There is one plot for each opponent against which the agents were evaluated during training.
    """
    names = dict.fromkeys(final.experiment for final in summary.finals)
    styles = [{"color": colour, "linestyle": dash} for dash, colour in itertools.product(_DASHES, COLOURS)]
    panels = []
    for opponent in dict.fromkeys(point.opponent for point in summary.curves):
        curves = []
        for name, style in zip(names, styles, strict=False):
            own = [point for point in summary.curves if (point.experiment, point.opponent) == (name, opponent)]
            if own:
                curves.append(Curve(name, [(point.steps or 0, point.win_rate) for point in own], style))
        panels.append(Panel(f"Against {opponent}", "training steps", curves, 1 / summary.rules.num_players))
    return [panels[first : first + _PANELS_ABREAST] for first in range(0, len(panels), _PANELS_ABREAST)]


def benchmark_grid(standings: Standings) -> Grid:
    """Return the plots of the learning curves: a row for each training budget, with a plot for each task.

    The budgets are those of the user's trainers. If the user has no results, they are those of the references.
    """
    trained = {each.budget for each in standings.own or standings.known if any(s.seeds for s in each.scores)}
    budgets = [budget for budget in BUDGETS if budget in trained]
    return [[_task_panel(standings, task, budget) for task in standings.tasks] for budget in budgets]


def _task_panel(standings: Standings, task: Task, budget: Budget) -> Panel:
    names = list(dict.fromkeys(each.name for each in (*reference(), *standings.known) if each.budget))
    curves = []
    for results in standings.known:
        if results.budget == budget:
            colour = _REFERENCE_COLOURS[names.index(results.name) % len(_REFERENCE_COLOURS)]
            curves.append(_task_curve(results, task, results.name, color=colour, linewidth=1.4))
    for results, marker in zip(standings.own, itertools.cycle(_OWN_MARKERS)):
        if results.budget == budget:
            style = {"color": "black", "linewidth": 2, "marker": marker, "markersize": 5}
            curves.append(_task_curve(results, task, f"* {results.name}", **style))
    title = f"{task.name}, {budget}: against {task.headline_opponent}"
    return Panel(title, "the learner's actions", [curve for curve in curves if curve.points], task.even_share)


def _task_curve(results: Benchmark, task: Task, label: str, **style: Any) -> Curve:
    score = results.score(task.name)
    points = [point for seed in (score.seeds if score else ()) for point in seed.curve]
    return Curve(label, points, style | {"linestyle": _KIND_DASHES[results.method]})


def pictures(grid: Grid) -> dict[str, str]:
    """Draw each panel as a separate picture for the HTML page. Return the pictures as data URLs, by title."""
    found = {}
    for panel in _drawn_panels(grid):
        with drawn([[panel]]) as figure:
            found[panel.title] = data_url(figure)
    return found


def has_curves(grid: Grid) -> bool:
    """Return whether any plot in the grid has a learning curve to draw."""
    return bool(_drawn_panels(grid))


def _drawn_panels(grid: Grid) -> list[Panel]:
    return [panel for row in grid for panel in row if panel.curves]


@contextmanager
def drawn(grid: Grid) -> Iterator["Figure"]:
    """Draw the panels in one figure with a shared legend, and yield it. Save the figure inside the `with` block."""
    import matplotlib  # late: it would slow every command
    from matplotlib.figure import Figure

    columns = max(map(len, grid))
    panel_width, panel_height = _SINGLE_INCHES if columns == 1 else _PANEL_INCHES
    width = columns * panel_width
    labels = {_shortened(curve.label) for panel in _drawn_panels(grid) for curve in panel.curves}
    legend_columns = max(int(width * _LEGEND_LETTERS_AN_INCH / (max(map(len, labels)) + _LEGEND_HANDLE_LETTERS)), 1)
    height = len(grid) * panel_height + _LEGEND_LINE_INCHES * math.ceil(len(labels) / legend_columns)
    # Do not typeset a name that contains dollar signs as a formula.
    with matplotlib.rc_context(STYLE | {"text.parse_math": False}):
        figure = Figure(figsize=(width, height), layout="constrained")
        places = figure.add_gridspec(len(grid), columns)
        lines: dict[tuple[str, str], Any] = {}
        for row, panels in enumerate(grid):
            for column, panel in enumerate(panels):
                if panel.curves:
                    lines |= _draw_panel(figure.add_subplot(places[row, column]), panel)
        # The user's curves come last in each panel, so put them last in the legend too.
        entries = sorted(lines, key=lambda entry: entry[0].startswith("* "))
        legend = figure.legend(
            [lines[entry] for entry in entries],
            [""] * len(entries),
            loc="outside lower center",
            ncols=legend_columns,
            frameon=False,
            handlelength=2.5,
            columnspacing=1,
        )
        for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(_shortened(label))  # set only now, since `legend` may drop a label that starts with "_"
        yield figure


def _draw_panel(axes: "Axes", panel: Panel) -> dict[tuple[str, str], Any]:
    """Draw a panel on the axes, and return each curve's line, keyed by its label and its style."""
    lines = {}
    for curve in panel.curves:
        steps, rates = _rates_by_steps(curve.points)
        axes.fill_between(steps, rates.min(axis=1), rates.max(axis=1), color=curve.style["color"], alpha=0.13, lw=0)
        style: dict[str, Any] = ({"marker": "o"} if len(steps) < 4 else {}) | curve.style
        (lines[curve.label, str(curve.style)],) = axes.plot(steps, rates.mean(axis=1), **style)
    axes.axhline(100 * panel.even, color="#999999", linewidth=0.8, zorder=1)
    at_the_line = axes.get_yaxis_transform()
    axes.text(0.01, 100 * panel.even, "even", transform=at_the_line, va="bottom", color="#666666", fontsize="small")
    highest = max(panel.even, *(rate for curve in panel.curves for _, rate in curve.points))
    axes.set(ylabel="matches won, %", xlim=(0, None), ylim=(0, min(110 * highest, 102)))
    axes.set_title(_shortened(panel.title), fontsize="medium")
    label_steps(axes, panel.steps_label)
    axes.locator_params(axis="x", nbins=4)
    return lines


def _rates_by_steps(points: Iterable[tuple[int, float]]) -> tuple[Sequence[int], Any]:
    """Return the steps that all seeds have reached, and the win rates there in percent, as [steps, seeds]."""
    by_steps = defaultdict(list)
    for steps, rate in points:
        by_steps[steps].append(100 * rate)
    seeds = max(map(len, by_steps.values()))
    reached = sorted(steps for steps, rates in by_steps.items() if len(rates) == seeds)
    return reached, np.array([by_steps[steps] for steps in reached])


def _shortened(label: str) -> str:
    """Shorten a label to fit a picture. Long names often differ only at their ends, so the middle is cut."""
    text = printable(label)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"
