"""What a view says of the match's past, and how a batch tells its matches apart."""

import pickle

import numpy as np
import pytest
from engine_helpers import GREEDY, drawer, moments, played

from skyjo_env import DRAW, FLIP, HIDDEN, TAKE, Batch, Game, Move, Phase, Rules, Views
from skyjo_env.envs.vector import VectorEnv


@pytest.mark.parametrize("rules", [Rules(3, max_rounds=3, target_score=500), Rules(8, 500, 3, max_turns=2)])
def test_the_history_is_what_each_player_saw(rules):
    game, moves = Game(rules, seed=1), []
    for action in moments(game, drawer(0)):
        for seat in 0, 1:
            seen = [move._replace(card=None) if move.action == DRAW and move.player != seat else move for move in moves]
            assert list(game.view(seat).history) == seen
        view, after = game.view(game.player), game.copy()
        after.step(action)
        card = after.view(view.player).held if action == DRAW else game.cards[view.player][action % 12]
        held = view.discard if action == TAKE else view.held
        moves.append(Move(view.player, action, card if view.shows_card(action) else None, held, view.round))
        assert view.after(action, card).history == (*view.history, moves[-1])
    assert len(game.view(0).history) == len(game.actions) and moves[-1].round == 2


def test_nothing_in_a_view_tells_a_hidden_card_or_anothers_draw():
    def waiting_view(face_down, drawn):
        game = Game(seed=face_down, deck=[1, 2, *[face_down] * 5, *[0] * 5, 7, 8, *[9] * 10, 5, drawn])
        for action in FLIP, FLIP + 1, FLIP, FLIP + 1, DRAW:
            game.step(action)
        return game.view(0)

    first, second = waiting_view(3, 11), waiting_view(4, -2)
    assert first.history[-1] == Move(1, DRAW, None, None, 0)
    assert pickle.dumps(first) == pickle.dumps(second)
    assert pickle.loads(pickle.dumps(first)).history == first.history


def test_the_past_does_not_change_how_views_compare():
    game = played(Game(seed=2), steps=20)
    view, anew = game.view(game.player), game.resample(game.player, 0).view(game.player)
    assert (view, hash(view), view.discards) == (anew, hash(anew), anew.discards)
    assert (len(view.history), anew.history) == (20, ())


def test_the_discards_are_the_cards_thrown_away():
    game = Game(seed=0, deck=[*range(1, 13), *range(1, 13), 0, 9, -1, 4])
    for action in FLIP, FLIP + 1, FLIP, FLIP + 2, DRAW, FLIP + 5, DRAW, 11, DRAW, FLIP + 6:
        game.step(action)
    assert game.view(0).discards == (0, 9, 12, 4)
    game.step(TAKE)
    assert game.view(1).discards == (0, 9, 12)


def test_a_batch_gives_the_history_of_a_game_and_keeps_what_it_gave():
    rules = Rules(3)
    batch, game, match, kept = Batch(rules, 2, seed=4), Game(rules, 4, match=1), 1, []
    batch.reset()
    while match < 5:
        views = batch.views()
        kept.append((views, game.view(game.player).history))
        assert views.first[1] == (game.view(0).round == 0 and game.view(0).grids[game.player] == (HIDDEN,) * 12)
        actions = GREEDY.act_batch(views)
        batch.step(actions), game.step(actions[1])
        if game.over:
            match += 2
            game = Game(rules, 4, match=match)
    assert all(views[1].history == views[::-1][0].history == history for views, history in kept[::7])
    assert max(len(history) for _, history in kept) > 256


def test_keys_tell_games_seats_and_environments_apart_and_last_through_a_match():
    batches, keys = [Batch(Rules(3), 4, seed=0) for _ in range(2)], {}
    for number, batch in enumerate(batches):
        step = batch.reset()
        for _ in range(100):
            views = batch.views()
            assert views.key.tolist() == Views.of(*views).key.tolist()
            for row, key in enumerate(views.key.tolist()):
                assert keys.setdefault((number, row, step.player[row]), key) == key
            step = batch.step(GREEDY.act_batch(views))
    assert len(set(keys.values())) == len(keys) == 24


def test_views_of_several_games_have_their_own_keys():
    fresh, running = Game(seed=1), played(Game(seed=1), steps=6)
    views = Views.of(fresh.view(0), running.view(running.player))
    assert views.first.tolist() == [True, False] and len(set(views.key // 8)) == 2


def test_the_learners_view_has_its_history_after_a_forfeit_too():
    env = VectorEnv(1, seat=1, illegal="forfeit")
    env.reset(seed=0)
    before = env.view(0).history
    env.step(np.array([0]))
    assert env.view(0).phase is Phase.OVER and env.view(0).history == before and len(before) == 2


def test_the_history_acts_as_a_tuple():
    history = played(Game(Rules(3, 500, 3, max_turns=2), seed=1)).view(1).history
    moves = tuple(history)
    assert history == moves and moves == history and hash(history) == hash(moves) and history != moves[1:]
    assert [history[index] for index in range(-len(moves), len(moves))] == [*moves, *moves]
    assert all(history[part] == moves[part] for part in (slice(5, 40), slice(-3, None), slice(None, None, -7)))
    assert (tuple(reversed(history)), history + moves, moves + history) == (moves[::-1], 2 * moves, 2 * moves)
    assert (repr(history), pickle.loads(pickle.dumps(history)), moves[9] in history) == (repr(moves), moves, True)
    with pytest.raises(IndexError):
        history[len(moves)]


def test_reading_the_history_at_every_move_unpacks_only_what_is_read(monkeypatch):
    game, made, make = Game(seed=0), [], Move.__new__
    monkeypatch.setattr(Move, "__new__", lambda *fields: made.append(None) or make(*fields))
    for count, _ in enumerate(moments(game, drawer(0))):
        history = game.view(0).history
        assert len(history) == count and (not count or history[-1].action == game.actions[-1])
    assert len(made) == count > 50


def test_a_forfeit_at_a_rounds_start_leaves_the_moves_in_their_rounds():
    game = Game(Rules(max_turns=2), seed=0)
    while not game.step(game.legal_actions()[0]):
        pass
    game.forfeit()
    assert {move.round for move in game.view(0).history} == {0}
