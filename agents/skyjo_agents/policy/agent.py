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
    """An agent that plays the legal action with the highest logit, at the table size that it was trained for."""

    tie = 0.0
    """Logits this close to the highest count as equal to it, and the first of them is played."""
    parts: tuple[Part, ...] = ("observation",)
    """The arrays that are concatenated to form the network's input."""

    def __init__(self, rules: Rules, observation: Observation, name: str) -> None:
        self.name = name
        self._players = rules.num_players
        self.observation = observation
        self.rules = rules
        # Recurrent states, by the views' keys. An agent is not told when a match ends, so the oldest are dropped.
        self.states: OrderedDict[int, Any] = OrderedDict()
        self._most_states = _FEWEST_STATES

    def inputs(self, views: Views) -> Array:
        """Return the network's input for the `views`, as `[batch, inputs]`.

        Each row is a view's observation, joined with its action mask if the network reads the mask too.
        """
        observations = views.observation(self.observation)
        if self.parts == ("observation",):
            return observations
        arrays = {"observation": observations, "action_mask": views.action_mask()}
        return np.hstack([arrays[part] for part in self.parts], dtype=np.float32)

    @abstractmethod
    def logits(self, views: Views) -> Array:
        """Return the network's unmasked logits for the `views`, `[batch, 26]`."""

    def legal_logits(self, views: Views) -> Array:
        """Return the logits for the `views`, `[batch, 26]`, with −inf for exactly the illegal actions."""
        self.check_rules(views.rules)
        return np.where(views.action_mask(), np.maximum(self.logits(views), _LOWEST_LOGIT), -np.inf)

    def recall(self, views: Views, fresh: Iterable[Any]) -> list[Any]:
        """Return the recurrent hidden state for each of the `views`.

        It is the state that `remember` stored for that seat of that match. A seat's first move gets its row of `fresh`,
        the model's initial states.

        :meta private:
        """
        seats = zip(views.key.tolist(), views.first.tolist(), fresh, strict=True)
        return [start if first else self.states.get(key, start) for key, first, start in seats]

    def remember(self, views: Views, states: Iterable[Any]) -> None:
        """Store the recurrent hidden `states` for the next move of each view's seat.

        Pass copies, since a row of a tensor keeps its whole batch in memory.

        :meta private:
        """
        self._most_states = max(self._most_states, 4 * MAX_PLAYERS * len(views))
        for key, state in zip(views.key.tolist(), states, strict=True):
            self.states[key] = state
            self.states.move_to_end(key)
        while len(self.states) > self._most_states:
            self.states.popitem(last=False)

    def check_rules(self, rules: Rules) -> None:
        """Raise ValueError if `rules` have another number of players than the network was trained for."""
        if rules.num_players != self._players:
            raise ValueError(f"it was trained for {self._players} players, not {rules.num_players}")

    def act(self, view: View) -> int:
        """Return the action for one `view`."""
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        """Return an action for each of the `views`, `[batch]`."""
        logits = self.legal_logits(views)
        actions: Array = np.minimum(logits, logits.max(axis=1, keepdims=True) - self.tie).argmax(axis=1)
        return actions
