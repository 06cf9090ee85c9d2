import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit
from value_helpers import games_along

from skyjo_agents import evaluate, load, runs, train
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.soap import SOAP
from skyjo_agents.support.files import read_toml
from skyjo_agents.support.validation import validated
from skyjo_agents.training.folder import read_settings
from skyjo_agents.training.migrations import migrated_experiment
from skyjo_agents.training.settings import read_config
from skyjo_agents.training.td import targets
from skyjo_agents.training.td.replay import ReplayBuffer
from skyjo_agents.training.td.self_play import SelfPlay
from skyjo_agents.training.td.settings import TDSettings
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_env import Rules

STORED_RUNS = Path(__file__).parents[1] / "training" / "fixtures"
TINY = {"games": 8, "positions": 16, "minibatch": 64, "column_width": 4, "head": [16]}
# The champion's options.
LARGE = {"inputs": "finishing", "memory": 500, "reach": 0.2, "late_starts": 0.8, "games": 2}


def train_tiny(out, td=None, callback=None, **named):
    settings = {"steps": 400, "workers": 1, "report_seconds": 0, "eval_every": 0, "td": TINY | (td or {})} | named
    return train(settings, callback, out=out, progress=False)


def weights(run):
    return np.concatenate([tensor.ravel() for _, tensor in sorted(read_checkpoint(run).tensors.items())])


def test_a_short_run_learns(tmp_path):
    train(out=tmp_path, steps=20_000, workers=1, eval_every=0, progress=False)
    before, after = (
        evaluate(path, "greedy", matches=300, workers=1, luck=False).results[0].win_rate_ci
        for path in (runs.checkpoints(tmp_path)[0], tmp_path)
    )
    assert before.high < 0.2 and after.low > 0.6


@pytest.mark.parametrize("workers", [1, 2])
def test_a_seed_repeats_and_another_differs(tmp_path, workers):
    first, again, other = (
        weights(train_tiny(tmp_path / name, seed=seed, workers=workers).out)
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    "td", [{}, {"optimizer": "adam"}, {"opponent": "random"}, {"table_sizes": [2, 5], "variants": 0.5}, LARGE]
)
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, td):
    whole = train_tiny(tmp_path / "whole", td, steps=1500)
    assert not train_tiny(tmp_path / "broken", td, lambda report: report.steps > 500, steps=1500).finished
    resumed = train(out=tmp_path / "broken", resume=True, progress=False)
    assert resumed.steps == whole.steps and np.array_equal(weights(whole.out), weights(resumed.out))


@pytest.mark.parametrize(
    "rules",
    [
        {"num_players": 8, "clear_rows": True},
        {"num_players": 3, "max_turns": 1, "max_rounds": 2},
        {"target_score": 1, "penalty": "off"},
        Rules.mini().as_dict(),
    ],
)
def test_it_trains_under_any_rules(tmp_path, rules):
    train_tiny(tmp_path, **rules)
    assert read_checkpoint(tmp_path).rules == Rules(**rules)
    assert evaluate(tmp_path, "random", matches=2, workers=1, luck=False, **rules).results[0].matches == 2


@pytest.mark.parametrize("start", ["champion", "margin"])
def test_a_best_response_starts_as_the_network_that_it_continues(tmp_path, start):
    if start == "margin":
        start = str(train_tiny(tmp_path / "small", {"aim": "margin", "inputs": "round"}).out)
    run = train_tiny(
        tmp_path / "response", {"init": start, "opponent": "greedy", "aim": "win" if start == "champion" else "margin"}
    ).out
    views = [game.view(game.player) for game in games_along(Rules(), seed=1)]
    first, original = load(runs.checkpoints(run)[0]), load(start)
    assert [first.act(view) for view in views] == [original.act(view) for view in views]
    assert read_checkpoint(run).architecture["inputs"] == (
        champion_checkpoint(2).architecture["inputs"] if start == "champion" else "round"
    )
    if start == "champion":  # here the input that marks the opponent's seat is set
        np.testing.assert_allclose(first.win_chances(views[5]), original.win_chances(views[5]), atol=1e-6)


def test_a_network_that_gets_more_inputs_starts_with_the_moves_that_it_had(tmp_path):
    start = train_tiny(tmp_path / "small", {"inputs": "round"}).out
    run = train_tiny(tmp_path / "run", {"init": str(start), "inputs": "countdown"}).out
    views = [game.view(game.player) for game in games_along(Rules(max_turns=15), seed=1)]
    first, original = load(runs.checkpoints(run)[0]), load(start)
    assert read_checkpoint(run).architecture["inputs"] == "countdown"
    assert [first.act(view) for view in views] == [original.act(view) for view in views]


def test_a_run_records_what_it_chose_so_that_a_later_default_cannot_change_them(tmp_path):
    own = read_settings(train_tiny(tmp_path, steps=1).out).algo_args
    assert (own["inputs"], own["margin_turns"]) == ("countdown", 60_000)


@pytest.mark.parametrize("run", sorted(STORED_RUNS.glob("td-run*")), ids=lambda path: path.name)
def test_a_run_of_an_earlier_release_keeps_the_defaults_of_its_time(run):
    own = read_settings(run).algo_args
    assert (own["lead_prior"], own["margin_turns"], own["width"], own["positions"]) == (0, 200_000, 64, 16)
    assert own["gated"] == read_checkpoint(run).architecture.get("gated", False)


@pytest.mark.parametrize("algo", ["td", "my_trainers:Subclass"])
def test_an_earlier_experiment_gives_its_new_seeds_the_old_inputs_and_no_lead_prior(algo):
    own = {"column_width": 24, "trace": 0.6, "positions": 16, "inputs": None}
    stored = {"algo": algo, "algo_args": own, "model": None}
    earlier = {"inputs": "match", "lead_prior": 0, "margin_turns": 200_000, "gated": False}
    assert migrated_experiment(stored, 3)["algo_args"] == own | earlier
    assert migrated_experiment(stored, 4)["algo_args"] == own


@pytest.mark.parametrize(
    ("td", "message"),
    [
        ({"opponent": "greedy", "variants": 0.5}, "one set of rules"),
        ({"opponent": "gredy"}, "unknown agent"),
        ({"width": 100}, "multiple of 64"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_run_behind(tmp_path, td, message):
    with pytest.raises(ValueError, match=message):
        train_tiny(tmp_path, td)
    assert train_tiny(tmp_path).finished


def test_lambda_returns_on_a_worked_example():
    """Five positions: two in a round, its end, the next round's start, and the trajectory's last. λ is 0.5."""
    links = np.zeros(5, targets.LINK)
    links["follows"] = targets.MOVES, targets.MOVES, targets.REVEAL, targets.DEAL, targets.NOTHING
    values = np.array([(0.5, 0), (0.5, 2), (0.6, 4), (0.6, 0), (9, 9)])[:, None]
    one_step = np.array([(0.4, 1), (0.7, 3), (0.5, 8), (0.8, 6), (0, 0)])[:, None]

    def returns(monte_carlo_weight=0.0):
        return targets.lambda_returns(links, values, one_step, 0.5, monte_carlo_weight)[:4, 0]

    # The last error, (0.2, 6), crosses the round's end as a chance but not as a margin.
    np.testing.assert_allclose(returns(), [(0.5, 2.5), (0.7, 5), (0.6, 8), (0.8, 6)], atol=1e-6)
    # Unfaded, the errors add up to where the trajectory led: its last value for the chance, the round's for the margin.
    np.testing.assert_allclose(returns(1.0), [(0.7, 6), (0.8, 7), (0.7, 8), (0.8, 6)], atol=1e-6)
    links["match"][3:] = 1  # nothing crosses a match's end
    np.testing.assert_allclose(returns()[2], (0.5, 8), atol=1e-6)
    links["explored"][1] = True
    np.testing.assert_allclose(returns()[0], (0.4, 1), atol=1e-6)


@pytest.mark.parametrize(("players", "opponent"), [(2, None), (3, None), (2, "expert")])
def test_the_champions_own_values_are_close_to_its_targets(players, opponent):
    """So the luck is out of them: with it left in, a chance is off by 0.03 and a margin by 2 points."""
    rules = Rules(players)
    evaluator, games = (
        load("champion").evaluator(rules),
        SelfPlay([rules], 0, np.arange(4), opponent and load(opponent)),
    )
    games.deal(np.arange(4))
    queries, found, turns, rounds = targets.experience(evaluator, games.play(evaluator, 450, 0.0), 0.0, 0.0)
    outputs = evaluator.evaluate(queries)
    errors = np.sqrt(
        np.mean(np.square([expit(outputs[:, 0]) - found[:, 0], 20 * (outputs[:, 1] - found[:, 1])]), axis=1)
    )
    assert errors[0] < 0.015 and errors[1] < 0.7
    assert len(rounds) > 15 and 1.5 < len(queries) / turns / (1 if players == 2 else 2) < 2.2


def test_workers_change_nothing(tmp_path):
    td = {"table_sizes": [2, 3], "variants": 0.5}
    one, three = (weights(train_tiny(tmp_path / str(workers), td, workers=workers).out) for workers in (1, 3))
    assert np.array_equal(one, three)


def test_the_replay_buffer_draws_from_the_latest_samples_only():
    def numbered(numbers):
        return dict.fromkeys(["x", "targets"], np.array(numbers, np.float32)[:, None])

    buffer, generator = ReplayBuffer(6, numbered([])), np.random.default_rng(0)
    for numbers, kept in (range(1, 5), range(1, 5)), (range(5, 9), range(3, 9)):
        drawn = np.array([list(batch.values()) for batch in buffer.minibatches(numbered(numbers), 2, 30, generator)])
        assert drawn.shape == (60, 2, 2, 1) and set(drawn.ravel()) == set(kept)
        assert (drawn == drawn[:, :1]).all()  # a sample's parts stay together


def test_soap_gets_much_further_than_adam_on_a_badly_scaled_problem():
    torch.manual_seed(0)
    inputs = torch.randn(256, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    truth = torch.randn(4, 12)

    def distance(build):
        matrix = torch.zeros(4, 12, requires_grad=True)
        optimizer = build([matrix])
        for step in range(300):
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 300)
            optimizer.zero_grad()
            (inputs @ (matrix - truth).T).square().sum().backward()
            optimizer.step()
        return float((matrix.detach() - truth).norm())

    assert 4 * distance(SOAP) < distance(torch.optim.Adam)


def test_one_wild_gradient_moves_soap_little_more_than_a_usual_one():
    def path_after(wildness):
        torch.manual_seed(0)
        matrix = torch.zeros(6, 6, requires_grad=True)
        optimizer = SOAP([matrix])
        for step in range(240):
            optimizer.param_groups[0]["lr"] = float(step >= 210)
            matrix.grad = torch.randn(6, 6) * (wildness if step == 210 else 1)
            optimizer.step()
        return matrix.detach()

    usual = path_after(1)
    assert (path_after(1e4) - usual).norm() < 0.4 * usual.norm()


@pytest.mark.parametrize(
    "recipe", sorted((Path(__file__).parents[2] / "recipes").glob("*.toml")), ids=lambda path: path.stem
)
def test_the_recipes_are_valid(recipe):
    assert validated(TDSettings, read_toml(recipe)["td"], recipe.name) != TDSettings()


def test_a_run_resumes_after_its_starting_point_has_gone(tmp_path):
    start = train_tiny(tmp_path / "start", {"head": [32, 16]}).out
    train_tiny(tmp_path / "run", {"init": str(start)}, lambda report: True, steps=1000)
    shutil.rmtree(start)
    assert train(out=tmp_path / "run", resume=True, progress=False).finished
    assert read_checkpoint(tmp_path / "run").architecture["head"] == [32, 16]


def test_no_file_can_name_code_to_run(tmp_path):
    train_tiny(tmp_path / "run", {"opponent": "greedy"}, lambda report: True, steps=1000)
    settings, code = tmp_path / "run" / runs.SETTINGS, "value_helpers:Drawer"
    settings.write_text(settings.read_text().replace("greedy", code))
    with pytest.raises(ValueError, match="name it again"):
        train(out=tmp_path / "run", resume=True, progress=False)
    assert train(out=tmp_path / "run", resume=True, td={"opponent": code}, progress=False).finished

    (tmp_path / "config.toml").write_text(f'[td]\nopponent = "{code}"')
    with pytest.raises(ValueError, match="a file may not"):
        read_config(tmp_path / "config.toml")
