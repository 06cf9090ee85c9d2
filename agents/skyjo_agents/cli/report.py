"""`skyjo report`."""

import itertools
import re
from pathlib import Path
from typing import Any

import skyjo_agents
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.measuring import PlainFlags, measure
from skyjo_agents.cli.options import AgentNames, RulesFlags
from skyjo_agents.loading import is_path
from skyjo_agents.reports import outputs
from skyjo_agents.support.terminal import say

_NAMED_AGENT = re.compile(r"([^=:@/\\]+)=(.+)", re.DOTALL)


@described_by(skyjo_agents.report)
def report(
    *experiments: str,
    out: Path | None = None,
    csv: Path | None = None,
    latex: Path | None = None,
    pdf: Path | None = None,
    against: AgentNames | None = None,
    matches: int = DEFAULT_MATCHES,
    rules: RulesFlags = None,
    flags: PlainFlags = PlainFlags(),  # noqa: B008 (frozen)
) -> None:
    """Summarise experiments over their seeds: final results, their differences, and learning curves.

    Flags:
        experiments: The folders of trainings, each with one seed or many, or else of benchmarks. For a model of
            your own, write `my_module:Net@FOLDER`. To report any agents, give `NAME=AGENT` once for each seed of the
            experiment NAME.
        out: Write an HTML page with the tables and the curves. The CSV, LaTeX and PDF files are written beside it.
        csv: Write all the figures to this file. Default: report.csv, if `out` is report.html.
        latex: Write the tables as LaTeX to this file. Default: report-table.tex, if `out` is report.html.
        pdf: Write the learning curves to this file. Default: report-curves.pdf, if `out` is report.html.
    """
    groups: dict[str, list[str]] = {}
    for given in experiments:
        parts = None if is_path(given) else _NAMED_AGENT.fullmatch(given)
        name, agent = parts.groups() if parts else (given, given)
        groups.setdefault(name, []).append(agent)

    def run(**shared: Any) -> object:
        files = outputs.ReportFiles(out, csv, latex, pdf)  # before the matches, so that a bad path costs no time
        summary = skyjo_agents.report(groups, against=against, matches=matches, **shared, **(rules or {}))
        if written := files.write(summary):
            say(f"Wrote {', '.join(map(str, written))}.")
        return summary

    measure(run, print, flags, [*itertools.chain(*groups.values()), *(against or [])])
