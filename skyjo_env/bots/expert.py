from skyjo_env.bots.greedy import greedy_move
from skyjo_env.engine.jit import kernel
from skyjo_env.engine.state import Table


@kernel
def expert_move(table: Table) -> int:
    return greedy_move(table)
