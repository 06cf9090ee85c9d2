"""Each example learns: after a short training it beats `random`, against which an untrained policy is about even."""

import importlib
from pathlib import Path

import pytest
import torch
from tiny_runs import resume, same_weights

from skyjo_agents import evaluate, load, runs, train
from skyjo_agents.loading import read_checkpoint
from skyjo_env import Bot, Game, Rules

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = {"games": 128, "minibatches": 16}
QUIET = {"workers": 1, "eval_every": 0, "progress": False}


@pytest.fixture(autouse=True)
def in_the_examples_folder(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def beats_random(agent):
    (result,) = evaluate(agent, "random", matches=40, seed=1, luck=False, workers=1, progress=False).results
    return result.win_rate_ci.low > 0.8


@pytest.mark.parametrize(
    ("name", "model", "settings"),
    [
        ("value_mlp", "ValueMLP", {"steps": 12_000}),
        ("transformer", "CardTransformer", {"steps": 32_000, "ppo": QUICK}),
        ("gru", "GRUPolicy", {"steps": 32_000, "ppo": QUICK | {"minibatches": 8, "sequence": 4}}),
    ],
)
def test_a_model_learns_and_is_evaluated(tmp_path, name, model, settings):
    assert importlib.import_module(name).main(tmp_path, matches=2, **QUIET, **settings).matches == 2
    assert beats_random(f"{name}:{model}@{tmp_path}")


def test_the_masked_dqn_learns(tmp_path):
    assert beats_random(train(out=tmp_path, algo="masked_dqn:DQN", steps=32_000, **QUIET).agent)


def test_the_masked_dqn_resumes_exactly(tmp_path):
    settings = {"algo": "masked_dqn:DQN", "algo_args": {"memory": 2000}, "steps": 16_000, "report_seconds": 0}
    train(settings, out=tmp_path / "whole", **QUIET)
    assert not train(settings, lambda _: True, out=tmp_path / "broken", **QUIET).finished
    assert same_weights(resume(tmp_path / "broken", algo="masked_dqn:DQN").out, tmp_path / "whole")


def test_expert_iteration_learns_and_its_search_improves_on_its_policy(tmp_path):
    train(out=tmp_path, algo="expert_iteration:ExpertIteration", rules="mini", steps=20_000, **QUIET)
    agents = [f"expert_iteration:{name}@{tmp_path}" for name in ("ExpertIteration", "searching")]
    found = evaluate(agents, "perfect", rules="mini", matches=100, workers=1, progress=False)
    policy, search = (each.results[0].wins for each in found)
    assert 0.2 < policy.interval.low < policy.interval.high < search.interval.low


@pytest.mark.filterwarnings("ignore:.*was trained")
def test_the_winner_head_learns_to_predict_the_winner(tmp_path):
    settings = {"algo": "winner_head:WinnerPPO", "ppo": {"width": 32}, "steps": 60_000, "target_score": 50}
    run = train(settings, out=tmp_path, **QUIET)
    assert run.agent.startswith("winner_head:WinnerPPO@") and beats_random(run.agent)
    module = load(run.agent).module
    right = []
    for seed in range(100):
        game, bot = Game(Rules(target_score=50), seed), Bot("greedy")
        while game.player is not None:
            view = game.view(game.player)
            game.step(bot.act(view))
        predicted = module(torch.tensor(view.observation())[None])[2].argmax().item()  # counted from the mover
        right.append((view.player + predicted) % 2 in game.winners)
    assert sum(right) >= 75  # of the matches' last positions, where guessing gets 50 ± 10
    assert len((EXAMPLES / "winner_head.py").read_text().splitlines()) < 40


def test_the_privileged_critic_trains_a_policy_that_plays_without_it(tmp_path):
    train(out=tmp_path, algo="privileged_critic:PrivilegedPPO", ppo=QUICK | {"width": 32}, steps=60_000, **QUIET)
    assert read_checkpoint(tmp_path).kind == "table" and beats_random(load(tmp_path))


def test_a_clone_of_expert_is_a_start_for_ppo(tmp_path):
    clone = train(out=tmp_path / "clone", algo="cloning:Cloning", steps=15_000, **QUIET)
    train(out=tmp_path / "tuned", algo="ppo", ppo=QUICK | {"init": clone.agent}, steps=1, **QUIET)
    assert beats_random(clone.agent) and same_weights(runs.checkpoints(tmp_path / "tuned")[0], clone.out)
