"""The agent that searches further than one turn."""

from skyjo_agents.evaluators.queue import learners_of
from skyjo_agents.search.lookahead import search
from skyjo_agents.value.agent import ValueAgent
from skyjo_env import Views
from skyjo_env.engine.state import Array

WORK = 17_000_000  # for a move: turns × seats × the cost of a value, which is counted in weights
FEWEST_TURNS = 40  # with fewer, noise would overrule the network


class SearchAgent(ValueAgent):
    """A `ValueAgent` that checks close decisions by looking ahead. `move_values` stays the network's own opinion."""

    def act_batch(self, views: Views) -> Array:
        evaluator, tables = self.evaluator(views.rules), views.tables
        budget = max(WORK // (evaluator.cost * views.rules.num_players), FEWEST_TURNS)
        return search(evaluator, tables, learners_of(evaluator, tables["to_move"], len(tables)), budget)
