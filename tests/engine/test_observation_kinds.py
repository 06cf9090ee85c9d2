"""The observation without counts, and the privileged state."""

import dataclasses

import numpy as np
import pytest
from engine_helpers import drawer, moments, views

import skyjo_env
from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, Game, Position, Rules, Views, observation_slices, privileged_slices
from skyjo_env.engine.observation import KINDS, observation_size
from skyjo_env.spaces import observation_space


def test_two_games_that_buried_other_cards_look_alike_without_counts():
    games = [Game(seed=0, deck=[1, 2, 3] * 8 + [7, buried, buried, 4, 6]) for buried in (-2, 12)]
    for game in games:
        for action in [FLIP, FLIP + 1] * 2 + [DRAW, FLIP + 3] * 2 + [DRAW, FLIP + 4, DRAW]:
            game.step(action)
    for first, second in zip(*map(views, games), strict=True):
        assert first.grids == second.grids and sorted(first.discards) != sorted(second.discards)
        assert np.array_equal(first.observation("no_counts"), second.observation("no_counts"))
        for name in "expected_sum", "gains", "face_down_pool", "draw_pool":
            part = observation_slices(Rules())[name]
            assert not np.array_equal(first.observation()[part], second.observation()[part])


def test_without_counts_it_is_the_same_if_all_that_is_buried_is_forgotten(sample_games):
    """Before and after a reshuffle, and on an empty pile."""
    movers = [game.view(game.player) for game in sample_games if not game.over]
    assert any(Position.of(view).pile for view in movers)
    for view in movers:
        forgotten = dataclasses.replace(Position.of(view), buried=[], pile=None).view(view.rules)
        assert np.array_equal(view.observation("no_counts"), forgotten.observation("no_counts"))
        assert np.array_equal(Views.of(view).observation("no_counts")[0], view.observation("no_counts"))


def test_without_counts_the_other_parts_are_those_of_the_full_observation(sample_games):
    for view in (view for game in sample_games for view in views(game)[:2]):
        full, plain = observation_slices(view.rules), observation_slices(view.rules, "no_counts")
        assert full.keys() - plain.keys() == {"face_down_pool", "draw_pool", "pile_size", "reshuffled"}
        expected, observation = {name: view.observation()[full[name]] for name in plain}, view.observation("no_counts")
        shift, in_play = 760 / 150 - view.flip_odds @ np.arange(-2, 13), (view.held, view.discard) != (None, None)
        expected["expected_sum"] += shift * expected["face_down_count"] * 12 / 30
        expected["gains"] += shift * expected["face_down"][:12] * in_play / 6
        assert observation == pytest.approx(np.hstack(list(expected.values())), abs=1e-5)
        assert observation in observation_space(view.rules, "no_counts")


def test_an_observations_length_tells_its_kind_and_table_size():
    sizes = [observation_size(players, kind) for players in range(2, 9) for kind in KINDS]
    assert len(set(sizes)) == len(sizes)


def test_an_unknown_kind_is_named():
    view = Game().view(0)
    for call in view.observation, Views.of(view).observation, lambda kind: observation_slices(Rules(), kind):
        with pytest.raises(ValueError, match="did you mean 'no_counts'"):
            call("no_count")


def test_the_privileged_state_has_the_face_down_cards_and_the_draws_to_come():
    env = skyjo_env.env(num_players=8, max_rounds=1, observation="no_counts")
    env.reset(seed=3)
    game, parts, foretold, drawn = env.game, privileged_slices(env.rules), {}, []
    for step, action in enumerate(moments(game, drawer(0))):
        seat, before, view = step % 8, game.state.tobytes(), game.view(game.player)
        state = env.privileged_state(f"player_{seat}")
        assert game.state.tobytes() == before and len(state) == parts["next_draws"].stop
        hidden = np.where(np.array(view.grids) == HIDDEN, game.cards, 0)
        assert EMPTY not in hidden
        assert state[parts["face_down_cards"]] * 6 == pytest.approx(np.roll(hidden, -seat, axis=0).ravel())
        assert state[parts["held_value"]] * 6 == pytest.approx(view.held or 0)
        if seat == game.player:
            assert np.array_equal(state[: observation_size(8)], view.observation())
        draws = np.round(state[parts["next_draws"]] * 6).tolist()
        assert not any(draws[view.pile_size :])
        foretold[step] = len(drawn), draws[: view.pile_size]
        if action == DRAW:
            (ahead := game.copy()).step(DRAW)
            drawn.append(ahead.view(game.player).held)
    assert {len(cards) for _, cards in foretold.values()} == set(range(9))  # the pile ran out
    for first, cards in foretold.values():
        assert cards[: len(drawn) - first] == drawn[first:][: len(cards)]
