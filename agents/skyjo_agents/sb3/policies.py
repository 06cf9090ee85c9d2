"""Policies for Stable-Baselines3, and the adapter that lets any policy play as a plain torch model."""

import inspect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from gymnasium.spaces import Dict, Discrete, Space
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor, nn, optim

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import LOADING_SEED, blamed_on, call_extractor, prepared, with_weights
from skyjo_agents.policy.architecture import UserPolicyArchitecture
from skyjo_agents.policy.networks import SymmetricNetwork
from skyjo_agents.policy.table_network import TableNetwork
from skyjo_agents.policy.torch_agent import TorchAgent
from skyjo_agents.soap import SOAP
from skyjo_agents.support.validation import Keywords
from skyjo_env import Rules, checks
from skyjo_env.engine.observation import KINDS, Observation, observation_size
from skyjo_env.engine.state import ACTIONS, MAX_PLAYERS, MIN_PLAYERS
from skyjo_env.generators import borrowed_globals
from skyjo_env.spaces import observation_space

_KEYWORDS = list(inspect.signature(MaskableActorCriticPolicy).parameters)[3:]  # after the spaces and the schedule
_CLASSES = {
    "activation_fn": {name: getattr(nn, name) for name in nn.modules.activation.__all__},
    "optimizer_class": {name: getattr(optim, name) for name in ("Adam", "AdamW", "NAdam", "RAdam", "RMSprop", "SGD")}
    | {"Soap": SOAP},
}


class SymmetricPolicy(MaskableActorCriticPolicy):
    """An actor-critic policy in which all slots of a grid share their weights.

    What the policy learns about one slot therefore holds for all of them. Pass the class in place of `"MlpPolicy"` to
    `PPO`, `A2C` or `MaskablePPO`. It masks illegal actions only if the algorithm gives it masks, as `MaskablePPO` does.

    The algorithm passes the first three arguments and `use_sde`. Give the others in its `policy_kwargs`.

    Args:
        observation_space: The space of any kind of Skyjo observation, without `mask_in_observation`.
        action_space: `Discrete(26)`.
        lr_schedule: The learning rate, as a function of the share of training that remains.
        width: The number of units in each hidden layer. The layers for a single slot have a quarter as many.
        optimizer_class: A torch optimiser, such as `skyjo_agents.SOAP`.
        optimizer_kwargs: Keywords for the optimiser.
        use_sde: Must be false, since state-dependent exploration is for continuous actions.

    Raises:
        ValueError: If the spaces are not Skyjo's, the observation is a dict, or `use_sde` is true.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from skyjo_agents.sb3 import SkyjoVecEnv, SymmetricPolicy
        >>> model = PPO(SymmetricPolicy, SkyjoVecEnv(illegal="random"), policy_kwargs={"width": 64})
        >>> model.policy.width
        64
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        lr_schedule: Schedule,
        width: int = 96,
        optimizer_class: type[optim.Optimizer] = optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        use_sde: bool = False,
    ) -> None:
        if use_sde:
            raise ValueError("use_sde is for continuous actions, and Skyjo's are discrete")
        if isinstance(observation_space, Dict):
            raise ValueError(
                f"{type(self).__name__} takes the plain observation, not a dict: leave out mask_in_observation"
            )
        self.width = width
        optimizer: Any = {"optimizer_class": optimizer_class, "optimizer_kwargs": optimizer_kwargs}
        super().__init__(observation_space, action_space, lr_schedule, **optimizer)

    def _build(self, lr_schedule: Schedule) -> None:
        self.mlp_extractor: Any = _ActorCritic(self._network(*table_of(self.observation_space, self.action_space)))
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = self.optimizer_class(self.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs})

    def _network(self, players: int, observation: Observation) -> nn.Module:
        return SymmetricNetwork(Rules(players), self.features_dim, self.width)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = "observation_space", "action_space", "width", "optimizer_class", "optimizer_kwargs"
        return {name: getattr(self, name) for name in names} | {"lr_schedule": self._dummy_schedule}


class TablePolicy(SymmetricPolicy):
    """An actor-critic policy on `TableNetwork`, the network that the `sarsa` and `ppo` trainers use.

    It is more sample-efficient than `SymmetricPolicy` and `"MlpPolicy"`, and reads the compact int8 observation.

    Pass the class in place of `"MlpPolicy"` to `PPO`, `A2C` or `MaskablePPO`, and give the environment
    `observation="tokens"`. Its checkpoints need torch to play.

    Args:
        observation_space: The space of tokens, without `mask_in_observation`.
        action_space: `Discrete(26)`.
        lr_schedule: The learning rate, as a function of the share of training that remains.
        width: The width of the `TableNetwork`.
        clear_rows: Whether the network also reads rows. Set it for the variant Row Elimination.
        optimizer_class: A torch optimiser.
        optimizer_kwargs: Keywords for the optimiser.
        use_sde: Must be false, since state-dependent exploration is for continuous actions.

    Raises:
        ValueError: If the observation is not Skyjo's tokens, or `use_sde` is true.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from skyjo_agents.sb3 import SkyjoVecEnv, TablePolicy
        >>> model = PPO(TablePolicy, SkyjoVecEnv(observation="tokens", illegal="random"))
        >>> model.policy.width
        64
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        lr_schedule: Schedule,
        width: int = 64,
        clear_rows: bool = False,
        optimizer_class: type[optim.Optimizer] = SOAP,
        optimizer_kwargs: dict[str, Any] | None = None,
        use_sde: bool = False,
    ) -> None:
        self.clear_rows = clear_rows
        super().__init__(
            observation_space, action_space, lr_schedule, width, optimizer_class, optimizer_kwargs, use_sde
        )

    def _network(self, players: int, observation: Observation) -> nn.Module:
        if observation != "tokens":
            raise ValueError(
                f'TablePolicy reads tokens, not "{observation}": give the environment observation="tokens"'
            )
        return TableNetwork(Rules(players, clear_rows=self.clear_rows), self.features_dim, self.width)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"clear_rows": self.clear_rows}


class _ActorCritic(nn.Module):
    """Replaces SB3's `MlpExtractor`. Its two outputs are already the logits and the value, so no heads follow it."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, value = self.network(features)
        return logits, value[:, None]

    def forward_actor(self, features: Tensor) -> Tensor:
        return self.forward(features)[0]

    def forward_critic(self, features: Tensor) -> Tensor:
        return self.forward(features)[1]


class ExtractorPolicy(MaskableActorCriticPolicy):
    """An `MlpPolicy` that does not reinitialise the user's features extractor, whose weights may be pretrained."""

    def make_features_extractor(self) -> Any:
        """Build the user's features extractor, and check it on a batch of zeros."""
        with blamed_on(self.features_extractor_class.__name__):
            extractor = super().make_features_extractor()
        (inputs,) = self.observation_space.shape or ()
        with torch.no_grad():  # call it once now, so that an error is blamed on the extractor and not on an opponent
            call_extractor(prepared(extractor, inputs), torch.zeros(2, inputs))
        return extractor

    def _build(self, lr_schedule: Schedule) -> None:
        orthogonal = self.ortho_init
        self.ortho_init = False
        super()._build(lr_schedule)
        gains = {self.mlp_extractor: 2**0.5, self.action_net: 0.01, self.value_net: 1} if orthogonal else {}
        for part, gain in gains.items():
            part.apply(partial(self.init_weights, gain=gain))


class AsModel(nn.Module):
    """Wraps an SB3 policy as a module from a batch of observations to logits and values, as `ppo`'s models are.

    For a DQN, the logits are the Q-values, and the value is the highest Q-value.
    """

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits `[n, 26]` and the values `[n]`. For a dict policy, each row of `x` ends with the mask."""
        policy = self.policy
        parts = {"observation": x[:, :-ACTIONS], "action_mask": x[:, -ACTIONS:]}
        observation = parts if isinstance(policy.observation_space, Dict) else x
        if isinstance(policy, DQNPolicy):
            q_values = policy.q_net(observation)
            return q_values, q_values.amax(1)
        features = policy.extract_features(observation)
        if policy.share_features_extractor:
            for_actor, for_critic = policy.mlp_extractor(features)
        else:
            for_actor = policy.mlp_extractor.forward_actor(features[0])
            for_critic = policy.mlp_extractor.forward_critic(features[1])
        return policy.action_net(for_actor), policy.value_net(for_critic)[:, 0]


@dataclass(frozen=True, kw_only=True)
class ExtractorArchitecture(UserPolicyArchitecture):
    """What a checkpoint stores to rebuild an `ExtractorPolicy`."""

    policy_kwargs: Keywords


def policy_keywords(stored: Mapping[str, Any], extractor: Any, extractor_args: Mapping[str, Any]) -> dict[str, Any]:
    """Return a policy's `policy_kwargs` from a run's stored settings, in which torch's classes are given by name."""
    keywords = dict(stored)
    for name, value in stored.items():
        checks.exactly("policy keyword", name, _KEYWORDS)
        if name in _CLASSES:
            keywords[name] = _CLASSES[name][checks.choice(name, value, list(_CLASSES[name]))]
    own = {"features_extractor_class": extractor, "features_extractor_kwargs": dict(extractor_args)}
    return keywords | (own if extractor else {})


def from_checkpoint(checkpoint: Checkpoint) -> TorchAgent:
    """Return the agent in a checkpoint of an SB3 policy with the user's features extractor."""
    stored = checkpoint.read_architecture(ExtractorArchitecture)
    rules = checkpoint.rules
    keywords = policy_keywords(stored.policy_kwargs, checkpoint.model, stored.model_args)
    with borrowed_globals(LOADING_SEED), blamed_on("MlpPolicy"):
        policy = ExtractorPolicy(observation_space(rules, stored.observation), Discrete(ACTIONS), float, **keywords)
    return TorchAgent(AsModel(with_weights(policy, checkpoint)).eval(), rules, stored.observation, checkpoint.name)


def table_of(space: Space[Any], actions: Space[Any]) -> tuple[int, Observation]:
    """Return the number of players and the kind of observation that an SB3 model's spaces belong to.

    The length of the observation is enough to tell, since no two combinations have the same length.
    """
    shape = {key: part.shape for key, part in space.items()} if isinstance(space, Dict) else space.shape
    for players, kind in itertools.product(range(MIN_PLAYERS, MAX_PLAYERS + 1), KINDS):
        vector = (observation_size(players, kind),)
        if shape in (vector, {"observation": vector, "action_mask": (ACTIONS,)}) and actions == Discrete(ACTIONS):
            return players, kind
    raise ValueError(
        f"the model must take Skyjo's observation, alone or with its mask, and choose among {ACTIONS} actions, but it "
        f"takes {type(space).__name__} of shape {shape} and chooses in {actions}"
    )
