"""Scalar features for a round that has a finisher, or a player with only one card face down.

They give the outcome with each card that may fill that player's last slot, and are all 0 earlier in a round. They are
computed from the distribution of each player's score after one more turn. For that distribution, cards count as drawn
with replacement, and rows as never cleared.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.features.shared import (
    CARDS,
    FACE_DOWN_GAIN,
    FACE_UP_GAIN,
    FLIP_GAIN,
    TYPICAL_CARD,
    WAITING_PAIR,
    Stats,
    bounded,
    chance,
    drawn_odds,
    grid_cards,
    largest,
    moves_again,
    on_offer,
    prefixed,
    put,
    summed,
)
from skyjo_env.engine.rules import ends_match, finisher_score, next_player
from skyjo_env.engine.state import COLUMNS, LOWEST, MAX_PLAYERS, NOBODY, ROWS, SLOTS, VALUES, Array, Table
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import LANES, Vector, add, broadcast, dot, load, maximum, multiply, multiply_add, store

# A row holds a cumulative distribution over `WINDOW` whole points. It is padded with 0s before and 1s after, so that
# reading it at an offset shifts the distribution.
WINDOW = 4 * LANES
_MARGIN = 3 * LANES
_ROW = WINDOW + 2 * _MARGIN
_MIDDLE = _MARGIN + WINDOW // 2
_SUMS = MAX_PLAYERS  # the first of the rows for the sum of 0, 1, 2, ... unseen cards, which follow the players' rows
_CERTAIN = (np.arange(_ROW) >= _MIDDLE).astype(np.float32)

_DISTRIBUTIONS = np.dtype(
    [
        ("rows", "f4", ((_SUMS + SLOTS + 1) * _ROW,)),
        *[(name, "f4", (LANES,)) for name in ("draws", "flips")],
        *[(name, "i4", (MAX_PLAYERS,)) for name in ("face_up", "unseen", "middle", "total")],  # by place
        ("mean", "f4", (MAX_PLAYERS,)),
    ]
)
Distributions: TypeAlias = Any
_MIXTURE = np.dtype([("weight", "f4", (LANES,)), ("start", "i4", (LANES,))])
_TURN = np.dtype(
    [(name, "f4", (LANES,)) for name in ("offer", "face_up_gain", "face_down_gain")]
    + [("by_card", "f4", (VALUES * LANES,))]
)

# The scalars for one possible finisher, whose last slot is filled by a flip, by the top discard (take) or by a drawn
# card.
_LAST_CARD_NAMES = (
    "applies",
    "flip_doubling_risk",
    "flip_doubling_cost",
    "flip_match_ends",
    "flip_win",
    "flip_win_logit",
    "waiting_win_logit",
    "take_doubling_risk",
    "take_points_saved",
    "take_win_gain",
    "draw_points_saved",
    "draw_points_saved_or_lost",
    "draw_win_gain",
    "draw_win_gain_or_loss",
)
FINISHING_NAMES = (
    *prefixed("own_last_card", _LAST_CARD_NAMES),
    *prefixed("threat_last_card", _LAST_CARD_NAMES),
    "beats_all_but_threat",
    "win_logit_if_threat_finishes",
)
_LAST_CARD_SCALARS = len(_LAST_CARD_NAMES)
_FINISHING_SCALARS = len(FINISHING_NAMES)

_BY_CARD = np.dtype([(name, "f4", (LANES,)) for name in ("cleared", "risk", "fine", "saved", "ends", "wins", "ahead")])
_ANY = -1000  # a lower bound on a score that every score meets
# The chance of winning in later rounds, fitted to two players' chances between rounds.
_STARTING = 2.4  # points that are added to the finisher's lead
_LATER = 350.0  # the variance of that lead
_LATER_A_POINT = 33.0  # what each point short of the target score adds to the variance
_SHORT_OF_TARGET = 5.0
_LEAD_SCALE = 14.0  # in points: the temperature of the softmin that merges several opponents into one rival


@kernel
def at_most(scores: Distributions, place: int, points: int) -> float:
    """Return the probability that a player scores at most `points` in the round. `place` is their index in `scores`."""
    index = min(max(_MIDDLE + points - scores.middle[place], 0), _ROW - 1)
    return float(scores.rows[np.uint64(place * _ROW + index)])


@kernel
def forecast(
    table: Table, seat: int, draws: Vector, flips: Vector, mean: float, columns: Array, out: Distributions
) -> None:
    """Fill `out` with the distribution of each player's score in this round, if the round were about to end.

    A player who may still move is given one more turn. The players are in turn order, starting from `seat`.
    """
    mixture = scratch(_MIXTURE)
    player = seat
    most = 0
    store(out.draws, 0, draws)
    store(out.flips, 0, flips)
    for place in range(table.rules.num_players):
        points, unseen = grid_cards(columns, place)
        out.face_up[place] = points
        out.unseen[place] = unseen
        most = max(most, unseen)
        out.middle[place] = points + TYPICAL_CARD * unseen
        out.mean[place] = points + mean * unseen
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
def _last_turn(place: int, offer: Vector, mean: float, columns: Array, scores: Distributions) -> None:
    """Write into `scores` the distribution of the round's score of player `place`, after one more turn.

    It is optimistic: for each score, the player is taken to make the moves with the best chance of not exceeding it.
    """
    turn = scratch(_TURN)
    unseen = scores.unseen[place]
    ups = largest(FACE_UP_GAIN, columns, place)
    downs = largest(FACE_DOWN_GAIN, columns, place)
    gains = maximum(ups, add(downs, broadcast(mean - TYPICAL_CARD)))
    scores.mean[place] -= dot(maximum(gains, broadcast(dot(gains, load(scores.draws, 0)))), offer) or dot(
        gains, load(scores.draws, 0)
    )
    store(turn.offer, 0, offer)
    store(turn.face_up_gain, 0, ups)
    store(turn.face_down_gain, 0, downs)
    refused = broadcast(1 - dot(offer, broadcast(1)))
    for at in range(_MARGIN, _MARGIN + WINDOW, LANES):
        kept = (_SUMS + unseen) * _ROW + at
        covered = (_SUMS + max(unseen - 1, 0)) * _ROW + at
        drawn = broadcast(0)
        for index in range(VALUES):
            up = kept + int(turn.face_up_gain[index])
            down = covered + int(turn.face_down_gain[index])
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
def _clear_pairs(place: int, columns: Array, scores: Distributions, mixture: Any) -> None:
    """Adjust a player's score distribution for the chance that an unseen card matches the other two in its column.

    Such a column is removed, and scores nothing.
    """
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
    """Set component number `index` of a mixture of score distributions, and give it this `weight`.

    The component is the distribution in row `row` of the table of distributions, shifted down by `saved` points.
    """
    mixture.weight[index] = weight
    mixture.start[index] = row * _ROW + _MARGIN + saved


@kernel
def _mix(rows: Array, mixture: Any, parts: int, row: int) -> None:
    """Write the weighted sum of the first `parts` score distributions in `mixture` into row `row` of `rows`."""
    a = b = c = d = broadcast(0)
    for index in range(parts):
        weight = broadcast(mixture.weight[index])
        at = mixture.start[index]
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
def lowest_total_chance(scores: Distributions, players: int, left_out: int) -> float:
    """Return the probability that the seat which is valued has the lowest total after this round.

    That seat is player 0 in `scores`. Player `left_out` is ignored in the comparison.
    """
    chance = 0.0
    lowest = scores.middle[0] - WINDOW // 2
    for points in range(lowest, lowest + WINDOW):
        share = at_most(scores, 0, points) - at_most(scores, 0, points - 1)
        for place in range(1, players if share > 1e-4 else 0):
            if place != left_out:
                share *= beaten_by(scores, place, scores.total[0] + points)
        chance += share
    return chance


@kernel
def beaten_by(scores: Distributions, place: int, total: int) -> float:
    """Return the probability that the player's total after this round is above `total`. A tie counts half."""
    points = total - scores.total[place]
    return 1 - (at_most(scores, place, points) + at_most(scores, place, points - 1)) / 2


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
    """Write the features about a player's last face-down card (FINISHING_NAMES) into `out`, from index `at`.

    They give the outcome if this seat finishes the round, and if `threat`, the opponent nearest to finishing, does.
    They are 0 unless that player has finished or has one card face down.
    """
    for index in range(_FINISHING_SCALARS):
        out[at + index] = 0
    if finisher == NOBODY and stats.face_down[0] != 1 and stats.face_down[threat] != 1:
        return
    scores = scratch(_DISTRIBUTIONS)
    draws = drawn_odds(table, False)
    players = table.rules.num_players
    forecast(table, seat, draws, flips, dot(flips, load(CARDS, 0)), columns, scores)
    for place in 0, threat:
        if finisher == place or (finisher == NOBODY and stats.face_down[place] == 1):
            offer = on_offer(table, (seat + place) % players, flips)
            start = at + _LAST_CARD_SCALARS * (place > 0)
            win = _describe_finish(table, scores, place, draws, flips, offer, columns, out, start)
            if place:
                share = lowest_total_chance(scores, players, place) if players > 2 else 1.0
                put(out, at + 2 * _LAST_CARD_SCALARS, (2 * share - 1, _logit(share * (1 - win))))


@kernel
def _describe_finish(
    table: Table,
    scores: Distributions,
    place: int,
    draws: Vector,
    flips: Vector,
    offer: Vector,
    columns: Array,
    out: Array,
    at: int,
) -> float:
    """Write into `out` the features for the case that player `place` finishes the round with their last card.

    They give the risk of a doubled score and the chance of winning, if that card is flipped, or replaced by the top
    discard or by a drawn card. Returns that player's rough chance of winning the match if they flip it.
    """
    each = scratch(_BY_CARD)
    unseen = scores.unseen[place]
    mean = dot(flips, load(CARDS, 0))
    store(each.cleared, 0, summed(FLIP_GAIN, columns, place))
    rival = _rival_total(table, scores, place)
    rest = scores.face_up[place] + int(max(unseen - 1, 0) * mean + 0.5)
    usual = rest + int(mean - 0.5) * (unseen > 0)  # about the score that the player can expect by not finishing
    waiting = _outcome(table, scores, place, usual, False, rival)[2]
    for name in each.risk, each.fine, each.saved, each.ends, each.wins, each.ahead:
        store(name, 0, broadcast(0))
    risk = ends = win = 0.0
    for index in range(VALUES):
        points = rest + (LOWEST + index - int(each.cleared[index])) * (unseen > 0)
        if unseen or not index:
            risk, ends, win = _outcome(table, scores, place, points, True, rival)
        each.risk[index] = risk
        each.fine[index] = risk * points
        each.ends[index] = ends
        each.wins[index] = win
        each.ahead[index] = win - waiting
        each.saved[index] = usual - points - risk * points
    win = dot(flips, load(each.wins, 0))
    open_round = 1.0 * (table.finisher == NOBODY)
    saved = load(each.saved, 0)
    ahead = load(each.ahead, 0)
    nothing = broadcast(0)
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
def _rival_total(table: Table, scores: Distributions, finisher: int) -> float:
    """Return a soft minimum of the expected totals of the finisher's opponents after this round."""
    weight = 0.0
    for place in range(table.rules.num_players):
        if place != finisher:
            lead = bounded(scores.total[place] + scores.mean[place] - scores.total[finisher])
            weight += math.exp(-lead / _LEAD_SCALE)
    return float(scores.total[finisher] - _LEAD_SCALE * math.log(weight))


@kernel
def _outcome(
    table: Table, scores: Distributions, finisher: int, points: int, may_double: bool, rival: float
) -> tuple[float, float, float]:
    """Return three probabilities for a player who finishes the round with cards that sum to `points`.

    They are the probabilities that this finisher's score is doubled, that the match ends with this round, and, roughly,
    that the finisher wins the match. Without `may_double`, the score is never doubled. `rival` is an estimate of the
    lowest total among the finisher's opponents after this round.
    """
    doubled = finisher_score(table, points, points - 1) if may_double else points
    if doubled == points:
        _, ends, win = _given_no_less(table, scores, finisher, points, _ANY, rival)
        return 0.0, ends, win
    # What every other player must score for the finisher to escape doubling.
    least = points + (finisher_score(table, points, points) != points)
    spared, ends, win = _given_no_less(table, scores, finisher, points, least, rival)
    _, any_ends, any_win = _given_no_less(table, scores, finisher, doubled, _ANY, rival)
    _, spared_ends, spared_win = _given_no_less(table, scores, finisher, doubled, least, rival)
    return 1 - spared, ends + any_ends - spared_ends, win + any_win - spared_win


@kernel
def _given_no_less(
    table: Table, scores: Distributions, finisher: int, points: int, least: int, rival: float
) -> tuple[float, float, float]:
    """Return P(A), P(A and the match ends) and P(A and the finisher wins), if the finisher scores `points`.

    A is the event that no other player scores less than `least` in this round.
    """
    total = scores.total[finisher] + points
    target = table.rules.target_score
    all_above = all_within = all_behind = behind_within = 1.0
    for place in range(table.rules.num_players):
        if place != finisher:
            level = total - scores.total[place]
            under = at_most(scores, place, least - 1)
            goes_on = at_most(scores, place, target - 1 - scores.total[place])
            ahead = (max(at_most(scores, place, level), under) + max(at_most(scores, place, level - 1), under)) / 2
            all_above *= 1 - under
            all_within *= max(goes_on - under, 0)
            all_behind *= 1 - ahead
            behind_within *= max(goes_on - ahead, 0)
    if ends_match(table, total):
        return all_above, all_above, all_behind
    rival = min(rival, target - _SHORT_OF_TARGET)  # if the match goes on, the rival is below the target
    later = chance(
        bounded(rival - total) + _STARTING, _LATER + _LATER_A_POINT * max(bounded(target - max(total, rival)), 0)
    )
    return all_above, all_above - all_within, all_behind - behind_within + all_within * later


@kernel
def _logit(share: Any) -> float:
    return math.log((max(share, 0) + 0.004) / (max(1 - share, 0) + 0.004)) / 2
