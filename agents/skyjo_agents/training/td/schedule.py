"""What changes in the course of a `td` run: the step size with the budget, and the rest with the network's age.

A new network learns margins long before its chances of winning mean anything. So at first it plays for the margin, and
is taught a rough chance that follows from the margin and the totals.
"""

from typing import NamedTuple

from skyjo_agents.support.soap import DECAY
from skyjo_agents.training.td.settings import TDSettings

MATURE_TURNS = 200_000  # from then on, nothing but the step size changes
WIN_WEIGHT = 8.0  # makes an error in the chance of winning count about as much as the points that it stands for
_RECYCLE_UNTIL = 0.7  # of the budget: a new unit needs time to become useful


class Schedule(NamedTuple):
    learning_rate: float
    maturity: float  # from 0 to 1: the weight of the learnt chance of winning, in play and in targets
    trace: float
    win_weight: float  # in the loss
    decay: float  # of the optimiser's second moments
    recycles: bool

    @classmethod
    def at(cls, td: TDSettings, spent: float, turns: int) -> "Schedule":
        maturity = min(turns / MATURE_TURNS, 1) ** 4

        def between(new: float, mature: float) -> float:
            return mature + (1 - maturity) * (new - mature)

        warm_up = between(0.06, 0.02)  # of the budget
        return cls(
            learning_rate=td.learning_rate * min(0.1 + spent / warm_up, 1) * (1 - spent),
            maturity=maturity,
            trace=between((td.trace + 2) / 3, td.trace),  # returns say more than a new network's values
            win_weight=WIN_WEIGHT * between(0.2, 1) * (td.aim == "win"),
            decay=between(0.96, DECAY),  # the first gradients are far larger than the next
            recycles=spent < _RECYCLE_UNTIL,
        )
