"""A report of benchmarks: their table, and their learning curves over the reference curves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skyjo_agents.arena.pages import COLOURS, chart, data_url
from skyjo_agents.benchmarking.results import LEGEND, Benchmark, Benchmarks, Figure, headline_tables, reference
from skyjo_agents.benchmarking.tasks import TASKS, VERSION, Task
from skyjo_agents.support.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = *COLOURS[:-1], "#882255", "#777777"  # black is the user's
_OWN_MARKERS = "os^vDPX*"


def benchmark_page(own: Benchmarks) -> dict[str, Any]:
    tables = [(table.headers[0], table, "") for table in headline_tables(own.references(), own)]
    curves = {}
    for task in TASKS.values():
        for budget in dict.fromkeys(each.budget for each in own if (score := each.score(task.name)) and score.seeds):
            with chart(7.2, 4) as axes:
                draw_curves(
                    axes, task, *([each for each in some if each.budget == budget] for some in (reference(), own))
                )
                for text in axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)).get_texts():
                    text.set_parse_math(False)
                curves[f"Task {task.name}, {budget} budget, against {task.opponents[-1].name}"] = data_url(axes)
    notes = [f"{each.label}: {note}" for each in own for note in each.notes()]
    return {"subject": f"{VERSION}. {LEGEND}", "tables": tables, "notes": notes, "curves": curves}


def draw_curves(axes: "Axes", task: Task, known: Sequence[Benchmark], own: Sequence[Benchmark] = ()) -> None:
    """The mean over the seeds: dashed for a method that looks ahead, and black with a band for the user's."""
    names = list(dict.fromkeys(each.name for each in reference() if each.budget))
    for place, results in enumerate([*known, *own], start=-len(known)):
        by_actions, score = defaultdict(list), results.score(task.name)
        for actions, rate in (point for seed in (score.seeds if score else ()) for point in seed.curve):
            by_actions[actions].append(100 * rate)
        if not (points := sorted(by_actions)):
            continue
        rates, dash = [by_actions[each] for each in points], "--" if results.method == "looks ahead" else "-"
        style: dict[str, Any] = {"color": "black", "linewidth": 2.2, "marker": _OWN_MARKERS[place % len(_OWN_MARKERS)]}
        if place < 0:
            style = {"color": _COLOURS[names.index(results.name) % len(_COLOURS)], "linewidth": 1.4}
        band = [min(each) for each in rates], [max(each) for each in rates]
        axes.fill_between(points, *band, color=style["color"], alpha=0.12, linewidth=0)
        label = "* " * (place >= 0) + printable(results.name)
        axes.plot(points, [np.mean(each) for each in rates], dash, label=label, **style)
    axes.set(xlabel="the learner's actions", ylabel="matches won, %", xlim=(0, None), ylim=(0, None))


def benchmark_rows(own: Benchmarks) -> Iterator[dict[str, Any]]:
    """In the columns of any report. Steps are the learner's actions."""
    for results in own:
        for score in results.scores:
            task, experiment = TASKS[score.task], {"experiment": f"{results.label}, {score.task}"}
            for seed in score.seeds:
                run = experiment | {
                    "seed": seed.seed,
                    "opponent": task.opponents[-1].name,
                    "matches": task.curve_matches,
                }
                yield from (run | {"kind": "curve", "steps": steps, "win_rate": rate} for steps, rate in seed.curve)
                yield from (run | {"kind": "final", "steps": seed.actions} | _cells(each) for each in seed.figures)
            yield from (experiment | {"kind": "mean"} | _cells(each) for each in score.figures)


def _cells(figure: Figure) -> dict[str, Any]:
    low, high = figure.win_rate_ci
    cells = {name: getattr(figure, name) for name in ("opponent", "matches", "win_rate", "margin")}
    return cells | {"win_rate_low": low, "win_rate_high": high}
