"""Scalars for a finish that has come, or is one card away: the outcome with each card that may fill the last slot.

They rest on the others' whole distributions of scores, and are all 0 earlier in a round.
"""

import math
from typing import Any

import numpy as np

from skyjo_agents.value.features.columns import FLIP_GAIN
from skyjo_agents.value.features.scores import SCORES, Scores, at_most, forecast, lowest_total_chance
from skyjo_agents.value.features.shared import CARDS, Stats, bounded, chance, drawn_odds, on_offer, put, summed
from skyjo_env.engine.rules import ends_match, finisher_score
from skyjo_env.engine.state import LOWEST, NOBODY, VALUES, Array, Table
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import LANES, Vector, broadcast, dot, load, maximum, store

_EACH = 14
FINISHING_SCALARS = 2 * _EACH + 2
_BY_CARD = np.dtype([(name, "f4", (LANES,)) for name in ("cleared", "risk", "fine", "saved", "ends", "wins", "ahead")])
_ANY = -1000  # as the least score
_STARTING, _LATER, _LATER_A_POINT = 2.4, 350.0, 33.0  # fitted to two players' chances between rounds
_SHORT_OF_TARGET = 5.0
_LEAD_SCALE = 14.0  # points, of the softmin that makes one rival of several


@kernel
def describe_finishing(
    table: Table,
    seat: int,
    finisher: int,
    threat: int,
    flips: Vector,
    stats: Stats,
    columns: Array,
    out: Array,
    at: int,
) -> None:
    """If this player finishes, and if the `threat` does."""
    for index in range(FINISHING_SCALARS):
        out[at + index] = 0
    if finisher == NOBODY and stats.face_down[0] != 1 and stats.face_down[threat] != 1:
        return
    scores, draws, players = scratch(SCORES), drawn_odds(table, False), table.rules.num_players
    forecast(table, seat, draws, flips, dot(flips, load(CARDS, 0)), columns, scores)
    for place in 0, threat:
        if finisher == place or (finisher == NOBODY and stats.face_down[place] == 1):
            offer = on_offer(table, (seat + place) % players, flips)
            win = _describe_finish(table, scores, place, draws, flips, offer, columns, out, at + _EACH * (place > 0))
            if place:
                share = lowest_total_chance(scores, players, place) if players > 2 else 1.0
                put(out, at + 2 * _EACH, (2 * share - 1, _logit(share * (1 - win))))


@kernel
def _describe_finish(
    table: Table,
    scores: Scores,
    place: int,
    draws: Vector,
    flips: Vector,
    offer: Vector,
    columns: Array,
    out: Array,
    at: int,
) -> float:
    """Returns the finisher's rough chance of winning the match, if their last card is turned up."""
    each, unseen, mean = scratch(_BY_CARD), scores.unseen[place], dot(flips, load(CARDS, 0))
    store(each.cleared, 0, summed(FLIP_GAIN, columns, place))
    rival, rest = _rival_total(table, scores, place), scores.face_up[place] + int(max(unseen - 1, 0) * mean + 0.5)
    usual = rest + int(mean - 0.5) * (unseen > 0)  # about what waiting would bring
    waiting = _outcome(table, scores, place, usual, False, rival)[2]
    for name in each.risk, each.fine, each.saved, each.ends, each.wins, each.ahead:
        store(name, 0, broadcast(0))
    risk = ends = win = 0.0
    for index in range(VALUES):
        points = rest + (LOWEST + index - int(each.cleared[index])) * (unseen > 0)
        if unseen or not index:
            risk, ends, win = _outcome(table, scores, place, points, True, rival)
        each.risk[index], each.fine[index], each.ends[index] = risk, risk * points, ends
        each.wins[index], each.ahead[index] = win, win - waiting
        each.saved[index] = usual - points - risk * points
    win, open_round = dot(flips, load(each.wins, 0)), 1.0 * (table.finisher == NOBODY)
    saved, ahead, nothing = load(each.saved, 0), load(each.ahead, 0), broadcast(0)
    values = (
        1.0,
        2.0 * dot(flips, load(each.risk, 0)) - 1,
        dot(flips, load(each.fine, 0)) / 12.0,
        2.0 * dot(flips, load(each.ends, 0)) - 1,
        4 * win - 2,
        _logit(win),
        _logit(waiting),
        2.0 * dot(offer, load(each.risk, 0)),
        max(dot(offer, saved), -10.0) / 4,
        max(dot(offer, ahead), -0.2) * 10,
        dot(draws, maximum(saved, nothing)) * open_round,
        dot(draws, maximum(saved, broadcast(-5))) / 3 * open_round,
        dot(draws, maximum(ahead, nothing)) * 40 * open_round,
        dot(draws, maximum(ahead, broadcast(-0.08))) * 20 * open_round,
    )
    put(out, at, values)
    return float(win)


@kernel
def _rival_total(table: Table, scores: Scores, finisher: int) -> float:
    weight = 0.0
    for place in range(table.rules.num_players):
        if place != finisher:
            lead = bounded(scores.total[place] + scores.mean[place] - scores.total[finisher])
            weight += math.exp(-lead / _LEAD_SCALE)
    return float(scores.total[finisher] - _LEAD_SCALE * math.log(weight))


@kernel
def _outcome(
    table: Table, scores: Scores, finisher: int, points: int, may_double: bool, rival: float
) -> tuple[float, float, float]:
    """For a finisher with these points: the chances of being doubled, that the match ends, and roughly of winning."""
    doubled = finisher_score(table, points, points - 1) if may_double else points
    if doubled == points:
        _, ends, win = _given_no_less(table, scores, finisher, points, _ANY, rival)
        return 0.0, ends, win
    least = points + (finisher_score(table, points, points) != points)  # that each other player must score
    spared, ends, win = _given_no_less(table, scores, finisher, points, least, rival)
    _, any_ends, any_win = _given_no_less(table, scores, finisher, doubled, _ANY, rival)
    _, spared_ends, spared_win = _given_no_less(table, scores, finisher, doubled, least, rival)
    return 1 - spared, ends + any_ends - spared_ends, win + any_win - spared_win


@kernel
def _given_no_less(
    table: Table, scores: Scores, finisher: int, points: int, least: int, rival: float
) -> tuple[float, float, float]:
    """The chance that no other player scores under `least`; that and the match's end; and that and the win."""
    total, target = scores.total[finisher] + points, table.rules.target_score
    all_above = all_within = all_behind = behind_within = 1.0
    for place in range(table.rules.num_players):
        if place != finisher:
            level = total - scores.total[place]
            under, goes_on = at_most(scores, place, least - 1), at_most(scores, place, target - 1 - scores.total[place])
            ahead = (max(at_most(scores, place, level), under) + max(at_most(scores, place, level - 1), under)) / 2
            all_above, all_within = all_above * (1 - under), all_within * max(goes_on - under, 0)
            all_behind, behind_within = all_behind * (1 - ahead), behind_within * max(goes_on - ahead, 0)
    if ends_match(table, total):
        return all_above, all_above, all_behind
    rival = min(rival, target - _SHORT_OF_TARGET)  # since the match goes on
    later = chance(
        bounded(rival - total) + _STARTING, _LATER + _LATER_A_POINT * max(bounded(target - max(total, rival)), 0)
    )
    return all_above, all_above - all_within, all_behind - behind_within + all_within * later


@kernel
def _logit(share: Any) -> float:
    return math.log((max(share, 0) + 0.004) / (max(1 - share, 0) + 0.004)) / 2
