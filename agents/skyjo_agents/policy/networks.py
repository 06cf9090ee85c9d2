"""The built-in policy networks. Each is a model as a user would write one.

`policy/numpy_agent.py` computes the same logits without torch.
"""

from typing import Any

import torch
from torch import Tensor, nn

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import module_arrays, uncompiled
from skyjo_agents.policy.architecture import PPO, TABLE
from skyjo_agents.policy.slot_encoder import SLOT_INPUTS, SlotEncoder
from skyjo_agents.policy.table_network import TableNetwork
from skyjo_env import Rules
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import ACTIONS, COLUMNS, SLOTS


def _linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def _logits(inputs: int, outputs: int) -> nn.Linear:
    """Near zero, so that the first policy is uniform."""
    return _linear(inputs, outputs, gain=0.01)


class MLPNetwork(nn.Module):
    """Two hidden layers on the observation as it is."""

    def __init__(self, rules: Rules, inputs: int, width: int = 96) -> None:
        super().__init__()
        self.width = width
        self.first, self.second = _linear(inputs, width), _linear(width, width)
        self.action_logits, self.value = _logits(width, ACTIONS), _linear(width, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.second(self.first(x.type_as(self.first.weight)).relu_()).relu_()
        return self.action_logits(hidden), self.value(hidden)[:, 0]


class SymmetricNetwork(nn.Module):
    """Reordering a grid's columns, or the cards within one, only reorders the slots' logits.

    One small layer reads each own slot, with the sum of its column. The slots' mean and the rest of the table feed
    the trunk, which gives the value and the choice of pile, and a context in which each slot scores its two actions.
    """

    def __init__(self, rules: Rules, inputs: int, width: int = 96) -> None:
        super().__init__()
        self.width = width
        self.encoder, slot_width = SlotEncoder(rules.num_players, inputs), width // 4
        self.slot = _linear(SLOT_INPUTS, slot_width)
        self.first, self.second = _linear(slot_width + self.encoder.table_inputs, width), _linear(width, width)
        self.context, self.slot_in_context = _linear(width, slot_width), _linear(slot_width, slot_width)
        self.slot_logits, self.pile_logits, self.value = _logits(slot_width, 2), _logits(width, 2), _linear(width, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.heads(*self.trunk(x))

    def trunk(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """What the heads read: the table, `[batch, width]`, and each own slot, `[batch, 12, width / 4]`."""
        if torch.compiler.is_compiling():  # or being exported
            slots, table = self.encoder.encode_in_torch(x)
        else:
            slots, table = (torch.from_numpy(array).to(x.device) for array in self.encoder.encode(x.numpy(force=True)))
        slots = self.slot(slots.flatten(0, 1)).relu_()
        table = torch.cat([slots.unflatten(0, (-1, SLOTS)).sum(1) / COLUMNS, table], 1)
        table = self.second(self.first(table).relu_()).relu_()
        return table, (self.slot_in_context(slots).unflatten(0, (-1, SLOTS)) + self.context(table)[:, None]).relu_()

    def heads(self, table: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """The logits and the value."""
        place_and_flip = self.slot_logits(slots.flatten(0, 1)).view(-1, SLOTS, 2)
        logits = torch.cat([place_and_flip.transpose(1, 2).flatten(1), self.pile_logits(table)], 1)
        return logits, self.value(table)[:, 0]


NETWORKS: dict[str, type[TableNetwork | SymmetricNetwork | MLPNetwork]] = {
    "table": TableNetwork,
    "symmetric": SymmetricNetwork,
    "mlp": MLPNetwork,
}


def network_checkpoint(module: Any, rules: Rules, observation: Observation) -> Checkpoint | None:
    """Return the checkpoint of a built-in network, or None for any other module, even of a subclass."""
    for name, kind in NETWORKS.items():
        if type(uncompiled(module)) is kind:
            architecture = {"network": name, "width": module.width, "observation": observation}
            if kind is TableNetwork:
                return Checkpoint(TABLE, rules, architecture, module_arrays(module))
            transposed = {name: tensor.T for name, tensor in module_arrays(module).items()}
            return Checkpoint(PPO, rules, architecture, transposed)
    return None
