"""`Batch` against opponents, and its saved state."""

import numpy as np
import pytest

from outside_agents import NoteTaker, Recurrent
from skyjo_env import Batch, Bot, Rules
from skyjo_env.envs.vector import VectorEnv

RULES, GUIDE = Rules(num_players=3, target_score=30), Bot("guide")


def play(batch, moves):
    steps = [batch.step(GUIDE.act_batch(batch.views())) for _ in range(moves)]
    return [vars(step) | {"transitions": step.transitions and tuple(step.transitions)} for step in steps]


def test_against_opponents_it_plays_the_matches_of_the_vector_environment():
    batch = Batch(RULES, 4, seed=3, opponents="expert")
    env = VectorEnv(4, rules=RULES, opponents="expert", autoreset_mode="SameStep")
    step, (observation, _), ended = batch.reset(), env.reset(seed=3), 0
    for _ in range(200):
        assert np.array_equal(step.observation, observation)
        seats, actions = step.player, GUIDE.act_batch(batch.views())
        step, (observation, reward, done, *_) = batch.step(actions), env.step(actions)
        assert np.array_equal(step.rewards[range(4), seats], reward) and np.array_equal(step.done, done)
        assert step.round_over[done | (reward != 0)].all() and (step.totals[done].max(axis=1) >= 30).all()
        ended += done.sum()
    assert ended > 4 and (batch.last_rounds().turns > 5).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transitions": True},
        {"transitions": True, "observation": "tokens"},
        *({"opponents": opponents} for opponents in ("random", NoteTaker, Recurrent)),
    ],
)
def test_a_saved_batch_goes_on_as_the_unbroken_one(options):
    unbroken, resumed = Batch(RULES, 3, seed=0, **options), Batch(RULES, 3, **options)
    unbroken.reset()
    play(unbroken, 25)
    resumed.load_state_dict(unbroken.state_dict())
    assert [view.history for view in resumed.views()] == [view.history for view in unbroken.views()]
    assert np.array_equal(resumed.views().key, unbroken.views().key)
    np.testing.assert_equal(play(resumed, 150), play(unbroken, 150))


def test_a_state_of_other_records_starts_the_next_matches_and_a_damaged_one_is_refused():
    batch = Batch(RULES, 3, seed=0)
    batch.reset()
    state = batch.state_dict()
    batch.load_state_dict(state | {"layout": "another"})
    assert batch.matches.tolist() == [3, 4, 5]
    with pytest.raises(ValueError, match="saved game 0"):
        batch.load_state_dict(state | {"games": state["games"] + 1})
