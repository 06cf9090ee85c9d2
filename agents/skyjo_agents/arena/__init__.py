"""Measuring agents: evaluation, sequential comparison and tournaments."""

from skyjo_agents.arena.comparison import Comparison, compare
from skyjo_agents.arena.evaluation import Evaluation, Result, evaluate
from skyjo_agents.arena.habits import Habits
from skyjo_agents.arena.lines import replay
from skyjo_agents.arena.playing import AgentFailure
from skyjo_agents.arena.report import write_report
from skyjo_agents.arena.standings import HeadToHead, Standing, Tournament
from skyjo_agents.arena.statistics import Interval
from skyjo_agents.arena.tournaments import tournament

__all__ = [
    "AgentFailure",
    "Comparison",
    "Evaluation",
    "Habits",
    "HeadToHead",
    "Interval",
    "Result",
    "Standing",
    "Tournament",
    "compare",
    "evaluate",
    "replay",
    "tournament",
    "write_report",
]
