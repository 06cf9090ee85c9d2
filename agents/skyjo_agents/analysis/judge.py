"""The *judge*, which is the agent whose values rank the moves in advice and reviews, and the ranking itself."""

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
POINT_WORTH = 0.001  # in such a match, one point of the round's margin is worth this much chance of winning
PRINTED_DIGITS = 3  # chances are printed to a tenth of a percent


@runtime_checkable
class Judge(Protocol):
    """An agent that estimates each legal move's win probability, and so can give advice and review matches.

    The trained agent `champion`, the optimal agent `perfect` and any checkpoint of `--algo td` are such agents.
    """

    def act(self, view: View) -> int:
        """Return the action that this agent would play."""

    def move_values(self, view: View) -> Sequence[Any]:
        """Return an object for each legal move, with the attributes `action`, `win_probability` and `margin`.

        `margin` is the other players' expected mean score in this round, minus that of the player to move.
        """

    def win_chances(self, view: View) -> Array:
        """Return each seat's chance of winning the match."""


class Option(NamedTuple):
    """A legal action, with its estimated win probability and its expected lead in this round's points."""

    action: int
    chance: float  # the chance of winning the match
    margin: float  # the other players' expected mean score in this round, less the mover's


def load_judge(name: AgentLike | None, view: View) -> Judge:
    """Load the agent that will value moves, and raise ValueError if it cannot value them under the view's rules.

    If `name` is None, load the optimal agent if this game can be solved, and otherwise the trained agent `champion`.
    """
    agent = load(default_judge(view) if name is None else name)
    if not isinstance(agent, Judge):
        raise ValueError(f"{name_of(agent)!r} cannot value moves: use 'champion' or a checkpoint of --algo td")
    check_agent(agent, view.rules)
    return agent


def credit(judge: Judge) -> str:
    """Return a sentence for the user that names the agent which valued the moves, and says how far it looks ahead."""
    budget = judge.budget if isinstance(judge, SearchAgent) else None
    how = f"searches close moves further, with a budget of {budget:,}" if budget else "looks one turn ahead"
    how = "has solved this game" if isinstance(judge, PerfectAgent) else how
    return f"Judged by {name_of(judge)}" + (f", which {how}." if isinstance(judge, ValueAgent) else ".")


def ranked(judge: Judge, view: View) -> list[Option]:
    """Return the legal actions with their values from the agent `judge`, sorted by win probability, best first.

    If the best probability is under 1% or over 99%, they are sorted mainly by the expected lead in points instead.
    """
    options = [
        Option(int(move.action), float(move.win_probability), float(move.margin)) for move in judge.move_values(view)
    ]
    if isinstance(judge, PerfectAgent):  # its values are exact, so its own order stands
        return options
    if points := ranking_points(judge, options):
        return sorted(options, key=lambda option: -points[option.action])
    return sorted(options, key=lambda option: (-round(option.chance, PRINTED_DIGITS), -option.margin))


def ranking_points(judge: Judge, options: Sequence[Option]) -> dict[int, float] | None:
    """Return a score in points to rank each action by, if the best win probability is under 1% or over 99%.

    Win probabilities then hardly tell good moves from bad ones. An action's score is its expected lead over the other
    players in this round, less one point for each 0.1% of win probability that it gives up. Returns None in any other
    position, and if the judge's probabilities are exact and not all equal.
    """
    chances = [option.chance for option in options]
    exact_and_unequal = isinstance(judge, PerfectAgent) and min(chances) < max(chances)
    if exact_and_unequal or DECIDED <= max(chances) <= 1 - DECIDED:
        return None
    return {option.action: option.margin - (max(chances) - option.chance) / POINT_WORTH for option in options}


def seat_chances(judge: Judge, view: View, best: Option | None) -> list[float]:
    """Return each seat's probability of winning the match, as the agent `judge` estimates it.

    If `best`, the best action of the player to move, is given, its value is used for that player, since it is the more
    exact estimate. The other seats are rescaled so that the sum is 1.
    """
    chances = np.array(judge.win_chances(view), float)
    if best is not None:
        chances = shared_among_others(1 - best.chance, chances, view.player)
        chances[view.player] = best.chance
    return list(chances.tolist())


def shared_among_others(amount: float, chances: Sequence[float] | Array, seat: int) -> Array:
    """Split `amount` among the seats other than `seat`, in proportion to their win probabilities `chances`.

    If those are all zero, the shares are equal. The result is `[players]`, with 0 for `seat`.
    """
    others = np.maximum(chances, np.finfo(float).eps)
    others[seat] = 0
    return np.asarray(amount * others / others.sum())
