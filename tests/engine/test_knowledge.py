"""What a player sees: views, odds, looking ahead, resampling and the observation."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from engine_helpers import drawer, greedy, moments, opened, played, views
from scipy.stats import chisquare

from skyjo_env import BOT_NAMES, DRAW, EMPTY, FLIP, HIDDEN, TAKE, Bot, Game, Phase, Position, Rules, observation_slices
from skyjo_env.engine.state import PHASES
from skyjo_env.spaces import observation_space


def face_down(game):
    shown = np.array(game.view(0).grids)
    return np.array(game.cards)[shown == HIDDEN].tolist()


def after_reshuffle(games):
    return next(game for game in games if game.view(0).phase is Phase.CHOOSING and Position.of(game.view(0)).pile)


def test_the_samples_reach_every_phase_and_both_pools(sample_games):
    assert {game.view(0).phase for game in sample_games} == set(Phase) - {Phase.REVEAL}
    assert after_reshuffle(sample_games)
    assert any(game.view(0).pile_size == 0 for game in sample_games)


def test_views_are_frozen_values():
    view, same = Game(seed=1).view(0), Game(seed=1).view(0)
    assert view == same == pickle.loads(pickle.dumps(view)) == copy.deepcopy(view) and hash(view) == hash(same)
    assert view != Game(seed=1).view(1) and view != view.after(FLIP, 5)
    with pytest.raises(AttributeError):
        view.player = 1
    view.tables["discard"], view.observation()[:], view.draw_odds[:] = 0, 9, 9
    view.legal_actions.clear()
    assert view == same and view.legal_actions == Game(seed=1).legal_actions()


def test_a_drawn_card_is_private_and_a_taken_one_is_not():
    grids = [[9, 8, 1, 2, 3, 4] * 2, [1, 2, 3, 4, 5, 6] * 2]
    low, high, taken = (opened(grids, discard=7, draws=[card]) for card in (-2, 12, 0))
    low.step(DRAW), high.step(DRAW), taken.step(TAKE)
    assert (low.view(0).held, high.view(0).held, low.view(1).held, taken.view(1).held) == (-2, 12, None, 7)
    assert low.view(1) == high.view(1)
    assert np.array_equal(low.view(1).observation(), high.view(1).observation())


def test_hidden_cards_change_no_view_no_move_and_no_resampled_game(sample_games):
    changed = 0
    for game in sample_games:
        for seat in {0, game.player or 0, game.rules.num_players - 1}:
            other = game.resample(seat, seed=seat)
            changed += other.cards != game.cards
            assert other.view(seat) == game.view(seat)
            assert np.array_equal(other.view(seat).observation(), game.view(seat).observation())
            assert other.resample(seat, 5).state.tobytes() == game.resample(seat, 5).state.tobytes()
            for name in BOT_NAMES if seat == game.player else ():
                assert Bot(name, 0).act(other.view(seat)) == Bot(name, 0).act(game.view(seat))
    assert changed > len(sample_games)


def test_a_resampled_game_plays_on_with_a_fresh_history(sample_games):
    for game in sample_games:
        other = Game.from_view(game.view(1), seed=0)
        assert (other.rounds, other.actions, other.player, other.totals) == ((), [], game.player, game.totals)
        assert played(other).over


def test_after_a_reshuffle_resampling_keeps_the_two_pools_apart(sample_games):
    game = after_reshuffle(sample_games)
    view, drawn, first_slot = game.view(game.player), Counter(), Counter()
    assert not np.allclose(view.draw_odds, view.flip_odds)
    for seed in range(1500):
        other = game.resample(game.player, seed)
        assert sorted(face_down(other)) == sorted(face_down(game))
        first_slot[face_down(other)[0]] += 1
        other.step(DRAW)
        drawn[other.view(other.player).held] += 1
    for counts, odds in (drawn, view.draw_odds), (first_slot, view.flip_odds):
        seen = np.array([counts[card] for card in range(-2, 13)])
        assert not seen[odds == 0].any()
        assert chisquare(seen[odds > 0], 1500 * odds[odds > 0]).pvalue > 1e-3


def test_resampling_deals_anothers_drawn_card_by_its_odds():
    game = played(Game(seed=0), steps=4)
    game.step(DRAW)
    onlooker = 1 - game.player
    held = [game.resample(onlooker, seed).view(game.player).held + 2 for seed in range(1500)]
    assert chisquare(np.bincount(held), 1500 * game.view(onlooker).draw_odds).pvalue > 1e-3


def test_the_odds_of_a_draw_from_an_empty_pile_are_those_of_the_discards_below_the_top(sample_games):
    view = next(v for game in sample_games if (v := game.view(0)).pile_size == 0 and v.phase is Phase.CHOOSING)
    buried = Position.of(view).buried
    assert view.draw_odds == pytest.approx([buried.count(card) / len(buried) for card in range(-2, 13)])


@pytest.mark.parametrize("rules", [Rules(), Rules(num_players=8), Rules(num_players=3, clear_rows=True)], ids=repr)
def test_after_foretells_the_next_view(rules):
    for seed in range(4):
        game = Game(rules, seed)
        for action in moments(game, drawer(seed) if seed % 2 else greedy):
            seat, following = game.player, game.copy()
            ended = following.step(action)
            card = following.view(seat).held if action == DRAW else game.cards[seat][action % 12]
            foretold, real = game.view(seat).after(action, card), following.view(seat)
            if ended:
                assert (foretold.phase, foretold.to_move, foretold.legal_actions) == (Phase.REVEAL, None, [])
            elif foretold != real:  # the lot is not guessed
                sums = [sum(card for card in grid if card != HIDDEN) for grid in real.grids]
                assert real.turns == 0 and sums[foretold.to_move] == sums[real.to_move] == max(sums)


def test_after_refuses_what_cannot_happen():
    game = opened([[-2] * 2 + [1] * 10, [-2] * 2 + [2] * 10], discard=-2)
    view = game.view(game.player)
    for action, card, message in [(DRAW, -2, "none is left"), (DRAW, 13, "-2 to 12"), (DRAW, None, "-2 to 12")]:
        with pytest.raises(ValueError, match=message):
            view.after(action, card)
    with pytest.raises(ValueError, match="illegal"):
        view.after(0, 5)
    assert view.after(TAKE).held == -2


def plain_observation(view):
    """The observation as docs/environment.md describes it."""
    rules, known = view.rules, Position.of(view)
    seats = np.roll(np.arange(rules.num_players), -view.player)
    grids, values = np.array(view.grids)[seats], np.arange(-2, 13)
    shown, own, mean = np.where(grids <= 12, grids, 0), grids[0], view.flip_odds @ values
    in_play = view.discard if view.held is None else view.held
    others = np.array([[own[3 * (slot // 3) + (slot + step) % 3] for step in (1, 2)] for slot in range(12)])
    unseen = view.tables[0]["unseen"]
    pool = known.buried if view.pile_size == 0 else known.pile
    return {
        "cards": shown / 6,
        "face_down": grids == HIDDEN,
        "empty": grids == EMPTY,
        "expected_sum": (shown.sum(1) + mean * (grids == HIDDEN).sum(1)) / 30,
        "face_down_count": (grids == HIDDEN).sum(1) / 12,
        "totals": np.array(view.totals)[seats] / rules.target_score,
        "to_move": seats == view.to_move,
        "starter": seats == known.starter,
        "finisher": seats == view.finisher,
        "phase": np.arange(PHASES) == list(Phase).index(view.phase),
        "discard": values == view.discard,
        "discard_value": (view.discard or 0) / 6,
        "held": values == view.held,
        "held_value": (view.held or 0) / 6,
        "gains": (np.where(own == HIDDEN, mean, own) - in_play) / 6 * (own != EMPTY),
        "matches": (others == in_play).mean(1) * (own != EMPTY),
        "pairs": (others == own[:, None]).any(1) & (own <= 12),
        "face_down_pool": unseen / 10,
        "draw_pool": (unseen if pool is None else np.array([pool.count(card) for card in values])) / 10,
        "pile_size": view.pile_size / 150,
        "reshuffled": known.pile is not None,
        "turns_left": max(1 - view.turns / (rules.max_turns * rules.num_players), 0),
        "rounds_left": 1 - view.round / rules.max_rounds,
        "variant": [
            100 / (100 + rules.target_score),
            rules.penalty != "off",
            "tied" in rules.penalty,
            rules.clear_rows,
        ],
    }


def test_the_observation_is_as_documented(sample_games):
    seen = [view for game in sample_games for view in views(game)[:3]]
    for seed, penalty in enumerate(["off", "tied_or_beaten"]):
        game = Game(Rules(3, target_score=50, penalty=penalty, clear_rows=True), seed, deck=[3] * 8 + [-2] * 5)
        seen += [game.view(step % 3) for step, _ in enumerate(moments(game, greedy))]
    for view in seen:
        observation, expected = view.observation(), plain_observation(view)
        assert list(expected) == list(observation_slices(view.rules))
        assert np.abs(observation - np.hstack([np.ravel(part) for part in expected.values()])).max() < 1e-5
        assert observation in observation_space(view.rules)


def test_the_extreme_observations_lie_in_the_space():
    for worst, best in (12, -2), (-2, 12):
        grid = [worst, worst] + [HIDDEN] * 10
        for totals in [99, 99], [-17 * 200] * 2:
            assert Position([grid, grid], totals, best).view(Rules()).observation() in observation_space(Rules())


def test_situations_that_need_different_moves_look_different():
    grids = [[5, 5] + [HIDDEN] * 10, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, HIDDEN]]
    finished = [grids[0], [*grids[1][:11], 12]]
    base = {"grids": grids, "totals": [0, 0], "discard": 7}
    changes = [
        {},
        {"totals": [99, 0]},
        {"totals": [0, 99]},
        {"grids": finished, "finisher": 1},
        {"held": 5, "phase": Phase.HOLDING_DRAWN},
        {"held": 5, "phase": Phase.HOLDING_TAKEN},
        {"buried": [5, 5]},
        {"turns": 199},
        {"round": 199},
    ]
    assert len({Position(**base | change).view(Rules()).observation().tobytes() for change in changes}) == len(changes)
