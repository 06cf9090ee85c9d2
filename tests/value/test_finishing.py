"""The finishing scalars against matches played out, and against the numbers that stored networks were trained on."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from value_helpers import ALL_RULES, games_along, scalars_of

from skyjo_agents import load
from skyjo_agents.value.features.finishing import FINISHING_NAMES
from skyjo_env import EMPTY, HIDDEN, Game, Position, Rules, Views

GONE = [EMPTY] * 6


def finishing_scalars(view, seat):
    scalars = scalars_of(view, seat)
    return [scalars[name] for name in FINISHING_NAMES]


def last_card_scalars(view, seat, whose):
    prefix = f"{whose}_last_card_"
    scalars = scalars_of(view, seat)
    return {name.removeprefix(prefix): scalars[name] for name in FINISHING_NAMES if name.startswith(prefix)}


def along_matches():
    games = [game for rules in ALL_RULES for game in games_along(rules, seed=1, every=3)]
    return games, np.array([finishing_scalars(game.view(0), index % 2) for index, game in enumerate(games)])


@pytest.mark.parametrize(
    ("finisher", "last", "discard", "penalty"),
    [
        ([0, 1, 2, 3, 1, 2], [9, 1, 0, 2, HIDDEN, 1], 10, "beaten"),
        ([0, 1, 2, 3, 5, 2], [7, 7, HIDDEN, 2, HIDDEN, 1], 4, "beaten"),  # a 7 would clear, drawn or face down
        ([4, 1, 2, 3, 1, 0], [3, 1, HIDDEN, 2, HIDDEN, 4], 11, "tied_or_beaten"),
        ([4, 1, 2, 3, 1, 0], [3, 1, HIDDEN, 2, HIDDEN, 4], 0, "off"),
    ],
)
def test_before_the_last_turn_they_give_the_chances_that_good_play_leaves(finisher, last, discard, penalty):
    rules, champion = Rules(max_rounds=1, penalty=penalty), load("champion")
    view = Position([last + GONE, finisher + GONE], [0, 0], discard=discard, finisher=1).view(rules)
    games = [Game.from_view(view, seed) for seed in range(1500)]
    for _ in range(2):
        for game, action in zip(games, champion.act_batch(Views.of(*(game.view(0) for game in games))), strict=True):
            game.step(action)
    doubled = np.mean([game.totals[1] > sum(finisher) for game in games])
    wins = np.mean([(1 in game.winners) / len(game.winners) for game in games])
    own = last_card_scalars(view, 1, "own")
    assert 0.1 < wins < 0.9 and own["flip_match_ends"] == pytest.approx(1)
    assert (own["flip_doubling_risk"] + 1) / 2 == pytest.approx(doubled, abs=0.05)
    assert (own["flip_win"] + 2) / 4 == pytest.approx(wins, abs=0.05)
    assert not any(last_card_scalars(view, 0, "own").values())
    assert last_card_scalars(view, 0, "threat") == pytest.approx(own, abs=1e-5)


def test_they_are_zero_until_a_finish_is_one_card_away():
    for game, scalars in zip(*along_matches(), strict=True):
        assert scalars.any() == (min(grid.count(HIDDEN) for grid in game.view(0).grids) <= 1)


def test_they_are_the_numbers_that_stored_networks_were_trained_on():
    _, scalars = along_matches()
    stored = load_file(Path(__file__).parent / "fixtures" / "finishing_scalars.safetensors")["scalars"]
    np.testing.assert_allclose(scalars[scalars.any(axis=1)], stored, atol=2e-3)
    assert np.ptp(stored, axis=0).min() > 0.1
