"""Files written by earlier releases, which every later one must open and play the same. Never regenerate them."""

import shutil
from pathlib import Path

import pytest
from tiny_runs import ITERATION, resume

from skyjo_agents import load, runs
from skyjo_env import Game

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", ["ppo-symmetric", "ppo-mlp", "sb3", "value-match", "value-round", "value-endings"])
def test_a_stored_agent_repeats_its_recorded_round(name):
    player, played = load(FIXTURES / f"{name}.safetensors"), Game.from_json((FIXTURES / f"{name}.json").read_text())
    assert [player.act(game.view(game.player)) for game, _ in played.replay()] == played.actions
    assert len(set(played.actions)) > 10


def test_a_stored_td_run_resumes(tmp_path):
    run = shutil.copytree(FIXTURES / "td-run", tmp_path / "run")
    stored, result = max(runs.checkpoints(run)), resume(run)
    assert result.finished and result.steps > stored > 0


def test_a_stored_ppo_run_resumes(tmp_path):
    run = shutil.copytree(FIXTURES / "ppo-run", tmp_path / "run")
    result = resume(run)
    assert (result.steps, result.finished) == (4 * ITERATION, True)
    assert [report["steps"] // ITERATION for report in runs.read_metrics(run)] == [1, 2, 3, 4]
