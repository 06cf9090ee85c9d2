"""The bot `guide`, which follows the advice that rules guides give to family players, as docs/bots.md lists it."""

import math

from skyjo_env.engine.knowledge import column_mates, deck_mean, estimate, fewest_face_down
from skyjo_env.engine.rules import column_matches, face_up_sum
from skyjo_env.engine.state import (
    CHOOSING,
    COLUMNS,
    DRAW,
    EMPTY,
    FLIP,
    HIDDEN,
    HOLDING_DRAWN,
    NOBODY,
    OPENING,
    ROWS,
    SLOTS,
    TAKE,
    Table,
)
from skyjo_env.jit import count_bits, kernel, lowest_bit

VERY_LOW = 2  # cards up to this are taken from the discard pile
LOW = 3  # cards up to this are kept
MIDDLING = 1  # a card up to this much above the average may replace a face-down card
HIGH = 8  # cards from this up are worth collecting, to clear a column
VERY_HIGH = 10
TIME_FOR_A_COLUMN = 4  # it collects a column only while every opponent has this many face-down cards
SAFE_LEAD = 2.5  # points for each column, which an opponent may still save by a last turn and by luck
# After this many turns each, it finishes without a safe lead. At a large table the low cards run out, and nobody
# ever gets one.
PATIENCE = 30

# Reasons to put a card in a slot, from the worst to the best.
NEVER = 0
RELUCTANT = 1
STALL = 2  # the new card is no better than the old one, but placing it avoids finishing the round
IMPROVE = 3  # it lowers a card that is already fairly low
COVER = 4  # it replaces a face-down card
PAIR = 5
LOWER_HIGH = 6
PAIR_HIGH = 7
LOWER_VERY_HIGH = 8
COMPLETE = 9


@kernel
def _reason(table: Table, card: int, slot: int, average: int) -> int:
    """Return the priority of the rule of thumb that gives a reason to put `card` in this slot. Higher is better.

    It runs from NEVER (0) up to COMPLETE (9), which clears a column, and ignores whether the move ends the round.
    `average` is the value assumed for a face-down card.
    """
    old = table.grid[table.to_move, slot]
    second, third = column_mates(table, table.to_move, slot)
    if column_matches(card, second, third):
        return COMPLETE if card >= 0 and old >= 0 else NEVER
    if old < 0 or (old <= LOW and card >= old):
        return NEVER

    has_time = fewest_face_down(table) >= TIME_FOR_A_COLUMN
    if has_time and LOW < old < HIDDEN and old in (second, third):
        return RELUCTANT  # it would break up a pair
    pairs = card in (second, third)
    if pairs and card < 0 and table.rules.columns == COLUMNS:  # a smaller grid has no room to keep them apart
        return RELUCTANT
    if VERY_HIGH <= old < HIDDEN and card < VERY_HIGH:
        return LOWER_VERY_HIGH
    if pairs and has_time and card >= HIGH and old > average + MIDDLING:
        return PAIR_HIGH
    if average <= old < HIDDEN and card < old:
        return LOWER_HIGH
    if pairs and card < HIGH and card < old:
        return PAIR
    if old == HIDDEN:
        return COVER if card <= average + MIDDLING else RELUCTANT
    return IMPROVE if card < old else STALL


@kernel
def _may_finish(table: Table, score: int) -> bool:
    """Return whether the player to move should end the round with this score.

    They should if the score is probably the lowest, or if the round has lasted `PATIENCE` turns for each player.
    """
    if table.turns >= PATIENCE * table.rules.num_players:
        return True
    for player in range(table.rules.num_players):
        if player != table.to_move and estimate(table, player) < score + SAFE_LEAD * table.rules.columns:
            return False
    return True


@kernel
def _finishes_too_soon(table: Table, card: int, slot: int) -> bool:
    """Return whether putting `card` in this slot would end the round while an opponent probably has a lower score."""
    player = table.to_move
    if table.finisher != NOBODY or table.face_down[player] != 1 << slot:
        return False
    second, third = column_mates(table, player, slot)
    change = -second - third if column_matches(card, second, third) else card
    return not _may_finish(table, face_up_sum(table, player) + change)


@kernel
def _best_place(table: Table, card: int, average: int) -> tuple[int, int]:
    """Return the highest rating that `_reason` gives to placing `card` in any slot, and that slot.

    The rating is a rule of thumb's priority. Among equal ratings, the highest card is replaced.
    """
    best, best_slot = (NEVER - 1, 0), 0
    for slot in range(SLOTS):
        old = table.grid[table.to_move, slot]
        if old != EMPTY:
            reason = _reason(table, card, slot, average)
            if _finishes_too_soon(table, card, slot):
                reason = min(reason, RELUCTANT)
            rank = reason, average if old == HIDDEN else old
            if rank > best:
                best, best_slot = rank, slot
    return best[0], best_slot


@kernel
def _slot_to_turn_up(table: Table) -> int:
    """Return the face-down slot whose column has the highest face-up cards, where clearing would save most."""
    best = -100
    best_slot = 0
    slots = table.face_down[table.to_move]
    while slots:
        slot = lowest_bit(slots)
        second, third = column_mates(table, table.to_move, slot)
        beside = (second if second < HIDDEN else 0) + (third if third < HIDDEN else 0)
        if beside > best:
            best, best_slot = beside, slot
        slots &= slots - 1
    return best_slot


@kernel
def guide_move(table: Table) -> int:
    """Return the action that the bot `guide` takes."""
    face_down = table.face_down[table.to_move]
    if table.phase == OPENING:
        return FLIP if face_down & 1 else FLIP + ROWS
    card = table.discard if table.phase == CHOOSING else table.held
    average = math.floor(deck_mean(table))  # what a face-down card is taken to be: in the standard deck, 5
    reason, slot = _best_place(table, card, average)
    if table.phase == CHOOSING:
        return TAKE if reason == COMPLETE or (card <= VERY_LOW and reason > IMPROVE) else DRAW
    if table.phase != HOLDING_DRAWN or reason >= IMPROVE:
        return slot
    last_card = table.finisher == NOBODY and count_bits(face_down) == 1
    if last_card and reason == STALL and not _may_finish(table, face_up_sum(table, table.to_move) + average):
        return slot
    return FLIP + _slot_to_turn_up(table)
