"""The symmetric network as a policy of MaskablePPO."""

from typing import Any

from gymnasium.spaces import Dict, Space
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn, optim

from skyjo_agents.policy.networks import Symmetric
from skyjo_agents.sb3.spaces import table_of
from skyjo_env import Rules


class SymmetricPolicy(MaskableActorCriticPolicy):
    """All slots share their weights, so what it learns about one holds for all. Pass it in place of "MlpPolicy"."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        lr_schedule: Schedule,
        width: int = 96,
        optimizer_class: type[optim.Optimizer] = optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if isinstance(observation_space, Dict):
            raise ValueError("SymmetricPolicy takes the plain observation, not a dict: MaskablePPO asks for the mask")
        self.width = width
        optimizer: Any = {"optimizer_class": optimizer_class, "optimizer_kwargs": optimizer_kwargs}
        super().__init__(observation_space, action_space, lr_schedule, **optimizer)

    def _build(self, lr_schedule: Schedule) -> None:
        players, _ = table_of(self.observation_space, self.action_space)
        self.mlp_extractor: Any = _ActorCritic(Symmetric(Rules(players), self.features_dim, self.width))
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = self.optimizer_class(self.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs})

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = "observation_space", "action_space", "width", "optimizer_class", "optimizer_kwargs"
        return {name: getattr(self, name) for name in names} | {"lr_schedule": self._dummy_schedule}


class _ActorCritic(nn.Module):
    """In the place of SB3's `MlpExtractor`, with the logits and the value as its two outputs."""

    def __init__(self, network: Symmetric) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits, value = self.network(features)
        return logits, value[:, None]

    def forward_actor(self, features: Tensor) -> Tensor:
        return self.forward(features)[0]

    def forward_critic(self, features: Tensor) -> Tensor:
        return self.forward(features)[1]
