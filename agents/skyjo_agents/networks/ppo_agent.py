"""Plays a checkpoint of `--algo ppo`, without torch."""

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.networks.policies import NUMPY, Architecture, weight_shapes
from skyjo_agents.networks.policy_agent import PolicyAgent
from skyjo_env.engine.state import Array


class PPOAgent(PolicyAgent):
    # Alike slots tie. Rounding, which varies with the batch's size, must not choose among them.
    tie = 1e-9

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.name, checkpoint.rules.num_players)
        self._network = checkpoint.read_architecture(Architecture).build(self._players)
        tensors = checkpoint.checked_tensors(weight_shapes(self._network))
        self._weights = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}

    def logits(self, observations: Array) -> Array:
        logits: Array = self._network.forward(self._weights, self._network.features(observations), NUMPY)[0]
        return logits


def from_checkpoint(checkpoint: Checkpoint) -> PPOAgent:
    return PPOAgent(checkpoint)
