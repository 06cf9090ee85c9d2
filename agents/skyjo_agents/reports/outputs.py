"""A report as one HTML file that loads nothing and runs nothing, and as CSV."""

import csv
import dataclasses
import io
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skyjo_agents.arena.pages import COLOURS, chart, data_url, output_path, write_page
from skyjo_agents.benchmarking.results import Benchmarks
from skyjo_agents.reports.benchmark_page import benchmark_page, benchmark_rows
from skyjo_agents.reports.summary import Point, Summary
from skyjo_agents.support.files import write_atomically
from skyjo_agents.support.terminal import printable

TITLE = "Skyjo experiments"
_COLUMNS = ["kind", *(field.name for field in dataclasses.fields(Point)), "win_rate_low", "win_rate_high"]
_DASHES = "-", "--", ":"
_FINALS = (
    "Wins are the mean over the seeds, with a 95% interval that includes the spread between them. The range is from "
    "the worst seed to the best. The margin is in points a round."
)
_ADVANTAGES = (
    "The chance that the first has the higher mean win rate over all possible seeds, by a bootstrap over these."
)


def page_path(path: str | os.PathLike[str]) -> Path:
    return output_path(path, f"<title>{TITLE}")


def csv_path(path: str | os.PathLike[str]) -> Path:
    return output_path(path, ",".join(_COLUMNS))


def write_html(summary: Summary | Benchmarks, path: str | os.PathLike[str]) -> None:
    """Write the tables and the learning curves. It replaces an earlier report, and no other file."""
    content = benchmark_page(summary) if isinstance(summary, Benchmarks) else _page(summary)
    write_page(page_path(path), Path(__file__).with_name("report.html.jinja"), title=TITLE, **content)


def _page(summary: Summary) -> dict[str, Any]:
    names = list(dict.fromkeys(final.experiment for final in summary.finals))
    styles = dict(zip(names, ((colour, dash) for dash, colour in itertools.product(_DASHES, COLOURS)), strict=False))
    opponents = dict.fromkeys(point.opponent for point in summary.curves)
    return {
        "subject": summary.rules.describe() + ("." if summary.seed is None else f"; evaluation seed {summary.seed}."),
        "tables": [
            ("Final results", summary.finals_table(), _FINALS),
            ("Which setting is better?", summary.advantages_table(), _ADVANTAGES),
        ],
        "notes": summary.notes,
        "curves": {f"Against {opponent}": _curves(summary, opponent, styles) for opponent in opponents},
    }


def _curves(summary: Summary, opponent: str, styles: dict[str, tuple[str, str]]) -> str:
    with chart(6.4, 4) as axes:
        lines, names = [], []
        for name, (colour, dash) in styles.items():
            by_steps = defaultdict(list)
            for point in summary.curves:
                if (point.experiment, point.opponent) == (name, opponent):
                    by_steps[point.steps or 0].append(100 * point.win_rate)
            # Where only the faster seeds have got to, a mean would be of other seeds.
            seeds = max(map(len, by_steps.values()), default=0)
            if steps := sorted(each for each, rates in by_steps.items() if len(rates) == seeds):
                rates = np.array([by_steps[each] for each in steps])
                axes.fill_between(steps, rates.min(axis=1), rates.max(axis=1), color=colour, alpha=0.2, linewidth=0)
                lines += axes.plot(
                    steps, rates.mean(axis=1), dash, color=colour, marker="o" if len(steps) < 4 else None
                )
                names.append(printable(name))
        axes.set(ylabel="matches won, %", ylim=(-2, 102), xlim=(0, None))
        for text in axes.legend(lines, names, frameon=False).get_texts():
            text.set_parse_math(False)
        return data_url(axes)


def write_csv(summary: Summary | Benchmarks, path: str | os.PathLike[str]) -> None:
    """Write a row for each evaluation while training, each seed's final result, and each experiment's mean."""
    rows = benchmark_rows(summary) if isinstance(summary, Benchmarks) else _rows(summary)
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS)
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    write_atomically(csv_path(path), text.getvalue().encode(errors="replace"))


def _rows(summary: Summary) -> Iterator[dict[str, Any]]:
    yield from ({"kind": "curve", **vars(point)} for point in summary.curves)
    for final in summary.finals:
        yield from ({"kind": "final", **vars(point)} for point in final.seeds)
        mean = {name: getattr(final, name) for name in ("experiment", "opponent", "win_rate", "margin")}
        low, high = final.win_rate_ci
        total = sum(point.matches for point in final.seeds)
        yield {"kind": "mean", **mean, "matches": total, "win_rate_low": low, "win_rate_high": high}


def _as_text(value: object) -> object:
    """A spreadsheet would take a name that starts like a formula for one."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
