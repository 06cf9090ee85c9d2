"""The values that several trainers' settings accept."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat

Share = Annotated[float, Field(ge=0, le=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]
PolicyWidth = Annotated[int, Field(ge=8, le=2048)]
Epochs = Annotated[int, Field(ge=1, le=100)]
Optimizer = Literal["soap", "adam"]
Reward = Literal["margin", "win"]

Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
Opponents = str | tuple[str, ...]
OneOrPool = Annotated[
    Opponents,
    Field(min_length=1),
    AfterValidator(lambda names: names[0] if isinstance(names, tuple) and len(names) == 1 else names),
]
Weights = tuple[NonNegativeFloat, ...]

LARGEST_ROLLOUT = 2**20


def rollout_moves(algo: str, games: int, horizon: int) -> int:
    """The moves between two updates, which must all fit in memory."""
    moves = games * horizon
    if moves > LARGEST_ROLLOUT:
        raise ValueError(f"{algo}.games times {algo}.horizon must be at most {LARGEST_ROLLOUT:,}, not {moves:,}")
    return moves


def check_weights_of_opponents(algo: str, opponent: Opponents | None, weights: tuple[float, ...]) -> None:
    count = len(opponent) if isinstance(opponent, tuple) else int(opponent is not None)
    if weights and (len(weights) != count or not sum(weights)):
        raise ValueError(f"{algo}.opponent_weights must be one for each of {count} opponents, and not all 0")
