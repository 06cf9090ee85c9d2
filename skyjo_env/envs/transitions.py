"""Each seat's own transitions, out of matches in which the seats move by turns.

The kernel that plays the games calls `open_decision` before each move, adds rewards to `Decisions.rewards`, and calls
`complete_decision` after a move that does not end the match. `complete_matches` then adds those that did.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skyjo_env.engine.moves import PASS
from skyjo_env.engine.observation import TOKENS, empty_observations, observe, write_sampling_mask
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import ACTIONS, NOBODY, TABLE, Array, Table
from skyjo_env.jit import assign, inlined, kernel
from skyjo_env.jit.primitives import copy_row, prefetch, write_bits, write_bytes


class Transitions(NamedTuple):
    """Moves, each from a seat's decision to its next or to the match's end."""

    game: Array  # [n]
    player: Array  # [n]
    observation: Array  # [n, size]
    action_mask: Array  # [n, 26] int8
    action: Array  # [n]
    reward: Array  # [n] float32: all that the seat was paid in between, on anyone's turn
    next_observation: Array
    next_action_mask: Array  # where terminated it allows a draw, so that a masked maximum is finite
    terminated: Array  # [n] bool


class Decisions(NamedTuple):
    """For each game and seat, the decision whose outcome is still to come."""

    seen: Array  # the tokens; or for floats the table, which is smaller than they are
    legal: Array  # a bit for each action
    actions: Array  # PASS where there is none
    rewards: Array


def no_decisions(size: int, players: int, kind: int) -> Decisions:
    seats = size, players
    seen = np.zeros_like(empty_observations(players, kind, *seats)) if kind == TOKENS else np.zeros(seats, TABLE)
    return Decisions(seen, np.zeros(seats, np.int32), np.full(seats, PASS, np.int8), np.zeros(seats, np.float32))


def empty_rows(count: int, num_players: int, kind: int) -> Transitions:
    """For kernels to fill."""
    ids = np.empty((3, count), np.int64)
    seen = empty_observations(num_players, kind, 2, count)
    masks = np.empty((2, count, ACTIONS), np.int8)
    rewards = np.empty(count, np.float32)
    terminated = np.empty(count, bool)
    return Transitions(ids[0], ids[1], seen[0], masks[0], ids[2], rewards, seen[1], masks[1], terminated)


def complete_matches(
    decisions: Decisions, games: Array, ended: Array, kind: int, rows: Transitions, count: int
) -> Transitions:
    """The first `count` rows, and then every seat's last move in the games `ended`, which may have been dealt anew."""
    if len(ended):
        if (most := count + len(ended) * decisions.actions.shape[1]) > len(rows.game):
            rows = Transitions(*(np.resize(array, (most, *array.shape[1:])) for array in rows))
        count = _complete_matches(decisions, games, ended, kind, rows, count)
    return Transitions(*[array[:count] for array in rows])


def charge_replaced(
    decisions: Decisions, completed: Transitions, offenders: Array, chosen: Array, penalty: float
) -> None:
    """Put the chosen action and its penalty into each move that was just replaced: a learner learns from its choice.

    Args:
        decisions: The open decisions after the step.
        completed: The transitions that the step completed.
        offenders: For each game, the seat whose action was replaced, or NOBODY.
        chosen: For each game, the action that was chosen.
        penalty: What a replaced action costs.
    """
    rows = np.flatnonzero(completed.player == offenders[completed.game])
    completed.action[rows] = chosen[completed.game[rows]]
    completed.reward[rows] -= penalty

    games = np.flatnonzero(offenders != NOBODY)
    still_open = games[decisions.actions[games, offenders[games]] != PASS]
    decisions.actions[still_open, offenders[still_open]] = chosen[still_open]
    decisions.rewards[still_open, offenders[still_open]] -= penalty


def close_gaps(rows: Transitions, spans: Iterable[tuple[int, int]]) -> int:
    """Move the rows of each span, a start and a stop, up to those before. Returns the count of all."""
    count = 0
    for start, stop in spans:
        for array in rows if start > count else ():
            array[count : count + stop - start] = array[start:stop]
        count += stop - start
    return count


@inlined
def open_decision(decisions: Decisions, game: int, table: Table, action: int, observed: bool) -> None:
    """The player to move is about to take this action. If `observed`, `complete_decision` was given what they see."""
    seat = game, table.to_move
    decisions.legal[seat] = legal_actions(table)
    decisions.actions[seat] = action
    decisions.rewards[seat] = 0
    _keep_table(decisions.seen, game, table, observed)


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
    if decisions.actions[game, player] != PASS:
        copy_row(rows.next_observation[count], observation)
        write_bytes(rows.next_action_mask[count], 0, ACTIONS, mask)
        rows.terminated[count] = False
        prefetch(rows.next_observation, (count + 1) * rows.observation.strides[0], rows.observation.strides[0])
        _close(decisions, game, player, kind, rows, count)
        count += 1
    _keep_observation(decisions.seen, game, player, observation)
    return count


@inlined
def prefetch_decisions(decisions: Decisions, game: int) -> None:
    game_bytes = decisions.seen.strides[0]
    prefetch(decisions.seen, game * game_bytes, game_bytes)


# In these three, numba compiles only the branch for the argument's `ndim`.


@inlined
def _keep_table(seen: Array, game: int, table: Table, observed: bool) -> None:
    if seen.ndim == 2:
        assign(seen[game, table.to_move], table)
    elif not observed:
        observe(table, table.to_move, seen[game, table.to_move], TOKENS)


@inlined
def _keep_observation(seen: Array, game: int, player: int, observation: Array) -> None:
    if seen.ndim == 3:
        copy_row(seen[game, player], observation)


@inlined
def _recall(seen: Array, game: int, player: int, kind: int, observation: Array) -> None:
    if seen.ndim == 2:
        observe(seen[game, player], player, observation, kind)
    else:
        copy_row(observation, seen[game, player])


@inlined
def _close(decisions: Decisions, game: int, player: int, kind: int, rows: Transitions, row: int) -> None:
    _recall(decisions.seen, game, player, kind, rows.observation[row])
    write_bits(rows.action_mask[row], 0, ACTIONS, decisions.legal[game, player])
    rows.game[row] = game
    rows.player[row] = player
    rows.reward[row] = decisions.rewards[game, player]
    rows.action[row] = decisions.actions[game, player]
    decisions.actions[game, player] = PASS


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
