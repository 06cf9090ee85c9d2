import pytest

from skyjo_agents import load
from skyjo_agents.web.lobby import Lobby
from skyjo_env import Bot, Game, Rules


@pytest.fixture
def make_lobby():
    """A lobby whose matches are seeded, and may have a stacked deck or further agents."""

    def make(deck=None, seed=3, **agents):
        agents = {"champion": load("champion"), "greedy": Bot("greedy"), **agents}
        return Lobby(agents, ["champion"], Rules(), lambda rules: Game(rules, seed, deck))

    return make
