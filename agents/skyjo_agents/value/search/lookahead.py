"""Looking further than one turn, where expectimax finds several moves close.

A close move is worked out to the round's end where the budget allows. The others get rollouts on the same
determinizations, and those that fall clearly behind are dropped on the way. The work is counted, never timed, and the
deals follow from the table, so a view always gets the same move.
"""

from typing import NamedTuple

import numpy as np

from skyjo_agents.value.architecture import NO_FILTER
from skyjo_agents.value.evaluators.queue import QUERY_COST, CachedEvaluator, Evaluator, utilities
from skyjo_agents.value.features.shared import is_late
from skyjo_agents.value.search.control_variates import rollouts
from skyjo_agents.value.search.expectimax import ODDS, Choice, expectimax
from skyjo_agents.value.search.move_ordering import first_alike
from skyjo_agents.value.search.values import reveal_values, wanted
from skyjo_env.engine.chance import derive
from skyjo_env.engine.knowledge import afterstate, draw_odds, flip_odds
from skyjo_env.engine.rules import next_player, turns_card_up
from skyjo_env.engine.state import (
    ACTIONS,
    CHOOSING,
    DRAW,
    LOWEST,
    NOBODY,
    OPENING,
    REVEAL,
    SLOTS,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Array,
    take,
)
from skyjo_env.jit import count_bits, kernel, scratch

PRIOR_DEALS = 3  # the evaluator's own opinion counts as this many, which keeps a little noise from overruling it
_FIRST_DEALS, _TURN = 2, 150  # before the cost of a deal is known: how many to play, and a turn's evaluations at most


FOLLOWED, PRUNED_AT = 2, 0.02  # of a held card's actions: how many, and how far behind the best in utility
FEWEST_SAMPLES, MOST_WAYS = 32, VALUES**3  # for the cards that are face down at the end
_HOLDINGS = VALUES + 1  # in a turn: each card that a draw may bring, and the discard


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
    found = Searched(
        expectimax(evaluator, tables, learners, max(evaluator.style.threshold, NO_FILTER)),
        np.full((len(tables), ACTIONS), np.nan),
    )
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
    """Successive elimination among a root's close moves, which are indexed by their place in `moves`."""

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


def ways_within(evaluator: Evaluator, root: Array, action: int, work: float) -> int:
    """How many ways for the last cards to fall this much work pays for. 0 if too few, or if the round may go on."""
    turns, cards, branches = _measure(root, action)
    if turns == NOBODY:
        return 0
    holdings = branches if action >= DRAW else 0
    leaves = branches * (FOLLOWED if holdings else 1)
    for turn in range(turns):
        leaves *= VALUES if turn or action >= DRAW else 1
        holdings, leaves = holdings + leaves * _HOLDINGS, leaves * _HOLDINGS * FOLLOWED
    # Of two players, few totals are possible, and the cache has them.
    way = 2 * QUERY_COST + (evaluator.cost * (turns + 1) if root[0]["rules"]["num_players"] > 2 else 0)
    ways = min(int((work - holdings * SLOTS * evaluator.cost) / (leaves * way)), MOST_WAYS)
    return 0 if ways < min(FEWEST_SAMPLES, VALUES**cards) else ways


def ending_value(evaluator: Evaluator, root: Array, learner: int, action: int, ways: int) -> Array:
    """The mover's chance of winning and margin after an action that `ways_within` allows."""
    mover = root["to_move"].item()
    value: Array = _Ending(evaluator, learner, ways).chance_nodes(root, np.array([action]), 1 << mover)[0, mover]
    return value


class _Ending:
    """Expectimax through a round's last turns, in which each mover takes what is best for their own seat.

    The evaluator values only the next round's start, and prunes a held card's actions to its best few. A call is a
    whole ply, and gives `[n, players, 2]`, of which the `seats` are filled.
    """

    def __init__(self, evaluator: Evaluator, learner: int, ways: int) -> None:
        self._evaluator, self._learner, self._ways = evaluator, learner, ways

    def chance_nodes(self, tables: Array, actions: Array, seats: int) -> Array:
        most = VALUES * len(tables)
        children, parents, odds = np.empty(most, TABLE), np.empty(most, np.int64), np.empty(most)
        count = _list_outcomes(tables, actions, children, parents, odds)
        weighted = odds[:count, None, None] * self.decision_nodes(children[:count], seats)
        return np.add.reduceat(weighted, np.searchsorted(parents[:count], np.arange(len(tables))))

    def decision_nodes(self, tables: Array, seats: int) -> Array:
        count, first, learners = len(tables), tables[0], np.full(len(tables), self._learner)
        if first["phase"] == REVEAL:
            position_keys(tables, keys := np.empty(count, np.int64))
            whose, players = wanted(seats, learners), int(first["rules"]["num_players"])
            return reveal_values(self._evaluator, tables, whose, players, np.full(count, self._ways), keys)
        followed = np.tile([DRAW, TAKE], (count, 1)) if first["phase"] == CHOOSING else self._best_few(tables, learners)
        rows, ranks = np.nonzero(followed != NOBODY)
        mover, found = int(first["to_move"]), np.full(followed.shape, -np.inf)
        values = self.chance_nodes(take(tables, rows), followed[rows, ranks], seats | 1 << mover)
        found[rows, ranks] = utilities(self._evaluator, values[:, mover])
        best: Array = values[np.searchsorted(rows, np.arange(count)) + found.argmax(axis=1)]
        return best

    def _best_few(self, tables: Array, learners: Array) -> Array:
        choices = expectimax(self._evaluator, tables, learners, threshold=None)
        guessed = np.where(choices["distinct"][:, None] >> np.arange(ACTIONS) & 1, choices["utilities"], -np.inf)
        actions = np.argsort(-guessed, axis=1, kind="stable")[:, :FOLLOWED]
        guessed = np.take_along_axis(guessed, actions, axis=1)
        return np.where(guessed >= guessed[:, :1] - PRUNED_AT, actions, NOBODY)


@kernel
def _measure(root: Array, action: int) -> tuple[int, int, int]:
    """The turns left after this one, or NOBODY; the cards that may be face down by then; the action's outcomes."""
    table, after = root[0], scratch(TABLE)
    afterstate(table, action, UNKNOWN, after)
    turns, cards, player = 0, 0, next_player(table, table.to_move)
    while after.phase != REVEAL and after.finisher != NOBODY and player != after.finisher:
        turns, player = turns + 1, next_player(table, player)
    for player in range(table.rules.num_players):
        cards += count_bits(table.face_down[player])
    branches = VALUES if action == DRAW or (turns and turns_card_up(table, action)) else 1
    return NOBODY if after.phase != REVEAL and after.finisher == NOBODY else turns, cards, branches


@kernel
def _list_outcomes(tables: Array, actions: Array, children: Array, parents: Array, odds: Array) -> int:
    """The card of a round's very last move stays UNKNOWN: it is turned up with the rest."""
    count, cards = 0, scratch(ODDS)
    for row in range(len(tables)):
        table, action = tables[row], actions[row]
        afterstate(table, action, UNKNOWN, children[count])
        if action != DRAW and (children[count].phase == REVEAL or not turns_card_up(table, action)):
            parents[count], odds[count], count = row, 1.0, count + 1
            continue
        if action == DRAW:
            draw_odds(table, cards.of)
        else:
            flip_odds(table, cards.of)
        for index in range(VALUES):
            if cards.of[index]:
                afterstate(table, action, LOWEST + index, children[count])
                parents[count], odds[count], count = row, cards.of[index], count + 1
    return count


@kernel
def position_keys(tables: Array, keys: Array) -> None:
    """Write each table's key for sampling. One held card's afterstates share theirs, and so meet the same cards."""
    for row in range(len(tables)):
        keys[row] = tables[row].turns
        for index in range(VALUES):
            keys[row] = derive(keys[row], tables[row].unseen[index] + tables[row].pile[index])
