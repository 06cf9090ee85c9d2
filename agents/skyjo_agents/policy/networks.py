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
    """Return an output layer with weights near zero, so that the initial policy is almost uniform."""
    return _linear(inputs, outputs, gain=0.01)


class MLPNetwork(nn.Module):
    """A policy and value network with two hidden layers on the raw observation.

    Args:
        rules: The rules of the game. Unused, but every model's constructor takes them.
        inputs: The length of an observation.
        width: The units in each hidden layer.

    Example:
        >>> import torch
        >>> from skyjo_env import Batch, Rules
        >>> x = torch.from_numpy(Batch(Rules(), 8, seed=0).reset().observation)
        >>> [list(output.shape) for output in MLPNetwork(Rules(), x.shape[1])(x)]
        [[8, 26], [8]]
    """

    def __init__(self, rules: Rules, inputs: int, width: int = 96) -> None:
        super().__init__()
        self.width = width
        self.first = _linear(inputs, width)
        self.second = _linear(width, width)
        self.action_logits = _logits(width, ACTIONS)
        self.value = _linear(width, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, `[batch, 26]`, and the value, `[batch]`, for observations `x`, `[batch, n]`."""
        hidden = self.second(self.first(x.type_as(self.first.weight)).relu_()).relu_()
        return self.action_logits(hidden), self.value(hidden)[:, 0]


class SymmetricNetwork(nn.Module):
    """A policy and value network in which all twelve card slots share weights. Its checkpoints play without torch.

    One small layer reads each of the observer's slots, with a summary of its column. The pooled slots and the rest of
    the observation feed the trunk. The trunk gives the value, the logits of the two piles to take a card from, and a
    context vector. With that vector, each slot scores its two actions: putting the held card there, and flipping the
    slot's card. So reordering a grid's columns, or the cards within one, only reorders the slots' logits.

    Args:
        rules: The rules of the game.
        inputs: The length of an observation, of any kind.
        width: The units in the trunk's layers. A slot's layers have a quarter as many.

    Example:
        >>> import torch
        >>> from skyjo_env import Batch, Rules
        >>> x = torch.from_numpy(Batch(Rules(), 8, seed=0).reset().observation)
        >>> [list(output.shape) for output in SymmetricNetwork(Rules(), x.shape[1])(x)]
        [[8, 26], [8]]
    """

    def __init__(self, rules: Rules, inputs: int, width: int = 96) -> None:
        super().__init__()
        self.width = width
        self.encoder = SlotEncoder(rules.num_players, inputs)
        slot_width = width // 4
        self.slot = _linear(SLOT_INPUTS, slot_width)
        self.first = _linear(slot_width + self.encoder.table_inputs, width)
        self.second = _linear(width, width)
        self.context = _linear(width, slot_width)
        self.slot_in_context = _linear(slot_width, slot_width)
        self.slot_logits = _logits(slot_width, 2)
        self.pile_logits = _logits(width, 2)
        self.value = _linear(width, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return the logits, `[batch, 26]`, and the value, `[batch]`, for observations `x`, `[batch, n]`."""
        return self.heads(*self.trunk(x))

    def trunk(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Encode observations `x` as a table vector, `[batch, width]`, and slot vectors, `[batch, 12, width / 4]`."""
        if torch.compiler.is_compiling():  # or being exported
            slots, table = self.encoder.encode_in_torch(x)
        else:
            slots, table = (torch.from_numpy(array).to(x.device) for array in self.encoder.encode(x.numpy(force=True)))
        slots = self.slot(slots.flatten(0, 1)).relu_()
        table = torch.cat([slots.unflatten(0, (-1, SLOTS)).sum(1) / COLUMNS, table], 1)
        table = self.second(self.first(table).relu_()).relu_()
        return table, (self.slot_in_context(slots).unflatten(0, (-1, SLOTS)) + self.context(table)[:, None]).relu_()

    def heads(self, table: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """Return the action logits and the state's value, from the two encodings that `trunk` returned.

        Args:
            table: The encoding of the whole table, `[batch, width]`.
            slots: The encoding of each of the observer's slots, `[batch, 12, width / 4]`.
        """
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
                return Checkpoint(TABLE, rules, architecture | {"clear_rows": module.clear_rows}, module_arrays(module))
            transposed = {name: tensor.T for name, tensor in module_arrays(module).items()}
            return Checkpoint(PPO, rules, architecture, transposed)
    return None
