"""Models as researchers write them, with the habits that trip a trainer up."""

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Quirky(nn.Module):
    """Dropout, batch statistics, a frozen layer, an unused one, tied weights, and buffers of odd types."""

    def __init__(self, rules, inputs, outputs=2, width=8):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2))
        self.frozen, self.unused = nn.Linear(width, width).requires_grad_(False), nn.Linear(3, 3)
        self.head, self.twin = nn.Linear(width, outputs), nn.Linear(width, outputs)
        self.twin.weight = self.head.weight
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.register_buffer("calls", torch.tensor(10**7))
        self.register_buffer("scale", torch.ones((), dtype=torch.bfloat16))

    def forward(self, x):
        return self.head(self.frozen(self.body(x))) * self.scale


class Policy(Quirky):
    def __init__(self, rules, inputs, width=8):
        super().__init__(rules, inputs, 27, width)

    def forward(self, x):
        outputs = super().forward(x)
        return outputs[:, :26], outputs[:, 26]


class Recurrent(nn.Module):
    """Its state is [2, width], and is learnt from the start."""

    def __init__(self, rules, inputs, width=8):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(inputs, width), nn.Linear(width, 27)
        self.start = nn.Parameter(torch.zeros(2, width))

    def initial_state(self, count):
        return self.start.expand(count, -1, -1)

    def forward(self, x, state):
        hidden, cell = self.cell(x, state.unbind(1))
        outputs = self.head(hidden)
        return outputs[:, :26], outputs[:, 26], torch.stack([hidden, cell], dim=1)


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space, width=8):
        super().__init__(space, width)
        self.layer = nn.Linear(space.shape[0], width)

    def forward(self, observations):
        return self.layer(observations).tanh()


class Faulty(nn.Module):
    def __init__(self, rules, inputs, fault, policy):
        super().__init__()
        self.layer, self.fault, self.policy = nn.Linear(inputs, 27 if policy else 2), fault, policy
        if fault == "constructor":
            raise ValueError("no such width")  # constructor

    def forward(self, x):  # forward
        outputs = self.layer(x)
        if self.fault == "exception":
            outputs = outputs @ x  # exception
        if self.fault == "nan":
            outputs = (outputs - 100).log()
        if self.fault == "shape":
            return (outputs[:, :26], outputs[:, 26:]) if self.policy else outputs[:, 0]
        return (outputs[:, :26], outputs[:, 26]) if self.policy else outputs
