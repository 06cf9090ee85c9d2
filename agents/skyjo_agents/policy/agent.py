"""What the agents of all policy networks share."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np

from skyjo_agents.policy.architecture import Part
from skyjo_env import Rules, View, Views
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import MAX_PLAYERS, Array

_LOWEST_LOGIT = np.finfo(np.float32).min  # a model may mask by −inf, and must still choose a legal action
_FEWEST_STATES = 2**15


class PolicyAgent(ABC):
    """Takes the legal action with the highest logit, for the table size and observation that it was trained on."""

    tie = 0.0
    """Logits this close to the highest count as equal to it, and the first of them is played."""
    parts: tuple[Part, ...] = ("observation",)
    """What the network takes, side by side."""

    def __init__(self, rules: Rules, observation: Observation, name: str) -> None:
        self.name, self._players, self.observation = name, rules.num_players, observation
        self.rules = rules
        # A recurrent network's, by the views' keys. Nobody says when a match is over, so the oldest are dropped.
        self.states: OrderedDict[int, Any] = OrderedDict()
        self._most_states = _FEWEST_STATES

    def inputs(self, views: Views) -> Array:
        observations = views.observation(self.observation)
        if self.parts == ("observation",):
            return observations
        arrays = {"observation": observations, "action_mask": views.action_mask()}
        return np.hstack([arrays[part] for part in self.parts], dtype=np.float32)

    @abstractmethod
    def logits(self, views: Views) -> Array: ...

    def legal_logits(self, views: Views) -> Array:
        """With −inf for the illegal actions, and for no others."""
        self.check_rules(views.rules)
        return np.where(views.action_mask(), np.maximum(self.logits(views), _LOWEST_LOGIT), -np.inf)

    def recall(self, views: Views, fresh: Iterable[Any]) -> list[Any]:
        """Each view's state: the one that its seat left, or else its row of `fresh`."""
        seats = zip(views.key.tolist(), views.first.tolist(), fresh, strict=True)
        return [start if first else self.states.get(key, start) for key, first, start in seats]

    def remember(self, views: Views, states: Iterable[Any]) -> None:
        """Keep each view's next state. Give copies: a row would keep its whole batch alive."""
        self._most_states = max(self._most_states, 4 * MAX_PLAYERS * len(views))
        for key, state in zip(views.key.tolist(), states, strict=True):
            self.states[key] = state
            self.states.move_to_end(key)
        while len(self.states) > self._most_states:
            self.states.popitem(last=False)

    def check_rules(self, rules: Rules) -> None:
        if rules.num_players != self._players:
            raise ValueError(f"it was trained for {self._players} players, not {rules.num_players}")

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        logits = self.legal_logits(views)
        actions: Array = np.minimum(logits, logits.max(axis=1, keepdims=True) - self.tie).argmax(axis=1)
        return actions
