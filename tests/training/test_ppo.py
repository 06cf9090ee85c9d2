import numpy as np
import pytest
import torch
from tiny_runs import TINY, build_trainer, resume, same_weights, train_tiny

import skyjo_agents
from skyjo_agents import load, runs
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import from_checkpoint
from skyjo_agents.policy.networks import NETWORKS
from skyjo_agents.training.ppo import NO_MOVE, sequences
from skyjo_env import Batch, Bot, Rules
from skyjo_env.views import Views
from users_models import Policy, Recurrent


def positions(players):
    """Games at all stages of a round."""
    batch, bot, generator = Batch(Rules(num_players=players), 64, seed=0), Bot("guide"), np.random.default_rng(0)
    batch.reset()
    tables = []
    for _ in range(40 * players):
        batch.step(bot.act_batch(batch.views()))
        tables.append(batch.views().tables[generator.integers(64, size=2)])
    return Views(batch.rules, np.concatenate(tables))


def random_network(name, views):
    torch.manual_seed(0)
    network = NETWORKS[name](views.rules, views.observation().shape[1], 32).requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(0, 0.3)
    return network


@pytest.mark.parametrize("players", [2, 5])
def test_reordering_the_grids_only_reorders_the_logits(players):
    views, generator = positions(players), np.random.default_rng(1)
    moved = Views(views.rules, views.tables.copy())
    orders = [
        np.concatenate([3 * column + generator.permutation(3) for column in generator.permutation(4)])
        for _ in range(players)
    ]
    for seat, order in enumerate(orders):
        moved.tables["grid"][:, seat] = views.tables["grid"][:, seat, order]
        for bits in "face_down", "empty":
            moved.tables[bits][:, seat] = ((views.tables[bits][:, seat, None] >> order & 1) << np.arange(12)).sum(1)
    own = np.array(orders)[views.tables["to_move"]]
    actions = np.hstack([own, own + 12, np.tile([24, 25], (len(own), 1))])

    for name, symmetric in ("table", True), ("symmetric", True), ("mlp", False):
        kind = "tokens" if name == "table" else "full"
        network = random_network(name, views)
        (logits, value), (moved_logits, moved_value) = (
            network(torch.tensor(each.observation(kind))) for each in (views, moved)
        )
        logits = logits.numpy()
        assert np.allclose(np.take_along_axis(logits, actions, 1), moved_logits, atol=1e-3) == symmetric
        assert np.allclose(value, moved_value, atol=1e-3) == symmetric


@pytest.mark.parametrize("name", ["symmetric", "mlp"])
def test_the_agent_plays_the_torch_networks_best_legal_move(name):
    views = positions(3)
    network = random_network(name, views)
    weights = {key: tensor.numpy().T for key, tensor in network.state_dict().items()}
    logits = network(torch.tensor(views.observation()))[0].numpy()
    logits[views.action_mask() == 0] = -np.inf

    agent = from_checkpoint(Checkpoint("ppo", views.rules, {"network": name, "width": 32}, weights))
    actions = agent.act_batch(views)
    assert np.allclose(logits[np.arange(len(views)), actions], logits.max(1), atol=1e-3)
    assert [agent.act(view) for view in views] == actions.tolist()
    with pytest.raises(ValueError, match="trained for 3 players, not 2"):
        agent.check_rules(Rules())


def test_past_selves_play_their_seats_and_are_not_learnt_from():
    trainer = build_trainer(algo="ppo", ppo=TINY)
    always_takes = trainer.build_model()
    always_takes.pile_logits.bias.data[1] = 100
    trainer.league.add(always_takes)
    rollout, _ = trainer.play()
    choosing, by_learner = rollout["mask"][:, :, 25] == 1, rollout["by_learner"]
    assert set(rollout["action"][choosing & ~by_learner]) == {25}
    assert set(rollout["action"][choosing & by_learner]) == {24, 25}
    assert by_learner[:, 4:].all()

    rollout["observation"][~by_learner] = np.nan
    assert np.isfinite(trainer.learn(rollout | trainer.targets(rollout), None)["loss"])


@pytest.mark.parametrize("opponent", [None, "greedy"])
def test_a_recurrent_model_learns_from_the_very_states_that_it_played_with(opponent):
    ppo = {"games": 6, "horizon": 64, "minibatches": 2, "pool_share": 0, "opponent": opponent}
    trainer = build_trainer(algo="ppo", ppo=ppo, model=Recurrent, max_rounds=1, max_turns=5, num_players=3)
    trainer.module.start.data.normal_()
    trainer.play()
    rollout, states = trainer.play()
    cut = sequences(rollout | {"usable": rollout["by_learner"]}, players=3, length=5)
    assert sorted(cut[cut != NO_MOVE]) == list(range(6 * 64)) and (cut != NO_MOVE).all(axis=0).any()
    flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in rollout.items()}
    moves, (log_policy, value, _) = trainer.unroll(flat, states, cut)
    np.testing.assert_allclose(log_policy.detach()[range(6 * 64), moves["action"]], moves["log_probability"], atol=1e-5)
    np.testing.assert_allclose(value.detach(), moves["value"], atol=1e-5)
    fresh = (states == trainer.module.start).flatten(1).all(1).numpy()
    assert np.array_equal(fresh, flat["first"]) and np.array_equal(fresh, flat["mask"][:, 12:24].all(1)) and fresh.any()


@pytest.mark.parametrize(
    "named",
    [
        {"num_players": 8, "clear_rows": True},
        {"rules": "mini", "max_turns": 1},
        {"ppo": {"network": "mlp", "reward": "win"}},
    ],
)
def test_it_trains_under_other_rules(tmp_path, named):
    train_tiny(tmp_path, 2, **named)
    assert not np.array_equal(
        *(Checkpoint.load(path).tensors["value.weight"] for path in list(runs.checkpoints(tmp_path).values())[::2])
    )
    assert load(tmp_path).name == str(tmp_path)


WIDE = {"games": 32, "horizon": 32, "minibatches": 1, "pool_share": 0.5, "pool_every": 1}


@pytest.mark.parametrize("model", [Policy, Recurrent])
def test_on_two_threads_a_resumed_run_ends_as_an_unbroken_one(tmp_path, model):
    settings = {
        "algo": "ppo",
        "ppo": WIDE,
        "workers": 2,
        "steps": 4096,
        "report_seconds": 0,
        "eval_every": 0,
        "model": model,
    }
    skyjo_agents.train(settings, out=tmp_path / "whole", progress=False)
    skyjo_agents.train(settings, lambda report: report.steps >= 2048, out=tmp_path / "broken", progress=False)
    assert same_weights(resume(tmp_path / "broken", model=model).out, tmp_path / "whole")


@pytest.mark.parametrize(
    ("rules", "given", "pays_wins"),
    [({"max_rounds": 1}, {}, True), ({"max_rounds": 1}, {"reward": "margin"}, False), ({"max_rounds": 2}, {}, False)],
)
def test_a_match_of_one_round_is_played_for_the_win(rules, given, pays_wins):
    rollout, _ = build_trainer(algo="ppo", ppo=TINY | given | {"pool_share": 0}, max_turns=3, **rules).play()
    assert (set(rollout["rewards"].ravel()) <= {-0.5, 0, 0.5}) == pays_wins and rollout["rewards"].any()


def test_a_past_self_draws_its_moves_from_its_policy():
    trainer = build_trainer(algo="ppo", ppo=TINY)
    trainer.league.add(trainer.module)
    batch = Batch(Rules(), 200, seed=0)
    batch.reset()
    assert set(trainer.league.act_batch(batch.views())) == set(range(12, 24))  # untrained, it flips any card


def test_a_past_self_without_a_memory_leaves_its_seat_at_once():
    trainer, batch = build_trainer(algo="ppo", ppo=TINY), Batch(Rules(), 4, seed=0)
    league = skyjo_agents.League(trainer.build_model, trainer.run, size=1, samples=False)
    batch.reset()
    league.add(trainer.module)
    batch.step(league.act_batch(batch.views()))
    league.add(trainer.module)
    assert list(league.state_dict()["selves"]) == [1]
