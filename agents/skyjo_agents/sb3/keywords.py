"""MaskablePPO's policy keywords as a run stores them, and the agent for a run with a user's features extractor."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium.spaces import Discrete
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import blamed_on, with_weights
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import UserPolicyArchitecture
from skyjo_agents.support.soap import Soap
from skyjo_agents.support.validation import Keywords
from skyjo_env import checks
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.generators import borrowed_globals
from skyjo_env.spaces import observation_space

_KEYWORDS = list(inspect.signature(MaskableActorCriticPolicy).parameters)[3:]  # after the spaces and the schedule
_CLASSES = {
    "activation_fn": {name: getattr(torch.nn, name) for name in torch.nn.modules.activation.__all__},
    "optimizer_class": {
        name: getattr(torch.optim, name) for name in ("Adam", "AdamW", "NAdam", "RAdam", "RMSprop", "SGD")
    }
    | {"Soap": Soap},
}


@dataclass(frozen=True, kw_only=True)
class ExtractorArchitecture(UserPolicyArchitecture):
    policy_kwargs: Keywords


def policy_keywords(stored: Mapping[str, Any], extractor: Any, extractor_args: Mapping[str, Any]) -> dict[str, Any]:
    """With torch's classes in place of their names."""
    keywords = dict(stored)
    for name, value in stored.items():
        checks.exactly("policy keyword", name, _KEYWORDS)
        if name in _CLASSES:
            checks.exactly(name, value, list(_CLASSES[name]))
            keywords[name] = _CLASSES[name][value]
    own = {"features_extractor_class": extractor, "features_extractor_kwargs": dict(extractor_args)}
    return keywords | (own if extractor else {})


class ExtractorAgent(PolicyAgent):
    def __init__(self, checkpoint: Checkpoint) -> None:
        stored, self._extractor = checkpoint.read_architecture(ExtractorArchitecture), checkpoint.model
        super().__init__(checkpoint.name, checkpoint.rules.num_players, stored.observation)
        keywords = policy_keywords(stored.policy_kwargs, self._extractor, stored.model_args)
        with borrowed_globals(0), blamed_on(self._extractor.__name__, self._extractor.__init__):
            policy = MaskableActorCriticPolicy(
                observation_space(checkpoint.rules, stored.observation), Discrete(ACTIONS), float, **keywords
            )
        self._policy: Any = with_weights(policy, checkpoint).eval()

    def logits(self, observations: Array) -> Array:
        with torch.no_grad():
            logits: Array = self._policy.get_distribution(torch.from_numpy(observations)).distribution.logits.numpy()
        return logits


def from_checkpoint(checkpoint: Checkpoint) -> ExtractorAgent:
    return ExtractorAgent(checkpoint)
