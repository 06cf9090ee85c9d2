"""From a MaskablePPO model to an agent or a checkpoint. Both are copies: further training does not change them."""

import copy
import dataclasses
import os
import threading
from typing import Any, cast

import numpy as np
import torch
from gymnasium.spaces import Dict
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy, MaskableMultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.ppo_agent import PPOAgent
from skyjo_agents.policy.sb3_agent import ACTIVATIONS, Architecture, Part, SB3Agent, part_size
from skyjo_agents.sb3.normaliser import Normaliser
from skyjo_agents.sb3.policies import SymmetricPolicy
from skyjo_agents.sb3.spaces import table_of
from skyjo_env import Rules, Views
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.rules import checked_rules

_ONE_AT_A_TIME = threading.Lock()  # a policy keeps its last distribution in itself


class UnsupportedPolicy(ValueError):
    """A policy that only its own code can run, which a checkpoint never holds."""

    def __init__(self, part: str) -> None:
        super().__init__(
            f"a checkpoint cannot hold {part}: it holds a SymmetricPolicy, or an MlpPolicy or MultiInputPolicy with "
            f"any net_arch and an activation among {', '.join(ACTIVATIONS)}. "
            "to_agent(model) plays this one from Python"
        )


def to_agent(model: MaskablePPO, name: str = "MaskablePPO") -> PolicyAgent:
    """An agent that plays the model's likeliest legal action, as `predict(deterministic=True)` does."""
    try:
        checkpoint = dataclasses.replace(to_checkpoint(model), name=name)
    except UnsupportedPolicy:
        return _TorchAgent(model, name)
    return PPOAgent(checkpoint) if checkpoint.kind == "ppo" else SB3Agent(checkpoint)


def save_checkpoint(model: MaskablePPO, path: str | os.PathLike[str], rules: Rules | None = None) -> None:
    """Write the policy as a file that `skyjo evaluate` and `skyjo_agents.load` read, without torch or pickle."""
    to_checkpoint(model, rules).save(path)


def to_checkpoint(model: MaskablePPO, rules: Rules | None = None) -> Checkpoint:
    """`rules` are by default those of the model's environment; with none, the standard ones at its table size."""
    rules, policy = _rules(model, rules), model.policy
    if type(policy) is SymmetricPolicy:
        if Normaliser.of(model):
            raise UnsupportedPolicy("a SymmetricPolicy of normalised observations")
        checkpoint: Checkpoint = policy.mlp_extractor.network.checkpoint(rules, _table(model)[1])
        return dataclasses.replace(checkpoint, steps=model.num_timesteps, name="the model")
    if type(policy) not in (MaskableActorCriticPolicy, MaskableMultiInputActorCriticPolicy):
        raise UnsupportedPolicy(f"the policy class {type(policy).__name__}")
    parts, observation = _parts(policy.pi_features_extractor), _table(model)[1]
    modules = [*policy.mlp_extractor.policy_net, policy.action_net]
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
    architecture = Architecture(hidden, activation, observation=observation, parts=parts)
    if normaliser := Normaliser.of(model):
        pairs = [normaliser.mean_and_scale(part, part_size(part, rules.num_players, observation)) for part in parts]
        tensors["mean"], tensors["scale"] = map(np.concatenate, zip(*pairs, strict=True))
        unclipped = tuple(part for part in parts if part not in normaliser.moments)
        architecture = dataclasses.replace(architecture, clip=normaliser.clip, unclipped=unclipped)
    return Checkpoint("sb3", rules, dataclasses.asdict(architecture), tensors, model.num_timesteps, name="the model")


def _parts(extractor: Any) -> tuple[Part, ...]:
    """What a features extractor lays side by side, if that is all it does."""
    if type(extractor) is FlattenExtractor:
        return ("observation",)
    if type(extractor) is CombinedExtractor and {*map(type, extractor.extractors.values())} == {torch.nn.Flatten}:
        return cast(tuple[Part, ...], tuple(extractor.extractors))
    raise UnsupportedPolicy(f"the features extractor {type(extractor).__name__}")


def _linear(module: torch.nn.Module) -> torch.nn.Linear:
    if type(module) is not torch.nn.Linear or module.bias is None:
        raise UnsupportedPolicy(f"the layer {module!r}")
    return module


def _table(model: MaskablePPO) -> tuple[int, Observation]:
    if not isinstance(model, MaskablePPO):
        hint = ": open a file of your own with MaskablePPO.load" if isinstance(model, str | os.PathLike) else ""
        raise ValueError(f"expected a MaskablePPO model, not {type(model).__name__}{hint}")
    return table_of(model.observation_space, model.action_space)


def _rules(model: MaskablePPO, given: Rules | None) -> Rules:
    players, _ = _table(model)
    if given is None:
        env = model.get_env()
        given = env.get_attr("rules", 0)[0] if env is not None and env.has_attr("rules") else Rules(players)
    if checked_rules(given).num_players != players:
        raise ValueError(f"the model was trained for {players} players, not {given.num_players}")
    return given


class _TorchAgent(PolicyAgent):
    thread_safe = True

    def __init__(self, model: MaskablePPO, name: str) -> None:
        super().__init__(name, *_table(model))
        # The optimiser is not needed, and the last distribution holds gradients, which cannot be copied.
        left_out = model.policy.optimizer, getattr(model.policy.action_dist, "distribution", None)
        self._policy = copy.deepcopy(model.policy, {id(part): None for part in left_out})
        self._policy.set_training_mode(False)
        self._normaliser, self._takes_mask = Normaliser.of(model), isinstance(model.observation_space, Dict)

    def inputs(self, views: Views) -> Array:
        observations = super().inputs(views)
        return np.hstack([observations, views.action_mask()]) if self._takes_mask else observations

    def logits(self, observations: Array) -> Array:
        parts = {"observation": observations}
        if self._takes_mask:
            parts = {"observation": observations[:, :-ACTIONS], "action_mask": observations[:, -ACTIONS:]}
        if self._normaliser:
            parts = {part: self._normaliser.apply(part, values) for part, values in parts.items()}
        tensors = {part: torch.as_tensor(values, device=self._policy.device) for part, values in parts.items()}
        with _ONE_AT_A_TIME, torch.no_grad():
            distribution = self._policy.get_distribution(tensors if self._takes_mask else tensors["observation"])
            logits: Array = distribution.distribution.logits.numpy(force=True)  # type: ignore[union-attr]
        return logits
