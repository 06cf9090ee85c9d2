"""Time a move. The matches cannot say: bots move inside compiled code, and other threads run beside them."""

import time
import warnings

import numpy as np

from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.playing import seeded
from skyjo_env import Agent, AgentError, Batch, Bot, Rules, Views
from skyjo_env.agent import ask
from skyjo_env.engine.state import Array

_POSITIONS, _ENOUGH_SECONDS = 2048, 0.05


def time_a_move(entrant: Entrant, rules: Rules) -> float | None:
    """Seconds a move, in batches, on positions that are the same for every agent. None if it fails on one."""
    try:
        with seeded([entrant], 0, 0):
            return _time_batches(entrant.agent, rules)
    except AgentError as error:  # no reason to lose the matches, which it played properly
        warnings.warn(f"{entrant.name!r} could not be timed: {error}", stacklevel=2)
        return None


def _time_batches(agent: Agent, rules: Rules) -> float:
    tables, size = _positions(rules), 2
    while True:
        started = time.perf_counter()
        ask(agent, Views.from_engine(rules, tables[:size].copy()), np.arange(size))
        seconds = time.perf_counter() - started
        if size == len(tables) or (seconds > _ENOUGH_SECONDS and size > 2):  # the first call may compile
            return seconds / size
        size = min(4 * size, len(tables))


def _positions(rules: Rules) -> Array:
    """From all stages of a round: a choice of pile and the move after it, by turns."""
    batch, bot = Batch(rules, _POSITIONS // 2, seed=0, purpose="timing"), Bot("greedy")
    batch.reset()
    for _ in range(100 * rules.num_players):  # some rounds, so that the games fall out of step
        before = batch.views()
        batch.step(bot.act_batch(before))
    return np.stack([before.tables, batch.views().tables], axis=1).ravel()
