import dataclasses

import numpy as np
import pytest
import torch
from value_helpers import ALL_RULES, architecture, compiled_value, features_of, games_along

from skyjo_agents import load
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import from_checkpoint
from skyjo_agents.training.state import module_arrays
from skyjo_agents.value.architecture import MARGIN_SCALE
from skyjo_agents.value.columns import NO_COLUMN
from skyjo_agents.value.features import SCALAR_SETS
from skyjo_agents.value.module import ValueModule
from skyjo_agents.value.network import fold
from skyjo_env import HIDDEN, Game, Position, Rules


def checkpoint(shape, **changes):
    return Checkpoint("value", Rules(), dataclasses.asdict(shape) | changes, module_arrays(ValueModule(shape)))


@pytest.mark.parametrize(
    "shape",
    [architecture(), architecture("round", (16,)), architecture("match", ()), architecture("endings", gated=True)],
)
@pytest.mark.parametrize("rules", ALL_RULES)
def test_compiled_inference_equals_the_torch_module(rules, shape):
    torch.manual_seed(1)
    module = ValueModule(shape)
    for parameter in module.parameters():
        parameter.data *= 2  # so that the outputs differ well between positions
    weights, compiled, plain = fold(shape, module_arrays(module)), [], []
    for game in games_along(rules, seed=2, every=23):
        view, seat = game.view(game.player), (game.player + 1) % rules.num_players
        features = features_of(view, seat)
        features["columns"][4 * rules.num_players :] = NO_COLUMN
        arrays = (
            features["columns"].astype(int),
            features["categories"].astype(int),
            features["scalars"][: shape.scalars],
        )
        logit, margin = module(*(torch.tensor(array)[None] for array in arrays))[0].detach()
        plain.append((float(logit.sigmoid()), float(margin)))
        compiled.append(np.divide(compiled_value(weights, view.tables, seat), (1, MARGIN_SCALE)))
    np.testing.assert_allclose(compiled, plain, atol=2e-5, rtol=1e-4)
    assert np.std(plain, axis=0).min() > 1e-3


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
