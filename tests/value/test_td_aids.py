"""What helps `td` along: late starts, a new network's priors, and recycled units."""

import dataclasses

import numpy as np
import pytest
import torch
from value_helpers import architecture, games_along, query_of

from skyjo_agents import load, runs, train
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.td import models, targets, trainer
from skyjo_agents.training.td.models import recycle
from skyjo_agents.training.td.schedule import Schedule
from skyjo_agents.training.td.self_play import SelfPlay
from skyjo_agents.training.td.settings import TDSettings
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import MARGIN, MARGIN_SCALE, QUERY
from skyjo_agents.value.features.encoders import ROUND_SCALARS, SCALAR_NAMES, FeatureEncoder
from skyjo_agents.value.torch_network import ValueNetwork
from skyjo_env import Rules
from skyjo_env.records.integrity import check_games


def played(rules, late_share=0.0, opponent=None, games=4, moves=900):
    evaluator, self_play = (
        load("champion").evaluator(rules),
        SelfPlay([rules], 0, np.arange(games), opponent, late_share),
    )
    self_play.deal(np.arange(games))
    return self_play.play(evaluator, moves, 0.0)


@pytest.mark.parametrize("rules", [Rules(), Rules(3, target_score=30, clear_rows=True), Rules(max_rounds=1)])
def test_late_starts_are_possible_games_with_few_cards_face_down_and_totals_short_of_the_target(rules):
    starts = played(rules, 0.9).log.starts
    check_games(starts, [rules])
    late = starts["table"][starts["table"]["turns"] > 0]
    assert len(late) > len(starts) / 2 > 4
    assert (np.bitwise_count(late["face_down"][:, : rules.num_players]).min(axis=1) <= 2).all()
    highest = late["totals"].max(axis=1)
    assert highest.max() < rules.target_score and (rules.max_rounds == 1 or highest.max() > rules.target_score - 15)
    assert not played(rules, moves=400).log.starts["table"]["turns"].any()


def test_an_opponent_with_memory_takes_a_late_start_as_a_new_match():
    class Counter:
        def reset(self, seed):
            self.moves = 0

        def act(self, view):
            assert self.moves == sum(move.player == view.player for move in view.history)
            self.moves += 1
            return expert.act(view)

    expert = load("expert")
    assert played(Rules(), 0.9, Counter(), games=2, moves=700).log.starts["table"]["turns"].any()


@pytest.mark.parametrize("players", [2, 4])
def test_the_prior_is_far_nearer_to_the_champions_chances_than_a_new_networks_targets(players):
    rules, trajectories = Rules(players), played(Rules(players), moves=500)
    champion, new = (agent.evaluator(rules) for agent in (load("champion"), ValueAgent.untrained()))
    truth, prior, own = (
        targets.experience(evaluator, trajectories, 0.9, 0.0, weight).targets[:, 0]
        for evaluator, weight in [(champion, 0.0), (champion, 1.0), (new, 0.0)]
    )
    assert 0 < np.abs(prior - truth).mean() < min(0.04, np.abs(own - truth).mean() / 3)


@pytest.mark.parametrize("players", [2, 5])
def test_the_lead_prior_pulls_the_margins_targets_towards_the_lead_in_expected_sums(players):
    trajectories = played(Rules(players), moves=150)
    evaluator = ValueAgent.untrained().evaluator(Rules(players))
    plain, pulled = (targets.experience(evaluator, trajectories, 0.9, 0.0, lead_weight=weight) for weight in (0, 0.25))
    scalars = FeatureEncoder(players, ROUND_SCALARS).encode(plain.queries)[2]
    leads = 15 * scalars[:, SCALAR_NAMES.index("lead_over_mean_sum")]
    expected = 0.75 * plain.targets[:, MARGIN] + 0.25 * leads / MARGIN_SCALE
    np.testing.assert_allclose(pulled.targets[:, MARGIN], expected, atol=1e-5)


def test_the_lead_prior_fades_over_the_first_rounds_and_spares_a_trained_network():
    td = TDSettings(learning_rate=0.01, margin_turns=50_000)
    weights = [Schedule.at(td, 0, turns, seats=100).lead_weight for turns in (0, 2000, 4000, 8000)]
    assert weights == pytest.approx([0.3, 0.15, 0, 0])
    assert Schedule.at(dataclasses.replace(td, init="champion"), 0, 0, seats=100).lead_weight == 0


def test_new_self_play_at_four_players_soon_ends_its_rounds_with_low_scores(tmp_path):
    """With `lead_prior=0` its players avoid finishing, and have learnt next to nothing by then."""
    td = {"games": 64, "inputs": "match", "width": 64, "gated": False, "epochs": 1}
    settings = {"num_players": 4, "steps": 12_000, "seed": 1, "workers": 1, "report_seconds": 0, "td": td}
    train(settings, out=tmp_path, eval_every=0, progress=False)
    ended = [report for report in runs.read_metrics(tmp_path) if "round_score" in report and report["steps"] > 6000]
    assert len(ended) >= 3
    assert np.mean([report["round_score"] for report in ended]) < 30


def test_a_mature_network_learns_by_its_settings_alone():
    td = TDSettings(trace=0.3, learning_rate=0.01, margin_turns=50_000)
    assert Schedule.at(td, 0.5, 50_000, seats=256) == (0.005, 1, 0, 0.3, 8, 0.99, True)
    new = Schedule.at(td, 0.9, 0, seats=256)
    assert (new.maturity, new.recycles) == (0, False) and new.trace == pytest.approx(0.767, abs=0.001)


@pytest.mark.parametrize("gated", [False, True])
def test_recycling_wakes_dormant_units_and_hardly_changes_the_values(gated):
    torch.manual_seed(0)
    shape = architecture(gated=gated)
    network = ValueNetwork(shape)
    queries = np.concatenate([query_of(game.view(0).tables, 0) for game in games_along(Rules(), 1, 2)], dtype=QUERY)
    inputs = list(map(torch.from_numpy, shape.encoder.encode(queries)))
    layers = {
        network.column_hidden: network.column_out,
        network.first: network.head[0],
        network.head[0]: network.head[1],
    }
    for layer in layers:
        layer.bias.data[:5] = -100

    def learns():
        network.zero_grad()
        (values := network(*inputs)).sum().backward()
        return values.detach(), [layer.weight.grad[:, :5].any(dim=0).sum().item() for layer in layers.values()]

    before, asleep = learns()
    recycle(network, inputs, np.random.default_rng(0))
    after, awake = learns()
    assert (asleep, awake) == ([0] * 3, [5] * 3)
    assert (after - before).abs().mean() < 0.01 * before.std(dim=0).min()


@pytest.mark.parametrize(("fewest", "recycles"), [(40, True), (2048, False)])
def test_a_run_recycles_until_its_last_stretch_if_it_has_the_samples_to_judge_by(
    tmp_path, monkeypatch, fewest, recycles
):
    recycled, steps = {}, [0]
    monkeypatch.setattr(models, "recycle", lambda _, inputs, __: recycled.update({steps[-1]: len(inputs[0])}))
    monkeypatch.setattr(trainer, "RECYCLE_CHANCE", 1)
    monkeypatch.setattr(trainer, "RECYCLE_SAMPLES", fewest)
    td = {"games": 4, "positions": 16, "minibatch": 16, "epochs": 1}
    settings = {"steps": 1000, "workers": 1, "report_seconds": 0, "td": td}
    train(settings, lambda report: steps.append(report.steps), out=tmp_path, eval_every=0, progress=False)
    assert (600 < max(recycled) < 700 and min(recycled.values()) >= fewest) if recycles else not recycled


def test_a_small_deck_is_never_pruned_and_the_standard_one_is_again_after_it(tmp_path):
    settings = {"steps": 1, "td": {"games": 8, "minibatch": 64}, "eval_every": 0, "workers": 1, "progress": False}
    small = train(out=tmp_path / "small", rules="mini", **settings).checkpoint
    full = train(out=tmp_path / "full", **settings | {"td": settings["td"] | {"init": str(small)}}).checkpoint
    assert [read_checkpoint(each).architecture["doubt"] for each in (small, full)] == [3, 0.01]
