"""Measuring agents: evaluation, sequential comparison and tournaments."""

from skyjo_agents.arena.comparison import Comparison, compare
from skyjo_agents.arena.evaluation import Evaluation, Result, evaluate
from skyjo_agents.arena.habits import Habits
from skyjo_agents.arena.playing import AgentFailure

__all__ = ["AgentFailure", "Comparison", "Evaluation", "Habits", "Result", "compare", "evaluate"]
