"""Plays a user's own policy model, recurrent or not."""

from collections import OrderedDict

import numpy as np
import torch

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import as_array, call_policy, initial_state, is_recurrent, trained_model
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import UserPolicyArchitecture
from skyjo_env import Views
from skyjo_env.engine.observation import observation_size
from skyjo_env.engine.state import MAX_PLAYERS, Array

_FEWEST_STATES = 2**15


class ModuleAgent(PolicyAgent):
    def __init__(self, checkpoint: Checkpoint) -> None:
        architecture = checkpoint.read_architecture(UserPolicyArchitecture)
        super().__init__(checkpoint.name, checkpoint.rules.num_players, architecture.observation)
        inputs = observation_size(self._players, self.observation)
        self.module = trained_model(checkpoint, inputs, architecture.model_args)
        # By key. Nobody says when a match is over, so those unused for longest are dropped.
        self._states: OrderedDict[int, torch.Tensor] = OrderedDict()
        self._most_states = _FEWEST_STATES

    def logits(self, observations: Array) -> Array:
        with torch.no_grad():
            return as_array(call_policy(self.module, torch.from_numpy(observations))[0])

    def act_batch(self, views: Views) -> Array:
        if not is_recurrent(self.module):
            return super().act_batch(views)
        self.check_rules(views.rules)
        keys = views.key.tolist()
        with torch.no_grad():
            fresh = initial_state(self.module, len(views))
            states = [
                start if first else self._states.get(key, start)
                for key, first, start in zip(keys, views.first.tolist(), fresh, strict=True)
            ]
            logits, _, after = call_policy(self.module, torch.from_numpy(self.inputs(views)), torch.stack(states))
        self._keep(keys, after)
        finite = as_array(logits).clip(np.finfo(np.float32).min)
        actions: Array = np.where(views.action_mask(), finite, -np.inf).argmax(axis=1)
        return actions

    def _keep(self, keys: list[int], states: torch.Tensor) -> None:
        self._most_states = max(self._most_states, 4 * MAX_PLAYERS * len(keys))
        for key, state in zip(keys, states, strict=True):
            self._states[key] = state.clone()  # a row would keep its whole batch alive
            self._states.move_to_end(key)
        while len(self._states) > self._most_states:
            self._states.popitem(last=False)


def from_checkpoint(checkpoint: Checkpoint) -> ModuleAgent:
    return ModuleAgent(checkpoint)
