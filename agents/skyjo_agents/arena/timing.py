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

_TIMED_BATCHES = (1, 4, 16, 64, 256, 1024)
_ENOUGH_SECONDS = 0.05


def time_a_move(entrant: Entrant, series: Series) -> float | None:
    """Return an agent's seconds per move, measured in separate matches against `greedy`.

    An agent with `act_batch` plays many matches at once. The result is None for an agent whose calls are expensive,
    such as a language model, and for one that fails here.

    The evaluated matches cannot be timed: bots move inside compiled code, and other threads run beside them.
    """
    if series.slow and entrant.may_be_slow:
        return None
    rules = series.rules
    try:
        with seeded([entrant], 0, 0):
            if not entrant.batched:
                reset_agent(entrant.agent, 0, entrant.name)
            for size in _TIMED_BATCHES if entrant.batched else [1]:
                timed = _Timed(entrant)
                rows = np.arange(size)
                with closing(Runner(rules, size, [timed, "greedy"])) as runner:
                    runner.start(rows, checks.stream(0, "timing"), *rotated(rules.num_players, rows))
                    runner.run()
                if timed.seconds > _ENOUGH_SECONDS and size > 1:  # the first calls may compile
                    break
    except AgentError as error:  # the real matches went well, so keep their results
        warnings.warn(f"{entrant.name!r} could not be timed: it {error.problem}", stacklevel=2)
        return None
    return timed.seconds / timed.moves


class _Timed:
    """A wrapper around an agent that adds up its moves and the time that they take."""

    def __init__(self, entrant: Entrant) -> None:
        self.agent: Any = entrant.agent
        self.batched = entrant.batched
        self.seconds = 0.0
        self.moves = 0

    def act(self, view: View) -> Any:
        return awaited(self.agent.act(view))

    def act_batch(self, views: Views) -> Any:
        view = views[0]
        started = time.perf_counter()
        actions = awaited(self.agent.act_batch(views)) if self.batched else [self.act(view)]
        self.seconds = self.seconds + time.perf_counter() - started
        self.moves = self.moves + len(views)
        return actions
