import warnings

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

from skyjo_agents.sb3 import SkyjoVecEnv, to_agent, to_checkpoint
from skyjo_env import IllegalAction

SMALL = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0}


@pytest.mark.parametrize("kind", ["full", "tokens"])
@pytest.mark.parametrize("illegal", ["forfeit", "random"])
def test_sb3s_check_passes_without_warnings(kind, illegal):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make("skyjo_env:Skyjo-v0", illegal=illegal, observation=kind))


@pytest.mark.parametrize("limit", [None, 15])
def test_it_reports_what_sb3s_own_monitored_environment_does(limit):
    options = {"max_rounds": 2, "opponents": "random", "max_episode_steps": limit}
    ours, theirs = SkyjoVecEnv(1, seed=3, **options), make_vec_env("skyjo_env:Skyjo-v0", seed=3, env_kwargs=options)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    episodes = 0
    while episodes < 3:
        masks = get_action_masks(ours)
        np.testing.assert_equal([masks, ours.reset_infos], [get_action_masks(theirs), theirs.reset_infos])
        actions = np.where(masks[:, 12:].any(1), 12 + masks[:, 12:].argmax(1), masks.argmax(1))
        (*arrays, [info]), (*expected, [expected_info]) = ours.step(actions), theirs.step(actions)
        if arrays[2][0]:
            episodes += 1
            episode, expected_episode = info.pop("episode"), expected_info.pop("episode")
            assert episode["l"] == expected_episode["l"] and info["TimeLimit.truncated"] is bool(limit)
            assert episode["r"] == pytest.approx(expected_episode["r"], abs=1e-5)
            assert (info.pop("is_success"), info.pop("opponents")) == (expected_info["win"], ["random"])
        np.testing.assert_equal([arrays, info], [expected, expected_info])


def test_the_models_seed_deals_the_vector_environments_matches_and_stored_moves_do_not_shift():
    model = MaskablePPO("MlpPolicy", SkyjoVecEnv(4), **SMALL | {"seed": 11})
    model.train = lambda: None  # which would reshape the buffer
    buffer = model.learn(128).rollout_buffer
    env = gymnasium.make_vec("skyjo_env:Skyjo-v0", 4, autoreset_mode="SameStep")
    observations, info = env.reset(seed=11)
    for step in range(32):
        assert np.array_equal(buffer.observations[step], observations)
        assert np.array_equal(buffer.action_masks[step], info["action_mask"])
        observations, rewards, *_, info = env.step(buffer.actions[step, :, 0].astype(int))
        assert np.array_equal(buffer.rewards[step], rewards)


def test_training_in_a_subprocess_with_a_masked_evaluation():
    env = make_vec_env("skyjo_env:Skyjo-v0", env_kwargs={"max_rounds": 1}, vec_env_cls=SubprocVecEnv)
    try:
        callback = MaskableEvalCallback(SkyjoVecEnv(4, max_rounds=1), eval_freq=64, n_eval_episodes=4, verbose=0)
        with pytest.warns(UserWarning, match="not of the same type"):
            model = MaskablePPO("MlpPolicy", env, **SMALL).learn(64, callback)
        assert model.ep_info_buffer and -15 < callback.last_mean_reward < 5
        assert to_checkpoint(model).rules.max_rounds == 1
    finally:
        env.close()


def test_plain_ppo_is_told_about_masks_and_runs_with_forfeits():
    with pytest.raises(IllegalAction, match=r'action mask.*illegal="random".*illegal="forfeit"'):
        PPO("MlpPolicy", SkyjoVecEnv(2), **SMALL).learn(64)
    assert PPO("MlpPolicy", SkyjoVecEnv(2, illegal="forfeit"), **SMALL).learn(64).ep_info_buffer[0]["r"] < -15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["native", "make_vec_env", "Monitor"])
def test_sb3s_own_tools_work_without_masks(form, tmp_path):
    options = {"illegal": "random", "illegal_penalty": 0.02, "max_rounds": 1}
    make = {
        "native": lambda: SkyjoVecEnv(2, **options),
        "make_vec_env": lambda: make_vec_env("skyjo_env:Skyjo-v0", 2, env_kwargs=options),
        "Monitor": lambda: Monitor(gymnasium.make("skyjo_env:Skyjo-v0", **options)),
    }[form]
    callback = EvalCallback(make(), eval_freq=64, n_eval_episodes=2, best_model_save_path=tmp_path, verbose=0)
    model = PPO("MlpPolicy", make(), **SMALL).learn(128, callback)
    rewards, lengths = evaluate_policy(model, make(), n_eval_episodes=2, return_episode_rewards=True)
    assert model.ep_info_buffer and min(lengths) > 10 and -15 < min([*rewards, callback.last_mean_reward]) < 0
    assert to_checkpoint(model).rules.max_rounds == 1
    assert to_agent(PPO.load(tmp_path / "best_model")).name == "PPO"


def test_a_monitor_logs_the_win(tmp_path):
    env = gymnasium.make("skyjo_env:Skyjo-v0", illegal="random", max_rounds=1)
    with Monitor(env, str(tmp_path), info_keywords=("win",)) as env:
        env.reset(seed=0)
        while not (step := env.step(0))[2]:
            pass
    *_, names, values = (tmp_path / "monitor.csv").read_text().split()
    assert names == "r,l,t,win" and values.endswith(f",{step[4]['win']}")


def test_attributes_methods_and_options():
    env = SkyjoVecEnv(3, seat=0, render_mode="rgb_array")
    assert env.has_attr("action_masks") and not env.has_attr("gravity")
    assert env.get_attr("render_mode", [0, 2]) == ["rgb_array"] * 2
    with pytest.raises(AttributeError, match="only 'opponents'"):
        env.set_attr("rules", None)
    with pytest.raises(ValueError, match="Pool"):
        env.env_method("set_opponents", "guide", indices=0)
    env.set_attr("opponents", "guide")
    env.set_options({"deck": [1, 2, 3] * 8 + [-2]})
    env.reset()
    assert [view.discard for view in env.env_method("view")] == [-2] * 3
    assert env.env_method("lineup", indices=1)[0][1].name == "guide"
    assert env.render().shape[2] == 3


@pytest.mark.parametrize("options", [{"observation": "tokens"}, {"mask_in_observation": True}])
def test_normalised_bytes_reach_the_rollout_buffer_unrounded(options):
    env, shown = VecNormalize(SkyjoVecEnv(4, **options)), []
    model = MaskablePPO("MlpPolicy" if "observation" in options else "MultiInputPolicy", env, **SMALL)
    model.train = lambda: None
    model.policy.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    stored = model.learn(128).rollout_buffer.observations
    if "mask_in_observation" in options:
        stored, shown = stored["action_mask"], [each["action_mask"] for each in shown]
    assert np.array_equal(stored, np.stack(shown)) and (stored % 1).any()


@pytest.mark.parametrize("masked", [False, True])
def test_a_model_of_tokens_moves_between_the_gymnasium_environment_and_ours(masked, tmp_path):
    options = {"observation": "tokens", "mask_in_observation": masked}
    envs = [make_vec_env("skyjo_env:Skyjo-v0", env_kwargs=options), SkyjoVecEnv(1, **options)]
    for first, second in envs, envs[::-1]:
        MaskablePPO("MultiInputPolicy" if masked else "MlpPolicy", first, **SMALL).save(tmp_path / "model.zip")
        assert MaskablePPO.load(tmp_path / "model.zip", second).learn(32).num_timesteps == 32
    with pytest.raises(ValueError, match="Observation spaces do not match"):
        MaskablePPO.load(tmp_path / "model.zip", SkyjoVecEnv(1, num_players=3, **options))
