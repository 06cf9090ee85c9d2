"""Writing a report as files: a self-contained HTML page without scripts, CSV, LaTeX and PDF."""

import csv
import dataclasses
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skyjo_agents.arena.pages import output_path, write_page
from skyjo_agents.benchmarking.results import Benchmark, Benchmarks
from skyjo_agents.benchmarking.standings import Standings
from skyjo_agents.reports import benchmark_page, curves, latex
from skyjo_agents.reports.summary import ADVANTAGES_LEGEND, FINALS_LEGEND, Point, Summary
from skyjo_agents.support.files import write_atomically

TITLE = "Skyjo experiments"
# An earlier report's CSV file is recognised by these columns, so any new column must come after them.
_FIRST_COLUMNS = ["kind", *(field.name for field in dataclasses.fields(Point)), "win_rate_low", "win_rate_high"]
_COLUMNS = [*_FIRST_COLUMNS, "seeds", "versus", "settled"]
_BENCHMARK_COLUMNS = [*_COLUMNS, "margin_low", "margin_high", "name", "method", "budget", "task"]
_PDF_CREATOR = "skyjo report"
# Matches our name only in a PDF's last object, which is the file's own metadata. A paper that includes our curves has a
# copy of our metadata further up, and must not be overwritten.
_OUR_PDF = re.compile(rf"\({_PDF_CREATOR}\)[^<>]*>>\s*endobj\s*xref".encode())


def page_path(path: str | os.PathLike[str]) -> Path:
    """Return the path for a report's page. Refuse it if a file is there that is not an earlier report's page."""
    return output_path(path, f"<title>{TITLE}")


def csv_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with its folder created. Raise ValueError if it holds anything but an earlier report's CSV."""
    return output_path(path, ",".join(_FIRST_COLUMNS))


def latex_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with its folder created. Raise ValueError if it holds anything but an earlier report's LaTeX."""
    return output_path(path, latex.FIRST_LINE)


def pdf_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with its folder created. Raise ValueError if it holds anything but an earlier report's PDF."""
    return output_path(path, lambda file: not file.stat().st_size or bool(_OUR_PDF.search(file.read_bytes())))


class ReportFiles:
    """The files that `skyjo report` will write, checked before any match is played.

    If there is an HTML page, the other files that the user did not name are put beside it.
    """

    def __init__(self, page: Path | None, table: Path | None, tex: Path | None, pdf: Path | None) -> None:
        self._pdf_is_named = pdf is not None
        self._page = page and page_path(page)
        if self._page:
            table = table or self._page.with_suffix(".csv")
            tex = tex or self._page.with_name(f"{self._page.stem}-table.tex")
            pdf = pdf or self._page.with_name(f"{self._page.stem}-curves.pdf")
        self._table = table and csv_path(table)
        self._tex = tex and latex_path(tex)
        self._pdf = pdf and pdf_path(pdf)
        paths = [each.resolve() for each in (self._page, self._table, self._tex, self._pdf) if each]
        if twice := [each for each in paths if paths.count(each) > 1]:
            raise ValueError(f"{twice[0]} cannot be two files of the report: name the page as report.html")

    def write(self, summary: Summary | Benchmarks) -> list[Path]:
        """Write the files, and return their paths. A report without learning curves gets no PDF by default."""
        pdf = self._pdf if self._pdf_is_named or curves.has_curves(_grid(summary)) else None
        files = (self._page, write_html), (self._table, write_csv), (self._tex, write_latex), (pdf, write_pdf)
        for path, write in files:
            if path:
                write(summary, path)
        return [path for path, _ in files if path]


def write_html(summary: Summary | Benchmarks | Benchmark, path: str | os.PathLike[str]) -> None:
    """Write a report's tables and learning curves as one self-contained HTML page.

    Args:
        summary: What `report` or `benchmark` returned.
        path: The HTML file to write. An earlier report's page is replaced.

    Raises:
        ValueError: If `path` is an existing file of any other kind.
    """
    if isinstance(summary, Summary):
        template = "report.html.jinja"
        values = _page_values(summary)
    else:
        template = "benchmark.html.jinja"
        values = benchmark_page.page_values(_standings(summary))
    write_page(page_path(path), Path(__file__).with_name(template), title=TITLE, **values)


def write_csv(summary: Summary | Benchmarks | Benchmark, path: str | os.PathLike[str]) -> None:
    """Write a report as CSV, with a row for each result. The first column, `kind`, says what the row holds.

    Args:
        summary: What `report` or `benchmark` returned.
        path: The CSV file to write. An earlier report's CSV file is replaced.

    Raises:
        ValueError: If `path` is an existing file of any other kind.
    """
    if isinstance(summary, Summary):
        columns = _COLUMNS
        rows = _csv_rows(summary)
    else:
        columns = _BENCHMARK_COLUMNS
        rows = benchmark_page.csv_rows(_standings(summary))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    write_atomically(csv_path(path), text.getvalue().encode(errors="replace"))


def write_latex(summary: Summary | Benchmarks | Benchmark, path: str | os.PathLike[str]) -> None:
    r"""Write the results and their differences as two tables to `\input`, which need no package.

    Args:
        summary: What `report` or `benchmark` returned. A benchmark's table includes the reference results.
        path: The LaTeX file to write. An earlier report's LaTeX is replaced.

    Raises:
        ValueError: If `path` is an existing file of any other kind.
    """
    text = latex.summary_latex(summary) if isinstance(summary, Summary) else latex.benchmark_latex(_standings(summary))
    write_atomically(latex_path(path), text.encode(errors="replace"))


def write_pdf(summary: Summary | Benchmarks | Benchmark, path: str | os.PathLike[str]) -> None:
    """Write a report's learning curves as one figure in a PDF file.

    Args:
        summary: What `report` or `benchmark` returned. A benchmark's curves are drawn over the reference curves.
        path: The PDF file to write. An earlier report's PDF is replaced.

    Raises:
        ValueError: If `path` is an existing file of any other kind, or if there are no learning curves.
    """
    if not curves.has_curves(grid := _grid(summary)):
        raise ValueError(f"there are no learning curves for {path}: only a training that was evaluated has one")
    content = io.BytesIO()
    with curves.drawn(grid) as figure:
        figure.savefig(content, format="pdf", metadata={"Creator": _PDF_CREATOR, "CreationDate": None})
    write_atomically(pdf_path(path), content.getvalue())


def _standings(results: Benchmarks | Benchmark) -> Standings:
    return Benchmarks([results] if isinstance(results, Benchmark) else results).standings()


def _grid(summary: Summary | Benchmarks | Benchmark) -> curves.Grid:
    return curves.summary_grid(summary) if isinstance(summary, Summary) else curves.benchmark_grid(_standings(summary))


def _page_values(summary: Summary) -> dict[str, Any]:
    return {
        "subject": summary.rules.describe() + ("." if summary.seed is None else f"; evaluation seed {summary.seed}."),
        "tables": [
            ("Final results", summary.finals_table(), FINALS_LEGEND),
            ("Which setting is better?", summary.advantages_table(), ADVANTAGES_LEGEND),
        ],
        "notes": summary.notes,
        "curves": curves.pictures(_grid(summary)),
        "band": curves.BAND,
    }


def _csv_rows(summary: Summary) -> Iterator[dict[str, Any]]:
    yield from ({"kind": "curve", **vars(point)} for point in summary.curves)
    for final in summary.finals:
        yield from ({"kind": "final", **vars(point)} for point in final.seeds)
        mean = {name: getattr(final, name) for name in ("experiment", "opponent", "win_rate", "margin")}
        mean |= {"matches": sum(point.matches for point in final.seeds), "seeds": len(final.seeds)}
        yield {"kind": "mean", **mean, "win_rate_low": final.win_rate_ci.low, "win_rate_high": final.win_rate_ci.high}
    for each in summary.advantages:
        low, high = each.difference_ci or (None, None)
        pair = {"kind": "difference", "experiment": each.better, "versus": each.worse, "opponent": each.opponent}
        yield pair | {"win_rate": each.difference, "win_rate_low": low, "win_rate_high": high, "settled": each.settled}


def _as_text(value: object) -> object:
    """Put an apostrophe before text that starts like a formula, so that a spreadsheet does not run it."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
