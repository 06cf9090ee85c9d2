"""The countdown's scalars, against rounds that are really played to the turn limit."""

import pytest
from value_helpers import ALL_RULES, games_along, scalars_of

from skyjo_agents.value.features.countdown import COUNTDOWN_NAMES
from skyjo_env import TAKE, Game, Phase, Rules


def countdown(view, seat):
    scalars = scalars_of(view, seat)
    return {name: scalars[name] for name in COUNTDOWN_NAMES}


def views_before_each_turn_of_a_stalemate(rules):
    """Everyone opens slots 0 and 1, and then swaps the top discard into slot 0 for ever."""
    game, views = Game(rules, seed=1), []
    while not game.over:
        view = game.view(game.player)
        if view.phase is Phase.CHOOSING:
            views.append(view)
        game.step(TAKE if view.phase is Phase.CHOOSING else min(view.legal_actions))
    return views


@pytest.mark.parametrize("players", [2, 3, 8])
def test_they_count_the_turns_that_remain_and_know_who_has_the_last(players):
    views = views_before_each_turn_of_a_stalemate(Rules(players, max_rounds=1, max_turns=22))
    assert len(views) == 22 * players
    for left, view in enumerate(reversed(views), start=1):
        for seat in range(players):
            expected = {
                "turn_limit_closeness": 2 / (1 + left / players),
                "own_turn_is_last": 1 if seat == views[-1].player else -1,
                "1_turn_left": left == 1,
                **{f"{count}_turns_left": left == count for count in (2, 3, 4)},
            }
            is_near = left <= 20 * players
            assert countdown(view, seat) == pytest.approx({name: is_near * value for name, value in expected.items()})


def test_they_are_zero_once_a_finisher_has_lifted_the_limit_and_in_an_ordinary_round():
    views = [game.view(0) for game in games_along(Rules(max_turns=19, target_score=200), seed=1, every=1)]
    assert {view.finisher is None for view in views} == {True, False}
    for view in views:
        assert any(countdown(view, 0).values()) == (view.finisher is None)
    assert not any(any(countdown(game.view(0), 0).values()) for game in games_along(ALL_RULES[0], seed=1))
