"""A report as one HTML file that loads nothing and runs nothing, and as CSV."""

import csv
import dataclasses
import io
import itertools
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from skyjo_agents.arena.pages import COLOURS, chart, data_url, output_path, write_page
from skyjo_agents.reports.summary import Point, Summary
from skyjo_agents.support.files import write_atomically
from skyjo_agents.support.terminal import printable

TITLE = "Skyjo experiments"
_COLUMNS = ["kind", *(field.name for field in dataclasses.fields(Point)), "win_rate_low", "win_rate_high"]
_DASHES = "-", "--", ":"


def page_path(path: str | os.PathLike[str]) -> Path:
    return output_path(path, f"<title>{TITLE}")


def csv_path(path: str | os.PathLike[str]) -> Path:
    return output_path(path, ",".join(_COLUMNS))


def write_html(summary: Summary, path: str | os.PathLike[str]) -> None:
    """Write the tables and the learning curves. It replaces an earlier report, and no other file."""
    names = list(dict.fromkeys(final.experiment for final in summary.finals))
    styles = dict(zip(names, ((colour, dash) for dash, colour in itertools.product(_DASHES, COLOURS)), strict=False))
    opponents = dict.fromkeys(point.opponent for point in summary.curves)
    write_page(
        page_path(path),
        Path(__file__).with_name("report.html.jinja"),
        title=TITLE,
        summary=summary,
        tables={"Final results": summary.finals_table(), "Which setting is better?": summary.advantages_table()},
        curves={opponent: _curves(summary, opponent, styles) for opponent in opponents},
    )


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


def write_csv(summary: Summary, path: str | os.PathLike[str]) -> None:
    """Write a row for each evaluation while training, each seed's final result, and each experiment's mean."""
    rows = [{"kind": "curve", **vars(point)} for point in summary.curves]
    for final in summary.finals:
        rows += [{"kind": "final", **vars(point)} for point in final.seeds]
        mean = {name: getattr(final, name) for name in ("experiment", "opponent", "win_rate", "margin")}
        low, high = final.win_rate_ci
        total = sum(point.matches for point in final.seeds)
        rows.append({"kind": "mean", **mean, "matches": total, "win_rate_low": low, "win_rate_high": high})
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS)
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    write_atomically(csv_path(path), text.getvalue().encode(errors="replace"))


def _as_text(value: object) -> object:
    """A spreadsheet would take a name that starts like a formula for one."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
