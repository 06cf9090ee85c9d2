"""The settings of `--algo td`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from skyjo_agents.value.architecture import Aim, ColumnWidth, Head, ModelInputs, TableSize, Width

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class TDSettings:
    """The settings of `TD`. Each is a flag of `skyjo train`, such as `--td.learning-rate`."""

    aim: Aim = "win"
    """What the agent maximises: its chance of winning the match, or its margin (its lead in the round's score)."""
    inputs: ModelInputs | None = None
    """The set of input features; each set includes those before it. Default: countdown, or observation for --model."""
    column_width: ColumnWidth = 24
    """The size of the embedding of a column of cards."""
    width: Width = 128
    """The number of units in the first layer: a multiple of 64."""
    head: Head = (32,)
    """The number of units in each later layer: multiples of 16."""
    gated: bool = True
    """Whether the first layer is a gated linear unit, in which one half of the units multiplies the other half."""
    init: str | None = None
    """A value network to start from: a run, a checkpoint or champion. It keeps its shape, and may gain inputs."""
    opponent: str | None = None
    """A fixed agent for all seats but one, so that the network learns a best response to it. Default: self-play."""
    table_sizes: Annotated[tuple[TableSize, ...], Field(max_length=64)] = ()
    """The numbers of players to train one network for; repeat one to give it more games. Default: that of the rules."""
    variants: Share = 0.0
    """The share of matches that are played under a random variant instead of the given rules."""
    optimizer: Literal["soap", "adam"] = "soap"
    """The optimiser. soap learns more from each sample than adam, and takes about 1.5 times as long."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate. The rate warms up, and then falls linearly to zero over the budget. Default: 0.009."""
    trace: Share = 0.6
    """λ of the λ-return (lambda): the factor by which a TD error fades for each position back in time."""
    reach: Share = 0.0
    """The weight of the Monte Carlo return in a target; the λ-return has the rest. It keeps the chances calibrated."""
    lead_prior: Share = 0.3
    """Reward shaping against stalling: the weight of the current lead in early margin targets. It fades to 0."""
    margin_turns: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """Turns over which the objective shifts from score margin to winning. Default: 60,000; 200,000 for --model."""
    late_starts: Annotated[float, Field(ge=0, le=0.95)] = 0.0
    """The share of matches that begin late in a round, with totals near the target score."""
    exploration: Share = 0.005
    """The share of moves that are uniformly random (epsilon)."""
    games: Annotated[int, Field(ge=1, le=2048)] = 128
    """The number of games that each process plays side by side (n_envs)."""
    positions: Annotated[int, Field(ge=4, le=128)] = 32
    """About how many afterstates each game adds between two updates (n_steps)."""
    minibatch: Annotated[int, Field(ge=16, le=2**20)] = 512
    """The number of afterstates in a gradient step (batch_size). Above two players, each gives two samples."""
    epochs: Annotated[int, Field(ge=1, le=16)] = 2
    """The number of passes over an update's samples (n_epochs)."""
    memory: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    """The replay buffer's size in samples, over all processes (buffer_size). With 0, there is no replay buffer."""
