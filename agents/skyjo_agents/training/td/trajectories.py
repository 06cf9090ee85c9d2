"""Stretches of matches with the luck of each move: all that the targets need from the time of play."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from skyjo_agents.training.state import State, check_indices, restore_array
from skyjo_agents.value.evaluators.queue import EVERY_SEAT, Evaluator, is_frozen
from skyjo_agents.value.search.control_variates import move_luck, plan_draws
from skyjo_agents.value.search.expectimax import PLAN
from skyjo_agents.value.search.values import wanted
from skyjo_env import Rules
from skyjo_env.engine.moves import MOVE
from skyjo_env.engine.state import DRAW, GAME, NOBODY, Array, take
from skyjo_env.jit import assign, kernel
from skyjo_env.records.integrity import check_games
from skyjo_env.records.match_log import MatchLog

DECISION = np.dtype([("plan", PLAN), ("explored", "?")], align=True)


class Trajectories(NamedTuple):
    """At one table size."""

    log: MatchLog
    learners: Array  # [stretches]: the seat, or NOBODY in self-play
    luck: Array  # [moves, players, 2]
    explored: Array  # [moves]: whether it was random


def with_luck(evaluator: Evaluator, log: MatchLog, learners: Array, decisions: Array) -> Trajectories:
    """`decisions` has one for each of the learner's moves."""
    steps = log.replay(with_steps=True).steps
    whose, plans = wanted(EVERY_SEAT, learners[steps["match"]]), np.empty(len(steps), PLAN)
    explored, unplanned = np.zeros(len(steps), bool), np.zeros(len(steps), bool)
    _spread_decisions(steps, whose, decisions, plans, explored, unplanned)
    plan_draws(evaluator, steps, np.flatnonzero(unplanned), whose, plans)
    return Trajectories(log, learners, move_luck(evaluator, steps, plans, whose, log.seats.shape[1]), explored)


def joined_logs(logs: Sequence[MatchLog], order: Array) -> MatchLog:
    starts = np.concatenate([log.starts.view(np.uint8) for log in logs]).view(GAME)
    moves, done = np.zeros((len(order), max(log.moves.shape[1] for log in logs)), MOVE), 0
    for log in logs:
        moves[done : done + len(log), : log.moves.shape[1]], done = log.moves, done + len(log)
    seats, lengths = np.concatenate([log.seats for log in logs]), np.concatenate([log.lengths for log in logs])
    return MatchLog(take(starts, order), seats[order], moves[order], lengths[order])


def joined(parts: Sequence[Trajectories]) -> Trajectories:
    logs, *arrays = zip(*parts, strict=True)
    return Trajectories(joined_logs(logs, np.arange(sum(map(len, logs)))), *map(np.concatenate, arrays))


def trajectories_state(trajectories: Trajectories) -> State:
    return trajectories._asdict() | {"log": vars(trajectories.log)}


def restore_trajectories(saved: State, allowed: Iterable[Rules], players: int) -> Trajectories:
    lengths, moves = saved["log"]["lengths"].astype(np.int64), saved["log"]["moves"].astype(MOVE)
    check_indices(lengths, 0, moves.shape[1])
    count, steps = len(moves), int(lengths.sum())
    log = MatchLog(np.zeros(count, GAME), np.zeros((count, players), np.int64), moves, np.zeros(count, np.int64))
    restored = Trajectories(log, np.zeros(count, np.int64), np.zeros((steps, players, 2)), np.zeros(steps, bool))
    for name, array in [*vars(log).items(), *list(restored._asdict().items())[1:]]:
        restore_array(array, (saved | saved["log"])[name])
    check_games(log.starts, allowed)
    check_indices(restored.learners, NOBODY, players - 1)
    return restored


@kernel
def _spread_decisions(
    steps: Array, whose: Array, decisions: Array, plans: Array, explored: Array, unplanned: Array
) -> None:
    """The learner planned its own draws as it chose them. An opponent's are still to be planned."""
    made = 0
    for index in range(len(steps)):
        if is_frozen(whose[index].learner, steps[index].table.to_move):
            unplanned[index] = steps[index].action == DRAW
        else:
            assign(plans[index], decisions[made].plan)
            explored[index], made = decisions[made].explored, made + 1
