"""The agent that plays by any torch policy, recurrent or not."""

import torch
from torch import nn

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import as_array, call_policy, device_of, initial_state, trained_model
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import UserPolicyArchitecture
from skyjo_env import Rules, Views
from skyjo_env.engine.observation import Observation, observation_size
from skyjo_env.engine.state import Array


class TorchAgent(PolicyAgent):
    """Plays the likeliest legal action of a model as `ppo` takes them, in the mode that the model is in."""

    def __init__(
        self, module: nn.Module, rules: Rules, observation: Observation = "full", name: str = "policy"
    ) -> None:
        super().__init__(rules, observation, name)
        self.module, self._device = module, device_of(module)

    @torch.no_grad()
    def logits(self, views: Views) -> Array:
        x, fresh = torch.from_numpy(self.inputs(views)).to(self._device), initial_state(self.module, len(views))
        if fresh is None:
            return as_array(call_policy(self.module, x).logits)
        logits, _, after, _ = call_policy(self.module, x, torch.stack(self.recall(views, fresh)))
        assert after is not None
        self.remember(views, map(torch.clone, after))
        return as_array(logits)


def from_checkpoint(checkpoint: Checkpoint) -> TorchAgent:
    architecture, rules = checkpoint.read_architecture(UserPolicyArchitecture), checkpoint.rules
    inputs = observation_size(rules.num_players, architecture.observation)
    module = trained_model(checkpoint, inputs, architecture.model_args)
    return TorchAgent(module, rules, architecture.observation, checkpoint.name)
