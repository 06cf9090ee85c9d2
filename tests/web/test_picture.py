import numpy as np
import pytest

from skyjo_env import DRAW, Bot, Game, Rules
from skyjo_env.render.picture import render_picture


@pytest.mark.parametrize("players", range(2, 9))
def test_frames_keep_one_size_that_video_encoders_accept(players):
    game, bot = Game(Rules(num_players=players, max_rounds=1), seed=1), Bot("greedy")
    first = render_picture(game.view(0))
    while not game.over:
        game.step(bot.act(game.view(game.player)))
    last = render_picture(game.view(0))
    assert first.dtype == np.uint8
    assert first.shape == last.shape
    assert (first.shape[0] % 16, first.shape[1] % 16, first.shape[2]) == (0, 0, 3)
    assert (first != last).any()


def test_a_picture_shows_a_drawn_card_only_to_its_holder():
    games = [Game(deck=[9, 9, *[hidden] * 4, *range(6), *range(12), 7, hidden]) for hidden in (4, 11)]
    for game in games:
        for action in 12, 13, 12, 13, DRAW:
            game.step(action)
    assert np.array_equal(*(render_picture(game.view(1)) for game in games))
    assert not np.array_equal(*(render_picture(game.view(0)) for game in games))
