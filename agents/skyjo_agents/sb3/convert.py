"""Turn a Stable-Baselines3 model into an agent or a checkpoint.

Both are copies of the policy, so further training does not change them.
"""

import copy
import dataclasses
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, cast, get_args

import numpy as np
import torch
from gymnasium.spaces import Dict
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy, MaskableMultiInputActorCriticPolicy
from stable_baselines3 import A2C, DQN, PPO, dqn
from stable_baselines3.common.policies import ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import uncompiled
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import ACTIVATIONS, TABLE, Part, SB3Architecture, part_size
from skyjo_agents.policy.networks import network_checkpoint
from skyjo_agents.policy.numpy_agent import NumpyAgent
from skyjo_agents.policy.torch_agent import TableAgent, TorchAgent
from skyjo_agents.sb3.policies import AsModel, SymmetricPolicy, TablePolicy, table_of
from skyjo_env import Rules
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import Array
from skyjo_env.rules import checked_rules
from skyjo_env.spaces import observation_slices, observation_space

Model: TypeAlias = PPO | A2C | DQN | MaskablePPO

_ACTOR_CRITIC_POLICIES = (
    ActorCriticPolicy,
    MultiInputActorCriticPolicy,
    MaskableActorCriticPolicy,
    MaskableMultiInputActorCriticPolicy,
)
_Q_POLICIES = dqn.MlpPolicy, dqn.MultiInputPolicy
_NO_CLIP = float(np.finfo(np.float32).max)  # a checkpoint's JSON cannot hold infinity


class UnsupportedPolicy(ValueError):
    """Raised for a policy that a checkpoint cannot hold.

    A checkpoint holds weights and never code, so it holds only the architectures that `save_checkpoint` lists.
    `to_agent` still plays such a policy, and `skyjo_agents.export` writes that agent to an ONNX file.

    Args:
        part: The part of the policy that is at fault, in words.
    """

    def __init__(self, part: str) -> None:
        super().__init__(
            f"a checkpoint cannot hold {part}: it holds a TablePolicy, a SymmetricPolicy, or an MlpPolicy or "
            f"MultiInputPolicy with any net_arch and an activation among {', '.join(ACTIVATIONS)}. "
            "to_agent(model) plays this one from Python"
        )


def to_agent(model: Model, name: str | None = None) -> PolicyAgent:
    """Return an agent that plays the model's best legal action: the likeliest one, or that of the highest Q-value.

    The agent is a frozen copy of the policy, and of the model's `VecNormalize` if it has one. Any policy class and any
    features extractor will do. The agent applies the action mask, even if the model was trained without one.

    Args:
        model: A `PPO`, `A2C` or `DQN` of Stable-Baselines3, or a `MaskablePPO` of sb3-contrib.
        name: The agent's name in results. The default is the name of the model's class.

    Returns:
        An agent for `skyjo_agents.evaluate`, or to use as an opponent. It plays only the number of players that the
        model was trained for.

    Raises:
        ValueError: If the model is of another algorithm or environment, was trained through a wrapper that changes the
            observation space, or lacks the `VecNormalize` that it was trained under.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from skyjo_agents.sb3 import SkyjoVecEnv, to_agent
        >>> from skyjo_env import Game
        >>> agent = to_agent(PPO("MlpPolicy", SkyjoVecEnv(illegal="random"), device="cpu"))
        >>> game = Game(seed=0)
        >>> agent.act(game.view(game.player)) in game.legal_actions()
        True
    """
    name = type(model).__name__ if name is None else name
    try:
        checkpoint = dataclasses.replace(to_checkpoint(model), name=name)
        return TableAgent(checkpoint) if checkpoint.kind == TABLE else NumpyAgent(checkpoint)
    except UnsupportedPolicy:
        players, observation = _table(model)
    # Leave out the optimiser, which is not needed, and the last action distribution, whose gradients cannot be copied.
    policy = uncompiled(model.policy)
    left_out = policy.optimizer, getattr(getattr(policy, "action_dist", None), "distribution", None)
    layers: list[torch.nn.Module] = [AsModel(copy.deepcopy(policy, {id(part): None for part in left_out}))]
    parts: tuple[Part, ...] = get_args(Part) if isinstance(model.observation_space, Dict) else ("observation",)
    if normaliser := Normaliser.of(model):
        layers.insert(0, _Normalise(normaliser, parts, players, observation))
    agent = TorchAgent(torch.nn.Sequential(*layers).to(policy.device).eval(), Rules(players), observation, name)
    agent.parts = parts
    return agent


def save_checkpoint(model: Model, path: str | os.PathLike[str], rules: Rules | None = None) -> None:
    """Write the model's policy as a checkpoint, which plays without pickle or any code of yours.

    `skyjo evaluate` and `skyjo_agents.load` read the file. It can hold:

    - a `TablePolicy` or a `SymmetricPolicy`, if its observations are not normalised;
    - an `MlpPolicy` or a `MultiInputPolicy` with its `VecNormalize`, any `net_arch`, and one of the activations Tanh,
      ReLU, LeakyReLU, ELU, SiLU and GELU.

    All but a `TablePolicy` play without torch.

    Args:
        model: A `PPO`, `A2C` or `DQN` of Stable-Baselines3, or a `MaskablePPO` of sb3-contrib.
        path: The file to write, by convention `NAME.safetensors`.
        rules: The rules that the model was trained under. The default is the rules of the model's environment, or the
            standard rules if the model has no environment.

    Raises:
        UnsupportedPolicy: If the policy is none of those above. `to_agent` still plays such a model.
        ValueError: If `to_agent` would refuse the model, or `rules` are for another number of players.
    """
    to_checkpoint(model, rules).save(path)


def to_checkpoint(model: Model, rules: Rules | None = None) -> Checkpoint:
    """Return the checkpoint that `save_checkpoint` would write, without writing a file.

    Args:
        model: A model, as for `save_checkpoint`.
        rules: The rules that the model was trained under, as for `save_checkpoint`.

    Returns:
        The checkpoint. `skyjo_agents.load` makes an agent of it, and its `save` method writes it.

    Raises:
        UnsupportedPolicy: If a checkpoint cannot hold the policy.
        ValueError: If `to_agent` would refuse the model, or `rules` are for another number of players.
    """
    rules = _rules(model, rules)
    policy = uncompiled(model.policy)
    if type(policy) in (SymmetricPolicy, TablePolicy):
        if Normaliser.of(model):
            raise UnsupportedPolicy(f"a {type(policy).__name__} of normalised observations")
        checkpoint = network_checkpoint(policy.mlp_extractor.network, rules, _table(model)[1])
        assert checkpoint
        return dataclasses.replace(checkpoint, steps=model.num_timesteps, name="the model")
    extractor, modules = _acting_network(policy)
    parts = _parts(uncompiled(extractor))
    _, observation = _table(model)
    activation = type(modules[1]).__name__ if len(modules) > 1 else "Tanh"
    layers = [_linear(module) for module in modules[::2]]
    for module in modules[1::2]:
        usual = getattr(torch.nn, activation)() if activation in ACTIVATIONS else None
        if type(module) is not type(usual) or repr(module) != repr(usual):
            raise UnsupportedPolicy(f"the activation {module!r}")

    tensors = {}
    for index, layer in enumerate(layers):
        tensors[f"{index}.weight"] = layer.weight.numpy(force=True).T.copy()
        tensors[f"{index}.bias"] = layer.bias.numpy(force=True).copy()
    hidden = tuple(layer.out_features for layer in layers[:-1])
    architecture = SB3Architecture(hidden, activation, observation=observation, parts=parts)
    if normaliser := Normaliser.of(model):
        tensors["mean"], tensors["scale"], _ = normaliser.side_by_side(parts, rules.num_players, observation)
        unclipped = tuple(part for part in parts if part not in normaliser.moments)
        architecture = dataclasses.replace(architecture, clip=normaliser.clip, unclipped=unclipped)
    return Checkpoint("sb3", rules, dataclasses.asdict(architecture), tensors, model.num_timesteps, name="the model")


def _acting_network(policy: Any) -> tuple[torch.nn.Module, list[torch.nn.Module]]:
    """Return the features extractor, and the layers from its features to the logits or the Q-values."""
    if type(policy) in _ACTOR_CRITIC_POLICIES:
        layers = [*uncompiled(policy.mlp_extractor.policy_net), policy.action_net]
        return policy.pi_features_extractor, list(map(uncompiled, layers))
    if type(policy) not in _Q_POLICIES:
        raise UnsupportedPolicy(f"the policy class {type(policy).__name__}")
    network = uncompiled(policy.q_net)
    return network.features_extractor, list(map(uncompiled, uncompiled(network.q_net)))


def _parts(extractor: Any) -> tuple[Part, ...]:
    """Return the keys "observation" and, if used, "action_mask", in the order in which the extractor joins them.

    Raises `UnsupportedPolicy` for any features extractor but SB3's two that only flatten and concatenate.
    """
    if type(extractor) is FlattenExtractor:
        return ("observation",)
    if type(extractor) is CombinedExtractor and {*map(type, extractor.extractors.values())} == {torch.nn.Flatten}:
        return cast(tuple[Part, ...], tuple(extractor.extractors))
    raise UnsupportedPolicy(f"the features extractor {type(extractor).__name__}")


def _linear(module: torch.nn.Module) -> torch.nn.Linear:
    if type(module) is not torch.nn.Linear or module.bias is None:
        raise UnsupportedPolicy(f"the layer {module!r}")
    return module


def _table(model: Model) -> tuple[int, Observation]:
    """Return the number of players and the kind of observation that the model was built for."""
    if not isinstance(model, Model):
        is_path = isinstance(model, str | os.PathLike)
        hint = ": open a file of your own with PPO.load, MaskablePPO.load or the like" if is_path else ""
        raise ValueError(f"expected a PPO, A2C, DQN or MaskablePPO model, not {type(model).__name__}{hint}")
    players, observation = table_of(model.observation_space, model.action_space)
    _check_bounds(_spaces_by_part(model)["observation"], Rules(players), observation)
    return players, observation


def _check_bounds(space: Any, rules: Rules, observation: Observation) -> None:
    """Refuse a model that was trained through a wrapper which rescales observations.

    Such a wrapper changes the bounds of the model's observation space. The agent would get unscaled observations.
    """
    plain = observation_space(rules, observation)
    alike = np.isclose(space.low, plain.low) & np.isclose(space.high, plain.high)
    alike[observation_slices(rules, observation)["totals"]] = True  # the bounds of the totals depend on the rules
    if not alike.all():
        raise ValueError(
            "the model's observations have other bounds than Skyjo's, so it was trained through a wrapper that changes "
            "them, which an agent would lack: normalise with VecNormalize, or in a features extractor"
        )


def _rules(model: Model, given: Rules | None) -> Rules:
    players, _ = _table(model)
    if given is None:
        env = model.get_env()
        given = env.get_attr("rules", 0)[0] if env is not None and env.has_attr("rules") else Rules(players)
    if checked_rules(given).num_players != players:
        raise ValueError(f"the model was trained for {players} players, not {given.num_players}")
    return given


class _Normalise(torch.nn.Module):
    """A torch layer that normalises and clips observations as a frozen `VecNormalize` does."""

    terms: torch.Tensor

    def __init__(self, normaliser: "Normaliser", parts: Sequence[Part], players: int, observation: Observation) -> None:
        super().__init__()
        self.register_buffer("terms", torch.from_numpy(normaliser.side_by_side(parts, players, observation)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mean, scale, limit = self.terms
        return torch.clamp((x - mean) * scale, -limit, limit)


@dataclass(frozen=True)
class Normaliser:
    """A copy of the observation statistics of a `VecNormalize`."""

    clip: float
    """The largest absolute value of a normalised input."""
    moments: dict[str, tuple[Array, Array]]
    """The mean and scale of each part that is normalised: "observation", "action_mask" or both."""

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """Copy the statistics of the model's `VecNormalize`. Return None if observations are not normalised.

        Raises:
            ValueError: If the model does not have the `VecNormalize` that it was trained under.
        """
        _check_is_the_trained_one(model)
        env = model.get_vec_normalize_env()
        if env is None or not env.norm_obs:
            return None
        _warn_if_rounded(model, _by_part(env.obs_rms))
        moments = {
            part: (running.mean.astype(np.float32), (1 / np.sqrt(running.var + env.epsilon)).astype(np.float32))
            for part, running in _by_part(env.obs_rms).items()
        }
        return cls(min(float(env.clip_obs), _NO_CLIP), moments)

    def side_by_side(self, parts: Sequence[Part], players: int, observation: Observation) -> Array:
        """Return the normalisation of each network input, as rows of means, scales and clipping limits: `[3, inputs]`.

        A scale is one over the standard deviation. The columns cover `parts`, the observation and possibly the action
        mask, side by side in that order. A part that is not normalised gets mean 0, scale 1 and no clipping.
        """
        terms = []
        for part in parts:
            size = part_size(part, players, observation)
            own = self.moments.get(part)
            terms.append([np.broadcast_to(term, size) for term in ((*own, self.clip) if own else (0, 1, np.inf))])
        return np.hstack(terms, dtype=np.float32)


def _by_part(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"observation": value}


def _spaces_by_part(model: Model) -> dict[str, Any]:
    return _by_part(getattr(model.observation_space, "spaces", model.observation_space))


def _warn_if_rounded(model: Model, normalised: Iterable[str]) -> None:
    """Warn if SB3's rollout buffer rounded the normalised observations to int8 during training.

    This happens only with SB3's own vector environments. None of our code runs there before training, so the warning
    cannot come earlier.
    """
    spaces = _spaces_by_part(model)
    has_rollout_buffer = not isinstance(model, DQN)  # a replay buffer holds the observations as they came
    if has_rollout_buffer and any(spaces[part].dtype == np.int8 for part in normalised):
        warnings.warn(
            "the model learnt from normalised observations that SB3's rollout buffer had rounded to int8, the type of "
            "tokens and masks in Skyjo-v0: train it on a SkyjoVecEnv, which gives float32",
            stacklevel=2,
        )


def _check_is_the_trained_one(model: Model) -> None:
    """Refuse a model whose `VecNormalize` is missing, or is not the one that it was trained under.

    SB3 does not save the normaliser with a model. But a model that was trained under one has `_last_original_obs`. A
    DQN has that attribute in any case, so for a DQN the only evidence is `_last_obs`, which SB3 drops when it loads a
    model onto an environment.
    """
    env = model.get_vec_normalize_env()
    had_one = model._last_original_obs is not None
    load = f"{type(model).__name__}.load(path, env=VecNormalize.load(its_path, env))"
    if env is None:
        can_tell = model._last_obs is not None or not isinstance(model, DQN)
        if had_one and can_tell and not _last_saw_plain_observations(model):
            raise ValueError(f"the model was trained under a VecNormalize, and plays badly without it: use {load}")
    elif env.norm_obs and model.num_timesteps and model._last_obs is None:  # loaded, and not trained since
        if not had_one:
            raise ValueError("the model was trained without the VecNormalize that it has now: load it without one")
        if any(running.count < env.num_envs + 1 for running in _by_part(env.obs_rms).values()):
            raise ValueError(
                f"the model's VecNormalize is a new one, not the one that it was trained under: use {load}"
            )


def _last_saw_plain_observations(model: Model) -> bool:
    """Return whether the SB3 model's last observation lies within the bounds of its observation space.

    If so, its `VecNormalize` is taken to have normalised only rewards: subtracting the mean would have moved the
    observation's many zeros out of bounds. Returns False if the model has no last observation.
    """
    if model._last_obs is None:
        return False
    spaces = _spaces_by_part(model)
    seen = _by_part(model._last_obs)
    return all(((space.low <= seen[part]) & (seen[part] <= space.high)).all() for part, space in spaces.items())
