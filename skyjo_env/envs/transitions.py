"""Turning self-play matches, in which the seats move by turns, into transitions for each seat.

A decision is *open* from a seat's move until its next observation is known. The compiled loop that plays the games
calls `open_decision` before each move, adds rewards to `Decisions.rewards`, and calls `complete_decision` after each
move that does not end the match. `complete_matches` then adds the last transitions of the matches that ended.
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
    """A batch of `n` transitions, each from one seat's decision to its next decision or to the end of the match.

    `n` varies from step to step. `Batch.reset` drops the moves whose next observation is not yet known.
    """

    game: Array
    """`[n]`, the index of the game in the batch."""
    player: Array
    """`[n]`, the seat that made the decision."""
    observation: Array
    """`[n, observation size]`, what the seat saw when it decided."""
    action_mask: Array
    """`[n, 26]` int8, the actions that were legal then."""
    action: Array
    """`[n]`, the action that the seat chose, even if `illegal="random"` replaced it."""
    reward: Array
    """`[n]` float32, all that the seat was paid until its next decision, on anyone's turn."""
    next_observation: Array
    """`[n, observation size]`, what the seat sees at its next decision, or the final table if the match ended."""
    next_action_mask: Array
    """`[n, 26]` int8, the next legal actions. Where `terminated` it allows a draw, so a masked maximum is finite."""
    terminated: Array
    """`[n]` bool, whether the match ended before the seat's next decision."""


class Decisions(NamedTuple):
    """The first half of each seat's pending transition in each game: its last observation, mask and action.

    Such a decision is *open*: it collects rewards until the seat moves again or the match ends.
    """

    seen: Array  # what the seat saw: its tokens, or for a float observation the engine's table, which is smaller
    legal: Array  # the legal actions, as a bit mask
    actions: Array  # the chosen action, or PASS if the seat has no open decision
    rewards: Array  # paid to the seat since its decision


def no_decisions(size: int, players: int, kind: int) -> Decisions:
    """Allocate empty buffers for each seat's pending transition, in `size` games in which no seat has moved yet."""
    seats = size, players
    seen = np.zeros_like(empty_observations(players, kind, *seats)) if kind == TOKENS else np.zeros(seats, TABLE)
    return Decisions(seen, np.zeros(seats, np.int32), np.full(seats, PASS, np.int8), np.zeros(seats, np.float32))


def empty_rows(count: int, num_players: int, kind: int) -> Transitions:
    """Allocate `count` uninitialised transitions, for compiled code to fill."""
    ids = np.empty((3, count), np.int64)
    seen = empty_observations(num_players, kind, 2, count)
    masks = np.empty((2, count, ACTIONS), np.int8)
    rewards = np.empty(count, np.float32)
    terminated = np.empty(count, bool)
    return Transitions(ids[0], ids[1], seen[0], masks[0], ids[2], rewards, seen[1], masks[1], terminated)


def complete_matches(
    decisions: Decisions, games: Array, ended: Array, kind: int, rows: Transitions, count: int
) -> Transitions:
    """Add every seat's final transition for the matches that have just ended.

    Args:
        decisions: Each seat's last move, which still waits for its next observation.
        games: The `GAME` records. An ended game may already hold its next match, so the final state is read from its
            field `scored`, a copy of the game state at the end of the last round.
        ended: The indices of the games whose match has ended.
        kind: The kind of observation.
        rows: The buffer of transitions.
        count: How many rows of the buffer are already filled.

    Returns:
        The filled rows, followed by the final transitions.
    """
    if len(ended):
        if (most := count + len(ended) * decisions.actions.shape[1]) > len(rows.game):
            rows = Transitions(*(np.resize(array, (most, *array.shape[1:])) for array in rows))
        count = _complete_matches(decisions, games, ended, kind, rows, count)
    return Transitions(*[array[:count] for array in rows])


def charge_replaced(
    decisions: Decisions, completed: Transitions, offenders: Array, chosen: Array, penalty: float
) -> None:
    """Record the chosen action and the penalty in the transition of each illegal action that was just replaced.

    The learner has to learn from the action that it chose, and not from the random one that was played.

    Args:
        decisions: Each seat's last move, if it still waits for its next observation after the step.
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
    """Move the transitions that several threads wrote to the front of `rows`, and return their number.

    Each span is the start and stop of one thread's rows.
    """
    count = 0
    for start, stop in spans:
        for array in rows if start > count else ():
            array[count : count + stop - start] = array[start:stop]
        count += stop - start
    return count


@inlined
def open_decision(decisions: Decisions, game: int, table: Table, action: int, observed: bool) -> None:
    """Begin a transition for the player to move, by storing their observation, legal actions and `action`.

    `complete_decision` finishes the transition at the player's next move. Pass `observed=True` if `complete_decision`
    has just stored this player's current observation, so that a token observation is not encoded a second time.
    """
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
    """Finish the transition that began at the player's previous move, if any, now that it is their move again.

    `observation` and `mask` are what the player sees now. The transition is written to row `count` of `rows`.

    Returns:
        The new number of filled rows.
    """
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
    """Prefetch into the CPU cache the observation that each seat of this game had at its last move.

    They are needed soon, to write the seats' transitions.
    """
    game_bytes = decisions.seen.strides[0]
    prefetch(decisions.seen, game * game_bytes, game_bytes)


# In the next three functions, `seen` holds tables if it has two dimensions, and tokens if it has three. numba compiles
# only the branch that applies.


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
