"""Recycling the built-in network's dormant units (Sokar and others, "ReDo", 2023).

A ReLU that no input reaches gets no gradient, and never comes back. In a long run of `td`, that befalls about half of
them.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from skyjo_agents.value.torch_network import ValueNetwork

DORMANT = 0.005  # a unit's mean activation, as a share of its layer's


@torch.no_grad()
def recycle(network: ValueNetwork, inputs: Sequence[Tensor], generator: np.random.Generator) -> None:
    """Give each dormant unit new weights in, and none out, so that the values hardly change."""
    seen: dict[nn.Module, Tensor] = {}
    layers = [(network.column_hidden, network.column_out), *pairwise([network.first, *network.head])]
    hooks = [
        layer.register_forward_pre_hook(lambda layer, arguments: seen.update({layer: arguments[0]}))
        for layer in {layer for pair in layers for layer in pair}
    ]
    network(*inputs)
    for hook in hooks:
        hook.remove()
    for layer, following in reversed(layers):  # so that a new unit takes nothing from the new ones before it
        activity = seen[following].abs().mean(dim=0)
        units = (activity < DORMANT * activity.mean()).nonzero()[:, 0]
        following.weight[:, units] = 0
        if layer is network.first:
            rows = torch.cat([units, units + len(activity)]) if network.gated else units
            network.categories.weight[:, rows], layer.weight[rows], layer.bias[rows] = 0, 0, 0
        _draw_anew(layer, units, seen[layer], generator)


def _draw_anew(layer: nn.Linear, units: Tensor, inputs: Tensor, generator: np.random.Generator) -> None:
    """Half as large as the layer's other weights, and active for about half of the inputs."""
    weights = torch.from_numpy(generator.normal(0, layer.weight.std().item() / 2, (len(units), layer.in_features)))
    weights = weights.to(inputs) * (inputs.abs().mean(dim=0) >= DORMANT * inputs.abs().mean())
    layer.weight[units], layer.bias[units] = weights, -weights @ inputs.mean(dim=0)
