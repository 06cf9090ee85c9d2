"""Knowing a user's model or trainer again: by its answers in the positions of a stored match."""

import functools
from itertools import islice
from typing import Any

import numpy as np

from skyjo_agents.checkpoint import Probe
from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import QUERY
from skyjo_env import DRAW, Bot, Game, Rules, View, Views
from skyjo_env.agent import ask, reset_agent
from skyjo_env.engine.state import ROWS, SLOTS, Array
from skyjo_env.generators import borrowed_globals

_MOVES, _POSITIONS = 200, 24  # of the match; and how many of them a network's outputs are kept for
_TOLERANCE = 0.01  # of an output and of their spread: enough for another processor's rounding, in bfloat16 too
_MASK_GAP = 20  # outputs that lie this far from all others come from a mask, and say nothing of rounding
_SAME_MOVES = 0.95  # the share that must repeat: rounding may turn a close decision


def take_probe(agent: Any, rules: Rules) -> Probe:
    """A network's outputs, or any other agent's moves."""
    record = _record(rules)
    outputs = () if _chooses_otherwise(agent) else _outputs(agent, _views(record))
    return Probe(record, outputs, ()) if outputs else Probe(record, (), _moves(agent, _views(record)))


def _chooses_otherwise(agent: Any) -> bool:
    """Whether a subclass of a policy's agent has its own way from logits to moves, such as sampling."""
    choosing = "act", "act_batch", "legal_logits"
    kind = type(agent)
    return isinstance(agent, PolicyAgent) and any(
        getattr(kind, name) is not getattr(PolicyAgent, name) for name in choosing
    )


def answers_alike(agent: Any, probe: Probe) -> bool:
    views = _views(probe.record)
    if probe.outputs:
        found, kept = np.array(_outputs(agent, views)), np.array(probe.outputs)
        return found.shape == kept.shape and np.allclose(found, kept, _TOLERANCE, _TOLERANCE * _spread(kept) + 1e-6)
    moves = zip(views, _moves(agent, views), probe.moves, strict=False)
    same = sum(_effect(view, found) == _effect(view, kept) for view, found, kept in moves)
    return same >= _SAME_MOVES * len(probe.moves)


def _spread(outputs: Array) -> float:
    """Return the outputs' standard deviation, without the distance between masked and unmasked ones."""
    ordered = np.sort(outputs)
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > _MASK_GAP) + 1)
    return max(float(group.std()) for group in groups)


@functools.cache
def _record(rules: Rules) -> str:
    game, bot = Game(rules, 0, purpose="probe"), Bot("greedy")
    while game.player is not None and len(game.actions) < _MOVES:
        game.step(bot.act(game.view(game.player)))
    return game.to_json()


@functools.lru_cache(8)
def _views(record: str) -> list[View]:
    """Those of one seat, in the order played."""
    moves = islice(Game.from_json(record).replay(), _MOVES)
    views = [game.view(0) for game, _ in moves if game.player == 0]
    if not views:
        raise ValueError("its stored match has no moves")
    return views


def _outputs(agent: Any, views: list[View]) -> tuple[float, ...]:
    some = Views.of(*views[:: -(-len(views) // _POSITIONS)])
    with borrowed_globals(0):
        if isinstance(agent, PolicyAgent):  # the second time, a recurrent one starts from a state of its own making
            outputs = np.stack([agent.logits(some) for _ in range(2)])[:, some.action_mask() == 1].clip(-1e3)
        elif type(agent) is ValueAgent:
            queries = np.zeros(len(some), QUERY)
            queries["table"] = some.tables
            outputs = agent.evaluator(some.rules).evaluate(queries)
        else:
            return ()
    return tuple(float(f"{output:.5g}") for output in outputs.ravel())


def _moves(agent: Any, views: list[View]) -> tuple[int, ...]:
    with borrowed_globals(0):
        reset_agent(agent, 0)
        return tuple(ask(agent, view) for view in views)


def _effect(view: View, action: int) -> object:
    """Equal for actions that differ only by the order of the grid, among which rounding may choose."""
    if action >= DRAW:
        return action
    grid, slot = view.grids[view.player], action % SLOTS
    return action - slot, grid[slot], sorted(grid[slot - slot % ROWS :][:ROWS])
