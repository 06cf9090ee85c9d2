"""The engine's random generator, which is splitmix64, and the shuffled draw pile.

The pile is shuffled lazily, one Fisher-Yates step for each card dealt, so a round pays only for the cards that it uses.
With replacement the pile never runs out: each place gets a random card of the whole deck, and dealing wraps round from
the last place to the first.
"""

import numpy as np

from skyjo_env.engine.rules import copies, legal_actions
from skyjo_env.engine.state import DECK_SIZE, DRAW, FLIP, LOWEST, SLOTS, VALUES, Array, Secret, Table
from skyjo_env.jit import inlined, kernel

LOTS = 840  # a lot is drawn from range(LOTS), which is fair since any number of tied players, 1 to 8, divides it
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BITS = np.arange(1 << SLOTS)[:, None] >> np.arange(SLOTS) & 1
_SET_BITS = _BITS.sum(axis=1).astype(np.uint8)
_NTH_BIT = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint8)


@kernel
def _mix(state: int) -> int:
    bits = np.uint64(state)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ bits >> np.uint64(31)))


@kernel
def derive(key: int, index: int) -> int:
    """Hash a random key and an index into a new key, which is unrelated to those of nearby keys and indices."""
    return _mix(int(np.int64(np.uint64(_mix(key)) + _GOLDEN * np.uint64(index + 1))))


@kernel
def random_bits(source: Secret) -> int:
    """Advance the int64 field `generator` of the record `source`, and return 64 random bits."""
    source.generator = np.int64(np.uint64(source.generator) + _GOLDEN)
    return _mix(source.generator)


@kernel
def below(bits: int, limit: int) -> int:
    """Turn 64 random bits into a uniform integer in `range(limit)`."""
    return (bits >> 32 & 0xFFFFFFFF) * limit >> 32


@kernel
def pick_card(counts: Array, bits: int) -> int:
    """Use random bits to pick a card's value, with a probability in proportion to that value's entry in `counts`."""
    total = 0
    for index in range(VALUES):
        total += counts[index]
    position = below(bits, total)
    card = LOWEST
    for index in range(VALUES):
        position -= counts[index]
        card += position >= 0
    return card


@inlined
def random_move(table: Table, bits: int) -> int:
    """Use random bits to pick a legal action uniformly. Lookup tables do this faster than a loop over the mask."""
    legal = legal_actions(table)
    if legal >> DRAW:
        return DRAW + below(bits, 2)
    places, flips = legal & (1 << FLIP) - 1, legal >> FLIP
    position = below(bits, _SET_BITS[places] + _SET_BITS[flips])
    flipping = position >= _SET_BITS[places]
    return int(FLIP * flipping + _NTH_BIT[flips if flipping else places, position - flipping * _SET_BITS[places]])


@kernel
def fill_pile(table: Table, secret: Secret, counts: Array) -> None:
    """Fill the hidden draw pile `secret.pile` with `counts[i]` cards of each value, in sorted order.

    The cards are shuffled lazily, as they are dealt.
    """
    size = 0
    for index in range(VALUES):
        for _ in range(counts[index]):
            secret.pile[size] = LOWEST + index
            size += 1
    secret.size = DECK_SIZE if table.rules.with_replacement else size
    secret.dealt = 0
    secret.stacked = 0


@inlined
def _settle(table: Table, secret: Secret, position: int) -> None:
    """Do one step of the lazy shuffle: pick a random card for this position of the draw pile, unless it has one."""
    if position < secret.stacked:
        return
    if table.rules.with_replacement:
        secret.pile[position] = pick_card(table.unseen, random_bits(secret))
    else:
        other = position + below(random_bits(secret), secret.size - position)
        secret.pile[position], secret.pile[other] = secret.pile[other], secret.pile[position]
    secret.stacked = position + 1


@inlined
def next_card(table: Table, secret: Secret) -> int:
    """Deal the next card of the hidden draw pile, and return its value."""
    _settle(table, secret, secret.dealt)
    card = secret.pile[secret.dealt]
    secret.dealt += 1
    if table.rules.with_replacement and secret.dealt == secret.size:
        secret.dealt = secret.stacked = 0
    return int(card)


@kernel
def stack(table: Table, secret: Secret, cards: Array) -> bool:
    """Put `cards` on top of the draw pile, in order, and return whether the pile had them all.

    The random generator advances as if it had dealt these cards itself, so that a replayed game goes on with the same
    cards as the original.
    """
    if len(cards) > secret.size - secret.dealt:
        return False
    for offset in range(len(cards)):
        position = found = secret.dealt + offset
        _settle(table, secret, position)
        if not copies(table, cards[offset] - LOWEST):
            return False
        if table.rules.with_replacement:
            secret.pile[position] = cards[offset]
        while secret.pile[found] != cards[offset]:
            found += 1
            if found == secret.size:
                return False
        secret.pile[position], secret.pile[found] = secret.pile[found], secret.pile[position]
    return True
