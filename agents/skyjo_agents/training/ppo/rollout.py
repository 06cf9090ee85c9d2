"""A rollout, its advantages, and its minibatches. All follow each seat's own moves."""

from typing import NamedTuple

import numpy as np

from skyjo_env.engine.state import Array

NO_MOVE = -1  # pads a short sequence


class Rollout(NamedTuple):
    """Every array is [horizon, games, ...]."""

    observation: Array
    mask: Array
    player: Array
    first: Array  # whether it is the seat's first move in its match
    action: Array
    log_probability: Array
    value: Array
    by_learner: Array  # False where a past self moved
    rewards: Array  # [horizon, games, players]: what the move paid to every seat
    ended: Array  # whether the move ended the episode


def sequences(rollout: Rollout, usable: Array, length: int) -> Array:
    """`[length, n]`: the usable moves, as flat indices, in runs of one seat's moves in one match."""
    moves = np.flatnonzero(usable)
    if length == 1:
        return moves[None]
    owners = moves % usable.shape[1] * rollout.rewards.shape[2] + rollout.player.ravel()[moves]
    order = np.argsort(owners, kind="stable")
    moves, owners, index = moves[order], owners[order], np.arange(len(moves))
    begins = (np.diff(owners, prepend=-1) != 0) | rollout.first.ravel()[moves]
    place = (index - np.maximum.accumulate(index * begins)) % length
    columns = np.cumsum(place == 0) - 1
    runs = np.full((length, columns[-1] + 1), NO_MOVE)
    runs[place, columns] = moves
    return runs


def sample(probabilities: Array, generator: np.random.Generator) -> Array:
    """An action for each row. The threshold is above 0 and at most the row's sum, so no masked action can come."""
    cumulative = probabilities.cumsum(1)
    threshold = (1 - generator.random((len(cumulative), 1))) * cumulative[:, -1:]
    actions: Array = (cumulative >= threshold).argmax(1)
    return actions


def advantages(player: Array, value: Array, rewards: Array, ended: Array, gae_lambda: float) -> tuple[Array, Array]:
    """Generalised advantage estimates, undiscounted, along each seat's own moves; and where they are known.

    A move leads to the same seat's next move, and earns all that the seat is paid until then, whoever moves. If the
    rollout stops first, the move's advantage is unknown, and its value only bootstraps the moves before it.
    """
    horizon, size, players = rewards.shape
    advantage, known = np.zeros_like(value), np.zeros_like(ended)
    # For each seat, walking backwards: what it has been paid, and its next move's value and advantage.
    paid, next_value, next_advantage = np.zeros((3, size, players), np.float32)
    future_known = np.zeros((size, players), bool)
    for time in reversed(range(horizon)):
        over, seat = ended[time], (np.arange(size), player[time])
        paid[over], next_value[over], next_advantage[over], future_known[over] = 0, 0, 0, True
        paid += rewards[time]
        td_error = paid[seat] + next_value[seat] - value[time]
        known[time] = future_known[seat]
        advantage[time] = np.where(known[time], td_error + gae_lambda * next_advantage[seat], 0)
        paid[seat], next_value[seat], next_advantage[seat], future_known[seat] = 0, value[time], advantage[time], True
    return advantage, known
