"""Every seat's chance of winning, at any moment of a match."""

import numpy as np

from skyjo_agents.value.evaluators.queue import EVERY_SEAT, WIN, Evaluator
from skyjo_agents.value.search.expectimax import ODDS, expectimax
from skyjo_agents.value.search.records import take
from skyjo_agents.value.search.reveal import reveal_values, scored_values
from skyjo_agents.value.search.states import state_values, wanted
from skyjo_env.engine.knowledge import afterstate, held_odds, show_drawn
from skyjo_env.engine.state import HOLDING_DRAWN, HOLDING_TAKEN, LOWEST, OVER, REVEAL, TABLE, UNKNOWN, VALUES, Array
from skyjo_env.jit import assign, kernel, scratch


def win_chances(evaluator: Evaluator, tables: Array, learners: Array) -> Array:
    """`[states, players]`. A network judges each seat alone, so above two players a row sums only roughly to one."""
    players, phases, whose = int(tables[0]["rules"]["num_players"]), tables["phase"], wanted(EVERY_SEAT, learners)
    values = np.zeros((len(tables), players, 2))
    if len(rows := np.flatnonzero(phases < HOLDING_DRAWN)):
        values[rows] = state_values(evaluator, take(tables, rows), whose[rows], players)
    if len(rows := np.flatnonzero((phases == HOLDING_DRAWN) | (phases == HOLDING_TAKEN))):
        values[rows] = _after_the_turn(evaluator, take(tables, rows), learners[rows], players)
    if len(rows := np.flatnonzero(phases == REVEAL)):
        most, keys = np.full(len(rows), VALUES**3), np.zeros(len(rows), np.int64)
        values[rows] = reveal_values(evaluator, take(tables, rows), whose[rows], players, most, keys)
    if len(rows := np.flatnonzero(phases == OVER)):
        values[rows] = scored_values(evaluator, take(tables, rows), whose[rows], players)
    return values[..., WIN].clip(0)


def _after_the_turn(evaluator: Evaluator, tables: Array, learners: Array, players: int) -> Array:
    """A network knows only afterstates, so a turn in progress is played to its end, with each card that may be held."""
    most = len(tables) + (VALUES - 1) * int((tables["held"] == UNKNOWN).sum())
    holding, rows, odds = np.empty(most, TABLE), np.empty(most, np.int64), np.empty(most)
    count = _list_held_cards(tables, holding, rows, odds)
    holding, rows, odds, after = holding[:count], rows[:count], odds[:count], np.empty(count, TABLE)
    _make_best_moves(holding, expectimax(evaluator, holding, learners[rows], evaluator.style.threshold), after)
    values = np.zeros((len(tables), players, 2))
    np.add.at(
        values, rows, odds[:, None, None] * state_values(evaluator, after, wanted(EVERY_SEAT, learners[rows]), players)
    )
    return values


@kernel
def _list_held_cards(tables: Array, holding: Array, rows: Array, odds: Array) -> int:
    count, held = 0, scratch(ODDS)
    for row in range(len(tables)):
        table, hidden = tables[row], tables[row].held == UNKNOWN
        held_odds(table, held.of)
        for index in range(VALUES if hidden else 1):
            if held.of[index] or not hidden:
                assign(holding[count], table)
                if hidden:
                    show_drawn(holding[count], LOWEST + index)
                rows[count], odds[count], count = row, held.of[index] if hidden else 1.0, count + 1
    return count


@kernel
def _make_best_moves(tables: Array, choices: Array, after: Array) -> None:
    for row in range(len(tables)):
        afterstate(tables[row], choices[row].best, UNKNOWN, after[row])
