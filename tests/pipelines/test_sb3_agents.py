import dataclasses
import functools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict
from sb3_contrib import QRDQN, MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import skyjo_agents
from skyjo_agents.loading import from_checkpoint
from skyjo_agents.policy.architecture import ACTIVATIONS
from skyjo_agents.sb3 import (
    SkyjoVecEnv,
    SymmetricPolicy,
    TablePolicy,
    UnsupportedPolicy,
    save_checkpoint,
    to_agent,
    to_checkpoint,
)
from skyjo_env import Batch, Bot, Rules, Views


class Squares(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, space.shape[0])

    def forward(self, observations):
        return observations**2


class OwnPolicy(MaskableActorCriticPolicy):
    pass


def trained(env=None, policy="MlpPolicy", **options):
    settings = {"n_steps": 8, "batch_size": 32, "n_epochs": 1, "seed": 0, "policy_kwargs": options}
    return MaskablePPO(policy, env or SkyjoVecEnv(4), learning_rate=0.01, **settings).learn(32)


@pytest.fixture(scope="module")
def views():
    batch, tables = Batch(Rules(), 8, seed=0), []
    batch.reset()
    for _ in range(60):
        tables.append(batch.views().tables)
        batch.step(Bot("greedy").act_batch(batch.views()))
    return Views(Rules(), np.concatenate(tables))


def predicted(model, views, kind="full"):
    normaliser, observations = model.get_vec_normalize_env(), views.observation(kind)
    if isinstance(model.observation_space, Dict):
        observations = {"observation": observations, "action_mask": views.action_mask()}
    observations = normaliser.normalize_obs(observations) if normaliser else observations
    return model.predict(observations, action_masks=views.action_mask(), deterministic=True)[0]


@pytest.mark.parametrize(
    "options",
    [
        *({"activation_fn": getattr(torch.nn, name)} for name in ACTIVATIONS),
        {"net_arch": []},
        {"net_arch": {"pi": [9, 20, 7], "vf": [5]}, "share_features_extractor": False},
    ],
)
def test_a_saved_checkpoint_plays_as_the_model_does(options, views, tmp_path):
    model = trained(**options)
    save_checkpoint(model, tmp_path / "model.safetensors")
    agent = skyjo_agents.load(tmp_path / "model.safetensors")
    expected = model.policy.get_distribution(torch.tensor(views.observation())).distribution.logits
    assert torch.allclose(torch.tensor(agent.logits(views)).float().log_softmax(1), expected, atol=1e-5)
    assert np.array_equal(agent.act_batch(views), predicted(model, views))
    assert [agent.act(views[row]) for row in range(0, 480, 20)] == agent.act_batch(views)[::20].tolist()


@pytest.mark.parametrize("options", [{}, {"features_extractor_class": Squares}])
def test_an_agent_normalises_as_the_model_did_and_stays_frozen(options, views):
    model = trained(VecNormalize(SkyjoVecEnv(4), clip_obs=3), **options)
    agent, expected = to_agent(model), predicted(model, views)
    model.learn(64)
    assert np.array_equal(agent.act_batch(views), expected)
    assert not np.array_equal(predicted(model, views), expected)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"features_extractor_class": Squares}, "Squares"),
        ({"policy": OwnPolicy}, "OwnPolicy"),
        ({"activation_fn": torch.nn.Softsign}, "Softsign"),
        ({"activation_fn": functools.partial(torch.nn.LeakyReLU, 0.3)}, "negative_slope=0.3"),
    ],
)
def test_a_policy_that_no_checkpoint_can_hold_is_refused_by_name_but_still_plays(options, name, views, tmp_path):
    model = trained(**options)
    with pytest.raises(UnsupportedPolicy, match=name):
        save_checkpoint(model, tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())
    assert np.array_equal(to_agent(model).act_batch(views), predicted(model, views))


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.Softsign], ids=["checkpoint", "torch"])
@pytest.mark.parametrize(
    ("kind", "masked", "normalised"),
    [
        ("no_counts", False, None),
        ("full", False, {"clip_obs": np.inf}),
        ("full", True, None),
        ("tokens", True, None),
        ("no_counts", True, {}),
        ("full", True, {"clip_obs": 0.1, "norm_obs_keys": ["observation"]}),
        ("full", True, {"clip_obs": 0.1, "norm_obs_keys": ["action_mask"]}),
    ],
)
def test_every_form_of_our_observation_converts(kind, masked, normalised, activation, views, tmp_path):
    env = SkyjoVecEnv(4, observation=kind, mask_in_observation=masked)
    env = env if normalised is None else VecNormalize(env, **normalised)
    model = trained(env, "MultiInputPolicy" if masked else "MlpPolicy", activation_fn=activation)
    agents = [to_agent(model)]
    if activation is torch.nn.Tanh:
        save_checkpoint(model, tmp_path / "model.safetensors")
        agents.append(skyjo_agents.load(tmp_path / "model.safetensors"))
    for agent in agents:
        assert agent.observation == kind and np.array_equal(agent.act_batch(views), predicted(model, views, kind))


@pytest.mark.parametrize("options", [{}, {"features_extractor_class": Squares}])
def test_a_loaded_model_plays_only_with_the_normaliser_that_it_was_trained_under(options, views, tmp_path):
    model, path = trained(VecNormalize(SkyjoVecEnv(4)), **options), tmp_path / "model.zip"
    model.save(path)
    model.env.save(tmp_path / "normaliser")
    for env, message in (None, "under a"), (SkyjoVecEnv(1), "under a"), (VecNormalize(SkyjoVecEnv(1)), "a new one"):
        with pytest.raises(ValueError, match=rf"{message}.*VecNormalize\.load"):
            to_agent(MaskablePPO.load(path, env))
    normaliser = VecNormalize.load(tmp_path / "normaliser", SkyjoVecEnv(1))
    assert np.array_equal(to_agent(MaskablePPO.load(path, normaliser)).act_batch(views), predicted(model, views))
    trained(**options).save(path)
    with pytest.raises(ValueError, match="trained without the VecNormalize"):
        to_agent(MaskablePPO.load(path, normaliser))


def test_a_model_whose_rewards_alone_were_normalised_needs_no_normaliser(views, tmp_path):
    model = trained(VecNormalize(SkyjoVecEnv(4), norm_obs=False))
    model.save(tmp_path / "model.zip")
    assert np.array_equal(to_agent(MaskablePPO.load(tmp_path / "model.zip")).act_batch(views), predicted(model, views))


def test_a_model_that_learnt_from_rounded_observations_is_told_so():
    env = make_vec_env("skyjo_env:Skyjo-v0", 4, env_kwargs={"observation": "tokens"})
    with pytest.warns(UserWarning, match="rounded.*SkyjoVecEnv"):
        to_agent(trained(VecNormalize(env)))


def test_what_is_no_skyjo_policy_is_refused():
    with pytest.raises(ValueError, match=r"MaskablePPO\.load"):
        to_agent("model.zip")
    with pytest.raises(ValueError, match="not QRDQN"):
        to_agent(QRDQN("MlpPolicy", SkyjoVecEnv(1), buffer_size=10))
    with pytest.raises(ValueError, match=r"of shape \(\d+,\)"):
        to_agent(trained(VecFrameStack(SkyjoVecEnv(4), 2)))


def test_the_rules_come_from_the_environment_and_other_table_sizes_are_refused(tmp_path):
    model = trained(SkyjoVecEnv(4, num_players=3, clear_rows=True))
    assert to_checkpoint(model).rules == Rules(3, clear_rows=True)
    with pytest.raises(ValueError, match="trained for 3 players, not 2"):
        to_checkpoint(model, Rules())
    with pytest.raises(ValueError, match=r"'mine' cannot play these rules: it was trained for 3 players"):
        SkyjoVecEnv(1, opponents=to_agent(model, "mine"))
    model.save(tmp_path / "model.zip")
    assert to_checkpoint(MaskablePPO.load(tmp_path / "model.zip")).rules == Rules(3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden": [64, 65]}, "disagrees with its metadata"),
        ({"hidden": [64]}, "disagrees with its metadata"),
        ({"clip": 5}, "'mean' is missing"),
        ({"observation": "no_counts"}, "disagrees with its metadata"),
        ({"observation": "all"}, "bad architecture"),
        ({"activation": "eval"}, "unknown activation"),
        ({"hidden": [1] * 1000}, "bad architecture"),
    ],
)
def test_a_checkpoint_that_disagrees_with_itself_is_refused(change, message):
    checkpoint = to_checkpoint(trained())
    with pytest.raises(ValueError, match=message):
        from_checkpoint(dataclasses.replace(checkpoint, architecture=checkpoint.architecture | change))


def test_without_torch_a_checkpoint_plays_and_the_sb3_package_says_what_to_install(tmp_path):
    save_checkpoint(trained(), tmp_path / "model.safetensors")
    script = """
import sys
sys.modules["sb3_contrib"] = None
import skyjo_agents, skyjo_env
print(skyjo_agents.load("model.safetensors").act(skyjo_env.Game().view(0)) in range(12, 24), "torch" in sys.modules)
import skyjo_agents.sb3
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "True False\n"
    assert 'pip install ".[train]"' in result.stderr


@pytest.mark.parametrize("form", ["plain", "no_counts", "normalised"])
def test_the_symmetric_policy_plays_its_likeliest_moves_as_an_agent_and_from_sb3s_own_files(views, tmp_path, form):
    kind = "no_counts" if form == "no_counts" else "full"
    env = SkyjoVecEnv(4, observation=kind)
    model = trained(VecNormalize(env) if form == "normalised" else env, SymmetricPolicy, width=16)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    seen = views.observation(kind)
    seen = torch.from_numpy(model.env.normalize_obs(seen) if form == "normalised" else seen)
    if form != "normalised":
        save_checkpoint(model, tmp_path / "agent.safetensors")
    played = (to_agent(model) if form == "normalised" else skyjo_agents.load(tmp_path / "agent.safetensors")).act_batch(
        views
    )
    assert len(set(played)) > 5
    for policy in MaskablePPO.load(tmp_path / "model").policy, SymmetricPolicy.load(tmp_path / "policy"):
        chances = policy.get_distribution(seen, views.action_mask()).distribution.probs.detach().numpy()
        np.testing.assert_allclose(chances[np.arange(len(views)), played], chances.max(axis=1), atol=1e-6)


SETTINGS = {
    PPO: {"n_steps": 8, "batch_size": 32, "n_epochs": 1},
    A2C: {"n_steps": 8},
    DQN: {"buffer_size": 64, "learning_starts": 8, "train_freq": 1},
}
every_stock_algorithm = pytest.mark.parametrize("algorithm", SETTINGS)


def blind_env(**options):
    return SkyjoVecEnv(4, illegal="random", **options)


def stock(algorithm, env, policy="MlpPolicy", **options):
    return algorithm(policy, env, learning_rate=0.01, seed=0, policy_kwargs=options, **SETTINGS[algorithm]).learn(32)


@torch.no_grad()
def assert_plays_the_best_legal_action(agent, model, views, kind="full"):
    observations, legal = views.observation(kind), views.action_mask() == 1
    if isinstance(model.observation_space, Dict):
        observations = {"observation": observations, "action_mask": views.action_mask()}
    if normaliser := model.get_vec_normalize_env():
        observations = normaliser.normalize_obs(observations)
    x, _ = model.policy.obs_to_tensor(observations)
    scores = (model.q_net(x) if isinstance(model, DQN) else model.policy.get_distribution(x).distribution.probs).numpy()
    played = agent.act_batch(views)
    assert legal[range(len(views)), played].all() and not legal[range(len(views)), scores.argmax(1)].all()
    np.testing.assert_allclose(scores[range(len(views)), played], np.where(legal, scores, -np.inf).max(1), atol=1e-5)


@every_stock_algorithm
@pytest.mark.parametrize("form", ["plain", "no hidden layer", "dict", "normalised tokens"])
@pytest.mark.filterwarnings("error")
def test_sb3s_own_algorithms_play_their_best_legal_action_from_a_checkpoint(algorithm, form, views, tmp_path):
    kind = "tokens" if form == "normalised tokens" else "full"
    env = blind_env(observation=kind, mask_in_observation=form == "dict")
    env = VecNormalize(env) if form == "normalised tokens" else env
    options = {"net_arch": []} if form == "no hidden layer" else {}
    model = stock(algorithm, env, "MultiInputPolicy" if form == "dict" else "MlpPolicy", **options)
    save_checkpoint(model, tmp_path / "model.safetensors")
    for agent in to_agent(model), skyjo_agents.load(tmp_path / "model.safetensors"):
        assert_plays_the_best_legal_action(agent, model, views, kind)
    assert to_agent(model).name == algorithm.__name__


@every_stock_algorithm
def test_sb3s_own_algorithms_play_with_a_features_extractor_and_stay_frozen(algorithm, views, tmp_path):
    model = stock(algorithm, blind_env(), features_extractor_class=Squares)
    agent = to_agent(model)
    assert_plays_the_best_legal_action(agent, model, views)
    before = agent.logits(views)
    model.learn(32)
    assert np.array_equal(agent.logits(views), before) and not np.array_equal(to_agent(model).logits(views), before)
    with pytest.raises(UnsupportedPolicy, match="Squares"):
        save_checkpoint(model, tmp_path / "model.safetensors")


@every_stock_algorithm
def test_sb3s_own_algorithms_convert_after_loading_unless_the_normaliser_is_lost(algorithm, views, tmp_path):
    model, path = stock(algorithm, blind_env()), tmp_path / "model.zip"
    model.save(path)
    for env in None, blind_env():
        assert_plays_the_best_legal_action(to_agent(algorithm.load(path, env)), model, views)

    model = stock(algorithm, VecNormalize(blind_env()))
    model.save(path)
    model.env.save(tmp_path / "normaliser")
    for env in None, VecNormalize(blind_env()):
        with pytest.raises(ValueError, match=rf"use {algorithm.__name__}\.load"):
            to_agent(algorithm.load(path, env))
    normaliser = VecNormalize.load(tmp_path / "normaliser", blind_env())
    assert_plays_the_best_legal_action(to_agent(algorithm.load(path, normaliser)), model, views)


@pytest.mark.parametrize("algorithm", [PPO, A2C])
def test_sb3s_own_algorithms_train_the_symmetric_policy(algorithm, views, tmp_path):
    model = stock(algorithm, blind_env(), SymmetricPolicy, width=16)
    model.save(tmp_path / "model.zip")
    save_checkpoint(algorithm.load(tmp_path / "model.zip"), tmp_path / "model.safetensors")
    assert_plays_the_best_legal_action(skyjo_agents.load(tmp_path / "model.safetensors"), model, views)


def test_a_model_whose_observations_a_gymnasium_wrapper_rescaled_is_refused():
    env = gymnasium.make("skyjo_env:Skyjo-v0", illegal="random", target_score=50)
    assert to_agent(PPO("MlpPolicy", env)).name == "PPO"
    with pytest.raises(ValueError, match=r"wrapper that changes them.*VecNormalize"):
        to_agent(PPO("MlpPolicy", gymnasium.wrappers.NormalizeObservation(env)))


@pytest.mark.parametrize("reads_rows", [False, True])
def test_a_table_policy_plays_the_same_from_a_zip_an_agent_and_a_checkpoint(tmp_path, views, reads_rows):
    env = SkyjoVecEnv(4, observation="tokens", illegal="random")
    options = {"width": 16, "clear_rows": reads_rows}
    model = PPO(TablePolicy, env, n_steps=8, batch_size=32, policy_kwargs=options, seed=0).learn(32)
    model.save(tmp_path / "model")
    save_checkpoint(model, tmp_path / "model.safetensors")
    tokens = torch.tensor(views.observation("tokens"), device=model.device)
    expected = model.policy.get_distribution(tokens).distribution.logits.numpy(force=True)
    for agent in to_agent(PPO.load(tmp_path / "model")), skyjo_agents.load(tmp_path / "model.safetensors"):
        np.testing.assert_allclose(torch.tensor(agent.logits(views)).log_softmax(1), expected, atol=1e-5)


def test_a_table_policy_says_that_it_needs_tokens():
    with pytest.raises(ValueError, match='give the environment observation="tokens"'):
        PPO(TablePolicy, SkyjoVecEnv(2, illegal="random"))
