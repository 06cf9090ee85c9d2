"""`illegal="random"`: an illegal action becomes a random legal one, and costs `illegal_penalty`."""

from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, seed_test
from scipy.stats import chisquare

import skyjo_env
from skyjo_agents import evaluate
from skyjo_agents.sb3 import SkyjoVecEnv
from skyjo_env import DRAW, FLIP, Batch, Bot, Game, IllegalAction, Rules

RULES = Rules(3, max_rounds=2)
PENALTY = 0.25
RANDOM = {"illegal": "random", "illegal_penalty": PENALTY}
FORMS = {
    "aec": skyjo_env.env,
    "batch": lambda **options: Batch(size=1, **options),
    "single": lambda **options: gymnasium.make("skyjo_env:Skyjo-v0", **options),
    "vector": lambda **options: gymnasium.make_vec("skyjo_env:Skyjo-v0", 1, **options),
    "sb3": SkyjoVecEnv,
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def blind_actions(*shape):
    return np.random.default_rng(0).integers(26, size=shape)


def assert_replaced(chosen, mask, illegal, played):
    """The report is true of each game's chosen action and mask."""
    games = np.arange(len(chosen))
    assert np.array_equal(illegal, mask[games, chosen] == 0)
    assert np.array_equal(played == chosen, ~illegal) and mask[games, played].all()


@pytest.mark.parametrize("opponents", [None, "guide"])
def test_a_batch_plays_the_match_of_the_reported_actions_less_the_penalty(opponents):
    batch, plain = (Batch(RULES, 8, seed=1, opponents=opponents, **options) for options in (RANDOM, {}))
    before, _ = batch.reset(), plain.reset()
    for chosen in blind_actions(400, 8):
        step = batch.step(chosen)
        assert_replaced(chosen, before.action_mask, step.illegal, step.played_action)
        expected = plain.step(step.played_action)
        expected.rewards[range(8), before.player] -= PENALTY * step.illegal
        assert np.array_equal(step.rewards, expected.rewards) and expected.illegal is None
        assert np.array_equal(batch.privileged_state(), plain.privileged_state())
        before = step
    assert batch.matches.min() >= 8


def test_a_transition_holds_the_chosen_action_and_its_penalty():
    batch, plain = (Batch(RULES, 8, seed=1, transitions=True, **options) for options in (RANDOM, {}))
    before, _ = batch.reset(), plain.reset()
    choices, ended = np.zeros((8, 3), int), 0
    for chosen in blind_actions(400, 8):
        choices[range(8), before.player] = chosen
        before = batch.step(chosen)
        found, expected = before.transitions, plain.step(before.played_action).transitions
        actions = choices[expected.game, expected.player]
        np.testing.assert_equal(found._replace(reward=None), expected._replace(action=actions, reward=None))
        np.testing.assert_allclose(found.reward, expected.reward - PENALTY * (actions != expected.action), atol=1e-6)
        ended += found.terminated.sum()
    assert ended >= 24


def test_pettingzoo_draws_and_pays_as_a_batch_does():
    env, batch = skyjo_env.env(rules=RULES, **RANDOM), Batch(RULES, 1, seed=1, **RANDOM)
    env.reset(seed=1)
    batch.reset()
    assert env.infos["player_2"] == {"total": 0, "illegal": False, "played_action": -1}
    reports, owed = {}, np.zeros(3)
    for actor, chosen in zip(env.agent_iter(), blind_actions(1000), strict=False):
        seat = env.possible_agents.index(actor)
        _, reward, terminated, _, info = env.last()
        assert reward == pytest.approx(owed[seat], abs=1e-6)
        assert (info["illegal"], info["played_action"]) == reports.get(actor, (False, -1))
        env.step(None if terminated else chosen)
        if not terminated:
            step = batch.step([chosen])
            assert list(env.rewards.values()) == pytest.approx(step.rewards[0].tolist(), abs=1e-6)
            reports[actor] = step.illegal[0], step.played_action[0]
            owed[seat] = 0
            owed += step.rewards[0]
    assert not env.agents and Game.from_json(env.game.to_json()).totals == tuple(step.totals[0])


def test_one_seat_plays_the_match_of_the_reported_actions_less_the_penalty():
    env, plain = FORMS["single"](rules=RULES, **RANDOM), FORMS["single"](rules=RULES)
    (_, info), (_, plain_info) = env.reset(seed=1), plain.reset(seed=1)
    np.testing.assert_equal(info, plain_info | {"illegal": False, "played_action": -1})
    for chosen in blind_actions(1000):
        mask = info["action_mask"]
        observation, reward, terminated, _, info = env.step(chosen)
        assert info["illegal"] is not bool(mask[chosen]) and (info["played_action"] != chosen) == info["illegal"]
        expected, plain_reward, *_ = plain.step(info["played_action"])
        assert np.array_equal(observation, expected)
        assert reward == pytest.approx(plain_reward - PENALTY * info["illegal"], abs=1e-6)
        if terminated:
            break
    assert terminated and env.unwrapped.game.to_json() == plain.unwrapped.game.to_json()


@pytest.mark.parametrize("limit", [None, 20])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_form_reports_what_single_environments_do(mode, limit):
    options = {"max_rounds": 1, "max_episode_steps": limit, **RANDOM}
    ours = gymnasium.make_vec("skyjo_env:Skyjo-v0", 3, autoreset_mode=mode, **options)
    theirs = gymnasium.vector.SyncVectorEnv([lambda: FORMS["single"](**options)] * 3, autoreset_mode=mode)
    np.testing.assert_equal(ours.reset(seed=[4, 5, 6]), theirs.reset(seed=[4, 5, 6]))
    ended = 0
    for chosen in blind_actions(80, 3):
        found, expected = ours.step(chosen), theirs.step(chosen)
        for info in found[-1], expected[-1]:
            info.pop("final_obs", None)
        np.testing.assert_equal(found, expected)
        ended += (found[2] | found[3]).sum()
    assert ended >= 3


def test_sb3s_form_reports_what_a_single_environment_does():
    ours, single = SkyjoVecEnv(1, seed=2, max_rounds=1, **RANDOM), FORMS["single"](max_rounds=1, **RANDOM)
    ours.reset()
    np.testing.assert_equal(ours.reset_infos[0], single.reset(seed=2)[1])
    total = 0
    for chosen in blind_actions(200, 1):
        _, [reward], [done], [info] = ours.step(chosen)
        _, expected_reward, _, _, expected = single.step(chosen[0])
        np.testing.assert_equal([reward, {name: info[name] for name in expected}], [expected_reward, expected])
        total += reward
        if done:
            break
    assert info["episode"]["r"] == pytest.approx(total, abs=1e-4)
    np.testing.assert_equal(ours.reset_infos[0], single.reset()[1])


def test_the_draw_is_uniform_and_new_for_each_move():
    batch = Batch(Rules(), 3000, seed=0, illegal="random")
    batch.reset()
    first, second, third, _ = (batch.step(np.full(3000, DRAW)).played_action for _ in range(4))
    assert set(first) == set(range(FLIP, DRAW))
    for pairs, count in (zip(first, second, strict=True), 12 * 11), (zip(first, third, strict=True), 12 * 12):
        counts = list(Counter(pairs).values())
        assert len(counts) == count and chisquare(counts).pvalue > 0.001


def test_a_saved_batch_goes_on_with_the_same_draws():
    batch, other = (Batch(RULES, 4, seed=3, transitions=True, **RANDOM) for _ in range(2))
    batch.reset()
    for chosen in blind_actions(30, 4):
        batch.step(chosen)
    other.load_state_dict(batch.state_dict())
    for chosen in blind_actions(30, 4):
        np.testing.assert_equal(vars(batch.step(chosen)), vars(other.step(chosen)))


@pytest.mark.parametrize(("options", "reward"), [({}, 0), ({"illegal_penalty": np.float32(2)}, -2)])
def test_an_illegal_action_costs_only_what_was_asked_for(options, reward):
    env = FORMS["single"](illegal="Random", **options)
    env.reset(seed=0)
    assert env.step(DRAW)[1] == pytest.approx(reward)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_libraries_checks_pass():
    check_env(FORMS["single"](**RANDOM).unwrapped, skip_render_check=True)
    api_test(skyjo_env.env(max_rounds=1, **RANDOM), 100)
    seed_test(lambda: skyjo_env.env(max_rounds=1, **RANDOM), 50)


@every_form
@pytest.mark.parametrize(("options", "action", "message"), [({}, DRAW, 'illegal="random"'), (RANDOM, 26, "0 to 25")])
def test_the_default_names_the_option_and_what_is_no_action_always_raises(form, options, action, message):
    env = form(**options)
    env.reset()
    with pytest.raises(IllegalAction, match=message):
        env.step(action if form in (FORMS["aec"], FORMS["single"]) else np.array([action]))


@every_form
def test_a_penalty_that_is_unusable_or_would_not_be_paid_is_refused(form):
    for penalty in -0.1, float("nan"), float("inf"), "0.1", True:
        with pytest.raises(ValueError, match=r"illegal_penalty .* must be a number from 0"):
            form(illegal="random", illegal_penalty=penalty)
    for options in {}, {"illegal": "forfeit"}:
        with pytest.raises(ValueError, match='paid only under illegal="random"'):
            form(illegal_penalty=0.1, **options)


class Stubborn:
    def act(self, view):
        return DRAW


def test_an_opponents_illegal_action_is_not_replaced():
    with pytest.raises(skyjo_env.AgentError):
        FORMS["single"](opponents=Stubborn(), seat=1, **RANDOM).reset()


@pytest.mark.parametrize("agent", [Bot("greedy"), Stubborn()], ids=["a bot", "a user's"])
def test_evaluate_refuses_it_before_it_writes_anything(agent, tmp_path):
    with pytest.raises(ValueError, match='illegal="random" is for the environments'):
        evaluate(agent, "greedy", matches=2, illegal="random", luck=False, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
