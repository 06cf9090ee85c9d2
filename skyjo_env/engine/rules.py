"""The rules of Skyjo, as docs/rules.md states them.

Everything here works on the public table. Whoever calls says which card came up: the real one in `play.py`, any
possible one in a search, or UNKNOWN to look at a move before its card shows.
"""

import numpy as np

from skyjo_env.engine.state import (
    BEATEN,
    CHOOSING,
    COLUMNS,
    COPY_BITS,
    DRAW,
    EMPTY,
    FLIP,
    HIDDEN,
    HIGHEST,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    MAX_COPIES,
    NOBODY,
    OPENING,
    OPENING_FLIPS,
    OVER,
    REVEAL,
    ROWS,
    SLOTS,
    TAKE,
    TIED_OR_BEATEN,
    UNKNOWN,
    VALUES,
    WORST_SCORE,
    Table,
)
from skyjo_env.jit import count_bits, inlined, kernel, lowest_bit

ALL_SLOTS = (1 << SLOTS) - 1
FIRST_COLUMN = (1 << ROWS) - 1
_COLUMN_TOP = np.arange(SLOTS, dtype=np.uint8) // ROWS * ROWS


@inlined
def copies(table: Table, index: int) -> int:
    """How many cards of the value `LOWEST + index` the whole deck has."""
    return int(table.rules.copies >> COPY_BITS * index & MAX_COPIES)


@kernel
def deck_size(table: Table) -> int:
    cards = 0
    for index in range(VALUES):
        cards += copies(table, index)
    return cards


@inlined
def cards_moved(table: Table) -> int:
    """By how much a card that comes or goes changes the counts of cards: 1, but with replacement 0."""
    return int(1 - table.rules.with_replacement)


@inlined
def dealt_slots(table: Table) -> int:
    """How many cards each player is dealt, into the first slots."""
    return int(ROWS * table.rules.columns)


@kernel
def size_after_deal(table: Table) -> int:
    """How many cards the draw pile has once the grids are dealt."""
    return int(deck_size(table) - cards_moved(table) * dealt_slots(table) * table.rules.num_players)


@kernel
def begin_round(table: Table) -> None:
    """Everything face down, and no discard yet."""
    slots = dealt_slots(table)
    for player in range(table.rules.num_players):
        table.face_down[player] = (1 << slots) - 1
        table.scores[player] = 0
        table.empty[player] = ALL_SLOTS & ~table.face_down[player]
        for slot in range(SLOTS):
            table.grid[player, slot] = HIDDEN if slot < slots else EMPTY
    for index in range(VALUES):
        table.unseen[index] = copies(table, index)
        table.pile[index] = 0
        table.discards[index] = 0
    table.pile_size = size_after_deal(table)
    table.phase = OPENING
    table.to_move = 0
    table.finisher = NOBODY
    table.turns = 0
    table.held = table.discard = table.beneath = EMPTY
    table.reshuffled = False


@kernel
def start_discards(table: Table, card: int) -> None:
    _draw(table, card)
    _discard(table, card)


@inlined
def legal_actions(table: Table) -> int:
    """A bit for each action that the player to move may take."""
    if table.phase == CHOOSING:
        return 1 << DRAW | 1 << TAKE
    if table.to_move == NOBODY:
        return 0
    places: int = ALL_SLOTS & ~table.empty[table.to_move]
    flips: int = table.face_down[table.to_move] << FLIP
    return int(places * (table.phase != OPENING) | flips * (table.phase != HOLDING_TAKEN))  # a branch would be a guess


@kernel
def slot_of(action: int) -> int:
    return action - FLIP if action >= FLIP else action


@kernel
def turns_card_up(table: Table, action: int) -> bool:
    """Whether a legal action shows a card that lay face down."""
    face_down = table.face_down[table.to_move]
    return bool((face_down | face_down << FLIP) >> action & 1)


@inlined
def advance(table: Table, action: int, card: int, lot: int) -> None:
    """Make a legal move. `card` is the one that it draws or turns up, if any; `lot` decides a tied opening."""
    player = table.to_move
    if action == DRAW:
        _draw(table, card)
        table.held = card
        table.phase = HOLDING_DRAWN
    elif action == TAKE:
        table.held = table.discard
        table.phase = HOLDING_TAKEN
        if table.held <= HIGHEST:
            table.discards[table.held - LOWEST] -= cards_moved(table)
        table.discard = table.beneath
        table.beneath = EMPTY
    elif table.phase == OPENING:
        turn_up(table, player, slot_of(action), card)
        _continue_opening(table, lot)
    else:
        slot = slot_of(action)
        held = table.held
        shown = _uncover(table, player, slot, card)
        table.grid[player, slot] = held if action < FLIP else shown
        _discard(table, shown if action < FLIP else held)
        table.held = EMPTY
        if _may_match(table, player, slot):
            clear_matches(table, player)
        _end_turn(table)


@kernel
def turn_up(table: Table, player: int, slot: int, card: int) -> None:
    table.grid[player, slot] = card
    table.face_down[player] &= ~(1 << slot)
    if card != UNKNOWN:
        table.unseen[card - LOWEST] -= cards_moved(table)


@inlined
def _uncover(table: Table, player: int, slot: int, card: int) -> int:
    """The card in that slot, which is `card` if it lay face down. With no branch, as none could be predicted."""
    lying = table.grid[player, slot]
    table.unseen[min(max(card, LOWEST), HIGHEST) - LOWEST] -= (lying == HIDDEN) & (card != UNKNOWN) & cards_moved(table)
    table.face_down[player] &= ~(1 << slot)
    return card if lying == HIDDEN else lying


@kernel
def _discard(table: Table, card: int) -> None:
    table.beneath = table.discard
    table.discard = card
    if card != UNKNOWN:
        table.discards[card - LOWEST] += cards_moved(table)


@inlined
def _draw(table: Table, card: int) -> None:
    if table.pile_size == 0:
        reshuffle(table)
    table.pile_size -= cards_moved(table)
    if card != UNKNOWN:
        (table.pile if table.reshuffled else table.unseen)[card - LOWEST] -= cards_moved(table)


@kernel
def put_back(table: Table) -> None:
    """Return a held card to the pile that it came from. No move does this, only a forfeit."""
    if table.phase == HOLDING_TAKEN:
        _discard(table, table.held)
    elif table.phase == HOLDING_DRAWN:
        (table.pile if table.reshuffled else table.unseen)[table.held - LOWEST] += cards_moved(table)
        table.pile_size += cards_moved(table)
    table.held = EMPTY


@kernel
def reshuffle(table: Table) -> None:
    """All discards but the top one become the draw pile."""
    for index in range(VALUES):
        table.pile[index] = below_top(table, index)
        table.pile_size += table.pile[index]
        table.discards[index] -= table.pile[index]
    table.beneath = EMPTY
    table.reshuffled = True


@kernel
def below_top(table: Table, index: int) -> int:
    """How many discards of the value `LOWEST + index` lie below the top one."""
    return int(table.discards[index] - (table.discard == LOWEST + index))


@inlined
def face_up_sum(table: Table, player: int) -> int:
    total = 0
    for slot in range(SLOTS):
        card = table.grid[player, slot]
        total += card if card <= HIGHEST else 0
    return total


@kernel
def _continue_opening(table: Table, lot: int) -> None:
    if count_bits(table.face_down[table.to_move]) > dealt_slots(table) - OPENING_FLIPS:
        return
    table.to_move += 1
    if table.to_move == table.rules.num_players:
        if table.starter == NOBODY:
            table.starter = drawn_by_lot(highest_openings(table), lot)
        table.phase = CHOOSING
        table.to_move = table.starter


@kernel
def highest_openings(table: Table) -> int:
    """A bit for each player whose opening is the highest."""
    highest, tied = OPENING_FLIPS * LOWEST, 0
    for player in range(table.rules.num_players):
        opening = face_up_sum(table, player)
        if opening > highest:
            highest, tied = opening, 0
        if opening == highest:
            tied |= 1 << player
    return tied


@kernel
def drawn_by_lot(tied: int, lot: int) -> int:
    """One of the players that have a bit in `tied`."""
    for _ in range(lot % count_bits(tied)):
        tied &= tied - 1
    return lowest_bit(tied)


@kernel
def column_matches(first: int, second: int, third: int) -> bool:
    return (first == second) & (second == third) & (first <= HIGHEST)


@inlined
def _may_match(table: Table, player: int, slot: int) -> bool:
    """A quick test after a move in `slot`: without Row Elimination, only its column can have come to match."""
    grid = table.grid
    top = _COLUMN_TOP[slot]
    return column_matches(grid[player, top], grid[player, top + 1], grid[player, top + 2]) or table.rules.clear_rows


@kernel
def matching_slots(table: Table, player: int) -> int:
    """A bit for each slot whose card leaves now."""
    grid = table.grid
    slots = 0
    for top in range(0, SLOTS, ROWS):
        if column_matches(grid[player, top], grid[player, top + 1], grid[player, top + 2]):
            slots |= FIRST_COLUMN << top
    if table.rules.clear_rows:
        for row in range(ROWS):
            slots |= _matching_in_row(table, player, row)
    return slots


@kernel
def _matching_in_row(table: Table, player: int, row: int) -> int:
    run = 0
    value = EMPTY
    slots = 0
    for column in range(COLUMNS):
        slot = ROWS * column + row
        card = table.grid[player, slot]
        if card != EMPTY:
            run = (run if card == value else 0) | 1 << slot
            value = card
            if card <= HIGHEST and count_bits(run) >= 3:
                slots |= run
    return slots


@kernel
def clear_matches(table: Table, player: int) -> None:
    slots = matching_slots(table, player)
    while slots:
        slot = lowest_bit(slots)
        _discard(table, table.grid[player, slot])
        table.grid[player, slot] = EMPTY
        table.empty[player] |= 1 << slot
        slots &= slots - 1
        if not slots:  # the gaps may have brought equal cards side by side
            slots = matching_slots(table, player)


@kernel
def turns_left(table: Table) -> int:
    """Turns by all players before the limit, which a finisher lifts."""
    return int(max(table.rules.max_turns * table.rules.num_players - table.turns, 0))


@kernel
def next_player(table: Table, player: int) -> int:
    return player + 1 if player + 1 < table.rules.num_players else 0


@inlined
def _end_turn(table: Table) -> None:
    table.turns += 1
    if table.finisher == NOBODY and table.face_down[table.to_move] == 0:
        table.finisher = table.to_move
    table.phase = CHOOSING
    table.to_move = next_player(table, table.to_move)
    if table.to_move == table.finisher or (table.finisher == NOBODY and turns_left(table) == 0):
        table.phase = REVEAL
        table.to_move = NOBODY


@kernel
def finisher_score(table: Table, own: int, lowest_other: int) -> int:
    penalty = table.rules.penalty
    beaten = (penalty == BEATEN and lowest_other < own) or (penalty == TIED_OR_BEATEN and lowest_other <= own)
    return 2 * own if beaten and own > 0 else own


@kernel
def score_round(table: Table) -> None:
    """Score a round whose cards have all been turned up, and end the match if it is due."""
    lowest_other = WORST_SCORE
    for player in range(table.rules.num_players):
        clear_matches(table, player)
        table.scores[player] = face_up_sum(table, player)
        if player != table.finisher:
            lowest_other = min(lowest_other, table.scores[player])
    if table.finisher != NOBODY:
        table.scores[table.finisher] = finisher_score(table, table.scores[table.finisher], lowest_other)
    for player in range(table.rules.num_players):
        table.totals[player] += table.scores[player]
        if ends_match(table, table.totals[player]):
            table.phase = OVER


@kernel
def ends_match(table: Table, total: int) -> bool:
    """Whether the match is over if a player has this total after the current round."""
    return bool(total >= table.rules.target_score or table.round + 1 >= table.rules.max_rounds)


@kernel
def next_round(table: Table) -> None:
    table.round += 1
    table.starter = table.finisher
    begin_round(table)


@kernel
def win_share(table: Table, player: int) -> float:
    """The player's share of the win, in a match that is over."""
    tied = 0
    for other in range(table.rules.num_players):
        if table.totals[other] < table.totals[player]:
            return 0.0
        tied += table.totals[other] == table.totals[player]
    return 1.0 / tied
