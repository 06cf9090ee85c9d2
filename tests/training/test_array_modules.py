"""A learner without torch, as one in JAX or numpy is written."""

import warnings

import numpy as np
import pytest
from tiny_runs import resume, same_weights

import skyjo_agents
from skyjo_agents import evaluate, load, runs
from skyjo_env import Batch


class Weights:
    def __init__(self):
        self.preferences = np.zeros(26, np.float32)

    def state_dict(self):
        return {"preferences": self.preferences}

    def load_state_dict(self, arrays):
        assert type(arrays["preferences"]) is np.ndarray
        self.preferences = arrays["preferences"]


class Player:
    def __init__(self, weights):
        self.weights = weights

    def act(self, view):
        return max(view.legal_actions, key=lambda action: self.weights.preferences[action])


class Counter:
    """Prefers the actions that were legal most often."""

    def __init__(self, run):
        self.module = Weights()
        self.batch = Batch(run.rules, 4, run.seed, purpose="train")
        self.batch.reset()

    def iterate(self, spent):
        mask = self.batch.observe().action_mask
        self.module.preferences = self.module.preferences + mask.sum(0, dtype=np.float32)
        self.batch.step((mask * np.random.random(mask.shape)).argmax(1))
        return {"steps": 4, "total": self.module.preferences.sum()}

    def agent(self):
        return Player(self.module)

    def state_dict(self):
        return self.batch.state_dict()

    def load_state_dict(self, state):
        self.batch.load_state_dict(state)


SETTINGS = {"algo": Counter, "rules": "mini", "steps": 80, "report_seconds": 0, "eval_matches": 4}


def test_it_trains_resumes_exactly_and_is_evaluated(tmp_path):
    whole = skyjo_agents.train(SETTINGS, out=tmp_path / "whole", progress=False)
    broken = skyjo_agents.train(SETTINGS, lambda report: report.steps >= 40, out=tmp_path / "broken", progress=False)
    assert not same_weights(broken.out, whole.out) and same_weights(resume(broken.out, algo=Counter).out, whole.out)
    agent = load(whole.out, model=Counter)
    assert agent.weights.preferences.sum() == whole.metrics["total"] > 0
    assert evaluate(agent, "random", rules="mini", matches=2, luck=False, progress=False).results[0].matches == 2


class Stateless:
    __init__, iterate, agent = Counter.__init__, Counter.iterate, Counter.agent


def test_a_trainer_without_state_is_warned_of_only_if_it_trains_on(tmp_path):
    skyjo_agents.train(out=tmp_path, algo=Stateless, rules="mini", steps=8, eval_every=0, progress=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert resume(tmp_path, algo=Stateless).steps == 8
    with pytest.warns(UserWarning, match="only its module is restored"):
        assert resume(tmp_path, algo=Stateless, steps=12).steps == 12


def test_the_result_has_the_last_value_of_every_figure(tmp_path):
    result = skyjo_agents.train(SETTINGS, out=tmp_path, progress=False)
    log = runs.read_metrics(tmp_path)
    for name in "total", "eval/expert/win_rate":
        assert result.metrics[name] == [line[name] for line in log if name in line][-1]


def test_nested_weights_are_refused_with_the_contract(tmp_path, monkeypatch):
    monkeypatch.setattr(Weights, "state_dict", lambda self: {"layer": {"bias": self.preferences}})
    with pytest.raises(ValueError, match=r"flat dict from names to arrays.*'layer' is a dict"):
        skyjo_agents.train(SETTINGS, out=tmp_path, progress=False)
