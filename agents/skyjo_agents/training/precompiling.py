"""The kernels that take longest to compile, in jobs of about equal length. Importing this needs no torch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skyjo_agents.training.settings import Settings
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators import simd
from skyjo_agents.value.evaluators.queue import EVERY_SEAT, QUERY
from skyjo_agents.value.features.encoders import FeatureEncoder
from skyjo_agents.value.search.values import deal_values, reveal_values, scored_values, wanted
from skyjo_env import HIDDEN, Position, Rules, runner
from skyjo_env.engine.state import TABLE


def jobs_for(settings: Settings) -> dict[Any, Callable[[], None]]:
    """As `compiled_ahead` takes them."""
    built_in_td = settings.algo == "td" and not settings.model
    return {runner._advance: play_a_match} | ({simd._evaluate: choose_a_move} if built_in_td else {})


def play_a_match() -> None:
    games, first = runner.Runner(Rules(), 1, ["greedy"], record=True), np.arange(1)
    games.start(first, 0, first, np.zeros((1, 2), int))
    games.run()
    games.match_log().replay(with_steps=True)
    unasked: Any = None  # the evaluator, since there are no tables to value
    tables, none = np.zeros(0, TABLE), first[:0]
    reveal_values(unasked, tables, wanted(EVERY_SEAT, none), 2, none, none)
    for values in scored_values, deal_values:
        values(unasked, tables, wanted(EVERY_SEAT, none), 2)


def choose_a_move() -> None:
    ValueAgent.untrained().act(Position([[1, 2, *[HIDDEN] * 10]] * 2, [0, 0], discard=3).view(Rules()))
    FeatureEncoder(2, 1).encode(np.zeros(0, QUERY))
