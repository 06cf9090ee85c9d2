"""What a player can work out from the table, such as the odds of each card and the expected sum of each grid."""

from skyjo_env.engine.rules import advance, below_top, cards_moved, copies, deck_size, face_up_sum, size_after_deal
from skyjo_env.engine.state import (
    HIGHEST,
    HOLDING_DRAWN,
    LOWEST,
    NOBODY,
    ROWS,
    SLOTS,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import assign, count_bits, inlined, kernel


@kernel
def information_state(table: Table, player: int, seen: Table) -> None:
    """Copy the visible game state `table` into `seen`, and hide any drawn card that `player` does not hold."""
    assign(seen, table)
    if player != table.to_move:
        hide_drawn(seen)


@kernel
def hide_drawn(table: Table) -> None:
    """Hide the value of a drawn card in hand, as the other players must see it.

    The card becomes UNKNOWN, and is counted again among the cards that a draw may bring.
    """
    if table.phase == HOLDING_DRAWN and table.held != UNKNOWN:
        (table.pile if table.reshuffled else table.unseen)[table.held - LOWEST] += cards_moved(table)
        table.held = UNKNOWN


@kernel
def show_drawn(table: Table, card: int) -> None:
    """Reveal that the drawn card in hand, so far UNKNOWN, is `card`, and take it out of the counts of unseen cards."""
    (table.pile if table.reshuffled else table.unseen)[card - LOWEST] -= cards_moved(table)
    table.held = card


@kernel
def forget_counts(tables: Array) -> None:
    """Rewrite the card counts of each game state in `tables` as a player who does not count cards would have them.

    Every card that is not in sight now, such as a covered discard, counts as unseen again.
    """
    for row in range(len(tables)):
        table = tables[row]
        if table.rules.with_replacement:
            continue
        table.pile_size = size_after_deal(table)
        table.reshuffled = False
        for index in range(VALUES):
            in_sight = (table.discard == LOWEST + index) + (table.held == LOWEST + index)
            table.unseen[index] = copies(table, index) - in_sight
        for player in range(table.rules.num_players):
            for slot in range(SLOTS):
                if table.grid[player, slot] <= HIGHEST:
                    table.unseen[table.grid[player, slot] - LOWEST] -= 1


@kernel
def afterstate(table: Table, action: int, card: int, after: Table) -> None:
    """Write into `after` the visible game state that follows a legal action in the state `table`.

    `card` is the card that the action draws or turns up. If the players' opening cards tie for the right to start, the
    first of the tied seats starts.
    """
    assign(after, table)
    advance(after, action, card, 0)


@kernel
def held_odds(table: Table, odds: Array) -> None:
    """Fill `odds` with the probability of each value for the card that another player has drawn."""
    for index in range(VALUES):
        odds[index] = table.pile[index] if table.reshuffled else table.unseen[index]
    _normalise(odds)


@inlined
def drawable(table: Table, index: int) -> int:
    """Return how many cards of the value `LOWEST + index` the next draw could bring, as far as the players know."""
    if table.pile_size == 0:
        return below_top(table, index)
    return int(table.pile[index] if table.reshuffled else table.unseen[index])


@kernel
def draw_odds(table: Table, odds: Array) -> None:
    """Fill `odds` with the probability of each value for the next card drawn."""
    for index in range(VALUES):
        odds[index] = drawable(table, index)
    _normalise(odds)


@kernel
def flip_odds(table: Table, odds: Array) -> None:
    """Fill `odds` with the probability of each value for any one face-down card."""
    for index in range(VALUES):
        odds[index] = table.unseen[index]
    _normalise(odds)


@kernel
def _normalise(counts: Array) -> None:
    total = 0.0
    for index in range(VALUES):
        total += counts[index]
    for index in range(VALUES):
        counts[index] /= max(total, 1.0)


@kernel
def mean_face_down(table: Table) -> float:
    """Return the expected value of a face-down card, given the cards that have been seen."""
    points = cards = 0
    for index in range(VALUES):
        points += table.unseen[index] * (LOWEST + index)
        cards += table.unseen[index]
    return points / max(cards, 1)


@kernel
def deck_mean(table: Table) -> float:
    """Return the mean value of the cards in the whole deck."""
    points = 0
    for index in range(VALUES):
        points += copies(table, index) * (LOWEST + index)
    return points / deck_size(table)


@kernel
def column_mates(table: Table, player: int, slot: int) -> tuple[int, int]:
    """Return the contents of the other two slots in this slot's column."""
    top = slot - slot % ROWS
    return table.grid[player, top + (slot + 1) % ROWS], table.grid[player, top + (slot + 2) % ROWS]


@kernel
def estimate(table: Table, player: int) -> float:
    """Return the expected sum of the player's grid, with each face-down card counted at its expected value."""
    return face_up_sum(table, player) + count_bits(table.face_down[player]) * mean_face_down(table)


@kernel
def fewest_face_down(table: Table) -> int:
    """Return the fewest face-down cards that any opponent of the player to move has.

    The result is 0 once some player has turned up all their cards.
    """
    fewest = SLOTS if table.finisher == NOBODY else 0
    for player in range(table.rules.num_players):
        if player != table.to_move:
            fewest = min(fewest, count_bits(table.face_down[player]))
    return fewest
