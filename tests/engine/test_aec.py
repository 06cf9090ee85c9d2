"""The PettingZoo environment."""

import copy
import functools
import pickle

import numpy as np
import pettingzoo
import pytest
from engine_helpers import greedy
from pettingzoo import test as their
from pettingzoo.test.state_test import test_state as check_state
from pettingzoo.test.state_test import test_state_space as check_state_space
from pettingzoo.utils import BaseWrapper, turn_based_aec_to_parallel

import skyjo_env
from skyjo_env import DRAW, FLIP, Game, IllegalAction, Rules

pytestmark = pytest.mark.filterwarnings("error")


def started(seed=0, steps=0, **keywords):
    env = skyjo_env.env(**keywords)
    env.reset(seed=seed)
    for _ in range(steps):
        env.step(greedy(env.game))
    return env


def finish(env):
    """Play the match out, and give what `last` paid each agent."""
    returns = dict.fromkeys(env.agents, 0.0)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, info = env.last()
        returns[agent] += reward
        assert type(terminated) is bool and truncated is False
        assert info == {"total": env.unwrapped.game.totals[env.possible_agents.index(agent)]}
        env.step(None if terminated else greedy(env.unwrapped.game))
    return np.array(list(returns.values()))


@pytest.mark.parametrize(("players", "kind"), [(2, "full"), (4, "full"), (8, "full"), (3, "tokens")])
def test_pettingzoos_api_test(players, kind):
    their.api_test(skyjo_env.env(num_players=players, observation=kind), num_cycles=300)


def test_pettingzoos_other_tests():
    their.seed_test(functools.partial(skyjo_env.env, num_players=3), num_cycles=100)
    their.render_test(skyjo_env.env)
    env = skyjo_env.env(illegal="forfeit")
    check_state_space(env)
    check_state(env, num_cycles=20)


def test_the_registry_makes_it():
    env = pettingzoo.make("aec", "skyjo/skyjo-v0", num_players=3, reward="win")
    env.reset(seed=1)
    assert env.possible_agents == ["player_0", "player_1", "player_2"]
    assert isinstance(env.unwrapped.game, Game)
    assert finish(env).max() == pytest.approx(2 / 3)


def test_returns_add_up_to_the_match():
    env = started(num_players=3)
    margins, totals = finish(env), np.array(env.game.totals)
    assert len(env.game.rounds) > 1
    assert margins == pytest.approx(((totals.sum() - totals) / 2 - totals) / 20, abs=1e-5)
    assert finish(started(num_players=3, reward="win")) == pytest.approx((totals == totals.min()) - 1 / 3)
    env = started(num_players=3, reward="score", max_rounds=1)
    assert finish(env) == pytest.approx(-np.array(env.game.totals) / 20)


def test_the_limits_terminate_and_do_not_truncate():
    env = started(max_turns=1, max_rounds=1, steps=8)
    assert all(env.terminations.values()) and not any(env.truncations.values())


def test_every_seat_can_observe_at_every_moment_without_effect():
    env = started(num_players=3, target_score=30)
    for _ in env.agent_iter():
        game, before = env.game, env.game.state.tobytes()
        for seat, agent in enumerate(env.possible_agents):
            seen = env.observe(agent)
            assert seen in env.observation_space(agent)
            assert np.array_equal(seen["observation"], game.view(seat).observation())
            assert np.flatnonzero(seen["action_mask"]).tolist() == game.view(seat).legal_actions
        assert env.state() in env.state_space and game.state.tobytes() == before
        assert game.over or (env.agent_selection == f"player_{game.player}" and game.legal_actions())
        env.step(None if game.over else greedy(game))


def test_the_state_holds_the_drawn_card_and_no_face_down_one():
    env = started(steps=4, seed=2)
    env.step(DRAW)
    state, held = env.state(), env.game.view(env.game.player).held
    assert state[skyjo_env.observation_slices(env.rules)["held"]].tolist() == [card == held for card in range(-2, 13)]
    env.game = env.game.resample(env.game.player, seed=1)
    assert np.array_equal(env.state(), state)


def test_seeds_and_options():
    env = started(seed=5, num_players=3, clear_rows=True)
    assert env.game.cards == Game(Rules(3), 5).cards
    env.reset(options={"unknown": 1})
    assert env.game.cards == Game(Rules(3), 5, match=1).cards
    env.reset(seed=5, options={"deck": [12, 11, 10]})
    assert (env.game.cards[0][:3], env.game.rules) == ((12, 11, 10), Rules(3, clear_rows=True))
    game = env.game
    for keywords in {"options": {"deck": [99]}}, {"options": [1]}, {"seed": -1}:
        with pytest.raises(ValueError, match=r"deck|seed"):
            env.reset(**keywords)
    assert env.game is game


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["deep", "pickle"])
@pytest.mark.parametrize("steps", [0, 3, 4, 5, 61])
def test_a_copy_continues_identically(copier, steps):
    env = started(steps=steps, target_score=70)
    other = copier(env)
    assert np.array_equal(finish(other), finish(env))
    env.reset(), other.reset()
    assert other.game.cards == env.game.cards


def test_an_illegal_action_raises_and_changes_nothing():
    env = started(steps=4)
    before = pickle.dumps(env)
    with pytest.raises(IllegalAction, match=r'\[24, 25\].*action mask.*illegal="forfeit"'):
        env.step(FLIP)
    for action in None, 24.0, 26, -1:
        with pytest.raises(IllegalAction, match="from 0 to 25"):
            env.step(action)
    assert pickle.dumps(env) == before
    env.step(np.array(DRAW))


@pytest.mark.parametrize("reward", ["margin", "score", "win"])
def test_a_forfeit_never_pays(reward):
    keywords = {"reward": reward, "illegal": "forfeit", "max_rounds": 1}
    env = started(**keywords)
    env.step(DRAW)
    assert env.game.totals == (281, 0)  # one round can cost 280
    assert finish(env)[0] == pytest.approx(-0.5 if reward == "win" else -281 / 20)


def test_calls_out_of_order_say_so():
    env = skyjo_env.env(render_mode="ansi")
    for call in env.last, env.state, env.render, env.agent_iter, lambda: env.step(0), lambda: env.observe("player_0"):
        with pytest.raises(RuntimeError, match="reset"):
            call()
    env.reset(seed=0)
    with pytest.raises(RuntimeError, match="step"):
        list(env.agent_iter())
    for _ in env.agent_iter(2):
        env.reset(seed=0)
    with pytest.raises(ValueError, match="'player_0', 'player_1'"):
        env.observe("player_2")
    env.game.forfeit()
    with pytest.raises(IllegalAction, match="the only action is None"):
        env.step(DRAW)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"player_count": 4}, "unknown keyword 'player_count'.*'num_players'.*'render_mode'"),
        ({"max_cycles": 0}, "max_cycles must be an integer from 1"),
        ({"reward": "points"}, "'margin', 'score', 'win'"),
        ({"reward": "score"}, "needs max_rounds=1"),
        ({"illegal": "ignore"}, "'raise', 'forfeit'"),
        ({"render_mode": "svg"}, "'ansi', 'human', 'rgb_array'"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(ValueError, match=message):
        skyjo_env.env(**keywords)


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_a_rendering_shows_the_table_and_no_hidden_card(mode):
    frames = []
    for hidden, drawn in (1, -2), (2, 12):
        env = skyjo_env.env(render_mode=mode)
        env.reset(seed=0, options={"deck": [9, 8, *[hidden, 3] * 5, 7, 6, *[4, 5] * 5, 0, drawn]})
        start = env.render()
        for action in FLIP, FLIP + 1, FLIP, FLIP + 1, DRAW:
            env.step(action)
        frames.append(env.render())
    assert np.array_equal(*frames) and not np.array_equal(start, frames[0])
    if mode == "ansi":
        assert "player 0 drew a card" in frames[0]
    else:
        assert (frames[0].dtype, frames[0].shape) == (np.uint8, (*start.shape[:2], 3))


def test_human_mode_prints_after_every_step(capsys):
    started(steps=2, render_mode="human")
    assert capsys.readouterr().out.count("round 1") == 3


@pytest.mark.parametrize("flags", ["truncations", "terminations"])
@pytest.mark.parametrize("ended", [["player_0", "player_1", "player_2"], ["player_2"]])
def test_agents_retire_when_a_wrapper_ends_their_episode(flags, ended):
    env, retired = BaseWrapper(started(num_players=3, steps=7)), []
    getattr(env, flags).update(dict.fromkeys(ended, True))
    for agent in env.agent_iter(20):
        _, _, terminated, truncated, _ = env.last()
        if terminated or truncated:
            assert (terminated, truncated) == (
                (True, False) if flags == "terminations" and agent in ended else (False, True)
            )
            with pytest.raises(IllegalAction, match="the only action is None"):
                env.step(DRAW)
            retired.append(agent)
        env.step(None if terminated or truncated else greedy(env.game))
    assert sorted(retired) == env.possible_agents and not env.agents and not env.game.over
    env.reset(seed=0)
    assert finish(env).any()


def test_a_wrappers_termination_outlasts_the_end_of_a_round():
    env = started(max_turns=1, steps=7)
    waiting = env.possible_agents[1 - env.game.player]
    env.terminations[waiting] = True
    env.step(greedy(env.game))
    assert len(env.game.rounds) == 1 and env.terminations[waiting]


@pytest.mark.parametrize(("rounds", "flags"), [(2, (False, True)), (1, (True, False))])
def test_max_cycles_truncates_a_running_match_and_pays_its_last_step(rounds, flags):
    env = pettingzoo.make("aec", "skyjo/skyjo-v0", max_cycles=4, num_players=3, max_turns=1, max_rounds=rounds)
    for seed in range(2):
        env.reset(seed=seed)
        ends = []
        for _ in env.agent_iter():
            _, reward, *ended, _ = env.last()
            ends += [(*ended, reward != 0)] if any(ended) else []
            env.step(None if any(ended) else greedy(env.unwrapped.game))
        assert len(env.unwrapped.game.actions) == 12 and ends == [(*flags, True)] * 3
    their.api_test(skyjo_env.env(max_cycles=5, observation="no_counts"), num_cycles=20)


def test_the_parallel_form_pays_what_the_aec_form_does():
    env, returns = turn_based_aec_to_parallel(skyjo_env.env(num_players=3)), np.zeros(3)
    env.reset(seed=0)
    while env.agents:
        returns += list(env.step({env.aec_env.agent_selection: greedy(env.unwrapped.game)})[1].values())
    assert returns == pytest.approx(finish(started(num_players=3)))
