"""The report's pictures, as SVG."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from skyjo_agents import runs
from skyjo_agents.arena.standings import Standing
from skyjo_agents.files import user_path

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 10,
    "svg.hashsalt": "skyjo",
}
_METRICS = {"round_score": "Mean round score in training", "turns_per_round": "Turns a round in training"}
_MOST_POINTS = 300


def learning_curves(standings: Sequence[Standing], colours: dict[str, str]) -> dict[str, str]:
    """Each picture's title and data URL: the ratings of each run's checkpoints, and what its training logged."""
    reports = {run: runs.read_metrics(user_path(run)) for run in colours}
    pictures = {}
    with matplotlib.rc_context(_STYLE):
        if colours:
            pictures["Rating, with its 95% interval"] = _data_url(_ratings(standings, colours))
        for metric, title in _METRICS.items():
            axes = _new_axes()
            for run, colour in colours.items():
                points = [(report["steps"], report[metric]) for report in reports[run] if metric in report]
                if points:
                    parts = np.array_split(np.array(points, float), min(len(points), _MOST_POINTS))
                    marker = "o" if len(parts) == 1 else None
                    axes.plot(*np.transpose([part.mean(axis=0) for part in parts]), color=colour, marker=marker)
            if axes.lines:
                pictures[title] = _data_url(axes)
    return pictures


def _ratings(standings: Sequence[Standing], colours: dict[str, str]) -> Axes:
    axes = _new_axes()
    axes.axhline(0, color="grey", linewidth=1)
    for run, colour in colours.items():
        points = sorted((each.steps, each.rating, *each.rating_ci) for each in standings if each.run == run)
        steps, ratings, low, high = np.transpose(np.array(points, float))
        axes.errorbar(steps, ratings, [ratings - low, high - ratings], color=colour, marker="o", ms=4, elinewidth=1)
    return axes


def _new_axes() -> Axes:
    axes = Figure(figsize=(4.4, 3), layout="constrained").subplots()
    axes.set_xlabel("training steps")
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.locator_params(nbins=5)
    return axes


def _data_url(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
