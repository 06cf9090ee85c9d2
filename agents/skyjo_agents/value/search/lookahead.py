"""The search of `SearchAgent`, which looks further than one turn when expectimax finds several moves close.

If the budget allows, a close move is valued by expectimax to the end of the round. The other close moves get rollouts
on shared determinizations, which are called *deals* here, and a move that falls clearly behind is dropped. The work is
counted and never timed, and the deals are seeded from the table, so the same view always gets the same move.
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

PRIOR_DEALS = 3  # the evaluator's own value counts as this many deals, so that a little noise cannot overrule it
_FIRST_DEALS = 2  # how many deals are played before the cost of one is known
_TURN = 150  # the most evaluations that one turn takes, as the first estimate of that cost

FOLLOWED = 2  # in the search to a round's end, the most actions that are tried with a held card
PRUNED_AT = 0.02  # in utility: an action that is further behind the best is not tried
# The least and the most outcomes that are valued of the cards that are still face down at the round's end.
FEWEST_SAMPLES = 32
MOST_WAYS = VALUES**3
_HOLDINGS = VALUES + 1  # the cards that a player may come to hold in a turn: any drawn one, or the discard


class Effort(NamedTuple):
    """The limits of one decision's search."""

    work: float  # the budget, in the units of `Evaluator.cost`
    turns: int  # how many turns a rollout plays after the mover's own
    most_moves: int  # how many moves are searched at most
    close_early: float  # a move whose utility is further behind the best than this is not searched
    close_late: float  # the same, once a player has two cards or fewer face down
    fewest_deals: int  # how many deals are played before a move may be dropped
    dropped_at: float  # a move is dropped once it is this many standard errors behind the leader
    first_deal: int = 0  # the number of the first deal: a search that judges another search must use other deals


class Searched(NamedTuple):
    """The result of `search` for a batch of game states: the actions' values, the best ones, and standard errors."""

    choices: Array  # as from `expectimax`
    errors: Array  # [n, 26]: the standard error of a searched move's utility less the best one's; NaN for the others


def search(evaluator: Evaluator, tables: Array, learners: Array, effort: Effort) -> Searched:
    """Value each state's moves by expectimax, and refine the values of those near the best by looking further ahead."""
    found = Searched(
        expectimax(evaluator, tables, learners, max(evaluator.style.threshold, NO_FILTER)),
        np.full((len(tables), ACTIONS), np.nan),
    )
    for row in np.flatnonzero(tables["phase"] != OPENING).tolist():
        root = tables[row : row + 1]
        choice = found.choices[row]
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
    """Successive elimination, by rollouts, among the best few moves of one position. Arrays are indexed like `moves`.

    A move's *prior* is its value by expectimax. A *surprise* is the value of one rollout less that prior.
    """

    def __init__(
        self, evaluator: CachedEvaluator, root: Array, learner: Array, moves: Array, choice: Choice, effort: Effort
    ) -> None:
        self._evaluator = evaluator
        self._root = root
        self._learner = learner
        self._moves = moves
        self._effort = effort
        self._priors = choice["values"][moves]
        self._exact = np.zeros(len(moves), bool)
        self._handicaps = choice["utilities"][moves] - utilities(evaluator, self._priors)
        for index, action in enumerate(moves.tolist()):
            if ways := ways_within(evaluator, root, action, effort.work / (len(moves) + 1)):
                self._priors[index] = ending_value(evaluator, root, learner.item(), action, ways)
                self._exact[index] = True
        self._surprises = np.zeros((0, len(moves), 2))  # [deal, move, 2]; NaN once a move is dropped
        self._running = np.ones(len(moves), bool)
        self._leader = 0

    def run(self) -> None:
        """Roll out the candidate moves in growing batches, and drop each move that is clearly worse than the best.

        All candidates are rolled out on the same determinizations, which are random deals of the hidden cards, and
        their number about doubles with each batch. The loop stops when one move is left, when all the moves left have
        been searched to the round's end, or when the budget of computation is spent.
        """
        evaluator = self._evaluator
        effort = self._effort
        rollout_work = _TURN * (effort.turns + 1) * evaluator.cost
        while self._running.sum() > 1 and len(rolled := np.flatnonzero(self._running & ~self._exact)):
            done = len(self._surprises)
            before = evaluator.work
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
        copies = np.zeros(len(keys), np.int64)
        first = np.tile(self._moves[rolled], len(deals))
        roots = take(self._root, copies)
        learners = self._learner[copies]
        values = rollouts(self._evaluator, roots, learners, first, keys, self._effort.turns)
        surprises = np.tile(np.where(self._exact, 0, np.nan)[:, None], (len(deals), 1, 2))
        surprises[:, rolled] = values.reshape(len(deals), -1, 2) - self._priors[rolled]
        self._surprises = np.concatenate([self._surprises, surprises])

    def _against_leader(self) -> tuple[Array, Array]:
        """Compare each move with the best move so far, on the same determinizations (deals of the hidden cards).

        Returns the paired differences, and how many pairs each move has. A difference is the move's rollout value less
        its expectimax value, minus the same quantity for the best move. The differences are
        `[determinizations, moves, 2]`, for the chance of winning and the score margin, and are 0 where a move was not
        rolled out.
        """
        gaps = self._surprises - self._surprises[:, [self._leader]]
        return np.nan_to_num(gaps), (~np.isnan(gaps[..., 0])).sum(axis=0)

    def values(self) -> Array:
        """Return each move's estimated chance of winning and margin, `[moves, 2]`.

        It is the move's expectimax value, plus the rollouts' mean correction to that value, shrunk towards zero.
        """
        gaps, deals = self._against_leader()
        leaders = self._surprises[:, self._leader].sum(axis=0) / (len(self._surprises) + PRIOR_DEALS)
        return np.asarray(self._priors + leaders + gaps.sum(axis=0) / (deals[:, None] + PRIOR_DEALS))

    def _utilities(self) -> Array:
        return np.asarray(utilities(self._evaluator, self.values()) + self._handicaps)

    def errors(self) -> Array:
        """Return the standard error of the difference in utility between each move and the best move so far."""
        gaps, deals = self._against_leader()
        gaps = utilities(self._evaluator, gaps)
        deals = np.maximum(deals, 2)
        squares = (gaps**2).sum(axis=0) - gaps.sum(axis=0) ** 2 / deals
        return np.asarray(np.sqrt(squares.clip(0) / (deals * (deals - 1))))


def _revise(evaluator: Evaluator, root: Array, choice: Choice, moves: Array, values: Array) -> None:
    """Write the deeper search's `values` of `moves` into the expectimax result `choice`, and choose the best move.

    The best move is chosen among `moves`. The values of the actions that were not searched deeper are shifted by the
    mean change in those of `moves`, since all the expectimax values probably share that bias.
    """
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
    """Return how many combinations of the face-down cards' values a search can afford to average over at each leaf.

    The search runs from `action` in the state `root` to the round's end. `work` is its budget of computation, in the
    units of `Evaluator.cost`.

    Returns 0 if the budget allows too few combinations for a useful estimate. It also returns 0 if no player has turned
    up all their cards after the action, since the round's end is then not in sight.
    """
    turns, cards, branches = _measure(root, action)
    if turns == NOBODY:
        return 0
    holdings = branches if action >= DRAW else 0
    leaves = branches * (FOLLOWED if holdings else 1)
    for turn in range(turns):
        leaves *= VALUES if turn or action >= DRAW else 1
        holdings += leaves * _HOLDINGS
        leaves = leaves * _HOLDINGS * FOLLOWED
    # With two players, few totals are possible, so the cache nearly always has their values.
    way = 2 * QUERY_COST + (evaluator.cost * (turns + 1) if root[0]["rules"]["num_players"] > 2 else 0)
    ways = min(int((work - holdings * SLOTS * evaluator.cost) / (leaves * way)), MOST_WAYS)
    return 0 if ways < min(FEWEST_SAMPLES, VALUES**cards) else ways


def ending_value(evaluator: Evaluator, root: Array, learner: int, action: int, ways: int) -> Array:
    """Return the mover's chance of winning and score margin after an action, by expectimax to the round's end.

    At each leaf the face-down cards are turned up. `ways` is the most combinations of their values to average over
    there. It comes from `ways_within`, and must not be 0.
    """
    mover = root["to_move"].item()
    value: Array = _Ending(evaluator, learner, ways).chance_nodes(root, np.array([action]), 1 << mover)[0, mover]
    return value


class _Ending:
    """Expectimax through a round's last turns, in which each mover maximises their own utility.

    The evaluator values only the start of the next round, and picks the few actions to try with a held card.
    `chance_nodes` and `decision_nodes` each handle all `n` states of one level of the tree at once. They return
    `[n, players, 2]`, the chance of winning and the score margin, filled for the seats in the bit mask `seats`.
    """

    def __init__(self, evaluator: Evaluator, learner: int, ways: int) -> None:
        self._evaluator = evaluator
        self._learner = learner
        self._ways = ways

    def chance_nodes(self, tables: Array, actions: Array, seats: int) -> Array:
        """Return the values after each game state's action, in expectation over the card that it draws or turns up.

        The result is `[states, players, 2]`: the chance of winning the match, and the round's score margin in points.
        It is filled for the seats in the bit mask `seats`.
        """
        most = VALUES * len(tables)
        children = np.empty(most, TABLE)
        parents = np.empty(most, np.int64)
        odds = np.empty(most)
        count = _list_outcomes(tables, actions, children, parents, odds)
        weighted = odds[:count, None, None] * self.decision_nodes(children[:count], seats)
        return np.add.reduceat(weighted, np.searchsorted(parents[:count], np.arange(len(tables))))

    def decision_nodes(self, tables: Array, seats: int) -> Array:
        """Return each game state's values when its player to move plays their best action.

        If the round's last move has been made, they are the expected values once all face-down cards are turned up. The
        result is `[states, players, 2]`: the chance of winning the match, and the round's score margin in points. It is
        filled for the seats in the bit mask `seats`.
        """
        count = len(tables)
        first = tables[0]
        learners = np.full(len(tables), self._learner)
        if first["phase"] == REVEAL:
            position_keys(tables, keys := np.empty(count, np.int64))
            whose = wanted(seats, learners)
            players = int(first["rules"]["num_players"])
            return reveal_values(self._evaluator, tables, whose, players, np.full(count, self._ways), keys)
        followed = np.tile([DRAW, TAKE], (count, 1)) if first["phase"] == CHOOSING else self._best_few(tables, learners)
        rows, ranks = np.nonzero(followed != NOBODY)
        mover = int(first["to_move"])
        found = np.full(followed.shape, -np.inf)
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
    """Return three sizes of the search from this action to the round's end.

    They are the number of turns left after this one, or NOBODY if the round has no finisher; the most cards that may
    still be face down at the end; and the number of the action's own outcomes.
    """
    table = root[0]
    after = scratch(TABLE)
    afterstate(table, action, UNKNOWN, after)
    turns = 0
    cards = 0
    player = next_player(table, table.to_move)
    while after.phase != REVEAL and after.finisher != NOBODY and player != after.finisher:
        turns += 1
        player = next_player(table, player)
    for player in range(table.rules.num_players):
        cards += count_bits(table.face_down[player])
    branches = VALUES if action == DRAW or (turns and turns_card_up(table, action)) else 1
    return NOBODY if after.phase != REVEAL and after.finisher == NOBODY else turns, cards, branches


@kernel
def _list_outcomes(tables: Array, actions: Array, children: Array, parents: Array, odds: Array) -> int:
    """Expand one chance node for each game state in `tables` and its action, and return the number of children.

    Each card that the action may draw or turn up gives one child. Its state goes into `children`, its row of `tables`
    into `parents`, and its probability into `odds`. A card that the round's very last move turns up stays UNKNOWN, and
    is averaged over later, together with the other face-down cards.
    """
    count = 0
    cards = scratch(ODDS)
    for row in range(len(tables)):
        table = tables[row]
        action = actions[row]
        afterstate(table, action, UNKNOWN, children[count])
        if action != DRAW and (children[count].phase == REVEAL or not turns_card_up(table, action)):
            parents[count] = row
            odds[count] = 1.0
            count += 1
            continue
        if action == DRAW:
            draw_odds(table, cards.of)
        else:
            flip_odds(table, cards.of)
        for index in range(VALUES):
            if cards.of[index]:
                afterstate(table, action, LOWEST + index, children[count])
                parents[count] = row
                odds[count] = cards.of[index]
                count += 1
    return count


@kernel
def position_keys(tables: Array, keys: Array) -> None:
    """Write into `keys` a seed for sampling each state's hidden cards, hashed from its turn number and card counts.

    The afterstates of one held card get the same seed, so they are compared on the same samples.
    """
    for row in range(len(tables)):
        keys[row] = tables[row].turns
        for index in range(VALUES):
            keys[row] = derive(keys[row], tables[row].unseen[index] + tables[row].pile[index])
