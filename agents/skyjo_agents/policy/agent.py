"""What the agents of all policy networks share."""

from abc import ABC, abstractmethod

import numpy as np

from skyjo_env import Rules, View, Views
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import Array


class PolicyAgent(ABC):
    """Takes the legal action with the highest of `logits`, for the table size and observation it was trained on."""

    tie = 0.0
    """Logits this close to the highest count as equal to it, and the first of them is played."""

    def __init__(self, name: str, players: int, observation: Observation = "full") -> None:
        self.name, self._players, self.observation = name, players, observation

    def inputs(self, views: Views) -> Array:
        """What `logits` is given."""
        return views.observation(self.observation)

    @abstractmethod
    def logits(self, observations: Array) -> Array: ...

    def check_rules(self, rules: Rules) -> None:
        if rules.num_players != self._players:
            raise ValueError(f"it was trained for {self._players} players, not {rules.num_players}")

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        self.check_rules(views.rules)
        logits = np.where(views.action_mask(), self.logits(self.inputs(views)), -np.inf)
        actions: Array = np.minimum(logits, logits.max(axis=1, keepdims=True) - self.tie).argmax(axis=1)
        return actions
