"""A user's trainer gets all that ours get."""

import ast
import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny_runs import SMALL, TINY, build_trainer, resume, same_weights, train_tiny

import skyjo_agents
from skyjo_agents import evaluate, load, report, runs, tournament, train
from skyjo_agents.cli import main
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training import ppo
from skyjo_agents.web.server import open_lobby
from skyjo_env import Bot, Game, Rules
from table_client import Table
from users_models import Policy
from users_trainers import MyTD, Reinforce, TwoHeads

ONE_ROUND = {"max_rounds": 1, "max_turns": 12}
QUIET = {"steps": 48, "report_seconds": 0, "eval_every": 0, "progress": False, **ONE_ROUND}
NAME = "users_trainers:Reinforce"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    evaluations = {"eval_every": 24, "eval_matches": 2}
    return train(out=tmp_path_factory.mktemp("own"), algo=Reinforce, algo_args={"rate": 0.1}, **QUIET | evaluations)


def test_it_is_logged_evaluated_and_named(run):
    lines = runs.read_metrics(run.out)
    assert [line["steps"] for line in lines if "loss" in line] == [8, 16, 24, 32, 40, 48]
    assert [line["steps"] for line in lines if "eval/expert/win_rate" in line] == [24, 48]
    assert run.agent == f"{NAME}@{run.checkpoint}" and load(run.best, model=Reinforce)
    with pytest.raises(ValueError, match=f"may not choose code: name it as {NAME}@"):
        load(run.out)
    with pytest.raises(ValueError, match="is a trainer, not an agent"):
        load(NAME)


def test_it_resumes_exactly_once_it_is_named_again(run, tmp_path):
    train(out=tmp_path, algo=NAME, algo_args={"rate": 0.1}, callback=lambda report: report.steps >= 16, **QUIET)
    with pytest.raises(ValueError, match=f"name it again: --algo {NAME}"):
        resume(tmp_path)
    with pytest.raises(ValueError, match=r"algo_args\.rate is 0\.1 there, not 0\.2"):
        resume(tmp_path, algo=NAME, algo_args={"rate": 0.2})
    assert same_weights(resume(tmp_path, algo=NAME).out, run.out)


def test_it_plays_in_the_arena_a_report_and_the_browser(run, tmp_path):
    name, quick = f"{NAME}@{run.out}", {"progress": False, "workers": 1, "matches": 4}
    assert evaluate(name, "random", luck=False, **quick, **ONE_ROUND).agent == name
    assert f"{name}@48" in tournament(name, timed=False, **quick, **ONE_ROUND).agents
    assert [point.steps for point in report(name, against="greedy", **quick).finals[0].seeds] == [48]
    assert Game.from_json(Table(open_lobby([name], Rules(), tmp_path), [name] * 2, **ONE_ROUND).finish()).over


def test_a_trainer_that_has_changed_does_not_play_its_checkpoints(run, monkeypatch):
    logits = Reinforce.logits
    monkeypatch.setattr(Reinforce, "logits", lambda self, observation: -logits(self, observation))
    with pytest.raises(ValueError, match="answers otherwise"):
        load(run.agent)


def test_with_a_model_of_its_own_both_are_named(tmp_path):
    run = train(out=tmp_path, algo=Reinforce, model=Policy, **QUIET)
    assert run.agent.startswith(f"{NAME}+users_models:Policy@") and load(run.agent)
    with pytest.raises(ValueError, match=r"name it as \S+Reinforce\+users_models:Policy@[^@]+$"):
        load(f"{NAME}@{tmp_path}")


def test_no_file_chooses_its_code_or_its_opponents(tmp_path, capsys, monkeypatch):
    opponents = 'opponent = "outside_agents:Planner"', 'shares = {"outside_agents:Planner" = 1}'
    for text in f'algo = "{NAME}"', *(f"[algo_args]\n{line}" for line in opponents):
        (tmp_path / "run.toml").write_text(text)
        with pytest.raises(SystemExit):
            main(["train", "--out", f"{tmp_path}/no", "--config", f"{tmp_path}/run.toml"])
        assert "names Python code" in capsys.readouterr().err
    run = train(out=tmp_path / "run", algo=NAME, algo_args={"opponent": "outside_agents:Planner"}, **QUIET)
    with pytest.raises(ValueError, match=r"name it again: --algo-args\.opponent outside_agents:Planner"):
        resume(run.out, algo=NAME)
    monkeypatch.setattr("outside_agents.Planner", None)
    assert load(run.agent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"iterate": lambda self, spent: {"loss": 1}}, '"steps" of at least 1'),
        ({"iterate": lambda self, spent: {"steps": 1, "loss": float("nan")}}, "diverged"),
        ({"agent": lambda self: None}, r"agent\(\) returns' is not an agent"),
        ({"state_dict": lambda self: {"optimizer": self.optimizer}}, "cannot hold a AdamW"),
        ({"__init__": lambda self, run: None}, "self.module"),
        ({"__init__": lambda self, run, needed: None}, "missing a required argument: 'needed'"),
        ({"__init__": lambda self, run: run.build_model(3)}, "give it as --model"),
    ],
)
def test_one_that_breaks_the_contract_is_told_how(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        train(out=tmp_path, algo=type("Broken", (Reinforce,), change), **QUIET)


def test_a_class_among_its_keywords_is_refused_rather_than_turned_into_a_name(tmp_path):
    with pytest.raises(ValueError, match=r"numbers, text, lists or tables.*Tanh"):
        train(out=tmp_path, algo=Reinforce, algo_args={"rate": torch.nn.Tanh}, **QUIET)


class Tabular:
    """Learns through numpy's view of a buffer, and has no episode to report on at first."""

    def __init__(self, run):
        self.module = torch.nn.Module()
        self.module.register_buffer("visits", torch.zeros(1))
        self.visits = self.module.visits.numpy()

    def iterate(self, spent):
        self.visits += 1
        return {"steps": 16, "mean_return": 1.0 if spent else np.nan}

    def agent(self):
        return Bot("greedy")


def test_saves_leave_its_buffers_in_place_and_a_mean_of_nothing_is_no_divergence(tmp_path):
    train(out=tmp_path, algo=Tabular, **QUIET)
    assert read_checkpoint(tmp_path).tensors["visits"] == 3
    assert [line.get("mean_return") for line in runs.read_metrics(tmp_path)] == [None, 1, 1]


@pytest.mark.parametrize(("given", "rate"), [({}, 1e-4), ({"learning_rate": 0.02}, 0.02)])
def test_a_subclass_may_give_a_setting_a_default_of_its_own(given, rate):
    class Careful(skyjo_agents.PPO):
        def __init__(self, run, learning_rate=1e-4, **settings):
            super().__init__(run, learning_rate=learning_rate, **settings)

    assert build_trainer(algo=Careful, ppo=TINY | given).settings.learning_rate == rate


def test_ppo_copied_out_of_the_package_trains_to_the_same_weights(tmp_path, monkeypatch):
    shutil.copy(ppo.__file__, tmp_path / "my_ppo.py")
    monkeypatch.syspath_prepend(tmp_path)
    copied = train_tiny(tmp_path / "copy", algo="my_ppo:PPO")
    assert same_weights(copied.out, train_tiny(tmp_path / "ours").out) and load(f"my_ppo:PPO@{copied.out}")


def test_ppo_imports_only_documented_names():
    manual = "".join(page.read_text(encoding="utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    imports = [node for node in ast.parse(Path(ppo.__file__).read_text()).body if isinstance(node, ast.ImportFrom)]
    ours = [(node.module, alias.name) for node in imports for alias in node.names if node.module.startswith("skyjo")]
    assert ours and all(hasattr(importlib.import_module(module), name) for module, name in ours)
    assert [pair for pair in ours if not all(part in manual for part in pair)] == []


def test_td_is_subclassed_for_its_loss_outputs_optimiser_and_schedule(tmp_path):
    run = train(out=tmp_path, algo=MyTD, model=TwoHeads, td=SMALL["td"], **QUIET | {"steps": 600})
    first, *_, last = runs.read_metrics(tmp_path)
    assert last["learning_rate"] == 0.0123 and last["error"] != first["error"]
    assert run.agent.startswith("users_trainers:TwoHeads@") and load(run.agent)
    trainer = build_trainer(algo=MyTD, model=TwoHeads, td=SMALL["td"])
    trainer.iterate(0)
    assert trainer.optimizer.param_groups[0]["betas"] == (0.5, 0.6)


def test_ppo_starts_from_a_run_with_its_shape_or_from_a_module(tmp_path):
    start = train_tiny(tmp_path / "start", 1, ppo={"network": "mlp"})
    train_tiny(tmp_path / "next", 2, lambda _: True, ppo={"init": start.out, "network": None, "width": None})
    assert same_weights(runs.checkpoints(tmp_path / "next")[0], start.out)
    given = build_trainer(algo="ppo", ppo=SMALL["ppo"] | {"init": read_checkpoint(start.out)})
    np.testing.assert_equal(given.checkpoint().tensors, read_checkpoint(start.out).tensors)
    with pytest.raises(ValueError, match="kind 'value': clone its moves"):
        build_trainer(algo="ppo", ppo=TINY | {"init": "champion"})
    shutil.rmtree(start.out)
    assert resume(tmp_path / "next").finished
    clone = Policy(Rules(), 196, width=8)
    train(out=tmp_path / "cloned", algo="ppo", model=Policy, ppo=SMALL["ppo"] | {"init": clone}, **QUIET)
    assert np.array_equal(
        read_checkpoint(runs.checkpoints(tmp_path / "cloned")[0]).tensors["head.bias"], clone.head.bias.data
    )


def test_a_privileged_critic_sees_the_hidden_cards_and_resumes_but_is_never_saved_to_play(tmp_path):
    trainer = build_trainer(algo="ppo", ppo=TINY | {"critic": "privileged"})
    trainer.iterate(0)
    moves = {name: array[0] for name, array in trainer.play()[0].items()}
    (policy, value, _), (blind_policy, blind_value, _) = (
        trainer.forward(moves | {"privileged": moves["privileged"] * sees}, None)[0] for sees in (1, 0)
    )
    assert torch.equal(policy, blind_policy) and not torch.equal(value, blind_value)
    whole = train_tiny(tmp_path / "whole", ppo={"critic": "privileged"})
    train_tiny(tmp_path / "broken", 4, lambda _: True, ppo={"critic": "privileged"})
    assert same_weights(resume(tmp_path / "broken").out, whole.out)
    assert read_checkpoint(whole.out).tensors.keys() == skyjo_agents.SymmetricNetwork(Rules(), 196).state_dict().keys()


def test_a_bug_in_the_first_iteration_leaves_the_folder_free_for_the_next_try(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(out=tmp_path, algo=type("Buggy", (Reinforce,), {"iterate": lambda self, spent: 1 / 0}), **QUIET)
    assert train(out=tmp_path, algo=Reinforce, **QUIET).finished
    with pytest.raises(ValueError, match="already holds a run"):
        train(out=tmp_path, algo=Reinforce, **QUIET)
