"""`skyjo report`."""

from pathlib import Path
from typing import Any

from skyjo_agents import reports
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.cli.measuring import PlainFlags, measure, print_table
from skyjo_agents.cli.options import AgentNames
from skyjo_agents.reports import outputs
from skyjo_agents.support.terminal import printable


def report(
    *experiments: str,
    out: Path | None = None,
    csv: Path | None = None,
    against: AgentNames | None = None,
    matches: int = DEFAULT_MATCHES,
    flags: PlainFlags = PlainFlags(),  # noqa: B008 (frozen)
) -> None:
    """Sum up experiments over their seeds: final results, which is better, and learning curves.

    Parameters
    ----------
    experiments
        Each is the --out of one training, with one seed or many; for your own model, my_module:Net@FOLDER.
    out
        Write an HTML file with the tables and the curves.
    csv
        Write all the figures to this file. Default: beside --out.
    against
        The opponents for the final results. Default: those of the evaluations while training.
    matches
        For each seed, against each opponent.
    """

    def run(**shared: Any) -> reports.Summary:
        page = out and outputs.page_path(out)
        table = outputs.csv_path(named) if (named := csv or (page and page.with_suffix(".csv"))) else None
        if page and page == table:
            raise ValueError(f"{page} cannot be both the page and the CSV file: name the page as report.html")
        summary = reports.report(experiments, against=against, matches=matches, **shared)
        if page:
            outputs.write_html(summary, page)
        if table:
            outputs.write_csv(summary, table)
        return summary

    measure(run, show, flags)


def show(summary: reports.Summary) -> None:
    print(summary.rules.describe() + ("" if summary.seed is None else f", seed {summary.seed}"))
    print_table(*outputs.final_rows(summary))
    print("\nIntervals are at 95%, and include the spread between seeds. The range is the seeds'.")
    if summary.advantages:
        print_table(*outputs.advantage_rows(summary))
    print("", *map(printable, summary.notes), sep="\n")
