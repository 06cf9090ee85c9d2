"""A table as a network sees it from one seat: column kinds, categories and scalars.

Stored networks were trained on exactly these numbers. To add one, add a new entry to `SCALAR_SETS` that reaches
further; never change or reorder those that exist.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.columns import (
    CLEAR_GAIN,
    FACE_UP_SUM,
    FLIP_GAIN,
    GAIN,
    SINGLE,
    TYPICAL_CARD,
    UNSEEN_CARDS,
    kind_of,
)
from skyjo_agents.value.lanes import LANES, Lanes, add, dot, larger, load, load_bytes, multiply, spread, store
from skyjo_env.engine.jit import count_bits, fast_kernel, scratch
from skyjo_env.engine.rules import column_matches, finisher_score, next_player, turns_left
from skyjo_env.engine.state import (
    COLUMNS,
    EMPTY,
    HIGHEST,
    LOWEST,
    MAX_PLAYERS,
    NOBODY,
    OPENING,
    ROWS,
    SLOTS,
    SYMBOLS,
    VALUES,
    Array,
    Table,
)

# The top discard; own, next and fewest others' face-down cards; the wait for a turn; finisher; starter; table size.
_CATEGORY_SIZES = SYMBOLS, SLOTS + 1, SLOTS + 1, SLOTS + 1, MAX_PLAYERS, MAX_PLAYERS + 1, MAX_PLAYERS + 2, MAX_PLAYERS
_CATEGORY_STARTS = tuple(int(start) for start in np.cumsum((0, *_CATEGORY_SIZES[:-1])))
CATEGORIES, CATEGORY_VALUES = len(_CATEGORY_SIZES), sum(_CATEGORY_SIZES)

ROUND_SCALARS, MATCH_SCALARS = 7, 55
SCALAR_SETS = {"round": ROUND_SCALARS, "match": MATCH_SCALARS}
FROZEN_SCALAR = ROUND_SCALARS - 1  # 1 in the seat of a best response's opponent

FEATURES = np.dtype(
    [
        ("scalars", "f4", (MATCH_SCALARS,)),
        ("categories", "i2", (CATEGORIES,)),
        ("columns", "i2", (MAX_PLAYERS * COLUMNS,)),  # own first, then the others' in turn order
    ]
)
# Worked out on the way. Players are in the same order: place 0 is the seat itself.
_NOTES = np.dtype(
    [
        ("row_gain", "f4", (LANES,)),
        *[(name, "f4", (MAX_PLAYERS,)) for name in ("sums", "variances", "totals", "turn_gain")],
        ("face_down", "i4", (MAX_PLAYERS,)),
    ]
)
Features: TypeAlias = Any
Notes: TypeAlias = Any

_CARDS = np.arange(LOWEST, LOWEST + LANES, dtype=np.float32)
_REAL = (np.arange(LANES) < VALUES).astype(np.float32)  # the lanes that stand for a card
_ONE_HOT = np.eye(LANES, dtype=np.float32)
_CARD_VARIANCE = 17.0
_TURN_GAIN, _TURN_VARIANCE = 4.0, 12.0  # about what a last turn saves
_ROUND_POINTS = 20  # about what a round adds to a total
_FAR = 200.0  # points beyond which a lead or a target is simply far


@fast_kernel
def up_next(table: Table) -> int:
    """The player to move, or who would be if the round went on."""
    if table.to_move != NOBODY:
        return int(table.to_move)
    return int(table.finisher if table.finisher != NOBODY else max(table.starter, 0))


@fast_kernel
def _place(table: Table, seat: int, player: int) -> int:
    return player - seat + (table.rules.num_players if player < seat else 0)


@fast_kernel
def _put(out: Array, start: int, values: tuple[float, ...]) -> int:
    for index in range(len(values)):
        out[start + index] = values[index]
    return start + len(values)


@fast_kernel
def _chance(lead: float, variance: float) -> float:
    """Roughly the chance that a noisy lead is above zero."""
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + variance + 0.01)


@fast_kernel
def describe(table: Table, seat: int, frozen: bool, scalars: int, out: Features) -> None:
    """Fill `out` for `seat`, with the first `scalars` scalars at least."""
    notes, players = scratch(_NOTES), table.rules.num_players
    flips = _odds(table.unseen)
    mean = dot(flips, load(_CARDS, 0))

    player, others, lowest, threat = seat, 0.0, _FAR, 1
    for place in range(players):
        points = unseen = 0
        for column in range(COLUMNS):
            kind = kind_of(table, player, column)
            out.columns[COLUMNS * place + column] = kind
            points, unseen = points + FACE_UP_SUM[np.uint16(kind)], unseen + UNSEEN_CARDS[np.uint16(kind)]
        notes.sums[place], notes.variances[place] = points + unseen * mean, unseen * _CARD_VARIANCE
        notes.totals[place], notes.face_down[place] = table.totals[player], count_bits(table.face_down[player])
        if place:
            others, lowest = others + notes.sums[place], min(lowest, notes.sums[place])
            threat = place if notes.face_down[place] < notes.face_down[threat] else threat
        player = next_player(table, player)

    wait = _place(table, up_next(table), seat)
    finisher = NOBODY if table.finisher == NOBODY else _place(table, seat, table.finisher)
    starter = NOBODY if table.starter == NOBODY else _place(table, seat, table.starter)
    categories = (
        np.int64(table.discard - LOWEST),
        np.int64(notes.face_down[0]),
        np.int64(notes.face_down[1]),
        np.int64(notes.face_down[threat]),
        wait,
        finisher + 1,
        starter + 2 if table.phase == OPENING else 0,
        players - 1,
    )
    for index in range(CATEGORIES):
        out.categories[index] = _CATEGORY_STARTS[index] + categories[index]

    own = np.float64(notes.sums[0])
    limit_near = max(1 - turns_left(table) / (10 * players), 0.0)
    lead = others / (players - 1) - own
    at = _put(out.scalars, 0, (lead / 15, own / 20 - 2, (lowest - own) / 15, notes.sums[1] / 20 - 2))
    at = _put(out.scalars, at, (np.float64(mean - TYPICAL_CARD), limit_near, 1.0 * frozen))
    if scalars > ROUND_SCALARS:
        at = _describe_cards(table, seat, flips, notes, out, at)
        at = _describe_finish(table, seat, finisher, threat, notes, out.scalars, at)
        _describe_match(table, notes, out.scalars, at)


@fast_kernel
def _describe_cards(table: Table, seat: int, flips: Lanes, notes: Notes, out: Features, at: int) -> int:
    """What the cards still to come are worth to this player and the next, and what each can give the other."""
    draws = flips
    if table.reshuffled or not table.pile_size:
        draws = _odds(table.pile if table.pile_size else table.discards)
    at, own_wants, own_spares = _describe_prospects(table, seat, 0, draws, flips, notes, out, at)
    at, next_wants, next_spares = _describe_prospects(table, next_player(table, seat), 1, draws, flips, notes, out, at)
    rivalry = dot(add(own_wants, own_spares), add(next_wants, next_spares)) / 400
    if table.rules.num_players > 2:
        last = COLUMNS * (table.rules.num_players - 1)
        next_spares = _summed(SINGLE, out.columns, last)  # it is the player before who feeds this one
    values = (
        dot(own_spares, next_wants) / 150,
        dot(next_spares, own_wants) / 150,
        rivalry,
        dot(own_spares, own_wants) / 150,
        dot(draws, load(_CARDS, 0)) - np.float64(TYPICAL_CARD),
        max(1 - table.pile_size / 20, 0.0),
        1.0 * table.rules.clear_rows,
    )
    return _put(out.scalars, at, values)


@fast_kernel
def _odds(counts: Array) -> Lanes:
    cards, real = load_bytes(counts), load(_REAL, 0)
    return multiply(multiply(cards, real), spread(1 / max(dot(cards, real), 1.0)))


@fast_kernel
def _summed(by_kind: Array, columns: Array, first: int) -> Lanes:
    total = spread(0)
    for column in range(first, first + COLUMNS):
        total = add(total, load(by_kind, LANES * columns[column]))
    return total


@fast_kernel
def _describe_prospects(
    table: Table, player: int, place: int, draws: Lanes, flips: Lanes, notes: Notes, out: Features, at: int
) -> tuple[int, Lanes, Lanes]:
    """Also returns, by card, what clearing with it would save the player, and their unpaired cards."""
    row_pairs = _row_gains(table, player, notes.row_gain)
    gains = wants = load(notes.row_gain, 0)
    for column in range(COLUMNS * place, COLUMNS * (place + 1)):
        gains = larger(gains, load(GAIN, LANES * out.columns[column]))
        wants = larger(wants, load(CLEAR_GAIN, LANES * out.columns[column]))
    spares = _summed(SINGLE, out.columns, COLUMNS * place)
    on_offer = spread(0)
    if player == table.to_move and table.discard <= HIGHEST:
        on_offer = load(_ONE_HOT, LANES * (table.discard - LOWEST))
    elif player == table.to_move:
        on_offer = flips  # an UNKNOWN discard was face down
    drawn_gain, taken_gain = dot(gains, draws), dot(gains, on_offer)
    notes.turn_gain[place] = max(drawn_gain, taken_gain)
    values = (
        drawn_gain / 2 - 2,
        dot(wants, draws) / 1.5,
        dot(_summed(FLIP_GAIN, out.columns, COLUMNS * place), flips) / 1.5,
        dot(spares, draws) / 1.5,
        taken_gain / 6,
        dot(wants, on_offer) / 12,
        dot(spares, on_offer) / 6,
        row_pairs / 12,
    )
    return _put(out.scalars, at, values), wants, spares


@fast_kernel
def _row_gains(table: Table, player: int, gains: Array) -> float:
    """Under Row Elimination: by card, what completing a row with it saves. Returns those savings' sum."""
    store(gains, 0, spread(0))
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
                    gains[card - LOWEST], total = max(gains[card - LOWEST], gain), total + max(gain, 0) / 2
            first, second = second, third
    return total


@fast_kernel
def _doubling_risk(table: Table, notes: Notes, place: int) -> float:
    """Roughly the chance that this player is doubled as the finisher."""
    if finisher_score(table, 1, 0) == 1:
        return 0.0
    tie = 0.5 if finisher_score(table, 1, 1) > 1 else -0.5
    safe = 1.0
    for other in range(table.rules.num_players):
        if other != place:
            lead = notes.sums[other] - notes.sums[place] - tie
            safe *= _chance(lead, notes.variances[other] + notes.variances[place])
    return (1 - safe) * _chance(notes.sums[place] - 0.5, np.float64(notes.variances[place]))


@fast_kernel
def _describe_finish(table: Table, seat: int, finisher: int, threat: int, notes: Notes, out: Array, at: int) -> int:
    """How the round would end, if it ended now. Adds the last turns and the doubling to the notes."""
    players, mover = table.rules.num_players, _place(table, seat, up_next(table))
    if table.to_move != NOBODY:
        place = mover
        for _ in range(players):
            if place == finisher:
                break
            notes.sums[place] -= notes.turn_gain[place] if place < 2 else _TURN_GAIN
            notes.variances[place] += _TURN_VARIANCE
            place = next_player(table, place)
    own_risk, threat_risk = _doubling_risk(table, notes, 0), _doubling_risk(table, notes, threat)
    own_cost, threat_cost = own_risk * max(notes.sums[0], 0), threat_risk * max(notes.sums[threat], 0)
    own_due = threat_due = 0.0
    if finisher == 0:
        own_due = own_cost
    elif finisher != NOBODY:
        threat_due = _doubling_risk(table, notes, finisher) * max(notes.sums[finisher], 0)
    values = (
        2 * own_risk - 1,
        2 * threat_risk - 1,
        own_cost / (10 + 5 * notes.face_down[0]),
        threat_cost / (10 + 5 * notes.face_down[threat]),
        own_due / 15,
        threat_due / (15 * (players - 1)),
        (notes.sums[threat] - notes.sums[0]) / 15,
        notes.face_down[0] / 3 - 1.5,
        notes.face_down[threat] / 3 - 1.5,
        1.0 * (finisher_score(table, 1, 0) == 1),
        1.0 * (table.to_move == NOBODY),
    )
    if finisher != NOBODY:
        due = own_due + threat_due
        notes.variances[finisher] += due * max(notes.sums[finisher] - due, 0)
        notes.sums[finisher] += due
    return _put(out, at, values)


@fast_kernel
def _describe_match(table: Table, notes: Notes, out: Array, at: int) -> None:
    """Where the totals would stand after this round, against each other and against the target."""
    players, rules = table.rules.num_players, table.rules
    fewest = min(notes.face_down[0], notes.face_down[1])
    for place in range(2, players):
        fewest = min(fewest, notes.face_down[place])
    kept = 1 - fewest / 16  # the earlier in the round, the more of each sum is still to be played away
    rival, worst, others = 1, 0, 0.0
    for place in range(players):
        notes.totals[place] += kept * notes.sums[place]
        notes.variances[place] += 25 * fewest
        worst = place if notes.totals[place] > notes.totals[worst] else worst
        if place:
            rival = place if notes.totals[place] < notes.totals[rival] else rival
            others += notes.totals[place]
    own, rounds_left = notes.totals[0], rules.max_rounds - 1 - table.round
    room = rules.target_score - 0.5 - notes.totals[worst]
    ends = _chance(-room, np.float64(notes.variances[worst])) if rounds_left else 1.0
    room = min(max(room, -20.0), _FAR, _ROUND_POINTS * (rounds_left + 0.0))
    lead = _bounded(notes.totals[rival] - own)
    variance = notes.variances[0] + notes.variances[rival]
    to_come = variance + (1 - ends) * (150 + 12 * max(room, 0.0))
    ahead = 2 * _chance(lead, np.float64(variance)) - 1
    values = (
        lead / 30,
        _bounded(others / (players - 1) - own) / 30,
        room / 40 - 1,
        min(max(room, 0.0), 30.0) / 15 - 1,
        ends,
        ahead,
        ahead * ends,
        4 * _chance(lead, 4 * to_come) - 2,
        min(max(lead / math.sqrt(to_come + 25), -4.0), 4.0),
        min(max(lead, -15.0), 15.0) / 10,
        1.0 * (rounds_left == 0),
        1.0 * (worst == 0),
        1 / (players - 1),
        1 - kept,
    )
    _put(out, at, values)


@fast_kernel
def _bounded(points: float) -> float:
    return min(max(np.float64(points), -_FAR), _FAR)
