"""The hyperparameters of `--algo td` that change during a run."""

from typing import NamedTuple

from skyjo_agents.soap import DECAY
from skyjo_agents.training.td.settings import TDSettings

LEAD_PRIOR_TURNS = 40  # the lead prior fades over this many turns by each seat of each game: two or three rounds
WIN_WEIGHT = 8.0  # makes an error in the chance of winning count about as much as the points that it stands for
_RECYCLE_UNTIL = 0.7  # the share of the budget after which no unit is reinitialised, since it would learn too little


class Schedule(NamedTuple):
    """The hyperparameters of one iteration.

    The learning rate follows the budget. The rest follows the number of turns that the network has learnt from, since
    a new network needs two aids:

    - Its targets for the round's score margin are mixed with the current lead in the grids' expected sums. Otherwise
      its only rewards come at the ends of rounds, and the first thing that they teach is that the finisher gets
      doubled. Every seat then avoids finishing, and with no round ending, nothing more is learnt until the turn limit.
    - It learns margins long before its chances of winning mean anything. So it first plays for the margin, and its
      targets for the chance of winning are a rough estimate from the margins and the totals. The weight of the
      learnt chance, its *maturity*, rises to 1 over `margin_turns`.
    """

    learning_rate: float
    maturity: float  # from 0 to 1: the weight of the learnt chance of winning, in play and in targets
    lead_weight: float  # the weight of the current lead in the margin's targets
    trace: float  # λ
    win_weight: float  # the weight of the chance of winning in the loss
    decay: float  # the decay of the optimiser's second moments: Adam's β₂
    recycles: bool  # whether dormant units may be reinitialised

    @classmethod
    def at(cls, settings: TDSettings, spent: float, turns: int, seats: int) -> "Schedule":
        """Return the hyperparameters at one moment of a run.

        Args:
            settings: The trainer's settings, with their defaults filled in.
            spent: The share of the budget that is spent, from 0 to 1.
            turns: How many turns the network has learnt from in this process.
            seats: The number of seats, summed over this process's games.
        """
        assert settings.learning_rate and settings.margin_turns
        maturity = min(turns / settings.margin_turns, 1) ** 4

        def between(new: float, mature: float) -> float:
            return mature + (1 - maturity) * (new - mature)

        warm_up = between(0.06, 0.02)  # of the budget
        lead_prior = settings.lead_prior if settings.init is None else 0.0  # a trained network knows more than that
        return cls(
            learning_rate=settings.learning_rate * min(0.1 + spent / warm_up, 1) * (1 - spent),
            maturity=maturity,
            lead_weight=lead_prior * max(1 - turns / (LEAD_PRIOR_TURNS * seats), 0),
            trace=between((settings.trace + 2) / 3, settings.trace),  # returns say more than a new network's values
            win_weight=WIN_WEIGHT * between(0.2, 1) * (settings.aim == "win"),
            decay=between(0.96, DECAY),  # the first gradients are far larger than the later ones
            recycles=spent < _RECYCLE_UNTIL,
        )
