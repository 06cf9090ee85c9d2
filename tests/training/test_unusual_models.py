"""A model is trained rightly, or refused by name: whatever its tensors' layout, and wherever it keeps them."""

import functools
import runpy
import sys

import numpy as np
import pytest
import torch
from tiny_runs import resume, same_weights, train_small
from torch import nn

from skyjo_agents import load
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.models import ModelError
from users_models import Extractor, Quirky, Recurrent


class Unusual(nn.Module):
    def __init__(self, rules, inputs, habit, policy):
        super().__init__()
        self.habit, self.policy, outputs = habit, policy, 27 if policy else 2
        weight = 0.1 * torch.randn(inputs, 4).T
        self.weight = nn.Parameter(weight if habit == "transposed" else weight.contiguous())
        self.head = nn.LazyLinear(outputs) if habit == "lazy" else nn.Linear(4, outputs)
        self.register_buffer("offset", torch.ones(1).expand(4) if habit == "expanded" else torch.ones(4))
        self.register_buffer("noise", torch.randn(4) * (habit == "unsaved"), persistent=False)
        self.register_buffer("cache", None)
        if habit == "weight norm":
            with pytest.warns(FutureWarning):
                nn.utils.weight_norm(self.head)

    def train(self, mode=True):
        super().train(mode)

    def forward(self, x):
        if self.habit == "late buffer":
            self.cache = torch.ones(1)
        outputs = self.head(x @ self.weight.T + self.offset + self.noise)
        return (outputs[:, :26], outputs[:, 26]) if self.policy else outputs


def train_unusual(out, algo, habit, **named):
    own = {"optimizer": "adam"} | ({"games": 32, "minibatches": 1} if algo == "ppo" else {})
    arguments = {"habit": habit, "policy": algo == "ppo"}
    return train_small(
        out, algo, Unusual, own, model_args=arguments, **{"steps": 600 if algo == "td" else 3000} | named
    )


@pytest.mark.parametrize("algo", ["ppo", "td"])
def test_a_transposed_parameter_learns_and_resumes_as_a_plain_one(tmp_path, algo):
    train_unusual(tmp_path / "plain", algo, "none")
    assert not train_unusual(tmp_path / "transposed", algo, "transposed", callback=lambda _: True).finished
    assert same_weights(resume(tmp_path / "transposed", model=Unusual).out, tmp_path / "plain")


@pytest.mark.parametrize("algo", ["ppo", "td"])
@pytest.mark.parametrize("habit", ["lazy", "expanded", "weight norm"])
def test_it_trains_on_two_threads_and_loads(tmp_path, algo, habit):
    assert load(train_unusual(tmp_path, algo, habit, workers=2).checkpoint, model=Unusual)


@pytest.mark.parametrize("algo", ["ppo", "td"])
@pytest.mark.parametrize(("habit", "message"), [("unsaved", "state_dict"), ("late buffer", "cache")])
def test_one_that_a_checkpoint_could_not_bring_back_is_refused(tmp_path, algo, habit, message):
    with pytest.raises(ValueError, match=f"(?s)Unusual.*{message}"):
        train_unusual(tmp_path, algo, habit)


class Narrow(Extractor):
    def forward(self, observations):
        return super().forward(observations)[:, 1:]


def test_an_extractors_fault_is_its_own(tmp_path):
    with pytest.raises(ModelError, match=r"Narrow at .*test_unusual_models\.py:\d+ returned \[\d+, 7\]"):
        train_small(tmp_path, "sb3", Narrow)


def test_a_state_of_two_tensors_is_refused_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(Recurrent, "initial_state", lambda _, count: (torch.zeros(count, 1),) * 2)
    with pytest.raises(ModelError, match="Recurrent must return one tensor: stack"):
        train_small(tmp_path, "ppo", Recurrent)


def make(rules, inputs):
    return Quirky(rules, inputs)


def test_a_factorys_run_loads_by_its_name_and_a_partial_is_refused(tmp_path):
    run = train_small(tmp_path / "made", "td", make)
    assert load(run.agent).network.digest == load(run.out, model=make).network.digest
    with pytest.raises(ValueError, match="model_args"):
        train_small(tmp_path / "partial", "td", functools.partial(Quirky, width=3))


def test_a_continued_model_keeps_its_shape(tmp_path):
    start = train_small(tmp_path / "start", "td", Quirky, model_args={"width": 3})
    with pytest.raises(ValueError, match="model_args"):
        train_small(tmp_path / "wider", "td", Quirky, {"init": start.agent}, model_args={"width": 4})
    with pytest.raises(ValueError, match=r"td\.inputs"):
        train_small(tmp_path / "other", "td", Quirky, {"init": start.agent, "inputs": "match"})
    tensors = read_checkpoint(train_small(tmp_path / "same", "td", Quirky, {"init": start.agent}).out).tensors
    assert np.shape(tensors["head.weight"]) == (2, 3)


SCRIPT = """
import torch, skyjo_agents

class Net(torch.nn.Linear):
    @torch.no_grad()
    def __init__(self, rules, inputs):
        super().__init__(inputs, 2)

    def forward(self, x):
        return super().forward(x)

print("began")
run = skyjo_agents.train(out="run", model=Net, steps=1, eval_every=0, td={"games": 2}, progress=False)
skyjo_agents.load(run.agent)
"""


def test_a_script_loads_its_own_model_without_running_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "job.py").write_text(SCRIPT)
    assert runpy.run_path("job.py", run_name="__main__")["run"].agent.startswith("job:Net@")
    assert capsys.readouterr().out == "began\n"
