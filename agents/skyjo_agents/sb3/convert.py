"""From a MaskablePPO model to an agent or a checkpoint. Both are copies: further training does not change them."""

import copy
import dataclasses
import os
import threading

import numpy as np
import torch
from gymnasium.spaces import Discrete
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.networks.policy_agent import PolicyAgent
from skyjo_agents.networks.sb3_policy import ACTIVATIONS, Architecture, SB3Agent
from skyjo_env import Rules
from skyjo_env.engine.observation import observation_size
from skyjo_env.engine.state import ACTIONS, MAX_PLAYERS, MIN_PLAYERS, Array
from skyjo_env.rules import checked_rules

_ONE_AT_A_TIME = threading.Lock()  # a policy keeps its last distribution in itself


class UnsupportedPolicy(ValueError):
    """A policy that only its own code can run, which a checkpoint never holds."""

    def __init__(self, part: str) -> None:
        super().__init__(
            f"a checkpoint cannot hold {part}: it holds an MlpPolicy with any net_arch and an activation among "
            f"{', '.join(ACTIVATIONS)}. to_agent(model) plays this one from Python"
        )


def to_agent(model: MaskablePPO, name: str = "MaskablePPO") -> PolicyAgent:
    """An agent that plays the model's likeliest legal action, as `predict(deterministic=True)` does."""
    try:
        return SB3Agent(dataclasses.replace(to_checkpoint(model), name=name))
    except UnsupportedPolicy:
        return _TorchAgent(model, name)


def save_checkpoint(model: MaskablePPO, path: str | os.PathLike[str], rules: Rules | None = None) -> None:
    """Write the policy as a file that `skyjo evaluate` and `skyjo_agents.load` read, without torch or pickle."""
    to_checkpoint(model, rules).save(path)


def to_checkpoint(model: MaskablePPO, rules: Rules | None = None) -> Checkpoint:
    """`rules` are by default those of the model's environment; with none, the standard ones at its table size."""
    rules, policy = _rules(model, rules), model.policy
    if type(policy) is not MaskableActorCriticPolicy:
        raise UnsupportedPolicy(f"the policy class {type(policy).__name__}")
    if type(policy.pi_features_extractor) is not FlattenExtractor:
        raise UnsupportedPolicy(f"the features extractor {type(policy.pi_features_extractor).__name__}")
    modules = [*policy.mlp_extractor.policy_net, policy.action_net]
    activation = type(modules[1]).__name__ if len(modules) > 1 else "Tanh"
    layers = [_linear(module) for module in modules[::2]]
    for module in modules[1::2]:
        usual = getattr(torch.nn, activation)() if activation in ACTIVATIONS else None
        if type(module) is not type(usual) or repr(module) != repr(usual):
            raise UnsupportedPolicy(f"the activation {module!r}")

    tensors, clip = {}, None
    for index, layer in enumerate(layers):
        tensors[f"{index}.weight"] = layer.weight.numpy(force=True).T.copy()
        tensors[f"{index}.bias"] = layer.bias.numpy(force=True).copy()
    if normaliser := _normaliser(model):
        clip, tensors["mean"], tensors["scale"] = normaliser
    architecture = Architecture(tuple(layer.out_features for layer in layers[:-1]), activation, clip)
    return Checkpoint("sb3", rules, dataclasses.asdict(architecture), tensors, model.num_timesteps, name="the model")


def _linear(module: torch.nn.Module) -> torch.nn.Linear:
    if type(module) is not torch.nn.Linear or module.bias is None:
        raise UnsupportedPolicy(f"the layer {module!r}")
    return module


def _normaliser(model: MaskablePPO) -> tuple[float, Array, Array] | None:
    """The clip, mean and scale of a `VecNormalize` that stood between the games and the policy."""
    env: VecNormalize | None = model.get_vec_normalize_env()
    if env is None or not env.norm_obs or isinstance(env.obs_rms, dict):
        return None
    scale = 1 / np.sqrt(env.obs_rms.var + env.epsilon)
    return float(env.clip_obs), env.obs_rms.mean.astype(np.float32), scale.astype(np.float32)


def _rules(model: MaskablePPO, given: Rules | None) -> Rules:
    if not isinstance(model, MaskablePPO):
        hint = ": open a file of your own with MaskablePPO.load" if isinstance(model, str | os.PathLike) else ""
        raise ValueError(f"expected a MaskablePPO model, not {type(model).__name__}{hint}")
    sizes = {(observation_size(players),): players for players in range(MIN_PLAYERS, MAX_PLAYERS + 1)}
    shape = model.observation_space.shape
    if shape not in sizes or model.action_space != Discrete(ACTIONS):
        raise ValueError(
            f"the model must take Skyjo's plain observation vector and choose among {ACTIONS} actions, but it takes "
            f"{type(model.observation_space).__name__} of shape {shape} and chooses in {model.action_space}"
        )
    if given is None:
        env = model.get_env()
        given = env.get_attr("rules", 0)[0] if env is not None and env.has_attr("rules") else Rules(sizes[shape])
    if checked_rules(given).num_players != sizes[shape]:
        raise ValueError(f"the model was trained for {sizes[shape]} players, not {given.num_players}")
    return given


class _TorchAgent(PolicyAgent):
    thread_safe = True

    def __init__(self, model: MaskablePPO, name: str) -> None:
        super().__init__(name, _rules(model, None).num_players)
        # The optimiser is not needed, and the last distribution holds gradients, which cannot be copied.
        left_out = model.policy.optimizer, getattr(model.policy.action_dist, "distribution", None)
        self._policy = copy.deepcopy(model.policy, {id(part): None for part in left_out})
        self._policy.set_training_mode(False)
        self._normaliser = _normaliser(model)

    def logits(self, observations: Array) -> Array:
        if self._normaliser:
            clip, mean, scale = self._normaliser
            observations = ((observations - mean) * scale).clip(-clip, clip)
        with _ONE_AT_A_TIME, torch.no_grad():
            distribution = self._policy.get_distribution(torch.as_tensor(observations, device=self._policy.device))
            logits: Array = distribution.distribution.logits.numpy(force=True)  # type: ignore[union-attr]
        return logits
