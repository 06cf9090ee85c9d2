"""Copies of a game, and what `Rules`, `Game` and `Position` refuse."""

import copy
import dataclasses
import pickle
import random

import numpy as np
import pytest
from engine_helpers import drawer, greedy, moments, played, views
from hypothesis import given, settings
from hypothesis import strategies as st

from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Bot, Game, IllegalAction, Phase, Position, Rules

COPIERS = [Game.copy, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))]


@pytest.mark.parametrize("copier", COPIERS, ids=["method", "shallow", "deep", "pickle"])
def test_a_copy_continues_identically_from_every_phase(sample_games, copier):
    for game in sample_games:
        before, other = game.to_json(), copier(game)
        played(other, drawer(1), steps=150)
        assert game.to_json() == before
        played(game, drawer(1), steps=150)
        assert (views(other), other.cards, other.rounds) == (views(game), game.cards, game.rounds)
        assert other.to_json() == game.to_json()


def test_global_generators_play_no_part():
    game = Game(seed=4)
    for step, _ in enumerate(moments(game, greedy)):
        random.seed(step), np.random.seed(step)
    assert game.to_json() == played(Game(seed=4)).to_json()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"num_players": 1}, "num_players must be an integer from 2 to 8, not 1"),
        ({"num_players": 9}, "from 2 to 8"),
        ({"num_players": 2.0}, "from 2 to 8"),
        ({"target_score": 0}, "target_score must be an integer from 1 to 10000"),
        ({"max_rounds": 2**16 + 1}, "max_rounds must be"),
        ({"max_turns": True}, "max_turns must be"),
        ({"penalty": "beatn"}, "did you mean 'beaten'.*'tied_or_beaten', 'off'"),
        ({"clear_rows": "no"}, "True or False"),
        ({"players": 4}, "unknown keyword 'players' .did you mean 'num_players'"),
    ],
)
def test_bad_rules(keywords, message):
    with pytest.raises(ValueError, match=message):
        Rules.from_keywords(keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"deck": [-2] * 6}, "6 cards of -2, but the game has 5"),
        ({"deck": [0, 13]}, "card 1 of the deck must be an integer from -2 to 12"),
        ({"deck": [0, 256]}, "from -2 to 12"),
        ({"deck": [1.0]}, "from -2 to 12"),
        ({"deck": iter(int, 1)}, "at most 150"),
        ({"deck": "123"}, "a list of cards"),
        ({"deck": np.array(3)}, "a list of cards"),
        ({"seed": -1}, "seed must be an integer from 0"),
        ({"seed": 1.5}, "seed must be"),
        ({"rules": 4}, "must be a Rules"),
    ],
)
def test_bad_games(keywords, message):
    with pytest.raises(ValueError, match=message):
        Game(**keywords)


def test_an_unknown_bot_or_seat_names_the_allowed_ones():
    with pytest.raises(ValueError, match="'random', 'greedy', 'guide', 'expert'"):
        Bot("best")
    for seat in -1, 2, None:
        with pytest.raises(ValueError, match="from 0 to 1"):
            Game().view(seat)


def test_step_accepts_exactly_the_legal_actions_and_a_refusal_changes_nothing(sample_games):
    for game in sample_games:
        legal, state, actions = game.legal_actions(), game.state.tobytes(), game.actions
        for action in [*range(-1, 27), 64 + DRAW, 2**70, 24.0, "24", None, True, [24], np.array([24])]:
            if type(action) is int and action in legal:
                game.copy().step(action)
                continue
            with pytest.raises(IllegalAction):
                game.step(action)
        assert (game.state.tobytes(), game.actions) == (state, actions)


def test_a_refusal_says_what_is_allowed():
    with pytest.raises(IllegalAction, match=r"action 3 is illegal: player . must draw or take.*\[24, 25\]"):
        played(Game(seed=0), steps=4).step(3)
    with pytest.raises(IllegalAction, match="the match is over"):
        played(Game(seed=0)).step(DRAW)


def test_numpy_integers_are_actions():
    game = Game(seed=0)
    for action in np.int64(FLIP), np.uint8(FLIP + 1), np.array(FLIP), np.int32(FLIP + 1):
        game.step(action)
    assert game.actions == [12, 13, 12, 13] and {type(action) for action in game.actions} == {int}


def test_a_forfeit_loses_from_every_phase_and_shows_no_hidden_card(sample_games):
    for game in sample_games:
        if not game.over:
            offender, onlooker = game.player, game.view((game.player + 1) % game.rules.num_players)
            game.forfeit()
            after = game.view(onlooker.player)
            assert game.over and offender not in game.winners and game.rounds[-1].finisher is None
            assert game.totals[offender] == {2: 99 + 280 + 1, 8: 2 * 280 + 1}[game.rules.num_players]
            assert (after.grids, after.held) == (onlooker.grids, None)
            assert np.array_equal(after.flip_odds, onlooker.flip_odds)
        with pytest.raises(IllegalAction, match="the match is over"):
            game.forfeit()
        assert Position.of(game.view(0)).view(game.rules) == game.view(0)


def test_a_position_is_the_movers_view(sample_games):
    for game in sample_games:
        view = game.view(game.player or 0)
        assert Position.of(view).view(game.rules) == view


H = HIDDEN
OPEN = [1, 2] + [H] * 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grids": [OPEN]}, "each of 2 players"),
        ({"grids": [OPEN, OPEN[1:]]}, "player 2 has 11 slots"),
        ({"grids": [OPEN, [1, 2, 15, *OPEN[3:]]]}, "player 2, column 1, row 3: a card must be"),
        ({"grids": [OPEN, [4, 4, 4, *OPEN[3:]]]}, "player 2, column 1, row 1: these equal cards"),
        ({"grids": [OPEN, [4, 4, EMPTY, *OPEN[3:]]]}, "only whole columns are cleared"),
        ({"grids": [OPEN, [H] * 12]}, "player 2 has 12 cards face down, but must have 1 to 10"),
        ({"grids": [OPEN, list(range(12))]}, "player 2 has 0 cards face down"),
        ({"finisher": 1}, "must have 0 as the finisher"),
        ({"buried": [-2] * 6}, "one -2 too many"),
        ({"pile": [3]}, "cards are unseen"),
        ({"totals": [0, 100]}, "player 2's total"),
        ({"to_move": 2}, "to_move must be"),
        ({"to_move": None}, "somebody must be to move"),
        ({"held": 3}, "does not fit the phase"),
        ({"discard": None}, "the top discard is missing"),
        ({"phase": "drawing"}, "unknown phase"),
        ({"phase": Phase.REVEAL, "to_move": None}, "somebody must be to move"),
        ({"phase": Phase.OPENING, "buried": [3]}, "during the opening"),
        ({"phase": Phase.OVER, "to_move": None, "held": 3}, "does not fit the phase"),
        ({"turns": 200}, "turns must be"),
        ({"scores": [1, 2]}, "no scores before"),
    ],
)
def test_impossible_positions(change, message):
    with pytest.raises(ValueError, match=message):
        Position(**{"grids": [OPEN, OPEN], "totals": [0, 0], "discard": 5} | change).view(Rules())


NUMBERS = st.integers(-3, 16) | st.sampled_from([127, 128, 256, 2**15, 2**31, -(2**63)])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_changed_position_is_refused_or_plays_to_its_end(_sample_games, data):
    game = data.draw(st.sampled_from(_sample_games))
    fields = dataclasses.asdict(Position.of(game.view(game.player or 0)))
    for name in data.draw(st.lists(st.sampled_from(sorted(fields)), min_size=1, max_size=2)):
        if name == "grids":
            data.draw(st.sampled_from(fields[name]))[data.draw(st.integers(0, 11))] = data.draw(NUMBERS)
        elif name in ("buried", "pile", "totals", "scores"):
            fields[name] = (fields[name] or [])[data.draw(st.integers(0, 1)) :] + data.draw(st.lists(NUMBERS))
        else:
            fields[name] = data.draw(st.sampled_from(Phase) if name == "phase" else st.none() | NUMBERS)
    try:
        view = Position(**fields).view(game.rules)
    except ValueError:
        return
    assert np.isfinite(view.observation()).all()
    game = Game.from_view(view, seed=0)
    while not game.over and not game.rounds:
        game.step(max(set(game.legal_actions()) - {TAKE}))
        assert all(game.state["table"][pool].min() >= 0 for pool in ("unseen", "pile", "discards"))
