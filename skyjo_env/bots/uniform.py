"""`random`: a uniform legal action."""

from skyjo_env.engine.chance import pick_action
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import Table
from skyjo_env.jit import kernel


@kernel
def random_move(table: Table, bits: int) -> int:
    return pick_action(legal_actions(table), bits)
