"""Sets of slots and of actions, as the bits of an integer below 2³²."""

from skyjo_env.jit import inlined


@inlined
def count_bits(bits: int) -> int:
    """Adds up neighbours in pairs, fours and bytes, and the bytes by one product."""
    pairs = bits - (bits >> 1 & 0x55555555)
    fours = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333)
    return (fours + (fours >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@inlined
def lowest_bit(bits: int) -> int:
    """The position of the lowest set bit."""
    return count_bits((bits & -bits) - 1)
