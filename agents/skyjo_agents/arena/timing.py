"""Measuring how long an agent takes for a move."""

import time
import warnings
from contextlib import closing
from typing import Any

import numpy as np

from skyjo_agents.entrants import Entrant
from skyjo_agents.matches.series import Series, rotated, seeded
from skyjo_env import AgentError, View, Views, checks
from skyjo_env.agent import awaited, reset_agent
from skyjo_env.runner import Runner

_TIMED_BATCHES, _ENOUGH_SECONDS = (1, 4, 16, 64, 256, 1024), 0.05


def time_a_move(entrant: Entrant, series: Series) -> float | None:
    """Seconds a move, in whole matches against `greedy`, side by side if it is batched. None if it is slow, or fails.

    The series cannot say: bots move inside compiled code, and other threads run beside them.
    """
    if series.slow and entrant.may_be_slow:
        return None
    rules = series.rules
    try:
        with seeded([entrant], 0, 0):
            if not entrant.batched:
                reset_agent(entrant.agent, 0, entrant.name)
            for size in _TIMED_BATCHES if entrant.batched else [1]:
                timed, rows = _Timed(entrant), np.arange(size)
                with closing(Runner(rules, size, [timed, "greedy"])) as runner:
                    runner.start(rows, checks.stream(0, "timing"), *rotated(rules.num_players, rows))
                    runner.run()
                if timed.seconds > _ENOUGH_SECONDS and size > 1:  # the first calls may compile
                    break
    except AgentError as error:  # no reason to lose the matches, which it played properly
        warnings.warn(f"{entrant.name!r} could not be timed: it {error.problem}", stacklevel=2)
        return None
    return timed.seconds / timed.moves


class _Timed:
    """Stands in for an agent, and adds up the time that it takes."""

    def __init__(self, entrant: Entrant) -> None:
        self.agent: Any = entrant.agent
        self.batched, self.seconds, self.moves = entrant.batched, 0.0, 0

    def act(self, view: View) -> Any:
        return awaited(self.agent.act(view))

    def act_batch(self, views: Views) -> Any:
        view, started = views[0], time.perf_counter()
        actions = awaited(self.agent.act_batch(views)) if self.batched else [self.act(view)]
        self.seconds, self.moves = self.seconds + time.perf_counter() - started, self.moves + len(views)
        return actions
