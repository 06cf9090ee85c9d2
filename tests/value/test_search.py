"""Exact endings, the cache and the budget. test_champion.py holds the search against the rules and against rollouts."""

import numpy as np
import pytest
from value_helpers import games_along

from skyjo_agents import load
from skyjo_agents.value.agent import SearchAgent, ValueAgent
from skyjo_agents.value.evaluators.queue import POINT_UTILITY, QUERY, CachedEvaluator
from skyjo_agents.value.search.lookahead import ending_value, search, ways_within
from skyjo_env import EMPTY, FLIP, HIDDEN, Game, Phase, Position, Rules, Views

GONE = [EMPTY] * 3
SELF_PLAY = np.array([-1])


class Counting:
    def __init__(self, evaluator):
        self.evaluator, self.style, self.cost, self.count = evaluator, evaluator.style, evaluator.cost, 0

    def evaluate(self, queries):
        self.count += len(queries)
        return self.evaluator.evaluate(queries)


@pytest.fixture(scope="module")
def late():
    views = (game.view(game.player) for seed in range(3) for game in games_along(Rules(), seed, every=1))
    return Views.of(*(view for view in views if view.grids[view.player].count(HIDDEN) == 1))[:60]


def test_finishing_is_valued_through_the_other_players_last_turn():
    """Against matches that the champion really plays to their end."""
    rules, champion = Rules(max_rounds=1), load("champion")
    grids = [[0, 1, 2, 0, 3, HIDDEN, *GONE, *GONE], [7, 7, HIDDEN, 0, -1, 4, *GONE, *GONE]]
    view, evaluator = Position(grids, [0, 0], 5, 7, Phase.HOLDING_DRAWN).view(rules), champion.evaluator(rules)
    exact = {}
    for action in 5, FLIP + 5:  # keep the 7, or leave it to the player who needs it
        shares = []
        for seed in range(1000):
            game = Game.from_view(view, seed)
            game.step(action)
            while not game.over:
                game.step(champion.act(game.view(game.player)))
            shares.append((0 in game.winners) / len(game.winners))
        ways = ways_within(evaluator, view.tables, action, 1e12)
        exact[action], _ = ending_value(evaluator, view.tables, -1, action, ways)
        assert exact[action] == pytest.approx(np.mean(shares), abs=3 * np.std(shares) / 1000**0.5)
    assert exact[5] > exact[FLIP + 5] + 0.1
    assert ways_within(evaluator, view.tables, 0, 1e12) == 0 == ways_within(evaluator, view.tables, FLIP + 5, 1e5)


def test_the_cache_answers_as_its_evaluator_and_asks_each_thing_once(late):
    counting = Counting(load("champion").evaluator(Rules()))
    queries, cached = np.zeros(3 * len(late), QUERY), CachedEvaluator(counting)
    queries["table"], queries["seat"] = np.tile(late.tables, 3), np.repeat([0, 1, 0], len(late))
    queries["cell"] = np.arange(len(queries))
    for _ in range(2):
        np.testing.assert_allclose(cached.evaluate(queries), counting.evaluator.evaluate(queries), atol=1e-6)
    assert counting.count == 2 * len(late)


def test_a_search_keeps_to_its_budget_and_uses_a_larger_one(late):
    most = {}
    for budget in 10, 40:
        agent, counts = load(f"champion-search-{budget}"), []
        for row in range(len(late)):
            counting = Counting(agent.evaluator(Rules()))
            search(counting, late[row : row + 1].tables, SELF_PLAY, agent.effort())
            counts.append(counting.count)
        most[budget] = max(counts)
        assert most[budget] * counting.cost < 1.25 * agent.effort().work
    assert most[40] > 2 * most[10]


def test_searched_values_are_those_that_it_moves_by(late):
    plain = ValueAgent.untrained()  # which search is sure to overrule
    searcher = SearchAgent(plain.network, "searcher", budget=10)
    values, played = searcher.values(late.rules, late.tables) @ [1, POINT_UTILITY], searcher.act_batch(late)
    assert (played != plain.act_batch(late)).any()
    np.testing.assert_allclose(values[np.arange(len(late)), played], np.nanmax(values, axis=1), atol=1e-7)


@pytest.mark.parametrize("name", ["champion-search-0", "champion-search-100001"])
def test_a_budget_out_of_range_is_refused(name):
    with pytest.raises(ValueError, match="budget"):
        load(name)
