import gc
import weakref
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

from skyjo_env import AgentError, Bot, Pool
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.vector import VectorEnv


class Network:
    """Plays as greedy, but from Python, and notes the size of each call."""

    name = "network"

    def __init__(self):
        self.calls, self.bot = [], Bot("greedy")

    def act(self, view):
        return self.bot.act(view)

    def act_batch(self, views):
        self.calls.append(len(views))
        return self.bot.act_batch(views)


class Wanderer:
    def reset(self, seed):
        self.seed, self.generator = seed, np.random.default_rng(seed)

    def act(self, view):
        assert view.player == view.to_move
        return self.generator.choice(view.legal_actions)


def play(env, steps, seed=None):
    """Random legal moves, the same every time. Returns all the observations and rewards."""
    generator, trace = np.random.default_rng(0), []
    if seed is not None:
        env.reset(seed=seed)
    for _ in range(steps):
        masks = env.action_masks()
        trace.append(env.step((masks * (1 + generator.random(masks.shape))).argmax(1))[:2])
    return trace


def names(env, game):
    return [agent and agent.name for agent in env.lineup(game)]


def test_an_agent_object_plays_the_same_matches_as_the_compiled_bot():
    np.testing.assert_equal(play(VectorEnv(5, opponents=Network()), 200, 1), play(VectorEnv(5), 200, 1))


def test_a_network_gets_one_call_a_move_and_a_bot_none(monkeypatch):
    network = Network()
    VectorEnv(64, opponents=network, num_players=3, seat=2).reset(seed=0)
    assert network.calls == [64] * 4  # two seats, two opening flips each
    monkeypatch.setattr(Bot, "act_batch", lambda *_: pytest.fail("a bot was asked from Python"))
    play(VectorEnv(4, opponents=Bot("greedy")), 10, 0)


def test_a_list_seats_its_opponents_in_turn_order_after_the_learner():
    env = VectorEnv(40, num_players=4, opponents=["random", Network(), Pool(["guide"])])
    _, info = env.reset(seed=0)
    assert set(info["seat"]) == {0, 1, 2, 3}
    for game, seat in enumerate(info["seat"]):
        assert (names(env, game) * 2)[seat : seat + 4] == [None, "random", "network", "guide"]


def test_each_seat_draws_from_a_pool_by_its_weights():
    env = VectorEnv(2000, num_players=3, seat=0, opponents=Pool(["expert", "greedy", "random", "guide"], [0, 3, 1, 0]))
    env.reset(seed=0)
    tables = Counter(tuple(names(env, game)[1:]) for game in range(2000))
    odds = {"greedy": 0.75, "random": 0.25}
    expected = {(first, second): odds[first] * odds[second] for first in odds for second in odds}
    assert {table: count / 2000 for table, count in tables.items()} == pytest.approx(expected, abs=0.035)


def test_new_opponents_take_over_as_matches_end_and_old_ones_are_let_go():
    old = Network()
    env, kept = VectorEnv(6, opponents=old, max_rounds=1, seat=0), VectorEnv(6, max_rounds=1, seat=0)
    play(env, 5, 0), play(kept, 5, 0)
    env.set_opponents("random")
    np.testing.assert_equal(play(env, 10), play(kept, 10))
    assert all(env.lineup(game) == [None, old] for game in range(6))
    play(env, 100)
    assert all(names(env, game) == [None, "random"] for game in range(6))

    old = weakref.ref(old)
    env.set_opponents("guide")
    gc.collect()
    assert old() is None


def test_gymnasiums_own_vector_environment_swaps_opponents_by_call_or_attribute():
    env = gymnasium.make_vec("skyjo_env:Skyjo-v0", 2, vectorization_mode="sync", seat=0)
    env.call("set_opponents", "guide")
    assert env.get_attr("opponents") == ("guide", "guide")
    env.set_attr("opponents", ["random", "expert"])
    env.reset(seed=0)
    assert [lineup[1].name for lineup in env.call("lineup")] == ["random", "expert"]


def test_a_seed_repeats_an_opponents_own_randomness_without_being_shown_to_it():
    agent = Wanderer()
    env = VectorEnv(2, opponents=agent)
    np.testing.assert_equal(play(env, 30, 7), play(env, 30, 7))
    assert agent.seed != 7


def test_an_opponent_that_moves_illegally_is_named_and_never_forfeits_or_hands_over_its_turn():
    class Stubborn:
        def act(self, view):
            return 12

    env = SingleEnv(opponents=Stubborn(), seat=0, illegal="forfeit")
    env.reset(seed=0)
    env.step(12)
    with pytest.raises(AgentError, match="'Stubborn' moved illegally"):
        env.step(13)
    with pytest.raises(ResetNeeded):
        env.step(13)
    env.set_opponents("greedy")
    env.reset()
    assert env.step(12)[1] == 0


@pytest.mark.parametrize(
    ("opponents", "message"),
    [
        (lambda: "gredy", "did you mean 'greedy'"),
        (lambda: "champion", "skyjo_agents.load"),
        (lambda: ["greedy", "random"], r"1 at a table of 2, not 2.*Pool"),
        (lambda: None, "not an agent"),
        (lambda: dict, "not an agent"),
        (lambda: Pool([]), "at least one"),
        (lambda: Pool("greedy"), "takes a list"),
        (lambda: Pool(["greedy"], [1, 2]), "as many weights"),
        (lambda: Pool(["greedy"], [0]), "not all 0"),
        (lambda: Pool(["greedy", "guide"], [2, -1]), "at least 0"),
        (lambda: Pool(["greedy"], [float("nan")]), "finite"),
    ],
)
def test_bad_opponents_are_named_and_change_nothing(opponents, message):
    env = SingleEnv(opponents="guide", seat=0)
    with pytest.raises(ValueError, match=message):
        env.set_opponents(opponents())
    env.reset(seed=0)
    assert env.lineup()[1].name == "guide"
