"""Cards and moves in the words that players use."""

from itertools import groupby

from skyjo_env import DRAW, FLIP, HIDDEN, TAKE, Phase, View
from skyjo_env.render.text import place_name


def number(value: int) -> str:
    return str(value).replace("-", "−")


def a_card(card: int) -> str:
    return f"{'an' if card in (8, 11) else 'a'} {number(card)}"


def card_ranges(cards: list[int]) -> str:
    """Sorted values, as in "−2 to 4, 7 or 9"."""
    parts = []
    for _, group in groupby(enumerate(cards), lambda pair: pair[1] - pair[0]):
        run = [number(card) for _, card in group]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def slot_words(view: View, slot: int) -> str:
    """A slot of the mover's, with what lies there."""
    card = view.grids[view.player][slot]
    return f"{place_name(slot)} ({'face down' if card == HIDDEN else f'for the {number(card)}'})"


def move_words(view: View, action: int) -> str:
    """A legal action of the observer's, as an instruction."""
    if action == DRAW:
        return "draw"
    if view.phase is Phase.OPENING:
        return f"turn up {place_name(action - FLIP)}"
    card = view.discard if action == TAKE else view.held
    assert card is not None
    if action == TAKE:
        return f"take the {number(card)}"
    if action < FLIP:
        return f"put the {number(card)} in {slot_words(view, action)}"
    return f"discard the {number(card)}, turn up {place_name(action - FLIP)}"
