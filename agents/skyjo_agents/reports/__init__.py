"""`report`: from the runs of experiments to the curves and tables of a paper."""

from skyjo_agents.reports.summary import Advantage, Final, Point, Summary, report

__all__ = ["Advantage", "Final", "Point", "Summary", "report"]
