"""Plays a checkpoint of a built-in network of `--algo ppo`, without torch."""

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import PolicyArchitecture
from skyjo_agents.policy.slot_encoder import SlotEncoder
from skyjo_env.engine.observation import observation_size
from skyjo_env.engine.state import COLUMNS, SLOTS, Array


class PPOAgent(PolicyAgent):
    # Alike slots tie. Rounding, which varies with the batch's size, must not choose among them.
    tie = 1e-9

    def __init__(self, checkpoint: Checkpoint) -> None:
        architecture, players = checkpoint.read_architecture(PolicyArchitecture), checkpoint.rules.num_players
        super().__init__(checkpoint.name, players, architecture.observation)
        tensors = checkpoint.checked_tensors(architecture.shapes(players))
        self._weights = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
        inputs = observation_size(players, self.observation)
        self._encoder = SlotEncoder(players, inputs) if architecture.network == "symmetric" else None

    def logits(self, observations: Array) -> Array:
        if self._encoder is None:
            return self._linear("action_logits", self._trunk(observations))
        slots, table = self._encoder.encode(observations)
        count = len(table)
        slots = self._linear("slot", slots.reshape(count * SLOTS, -1)).clip(0)
        table = self._trunk(np.hstack([slots.reshape(count, SLOTS, -1).sum(1) / COLUMNS, table]))
        slots = (
            self._linear("slot_in_context", slots).reshape(count, SLOTS, -1) + self._linear("context", table)[:, None]
        )
        place_and_flip = self._linear("slot_logits", slots.clip(0).reshape(count * SLOTS, -1)).reshape(count, SLOTS, 2)
        return np.hstack([place_and_flip.swapaxes(1, 2).reshape(count, -1), self._linear("pile_logits", table)])

    def _trunk(self, inputs: Array) -> Array:
        return self._linear("second", self._linear("first", inputs).clip(0)).clip(0)

    def _linear(self, layer: str, inputs: Array) -> Array:
        outputs: Array = inputs @ self._weights[f"{layer}.weight"] + self._weights[f"{layer}.bias"]
        return outputs


def from_checkpoint(checkpoint: Checkpoint) -> PPOAgent:
    return PPOAgent(checkpoint)
