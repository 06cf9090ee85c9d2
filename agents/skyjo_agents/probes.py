"""Probes, which detect that a user's model or trainer has changed since a checkpoint was saved.

A probe holds the positions of one match, and the agent's network outputs or moves in them. It is stored in the
checkpoint, and compared with the agent's answers when the checkpoint is loaded.
"""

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

_MOVES = 200  # the longest probe match
_POSITIONS = 24  # the most positions for which a network's outputs are stored
_TOLERANCE = 0.01  # relative to an output and to the outputs' spread: allows for rounding, even in bfloat16
_MASK_GAP = 20  # outputs that lie this far from all others come from a mask, and say nothing of rounding
_SAME_MOVES = 0.95  # the share of moves that must repeat, since rounding may flip a close decision


def take_probe(agent: Any, rules: Rules) -> Probe:
    """Record an agent's network outputs in the positions of a fixed match, to detect later changes to its code.

    If the outputs cannot be read or do not determine the agent's moves, the moves are recorded instead.
    """
    record = _record(rules)
    outputs = () if _chooses_otherwise(agent) else _outputs(agent, _views(record))
    return Probe(record, outputs, ()) if outputs else Probe(record, (), _moves(agent, _views(record)))


def _chooses_otherwise(agent: Any) -> bool:
    """Return whether the agent is a `PolicyAgent` that overrides how logits become moves, as by sampling."""
    choosing = "act", "act_batch", "legal_logits"
    kind = type(agent)
    return isinstance(agent, PolicyAgent) and any(
        getattr(kind, name) is not getattr(PolicyAgent, name) for name in choosing
    )


def answers_alike(agent: Any, probe: Probe) -> bool:
    """Return whether the agent repeats, up to rounding, the outputs or moves that `probe` saved for a fixed match."""
    views = _views(probe.record)
    if probe.outputs:
        found = np.array(_outputs(agent, views))
        kept = np.array(probe.outputs)
        return found.shape == kept.shape and np.allclose(found, kept, _TOLERANCE, _TOLERANCE * _spread(kept) + 1e-6)
    moves = zip(views, _moves(agent, views), probe.moves, strict=False)
    same = sum(_effect(view, found) == _effect(view, kept) for view, found, kept in moves)
    return same >= _SAME_MOVES * len(probe.moves)


def _spread(outputs: Array) -> float:
    """Return the standard deviation of a network's outputs, ignoring the wide gap to logits that a mask has lowered.

    The outputs are split into groups at such gaps, and the largest standard deviation of a group is returned.
    """
    ordered = np.sort(outputs)
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > _MASK_GAP) + 1)
    return max(float(group.std()) for group in groups)


@functools.cache
def _record(rules: Rules) -> str:
    """Return the JSON record of a fixed match in which the bot `greedy` plays every seat.

    An agent's outputs in this match's positions are saved with its checkpoint, to detect later changes to its code.
    """
    game = Game(rules, 0, purpose="probe")
    bot = Bot("greedy")
    while game.player is not None and len(game.actions) < _MOVES:
        game.step(bot.act(game.view(game.player)))
    return game.to_json()


@functools.lru_cache(8)
def _views(record: str) -> list[View]:
    """Return seat 0's view at each of its decisions in the recorded match."""
    moves = islice(Game.from_json(record).replay(), _MOVES)
    views = [game.view(0) for game, _ in moves if game.player == 0]
    if not views:
        raise ValueError("its stored match has no moves")
    return views


def _outputs(agent: Any, views: list[View]) -> tuple[float, ...]:
    """Return the agent's logits or values, flattened, for an evenly spaced sample of the `views`.

    The result is empty unless the agent is a `PolicyAgent` or exactly a `ValueAgent`.
    """
    some = Views.of(*views[:: -(-len(views) // _POSITIONS)])
    with borrowed_globals(0):
        if isinstance(agent, PolicyAgent):  # called twice, to test a recurrent policy on its own state too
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
    """Return a key that is equal for equivalent actions, such as flips of two face-down cards in one column.

    Rounding may decide between equivalent actions, so they count as the same move.
    """
    if action >= DRAW:
        return action
    grid = view.grids[view.player]
    slot = action % SLOTS
    return action - slot, grid[slot], sorted(grid[slot - slot % ROWS :][:ROWS])
