"""The benchmark at a scale of milliseconds, and trainers for it."""

import contextlib
import dataclasses
from unittest import mock

import torch
from tiny_runs import seeds_in_this_process
from torch import nn

from skyjo_agents import TorchAgent
from skyjo_agents.benchmarking.tasks import BUDGETS, TASKS
from skyjo_env import Batch

QUIET = {"progress": False, "workers": 1}


@contextlib.contextmanager
def tiny_benchmark(actions=96):
    """Every budget has so many actions, and every match one short round."""
    tasks = {
        name: dataclasses.replace(
            task,
            rules=dataclasses.replace(task.rules, max_rounds=1, max_turns=2),
            opponents=tuple(dataclasses.replace(each, matches=6) for each in task.opponents),
            curve_matches=2,
        )
        for name, task in TASKS.items()
    }
    budgets = dict.fromkeys(BUDGETS, actions)
    with mock.patch.dict(TASKS, tasks), mock.patch.dict(BUDGETS, budgets), seeds_in_this_process():
        yield


class Reads(nn.Linear):
    def forward(self, tokens):
        outputs = super().forward(tokens.float())
        return outputs[:, :26], outputs[:, 26]


class OnTokens:
    """Learns nothing in one iteration that takes the whole budget. Its agent plays on tokens, whatever it is told."""

    looks_ahead = False

    def __init__(self, run, scale=0.5, actions=96):
        self.rules = run.rules
        self.actions = actions
        self.module = Reads(Batch(run.rules, 1, observation="tokens").reset().observation.shape[1], 27)
        with torch.no_grad():
            self.module.weight *= scale

    def iterate(self, spent):
        return {"steps": 1, "actions": self.actions}

    def agent(self):
        return TorchAgent(self.module, self.rules, "tokens")

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass
