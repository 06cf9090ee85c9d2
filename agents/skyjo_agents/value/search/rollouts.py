"""Truncated rollouts: a move, and a few more turns in a determinization, with the luck subtracted."""

import numpy as np

from skyjo_agents.value.evaluators.queue import Evaluator
from skyjo_agents.value.search.control_variates import move_luck
from skyjo_agents.value.search.expectimax import PLAN, expectimax
from skyjo_agents.value.search.records import tables_at
from skyjo_agents.value.search.reveal import reveal_values
from skyjo_agents.value.search.states import state_values, wanted
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import DRAW, GAME, REVEAL, Array
from skyjo_env.jit import assign, kernel
from skyjo_env.records.match_log import STEP

REVEAL_SAMPLES = 48


def rollouts(evaluator: Evaluator, tables: Array, learners: Array, first: Array, keys: Array, turns: int) -> Array:
    """`[n, 2]`: the mover's value after the action `first` and `turns` more turns, with cards dealt by the key."""
    count, players = len(tables), int(tables[0]["rules"]["num_players"])
    games, movers = np.empty(count, GAME), tables["to_move"].astype(np.int64)
    _determinize(tables, keys, games)
    most = count * 2 * (turns + 1)
    steps, plans, made = np.empty(most, STEP), np.empty(most, PLAN), 0
    rows, running = np.arange(count), count
    while running:
        choices = expectimax(evaluator, tables_at(games, rows[:running]), learners[rows[:running]], threshold=None)
        if not made:
            choices["best"] = first
        made, running = made + running, _move(games, tables, turns, choices, rows, steps[made:], plans[made:])
    whose, matches = wanted(1 << movers, learners), steps["match"][:made]
    values = _leaf_values(evaluator, games, whose, players, keys)
    np.subtract.at(values, matches, move_luck(evaluator, steps[:made], plans, whose[matches], players))
    return values[np.arange(count), movers]


def _leaf_values(evaluator: Evaluator, games: Array, whose: Array, players: int, keys: Array) -> Array:
    values, ended = np.empty((len(games), players, 2)), games["table"]["phase"] == REVEAL
    if len(rows := np.flatnonzero(~ended)):
        values[rows] = state_values(evaluator, tables_at(games, rows), whose[rows], players)
    if len(rows := np.flatnonzero(ended)):
        most = np.full(len(rows), REVEAL_SAMPLES)
        sample_keys = np.array([derive(key, -1) for key in keys[rows].tolist()])
        values[rows] = reveal_values(evaluator, tables_at(games, rows), whose[rows], players, most, sample_keys)
    return values


@kernel
def _determinize(tables: Array, keys: Array, games: Array) -> None:
    for row in range(len(tables)):
        game = games[row]
        assign(game.table, tables[row])
        game.secret.key = keys[row]
        play.shuffle(game)
        play.deal(game)


@kernel
def _move(games: Array, roots: Array, turns: int, choices: Array, rows: Array, steps: Array, plans: Array) -> int:
    """Make each chosen move, and note it as a step. The rows that go on move to the front, and are counted."""
    running = 0
    for index in range(len(choices)):
        row, step, action = rows[index], steps[index], choices[index].best
        game = games[row]
        assign(step.table, game.table)
        assign(plans[index], choices[index].plan)
        step.action, step.card, step.match = action, play.card_under(game, action), row
        play.move(game, action)
        if action == DRAW:
            step.card = game.table.held
        if game.table.phase != REVEAL and game.table.turns <= roots[row].turns + turns:
            rows[running], running = row, running + 1
    return running
