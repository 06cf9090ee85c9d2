"""The generator (splitmix64), and the shuffled pile.

The pile is shuffled as it is dealt, a card at a time, so a round pays only for the cards that it uses. With
replacement it has no end: each of its places gets a card of the whole deck, and after the last comes the first again.
"""

import numpy as np

from skyjo_env.engine.rules import copies, legal_actions
from skyjo_env.engine.state import DECK_SIZE, DRAW, FLIP, LOWEST, SLOTS, VALUES, Array, Secret, Table
from skyjo_env.jit import inlined, kernel

LOTS = 840  # every number of tied players, 1 to 8, divides it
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
    """A new key, unrelated to those of neighbouring keys and indices."""
    return _mix(int(np.int64(np.uint64(_mix(key)) + _GOLDEN * np.uint64(index + 1))))


@kernel
def random_bits(source: Secret) -> int:
    """The next 64 bits of any record with an int64 field `generator`."""
    source.generator = np.int64(np.uint64(source.generator) + _GOLDEN)
    return _mix(source.generator)


@kernel
def below(bits: int, limit: int) -> int:
    """A uniform number in `range(limit)`, from random bits."""
    return (bits >> 32 & 0xFFFFFFFF) * limit >> 32


@kernel
def pick_card(counts: Array, bits: int) -> int:
    """One card out of those counted, from random bits."""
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
    """A uniform legal action, from random bits. It is looked up, since a loop's branches cost more."""
    legal = legal_actions(table)
    if legal >> DRAW:
        return DRAW + below(bits, 2)
    places, flips = legal & (1 << FLIP) - 1, legal >> FLIP
    position = below(bits, _SET_BITS[places] + _SET_BITS[flips])
    flipping = position >= _SET_BITS[places]
    return int(FLIP * flipping + _NTH_BIT[flips if flipping else places, position - flipping * _SET_BITS[places]])


@kernel
def fill_pile(table: Table, secret: Secret, counts: Array) -> None:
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
    """Decide the card at this place of the pile, unless that is done."""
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
    _settle(table, secret, secret.dealt)
    card = secret.pile[secret.dealt]
    secret.dealt += 1
    if table.rules.with_replacement and secret.dealt == secret.size:
        secret.dealt = secret.stacked = 0
    return int(card)


@kernel
def stack(table: Table, secret: Secret, cards: Array) -> bool:
    """Make `cards` come next, and say whether the pile has them.

    The generator runs as if it had dealt them, so that a replayed game has the original's future.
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
