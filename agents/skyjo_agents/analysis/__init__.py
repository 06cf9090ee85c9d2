"""Analysis by a value agent, the *judge*: advice on a position, and the review of a whole match."""

from skyjo_agents.analysis.advice import Advice, Move, advise
from skyjo_agents.analysis.match_review import Decision, Review, Split, review
from skyjo_agents.analysis.positions import parse_position

__all__ = ["Advice", "Decision", "Move", "Review", "Split", "advise", "parse_position", "review"]
