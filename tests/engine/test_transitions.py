"""`Batch(transitions=True)`, against what each agent of the PettingZoo environment sees and earns."""

import numpy as np
import pytest

import skyjo_env
from skyjo_env import DRAW, FLIP, HIDDEN, Batch, Bot, Position, Rules

ENDGAME = Position([[1, 2, 3] * 3 + [4, 5, HIDDEN], [5, 6, 7] * 3 + [8, HIDDEN, HIDDEN]], [90, 95], 9, to_move=1)
GREEDY = Bot("greedy")


def by_aec(matches, **options):
    """Each match's transitions, by seat, from `last()`."""
    env, found = skyjo_env.env(**options), []
    for match in range(matches):
        env.reset(seed=None if match else 7)
        seats, pending = [[] for _ in env.agents], {}
        for agent in env.agent_iter():
            seen, reward, over, _, _ = env.last()
            observation, mask = seen["observation"].tolist(), np.flatnonzero(seen["action_mask"]).tolist()
            if agent in pending:
                seats[int(agent[-1])].append((*pending[agent], reward, observation, mask or [DRAW], over))
            action = None if over else GREEDY.act(env.game.view(env.game.player))
            pending[agent] = observation, mask, action
            env.step(action)
        found.append(seats)
    return found


def by_batch(matches, size, rules, **options):
    batch, steps = Batch(rules, size, seed=7, transitions=True, **options), []
    assert len(batch.reset().transitions.game) == 0
    while batch.matches.min() < matches:
        steps.append((batch.matches.copy(), batch.step(GREEDY.act_batch(batch.views())).transitions))
    found = [[[] for _ in range(rules.num_players)] for _ in range(batch.matches.max() + 1)]
    for playing, transitions in steps:  # read only now: no later step may have written to them
        for game, player, seen, mask, action, reward, next_seen, next_mask, over in zip(*transitions, strict=True):
            legal, next_legal = np.flatnonzero(mask).tolist(), np.flatnonzero(next_mask).tolist()
            row = seen.tolist(), legal, action, reward, next_seen.tolist(), next_legal, over
            found[playing[game]][player].append(row)
    return found[:matches]


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (2, {"rules": Rules(4, target_score=50)}),
        (1, {"rules": Rules(2, target_score=40), "reward": "win", "observation": "no_counts"}),
        (3, {"rules": Rules(), "position": ENDGAME}),
        (3, {"rules": Rules(), "position": ENDGAME, "observation": "tokens"}),
        (2, {"rules": Rules(3, max_rounds=1), "observation": "tokens"}),
        (6, {"rules": Rules(8, max_turns=1, max_rounds=1)}),  # all end at once, with eight transitions each
    ],
)
def test_each_seat_gets_its_own_moves_with_all_that_it_was_paid(size, options):
    found = by_batch(6, size, **options)
    assert found == by_aec(6, **options)
    assert any(row[3] for seats in found for rows in seats for row in rows)


def test_recording_changes_nothing_else():
    batches = [Batch(Rules(3, max_rounds=1), 4, seed=1, transitions=recording) for recording in (False, True)]
    plain, recorded = (batch.reset() for batch in batches)
    for _ in range(120):
        assert plain.transitions is None
        np.testing.assert_equal(vars(plain), vars(recorded) | {"transitions": None})
        actions = GREEDY.act_batch(batches[0].views())
        plain, recorded = (batch.step(actions) for batch in batches)


def test_no_transition_crosses_a_reset_and_looking_completes_none():
    batch = Batch(size=1, seed=0, transitions=True)
    batch.reset()
    assert [batch.step([action]).transitions.action.tolist() for action in (FLIP, FLIP + 1)] == [[FLIP], []]
    assert len(batch.observe().transitions.game) == 0
    assert len(batch.reset().transitions.game) == 0


def test_a_forfeit_ends_the_transitions_of_all_who_have_moved():
    batch = Batch(Rules(3), 1, seed=0, illegal="forfeit", transitions=True)
    batch.reset()
    for action in FLIP, FLIP + 1, DRAW:
        step = batch.step([action])
    ended = step.transitions
    assert (ended.player.tolist(), ended.action.tolist(), ended.terminated.all()) == ([0, 1], [FLIP + 1, DRAW], True)
    assert ended.reward.tolist() == step.rewards[0, :2].tolist() == [9.5, -19]
