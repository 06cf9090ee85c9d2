"""`random`: a uniform legal action."""

from skyjo_env.engine.chance import below
from skyjo_env.engine.jit import count_bits, kernel, lowest_bit
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import Table


@kernel
def random_move(table: Table, bits: int) -> int:
    legal = legal_actions(table)
    for _ in range(below(bits, count_bits(legal))):
        legal &= legal - 1
    return lowest_bit(legal)
