"""The settings of `--algo sb3`."""

from dataclasses import dataclass

from pydantic import PositiveFloat


@dataclass(frozen=True, kw_only=True)
class SB3Settings:
    learning_rate: PositiveFloat = 1e-3
    """Adam's step size at the start; it falls to zero over the budget."""
