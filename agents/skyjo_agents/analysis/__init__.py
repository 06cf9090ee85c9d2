"""What a judge thinks of a position, and of a whole match."""

from skyjo_agents.analysis.advice import Advice, Move, advise
from skyjo_agents.analysis.positions import parse_position
from skyjo_agents.analysis.reviewing import Decision, Review, Split, review

__all__ = ["Advice", "Decision", "Move", "Review", "Split", "advise", "parse_position", "review"]
