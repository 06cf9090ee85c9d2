import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import skyjo_env
from outside_agents import NoteTaker
from skyjo_env import DRAW, Bot, Game, IllegalAction


def make(**options):
    return gymnasium.make("skyjo_env:Skyjo-v0", **options).unwrapped


def finish(env, bot="greedy"):
    """The rest of the match, as (observation, reward, terminated, truncated, info) for each step."""
    steps, agent = [], Bot(bot)
    while not (steps and steps[-1][2]):
        steps.append(env.step(agent.act(env.view())))
    return steps


@pytest.mark.parametrize(
    "options", [{}, {"observation": "tokens"}, {"num_players": 5, "opponents": "random", "mask_in_observation": True}]
)
def test_gymnasiums_check_passes_without_warnings(options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(illegal="forfeit", **options))


@pytest.mark.parametrize("options", [{}, {"reward": "win"}, {"reward": "score", "max_rounds": 1}, {"clear_rows": True}])
@pytest.mark.parametrize("players", [2, 3, 8])
def test_the_seat_sees_and_earns_what_it_would_in_the_aec_environment(players, options):
    env, aec = make(num_players=players, **options), skyjo_env.env(num_players=players, **options)
    bot = Bot("greedy")
    for seed in 4, None:
        observation, info = env.reset(seed=seed)
        aec.reset(seed=seed)
        reward, terminated = 0.0, False
        for agent in aec.agent_iter():
            seen, paid, over, _, aec_info = aec.last()
            action = None if over else bot.act(aec.game.view(aec.game.player))
            if agent == f"player_{info['seat']}":
                assert np.array_equal(observation, seen["observation"])
                assert (reward, terminated, info["total"]) == (paid, over, aec_info["total"])
                if not over:
                    assert np.array_equal(info["action_mask"], seen["action_mask"])
                    assert np.array_equal(env.action_masks(), seen["action_mask"])
                    observation, reward, terminated, truncated, info = env.step(action)
                    assert truncated is False
            aec.step(action)
        winners = aec.game.winners
        assert info["win"] == pytest.approx((info["seat"] in winners) / len(winners))
        assert env.game.to_json() == aec.game.to_json()


def test_the_seat_is_drawn_anew_unless_it_is_fixed():
    env, fixed = make(num_players=3), make(num_players=3, seat=2)
    env.reset(seed=0)
    counts = np.bincount([env.reset()[1]["seat"] for _ in range(600)])
    assert counts.min() > 160
    assert {fixed.reset()[1]["seat"] for _ in range(10)} == {2}


def test_the_deck_option_stacks_one_deal_and_other_options_are_ignored():
    env, deck = make(), [*range(12), *range(12, 0, -1), -2]
    env.reset(seed=1, options={"deck": deck, "unknown": 1})
    assert env.game.cards == Game(deck=deck).cards
    assert env.view().discard == -2
    env.reset()
    assert env.game.cards != Game(deck=deck).cards


def test_cards_that_the_learner_cannot_see_do_not_change_its_observation():
    env = make(seat=0)
    first, _ = env.reset(seed=1, options={"deck": [1, 2, 3] * 8 + [7]})
    second, _ = env.reset(seed=2, options={"deck": [10, 11, 12] * 8 + [7]})
    assert np.array_equal(first, second)


@pytest.mark.parametrize("action", [DRAW, 26, -1, 12.0, True, None, "12", [12]])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    env = make()
    env.reset(seed=0)
    before = env.view()
    with pytest.raises(IllegalAction, match='action mask.*illegal="forfeit"' if action == DRAW else "from 0 to 25"):
        env.step(action)
    assert env.view() == before
    env.step(np.array(12))
    env.step(np.int8(13))


def test_a_forfeit_ends_the_match_and_never_pays():
    env = make(illegal="forfeit")
    env.reset(seed=0)
    _, reward, terminated, _, info = env.step(DRAW)
    assert terminated and reward < -15 and info["win"] == 0
    assert env.game.winners == (1 - info["seat"],)


def test_steps_before_reset_and_after_the_end_are_refused():
    env = make(max_rounds=1)
    for call in (lambda: env.step(12), env.action_masks, env.view):
        with pytest.raises(ResetNeeded, match="reset"):
            call()
    env.reset(seed=0)
    info = finish(env)[-1][4]
    assert info["action_mask"].any()  # SyncVectorEnv's callers sample from it
    with pytest.raises(IllegalAction, match="the match is over"):
        env.step(DRAW)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opponent": "greedy"}, "did you mean 'opponents'"),
        ({"seat": 2}, "seat must be an integer from 0 to 1"),
        ({"reward": "score"}, "max_rounds=1"),
        ({"illegal": "ignore"}, "'raise', 'forfeit'"),
        ({"num_players": 9}, "from 2 to 8"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_identically_into_the_next_match(clone):
    env = make(opponents="random")
    env.reset(seed=3)
    for _ in range(5):
        env.step(Bot("greedy").act(env.view()))
    other = clone(env)
    assert [step[1] for step in finish(env)] == [step[1] for step in finish(other)]
    assert np.array_equal(env.reset()[0], other.reset()[0])
    assert env.game.cards == other.game.cards


def test_rendering(capsys):
    text = make(render_mode="ansi")
    text.reset(seed=0)
    assert "player 1, total 0" in text.render()
    make(render_mode="human").reset(seed=0)
    assert capsys.readouterr().out.strip() == text.render().strip()

    film = gymnasium.make("skyjo_env:Skyjo-v0", render_mode="rgb_array_list")
    film.reset(seed=0)
    film.step(12)
    before, after = film.render()
    assert before.dtype == np.uint8 and before.shape == after.shape and before.shape[2] == 3
    assert (before != after).any()


def deals(env, seed=None):
    return [(env.reset(seed=None if match else seed)[1]["seat"], env.game.cards) for match in range(3)]


def test_np_random_decides_an_unseeded_deal():
    env, found = make(), []
    for seed in 1, 1, 2:
        env.np_random = np.random.default_rng(seed)
        found.append(deals(env))
    assert found[0] == found[1] != found[2] and len(set(found[0])) == 3
    assert [cards for _, cards in deals(env, seed=4)] == [Game(seed=4, match=match).cards for match in range(3)]


@pytest.mark.parametrize("asked_first", [False, True])
def test_np_random_seed_replays_an_unseeded_run(asked_first):
    env = make()
    seed = env.np_random_seed if asked_first else None
    assert deals(env) == deals(make(), seed or env.np_random_seed) != deals(make())


def test_a_reset_leaves_alone_an_opponent_that_is_playing_elsewhere():
    class Forgetful(NoteTaker):
        def reset(self, seed):
            self.notes = []

    opponent = Forgetful()
    first, second = (make(opponents=opponent, seat=1) for _ in range(2))
    first.reset(seed=0)
    second.reset(seed=1)
    assert len(opponent.notes) == 2
