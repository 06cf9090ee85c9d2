"""The distribution of each player's score, if the round ends after one more turn each.

Cards count as drawn with replacement, and rows as never cleared.
"""

from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.features.columns import (
    FACE_DOWN_GAIN,
    FACE_UP_GAIN,
    FACE_UP_SUM,
    TYPICAL_CARD,
    UNSEEN_CARDS,
    WAITING_PAIR,
)
from skyjo_agents.value.features.shared import largest, moves_again, on_offer
from skyjo_env.engine.rules import next_player
from skyjo_env.engine.state import COLUMNS, LOWEST, MAX_PLAYERS, NOBODY, ROWS, SLOTS, VALUES, Array, Table
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import LANES, Vector, add, broadcast, dot, load, maximum, multiply, multiply_add, store

# A row is a cumulative distribution over `WINDOW` whole points, between margins of 0 and of 1 that let it be shifted.
WINDOW, _MARGIN = 4 * LANES, 3 * LANES
_ROW, _MIDDLE = WINDOW + 2 * _MARGIN, _MARGIN + WINDOW // 2
_SUMS = MAX_PLAYERS  # after a row for each place come those for the sum of 0, 1, 2, ... unseen cards
_CERTAIN = (np.arange(_ROW) >= _MIDDLE).astype(np.float32)

SCORES = np.dtype(
    [
        ("rows", "f4", ((_SUMS + SLOTS + 1) * _ROW,)),
        *[(name, "f4", (LANES,)) for name in ("draws", "flips")],
        *[(name, "i4", (MAX_PLAYERS,)) for name in ("face_up", "unseen", "middle", "total")],  # by place
        ("mean", "f4", (MAX_PLAYERS,)),
    ]
)
Scores: TypeAlias = Any
_MIXTURE = np.dtype([("weight", "f4", (LANES,)), ("start", "i4", (LANES,))])
_TURN = np.dtype(
    [(name, "f4", (LANES,)) for name in ("offer", "face_up_gain", "face_down_gain")]
    + [("by_card", "f4", (VALUES * LANES,))]
)


@kernel
def at_most(scores: Scores, place: int, points: int) -> float:
    """The chance that the player scores no more than this."""
    index = min(max(_MIDDLE + points - scores.middle[place], 0), _ROW - 1)
    return float(scores.rows[np.uint64(place * _ROW + index)])


@kernel
def forecast(table: Table, seat: int, draws: Vector, flips: Vector, mean: float, columns: Array, out: Scores) -> None:
    mixture, player, most = scratch(_MIXTURE), seat, 0
    store(out.draws, 0, draws)
    store(out.flips, 0, flips)
    for place in range(table.rules.num_players):
        points = unseen = 0
        for column in range(COLUMNS * place, COLUMNS * (place + 1)):
            kind = np.uint16(columns[np.uint64(column)])
            points, unseen = points + FACE_UP_SUM[kind], unseen + UNSEEN_CARDS[kind]
        out.face_up[place], out.unseen[place], most = points, unseen, max(most, unseen)
        out.middle[place], out.mean[place] = points + TYPICAL_CARD * unseen, points + mean * unseen
    for at in range(0, _ROW, LANES):
        store(out.rows, _SUMS * _ROW + at, load(_CERTAIN, at))
    for cards in range(most):
        for index in range(VALUES):
            _set_part(mixture, index, out.flips[index], _SUMS + cards, TYPICAL_CARD - LOWEST - index)
        _mix(out.rows, mixture, VALUES, _SUMS + cards + 1)
    for place in range(table.rules.num_players):
        out.total[place] = table.totals[player]
        if moves_again(table, player):
            offer = flips if table.finisher == NOBODY else on_offer(table, player, flips)
            _last_turn(place, offer, mean, columns, out)
        else:
            _set_part(mixture, 0, 1.0, _SUMS + out.unseen[place], 0)
            _mix(out.rows, mixture, 1, place)
        _clear_pairs(place, columns, out, mixture)
        player = next_player(table, player)


@kernel
def _last_turn(place: int, offer: Vector, mean: float, columns: Array, scores: Scores) -> None:
    """For each score, the player makes the moves that give the best chance of no more than that."""
    turn, unseen = scratch(_TURN), scores.unseen[place]
    ups, downs = largest(FACE_UP_GAIN, columns, place), largest(FACE_DOWN_GAIN, columns, place)
    gains = maximum(ups, add(downs, broadcast(mean - TYPICAL_CARD)))
    scores.mean[place] -= dot(maximum(gains, broadcast(dot(gains, load(scores.draws, 0)))), offer) or dot(
        gains, load(scores.draws, 0)
    )
    store(turn.offer, 0, offer)
    store(turn.face_up_gain, 0, ups)
    store(turn.face_down_gain, 0, downs)
    refused = broadcast(1 - dot(offer, broadcast(1)))
    for at in range(_MARGIN, _MARGIN + WINDOW, LANES):
        kept, covered, drawn = (_SUMS + unseen) * _ROW + at, (_SUMS + max(unseen - 1, 0)) * _ROW + at, broadcast(0)
        for index in range(VALUES):
            up, down = kept + int(turn.face_up_gain[index]), covered + int(turn.face_down_gain[index])
            best = maximum(load(scores.rows, up), load(scores.rows, down))
            store(turn.by_card, LANES * index, best)
            drawn = multiply_add(best, broadcast(scores.draws[index]), drawn)
        chosen = multiply(drawn, refused)
        for index in range(VALUES):
            chosen = multiply_add(
                maximum(load(turn.by_card, LANES * index), drawn), broadcast(turn.offer[index]), chosen
            )
        store(scores.rows, place * _ROW + at, chosen)
    _fill_margins(scores.rows, place)


@kernel
def _clear_pairs(place: int, columns: Array, scores: Scores, mixture: Any) -> None:
    """An unseen card may turn out to match the two beside it."""
    for column in range(COLUMNS * place, COLUMNS * (place + 1)):
        card = WAITING_PAIR[np.uint16(columns[np.uint64(column)])]
        if card:
            chance = scores.flips[np.uint8(card - LOWEST)]
            _set_part(mixture, 0, 1 - chance, place, 0)
            _set_part(mixture, 1, chance, place, ROWS * card)
            _mix(scores.rows, mixture, 2, place)
            scores.mean[place] -= chance * ROWS * card


@kernel
def _set_part(mixture: Any, index: int, weight: float, row: int, saved: int) -> None:
    mixture.weight[index], mixture.start[index] = weight, row * _ROW + _MARGIN + saved


@kernel
def _mix(rows: Array, mixture: Any, parts: int, row: int) -> None:
    a = b = c = d = broadcast(0)
    for index in range(parts):
        weight, at = broadcast(mixture.weight[index]), mixture.start[index]
        a, b = multiply_add(load(rows, at), weight, a), multiply_add(load(rows, at + LANES), weight, b)
        c, d = multiply_add(load(rows, at + 2 * LANES), weight, c), multiply_add(load(rows, at + 3 * LANES), weight, d)
    for part, vector in enumerate((a, b, c, d)):
        store(rows, row * _ROW + _MARGIN + part * LANES, vector)
    _fill_margins(rows, row)


@kernel
def _fill_margins(rows: Array, row: int) -> None:
    for at in range(0, _MARGIN, LANES):
        store(rows, row * _ROW + at, broadcast(0))
        store(rows, (row + 1) * _ROW - LANES - at, broadcast(1))


@kernel
def lowest_total_chance(scores: Scores, players: int, left_out: int) -> float:
    """The chance that the first place has the lowest total after this round, of all but `left_out`."""
    chance, lowest = 0.0, scores.middle[0] - WINDOW // 2
    for points in range(lowest, lowest + WINDOW):
        share = at_most(scores, 0, points) - at_most(scores, 0, points - 1)
        for place in range(1, players if share > 1e-4 else 0):
            if place != left_out:
                share *= beaten_by(scores, place, scores.total[0] + points)
        chance += share
    return chance


@kernel
def beaten_by(scores: Scores, place: int, total: int) -> float:
    """The chance that the player ends above this total. A tie counts half."""
    points = total - scores.total[place]
    return 1 - (at_most(scores, place, points) + at_most(scores, place, points - 1)) / 2
