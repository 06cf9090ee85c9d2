"""Every trainer can train against any agent, which plays as in a plain loop and stays the same all through a run."""

import dataclasses
import functools
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny_runs import TINY, resume, same_weights

from outside_agents import NoteTaker, Recurrent, worst
from skyjo_agents import runs, train
from skyjo_agents.training.folder import read_settings
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_env import Pool

SMALL = {
    "td": {"games": 4, "minibatch": 64, "column_width": 4, "head": [16]},
    "ppo": TINY | {"games": 4},
    "sb3": {"games": 4, "horizon": 32, "minibatches": 2, "width": 8},
}
STEPS = 500


def train_against(out, algo, opponent, callback=None):
    settings = {
        "steps": STEPS,
        "workers": 2,
        "report_seconds": 0,
        "eval_every": 0,
        algo: SMALL[algo] | {"opponent": opponent},
    }
    return train(settings, callback, out=out, algo=algo, progress=False)


def halfway(report):
    return report.steps > STEPS / 2


@pytest.fixture(scope="module")
def against_expert(tmp_path_factory):
    return functools.cache(lambda algo: train_against(tmp_path_factory.mktemp(algo), algo, "expert").out)


@pytest.mark.parametrize("algo", SMALL)
@pytest.mark.parametrize("kind", [NoteTaker, Recurrent])
def test_an_opponent_keeps_its_memory_even_over_a_stop(tmp_path, against_expert, algo, kind):
    assert not train_against(tmp_path / "mine", algo, kind(), halfway).finished
    with pytest.raises(ValueError, match=f"{kind.__name__}.*name it again"):
        resume(tmp_path / "mine")
    resume(tmp_path / "mine", **{algo: {"opponent": kind()}})
    assert same_weights(tmp_path / "mine", against_expert(algo))


@pytest.mark.parametrize("algo", ["ppo", "sb3"])
def test_a_pool_is_drawn_from_by_its_weights(tmp_path, algo):
    train_against(tmp_path / "pool", algo, Pool(["random", "guide"], [0, 2]))
    train_against(tmp_path / "one", algo, "guide")
    train_against(tmp_path / "both", algo, ["random", "guide"])
    assert read_settings(tmp_path / "pool").algo_args["opponent_weights"] == [0, 1]
    assert same_weights(tmp_path / "pool", tmp_path / "one") and not same_weights(tmp_path / "both", tmp_path / "one")


def test_ppo_learns_to_beat_its_opponent(tmp_path):
    ppo = {"games": 128, "minibatches": 16, "width": 32, "opponent": "random"}
    train(out=tmp_path, algo="ppo", steps=50_000, ppo=ppo, eval_every=49_000, eval_against="random", progress=False)
    assert max(report.get("eval/random/win_rate", 0) for report in runs.read_metrics(tmp_path)) > 0.9


@pytest.mark.parametrize("algo", ["td", "ppo"])
def test_a_checkpoint_that_has_changed_is_refused(tmp_path, algo):
    checkpoint, path = champion_checkpoint(2), tmp_path / "opponent.safetensors"
    checkpoint.save(path)
    train_against(tmp_path / "run", algo, path, halfway)
    dataclasses.replace(checkpoint, tensors={name: each / 2 for name, each in checkpoint.tensors.items()}).save(path)
    with pytest.raises(ValueError, match=r"opponent\.safetensors has changed"):
        resume(tmp_path / "run")
    checkpoint.save(path)
    assert resume(tmp_path / "run").finished


@pytest.mark.parametrize("setting", ['np.load("level.npy")', 'int(np.load("level.npy"))'])
def test_a_users_agent_that_has_changed_is_refused(tmp_path, monkeypatch, setting):
    def write(level):
        np.save("level.npy", level)
        sys.modules.pop("changing", None)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("changing.py").write_text(
        f"import numpy as np\nfrom skyjo_env import Bot\nLEVEL = {setting}\n"
        "class Mine:\n    def act(self, view):\n        return Bot(['greedy', 'expert'][LEVEL]).act(view)\n"
    )
    write(0)
    train_against("run", "td", "changing:Mine", halfway)
    write(1)
    with pytest.raises(ValueError, match="changing:Mine has changed"):
        resume("run", td={"opponent": "changing:Mine"})
    write(0)
    assert resume("run", td={"opponent": "changing:Mine"}).finished
    del sys.modules["changing"]


def test_an_opponent_that_draws_its_own_moves_is_known_by_its_version(tmp_path):
    class Exploring:
        def __init__(self, share):
            self.share, self.version, self.generator = share, share, random.SystemRandom()

        def act(self, view):
            return self.generator.choice(view.legal_actions) if self.generator.random() < self.share else worst(view)

    train_against(tmp_path, "ppo", Exploring(0.5), halfway)
    with pytest.raises(ValueError, match="Exploring has changed"):
        resume(tmp_path, ppo={"opponent": Exploring(1.0)})
    assert resume(tmp_path, ppo={"opponent": Exploring(0.5)}).finished


def test_an_edit_elsewhere_in_an_opponents_file_is_no_change(tmp_path, monkeypatch):
    def write(rest, seldom=99):
        sys.modules.pop("job", None)
        Path("job.py").write_text(
            f"{rest}\nclass Mine:\n  def act(self, view):\n    return view.legal_actions[view.round // {seldom}]\n"
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("STEPS = 200")
    train_against("run", "ppo", "job:Mine", halfway)
    write("STEPS = 200", seldom=-99)
    with pytest.raises(ValueError, match="has changed"):
        resume("run", ppo={"opponent": "job:Mine"})
    write("\nSTEPS = 400")
    assert resume("run", ppo={"opponent": "job:Mine"}).finished
    del sys.modules["job"]


def test_evaluations_do_not_disturb_the_opponent_that_it_trains_against(tmp_path, against_expert):
    class Forgetting(Recurrent):
        def reset(self, seed):
            self.states = {}

    agent, settings = Forgetting(), {"algo": "ppo", "steps": STEPS, "workers": 2}
    evaluations = {"eval_every": 128, "eval_matches": 2, "eval_against": agent}
    train(settings, out=tmp_path / "mine", ppo=SMALL["ppo"] | {"opponent": agent}, progress=False, **evaluations)
    assert same_weights(against_expert("ppo"), tmp_path / "mine")
