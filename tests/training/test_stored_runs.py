"""Files written by earlier releases, which every later one must open and play the same. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tiny_runs import ITERATION, resume, seeds_in_this_process

from skyjo_agents import load, report, runs
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.folder import read_experiment, read_settings
from skyjo_env import Game

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    "name", ["table", "ppo-symmetric", "ppo-mlp", "sb3", "value-match", "value-round", "value-endings"]
)
def test_a_stored_agent_repeats_its_recorded_round(name):
    player, played = load(FIXTURES / f"{name}.safetensors"), Game.from_json((FIXTURES / f"{name}.json").read_text())
    assert [player.act(game.view(game.player)) for game, _ in played.replay()] == played.actions
    assert len(set(played.actions)) > 10


@pytest.mark.parametrize("run", sorted(FIXTURES.glob("*-run*")), ids=lambda path: path.name)
def test_a_stored_run_resumes_from_its_weights_and_keeps_its_last_checkpoint(tmp_path, run):
    run, stored = shutil.copytree(run, tmp_path / "run"), read_checkpoint(run)
    result = resume(
        run, model=stored.architecture.get("model"), algo=stored.architecture.get("trainer", read_settings(run).algo)
    )
    assert result.finished and result.steps > stored.steps > 0
    # Resuming writes that checkpoint again, from the state.
    np.testing.assert_equal(read_checkpoint(runs.checkpoints(run)[stored.steps]).tensors, stored.tensors)


@pytest.mark.parametrize("run", sorted(FIXTURES.glob("*-model-run*")), ids=lambda path: path.name)
def test_a_stored_model_plays_with_or_without_stored_answers(run):
    stored = read_checkpoint(run)
    assert bool(stored.probe) == run.name.endswith("v5")
    assert load(stored.address(run)).act(Game(seed=0).view(0)) in range(12, 24)


@pytest.mark.parametrize("name", ["ppo-run-v2", "ppo-model-run-v5"])
def test_a_stored_ppo_run_keeps_the_defaults_of_its_release(tmp_path, name):
    run = shutil.copytree(FIXTURES / name, tmp_path / "run")
    stored = json.loads((run / "settings.json").read_text())["settings"]
    own = stored.get("algo_args") or stored["ppo"]
    resume(run, model=stored.get("model"))
    after = read_settings(run)
    kept = own.keys() - ({"network", "width"} if after.model else set())
    assert {name: after.stored()["algo_args"][name] for name in kept if name != "opponent_weights"} == {
        name: own[name] for name in kept if name != "opponent_weights"
    }
    assert (after.observation, after.algo_args["move_cost"]) == ("full", 0.005)


def test_a_stored_ppo_run_resumes(tmp_path):
    run = shutil.copytree(FIXTURES / "ppo-run", tmp_path / "run")
    result = resume(run)
    assert (result.steps, result.finished) == (4 * ITERATION, True)
    assert [report["steps"] // ITERATION for report in runs.read_metrics(run) if "loss" in report] == [1, 2, 3, 4]


@seeds_in_this_process()
def test_a_stored_experiment_resumes_and_is_reported(tmp_path):
    experiment = resume(shutil.copytree(FIXTURES / "experiment-v1", tmp_path / "experiment"))
    assert experiment.finished and experiment.runs[1].steps == 4 * ITERATION
    summary = report(experiment.out, matches=4, progress=False)
    assert [point.steps // ITERATION for point in summary.curves] == [1, 2, 3, 4]


@seeds_in_this_process()
def test_a_stored_sb3_experiment_goes_on_with_its_own_network_in_new_seeds_too(tmp_path):
    experiment = shutil.copytree(FIXTURES / "experiment-sb3-v1", tmp_path / "experiment")
    experiment = resume(experiment, seeds=[1, 2], workers=2, eval_every=0)
    assert experiment.finished and [read_checkpoint(run.out).kind for run in experiment.runs.values()] == ["sb3"] * 2


@pytest.mark.parametrize("name", ["experiment-v2", "experiment-v3"])
def test_a_stored_experiment_has_the_settings_of_its_seeds_which_resume(tmp_path, name):
    experiment, seed = read_experiment(FIXTURES / name), read_settings(FIXTURES / name / "seed-1")
    assert (experiment.seeds, experiment.algo, experiment.algo_args) == ((1,), "sb3", seed.algo_args)
    resumed = resume(shutil.copytree(seed.out, tmp_path / "run"), eval_every=0)
    assert resumed.finished and read_checkpoint(resumed.out).kind == "ppo"


@seeds_in_this_process()
def test_a_stored_sarsa_experiment_resumes(tmp_path):
    experiment = resume(shutil.copytree(FIXTURES / "experiment-v4", tmp_path / "experiment"))
    assert experiment.finished and read_checkpoint(experiment.runs[1].out).kind == "table"
