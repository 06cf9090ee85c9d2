"""A probe tells one network from another, whatever the network masks."""

import dataclasses

import numpy as np
import pytest
import torch
from torch import nn

from skyjo_agents import TorchAgent
from skyjo_agents.probes import answers_alike, take_probe
from skyjo_env import FLIP, TAKE, Rules


class Masking(nn.Linear):
    def __init__(self, actions, amount, noise=0.0):
        super().__init__(196, 26)
        usual, other = np.random.default_rng(0).normal(size=(2, 26, 196)) / 50
        self.weight.data = torch.tensor(usual + noise * other).float()
        self.bias.data.zero_()[actions] = amount

    def forward(self, x):
        return super().forward(x), x[:, 0]


def agent(*arguments, **keywords):
    return TorchAgent(Masking(*arguments, **keywords), Rules())


@pytest.mark.parametrize("actions", [TAKE, slice(FLIP + 1, TAKE)], ids=["one", "most"])
@pytest.mark.parametrize("amount", [0, -torch.inf, -1e9, -100, 1000])
def test_a_mask_does_not_widen_the_tolerance(actions, amount):
    probe = take_probe(agent(actions, amount), Rules())
    assert answers_alike(agent(actions, amount, noise=0.001), probe)
    assert not answers_alike(agent(actions, amount, noise=0.1), probe)


def test_a_probe_holds_a_masked_logit_as_stored_probes_do():
    probe = take_probe(agent(TAKE, -torch.inf), Rules())
    assert min(probe.outputs) == -1000
    unmasked = dataclasses.replace(probe, outputs=tuple(max(output, -1) for output in probe.outputs))
    assert not answers_alike(agent(TAKE, -torch.inf), unmasked)
