"""Plays a checkpoint of `--algo ppo`, without torch."""

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.networks.policies import NUMPY, Architecture, weight_shapes
from skyjo_env import Rules, View, Views
from skyjo_env.engine.state import Array

TIE = 1e-9  # far above the rounding of float64, far below any real preference


class PPOAgent:
    """Takes the policy's likeliest legal action."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name = checkpoint.name
        self._players = checkpoint.rules.num_players
        self._network = checkpoint.read_architecture(Architecture).build(self._players)
        tensors = checkpoint.checked_tensors(weight_shapes(self._network))
        self._weights = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}

    def check_rules(self, rules: Rules) -> None:
        if rules.num_players != self._players:
            raise ValueError(f"it was trained for {self._players} players, not {rules.num_players}")

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        self.check_rules(views.rules)
        logits, _ = self._network.forward(self._weights, self._network.features(views.observation()), NUMPY)
        logits = np.where(views.action_mask(), logits, -np.inf)
        # Alike slots tie. Rounding, which varies with the batch's size, must not choose among them.
        actions: Array = (logits >= logits.max(1, keepdims=True) - TIE).argmax(1)
        return actions


def from_checkpoint(checkpoint: Checkpoint) -> PPOAgent:
    return PPOAgent(checkpoint)
