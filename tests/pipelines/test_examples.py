"""The examples that need an outside trainer are run by `make test-integrations`."""

import runpy
from pathlib import Path

import pytest

from skyjo_agents.loading import read_checkpoint
from skyjo_env import FLIP, HIDDEN, Bot, Phase, Position, Rules

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_aec_loop_plays_a_match_whose_returns_cancel(capsys):
    returns = example("aec_loop")["main"]()
    assert len(returns) == 4 and any(returns.values())
    assert sum(returns.values()) == pytest.approx(0, abs=1e-5)
    assert "the match is over" in capsys.readouterr().out


def test_the_custom_agent_lies_between_random_and_greedy():
    against_random, against_greedy = example("custom_agent")["main"](matches=40).results
    assert against_random.win_rate > 0.9 > against_greedy.win_rate


def test_the_search_agent_does_not_finish_into_a_doubling_as_greedy_does():
    high, low = [HIDDEN, 4, 5, 3, 4, 5, 3, 4, 5, 3, 4, 5], [HIDDEN, 0, 1, 0, 1, 0, -1, 0, 1, 2, 0, 1]
    view = Position([high, low], [0, 0], discard=11, held=6, phase=Phase.HOLDING_DRAWN).view(Rules())
    search = example("search_agent")
    assert Bot("greedy").act(view) == FLIP
    assert view.after(search["Rollouts"]().act(view), 7).finisher is None
    assert search["main"](matches=1).matches == 1


def test_maskable_ppo_trains_in_a_league_and_saves_a_checkpoint(tmp_path):
    evaluation = example("maskable_ppo")["main"](steps=32_768, out=tmp_path / "model.safetensors", matches=100)
    assert evaluation.results[0].margin_ci[0] > 0
    assert read_checkpoint(tmp_path / "model.safetensors").steps == 32_768


@pytest.mark.parametrize("name", ["sb3_ppo", "sb3_dqn"])
def test_sb3s_own_algorithms_train_without_masks_and_save_a_checkpoint_that_plays(name, tmp_path):
    evaluation = example(name)["main"](steps=16_384, out=tmp_path / "model.safetensors", matches=2)
    assert [(result.opponent, result.matches) for result in evaluation.results] == [("greedy", 2), ("expert", 2)]
    assert read_checkpoint(tmp_path / "model.safetensors").steps == 16_384
