"""Games and views print as their tables, and show no more than their reader may know."""

from types import SimpleNamespace

import pytest

from skyjo_env import DRAW, FLIP, HIDDEN, AgentError, Game, Position, Rules
from skyjo_env.agent import ask
from skyjo_env.envs.vector import VectorEnv

TABLE = """round 1, discard 5: player 1 drew {}

player 0, total 0   player 1, total 0
 1  ?  ?  ?          7  ?  ?  ?
 2  ?  ?  ?          8  ?  ?  ?
 ?  ?  ?  ?          ?  ?  ?  ?"""


@pytest.fixture
def game():
    game = Game(seed=0, deck=[1, 2, *[9] * 10, 7, 8, *[6] * 10, 5, 11])
    for action in FLIP, FLIP + 1, FLIP, FLIP + 1, DRAW:
        game.step(action)
    return game


def test_only_the_drawers_view_prints_the_drawn_card(game):
    assert str(game.view(1)) == TABLE.format(11)
    assert str(game.view(0)) == str(game) == TABLE.format("a card")


def test_a_notebook_shows_the_same(game):
    for shown in game, game.view(1):
        parts = []
        shown._repr_pretty_(SimpleNamespace(text=parts.append), False)
        assert parts == [str(shown)]


def test_errors_quote_a_view_in_one_line(game):
    with pytest.raises(AgentError) as raised:
        ask(SimpleNamespace(act=lambda view: DRAW), game.view(1))
    assert str(raised.value).endswith(
        "in <View of player 1, round 1, discard 5: player 1 drew 11; totals [0, 0]; "
        "grids [1 ? ? ? / 2 ? ? ? / ? ? ? ?] [7 ? ? ? / 8 ? ? ? / ? ? ? ?]>"
    )
    last_turn = Position([[1, 2, 3] * 4, [4, 5, *[HIDDEN] * 10]], [0, 0], 9, to_move=1, finisher=0)
    with pytest.raises(ValueError, match="no move left in the round of <View") as raised:
        VectorEnv(rules=Rules(), seat=0, position=last_turn).reset()
    assert "\n" not in str(raised.value)
