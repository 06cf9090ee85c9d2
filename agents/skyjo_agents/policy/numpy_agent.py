"""The agent that plays a built-in policy network without torch."""

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.policy.architecture import ACTIVATIONS, PPO, PolicyArchitecture, SB3Architecture
from skyjo_agents.policy.slot_encoder import SlotEncoder
from skyjo_env import Views
from skyjo_env.engine.observation import observation_size
from skyjo_env.engine.state import COLUMNS, SLOTS, Array


class NumpyAgent(PolicyAgent):
    """An agent that runs a symmetric, MLP or Stable-Baselines3 policy in numpy, from its checkpoint.

    The checkpoint stores each layer's weights as `[inputs, outputs]`.
    """

    thread_safe = True
    # Equivalent slots tie. Rounding varies with the batch size, so this margin and float64 keep it from breaking ties.
    tie = 1e-9

    def __init__(self, checkpoint: Checkpoint) -> None:
        players = checkpoint.rules.num_players
        self._architecture = _architecture_of(checkpoint)
        super().__init__(checkpoint.rules, self._architecture.observation, checkpoint.name)
        tensors = checkpoint.checked_tensors(self._architecture.shapes(players))
        self._weights = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
        self._encoder = SlotEncoder(players, observation_size(players, self.observation))
        if isinstance(self._architecture, SB3Architecture):
            self.parts = self._architecture.parts

    def logits(self, views: Views) -> Array:
        """Return the network's unmasked logits, `[batch, 26]`."""
        architecture = self._architecture
        inputs = self.inputs(views)
        if isinstance(architecture, SB3Architecture):
            return self._sb3(architecture, inputs)
        if architecture.network == "mlp":
            return self._linear("action_logits", self._trunk(inputs))
        return self._symmetric(inputs)

    def _sb3(self, architecture: SB3Architecture, values: Array) -> Array:
        if architecture.clip is not None:
            limits = architecture.limits(self._players)
            values = ((values - self._weights["mean"]) * self._weights["scale"]).clip(-limits, limits)
        for layer in range(len(architecture.hidden) + 1):
            values = self._linear(str(layer), ACTIVATIONS[architecture.activation](values) if layer else values)
        return values

    def _symmetric(self, observations: Array) -> Array:
        slots, table = self._encoder.encode(observations)
        count = len(table)
        slots = self._linear("slot", slots.reshape(count * SLOTS, -1)).clip(0)
        table = self._trunk(np.hstack([slots.reshape(count, SLOTS, -1).sum(1) / COLUMNS, table]))
        context = self._linear("context", table)[:, None]
        slots = self._linear("slot_in_context", slots).reshape(count, SLOTS, -1) + context
        place_and_flip = self._linear("slot_logits", slots.clip(0).reshape(count * SLOTS, -1)).reshape(count, SLOTS, 2)
        return np.hstack([place_and_flip.swapaxes(1, 2).reshape(count, -1), self._linear("pile_logits", table)])

    def _trunk(self, inputs: Array) -> Array:
        return self._linear("second", self._linear("first", inputs).clip(0)).clip(0)

    def _linear(self, layer: str, inputs: Array) -> Array:
        outputs: Array = inputs @ self._weights[f"{layer}.weight"] + self._weights[f"{layer}.bias"]
        return outputs


def _architecture_of(checkpoint: Checkpoint) -> PolicyArchitecture | SB3Architecture:
    if checkpoint.kind == PPO:
        return checkpoint.read_architecture(PolicyArchitecture)
    return checkpoint.read_architecture(SB3Architecture)
