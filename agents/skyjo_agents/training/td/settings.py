"""The settings of `--algo td`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from skyjo_agents.value.architecture import Aim, ColumnWidth, Head, ModelInputs, TableSize, Width

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class TDSettings:
    aim: Aim = "win"
    """What moves are chosen by: the chance of winning the match, or the round's margin."""
    inputs: ModelInputs | None = None
    """Features, each set with all before it: round, match (default), endings, finishing. For --model: observation."""
    column_width: ColumnWidth = 24
    """How many numbers describe a column."""
    width: Width = 64
    """Units in the first layer: a multiple of 64."""
    head: Head = (32,)
    """Units in each later layer: multiples of 16."""
    gated: bool = False
    """Whether half of the first layer multiplies the other half, which suits larger networks."""
    init: str | None = None
    """A value network to continue, with its own shape and at least its own inputs: a run, a checkpoint or champion."""
    opponent: str | None = None
    """An agent that takes all seats but one, so that the network learns a best response. Default: self-play."""
    table_sizes: Annotated[tuple[TableSize, ...], Field(max_length=64)] = ()
    """Table sizes to train one network for; repeat one to give it more games. Default: that of the rules."""
    variants: Share = 0.0
    """The share of matches that are played under a random variant instead of the given rules."""
    optimizer: Literal["soap", "adam"] = "soap"
    """soap learns more from each sample, and takes about half as long again for it."""
    learning_rate: PositiveFloat | None = None
    """The learning rate at its peak; it falls to zero over the budget. Default: 0.009."""
    trace: Share = 0.6
    """λ of the λ-return: how much of a later position's TD error reaches the one before."""
    reach: Share = 0.0
    """The Monte Carlo return's weight in a target, beside the λ-return's. It keeps the chances calibrated."""
    late_starts: Annotated[float, Field(ge=0, le=0.95)] = 0.0
    """The share of matches that begin late in a round, with totals near the target."""
    exploration: Share = 0.005
    """The share of moves that are random."""
    games: Annotated[int, Field(ge=1, le=2048)] = 256
    """Games played side by side."""
    positions: Annotated[int, Field(ge=4, le=128)] = 16
    """Positions that each game adds between updates."""
    minibatch: Annotated[int, Field(ge=16, le=2**20)] = 512
    """Positions in a gradient step. Above two players, each is a sample for two seats."""
    epochs: Annotated[int, Field(ge=1, le=16)] = 1
    """How often a sample is learnt from."""
    memory: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    """The replay buffer's size in samples, over all ranks. Default: an update learns from its own samples only."""
