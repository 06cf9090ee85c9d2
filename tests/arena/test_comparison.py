import json

import arena_agents
import numpy as np
import pytest

from skyjo_agents.arena import AgentFailure, compare
from skyjo_agents.cli import main
from skyjo_env import Bot, Game, Rules


@pytest.mark.parametrize("metric", ["win", "margin"])
@pytest.mark.parametrize("players", [2, 3, 8])
def test_the_order_of_the_agents_does_not_matter(metric, players):
    forth, back = (
        compare(*agents, metric=metric, num_players=players) for agents in [("greedy", "random"), ("random", "greedy")]
    )
    assert (forth.verdict, back.verdict) == ("better", "worse")
    assert forth.matches == back.matches < 100
    assert forth.estimate + back.estimate == pytest.approx(1 if metric == "win" else 0)
    assert str(back).startswith("greedy is better than random")


@pytest.mark.parametrize("players", [2, 3])
def test_the_margin_is_the_other_sides_mean_score_less_ones_own(players):
    rules, agents, lead, rounds = Rules(players), [Bot("greedy"), arena_agents.Quick()], 0, 0
    result = compare(*agents, metric="margin", matches=4, luck=False, rules=rules)
    for match in range(result.matches):
        game, sides = Game(rules, seed=0, match=match // 2, purpose="evaluate"), (np.arange(players) + match) % 2
        while not game.over:
            game.step(agents[sides[game.player]].act(game.view(game.player)))
        lead += np.mean(game.totals, where=sides == 1) - np.mean(game.totals, where=sides == 0)
        rounds += len(game.rounds)
    assert result.estimate == result.raw_estimate == pytest.approx(lead / rounds)


@pytest.mark.parametrize("players", [2, 5])
def test_an_agent_equals_itself_exactly_since_both_seatings_get_the_same_cards(players):
    result = compare("greedy", "greedy", num_players=players)
    assert (result.verdict, result.estimate) == ("equal", pytest.approx(0.5))
    assert 0.49 < result.interval.low < 0.5 < result.interval.high < 0.51


def test_workers_change_nothing():
    one, three = (compare("random", "random", tolerance=0.002, workers=count, max_rounds=1) for count in (1, 3))
    assert one == three
    assert one.matches > 2000


def test_a_spent_budget_is_undecided():
    assert compare("greedy", "greedy", matches=11).matches == 10
    result = compare("greedy", "greedy", matches=10**7, tolerance=0, minutes=1e-6)
    assert result.verdict == "undecided"
    assert str(result).startswith("Undecided")


def test_luck_changes_the_estimate_and_is_named():
    raw, adjusted = (compare("greedy", "random", matches=6, metric="margin", luck=luck) for luck in (None, True))
    assert adjusted.estimate != adjusted.raw_estimate == raw.estimate
    assert adjusted.luck_network in str(adjusted)


def test_a_failing_agent_stops_the_comparison():
    with pytest.raises(AgentFailure) as caught:
        compare(arena_agents.Fragile(), arena_agents.Quick(), luck=False, max_rounds=1)
    assert caught.value.finished.matches == caught.value.match // 2 * 2


def test_the_command_answers_in_one_sentence_or_in_json(capsys):
    main(["compare", "random", "greedy"])
    assert capsys.readouterr().out.count("\n") == 1
    main(["compare", "random", "greedy", "--metric", "margin", "--json"])
    assert json.loads(capsys.readouterr().out)["verdict"] == "worse"


@pytest.mark.parametrize(
    "arguments", [{"metric": "wins"}, {"alpha": 0}, {"tolerance": 1}, {"minutes": float("nan")}, {"matches": 1}]
)
def test_bad_input_is_refused_by_name(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        compare("greedy", "random", **arguments)
