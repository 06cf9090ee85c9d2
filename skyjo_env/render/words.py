"""Cards, slots and moves in the words that players use. Every description of a move comes from this module."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from skyjo_env.engine.state import DRAW, EMPTY, FLIP, HIDDEN, ROWS, SLOTS, TAKE, Phase

if TYPE_CHECKING:
    from skyjo_env.view import View


def number(value: int) -> str:
    """Return an integer as text, with a true minus sign."""
    return str(value).replace("-", "−")


def a_card(card: int) -> str:
    """Return a card's value with its article, such as "a 5" or "an 8"."""
    return f"{'an' if card in (8, 11) else 'a'} {number(card)}"


def card_ranges(cards: list[int]) -> str:
    """Describe sorted card values in words, with runs as ranges, such as "−2 to 4, 7 or 9"."""
    parts = []
    for _, group in groupby(enumerate(cards), lambda pair: pair[1] - pair[0]):
        run = [number(card) for _, card in group]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def place_name(slot: int) -> str:
    """Return a slot's name, such as "column 2, row 1". Columns and rows count from 1."""
    return f"column {slot // ROWS + 1}, row {slot % ROWS + 1}"


def slot_words(view: View, slot: int) -> str:
    """Name a slot in the grid of the view's player, with its card, such as "column 2, row 1 (face down)"."""
    card = view.grids[view.player][slot]
    return f"{place_name(slot)} ({'face down' if card == HIDDEN else f'for the {number(card)}'})"


def action_words(action: int) -> str:
    """Describe an action without reference to any cards, such as "turn up column 2, row 1"."""
    if action >= DRAW:
        return "draw" if action == DRAW else "take the discard"
    return f"put it in {place_name(action)}" if action < FLIP else f"turn up {place_name(action - FLIP)}"


def move_words(view: View, action: int) -> str:
    """Describe a legal action of the view's player, with the cards that it moves, such as "take the 3"."""
    card = view.discard if action == TAKE else view.held
    if card is None:
        return action_words(action)
    the_card = f"the {number(card)}"
    if action < FLIP:
        return f"put {the_card} in {slot_words(view, action)}"
    return f"take {the_card}" if action == TAKE else f"discard {the_card}, {action_words(action)}"


def turn_words(view: View, action: int, shown: int) -> str:
    """Describe a whole turn in the past tense, such as "drew a 9, discarded it and turned up a 2".

    `action` is the observer's placement or flip that ends the turn, and `shown` is the card that lay in its slot.
    """
    slot = action % SLOTS
    grid = list(view.grids[view.player])
    after = view.after(action, shown)
    if view.held is None:
        return f"turned up {a_card(shown)}"
    text = f"took the {number(view.held)}" if view.phase is Phase.HOLDING_TAKEN else f"drew {a_card(view.held)}"
    if action < FLIP:
        replaced = f"a face-down {number(shown)}" if grid[slot] == HIDDEN else a_card(shown)
        text += f" and put it in {place_name(slot)}, for {replaced}"
    else:
        text += f", discarded it and turned up {a_card(shown)}"
    grid[slot] = view.held if action < FLIP else shown
    cleared = [card for card, later in zip(grid, after.grids[view.player], strict=True) if card != later == EMPTY]
    if cleared:
        text += f", clearing the {' and '.join(f'{number(card)}s' for card in dict.fromkeys(cleared))}"
    return text if after.finisher == view.finisher else f"{text}, and finished"
