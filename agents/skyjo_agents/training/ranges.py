"""The values that several trainers' settings accept."""

from typing import Annotated, Literal

from pydantic import Field

Share = Annotated[float, Field(ge=0, le=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]
PolicyWidth = Annotated[int, Field(ge=8, le=2048)]
Epochs = Annotated[int, Field(ge=1, le=100)]
Reward = Literal["margin", "win"]

LARGEST_ROLLOUT = 2**20


def rollout_moves(algo: str, games: int, horizon: int) -> int:
    """The moves between two updates, which must all fit in memory."""
    moves = games * horizon
    if moves > LARGEST_ROLLOUT:
        raise ValueError(f"{algo}.games times {algo}.horizon must be at most {LARGEST_ROLLOUT:,}, not {moves:,}")
    return moves
