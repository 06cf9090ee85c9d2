"""`report`, which turns training runs, agents or benchmarks into the learning curves and tables of a paper."""

from skyjo_agents.reports.outputs import write_csv, write_html, write_latex, write_pdf
from skyjo_agents.reports.summary import Advantage, Final, Point, Summary, report

__all__ = ["Advantage", "Final", "Point", "Summary", "report", "write_csv", "write_html", "write_latex", "write_pdf"]
