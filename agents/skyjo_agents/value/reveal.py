"""The value of a round's end, by the rules rather than by the network's guess."""

import numpy as np

from skyjo_agents.value.inference import (
    MARGIN,
    OUTLOOK,
    WIN,
    Outlook,
    Sheet,
    add_expected,
    clear,
    expect,
    start_expecting,
)
from skyjo_agents.value.network import Weights
from skyjo_env.engine.chance import derive, pick_card
from skyjo_env.engine.rewards import margin
from skyjo_env.engine.rules import clear_matches, next_round, score_round, start_discards, turn_up, win_share
from skyjo_env.engine.state import HIDDEN, LOWEST, MAX_PLAYERS, OVER, SLOTS, TABLE, UNKNOWN, VALUES, Table
from skyjo_env.jit import assign, kernel, scratch

_PLACES = np.dtype([("player", "i1", (MAX_PLAYERS * SLOTS,)), ("slot", "i1", (MAX_PLAYERS * SLOTS,))])


@kernel
def before_first_discard(scored: Table, start: Table) -> None:
    """Write into `start` the round that follows, before chance has touched it."""
    assign(start, scored)
    next_round(start)
    start_discards(start, UNKNOWN)


@kernel
def _count_scored(weights: Weights, sheet: Sheet, scored: Table, chance: float, outlook: Outlook) -> None:
    """The round's real margins, and the chances of winning from its totals."""
    if scored.phase != OVER:
        start = scratch(TABLE)
        before_first_discard(scored, start)
        expect(weights, sheet, start, chance)
    for seat in range(scored.rules.num_players):
        outlook.of[seat, MARGIN] += chance * margin(scored, seat)
        if scored.phase == OVER:
            outlook.of[seat, WIN] += chance * win_share(scored, seat)


@kernel
def appraise_reveal(weights: Weights, sheet: Sheet, table: Table, most: int, key: int, outlook: Outlook) -> None:
    """The expectation over the cards still face down: exact if they fall in `most` ways or fewer, else of that many
    samples, which follow from `key`."""
    places, scored = scratch(_PLACES), scratch(TABLE)
    cards, ways = 0, 1
    for symbol in UNKNOWN, HIDDEN:  # the last move's own card comes first
        for player in range(table.rules.num_players):
            for slot in range(SLOTS):
                if table.grid[player, slot] == symbol:
                    places.player[cards], places.slot[cards] = player, slot
                    cards, ways = cards + 1, min(ways * VALUES, most + 1)
    unseen = 0
    for index in range(VALUES):
        unseen += table.unseen[index]

    clear(outlook)
    start_expecting(sheet)
    for way in range(min(ways, most)):
        assign(scored, table)
        chance, digits = 1.0 if ways <= most else 1 / most, way
        for turned in range(cards):
            player, slot = places.player[turned], places.slot[turned]
            if ways <= most:
                card, digits = LOWEST + digits % VALUES, digits // VALUES
                chance *= max(scored.unseen[card - LOWEST], 0) / (unseen - turned)
            else:  # keyed by the slot, so that tables which differ in one move get much the same cards
                card = pick_card(scored.unseen, derive(key, (way * MAX_PLAYERS + player) * SLOTS + slot))
            turn_up(scored, player, slot, card)
            if table.grid[player, slot] == UNKNOWN:
                clear_matches(scored, player)
        if chance:
            score_round(scored)
            _count_scored(weights, sheet, scored, chance, outlook)
    _add_later_chances(weights, sheet, table.rules.num_players, outlook)


@kernel
def appraise_scored(weights: Weights, sheet: Sheet, scored: Table, outlook: Outlook) -> None:
    clear(outlook)
    start_expecting(sheet)
    _count_scored(weights, sheet, scored, 1.0, outlook)
    _add_later_chances(weights, sheet, scored.rules.num_players, outlook)


@kernel
def _add_later_chances(weights: Weights, sheet: Sheet, players: int, outlook: Outlook) -> None:
    """The next round's margin is not this one's, so only the chances of winning carry over."""
    later = scratch(OUTLOOK)
    clear(later)
    add_expected(weights, sheet, players, later)
    for seat in range(players):
        outlook.of[seat, WIN] += later.of[seat, WIN]
