"""Time a move. The matches cannot say: bots move inside compiled code, and other threads run beside them."""

import time
import warnings
from contextlib import closing
from typing import Any

import numpy as np

from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.playing import seeded
from skyjo_env import AgentError, Rules, View, Views, checks
from skyjo_env.agent import reset_agent
from skyjo_env.runner import Runner

_BATCHES = 1, 4, 16, 64, 256, 1024
_ENOUGH_SECONDS = 0.05


class _Timed:
    thread_safe = True  # it plays one seat of each match, so the runner need not copy it

    def __init__(self, agent: Any) -> None:
        self.agent, self.seconds, self.moves = agent, 0.0, 0

    def act(self, view: View) -> Any:
        return self._timed(self.agent.act, view, 1)

    def _timed(self, method: Any, argument: object, moves: int) -> Any:
        started = time.perf_counter()
        answer = method(argument)
        self.seconds, self.moves = self.seconds + time.perf_counter() - started, self.moves + moves
        return answer


class _TimedBatches(_Timed):
    def act_batch(self, views: Views) -> Any:
        return self._timed(self.agent.act_batch, views, len(views))


def time_a_move(entrant: Entrant, rules: Rules) -> float | None:
    """Seconds a move, in whole matches against `greedy`, side by side if it is batched. None if it fails in one."""
    try:
        with seeded([entrant], 0, 0):
            if not entrant.batched:
                reset_agent(entrant.agent, 0, entrant.name)
            for size in _BATCHES if entrant.batched else [1]:
                timed = _play((_TimedBatches if entrant.batched else _Timed)(entrant.agent), rules, size)
                if timed.seconds > _ENOUGH_SECONDS and size > 1:  # the first calls may compile
                    break
    except AgentError as error:  # no reason to lose the matches, which it played properly
        warnings.warn(f"{entrant.name!r} could not be timed: it {error.problem}", stacklevel=2)
        return None
    return timed.seconds / timed.moves


def _play(timed: _Timed, rules: Rules, size: int) -> _Timed:
    rows = np.arange(size)
    with closing(Runner(rules, size, [timed, "greedy"])) as runner:
        runner.start(rows, checks.stream(0, "timing"), rows, np.tile(np.arange(rules.num_players) > 0, (size, 1)))
        runner.run()
    return timed
