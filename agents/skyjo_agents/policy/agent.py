"""What the agents of all policy networks share."""

from abc import ABC, abstractmethod

import numpy as np

from skyjo_agents.policy.architecture import Part
from skyjo_env import Rules, View, Views
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import Array

_LOWEST_LOGIT = np.finfo(np.float32).min  # a model may mask by −inf, and must still choose a legal action


class PolicyAgent(ABC):
    """Takes the legal action with the highest logit, for the table size and observation that it was trained on."""

    tie = 0.0
    """Logits this close to the highest count as equal to it, and the first of them is played."""
    parts: tuple[Part, ...] = ("observation",)
    """What the network takes, side by side."""

    def __init__(self, rules: Rules, observation: Observation, name: str) -> None:
        self.name, self._players, self.observation = name, rules.num_players, observation

    def inputs(self, views: Views) -> Array:
        observations = views.observation(self.observation)
        if self.parts == ("observation",):
            return observations
        arrays = {"observation": observations, "action_mask": views.action_mask()}
        return np.hstack([arrays[part] for part in self.parts], dtype=np.float32)

    @abstractmethod
    def logits(self, views: Views) -> Array: ...

    def check_rules(self, rules: Rules) -> None:
        if rules.num_players != self._players:
            raise ValueError(f"it was trained for {self._players} players, not {rules.num_players}")

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        self.check_rules(views.rules)
        logits = np.where(views.action_mask(), np.maximum(self.logits(views), _LOWEST_LOGIT), -np.inf)
        actions: Array = np.minimum(logits, logits.max(axis=1, keepdims=True) - self.tie).argmax(axis=1)
        return actions
