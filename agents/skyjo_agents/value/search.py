"""The agent that searches further than one turn."""

import math

from skyjo_agents.evaluators.queue import Evaluator
from skyjo_agents.search.lookahead import Effort, search
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.network import Network
from skyjo_env import checks
from skyjo_env.engine.state import Array

DEFAULT_BUDGET, MAX_BUDGET = 50, 100_000
_WORK_A_UNIT = 14_000_000  # in weights


class SearchAgent(ValueAgent):
    """A `ValueAgent` that looks ahead at close decisions, both to move and to value moves.

    The `budget` is a count of work. A unit of it takes at most about a millisecond on the benchmarks' machine.
    """

    def __init__(self, network: Network, name: str, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(network, name)
        self.budget = checks.integer("a search's budget", budget, 1, MAX_BUDGET)

    def choices(self, evaluator: Evaluator, tables: Array, learners: Array, threshold: float) -> Array:
        return search(evaluator, tables, learners, self.effort(int(tables[0]["rules"]["num_players"]))).choices

    def effort(self, players: int) -> Effort:
        turns = max(round(2 * math.sqrt(self.budget / DEFAULT_BUDGET)), 1)
        return Effort(self.budget * _WORK_A_UNIT, turns, 3, 0.003, 0.01, 6, 2.0)
