"""The settings of `--algo ppo`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from skyjo_agents.training.ranges import (
    Epochs,
    OneOrPool,
    Optimizer,
    PolicyWidth,
    PositiveShare,
    Reward,
    Share,
    Weights,
    check_weights_of_opponents,
    rollout_moves,
)

SMALLEST_MINIBATCH = 64


@dataclass(frozen=True, kw_only=True)
class PPOSettings:
    network: Literal["symmetric", "mlp"] = "symmetric"
    """symmetric: all slots share their weights. mlp: two hidden layers on the plain observation."""
    width: PolicyWidth = 96
    """Units in each hidden layer; a slot's layers have a quarter as many."""
    opponent: OneOrPool | None = None
    """An agent for all seats but one, or several, of which each seat draws one for each match. Default: self-play."""
    opponent_weights: Weights = ()
    """How often each of them is drawn. Default: equally."""
    reward: Reward = "margin"
    """margin: each round's lead in points, which learns much faster. win: the match."""
    games: Annotated[int, Field(ge=2)] = 512
    """Matches played side by side, in each process."""
    horizon: Annotated[int, Field(ge=32)] = 64
    """Moves made in each of them between updates."""
    epochs: Epochs = 1
    """Passes over those moves."""
    minibatches: Annotated[int, Field(ge=1)] = 32
    """Gradient steps in a pass."""
    sequence: Annotated[int, Field(ge=2, le=4096)] = 8
    """How many of a seat's moves a recurrent model's gradients flow back through."""
    optimizer: Optimizer = "soap"
    """soap learns more from each sample than adam, and takes a little longer for it."""
    learning_rate: PositiveShare = 6e-3
    """The step size at the start; it falls to zero over the budget."""
    gae_lambda: Share = 0.8
    """How far advantages look ahead, for each move of the same seat."""
    clip: PositiveShare = 0.2
    """How far a move's probability may change in one update, as a ratio."""
    entropy_bonus: Share = 0.04
    """The weight of the policy's entropy at the start; it falls to zero over the budget."""
    move_cost: Share = 0.005
    """Taken from the reward for each move, so that self-play does not settle on never finishing; it falls to zero."""
    value_weight: Annotated[float, Field(ge=0, le=100)] = 0.5
    """The weight of the value's squared error."""
    max_gradient_norm: Annotated[float, Field(gt=0)] = 1.0
    """Longer gradients are scaled down to this."""
    pool_share: Annotated[float, Field(ge=0, le=0.5)] = 0.125
    """The share of matches in which all seats but one are played by a past self."""
    pool_size: Annotated[int, Field(ge=1, le=256)] = 8
    """How many past selves are kept: the latest."""
    pool_every: Annotated[int, Field(ge=1)] = 25
    """Updates between additions to the pool."""

    def __post_init__(self) -> None:
        check_weights_of_opponents("ppo", self.opponent, self.opponent_weights)
        moves = rollout_moves("ppo", self.games, self.horizon)
        if moves < SMALLEST_MINIBATCH * self.minibatches:
            raise ValueError(
                f"{self.minibatches} ppo.minibatches are too many for {moves:,} moves (ppo.games times ppo.horizon): "
                f"each needs {SMALLEST_MINIBATCH}"
            )
