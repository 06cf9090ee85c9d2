"""The tournament report's pictures."""

from collections.abc import Sequence

import numpy as np

from skyjo_agents import runs
from skyjo_agents.arena.pages import chart, data_url
from skyjo_agents.arena.standings import Standing
from skyjo_agents.support.files import user_path

_METRICS = {"round_score": "Mean round score in training", "turns_per_round": "Turns a round in training"}
_MOST_POINTS = 300
_SIZE = 4.4, 3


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
