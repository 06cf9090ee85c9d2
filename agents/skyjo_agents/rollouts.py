"""What any model-free trainer needs around a rollout of `Batch`: drawing actions, and returns. This needs no torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def advantages(
    player: Array,
    value: Array,
    rewards: Array,
    ended: Array,
    gae_lambda: float,
    action_value: Array | None = None,
    gamma: float = 1.0,
) -> tuple[Array, Array]:
    """Estimate each move's advantage along its own seat's moves, by GAE (Schulman and others, 2016).

    In self-play the next step of a game is often another seat's, and a round's rewards arrive on the last mover's
    step. So a move leads to the same seat's next move, and earns all that the seat is paid until then, whoever moves.

    Args:
        player: `[steps, games]`: the seat that moved.
        value: `[steps, games]`: the mover's value before the move.
        rewards: `[steps, games, players]`: what the move paid to each seat, as `Step.rewards` has it.
        ended: `[steps, games]`: whether the move ended an episode: `Step.round_over` or `Step.done`.
        gae_lambda: λ, from 0 for one-step returns to 1 for Monte Carlo returns.
        action_value: `[steps, games]`: the Q-value of the action that was taken. If it is given, the returns are those
            of Expected SARSA(λ): they leave out what the seat's later exploration gained or lost.
        gamma: The discount for each of the seat's own moves.

    Returns:
        `advantage` and `known`, both `[steps, games]`. The λ-return is `advantage + value`. A move is not `known` if
        the rollout stops before its seat moves again or its episode ends. Its advantage is then 0, so leave it out of
        your loss, or carry it into the next rollout.

    Raises:
        ValueError: If the shapes disagree.

    Example:
        Seat 0 moves, and then seat 1 ends the round, which pays both.

        >>> player = np.array([[0], [1]])
        >>> value = np.array([[0.25], [0.0]])
        >>> rewards = np.array([[[0, 0]], [[1, -1]]])
        >>> ended = np.array([[False], [True]])
        >>> advantage, known = advantages(player, value, rewards, ended, gae_lambda=0.5)
        >>> advantage[:, 0].tolist()
        [0.75, -1.0]
    """
    player, value, rewards, ended = np.asarray(player), np.asarray(value), np.asarray(rewards), np.asarray(ended, bool)
    expected = value if action_value is None else np.asarray(action_value)
    if rewards.ndim != 3 or any(each.shape != rewards.shape[:2] for each in (player, value, ended, expected)):
        shapes = {"player": player, "value": value, "rewards": rewards, "ended": ended, "action_value": action_value}
        found = ", ".join(f"{name} {list(np.shape(each))}" for name, each in shapes.items() if each is not None)
        raise ValueError(f"rewards must be [steps, games, players], and the others [steps, games], not {found}")

    steps, games, players = rewards.shape
    advantage = np.zeros(value.shape, np.result_type(value, np.float32))
    known = np.zeros_like(ended)
    # Walking backwards, for each seat: the return from here on, and whether its next move or its end is in sight.
    ahead = np.zeros((games, players), advantage.dtype)
    in_sight = np.zeros((games, players), bool)
    for step in reversed(range(steps)):
        mover = np.arange(games), player[step]
        ahead[ended[step]] = 0
        in_sight[ended[step]] = True
        ahead += rewards[step]
        known[step] = in_sight[mover]
        advantage[step] = (ahead[mover] - value[step]) * known[step]
        surprise = (ahead[mover] - expected[step]) * known[step]
        ahead[mover] = gamma * (value[step] + gae_lambda * surprise)
        in_sight[mover] = True
    return advantage, known


def sample_actions(probabilities: Array, generator: np.random.Generator) -> Array:
    """Draw an action for each row. An action of probability 0 is never drawn, whatever the rounding.

    Args:
        probabilities: `[games, 26]`. A row need not sum to 1.
        generator: The source of the draws.

    Returns:
        The actions, `[games]`.
    """
    cumulative = probabilities.cumsum(1)
    threshold = (1 - generator.random((len(cumulative), 1))) * cumulative[:, -1:]  # above 0, and at most the sum
    actions: Array = (cumulative >= threshold).argmax(1)
    return actions
