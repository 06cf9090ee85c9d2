"""The agent that plays by any torch policy, recurrent or not."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import as_array, call_policy, device_of, initial_state, trained_model
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import UserPolicyArchitecture
from skyjo_env import Rules, Views
from skyjo_env.engine.observation import Observation, observation_size
from skyjo_env.engine.state import MAX_PLAYERS, Array

_FEWEST_STATES = 2**15


class TorchAgent(PolicyAgent):
    """Plays the likeliest legal action of a model as `ppo` takes them, in the mode that the model is in."""

    def __init__(
        self, module: nn.Module, rules: Rules, observation: Observation = "full", name: str = "policy"
    ) -> None:
        super().__init__(rules, observation, name)
        self.module, self._device = module, device_of(module)
        # By the views' keys. Nobody says when a match is over, so those unused for longest are dropped.
        self.states: OrderedDict[int, Tensor] = OrderedDict()
        self._most_states = _FEWEST_STATES

    @torch.no_grad()
    def logits(self, views: Views) -> Array:
        x, fresh = torch.from_numpy(self.inputs(views)).to(self._device), initial_state(self.module, len(views))
        if fresh is None:
            return as_array(call_policy(self.module, x).logits)
        keys = views.key.tolist()
        seats = zip(keys, views.first.tolist(), fresh, strict=True)
        states = torch.stack([start if first else self.states.get(key, start) for key, first, start in seats])
        logits, _, after, _ = call_policy(self.module, x, states)
        assert after is not None
        self._keep(keys, after)
        return as_array(logits)

    def _keep(self, keys: list[int], states: Tensor) -> None:
        self._most_states = max(self._most_states, 4 * MAX_PLAYERS * len(keys))
        for key, state in zip(keys, states, strict=True):
            self.states[key] = state.clone()  # a row would keep its whole batch alive
            self.states.move_to_end(key)
        while len(self.states) > self._most_states:
            self.states.popitem(last=False)


def from_checkpoint(checkpoint: Checkpoint) -> TorchAgent:
    architecture, rules = checkpoint.read_architecture(UserPolicyArchitecture), checkpoint.rules
    inputs = observation_size(rules.num_players, architecture.observation)
    module = trained_model(checkpoint, inputs, architecture.model_args)
    return TorchAgent(module, rules, architecture.observation, checkpoint.name)
