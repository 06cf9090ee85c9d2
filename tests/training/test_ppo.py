import numpy as np
import pytest
import torch
from tiny_runs import TINY, train_tiny

import skyjo_agents
from skyjo_agents import load, runs
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import from_checkpoint
from skyjo_agents.networks.policies import NUMPY, Architecture, weight_shapes
from skyjo_agents.training.ppo import TORCH, PPOTrainer, advantages, sample
from skyjo_agents.training.settings import parse_settings
from skyjo_agents.training.team import Team
from skyjo_env import Batch, Bot, Rules
from skyjo_env.views import Views


def positions(players):
    """Games at all stages of a round."""
    batch, bot, generator = Batch(Rules(num_players=players), 64, seed=0), Bot("guide"), np.random.default_rng(0)
    batch.reset()
    tables = []
    for _ in range(40 * players):
        batch.step(bot.act_batch(batch.views()))
        tables.append(batch.views().tables[generator.integers(64, size=2)])
    return Views(batch.rules, np.concatenate(tables))


def random_weights(network):
    generator = np.random.default_rng(0)
    return {name: generator.normal(0, 0.3, shape).astype(np.float32) for name, shape in weight_shapes(network).items()}


def test_advantages_follow_each_seats_own_moves():
    # One game. Seat 1 ends a round with move 3, which pays seat 0 too; then another round begins.
    player = np.array([0, 0, 1, 1, 1, 0, 1])[:, None]
    value = np.float32([1, 2, -1, -2, 0.5, 7, 1.5])[:, None]
    rewards, ended = np.zeros((7, 1, 2), np.float32), np.zeros((7, 1), bool)
    rewards[3, 0], ended[3] = (4, -4), True
    advantage, known = advantages(player, value, rewards, ended, gae_lambda=0.5)
    assert advantage[:, 0].tolist() == [
        (2 - 1) + 0.5 * (4 - 2),
        4 - 2,  # paid on the other's move, and nothing of the next round's value 7
        (-2 + 1) + 0.5 * (-4 + 2),
        -4 + 2,
        1.5 - 0.5,  # leads to move 6, past the other seat's
        0,
        0,
    ]
    assert known[:, 0].tolist() == [True] * 5 + [False] * 2
    whole, _ = advantages(player, value, rewards, ended, gae_lambda=1)
    assert (whole + value)[:4, 0].tolist() == [4, 4, -4, -4]


def test_sampling_follows_the_probabilities():
    actions = sample(np.tile(np.float32([0, 0.25, 0, 0.75, 0]), (20_000, 1)), np.random.default_rng(0))
    counts = np.bincount(actions, minlength=5)
    assert not counts[::2].any() and counts[1] == pytest.approx(5000, abs=250)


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

    for name, symmetric in ("symmetric", True), ("mlp", False):
        network = Architecture(name, 32).build(players)
        (logits, value), (moved_logits, moved_value) = (
            network.forward(random_weights(network), network.features(each.observation()), NUMPY)
            for each in (views, moved)
        )
        assert np.allclose(np.take_along_axis(logits, actions, 1), moved_logits, atol=1e-3) == symmetric
        assert np.allclose(value, moved_value, atol=1e-3) == symmetric


@pytest.mark.parametrize("name", ["symmetric", "mlp"])
def test_the_agent_plays_the_torch_networks_best_legal_move(name):
    views, network = positions(3), Architecture(name, 32).build(3)
    weights = random_weights(network)
    tensors = {key: torch.from_numpy(weight) for key, weight in weights.items()}
    logits = network.forward(tensors, torch.from_numpy(network.features(views.observation())), TORCH)[0].numpy()
    logits[views.action_mask() == 0] = -np.inf

    agent = from_checkpoint(Checkpoint("ppo", views.rules, {"network": name, "width": 32}, weights))
    actions = agent.act_batch(views)
    assert np.allclose(logits[np.arange(len(views)), actions], logits.max(1), atol=1e-3)
    assert [agent.act(view) for view in views] == actions.tolist()
    with pytest.raises(ValueError, match="trained for 3 players, not 2"):
        agent.check_rules(Rules())


def test_past_selves_play_their_seats_and_are_not_learnt_from():
    settings, team = parse_settings({"out": "unused", "algo": "ppo", "ppo": TINY}), Team()
    team.configure(settings)
    trainer = PPOTrainer(settings, team)
    always_takes = {name: weight.detach().clone() for name, weight in trainer.weights.items()}
    always_takes["pile_logits.bias"][1] = 100
    trainer.pool.append(always_takes)
    rollout, _ = trainer.play()
    choosing = rollout.mask[:, :, 25] == 1
    assert set(rollout.action[choosing & ~rollout.by_learner]) == {25}
    assert set(rollout.action[choosing & rollout.by_learner]) == {24, 25}
    assert rollout.by_learner[:, 4:].all()

    rollout.features[~rollout.by_learner] = np.nan
    assert np.isfinite(trainer.learn(rollout, remaining=1)["loss"])


@pytest.mark.parametrize(
    "named",
    [
        {"num_players": 8, "clear_rows": True},
        {"max_rounds": 1, "max_turns": 1},
        {"ppo": {"network": "mlp", "reward": "win"}},
    ],
)
def test_it_trains_under_other_rules(tmp_path, named):
    train_tiny(tmp_path, 2, **named)
    assert not np.array_equal(
        *(Checkpoint.load(path).tensors["value.weight"] for path in list(runs.checkpoints(tmp_path).values())[::2])
    )
    assert load(tmp_path).name == str(tmp_path)


def test_a_short_run_learns(tmp_path):
    ppo = {"games": 128, "minibatches": 16, "width": 32}
    skyjo_agents.train(out=tmp_path, algo="ppo", steps=150_000, ppo=ppo, workers=1, report_seconds=0, progress=False)
    scores = [line["round_score"] for line in runs.read_metrics(tmp_path) if "round_score" in line]
    assert scores[0] > 60 and np.mean(scores[-3:]) < 35
