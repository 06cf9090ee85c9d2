"""Fewer columns, other decks, and drawing with replacement. The oracle checks their play."""

import copy
import dataclasses
import json
import pickle
from collections import Counter
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from engine_helpers import drawer, flip_everything, moments, played, views
from pettingzoo.test import api_test

import skyjo_env
from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, Batch, Bot, Game, Position, Rules, Views, observation_slices
from skyjo_env.spaces import observation_space

MINI = Rules.mini()
TIGHT = Rules(3, columns=2, copies="-2..2:4", max_rounds=2)  # two cards to spare
ENDLESS = Rules(copies={-2: 1, 7: 2}, with_replacement=True, max_turns=300, max_rounds=1)
GONE = [EMPTY] * 6


def stalling(game):
    return DRAW if DRAW in (legal := game.legal_actions()) else legal[0]


def test_rules_are_equal_hashable_and_frozen_however_the_deck_was_given():
    small = {"columns": 2, "with_replacement": True, "max_rounds": 1, "max_turns": 15}
    given = [
        {11: 10, -1: 10, 2: 10, 6: np.int8(10), 0: 0},
        Counter([-1, 2, 6, 11] * 10),
        "-1:10,2:10,6:10,11:10",
        " −1 = 10; 2: 10\n6..6:10, +11:10,",
        '{"-1": 10, "2": 10, "6": 10, "11": 10}',
        str(MINI.copies),
    ]
    stored = [json.loads(json.dumps(each)) for each in (dataclasses.asdict(MINI), vars(MINI), MINI.as_dict())]
    copies = copy.copy(MINI), pickle.loads(pickle.dumps(MINI)), dataclasses.replace(MINI), Rules.named("Mini")
    assert {*(Rules(copies=each, **small) for each in given), *(Rules(**each) for each in stored), *copies} == {MINI}
    assert MINI.copies == {-1: 10, 2: 10, 6: 10, 11: 10} and Rules(copies=str(Rules().copies)) == Rules()
    assert list(Rules(copies=dict(Rules().copies)).as_dict())[-1] == "clear_rows"
    with pytest.raises(TypeError, match="frozen"):
        MINI.copies[0] = 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"columns": 1}, "columns must be an integer from 2 to 4"),
        ({"with_replacement": 1}, "True or False"),
        ({"copies": {13: 10}}, "a value in copies must be an integer from -2 to 12"),
        ({"copies": {0: 16}}, "the copies of 0 must be an integer from 0 to 15"),
        ({"copies": {0: 1.0}}, "the copies of 0 must be"),
        ({"copies": "1..12:15"}, "copies has 180 cards, but a deck has 1 to 150"),
        ({"copies": {}, "with_replacement": True}, "copies has 0 cards"),
        ({"copies": "1..5:10,3:2"}, "lists 3 twice"),
        ({"copies": "1-12:10"}, "'1-12:10' is not value:number"),
        ({"copies": [10] * 15}, "copies must map values to numbers"),
        ({"copies": "1..5:5"}, "the deck is too small: copies has 25 cards, and 2 players with 4 columns need 26"),
    ],
)
def test_bad_rules_are_refused_by_name(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Rules(**fields)


def test_with_replacement_cards_come_by_their_weights_whatever_came_before():
    game, cards = Game(ENDLESS, seed=0), []
    for _ in moments(game, stalling):
        view = game.view(game.player)
        cards += [] if view.held is None else [view.held]
        assert (view.pile_size, view.draw_odds[0], view.flip_odds[0]) == (3, 1 / 3, 1 / 3) and len(view.discards) <= 2
    low = np.array(cards) == -2
    assert len(low) == 600 and low.mean() == pytest.approx(1 / 3, abs=0.05)
    for lag in 1, 150:
        assert abs(np.corrcoef(low[lag:], low[:-lag])[0, 1]) < 0.15


def test_the_lowest_score_of_any_deck_stays_within_the_observation_space():
    rules = Rules(copies={-2: 15, -1: 15}, max_rounds=1)
    game = Game(rules, seed=0, deck=[-2, -2, -1] * 4)
    for action in [FLIP, FLIP + 1] * 2:
        game.step(action)
    assert flip_everything(game).scores[0] == -20 and game.view(0).observation() in observation_space(rules)
    assert observation_space(Rules(columns=2, copies="0..5:9")) == observation_space(Rules())
    assert observation_space(Rules()).low.min() == -34


def test_a_stacked_deck_must_be_of_these_cards():
    assert Game(MINI, deck=[11, 11, 2] * 4 + [6]).cards == ((11, 11, 2) * 2 + (EMPTY,) * 6,) * 2
    assert Game(MINI, deck=[2] * 150).view(0).discard == 2
    for rules, deck, cause in (MINI, [5], "1 cards of 5, but the game has 0"), (TIGHT, [0] * 5, "the game has 4"):
        for start in Game, lambda rules, deck: Batch(rules, 1).reset(options={"deck": deck}):
            with pytest.raises(ValueError, match=cause):
                start(rules, deck=deck)


@pytest.mark.parametrize("rules", [MINI, TIGHT, ENDLESS], ids=["mini", "tight", "endless"])
def test_records_positions_and_resampling_hold_at_every_moment(rules):
    game = Game(rules, seed=2)
    for move, _ in enumerate(moments(game, stalling if rules is ENDLESS else drawer(0))):
        if move % (131 if rules is ENDLESS else 3) == 0:
            view, other = game.view(game.player), 1 - game.player % 2
            assert Position.of(view).view(rules) == view == Views(rules, view.tables)[0]
            for each in game, game.resample(other, seed=1):
                read = Game.from_json(each.to_json())
                assert read.view(other) == game.view(other)
                assert views(played(read, drawer(1), 40)) == views(played(each.copy(), drawer(1), 40))
    assert Game.from_json(game.to_json()).rounds == game.rounds


def test_a_stored_record_opens_and_only_other_cards_need_its_version():
    text = (Path(__file__).parent / "fixtures" / "match_v3.json").read_text(encoding="utf-8")
    game = Game.from_json(text)
    assert (game.rules, game.over, game.to_json()) == (MINI, True, text.strip())
    assert [json.loads(each.to_json())["version"] for each in (game, Game())] == [3, 1]
    record = json.loads(text)
    record["rounds"][0]["draws"][0] = 5
    with pytest.raises(ValueError, match="the draw pile holds no 5"):
        Game.from_json(json.dumps(record))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"grids": [[2, 2] + [HIDDEN] * 10] * 2}, "player 1, column 3, row 1: must be empty, as a grid has 2 columns"),
        ({"grids": [[2, 2] + [HIDDEN] * 4] * 2}, "fill up its 2 columns with EMPTY"),
        ({"grids": [[2] + [HIDDEN] * 5 + GONE] * 2}, "has 5 cards face down, but must have 1 to 4"),
        ({"discard": 5}, "the discard: the deck has no 5"),
        ({"pile": [2]}, "nothing is reshuffled"),
    ],
)
def test_impossible_positions_are_refused(change, cause):
    position = Position([[2, 2] + [HIDDEN] * 4 + GONE] * 2, [0, 0], discard=2, buried=[2] * 30)
    assert position.view(MINI).discards == (2, 2)
    with pytest.raises(ValueError, match=cause):
        dataclasses.replace(position, **change).view(MINI)


def test_the_observation_has_its_shape_and_this_decks_cards():
    view, parts = Game(MINI, seed=0).view(0), observation_slices(MINI)
    full, plain = view.observation(), view.observation("no_counts")
    assert parts == observation_slices(Rules()) and full[parts["empty"]].tolist() == ([0] * 6 + [1] * 6) * 2
    assert np.flatnonzero(full[parts["draw_pool"]] == 1).tolist() == [1, 4, 8, 13]
    assert [full[parts["expected_sum"]][0], plain[parts["expected_sum"]][0]] == pytest.approx([6 * 4.5 / 30] * 2)
    assert str(view).splitlines()[-1].split() == ["?"] * 4


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("rules", [MINI, TIGHT], ids=["mini", "tight"])
def test_the_environments_take_them(rules):
    api_test(skyjo_env.env(**rules.as_dict(), illegal="forfeit"), 200)
    vector, bot = gymnasium.make_vec("Skyjo-v0", 8, rules=rules, opponents="expert"), Bot("random", 0)
    (observation, info), batch, ended = vector.reset(seed=0), Batch(rules, 8, seed=0, transitions=True), np.zeros(2)
    batch.reset()
    for _ in range(150):
        observation, _, done, _, info = vector.step(info["action_mask"].argmax(axis=1))
        ended += done.sum(), batch.step(bot.act_batch(batch.views())).done.sum()
        assert observation in vector.observation_space
    resumed = Batch(rules, 8, transitions=True)
    resumed.load_state_dict(batch.state_dict())
    assert ended.min() > 0 and np.array_equal(resumed.privileged_state(), batch.privileged_state())
    assert skyjo_env.env(rules="mini", num_players=3).rules == dataclasses.replace(MINI, num_players=3)
