"""An afterstate as the built-in network sees it from one seat: column kinds, categories and scalars.

Stored networks were trained on exactly these numbers, those of the modules below included. To add one, add a new entry
to `SCALAR_SETS` that reaches further; never change or reorder those that exist.
"""

from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.features.columns import FACE_UP_SUM, TYPICAL_CARD, UNSEEN_CARDS, kind_of
from skyjo_agents.value.features.endings import describe_endings
from skyjo_agents.value.features.finishing import FINISHING_SCALARS, describe_finishing
from skyjo_agents.value.features.prospects import describe_cards, describe_neighbours
from skyjo_agents.value.features.shared import (
    CARD_VARIANCE,
    CARDS,
    FAR,
    STATS,
    drawn_odds,
    odds,
    place_of,
    put,
    up_next,
)
from skyjo_agents.value.features.standing import describe_finish, describe_match, describe_rivals
from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.rules import next_player, turns_left
from skyjo_env.engine.state import COLUMNS, LOWEST, MAX_PLAYERS, NOBODY, OPENING, SLOTS, SYMBOLS, Table
from skyjo_env.jit import kernel, scratch
from skyjo_env.jit.simd import dot, load

# The top discard; own, next and fewest others' face-down cards; the wait for a turn; finisher; starter; table size.
_CATEGORY_SIZES = SYMBOLS, SLOTS + 1, SLOTS + 1, SLOTS + 1, MAX_PLAYERS, MAX_PLAYERS + 1, MAX_PLAYERS + 2, MAX_PLAYERS
_CATEGORY_STARTS = tuple(int(start) for start in np.cumsum((0, *_CATEGORY_SIZES[:-1])))
CATEGORIES, CATEGORY_VALUES = len(_CATEGORY_SIZES), sum(_CATEGORY_SIZES)

ROUND_SCALARS, MATCH_SCALARS, ENDING_SCALARS = 7, 55, 125
ALL_SCALARS = ENDING_SCALARS + FINISHING_SCALARS
SCALAR_SETS = {"round": ROUND_SCALARS, "match": MATCH_SCALARS, "endings": ENDING_SCALARS, "finishing": ALL_SCALARS}
FROZEN_SCALAR = ROUND_SCALARS - 1  # 1 in the seat of a best response's opponent

FEATURES = np.dtype(
    [
        ("scalars", "f4", (ALL_SCALARS,)),
        ("categories", "i2", (CATEGORIES,)),
        ("columns", "i2", (MAX_PLAYERS * COLUMNS,)),  # own first, then the others' in turn order
    ]
)
Features: TypeAlias = Any


@kernel
def describe(table: Table, seat: int, frozen: bool, scalars: int, counts_top_discard: bool, out: Features) -> None:
    """Fill `out` for `seat`, with the first `scalars` scalars at least."""
    stats, players = scratch(STATS), table.rules.num_players
    draws, flips = drawn_odds(table, counts_top_discard), odds(table.unseen)
    mean = dot(flips, load(CARDS, 0))

    player, others, lowest, threat = seat, 0.0, FAR, 1
    for place in range(players):
        points = unseen = 0
        for column in range(COLUMNS):
            kind = kind_of(table, player, column)
            out.columns[COLUMNS * place + column] = kind
            points, unseen = points + FACE_UP_SUM[np.uint16(kind)], unseen + UNSEEN_CARDS[np.uint16(kind)]
        stats.sums[place], stats.variances[place] = points + unseen * mean, unseen * CARD_VARIANCE
        stats.totals[place], stats.face_down[place] = table.totals[player], count_bits(table.face_down[player])
        if place:
            others, lowest = others + stats.sums[place], min(lowest, stats.sums[place])
            threat = place if stats.face_down[place] < stats.face_down[threat] else threat
        player = next_player(table, player)

    wait = place_of(table, up_next(table), seat)
    finisher = NOBODY if table.finisher == NOBODY else place_of(table, seat, table.finisher)
    starter = NOBODY if table.starter == NOBODY else place_of(table, seat, table.starter)
    categories = (
        np.int64(table.discard - LOWEST),
        np.int64(stats.face_down[0]),
        np.int64(stats.face_down[1]),
        np.int64(stats.face_down[threat]),
        wait,
        finisher + 1,
        starter + 2 if table.phase == OPENING else 0,
        players - 1,
    )
    for index in range(CATEGORIES):
        out.categories[index] = _CATEGORY_STARTS[index] + categories[index]

    own = np.float64(stats.sums[0])
    limit_near = max(1 - turns_left(table) / (10 * players), 0.0)
    lead = others / (players - 1) - own
    at = put(out.scalars, 0, (lead / 15, own / 20 - 2, (lowest - own) / 15, stats.sums[1] / 20 - 2))
    at = put(out.scalars, at, (np.float64(mean - TYPICAL_CARD), limit_near, 1.0 * frozen))
    if scalars > ROUND_SCALARS:
        at = describe_cards(table, seat, draws, flips, stats, out.columns, out.scalars, at)
        at = describe_finish(table, seat, finisher, threat, stats, out.scalars, at)
        at = describe_match(table, stats, out.scalars, at)
    if scalars > MATCH_SCALARS:
        threat = finisher if finisher > 0 else threat
        at = describe_rivals(table, threat, stats, out.scalars, at)
        at = describe_neighbours(table, seat, draws, flips, out.columns, out.scalars, at)
        describe_endings(table, seat, finisher, threat, draws, flips, stats, out.columns, out.scalars, at)
    if scalars > ENDING_SCALARS:
        describe_finishing(table, seat, finisher, threat, flips, stats, out.columns, out.scalars, ENDING_SCALARS)
