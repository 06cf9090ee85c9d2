"""The agent that plays by any torch policy, recurrent or not."""

import copy

import torch
from torch import nn

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import (
    LOADING_SEED,
    ModelError,
    as_array,
    call_policy,
    device_of,
    initial_state,
    name_of,
    trained_model,
    with_weights,
)
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import TableArchitecture, UserPolicyArchitecture
from skyjo_agents.policy.table_encoder import NotTokens
from skyjo_agents.policy.table_network import TableNetwork
from skyjo_env import Rules, Views
from skyjo_env.engine.observation import Observation, observation_size
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals


class TorchAgent(PolicyAgent):
    """An agent that plays the legal action with the highest logit of a torch policy.

    It calls the module in whichever mode, training or evaluation, the module is in. If the module is recurrent, the
    agent keeps a state for each seat.

    Args:
        module: A model from observations `[batch, n]` to `(logits [batch, 26], value [batch])`.
        rules: The rules that it was built for. The agent refuses other table sizes.
        observation: What the module reads: "full", "tokens" or "no_counts". A `TableEncoder` needs "tokens".
        name: What results call the agent.
    """

    def __init__(
        self, module: nn.Module, rules: Rules, observation: Observation = "full", name: str = "policy"
    ) -> None:
        super().__init__(rules, observation, name)
        self.module = module
        self._device = device_of(module)

    def logits(self, views: Views) -> Array:
        """Return the module's unmasked logits for the `views`, `[batch, 26]`."""
        try:
            return self._logits(views)
        except ModelError as error:
            if not isinstance(error.__cause__, NotTokens) or self.observation == "tokens":
                raise
            raise ModelError(
                f'model {name_of(self.module)} reads tokens, but its agent gives it "{self.observation}": '
                'build the agent as TorchAgent(module, rules, observation="tokens")'
            ) from None

    @torch.no_grad()
    def _logits(self, views: Views) -> Array:
        x = torch.from_numpy(self.inputs(views)).to(self._device)
        fresh = initial_state(self.module, len(views))
        if fresh is None:
            return as_array(call_policy(self.module, x).logits)
        logits, _, after, _ = call_policy(self.module, x, torch.stack(self.recall(views, fresh)))
        assert after is not None
        self.remember(views, map(torch.clone, after))
        return as_array(logits)


class TableAgent(TorchAgent):
    """Plays a checkpoint of a `TableNetwork`."""

    # Equivalent slots tie. Rounding varies with the batch size, so this margin and float64 keep it from breaking ties.
    tie = 1e-9

    def __init__(self, checkpoint: Checkpoint) -> None:
        architecture = checkpoint.read_architecture(TableArchitecture)
        rules = checkpoint.rules
        with borrowed_globals(LOADING_SEED):
            shape = Rules(rules.num_players, clear_rows=architecture.clear_rows)
            module = TableNetwork(shape, observation_size(rules.num_players, "tokens"), architecture.width)
        checkpoint.checked_tensors({name: tuple(each.shape) for name, each in module.state_dict().items()})
        super().__init__(with_weights(module, checkpoint).double().eval(), rules, "tokens", checkpoint.name)

    @torch.no_grad()
    def logits(self, views: Views) -> Array:
        """Return the network's unmasked logits, `[batch, 26]`, computed in float64."""
        return as_array(self.module(torch.from_numpy(self.inputs(views)))[0])

    def in_float32(self) -> TorchAgent:
        """Return an agent with a copy of the network as it was trained, in float32."""
        return TorchAgent(copy.deepcopy(self.module).float(), self.rules, "tokens", self.name)


def from_checkpoint(checkpoint: Checkpoint) -> TorchAgent:
    """Return the agent of a checkpoint of a user's policy model."""
    architecture = checkpoint.read_architecture(UserPolicyArchitecture)
    rules = checkpoint.rules
    inputs = observation_size(rules.num_players, architecture.observation)
    module = trained_model(checkpoint, inputs, architecture.model_args)
    return TorchAgent(module, rules, architecture.observation, checkpoint.name)
