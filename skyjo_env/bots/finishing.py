"""How `expert` prices the move that ends a round: by its chance of winning the match, against that of playing on."""

import math
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from skyjo_env.bots.grids import estimate
from skyjo_env.bots.outlook import Outlook, grid_cost
from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.rules import ends_match, face_up_sum, finisher_score
from skyjo_env.engine.state import Table
from skyjo_env.jit import kernel

LAST_TURN_GAIN = 5.5  # points that an opponent sheds in their last turn...
LAST_TURN_VARIANCE = 14.0  # ...give or take
CARD_VARIANCE = 24.0  # of a face-down card
ROUND_VARIANCE = 115.0  # of the lead, over the rest of a round that goes on
MATCH_VARIANCE = 18.0  # of the lead, for each point that the highest total lacks of the target...
LONG_WAY = 100  # ...up to this many
WAITING_COST = 2.0  # points of the promised lead that playing on gives up

CASES = 9  # equally likely ways for the opponents' last turns and face-down cards to fall
DEVIATIONS = np.array([NormalDist().inv_cdf((case + 0.5) / CASES) for case in range(CASES)])

ENDINGS = np.dtype(
    [
        # Among the opponents, in each case, if the mover finishes now:
        ("lowest_score", "i8", (CASES,)),
        ("lowest_total", "i8", (CASES,)),
        ("highest_total", "i8", (CASES,)),
        # If the mover plays on:
        ("cost", "f8"),
        ("standing", "f8"),
        ("standing_per_point", "f8"),
    ]
)
Endings: TypeAlias = Any
FAR = 1 << 30  # beyond any total


@kernel
def _variance_to_come(table: Table, highest_total: int) -> float:
    """How much the rounds after this one can still change the lead."""
    if ends_match(table, highest_total):
        return 1.0  # next to nothing, but a tie must not divide by zero
    return float(ROUND_VARIANCE + MATCH_VARIANCE * min(table.rules.target_score - highest_total, LONG_WAY))


@kernel
def _standing(lead: float, variance: float) -> float:
    """From −1 for a match that is lost to 1 for one that is won."""
    return lead / math.sqrt(lead * lead + variance)


@kernel
def foresee_endings(table: Table, outlook: Outlook, endings: Endings) -> None:
    """Work out what `finishing_cost` needs, for a mover with one card face down."""
    mover = table.to_move
    for case in range(CASES):
        endings.lowest_score[case], endings.lowest_total[case], endings.highest_total[case] = FAR, FAR, -FAR
    endings.cost = grid_cost(table, mover, outlook)
    own = highest = table.totals[mover] + endings.cost
    rival = float(FAR)
    for player in range(table.rules.num_players):
        if player != mover:
            _add_opponent(table, player, endings)
            promised = table.totals[player] + grid_cost(table, player, outlook)
            rival, highest = min(rival, promised), max(highest, promised)
    lead, variance = rival - own - WAITING_COST, ROUND_VARIANCE + _variance_to_come(table, round(highest))
    endings.standing = _standing(lead, variance)
    endings.standing_per_point = variance / (lead * lead + variance) ** 1.5  # the slope of `_standing`


@kernel
def _add_opponent(table: Table, player: int, endings: Endings) -> None:
    mean = estimate(table, player) - LAST_TURN_GAIN
    spread = math.sqrt(LAST_TURN_VARIANCE + CARD_VARIANCE * count_bits(table.face_down[player]))
    for case in range(CASES):
        score = round(mean + spread * DEVIATIONS[case])
        total = table.totals[player] + score
        endings.lowest_score[case] = min(endings.lowest_score[case], score)
        endings.lowest_total[case] = min(endings.lowest_total[case], total)
        endings.highest_total[case] = max(endings.highest_total[case], total)


@kernel
def finishing_cost(after: Table, endings: Endings) -> float:
    """The cost of having finished, on the scale of `grid_cost`."""
    points, standing = face_up_sum(after, after.finisher), 0.0
    for case in range(CASES):
        total = after.totals[after.finisher] + finisher_score(after, points, endings.lowest_score[case])
        variance = _variance_to_come(after, max(total, endings.highest_total[case]))
        standing += _standing(float(endings.lowest_total[case] - total), variance) / CASES
    return float(endings.cost - (standing - endings.standing) / endings.standing_per_point)
