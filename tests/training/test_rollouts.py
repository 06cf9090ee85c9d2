import numpy as np
import pytest

from skyjo_agents import advantages, sample_actions


def test_advantages_follow_each_seats_own_moves():
    # One game. Seat 1 ends a round with move 3, which pays seat 0 too; then another round begins.
    player = np.array([0, 0, 1, 1, 1, 0, 1])[:, None]
    value = np.float32([1, 2, -1, -2, 0.5, 7, 1.5])[:, None]
    rewards, ended = np.zeros((7, 1, 2), np.float32), np.zeros((7, 1), bool)
    rewards[3, 0], ended[3] = (4, -4), True
    advantage, known = advantages(player, value, rewards, ended, gae_lambda=0.5)
    assert advantage[:, 0].tolist() == [
        (2 - 1) + 0.5 * (4 - 2),
        4 - 2,  # paid on the other's move, and nothing of the next round's value 7
        (-2 + 1) + 0.5 * (-4 + 2),
        -4 + 2,
        1.5 - 0.5,  # leads to move 6, past the other seat's
        0,
        0,
    ]
    assert known[:, 0].tolist() == [True] * 5 + [False] * 2
    whole, _ = advantages(player, value, rewards, ended, gae_lambda=1)
    assert (whole + value)[:4, 0].tolist() == [4, 4, -4, -4]


def test_sampling_follows_the_probabilities():
    actions = sample_actions(np.tile(np.float32([0, 0.25, 0, 0.75, 0]), (20_000, 1)), np.random.default_rng(0))
    counts = np.bincount(actions, minlength=5)
    assert not counts[::2].any() and counts[1] == pytest.approx(5000, abs=250)


def plain_return(step, player, value, action_value, rewards, ended, trace, gamma):
    """The definition, for one game. None if the rollout stops first."""
    seat, paid = player[step], 0.0
    for later in range(step, len(player)):
        if later > step and player[later] == seat:
            rest = plain_return(later, player, value, action_value, rewards, ended, trace, gamma)
            return paid + gamma * (value[later] + (0 if rest is None else trace * (rest - action_value[later])))
        paid += rewards[later, seat]
        if ended[later]:
            return paid
    return None


@pytest.mark.parametrize(("trace", "gamma"), [(0, 1), (0.6, 1), (1, 0.9)])
def test_the_returns_are_those_of_expected_sarsa(trace, gamma):
    generator = np.random.default_rng(0)
    player = generator.integers(3, size=(30, 5))
    value, action_value = generator.normal(size=(2, 30, 5))
    rewards = generator.normal(size=(30, 5, 3))
    ended = generator.random((30, 5)) < 0.1
    advantage, known = advantages(player, value, rewards, ended, trace, action_value, gamma)
    for step, game in np.ndindex(30, 5):
        arrays = (each[:, game] for each in (player, value, action_value, rewards, ended))
        expected = plain_return(step, *arrays, trace, gamma)
        assert known[step, game] == (expected is not None)
        assert advantage[step, game] == pytest.approx(0 if expected is None else expected - value[step, game])
    assert known.any() and not known.all()


def test_the_movers_rewards_alone_are_refused_with_the_shapes():
    flat = np.zeros((4, 2), int)
    with pytest.raises(ValueError, match=r"rewards must be \[steps, games, players\].*rewards \[4, 2\]"):
        advantages(flat, flat, flat, flat, 0.5)
