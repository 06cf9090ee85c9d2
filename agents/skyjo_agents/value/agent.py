"""A trained value network, and the two agents that play by one: by expectimax, and by a deeper search."""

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

DEFAULT_BUDGET = 50
MAX_BUDGET = 100_000
_WORK_A_UNIT = 14_000_000  # the work that one unit of a search's budget buys, in the units of `Evaluator.cost`


class Network:
    """A value agent's trained weights, with an object that values afterstates for each number of players.

    Args:
        checkpoints: The checkpoints of value networks. A number of players is served by the first one that was trained
            for it.
        evaluator_of: A function from a checkpoint to the table sizes that it plays and its evaluator. Checkpoints of
            the built-in network need none.

    Attributes:
        checkpoints: Those checkpoints.
        digest: A short hash of all the weights.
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
                sizes = architecture.table_sizes
                evaluator = SimdEvaluator(architecture, tensors)
            else:
                tensors = dict(sorted(checkpoint.tensors.items()))
                sizes, evaluator = evaluator_of(checkpoint)
            self._by_size = dict.fromkeys(sizes, evaluator) | self._by_size
            for tensor in tensors.values():
                digest.update(tensor.tobytes())
        self.digest = digest.hexdigest()[:12]

    @classmethod
    def untrained(cls, seed: int) -> Self:
        """Return a small network with random weights from this seed, for every number of players."""
        architecture = ValueArchitecture(tuple(range(MIN_PLAYERS, MAX_PLAYERS + 1)), "match", "win", 16, 64, (16,))
        generator = np.random.default_rng(seed)
        tensors = {name: generator.normal(0, 0.15, shape) for name, shape in architecture.shapes().items()}
        return cls([Checkpoint(KIND, Rules(), vars(architecture), tensors)])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return the network itself. It never changes, so the copies of an agent can share it."""
        return self

    def evaluator(self, rules: Rules) -> Evaluator:
        """Return the object that values batches of afterstates, for the rules' number of players.

        Raises:
            ValueError: If no checkpoint was trained for that number.
        """
        if rules.num_players not in self._by_size:
            sizes = ", ".join(map(str, sorted(self._by_size)))
            raise ValueError(f"it was trained for tables of {sizes} players, not {rules.num_players}")
        return self._by_size[rules.num_players]


def read_network(checkpoint: Checkpoint) -> tuple[ValueArchitecture, Arrays]:
    """Return the architecture and the checked weights in a checkpoint of the built-in value network."""
    if checkpoint.kind != KIND:
        raise ValueError(f"{checkpoint.name} is not the built-in value network, but of kind {checkpoint.kind[:40]!r}")
    architecture = checkpoint.read_architecture(ValueArchitecture)
    return architecture, checkpoint.checked_tensors(architecture.shapes())


class MoveValue(NamedTuple):
    """A legal action and its value, as `ValueAgent.move_values` lists them."""

    action: int
    """The action's number, from 0 to 25."""
    win_probability: float
    """The mover's chance of winning the match after this action, from 0 to 1."""
    margin: float
    """The opponents' expected mean score in this round less the mover's, in points. Higher is better."""


class ValueAgent:
    """An agent that plays by expectimax over a value network's afterstates, to the end of its turn.

    `skyjo_agents.load` returns one for the champion, for `perfect`, and for any run or checkpoint of `td`. Besides
    playing, it can report its values of moves and of positions. It remembers nothing between moves.

    Args:
        network: The trained network, such as another value agent's `network`.
        name: The agent's name in results.

    Example:
        >>> import skyjo_agents
        >>> from skyjo_env import Game
        >>> agent = skyjo_agents.load("champion")
        >>> game = Game(seed=0)
        >>> view = game.view(game.player)
        >>> agent.move_values(view)[0]
        MoveValue(action=..., win_probability=0..., margin=...)
        >>> agent.win_chances(view).shape
        (2,)
    """

    thread_safe = True

    def __init__(self, network: Network, name: str) -> None:
        self.network = network
        self.name = name

    @classmethod
    def untrained(cls, seed: int = 0) -> Self:
        """Return an agent whose network has random weights from this seed.

        :meta private:
        """
        return cls(Network.untrained(seed), "untrained")

    def check_rules(self, rules: Rules) -> None:
        """Raise a `ValueError` if the network was not trained for the rules' number of players."""
        self.network.evaluator(rules)

    def evaluator(self, rules: Rules) -> Evaluator:
        """Return the object that values afterstates under these rules, or raise `ValueError` if there is none.

        :meta private:
        """
        try:
            return self.network.evaluator(rules)
        except ValueError as error:
            raise ValueError(f"agent {self.name!r} cannot play these rules: {error}") from None

    def evaluator_of_wins(self, rules: Rules) -> Evaluator:
        """Return the object that values afterstates under these rules, for a caller that needs chances of winning.

        It raises `ValueError` if the network was trained only to maximise its lead in the round's score.

        :meta private:
        """
        evaluator = self.evaluator(rules)
        if not evaluator.style.win_weight:
            raise ValueError(f"agent {self.name!r} was trained for the margin alone, and knows no chances of winning")
        return evaluator

    def act(self, view: View) -> int:
        """Choose the move with the highest utility: the chance of winning, plus 0.001 for each point of margin.

        Args:
            view: The view of the player to move.

        Returns:
            A legal action.
        """
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        """Choose a move in each of many games, as `act` would.

        Args:
            views: The views of the players to move.

        Returns:
            The actions, `[n]` int64.
        """
        evaluator = self.evaluator(views.rules)
        tables = views.tables
        learners = learners_of(evaluator, tables["to_move"], len(tables))
        return self.choices(evaluator, tables, learners, evaluator.style.threshold)["best"].astype(np.int64)

    def choices(self, evaluator: Evaluator, tables: Array, learners: Array, threshold: float) -> Array:
        """Run expectimax on each game state in `tables`, and return records of its actions' values and its best action.

        The arguments are those of `expectimax`. `SearchAgent` overrides this with a deeper search.

        :meta private:
        """
        return expectimax(evaluator, tables, learners, threshold)

    def action_values(self, views: Views) -> Array:
        """Compute the mover's chance of winning the match after each action, in many games at once.

        Args:
            views: The views of the players to move. `Views.of(view)` makes a batch of one.

        Returns:
            The chances, `[n, 26]`, from 0 to 1. An illegal action has NaN.

        Raises:
            ValueError: If the network cannot play these rules, or was trained for the margin alone.
        """
        return self.values(views.rules, views.tables)[..., WIN]

    def move_values(self, view: View) -> list[MoveValue]:
        """List the legal actions with their values, best first.

        `act` also counts the margin a little, so it does not always play the first action of this list.

        Args:
            view: A player's view.

        Returns:
            A `MoveValue` for each legal action, sorted by the chance of winning and then by the margin. The list is
            empty if it is not that player's move.

        Raises:
            ValueError: If the network cannot play these rules, or was trained for the margin alone.
        """
        if not view.legal_actions:
            return []
        values = self.values(view.rules, view.tables)[0].tolist()
        moves = [MoveValue(action, values[action][WIN], values[action][MARGIN]) for action in view.legal_actions]
        return sorted(moves, key=lambda move: (-move.win_probability, -move.margin))

    def values(self, rules: Rules, tables: Array) -> Array:
        """Return each action's chance of winning and score margin in the game states `tables`.

        The result is `[states, 26 actions, 2]`. The last axis has the mover's chance of winning, and then the margin.

        :meta private:
        """
        evaluator = self.evaluator_of_wins(rules)
        learners = learners_of(evaluator, tables["to_move"], len(tables))
        values: Array = self.choices(evaluator, tables, learners, THOROUGH)["values"].copy()
        # Normalise as at the turn's start, so that a move's value is the same before and after the draw.
        if rules.num_players > 2:
            values[..., WIN] /= win_chances(evaluator, turn_starts(tables), learners).sum(axis=1, keepdims=True)
        values[..., WIN] = values[..., WIN].clip(0, 1)
        return values

    def win_chances(self, view: View) -> Array:
        """Estimate each seat's chance of winning the match, from what one player knows.

        Args:
            view: Any player's view, at any moment of the match.

        Returns:
            The chances by seat, `[num_players]`, which sum to one.

        Raises:
            ValueError: If the network cannot play these rules, or was trained for the margin alone.
        """
        evaluator = self.evaluator_of_wins(view.rules)
        chances: Array = win_chances(evaluator, view.tables, learners_of(evaluator, view.player, 1))[0]
        chances /= chances.sum()
        return chances


def from_checkpoint(checkpoint: Checkpoint) -> ValueAgent:
    """Return the agent that plays by a checkpoint's value network."""
    if checkpoint.kind == USER_VALUE:
        from skyjo_agents.value.evaluators import module  # late, since it needs torch

        return ValueAgent(Network([checkpoint], module.from_checkpoint), checkpoint.name)
    return ValueAgent(Network([checkpoint]), checkpoint.name)


class SearchAgent(ValueAgent):
    """A `ValueAgent` that searches beyond its own turn when several moves are close.

    In a round's last turns it runs expectimax to the end of the round. Earlier, it plays short rollouts of the close
    moves on shared determinizations. `move_values` and `action_values` report the search's values.

    Args:
        network: The trained network, such as another value agent's `network`.
        name: The agent's name in results.
        budget: The most work for one decision, from 1 to 100,000. It counts evaluations and not time, so results
            repeat. One unit takes about a millisecond on the machine of the manual's measurements, and most moves need
            only a part of the budget.

    Raises:
        ValueError: If `budget` is out of range.

    Example:
        >>> import skyjo_agents
        >>> from skyjo_agents.value.search import SearchAgent
        >>> champion = skyjo_agents.load("champion")
        >>> SearchAgent(champion.network, "deeper", budget=500).budget
        500
    """

    def __init__(self, network: Network, name: str, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(network, name)
        self.budget = checks.integer("a search's budget", budget, 1, MAX_BUDGET)

    def choices(self, evaluator: Evaluator, tables: Array, learners: Array, threshold: float) -> Array:
        """Return records of the actions' values and the best action, for each game state in `tables`.

        Actions that expectimax values nearly as high as the best are valued again by a deeper search.

        :meta private:
        """
        return search(evaluator, tables, learners, self.effort()).choices

    def effort(self) -> Effort:
        """Return the limits of one decision's search, such as the work allowed and the length of a rollout.

        Those two grow with the agent's search `budget`.

        :meta private:
        """
        work = self.budget * _WORK_A_UNIT
        turns = round(3 * math.cbrt(self.budget / DEFAULT_BUDGET))
        return Effort(work, turns, most_moves=4, close_early=0.006, close_late=0.025, fewest_deals=6, dropped_at=2.0)
