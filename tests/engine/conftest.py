import pytest
from engine_helpers import samples


@pytest.fixture(scope="session")
def _sample_games():
    return samples()


@pytest.fixture
def sample_games(_sample_games):
    return [game.copy() for game in _sample_games]
