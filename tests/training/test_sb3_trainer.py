import numpy as np
import pytest
import torch
from tiny_runs import build_trainer

import skyjo_agents
from skyjo_agents import runs
from skyjo_agents.checkpoint import BadWeights
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.sb3 import UPDATES_A_SELF
from skyjo_agents.training.state import pack, unpack
from skyjo_env import Batch, Game, Rules, Views
from skyjo_env.agent import name_of

TINY = {"games": 8, "horizon": 32, "minibatches": 2, "width": 8, "opponent": "random"}


def train(out, steps=2048, sb3=TINY, **settings):
    return skyjo_agents.train(
        out=out, algo="sb3", steps=steps, workers=1, sb3=sb3, eval_every=0, progress=False, **settings
    )


def trainer(**sb3):
    return build_trainer(algo="sb3", sb3=TINY | sb3)


def test_a_short_run_learns_and_logs(tmp_path):
    quick = {"games": 128, "horizon": 32, "minibatches": 8, "width": 32, "learning_rate": 0.005, "opponent": "greedy"}
    train(tmp_path, 70_000, quick, report_seconds=0)
    first, *_, last = runs.read_metrics(tmp_path)
    assert last["round_score"] < first["round_score"] - 8
    assert {"loss", "entropy", "approx_kl", "explained_variance", "win_rate", "turns_per_round"} <= last.keys()
    assert last["learning_rate"] < first["learning_rate"] / 10
    result = skyjo_agents.evaluate(tmp_path, "random", matches=200, workers=1, luck=False, progress=False).results[0]
    assert result.win_rate > 0.9


@pytest.mark.parametrize("sb3", [TINY, TINY | {"opponent": None}, TINY | {"opponent": None, "network": "table"}])
def test_a_stopped_and_resumed_run_ends_as_an_unbroken_one_and_leaves_the_global_generator_alone(tmp_path, sb3):
    before = np.random.get_state()[1].copy()
    train(tmp_path / "whole", sb3=sb3)
    assert np.array_equal(np.random.get_state()[1], before)
    np.random.seed(1)
    stopped = train(tmp_path / "broken", sb3=sb3, report_seconds=0, callback=lambda report: report.steps >= 768)
    assert not stopped.finished
    train(tmp_path / "broken", sb3=sb3, resume=True)
    np.testing.assert_equal(read_checkpoint(tmp_path / "broken").tensors, read_checkpoint(tmp_path / "whole").tensors)


def test_training_matches_are_not_those_that_the_same_seed_deals_elsewhere():
    made = trainer()
    keys = made.env.games.runner.matches.games["secret"]["key"]
    seed = int(np.random.default_rng([0, 0]).integers(2**62))  # rank 0's, from the run's seed 0
    for purpose in "train", "play":
        batch = Batch(size=8, seed=seed, purpose=purpose)
        batch.reset()
        assert np.array_equal(batch.games["secret"]["key"], keys) == (purpose == "train")


def test_a_state_from_before_a_change_to_the_engine_resumes_on_new_matches():
    saved, resumed = trainer(), trainer()
    saved.iterate(0)
    state = unpack(pack(saved.state_dict()), "cpu")
    resumed.load_state_dict(state | {"games": state["games"] | {"layout": "another"}})
    assert np.array_equal(resumed.env.games.matches, saved.env.games.matches + 8)
    assert resumed.iterate(0.5)["steps"] == 256


def test_every_gradient_step_is_averaged_over_the_team_after_a_resume_too(monkeypatch):
    made, calls = trainer(epochs=3), []
    monkeypatch.setattr(
        ProcessGroup, "average_gradients", lambda _, weights: calls.append(next(weights).grad is not None)
    )
    made.load_state_dict(unpack(pack(made.state_dict()), "cpu"))
    made.iterate(0)
    assert calls == [True] * 6


def test_weights_that_diverge_are_reported_as_such():
    made = trainer()
    with torch.no_grad():
        next(made.module.parameters())[0] = torch.nan
    with pytest.raises(BadWeights, match="NaN"):
        made.iterate(0)


@pytest.mark.parametrize(
    ("sb3", "network"), [({}, "symmetric"), ({"network": "mlp"}, None), ({"policy_kwargs": {"net_arch": [4]}}, None)]
)
def test_the_network_is_symmetric_unless_an_mlp_is_asked_for_or_described(sb3, network):
    assert trainer(**sb3).checkpoint().architecture.get("network") == network


def test_the_table_network_gets_tokens_and_rows_and_the_optimiser_that_was_asked_for(tmp_path):
    made = build_trainer(algo="sb3", rules=Rules(clear_rows=True), sb3=TINY | {"network": "table", "optimizer": "adam"})
    assert made.checkpoint().architecture == {
        "network": "table",
        "width": 8,
        "observation": "tokens",
        "clear_rows": True,
    }
    assert type(made.module.optimizer) is torch.optim.Adam
    with pytest.raises(ValueError, match="reads tokens"):
        train(tmp_path, sb3=TINY | {"network": "table"}, observation="full")


@pytest.mark.parametrize(
    ("sb3", "message"),
    [
        ({"opponent": "gredy"}, "'greedy'"),
        ({"minibatches": 7}, "must divide"),
        ({"network": "symmetric", "policy_kwargs": {"net_arch": [4]}}, "for network = mlp"),
        ({"network": "table", "policy_kwargs": {"net_arch": [4]}}, "for network = mlp"),
    ],
)
def test_bad_settings_are_named(sb3, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "run", sb3=sb3)


def test_by_default_it_meets_bots_and_its_past_selves_which_play_as_their_checkpoints_did():
    made, views = trainer(opponent=None, games=64), Views.of(*(Game(seed=seed).view(0) for seed in range(3)))
    names = [name_of(agent) for agent in made.env.games.runner.agents[1:]]
    assert names == ["greedy", "guide", "a past self"] and set(made.env.games.runner.matches.seats.flat) == {0, 1, 2, 3}
    logits = []
    for _ in range(UPDATES_A_SELF + 1):
        logits.append(skyjo_agents.load(made.checkpoint()).logits(views))
        made.iterate(0)
    past = [agent.logits(views) for agent in made.league._selves.values()]
    np.testing.assert_allclose(past, logits[::UPDATES_A_SELF], atol=1e-6)
