import numpy as np
import pytest

from outside_agents import NoteTaker, Recurrent
from skyjo_agents import collect, load
from skyjo_env import Bot, Game, Rules, Views


def by_hand(rules, seed, matches, kind):
    """(game, player) -> [observation, mask, action, reward] for each move, and what the player sees at the end."""
    episodes, ends = {}, {}
    for match in range(matches):
        game = Game(rules, seed=seed, match=match)
        while not game.over:
            view, rounds = game.view(game.player), len(game.rounds)
            action = Bot("expert").act(view)
            episodes.setdefault((match, game.player), []).append(
                [view.observation(kind), Views.of(view).action_mask()[0], action, 0]
            )
            game.step(action)
            for scores in [scored.scores for scored in game.rounds[rounds:]]:
                for player, score in enumerate(scores):
                    episodes[match, player][-1][3] += ((sum(scores) - score) / (len(scores) - 1) - score) / 20
        ends |= {(match, player): game.view(player).observation(kind) for player in range(rules.num_players)}
    return dict(sorted(episodes.items())), ends


@pytest.mark.parametrize(("agent", "kind"), [("expert", "full"), (NoteTaker(), "no_counts"), (Recurrent(), "tokens")])
def test_it_holds_every_seats_moves_as_a_plain_loop_sees_them(agent, kind):
    rules = Rules(num_players=3, max_rounds=2)
    data, (episodes, ends) = collect(agent, 18, seed=4, observation=kind, rules=rules), by_hand(rules, 4, 18, kind)
    moves = [(*key, *move) for key, episode in episodes.items() for move in episode]
    names = "game", "player", "observation", "action_mask", "action", "reward"
    for name, column in zip(names, zip(*moves, strict=True), strict=True):
        np.testing.assert_allclose(data[name], column, atol=1e-6, err_msg=name)
    following = [seen for key, episode in episodes.items() for seen in [*(move[0] for move in episode[1:]), ends[key]]]
    np.testing.assert_array_equal(data["next_observation"], following)
    assert list(np.flatnonzero(data["terminated"]) + 1) == list(np.cumsum([len(each) for each in episodes.values()]))
    assert "action_values" not in data and data["observation"].dtype == following[0].dtype


def test_against_another_it_keeps_its_own_seat_and_a_value_agents_values():
    champion, data = load("champion"), collect("champion", 2, against="greedy", max_rounds=1, reward="win")
    assert set(zip(data["game"].tolist(), data["player"].tolist(), strict=True)) == {(0, 0), (1, 1)}
    game, views = Game(Rules(max_rounds=1), seed=0, match=1), []
    while not game.over:
        views += [game.view(1)] * (game.player == 1)
        game.step((champion if game.player == 1 else Bot("greedy")).act(game.view(game.player)))
    np.testing.assert_allclose(data["action_values"][data["game"] == 1], champion.action_values(Views.of(*views)), 1e-6)
    assert data["reward"][data["game"] == 1].sum() == (1 in game.winners) / len(game.winners) - 0.5
