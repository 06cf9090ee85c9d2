"""Each seat's own transitions, out of matches in which the seats move by turns.

The kernel that plays the games calls `open_decision` before each move, adds rewards to `Decisions.rewards`, and calls
`complete_decision` after a move that does not end the match. `complete_matches` then adds those that did.
"""

from typing import NamedTuple

import numpy as np

from skyjo_env.engine.moves import PASS
from skyjo_env.engine.observation import observe, write_mask, write_sampling_mask
from skyjo_env.engine.state import ACTIONS, TABLE, Array, Table
from skyjo_env.jit import assign, inlined, kernel
from skyjo_env.jit.primitives import copy_row, prefetch


class Transitions(NamedTuple):
    """Moves, each from a seat's decision to its next or to the match's end."""

    game: Array  # [n]
    player: Array  # [n]
    observation: Array  # [n, size] float32
    action_mask: Array  # [n, 26] int8
    action: Array  # [n]
    reward: Array  # [n] float32: all that the seat was paid in between, on anyone's turn
    next_observation: Array
    next_action_mask: Array  # where terminated it allows a draw, so that a masked maximum is finite
    terminated: Array  # [n] bool


class Decisions(NamedTuple):
    """For each game and seat, the decision whose outcome is still to come."""

    tables: Array
    actions: Array  # PASS where there is none
    rewards: Array


def no_decisions(size: int, players: int) -> Decisions:
    seats = size, players
    return Decisions(np.zeros(seats, TABLE), np.full(seats, PASS, np.int8), np.zeros(seats, np.float32))


def empty_rows(count: int, observation_size: int) -> Transitions:
    """For kernels to fill."""
    games, players, actions = np.empty((3, count), np.int64)
    seen, masks = np.empty((2, count, observation_size), np.float32), np.empty((2, count, ACTIONS), np.int8)
    rewards, terminated = np.empty(count, np.float32), np.empty(count, bool)
    return Transitions(games, players, seen[0], masks[0], actions, rewards, seen[1], masks[1], terminated)


def complete_matches(
    decisions: Decisions, games: Array, ended: Array, kind: int, rows: Transitions, count: int
) -> Transitions:
    """The first `count` rows, and then every seat's last move in the games `ended`, which may have been dealt anew."""
    if len(ended):
        if (most := count + len(ended) * decisions.actions.shape[1]) > len(rows.game):
            rows = Transitions(*(np.resize(array, (most, *array.shape[1:])) for array in rows))
        count = _complete_matches(decisions, games, ended, kind, rows, count)
    return Transitions(*[array[:count] for array in rows])


@inlined
def open_decision(decisions: Decisions, game: int, table: Table, action: int) -> None:
    """The player to move is about to take this action."""
    assign(decisions.tables[game, table.to_move], table)
    decisions.actions[game, table.to_move], decisions.rewards[game, table.to_move] = action, 0


@inlined
def complete_decision(
    decisions: Decisions,
    game: int,
    player: int,
    observation: Array,
    mask: Array,
    kind: int,
    rows: Transitions,
    count: int,
) -> int:
    """It is this player's move again, and they see this. Returns the new count of rows."""
    if decisions.actions[game, player] == PASS:
        return count
    copy_row(rows.next_observation[count], observation)
    copy_row(rows.next_action_mask[count], mask)
    rows.terminated[count] = False
    prefetch(rows.next_observation, (count + 1) * rows.observation.strides[0], rows.observation.strides[0])
    _close(decisions, game, player, kind, rows, count)
    return count + 1


@inlined
def prefetch_decisions(decisions: Decisions, game: int) -> None:
    game_bytes = decisions.tables.strides[0]
    prefetch(decisions.tables, game * game_bytes, game_bytes)


@inlined
def _close(decisions: Decisions, game: int, player: int, kind: int, rows: Transitions, row: int) -> None:
    observe(decisions.tables[game, player], player, rows.observation[row], kind)
    write_mask(decisions.tables[game, player], player, rows.action_mask[row])
    rows.game[row], rows.player[row], rows.reward[row] = game, player, decisions.rewards[game, player]
    rows.action[row], decisions.actions[game, player] = decisions.actions[game, player], PASS


@kernel
def _complete_matches(
    decisions: Decisions, games: Array, ended: Array, kind: int, rows: Transitions, count: int
) -> int:
    for game in ended:
        final = games[game].scored
        for player in range(final.rules.num_players):
            if decisions.actions[game, player] != PASS:
                observe(final, player, rows.next_observation[count], kind)
                write_sampling_mask(final, rows.next_action_mask[count])
                rows.terminated[count] = True
                _close(decisions, game, player, kind, rows, count)
                count += 1
    return count
