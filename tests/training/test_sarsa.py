import runpy
import shutil

import numpy as np
import pytest
import torch
from tiny_runs import SMALL, build_trainer, resume, same_weights, train_small
from torch import nn

import skyjo_agents
from skyjo_agents import Sarsa, evaluate, load, runs
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training import sarsa
from skyjo_agents.training.folder import read_settings
from skyjo_env import DRAW, TAKE, Batch, Bot, Rules
from users_models import Policy, Recurrent


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return skyjo_agents.train(
        out=tmp_path_factory.mktemp("sarsa"), algo="sarsa", steps=40_000, eval_every=0, progress=False
    )


def test_with_no_flag_it_learns_and_its_path_alone_names_it(trained):
    assert trained.agent == str(trained.checkpoint)
    (result,) = evaluate(trained.out, "random", matches=40, seed=1, luck=False, workers=1, progress=False).results
    assert result.win_rate_ci.low > 0.9
    settings = read_settings(trained.out)
    assert (settings.observation, settings.algo_args["network"]) == ("tokens", "table")
    assert [name for name, value in settings.algo_args.items() if value is None] == ["init", "opponent"]


def views_of_a_round():
    batch, bot = Batch(Rules(), 8, seed=0), Bot("guide")
    batch.reset()
    for _ in range(40):
        batch.step(bot.act_batch(batch.views()))
        yield batch.views()


def test_a_checkpoint_plays_the_same_one_view_at_a_time_and_as_an_export(trained, tmp_path):
    agent = load(trained.out)
    exported = load(skyjo_agents.export(trained.out, tmp_path / "agent.onnx"))
    for views in views_of_a_round():
        assert [agent.act(view) for view in views] == agent.act_batch(views).tolist()
        np.testing.assert_allclose(exported.logits(views), agent.logits(views), atol=1e-4)


def test_ppo_and_sarsa_start_from_each_others_checkpoints(trained, tmp_path):
    train_small(tmp_path / "ppo", "ppo", None, {"init": str(trained.out)}, steps=1)
    train_small(tmp_path / "sarsa", "sarsa", None, {"init": str(tmp_path / "ppo")}, steps=1)
    assert same_weights(runs.checkpoints(tmp_path / "ppo")[0], trained.out)
    assert same_weights(runs.checkpoints(tmp_path / "sarsa")[0], tmp_path / "ppo")
    with pytest.raises(ValueError, match="has the network table of width 64"):
        train_small(tmp_path / "wider", "sarsa", None, {"init": str(trained.out), "width": 32})


@pytest.mark.parametrize(
    ("model", "own", "rules"),
    [
        (None, {"horizon": 2}, {"num_players": 8, "clear_rows": True}),
        (None, {"opponent": ["greedy", "guide"]}, {"rules": "mini"}),
        (Policy, {}, {}),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, model, own, rules):
    whole = train_small(tmp_path / "whole", "sarsa", model, own, **rules)
    broken = train_small(tmp_path / "broken", "sarsa", model, own, lambda report: report.steps >= 512, **rules)
    assert not broken.finished and not same_weights(broken.out, whole.out)
    assert same_weights(resume(broken.out, model=model).out, whole.out)


@pytest.mark.parametrize("players", [2, 8])
def test_every_move_is_learnt_from_once_even_if_a_rollout_cuts_it_off(players):
    class Counting(Sarsa):
        played = 0

        def play(self):
            rollout = super().play()
            numbers = self.played + np.arange(rollout["action"].size).reshape(rollout["action"].shape)
            self.played += numbers.size
            return rollout | {"number": numbers}

        def loss(self, moves, outputs):
            learnt.extend(moves["number"].tolist())
            return super().loss(moves, outputs)

    learnt = []
    settings = {"games": 4, "horizon": 2, "minibatches": 1, "width": 8}
    trainer = build_trainer(algo=Counting, algo_args=settings, num_players=players, max_turns=2)
    steps = most_waiting = 0
    for _ in range(60):
        steps += trainer.iterate(0)["steps"]
        waiting = trainer.carried["number"][trainer.carried["waiting"]].tolist()
        assert sorted(learnt + waiting) == list(range(steps))
        most_waiting = max(most_waiting, len(waiting))
    assert most_waiting == 4 * players  # the last move of each seat in each game


def test_q_is_centred_on_the_value_and_the_gradient_passes_through_that_mean():
    class Fixed(nn.Module):
        def __init__(self, rules, inputs):
            super().__init__()
            self.advantages = nn.Parameter(torch.linspace(0, 0.2, 26))

        def forward(self, x):
            return self.advantages.expand(len(x), -1), torch.full((len(x),), 0.5)

    trainer = build_trainer(algo="sarsa", model=Fixed)
    outputs = trainer.forward({"observation": trainer.step.observation, "mask": trainer.step.action_mask})
    policy, q = outputs.policy[0], outputs.q[0]
    assert policy[12:24].sum() == pytest.approx(1) and (policy * q).sum().item() == pytest.approx(0.5)
    q[12].backward()
    np.testing.assert_allclose(trainer.module.advantages.grad, torch.eye(26)[12] - policy, atol=1e-6)


class NeverTakes(Policy):
    def forward(self, x):
        advantages, value = super().forward(x)
        return advantages.index_fill(1, torch.tensor(TAKE), -torch.inf), value


def test_a_model_may_mask_an_action_itself():
    trainer = build_trainer(algo="sarsa", model=NeverTakes, sarsa=SMALL["sarsa"])
    actions = trainer.play()["action"]
    assert DRAW in actions and TAKE not in actions
    assert all(trainer.iterate(0)["loss"] < 10 for _ in range(3))


class OwnModel(Sarsa):
    def build_model(self):
        return Policy(self.run.rules, self.inputs)


@pytest.mark.parametrize(
    ("named", "network", "observation"),
    [
        *(({"algo": algo}, "table", "tokens") for algo in ("sarsa", "ppo")),
        *(({"algo": algo, "model": Policy}, None, "full") for algo in ("sarsa", "ppo")),
        ({"algo": OwnModel}, "symmetric", "full"),
        ({"algo": "sarsa", "observation": "no_counts"}, "symmetric", "no_counts"),
        ({"algo": "ppo", "ppo": {"network": "symmetric"}}, "symmetric", "full"),
    ],
)
@pytest.mark.filterwarnings("ignore:model .* learns in evaluation mode")
def test_only_the_table_network_changes_the_default_observation(named, network, observation):
    trainer = build_trainer(steps=1, **named)
    assert (trainer.settings.network, trainer.agent().observation) == (network, observation)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ({"model": Recurrent}, "no recurrent model"),
        ({"model": Policy, "sarsa": {"width": 64}}, "for a model of yours, use model_args"),
        ({"observation": "full", "sarsa": {"network": "table"}}, "table reads tokens"),
        ({"sarsa": {"games": 2, "horizon": 1}}, "games times horizon"),
    ],
)
def test_what_it_cannot_use_is_refused(named, cause):
    with pytest.raises(ValueError, match=cause):
        build_trainer(algo="sarsa", **named)


@pytest.mark.parametrize("algo", ["sarsa", "ppo"])
def test_the_sizes_follow_from_the_budget_and_an_extended_run_keeps_them(tmp_path, algo):
    short, long = (build_trainer(algo=algo, **budget).settings for budget in ({"steps": 300_000}, {"minutes": 10}))
    assert 4 * short.games < long.games
    skyjo_agents.train(out=tmp_path, algo=algo, steps=1, eval_every=0, progress=False)
    before = read_settings(tmp_path).algo_args
    resume(tmp_path, minutes=10, callback=lambda _: True, report_seconds=0)
    assert read_settings(tmp_path).algo_args == before


def test_a_copy_of_the_file_trains_as_the_built_in_one_does(tmp_path):
    copy = runpy.run_path(shutil.copy(sarsa.__file__, tmp_path / "mine.py"))["Sarsa"]
    settings = {"algo_args": SMALL["sarsa"], "steps": 512, "eval_every": 0, "progress": False}
    ours = skyjo_agents.train(out=tmp_path / "ours", algo="sarsa", **settings)
    theirs = skyjo_agents.train(out=tmp_path / "theirs", algo=copy, **settings)
    assert same_weights(ours.out, theirs.out) and read_checkpoint(theirs.out).kind == "table"
