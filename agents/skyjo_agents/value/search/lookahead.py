"""Looking further than one turn, where expectimax finds several moves close.

A close move is worked out to the round's end where the budget allows. The others get rollouts on the same
determinizations, and those that fall clearly behind are dropped on the way. The work is counted, never timed, and the
deals follow from the table, so a view always gets the same move.
"""

from typing import NamedTuple

import numpy as np

from skyjo_agents.value.architecture import NO_FILTER
from skyjo_agents.value.evaluators.cache import CachedEvaluator
from skyjo_agents.value.evaluators.queue import Evaluator, utilities
from skyjo_agents.value.features.shared import is_late
from skyjo_agents.value.search.endings import ending_value, position_keys, ways_within
from skyjo_agents.value.search.expectimax import Choice, expectimax
from skyjo_agents.value.search.move_ordering import first_alike
from skyjo_agents.value.search.records import take
from skyjo_agents.value.search.rollouts import rollouts
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import ACTIONS, DRAW, OPENING, Array
from skyjo_env.jit import kernel

PRIOR_DEALS = 3  # the evaluator's own opinion counts as this many, which keeps a little noise from overruling it
_FIRST_DEALS, _TURN = 2, 150  # before the cost of a deal is known: how many to play, and a turn's evaluations at most


class Effort(NamedTuple):
    work: float  # for one decision, in the units of `Evaluator.cost`
    turns: int  # that a rollout plays after the mover's own
    most_moves: int
    close_early: float  # in utility, which is mostly the chance of winning: a move further behind is not searched
    close_late: float
    fewest_deals: int  # before a move may be dropped...
    dropped_at: float  # ...for being this many standard errors behind the leader
    first_deal: int = 0  # a search that judges another must not share its deals


class Searched(NamedTuple):
    choices: Array  # as from `expectimax`
    errors: Array  # [n, 26]: the standard error of a searched move's utility less the best one's; NaN for the others


def search(evaluator: Evaluator, tables: Array, learners: Array, effort: Effort) -> Searched:
    found = Searched(expectimax(evaluator, tables, learners, NO_FILTER), np.full((len(tables), ACTIONS), np.nan))
    for row in np.flatnonzero(tables["phase"] != OPENING).tolist():
        root, choice = tables[row : row + 1], found.choices[row]
        guessed = np.where(choice["distinct"] >> np.arange(ACTIONS) & 1, choice["utilities"], -np.inf)
        moves = np.argsort(-guessed, kind="stable")[: effort.most_moves]
        moves = moves[guessed[moves] >= guessed.max() - (effort.close_late if _late(root) else effort.close_early)]
        if len(moves) > 1:
            race = _Race(CachedEvaluator(evaluator), root, learners[row : row + 1], moves, choice, effort)
            race.run()
            found.errors[row, moves] = race.errors()
            _revise(evaluator, root, choice, moves, race.values())
    return found


class _Race:
    """Among a root's close moves, which are indexed by their place in `moves`."""

    def __init__(
        self, evaluator: CachedEvaluator, root: Array, learner: Array, moves: Array, choice: Choice, effort: Effort
    ) -> None:
        self._evaluator, self._root, self._learner, self._moves, self._effort = evaluator, root, learner, moves, effort
        self._priors, self._exact = choice["values"][moves], np.zeros(len(moves), bool)
        self._handicaps = choice["utilities"][moves] - utilities(evaluator, self._priors)
        for index, action in enumerate(moves.tolist()):
            if ways := ways_within(evaluator, root, action, effort.work / (len(moves) + 1)):
                self._priors[index] = ending_value(evaluator, root, learner.item(), action, ways)
                self._exact[index] = True
        self._surprises = np.zeros((0, len(moves), 2))  # by deal: the rollout less the prior; NaN once dropped
        self._running, self._leader = np.ones(len(moves), bool), 0

    def run(self) -> None:
        evaluator, effort = self._evaluator, self._effort
        rollout_work = _TURN * (effort.turns + 1) * evaluator.cost
        while self._running.sum() > 1 and len(rolled := np.flatnonzero(self._running & ~self._exact)):
            done, before = len(self._surprises), evaluator.work
            affordable = (effort.work - before) // (rollout_work * len(rolled))
            if (deals := int(min(max(done, effort.fewest_deals - done) if done else _FIRST_DEALS, affordable))) < 1:
                break
            self._roll_out(rolled, range(done, done + deals))
            rollout_work = (evaluator.work - before) // (deals * len(rolled)) + 1
            found = self._utilities()
            self._leader = int(np.where(self._running, found, -np.inf).argmax())
            if done + deals >= effort.fewest_deals:
                self._running &= found[self._leader] - found < effort.dropped_at * self.errors()
                self._running[self._leader] = True

    def _roll_out(self, rolled: Array, deals: range) -> None:
        position_keys(self._root, key := np.empty(1, np.int64))
        keys = np.repeat([derive(key.item(), self._effort.first_deal + deal) for deal in deals], len(rolled))
        copies, first = np.zeros(len(keys), np.int64), np.tile(self._moves[rolled], len(deals))
        roots, learners = take(self._root, copies), self._learner[copies]
        values = rollouts(self._evaluator, roots, learners, first, keys, self._effort.turns)
        surprises = np.tile(np.where(self._exact, 0, np.nan)[:, None], (len(deals), 1, 2))
        surprises[:, rolled] = values.reshape(len(deals), -1, 2) - self._priors[rolled]
        self._surprises = np.concatenate([self._surprises, surprises])

    def _against_leader(self) -> tuple[Array, Array]:
        """The surprises less the leader's, 0 where there are none; and how many deals each move has."""
        gaps = self._surprises - self._surprises[:, [self._leader]]
        return np.nan_to_num(gaps), (~np.isnan(gaps[..., 0])).sum(axis=0)

    def values(self) -> Array:
        gaps, deals = self._against_leader()
        leaders = self._surprises[:, self._leader].sum(axis=0) / (len(self._surprises) + PRIOR_DEALS)
        return np.asarray(self._priors + leaders + gaps.sum(axis=0) / (deals[:, None] + PRIOR_DEALS))

    def _utilities(self) -> Array:
        return np.asarray(utilities(self._evaluator, self.values()) + self._handicaps)

    def errors(self) -> Array:
        gaps, deals = self._against_leader()
        gaps, deals = utilities(self._evaluator, gaps), np.maximum(deals, 2)
        squares = (gaps**2).sum(axis=0) - gaps.sum(axis=0) ** 2 / deals
        return np.asarray(np.sqrt(squares.clip(0) / (deals * (deals - 1))))


def _revise(evaluator: Evaluator, root: Array, choice: Choice, moves: Array, values: Array) -> None:
    """The moves that were not searched probably share the error of those that were, and stay behind them."""
    searched = values - choice["values"][moves]
    changes = np.tile(searched.mean(axis=0), (ACTIONS, 1))
    changes[moves] = searched
    _first_alikes(root, alike := np.arange(ACTIONS))
    choice["values"] += changes[alike]
    choice["utilities"] += utilities(evaluator, changes[alike])
    choice["best"] = moves[choice["utilities"][moves].argmax()]


@kernel
def _late(root: Array) -> bool:
    return is_late(root[0])


@kernel
def _first_alikes(root: Array, actions: Array) -> None:
    for action in range(DRAW):
        actions[action] = first_alike(root[0], action)
