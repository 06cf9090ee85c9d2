"""The rules of Skyjo, as docs/rules.md states them.

Every function here works on the public table, and none draws a random card. The caller says which card came up:
`play.py` passes the card that was really dealt, a search passes any possible card, and UNKNOWN gives the afterstate
before the card shows.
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
    """Return how many cards of the value `LOWEST + index` the whole deck has."""
    return int(table.rules.copies >> COPY_BITS * index & MAX_COPIES)


@kernel
def deck_size(table: Table) -> int:
    """Return the number of cards in the whole deck."""
    cards = 0
    for index in range(VALUES):
        cards += copies(table, index)
    return cards


@inlined
def cards_moved(table: Table) -> int:
    """Return by how much a pile's count changes when a card enters or leaves it.

    That is 1, or 0 under rules that draw cards with replacement.
    """
    return int(1 - table.rules.with_replacement)


@inlined
def dealt_slots(table: Table) -> int:
    """Return how many cards each player is dealt. They fill the first slots of the grid."""
    return int(ROWS * table.rules.columns)


@kernel
def size_after_deal(table: Table) -> int:
    """Return how many cards the draw pile has once the grids are dealt."""
    return int(deck_size(table) - cards_moved(table) * dealt_slots(table) * table.rules.num_players)


@kernel
def begin_round(table: Table) -> None:
    """Reset the game state for a new round, with every card face down and no discard yet."""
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
    """Move `card` from the draw pile to the discard pile, as the round's first discard."""
    _draw(table, card)
    _discard(table, card)


@inlined
def legal_actions(table: Table) -> int:
    """Return the legal actions of the player to move, as a bit mask."""
    if table.phase == CHOOSING:
        return 1 << DRAW | 1 << TAKE
    if table.to_move == NOBODY:
        return 0
    places: int = ALL_SLOTS & ~table.empty[table.to_move]
    flips: int = table.face_down[table.to_move] << FLIP
    # Multiplied in place of an `if`, since the processor could not predict that branch.
    return int(places * (table.phase != OPENING) | flips * (table.phase != HOLDING_TAKEN))


@kernel
def slot_of(action: int) -> int:
    """Return the slot that a placement or a flip acts on."""
    return action - FLIP if action >= FLIP else action


@kernel
def turns_card_up(table: Table, action: int) -> bool:
    """Return whether a legal action reveals a card that lay face down, by flipping or by replacing it."""
    face_down = table.face_down[table.to_move]
    return bool((face_down | face_down << FLIP) >> action & 1)


@inlined
def advance(table: Table, action: int, card: int, lot: int) -> None:
    """Apply a legal action to the visible game state `table`, in place.

    `card` is the card that the action draws or turns up, if any. `lot` is a random number that picks who starts, if the
    players' two opening cards tie for the highest sum.
    """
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
    """Turn up a player's face-down slot to show `card`, and remove that card from the unseen ones."""
    table.grid[player, slot] = card
    table.face_down[player] &= ~(1 << slot)
    if card != UNKNOWN:
        table.unseen[card - LOWEST] -= cards_moved(table)


@inlined
def _uncover(table: Table, player: int, slot: int, card: int) -> int:
    """Mark a slot as face up and return the card that lay in it, which is `card` if the slot was face down.

    It is written without branches, since the processor could not predict them.
    """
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
    """Return the held card to the pile that it came from. Only a forfeit does this."""
    if table.phase == HOLDING_TAKEN:
        _discard(table, table.held)
    elif table.phase == HOLDING_DRAWN:
        (table.pile if table.reshuffled else table.unseen)[table.held - LOWEST] += cards_moved(table)
        table.pile_size += cards_moved(table)
    table.held = EMPTY


@kernel
def reshuffle(table: Table) -> None:
    """Make a new draw pile of all the discards except the top one."""
    for index in range(VALUES):
        table.pile[index] = below_top(table, index)
        table.pile_size += table.pile[index]
        table.discards[index] -= table.pile[index]
    table.beneath = EMPTY
    table.reshuffled = True


@kernel
def below_top(table: Table, index: int) -> int:
    """Return how many discards of the value `LOWEST + index` lie below the top one."""
    return int(table.discards[index] - (table.discard == LOWEST + index))


@inlined
def face_up_sum(table: Table, player: int) -> int:
    """Return the sum of the player's face-up cards."""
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
    """Return a bit mask of the players whose two opening cards have the highest sum."""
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
    """Return one of the players in the bit mask `tied`, chosen by the random number `lot`."""
    for _ in range(lot % count_bits(tied)):
        tied &= tied - 1
    return lowest_bit(tied)


@kernel
def column_matches(first: int, second: int, third: int) -> bool:
    """Return whether three slots hold equal face-up cards."""
    return (first == second) & (second == third) & (first <= HIGHEST)


@inlined
def _may_match(table: Table, player: int, slot: int) -> bool:
    """Return whether a move in `slot` may have completed a column or row of equal cards.

    It is a cheap test before `clear_matches`. Under rules that also clear rows, it is always true. Otherwise it checks
    the slot's own column.
    """
    grid = table.grid
    top = _COLUMN_TOP[slot]
    return column_matches(grid[player, top], grid[player, top + 1], grid[player, top + 2]) or table.rules.clear_rows


@kernel
def matching_slots(table: Table, player: int) -> int:
    """Return a bit mask of the player's slots that form a column or row of equal cards, and so are to be cleared."""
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
    """Move the player's columns of equal cards to the discard pile, and such rows too if the rules clear rows.

    It repeats until none is left.
    """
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
    """Return how many turns, by all players together, are left before the round's turn limit.

    The limit no longer applies once some player has turned up all their cards.
    """
    return int(max(table.rules.max_turns * table.rules.num_players - table.turns, 0))


@kernel
def next_player(table: Table, player: int) -> int:
    """Return the seat whose turn follows `player`'s."""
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
    """Return the round's score of the finisher, the player who first turned up all their cards.

    It is the sum `own` of their cards. A positive sum is doubled if `lowest_other`, the lowest of the other players'
    scores, beats it. The rules' `penalty` can extend the doubling to ties, or turn it off.
    """
    penalty = table.rules.penalty
    beaten = (penalty == BEATEN and lowest_other < own) or (penalty == TIED_OR_BEATEN and lowest_other <= own)
    return 2 * own if beaten and own > 0 else own


@kernel
def score_round(table: Table) -> None:
    """Score a round whose cards are all face up, and end the match if the target or the last round is reached."""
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
    """Return whether the match is over if a player has this total after the current round."""
    return bool(total >= table.rules.target_score or table.round + 1 >= table.rules.max_rounds)


@kernel
def next_round(table: Table) -> None:
    """Reset the game state for the next round, which is started by the player who ended the last one."""
    table.round += 1
    table.starter = table.finisher
    begin_round(table)


@kernel
def win_share(table: Table, player: int) -> float:
    """Return the player's share of the win in a finished match: 1 / the number of winners, or 0 for a loser."""
    tied = 0
    for other in range(table.rules.num_players):
        if table.totals[other] < table.totals[player]:
            return 0.0
        tied += table.totals[other] == table.totals[player]
    return 1.0 / tied
