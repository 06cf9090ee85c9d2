"""Every seat's value of a state between turns, and of a round that is yet to get its first discard."""

import numpy as np

from skyjo_agents.value.evaluators.queue import Evaluator, enqueue_seats, run_stage
from skyjo_env.engine.rules import begin_round, start_discards
from skyjo_env.engine.state import COPIES, DECK_SIZE, LOWEST, MAX_PLAYERS, NOBODY, TABLE, VALUES, Array
from skyjo_env.jit import assign, kernel, scratch

# Whose values are wanted, for each state.
WANTED = np.dtype(
    [
        ("seats", "i4"),  # a bit for each
        ("learner", "i4"),  # as from `learners_of`
    ]
)


def wanted(seats: Array | int, learners: Array) -> Array:
    rows = np.empty(len(learners), WANTED)
    rows["seats"], rows["learner"] = seats, learners
    return rows


def state_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """`[states, players, 2]`."""
    values = np.zeros((len(tables), players, 2))
    run_stage(evaluator, _list_states, values.reshape(-1, 2), tables, whose)
    return values


def deal_values(evaluator: Evaluator, tables: Array, whose: Array, players: int) -> Array:
    """Of rounds in which nobody has moved: the expectation over the first discard."""
    values = np.zeros((len(tables), players, 2))
    run_stage(evaluator, _list_deals, values.reshape(-1, 2), tables, whose)
    return values


@kernel
def _list_states(queries: Array, start: int, tables: Array, whose: Array) -> tuple[int, int]:
    count = 0
    for row in range(start, len(tables)):
        if count + MAX_PLAYERS > len(queries):
            return count, row
        count = enqueue_seats(queries, count, tables[row], whose[row].seats, whose[row].learner, row, 1.0)
    return count, NOBODY


@kernel
def _list_deals(queries: Array, start: int, tables: Array, whose: Array) -> tuple[int, int]:
    count, dealt = 0, scratch(TABLE)
    for row in range(start, len(tables)):
        if count + VALUES * MAX_PLAYERS > len(queries):
            return count, row
        assign(dealt, tables[row])
        for index in range(VALUES):
            begin_round(dealt)
            start_discards(dealt, LOWEST + index)
            chance = COPIES[index] / DECK_SIZE
            count = enqueue_seats(queries, count, dealt, whose[row].seats, whose[row].learner, row, chance)
    return count, NOBODY
