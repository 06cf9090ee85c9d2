"""The agent that plays by a value network."""

from typing import NamedTuple, Self

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.value.architecture import NO_FILTER
from skyjo_agents.value.evaluators.queue import MARGIN, WIN, Evaluator, learners_of
from skyjo_agents.value.network import Network
from skyjo_agents.value.search.chances import win_chances
from skyjo_agents.value.search.expectimax import expectimax
from skyjo_env import Rules, View, Views
from skyjo_env.engine.state import Array


class MoveValue(NamedTuple):
    action: int
    win_probability: float
    margin: float  # expected in this round, in points


class ValueAgent:
    """Plays the move whose afterstates its network values most, in expectation over the cards."""

    thread_safe = True

    def __init__(self, network: Network, name: str) -> None:
        self.network, self.name = network, name

    @classmethod
    def untrained(cls, seed: int = 0) -> Self:
        """With random weights."""
        return cls(Network.untrained(seed), "untrained")

    def check_rules(self, rules: Rules) -> None:
        self.network.evaluator(rules)

    def evaluator(self, rules: Rules) -> Evaluator:
        try:
            return self.network.evaluator(rules)
        except ValueError as error:
            raise ValueError(f"agent {self.name!r} cannot play these rules: {error}") from None

    def evaluator_of_wins(self, rules: Rules) -> Evaluator:
        evaluator = self.evaluator(rules)
        if not evaluator.style.win_weight:
            raise ValueError(f"agent {self.name!r} was trained for the margin alone, and knows no chances of winning")
        return evaluator

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        evaluator, tables = self.evaluator(views.rules), views.tables
        learners = learners_of(evaluator, tables["to_move"], len(tables))
        return self.choices(evaluator, tables, learners, evaluator.style.threshold)["best"].astype(np.int64)

    def choices(self, evaluator: Evaluator, tables: Array, learners: Array, threshold: float) -> Array:
        return expectimax(evaluator, tables, learners, threshold)

    def action_values(self, views: Views) -> Array:
        """`[n, 26]`: the mover's chance of winning after each action, and NaN where that is illegal."""
        return self.values(views.rules, views.tables)[..., WIN]

    def move_values(self, view: View) -> list[MoveValue]:
        """The observer's legal actions, the likeliest to win first; of equals, that with the higher margin.

        The agent counts the margin a little too, so it may play one of the next.
        """
        if not view.legal_actions:
            return []
        values = self.values(view.rules, view.tables)[0].tolist()
        moves = [MoveValue(action, values[action][WIN], values[action][MARGIN]) for action in view.legal_actions]
        return sorted(moves, key=lambda move: (-move.win_probability, -move.margin))

    def values(self, rules: Rules, tables: Array) -> Array:
        """`[n, 26, 2]`, for engine tables: each action's chance of winning and margin."""
        evaluator = self.evaluator_of_wins(rules)
        learners = learners_of(evaluator, tables["to_move"], len(tables))
        values: Array = self.choices(evaluator, tables, learners, NO_FILTER)["values"].copy()
        if rules.num_players > 2:
            values[..., WIN] /= win_chances(evaluator, tables, learners).sum(axis=1, keepdims=True)
        values[..., WIN] = values[..., WIN].clip(0, 1)
        return values

    def win_chances(self, view: View) -> Array:
        """Each seat's chance of winning the match, by what the observer knows."""
        evaluator = self.evaluator_of_wins(view.rules)
        chances: Array = win_chances(evaluator, view.tables, learners_of(evaluator, view.player, 1))[0]
        chances /= chances.sum()
        return chances


def from_checkpoint(checkpoint: Checkpoint) -> ValueAgent:
    return ValueAgent(Network([checkpoint]), checkpoint.name)
