"""Scalar features for the ways in which the round may end: who finishes, and whether their score is doubled.

Values change most sharply in a round's last turns, and a small network learns those changes poorly without this help.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.features.shared import (
    CARD_VARIANCE,
    CARDS,
    FACE_DOWN_GAIN,
    FLIP_GAIN,
    GAIN,
    Stats,
    bounded,
    grid_cards,
    largest,
    moves_again,
    on_offer,
    prefixed,
    put,
    summed,
)
from skyjo_agents.value.features.standing import doubling_risk, later_variance, nearness_of_end, odds_against
from skyjo_env.engine.rules import finisher_score, next_player
from skyjo_env.engine.state import MAX_PLAYERS, NOBODY, Array, Table
from skyjo_env.jit import assign, kernel, scratch
from skyjo_env.jit.simd import Vector, broadcast, dot, load, maximum, multiply

# For each place: the mean and variance of the player's score in this round, and their total before it.
_ESTIMATES = np.dtype([(name, "f8", (MAX_PLAYERS,)) for name in ("mean", "variance", "total")])
Estimates: TypeAlias = Any

_LAST_TURN_NAMES = "sum_at_reveal", "last_turn_saves", "last_turn_deviation", "points_to_target"
_OUTCOME_NAMES = "win", "match_ends", "room", "final_lead"
_FINISHER_NAMES = (
    "doubling_risk",
    "doubling_cost",
    "lead",
    "deviation",
    "score",
    *prefixed("spared", _OUTCOME_NAMES),
    *prefixed("doubled", _OUTCOME_NAMES),
    "win",
    "win_logit_once_finished",
)
ENDING_NAMES = (
    *prefixed("own", _LAST_TURN_NAMES),
    *prefixed("next", _LAST_TURN_NAMES),
    "last_turn_lead_over_mean",
    "last_turn_lead_over_next",
    "total_lead_over_next",
    "total_lead_over_lowest",
    "fewest_points_to_target",
    *prefixed("own_finishes", _FINISHER_NAMES),
    *prefixed("threat_finishes", _FINISHER_NAMES),
)
_FINISHER_SCALARS = len(_FINISHER_NAMES)


@kernel
def describe_endings(
    table: Table,
    seat: int,
    finisher: int,
    threat: int,
    draws: Vector,
    flips: Vector,
    stats: Stats,
    columns: Array,
    out: Array,
    at: int,
) -> None:
    """Write the features about how the round may end (ENDING_NAMES) into `out`, from index `at`.

    They describe the grids after one more turn, and the outcome if this seat finishes and if `threat` does. `threat` is
    the opponent nearest to finishing, counted in turn order from `seat`.
    """
    last = scratch(_ESTIMATES)
    finishing = scratch(_ESTIMATES)
    ending = scratch(_ESTIMATES)
    players = table.rules.num_players
    target = table.rules.target_score
    mean = dot(flips, load(CARDS, 0))
    player = seat
    others = 0.0
    worst = table.totals[seat]
    best = table.totals[next_player(table, seat)]
    for place in range(players):
        points, unseen = grid_cards(columns, place)
        now = points + unseen * mean - dot(summed(FLIP_GAIN, columns, place), flips)
        last.mean[place] = finishing.mean[place] = now
        last.variance[place] = finishing.variance[place] = unseen * CARD_VARIANCE
        last.total[place] = table.totals[player]
        if moves_again(table, player):
            offer = on_offer(table, player, flips)
            _take_turn(largest(GAIN, columns, place), draws, offer, last, place)
            if place == 0 or place == threat:
                _finish(largest(FACE_DOWN_GAIN, columns, place), draws, offer, finishing, place)
        if place < 2:
            saved = now - last.mean[place]
            room = min(target - last.total[place], 100.0)
            at = put(
                out, at, (now / 15 - 1.5, saved / 4 - 1, math.sqrt(last.variance[place]) / 4 - 1.5, room / 30 - 1.5)
            )
        if place:
            others += last.mean[place]
            best = min(best, table.totals[player])
        worst = max(worst, table.totals[player])
        player = next_player(table, player)
    leads = (
        (others / (players - 1) - last.mean[0]) / 15,
        (last.mean[1] - last.mean[0]) / 15,
        bounded(last.total[1] - last.total[0]) / 30,
        bounded(best - last.total[0]) / 30,
        min(target - worst, 40) / 15 - 1.5,
    )
    at = put(out, at, leads)

    for place in 0, threat:
        if finisher in (NOBODY, place):
            assign(ending, last)
            ending.mean[place] = finishing.mean[place]
            ending.variance[place] = finishing.variance[place]
            _describe_ending(table, ending, place, 1 / max(stats.face_down[place], 1), out, at)
        else:
            for index in range(_FINISHER_SCALARS):
                out[at + index] = 0
        at += _FINISHER_SCALARS


@kernel
def _take_turn(gains: Vector, draws: Vector, offer: Vector, scores: Estimates, place: int) -> None:
    """Update the mean and variance of a player's score for one more turn, in which they choose the better pile.

    `gains` has the points that each card value would save. `draws` and `offer` are the distributions of a drawn card
    and of the top discard. `place` is the player's index in `scores`.
    """
    drawn = dot(gains, draws)
    taken = dot(gains, offer)
    scores.mean[place] -= max(drawn, taken)
    if drawn > taken:
        scores.variance[place] += max(dot(multiply(gains, gains), draws) - drawn * drawn, 0)


@kernel
def _finish(gains: Vector, draws: Vector, offer: Vector, scores: Estimates, place: int) -> None:
    """Update the mean and variance of a player's score for a turn that replaces one of their face-down cards.

    `gains` has the points that each card value would save. `draws` and `offer` are the distributions of a drawn card
    and of the top discard. `place` is the player's index in `scores`. If the top discard is the better choice, its
    value is known, so one card's variance is removed.
    """
    drawn = dot(maximum(gains, broadcast(0)), draws)
    taken = dot(gains, offer)
    scores.mean[place] -= max(drawn, taken)
    if taken > drawn:
        scores.variance[place] = max(scores.variance[place] - CARD_VARIANCE, 0)


@kernel
def _describe_ending(table: Table, scores: Estimates, finisher: int, near: float, out: Array, at: int) -> None:
    """Write into `out` the features for the case that the player `finisher` ends the round, such as the doubling risk.

    Players are counted in turn order from the seat that is valued.

    Most are multiplied by `near`, which is small while that player still has many cards face down.
    """
    own = scores.mean[finisher]
    variance = scores.variance[finisher]
    risk = doubling_risk(table, scores.mean, scores.variance, finisher)
    lowest = math.inf
    for place in range(table.rules.num_players):
        if place != finisher:
            lowest = min(lowest, scores.mean[place])
    penalty = finisher_score(table, 1, 0) - 1
    values = (
        (2 * risk - 1) * near,
        risk * max(own, 0) * near / 10,
        min(max(lowest - own, -12), 12) / 6 * near,
        math.sqrt(variance) / 4 - 1,
        own / 15 - 1,
    )
    at, spared = _describe_totals(table, scores, near, out, put(out, at, values))
    scores.mean[finisher] += penalty * max(own, 0)
    scores.variance[finisher] *= (1 + penalty) ** 2
    at, doubled = _describe_totals(table, scores, near, out, at)
    win = spared + risk * (doubled - spared)
    put(out, at, ((4 * win - 2) * near, math.log((win + 0.01) / (1.01 - win)) if table.finisher != NOBODY else 0.0))


@kernel
def _describe_totals(table: Table, scores: Estimates, near: float, out: Array, at: int) -> tuple[int, float]:
    """Write into `out` the features of the match's standing, if the round ends with the estimated `scores`.

    They are scaled by `near`, which grows as the round's end approaches. Returns the next index in `out`, and a rough
    chance that the seat which is valued wins the match.
    """
    own = scores.total[0] + scores.mean[0]
    worst = 0
    highest = -math.inf
    lowest = math.inf
    for place in range(table.rules.num_players):
        total = scores.total[place] + scores.mean[place]
        worst, highest = (place, total) if total > highest else (worst, highest)
        lowest = min(lowest, total) if place else lowest
    ends, room = nearness_of_end(table, highest, scores.variance[worst])
    now = later = 1.0
    for place in range(1, table.rules.num_players):
        lead = bounded(scores.total[place] + scores.mean[place] - own)
        variance = scores.variance[0] + scores.variance[place]
        now += odds_against(lead, variance)
        later += odds_against(lead, variance + 4 * later_variance(room))
    win = ends / now + (1 - ends) / later
    values = 4 * win - 2, ends, min(max(room, -15), 15) / 10, min(max(lowest - own, -15), 15) / 10 * ends
    for index, value in enumerate(values):
        out[at + index] = value * near
    return at + len(values), win
