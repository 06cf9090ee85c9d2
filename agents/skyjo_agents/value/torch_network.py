"""The built-in value network. `evaluators/simd.py` computes the same function without torch."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from skyjo_agents.value.architecture import COLUMN_HIDDEN, ROLES, ValueArchitecture
from skyjo_agents.value.features.encoders import CATEGORY_VALUES
from skyjo_agents.value.features.shared import DESCRIPTIONS, NO_COLUMN
from skyjo_env.engine.state import COLUMNS


class ValueNetwork(nn.Module):
    """The value network, from an afterstate's features to one seat's logit of winning and margin.

    The same weights serve every seat. `features.encoders.describe` computes the features.
    """

    descriptions: Tensor

    def __init__(self, architecture: ValueArchitecture) -> None:
        super().__init__()
        self.register_buffer("descriptions", torch.from_numpy(DESCRIPTIONS), persistent=False)
        self.column_hidden = nn.Linear(DESCRIPTIONS.shape[1], COLUMN_HIDDEN)
        self.column_out = nn.Linear(COLUMN_HIDDEN, architecture.column_width)
        self.categories = nn.EmbeddingBag(CATEGORY_VALUES, architecture.width, mode="sum")
        self.first = nn.Linear(ROLES * architecture.column_width + architecture.scalars, architecture.width)
        self.head = nn.ModuleList(nn.Linear(*sizes) for sizes in architecture.layers)
        self.gated = architecture.gated
        with torch.no_grad():
            self.categories.weight.mul_(0.05)
            # Small outputs, or the first targets would be mostly the network's own noise.
            cast(nn.Linear, self.head[-1]).weight.mul_(0.1)

    def forward(self, columns: Tensor, categories: Tensor, scalars: Tensor) -> Tensor:
        """Return the logit of winning and the scaled score margin, `[n, 2]`, for a batch of afterstates' features.

        `columns`, `[n, 4 × seats]`, has an index for the contents of each column of cards. `categories` has the
        categorical features, and `scalars` the real-valued ones.
        """
        kinds = functional.pad(self.column_out(self.column_hidden(self.descriptions).relu()), (0, 0, 0, 1))
        seats = columns.unflatten(1, (-1, COLUMNS))
        grids = functional.embedding_bag(seats.flatten(0, 1), kinds, mode="sum").unflatten(0, seats.shape[:2])
        own, following, others = grids.split([1, 1, grids.shape[1] - 2], dim=1)
        opponents = (seats[:, 1:, 0] != NO_COLUMN).sum(dim=1, keepdim=True)
        inputs = torch.cat([own[:, 0], following[:, 0] / opponents, others.sum(dim=1) / opponents, scalars], dim=1)
        values: Tensor = self.first(inputs) + self.categories(categories)
        for index, layer in enumerate(self.head):
            values = layer(_gated(values) if self.gated and index == 0 else values.relu())
        return values


def _gated(values: Tensor) -> Tensor:
    units, gates = values.chunk(2, dim=1)
    return units.relu() * (1 + gates)
