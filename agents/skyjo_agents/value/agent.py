"""A trained value network, and the agents that play by one: with expectimax, and with a deeper search."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.support.files import Arrays
from skyjo_agents.value.architecture import KIND, THOROUGH, USER_VALUE, ValueArchitecture
from skyjo_agents.value.evaluators.queue import MARGIN, WIN, Evaluator, learners_of
from skyjo_agents.value.evaluators.simd import SimdEvaluator
from skyjo_agents.value.search.expectimax import expectimax
from skyjo_agents.value.search.lookahead import Effort, search
from skyjo_agents.value.search.values import turn_starts, win_chances
from skyjo_env import Rules, View, Views, checks
from skyjo_env.engine.state import MAX_PLAYERS, MIN_PLAYERS, Array

DEFAULT_BUDGET, MAX_BUDGET = 50, 100_000
_WORK_A_UNIT = 14_000_000  # in weights


class Network:
    """An evaluator for each table size: that of the first of the checkpoints that was trained for it.

    Checkpoints of the built-in network need no `evaluator_of`. For any other kind, that function takes a checkpoint,
    and returns the table sizes that it plays and its evaluator.
    """

    def __init__(
        self,
        checkpoints: Sequence[Checkpoint],
        evaluator_of: Callable[[Checkpoint], tuple[tuple[int, ...], Evaluator]] | None = None,
    ) -> None:
        self.checkpoints = checkpoints
        self._by_size: dict[int, Evaluator] = {}
        digest = hashlib.sha256()
        for checkpoint in checkpoints:
            evaluator: Evaluator
            if evaluator_of is None:
                architecture, tensors = read_network(checkpoint)
                sizes, evaluator = architecture.table_sizes, SimdEvaluator(architecture, tensors)
            else:
                tensors = dict(sorted(checkpoint.tensors.items()))
                sizes, evaluator = evaluator_of(checkpoint)
            self._by_size = dict.fromkeys(sizes, evaluator) | self._by_size
            for tensor in tensors.values():
                digest.update(tensor.tobytes())
        self.digest = digest.hexdigest()[:12]

    @classmethod
    def untrained(cls, seed: int) -> Self:
        architecture = ValueArchitecture(tuple(range(MIN_PLAYERS, MAX_PLAYERS + 1)), "match", "win", 16, 64, (16,))
        generator = np.random.default_rng(seed)
        tensors = {name: generator.normal(0, 0.15, shape) for name, shape in architecture.shapes().items()}
        return cls([Checkpoint(KIND, Rules(), vars(architecture), tensors)])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It never changes, so the copies of an agent that holds one can share it."""
        return self

    def evaluator(self, rules: Rules) -> Evaluator:
        if rules.num_players not in self._by_size:
            sizes = ", ".join(map(str, sorted(self._by_size)))
            raise ValueError(f"it was trained for tables of {sizes} players, not {rules.num_players}")
        return self._by_size[rules.num_players]


def read_network(checkpoint: Checkpoint) -> tuple[ValueArchitecture, Arrays]:
    if checkpoint.kind != KIND:
        raise ValueError(f"{checkpoint.name} is not the built-in value network, but of kind {checkpoint.kind[:40]!r}")
    architecture = checkpoint.read_architecture(ValueArchitecture)
    return architecture, checkpoint.checked_tensors(architecture.shapes())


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
        values: Array = self.choices(evaluator, tables, learners, THOROUGH)["values"].copy()
        if rules.num_players > 2:  # one scale for the whole turn, so that a move keeps its figure
            values[..., WIN] /= win_chances(evaluator, turn_starts(tables), learners).sum(axis=1, keepdims=True)
        values[..., WIN] = values[..., WIN].clip(0, 1)
        return values

    def win_chances(self, view: View) -> Array:
        """Each seat's chance of winning the match, by what the observer knows."""
        evaluator = self.evaluator_of_wins(view.rules)
        chances: Array = win_chances(evaluator, view.tables, learners_of(evaluator, view.player, 1))[0]
        chances /= chances.sum()
        return chances


def from_checkpoint(checkpoint: Checkpoint) -> ValueAgent:
    if checkpoint.kind == USER_VALUE:
        from skyjo_agents.value.evaluators import module  # late, since it needs torch

        return ValueAgent(Network([checkpoint], module.from_checkpoint), checkpoint.name)
    return ValueAgent(Network([checkpoint]), checkpoint.name)


class SearchAgent(ValueAgent):
    """A `ValueAgent` that looks ahead at close decisions, both to move and to value moves.

    The `budget` is a count of work: about the milliseconds of a slow two-player move on the benchmarks' machine.
    """

    def __init__(self, network: Network, name: str, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(network, name)
        self.budget = checks.integer("a search's budget", budget, 1, MAX_BUDGET)

    def choices(self, evaluator: Evaluator, tables: Array, learners: Array, threshold: float) -> Array:
        return search(evaluator, tables, learners, self.effort()).choices

    def effort(self) -> Effort:
        work, turns = self.budget * _WORK_A_UNIT, round(3 * math.cbrt(self.budget / DEFAULT_BUDGET))
        return Effort(work, turns, most_moves=4, close_early=0.006, close_late=0.025, fewest_deals=6, dropped_at=2.0)
