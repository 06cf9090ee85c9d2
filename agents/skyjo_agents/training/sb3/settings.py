"""The settings of `--algo sb3`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from skyjo_agents.support.validation import Keywords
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


@dataclass(frozen=True, kw_only=True)
class SB3Settings:
    opponent: OneOrPool | None = None
    """An agent for the other seats, or several, of which each draws one a match. Default: past selves and two bots."""
    opponent_weights: Weights = ()
    """How often each of them is drawn. Default: equally."""
    network: Literal["symmetric", "mlp"] | None = None
    """symmetric, the default: all slots share their weights. mlp, with policy_kwargs or --model: SB3's MlpPolicy."""
    policy_kwargs: Keywords = field(default_factory=dict)
    """Keywords of the MlpPolicy, such as net_arch. Name activation_fn and optimizer_class as torch does."""
    width: PolicyWidth = 96
    """Units in each hidden layer; a slot's layers have a quarter as many."""
    reward: Reward = "margin"
    """margin: each round's lead in points, which learns much faster. win: the match."""
    games: Annotated[int, Field(ge=2)] = 512
    """Matches played side by side, in each process."""
    horizon: Annotated[int, Field(ge=2)] = 32
    """The learner's moves in each of them between updates: MaskablePPO's n_steps."""
    epochs: Epochs = 2
    """Passes over those moves."""
    minibatches: Annotated[int, Field(ge=1)] = 16
    """Gradient steps in a pass. It must divide games times horizon."""
    optimizer: Optimizer = "soap"
    """soap learns more from each sample than adam, and takes a little longer for it."""
    learning_rate: PositiveShare = 6e-3
    """The step size at the start; it falls to zero over the budget."""
    gamma: Share = 0.99
    """The discount for each of the learner's moves."""
    gae_lambda: Share = 0.8
    """How far advantages look ahead."""
    clip: PositiveShare = 0.2
    """How far a move's probability may change in one update, as a ratio."""
    entropy_bonus: Share = 0.03
    """The weight of the policy's entropy at the start; it falls to zero over the budget."""

    def __post_init__(self) -> None:
        check_weights_of_opponents("sb3", self.opponent, self.opponent_weights)
        moves = rollout_moves("sb3", self.games, self.horizon)
        if moves % self.minibatches or moves < 2 * self.minibatches:
            raise ValueError(
                f"{self.minibatches} sb3.minibatches must divide {moves:,} moves (sb3.games times sb3.horizon) "
                "evenly, into two or more each"
            )
