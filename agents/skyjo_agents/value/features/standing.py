"""Scalar features for a seat's standing: its prospects from the cards to come, in this round, and in the match.

Each `describe_` kernel writes its scalars into `out` from index `at`, and returns the next index.
"""

import math
from typing import Any

import numpy as np

from skyjo_agents.value.features.shared import (
    CARDS,
    CLEAR_GAIN,
    FACE_DOWN_GAIN,
    FACE_UP_GAIN,
    FAR,
    FLIP_GAIN,
    GAIN,
    HIGH_CARDS,
    PAIR_GAIN,
    ROUND_POINTS,
    SINGLE,
    TYPICAL_CARD,
    Stats,
    bounded,
    chance,
    largest,
    on_offer,
    place_of,
    prefixed,
    put,
    summed,
    up_next,
)
from skyjo_env.engine.rules import column_matches, finisher_score, next_player
from skyjo_env.engine.state import COLUMNS, EMPTY, HIGHEST, LOWEST, NOBODY, ROWS, SLOTS, Array, Table
from skyjo_env.jit import kernel
from skyjo_env.jit.simd import Vector, add, broadcast, dot, load, maximum, store

_TURN_GAIN = 4.0  # about how many points a last turn saves
_TURN_VARIANCE = 12.0  # the variance of those points


_PROSPECT_NAMES = (
    "gain_by_draw",
    "clearing_by_draw",
    "clearing_by_flip",
    "single_matched_by_draw",
    "gain_by_take",
    "clearing_by_take",
    "single_matched_by_take",
    "row_outs",
)
CARD_NAMES = (
    *prefixed("own", _PROSPECT_NAMES),
    *prefixed("next", _PROSPECT_NAMES),
    "own_holds_what_next_wants",
    "previous_holds_what_own_wants",
    "own_and_next_collect_the_same",
    "own_holds_what_own_wants",
    "mean_drawn_card",
    "reshuffle_near",
    "rows_clear",
)


@kernel
def describe_cards(
    table: Table, seat: int, draws: Vector, flips: Vector, stats: Stats, columns: Array, out: Array, at: int
) -> int:
    """Write the features about the cards to come (CARD_NAMES) into `out` from index `at`, and return the next index.

    They say how many points this seat and the next can expect to save by a draw, a flip or the top discard, and whether
    one player holds cards that a neighbour needs.
    """
    at, own_wants, own_spares = _describe_prospects(table, seat, 0, draws, flips, stats, columns, out, at)
    at, next_wants, next_spares = _describe_prospects(
        table, next_player(table, seat), 1, draws, flips, stats, columns, out, at
    )
    rivalry = dot(add(own_wants, own_spares), add(next_wants, next_spares)) / 400
    if table.rules.num_players > 2:
        # This seat is offered the discards of the previous player, not of the next.
        next_spares = summed(SINGLE, columns, table.rules.num_players - 1)
    values = (
        dot(own_spares, next_wants) / 150,
        dot(next_spares, own_wants) / 150,
        rivalry,
        dot(own_spares, own_wants) / 150,
        dot(draws, load(CARDS, 0)) - np.float64(TYPICAL_CARD),
        max(1 - table.pile_size / 20, 0.0),
        1.0 * table.rules.clear_rows,
    )
    return put(out, at, values)


@kernel
def _describe_prospects(
    table: Table,
    player: int,
    place: int,
    draws: Vector,
    flips: Vector,
    stats: Stats,
    columns: Array,
    out: Array,
    at: int,
) -> tuple[int, Vector, Vector]:
    """Write into `out` the points that one player can expect to save by a draw, a flip and the top discard.

    Returns the next index in `out`, and two vectors with an entry for each card value. The first has the points that
    the player would save by clearing a column or a row with that card. The second has the points, if positive, of the
    player's face-up cards of that value that are not in a pair.
    """
    row_pairs = _row_gains(table, player, stats.row_gain)
    gains = maximum(load(stats.row_gain, 0), largest(GAIN, columns, place))
    wants = maximum(load(stats.row_gain, 0), largest(CLEAR_GAIN, columns, place))
    spares = summed(SINGLE, columns, place)
    offer = on_offer(table, player, flips)
    drawn_gain = dot(gains, draws)
    taken_gain = dot(gains, offer)
    stats.turn_gain[place] = max(drawn_gain, taken_gain)
    values = (
        drawn_gain / 2 - 2,
        dot(wants, draws) / 1.5,
        dot(summed(FLIP_GAIN, columns, place), flips) / 1.5,
        dot(spares, draws) / 1.5,
        taken_gain / 6,
        dot(wants, offer) / 12,
        dot(spares, offer) / 6,
        row_pairs / 12,
    )
    return put(out, at, values), wants, spares


@kernel
def _row_gains(table: Table, player: int, gains: Array) -> float:
    """Write into `gains` the points that each card would save by completing a row. Return the sum of those savings.

    All are 0 unless the rules have Row Elimination.
    """
    store(gains, 0, broadcast(0))
    total = 0.0
    for row in range(ROWS if table.rules.clear_rows else 0):
        first = second = EMPTY
        for slot in range(row, SLOTS, ROWS):
            third: Any = np.int64(table.grid[player, slot])
            if third == EMPTY:
                continue
            for card, twin, odd in ((first, second, third), (first, third, second), (second, third, first)):
                if column_matches(card, card, twin) and odd != EMPTY:
                    gain = 2 * card + (odd if odd <= HIGHEST else TYPICAL_CARD)
                    gains[card - LOWEST] = max(gains[card - LOWEST], gain)
                    total += max(gain, 0) / 2
            first, second = second, third
    return total


_PLACING_NAMES = (
    "take_over_face_up",
    "take_over_face_down",
    "take_makes_pair",
    "draw_makes_pair",
    "draw_over_face_down",
)
_HIGH_CARD_NAMES = (
    "highest_unpaired",
    "highest_unpaired_is_wanted",
    "second_unpaired",
    "second_unpaired_is_wanted",
    "highest",
    "highest_is_wanted",
)
NEIGHBOUR_NAMES = (
    *prefixed("own", _PLACING_NAMES),
    *prefixed("next", _PLACING_NAMES),
    *prefixed("own", _HIGH_CARD_NAMES),
    *prefixed("previous", _HIGH_CARD_NAMES),
)


@kernel
def describe_neighbours(
    table: Table, seat: int, draws: Vector, flips: Vector, columns: Array, out: Array, at: int
) -> int:
    """Write features of this seat and its neighbours (NEIGHBOUR_NAMES) into `out`, and return the next index.

    For this seat and the next, they give the points saved by replacing a face-up card, replacing a face-down card, or
    making a pair. For this seat and the previous one, they give the highest cards, and whether the following player
    could clear a column with one that is discarded.
    """
    for place in range(2):
        offer = on_offer(table, next_player(table, seat) if place else seat, flips)
        face_down = largest(FACE_DOWN_GAIN, columns, place)
        pairs = largest(PAIR_GAIN, columns, place)
        values = (
            dot(largest(FACE_UP_GAIN, columns, place), offer) / 6,
            dot(face_down, offer) / 6,
            dot(pairs, offer) / 8,
            dot(pairs, draws) / 2 - 1,
            dot(maximum(face_down, broadcast(0)), draws) - 2.0,
        )
        at = put(out, at, values)
    at = _describe_high_cards(columns, 0, 1, out, at)
    return _describe_high_cards(columns, table.rules.num_players - 1, 0, out, at)


@kernel
def _describe_high_cards(columns: Array, giver: int, taker: int, out: Array, at: int) -> int:
    """Write into `out` the highest cards of player `giver`, and what discarding each would give to player `taker`.

    The cards are the two highest that are not in a pair, and the highest of all. Each comes with the points that
    `taker` would save by clearing a column with it. Returns the next index.
    """
    first = second = highest = LOWEST
    for column in range(COLUMNS * giver, COLUMNS * (giver + 1)):
        kind = np.uint16(columns[np.uint64(column)])
        second = max(second, min(first, HIGH_CARDS[kind, 0]), HIGH_CARDS[kind, 1])
        first = max(first, HIGH_CARDS[kind, 0])
        highest = max(highest, HIGH_CARDS[kind, 2])
    for card in first, second, highest:
        wanted: Any = np.float32(0)
        for column in range(COLUMNS * taker, COLUMNS * (taker + 1)):
            wanted = max(wanted, CLEAR_GAIN[np.uint16(columns[np.uint64(column)]), np.uint8(card - LOWEST)])
        at = put(out, at, (card / 4 - 1.5, wanted / 12))
    return at


@kernel
def doubling_risk(table: Table, sums: Array, variances: Array, place: int) -> float:
    """Return roughly the probability that player `place` would have their score doubled if they finished the round.

    `sums` and `variances` are the mean and the variance of each player's sum of cards.
    """
    if finisher_score(table, 1, 0) == 1:
        return 0.0
    tie = 0.5 if finisher_score(table, 1, 1) > 1 else -0.5
    safe = 1.0
    for other in range(table.rules.num_players):
        if other != place:
            safe *= chance(sums[other] - sums[place] - tie, variances[other] + variances[place])
    return (1 - safe) * chance(sums[place] - 0.5, np.float64(variances[place]))


FINISH_NAMES = (
    "own_doubling_risk",
    "threat_doubling_risk",
    "own_doubling_cost",
    "threat_doubling_cost",
    "doubling_due_from_own",
    "doubling_due_from_another",
    "lead_over_threat",
    "own_face_down",
    "threat_face_down",
    "no_penalty",
    "nobody_to_move",
)


@kernel
def describe_finish(table: Table, seat: int, finisher: int, threat: int, stats: Stats, out: Array, at: int) -> int:
    """Write the features for how the round would be scored if someone finished now (FINISH_NAMES) into `out`.

    It returns the next index. It also updates the players' expected sums in `stats`, for their last turns and for any
    doubling of the finisher's score.
    """
    players = table.rules.num_players
    mover = place_of(table, seat, up_next(table))
    if table.to_move != NOBODY:
        place = mover
        for _ in range(players):
            if place == finisher:
                break
            stats.sums[place] -= stats.turn_gain[place] if place < 2 else _TURN_GAIN
            stats.variances[place] += _TURN_VARIANCE
            place = next_player(table, place)
    own_risk = doubling_risk(table, stats.sums, stats.variances, 0)
    threat_risk = doubling_risk(table, stats.sums, stats.variances, threat)
    own_cost = own_risk * max(stats.sums[0], 0)
    threat_cost = threat_risk * max(stats.sums[threat], 0)
    own_due = threat_due = 0.0
    if finisher == 0:
        own_due = own_cost
    elif finisher != NOBODY:
        threat_due = doubling_risk(table, stats.sums, stats.variances, finisher) * max(stats.sums[finisher], 0)
    values = (
        2 * own_risk - 1,
        2 * threat_risk - 1,
        own_cost / (10 + 5 * stats.face_down[0]),
        threat_cost / (10 + 5 * stats.face_down[threat]),
        own_due / 15,
        threat_due / (15 * (players - 1)),
        (stats.sums[threat] - stats.sums[0]) / 15,
        stats.face_down[0] / 3 - 1.5,
        stats.face_down[threat] / 3 - 1.5,
        1.0 * (finisher_score(table, 1, 0) == 1),
        1.0 * (table.to_move == NOBODY),
    )
    if finisher != NOBODY:
        due = own_due + threat_due
        stats.variances[finisher] += due * max(stats.sums[finisher] - due, 0)
        stats.sums[finisher] += due
    return put(out, at, values)


@kernel
def nearness_of_end(table: Table, worst: float, variance: float) -> tuple[float, float]:
    """Return the probability that the match ends with this round, and the points left until it does.

    `worst` and `variance` are the mean and the variance of the highest total after this round.
    """
    room = table.rules.target_score - 0.5 - worst
    rounds_left = table.rules.max_rounds - 1 - table.round
    ends = chance(-room, np.float64(variance)) if rounds_left else 1.0
    return ends, min(max(room, -20.0), FAR, ROUND_POINTS * (rounds_left + 0.0))


@kernel
def later_variance(room: float) -> float:
    """Return roughly what the later rounds add to the variance of the difference between two players' totals.

    `room` is how many points the highest total is short of the target score, which ends the match.
    """
    return 150 + 12 * max(room, 0.0)


@kernel
def odds_against(lead: float, variance: float) -> float:
    """Return roughly the odds that a lead with this mean and variance is below zero.

    Summed over all opponents, these are the odds against winning.
    """
    root = math.sqrt(lead * lead + variance + 0.01)
    return (root - lead) / (root + lead)


MATCH_NAMES = (
    "lead_over_rival",
    "lead_over_mean_total",
    "room",
    "room_if_small",
    "match_ends",
    "ahead_of_rival",
    "ahead_as_match_ends",
    "beats_rival",
    "lead_in_deviations",
    "lead_if_small",
    "last_round",
    "own_total_is_highest",
    "one_over_opponents",
    "fewest_face_down",
)


@kernel
def describe_match(table: Table, stats: Stats, out: Array, at: int) -> int:
    """Write the features of the match's standing (MATCH_NAMES) into `out`, and return the next index.

    They compare the players' expected totals after this round with each other and with the target score.
    """
    players = table.rules.num_players
    rules = table.rules
    fewest = min(stats.face_down[0], stats.face_down[1])
    for place in range(2, players):
        fewest = min(fewest, stats.face_down[place])
    kept = 1 - fewest / 16  # the earlier in the round, the more of each sum is still to be played away
    rival = 1
    worst = 0
    others = 0.0
    for place in range(players):
        stats.totals[place] += kept * stats.sums[place]
        stats.variances[place] += 25 * fewest
        worst = place if stats.totals[place] > stats.totals[worst] else worst
        if place:
            rival = place if stats.totals[place] < stats.totals[rival] else rival
            others += stats.totals[place]
    own = stats.totals[0]
    rounds_left = rules.max_rounds - 1 - table.round
    ends, room = nearness_of_end(table, stats.totals[worst], stats.variances[worst])
    lead = bounded(stats.totals[rival] - own)
    variance = stats.variances[0] + stats.variances[rival]
    to_come = variance + (1 - ends) * later_variance(room)
    ahead = 2 * chance(lead, np.float64(variance)) - 1
    values = (
        lead / 30,
        bounded(others / (players - 1) - own) / 30,
        room / 40 - 1,
        min(max(room, 0.0), 30.0) / 15 - 1,
        ends,
        ahead,
        ahead * ends,
        4 * chance(lead, 4 * to_come) - 2,
        min(max(lead / math.sqrt(to_come + 25), -4.0), 4.0),
        min(max(lead, -15.0), 15.0) / 10,
        1.0 * (rounds_left == 0),
        1.0 * (worst == 0),
        1 / (players - 1),
        1 - kept,
    )
    return put(out, at, values)


RIVAL_NAMES = "beats_all", "log_odds_against", "not_lost_to_next", "not_lost_to_threat", "not_lost_to_rival"


@kernel
def describe_rivals(table: Table, threat: int, stats: Stats, out: Array, at: int) -> int:
    """Write into `out` the features for the valued seat's chance of beating all opponents. Return the next index.

    The features also say how much of the risk of losing is due to the next player, to the opponent nearest to finishing
    (`threat`), and to the likeliest winner among the opponents. Call this function after `describe_match`, which
    updates the totals in `stats`.
    """
    players = table.rules.num_players
    worst = 0
    for place in range(1, players):
        worst = place if stats.totals[place] > stats.totals[worst] else worst
    ends, room = nearness_of_end(table, stats.totals[worst], stats.variances[worst])
    to_come = 5 + stats.variances[0] + (1 - ends) * later_variance(room)
    against = by_next = by_threat = by_rival = 0.0
    for place in range(1, players):
        odds = odds_against(bounded(stats.totals[place] - stats.totals[0]), 2 * (to_come + stats.variances[place]))
        against += odds
        by_rival = max(by_rival, odds)
        by_next = odds if place == 1 else by_next
        by_threat = odds if place == threat else by_threat
    values = (
        4 / (1 + against) - 1.5,
        math.log(against) / 2,
        2 * (1 - by_next / against),
        2 * (1 - by_threat / against),
        2 * (1 - by_rival / against),
    )
    return put(out, at, values)
