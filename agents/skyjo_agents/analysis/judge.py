"""The agent whose values rank moves."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from skyjo_agents.loading import AgentLike, default_judge, load
from skyjo_agents.value.agent import SearchAgent, ValueAgent
from skyjo_agents.value.perfect import PerfectAgent
from skyjo_env import View
from skyjo_env.agent import check_agent, name_of
from skyjo_env.engine.state import Array

DECIDED = 0.01  # a chance this close to 0 or 1 no longer tells good moves from bad ones
POINT_WORTH = 0.001  # the chance that a point of the round's margin then counts as
PRINTED_DIGITS = 3  # of a chance: tenths of a percent


@runtime_checkable
class Judge(Protocol):
    """The champion, `perfect`, or any checkpoint of `--algo td`."""

    def act(self, view: View) -> int: ...

    def move_values(self, view: View) -> Sequence[Any]:
        """The `action`, `win_probability` and `margin` of each legal move."""

    def win_chances(self, view: View) -> Array:
        """By seat."""


class Option(NamedTuple):
    action: int
    chance: float  # of winning the match
    margin: float  # the lead over the others' mean score that this round is expected to give


def load_judge(name: AgentLike | None, view: View) -> Judge:
    """That agent, or the default judge of this view's match."""
    agent = load(default_judge(view) if name is None else name)
    if not isinstance(agent, Judge):
        raise ValueError(f"{name_of(agent)!r} cannot value moves: use 'champion' or a checkpoint of --algo td")
    check_agent(agent, view.rules)
    return agent


def credit(judge: Judge) -> str:
    """A sentence on where the figures come from."""
    budget = judge.budget if isinstance(judge, SearchAgent) else None
    how = f"searches close moves further, with a budget of {budget:,}" if budget else "looks one turn ahead"
    how = "has solved this game" if isinstance(judge, PerfectAgent) else how
    return f"Judged by {name_of(judge)}" + (f", which {how}." if isinstance(judge, ValueAgent) else ".")


def ranked(judge: Judge, view: View) -> list[Option]:
    """The mover's legal actions, best first: by the chance of winning, and by points where that says nothing."""
    options = [
        Option(int(move.action), float(move.win_probability), float(move.margin)) for move in judge.move_values(view)
    ]
    if isinstance(judge, PerfectAgent):  # its own order is exact
        return options
    if points := ranking_points(judge, options):
        return sorted(options, key=lambda option: -points[option.action])
    return sorted(options, key=lambda option: (-round(option.chance, PRINTED_DIGITS), -option.margin))


def ranking_points(judge: Judge, options: Sequence[Option]) -> dict[int, float] | None:
    """By action, the points that rank the moves of a match that is all but decided. None in any other match.

    They are a move's margin, less the worth of the chance that it gives up.
    """
    chances = [option.chance for option in options]
    exact_and_unequal = isinstance(judge, PerfectAgent) and min(chances) < max(chances)
    if exact_and_unequal or DECIDED <= max(chances) <= 1 - DECIDED:
        return None
    return {option.action: option.margin - (max(chances) - option.chance) / POINT_WORTH for option in options}


def seat_chances(judge: Judge, view: View, best: Option | None) -> list[float]:
    """Each seat's chance of winning. The mover's is that of their best move, which the judge has looked into."""
    chances = np.array(judge.win_chances(view), float)
    if best is not None:
        chances = shared_among_others(1 - best.chance, chances, view.player)
        chances[view.player] = best.chance
    return list(chances.tolist())


def shared_among_others(amount: float, chances: Sequence[float] | Array, seat: int) -> Array:
    """Split between the other seats in proportion to their chances, which may all round to zero."""
    others = np.maximum(chances, np.finfo(float).eps)
    others[seat] = 0
    return np.asarray(amount * others / others.sum())
