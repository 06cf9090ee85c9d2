"""PPO's networks, as functions of their weights: the same code learns in torch and plays in numpy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from pydantic import Field

from skyjo_env import Rules, observation_slices
from skyjo_env.engine.observation import observation_size
from skyjo_env.engine.state import ACTIONS, COLUMNS, ROWS, SLOTS, Array

Tensor: TypeAlias = Any  # a numpy array or a torch tensor
Weights: TypeAlias = Mapping[str, Tensor]  # "<layer>.weight" is [inputs, outputs], "<layer>.bias" is [outputs]


class Ops(NamedTuple):
    """What numpy and torch spell differently."""

    affine: Callable[[Tensor, Tensor, Tensor], Tensor]  # (bias, inputs, weight)
    relu: Callable[[Tensor], Tensor]  # may overwrite its argument
    join: Callable[[list[Tensor], int], Tensor]

    def layer(self, weights: Weights, name: str, inputs: Tensor) -> Tensor:
        return self.affine(weights[f"{name}.bias"], inputs, weights[f"{name}.weight"])


NUMPY = Ops(lambda bias, inputs, weight: inputs @ weight + bias, lambda x: np.maximum(x, 0), np.concatenate)


class Network(Protocol):
    layers: dict[str, tuple[int, int]]
    """Inputs and outputs by name. Layers that give logits are named "..._logits"."""

    def features(self, observation: Array) -> Array:
        """The inputs, [batch, n]. They need no weights, so they are made once for each move."""

    def forward(self, weights: Weights, features: Tensor, ops: Ops) -> tuple[Tensor, Tensor]:
        """The actions' logits [batch, 26], not yet masked, and the mover's value [batch]."""


class MLP:
    """Two hidden layers on the observation as it is."""

    def __init__(self, players: int, width: int) -> None:
        self.layers = {
            "first": (observation_size(players), width),
            "second": (width, width),
            "action_logits": (width, ACTIONS),
            "value": (width, 1),
        }

    def features(self, observation: Array) -> Array:
        return observation

    def forward(self, weights: Weights, features: Tensor, ops: Ops) -> tuple[Tensor, Tensor]:
        hidden = ops.relu(ops.layer(weights, "first", features))
        hidden = ops.relu(ops.layer(weights, "second", hidden))
        return ops.layer(weights, "action_logits", hidden), ops.layer(weights, "value", hidden)[:, 0]


class Symmetric:
    """Reordering a grid's columns, or the cards within one, only reorders the slots' logits.

    One small layer reads each own slot, with the sum of its column. The slots' mean and the rest of the table feed
    the trunk, which gives the value and the choice of pile, and a context in which each slot scores its two actions.
    """

    SLOT_FIELDS = ("cards", "face_down", "empty", "gains", "matches", "pairs")
    COLUMN_FIELDS = ("cards", "face_down", "pairs")
    GRID_SUMMARIES = 3  # for each player: the highest card, the pairs, and the pairs that the card in play would clear

    def __init__(self, players: int, width: int) -> None:
        self._players = players
        self._slices = observation_slices(Rules(num_players=players))
        positions = np.arange(observation_size(players))
        self._unordered = np.concatenate(
            [positions[where] for name, where in self._slices.items() if name not in self.SLOT_FIELDS]
        )
        self._slot_inputs = len(self.SLOT_FIELDS) + len(self.COLUMN_FIELDS) + 1
        slot_width = width // 4
        self.layers = {
            "slot": (self._slot_inputs, slot_width),
            "first": (slot_width + len(self._unordered) + self.GRID_SUMMARIES * players, width),
            "second": (width, width),
            "context": (width, slot_width),
            "slot_in_context": (slot_width, slot_width),
            "slot_logits": (slot_width, 2),
            "pile_logits": (width, 2),
            "value": (width, 1),
        }

    def features(self, observation: Array) -> Array:
        seen, size = np.ascontiguousarray(observation.T), len(observation)  # numpy is fast along the last axis only
        field = {name: seen[where] for name, where in self._slices.items()}
        grids = {name: field[name].reshape(-1, COLUMNS, ROWS, size) for name in self.SLOT_FIELDS}
        cards = np.where(grids["face_down"] + grids["empty"] > 0, np.nan, grids["cards"])  # NaN equals nothing
        paired = np.where(cards == np.roll(cards, 1, axis=2), cards, np.nan).reshape(self._players, SLOTS, size)
        in_play = np.where(field["held"].any(0), field["held_value"], field["discard_value"])

        slots = np.empty((COLUMNS, ROWS, self._slot_inputs, size), observation.dtype)
        own = [grids[name][0] for name in self.SLOT_FIELDS]
        columns = [grids[name][0].mean(1, keepdims=True) for name in self.COLUMN_FIELDS]
        feeds_next_player = (cards[0, :, :, None] == paired[1]).any(2)
        for index, values in enumerate([*own, *columns, feeds_next_player]):
            slots[:, :, index] = values
        summaries = [grids["cards"].max((1, 2)), np.isfinite(paired).sum(1) / 2, (paired == in_play).sum(1)]
        rows = [slots.reshape(-1, size), seen[self._unordered], *summaries]
        return np.ascontiguousarray(np.concatenate(rows, dtype=observation.dtype).T)

    def forward(self, weights: Weights, features: Tensor, ops: Ops) -> tuple[Tensor, Tensor]:
        size, split = len(features), SLOTS * self._slot_inputs
        slots = ops.relu(ops.layer(weights, "slot", features[:, :split].reshape(size * SLOTS, -1)))
        table = ops.join([slots.reshape(size, SLOTS, -1).sum(1) / COLUMNS, features[:, split:]], 1)
        table = ops.relu(ops.layer(weights, "first", table))
        table = ops.relu(ops.layer(weights, "second", table))

        slots = ops.layer(weights, "slot_in_context", slots).reshape(size, SLOTS, -1)
        slots = ops.relu(slots + ops.layer(weights, "context", table)[:, None])
        place_and_flip = ops.layer(weights, "slot_logits", slots.reshape(size * SLOTS, -1)).reshape(size, SLOTS, 2)
        logits = [place_and_flip.swapaxes(1, 2).reshape(size, -1), ops.layer(weights, "pile_logits", table)]
        return ops.join(logits, 1), ops.layer(weights, "value", table)[:, 0]


@dataclass(frozen=True)
class Architecture:
    """What a checkpoint says about its network."""

    network: Literal["symmetric", "mlp"]
    width: Annotated[int, Field(ge=8, le=2048)]

    def build(self, players: int) -> Network:
        return Symmetric(players, self.width) if self.network == "symmetric" else MLP(players, self.width)


def weight_shapes(network: Network) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (inputs, outputs) in network.layers.items():
        shapes |= {f"{name}.weight": (inputs, outputs), f"{name}.bias": (outputs,)}
    return shapes
