import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from value_helpers import ALL_RULES, architecture, features_of, games_along, query_of

from skyjo_agents import load
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import from_checkpoint
from skyjo_agents.models import module_arrays
from skyjo_agents.value.agent import read_network
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_agents.value.evaluators.module import TorchEvaluator
from skyjo_agents.value.evaluators.queue import QUERY, Style
from skyjo_agents.value.evaluators.simd import SimdEvaluator
from skyjo_agents.value.features.encoders import SCALAR_SETS, ObservationEncoder
from skyjo_agents.value.search.expectimax import expectimax
from skyjo_agents.value.torch_network import ValueNetwork
from skyjo_env import DRAW, FLIP, HIDDEN, Game, Phase, Position, Rules, Views, observation_slices
from skyjo_env.engine import calls
from skyjo_env.engine.state import UNKNOWN


def checkpoint(shape, **changes):
    return Checkpoint("value", Rules(), dataclasses.asdict(shape) | changes, module_arrays(ValueNetwork(shape)))


@pytest.mark.parametrize(
    "shape",
    [architecture(), architecture("round", (16,)), architecture("match", ()), architecture("countdown", gated=True)],
)
@pytest.mark.parametrize("rules", ALL_RULES)
def test_compiled_inference_equals_the_torch_module(rules, shape):
    torch.manual_seed(1)
    module = ValueNetwork(shape)
    for parameter in module.parameters():
        parameter.data *= 2  # so that the outputs differ well between positions
    games = list(games_along(rules, seed=2, every=23))
    queries = np.concatenate([query_of(game.view(game.player).tables, game.player) for game in games], dtype=QUERY)
    compiled = SimdEvaluator(shape, module_arrays(module)).evaluate(queries)
    plain = TorchEvaluator(module, shape.encoder, Style.of(shape)).evaluate(queries)
    np.testing.assert_allclose(compiled, plain, atol=2e-5, rtol=1e-4)
    assert np.std(plain, axis=0).min() > 1e-3


@pytest.mark.parametrize("rules", ALL_RULES[::2])
def test_the_torch_back_end_plays_the_champions_moves(rules):
    shape, tensors = read_network(champion_checkpoint(rules.num_players))
    module = ValueNetwork(shape)
    module.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
    tables = Views.of(*(game.view(game.player) for game in games_along(rules, seed=2, every=3))).tables
    simd, plain = (
        expectimax(evaluator, tables, np.full(len(tables), -1), shape.doubt)
        for evaluator in (SimdEvaluator(shape, tensors), TorchEvaluator(module, shape.encoder, Style.of(shape)))
    )
    rows = np.arange(len(tables))
    np.testing.assert_allclose(simd["utilities"][rows, plain["best"]], simd["utilities"][rows, simd["best"]], atol=1e-6)


def test_an_afterstates_observation_marks_the_card_about_to_show():
    view, encoder = (
        Position([[1, 8, *[HIDDEN] * 10]] * 2, [0, 0], 7, 3, Phase.HOLDING_DRAWN).view(Rules()),
        ObservationEncoder(2, "full"),
    )
    slices, mean = observation_slices(Rules()), view.flip_odds @ np.arange(-2, 13)
    for action, seat, mark in (FLIP + 4, 0, 4), (FLIP + 4, 1, 16), (4, 0, 24):
        tables = view.tables
        calls.advance_table(tables, action, UNKNOWN)
        (x,) = encoder.encode(query_of(tables, seat))[0]
        assert np.flatnonzero(x[196:]).tolist() == [mark]
        assert 30 * x[slices["expected_sum"]][seat] == pytest.approx(9 + 9 * mean + (3 if action == 4 else mean))
        assert x[slices["face_down"]][12 * seat :][:12].sum() == 9


def test_new_networks_get_the_engines_odds_from_an_empty_pile_and_stored_ones_their_own():
    game, choose = Game(Rules(8), seed=3), np.random.default_rng(0).choice
    while game.view(0).pile_size or DRAW not in game.legal_actions():
        game.step(DRAW if DRAW in game.legal_actions() else choose(game.legal_actions()[:2]))
    view, mean_draw = game.view(game.player), 27  # that scalar's index
    new, old = (5 + features_of(view, 0, counts_top_discard=counted)["scalars"][mean_draw] for counted in (False, True))
    assert (new, old) == pytest.approx((view.draw_odds @ np.arange(-2, 13), np.mean(view.discards)))
    stored = Checkpoint.load(Path(__file__).parents[1] / "training" / "fixtures" / "value-endings.safetensors")
    assert new != pytest.approx(old) and read_network(stored)[0].counts_top_discard


def test_the_order_of_a_grid_does_not_matter_unless_rows_clear():
    grid = [9, HIDDEN, 5, 9, 3, HIDDEN, HIDDEN, 12, 0, HIDDEN, 1, 2]  # two 9s side by side
    reordered = [0, 12, HIDDEN, 5, 9, HIDDEN, HIDDEN, 1, 2, 3, HIDDEN, 9]
    other = [1, 8, *[HIDDEN] * 10]

    def chances(**rules):
        views = [Position([cards, other], [30, 41], discard=7).view(Rules(**rules)) for cards in (grid, reordered)]
        return [load("champion").win_chances(view)[0] for view in views]

    assert np.ptp(chances()) < 1e-5 < 1e-3 < np.ptp(chances(clear_rows=True))


@pytest.mark.parametrize("rules", [*ALL_RULES, Rules(target_score=10_000, max_rounds=40), Rules(target_score=1)])
def test_features_stay_small_under_any_rules(rules):
    for game in games_along(rules, seed=3, every=13):
        assert np.abs(features_of(game.view(game.player), 0)["scalars"]).max() < 15


def test_a_larger_set_of_scalars_only_adds_to_a_smaller_one():
    for game in games_along(Rules(num_players=3), seed=3, every=13):
        view = game.view(game.player)
        everything = features_of(view, 1)["scalars"]
        for count in SCALAR_SETS.values():
            assert np.array_equal(features_of(view, 1, count)["scalars"][:count], everything[:count])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 64}, "disagrees with its metadata"),
        ({"inputs": "round"}, "disagrees with its metadata"),
        ({"gated": True}, "disagrees with its metadata"),
        ({"doubt": -1}, "bad architecture"),
        ({"width": 100}, "bad architecture"),
        ({"head": [1024]}, "bad architecture"),
        ({"table_sizes": [9]}, "bad architecture"),
    ],
)
def test_shapes_are_checked_before_a_kernel_reads_them(change, message):
    with pytest.raises(ValueError, match=message):
        from_checkpoint(checkpoint(architecture(), **change))


def test_a_network_refuses_other_table_sizes_by_name():
    agent = from_checkpoint(dataclasses.replace(checkpoint(architecture(), table_sizes=[2, 3]), name="mine"))
    with pytest.raises(ValueError, match=r"'mine' cannot play .* tables of 2, 3 players, not 4"):
        agent.act(Game(Rules(num_players=4), 0).view(0))


def test_a_margin_network_gives_no_chances():
    agent, view = from_checkpoint(checkpoint(architecture(), aim="margin")), Game(seed=0).view(0)
    assert agent.act(view) in view.legal_actions
    with pytest.raises(ValueError, match="margin alone"):
        agent.move_values(view)
