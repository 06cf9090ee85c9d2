"""The settings of `--algo td`."""

from dataclasses import dataclass

from pydantic import PositiveFloat


@dataclass(frozen=True, kw_only=True)
class TDSettings:
    learning_rate: PositiveFloat = 3e-3
    """Adam's step size at the start; it falls to zero over the budget."""
