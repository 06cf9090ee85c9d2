"""The agent that searches further than one turn."""

import math

from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import Evaluator
from skyjo_agents.value.network import Network
from skyjo_agents.value.search.lookahead import Effort, search
from skyjo_env import checks
from skyjo_env.engine.state import Array

DEFAULT_BUDGET, MAX_BUDGET = 50, 100_000
_WORK_A_UNIT = 14_000_000  # in weights


class SearchAgent(ValueAgent):
    """A `ValueAgent` that looks ahead at close decisions, both to move and to value moves.

    The `budget` is a count of work: about the milliseconds of a slow two-player move on the benchmarks' machine.
    """

    def __init__(self, network: Network, name: str, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(network, name)
        self.budget = checks.integer("a search's budget", budget, 1, MAX_BUDGET)

    def choices(self, evaluator: Evaluator, tables: Array, learners: Array, threshold: float) -> Array:
        return search(evaluator, tables, learners, self.effort()).choices

    def effort(self) -> Effort:
        work, turns = self.budget * _WORK_A_UNIT, round(3 * math.cbrt(self.budget / DEFAULT_BUDGET))
        return Effort(work, turns, most_moves=4, close_early=0.006, close_late=0.025, fewest_deals=6, dropped_at=2.0)
