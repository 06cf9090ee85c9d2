"""Exact endings: expectimax through a round's last turns, and then the rules' own score.

Each mover takes what is best for their own seat. The evaluator values only the next round's start, and prunes: of a
held card's actions, its best few are followed.
"""

import numpy as np

from skyjo_agents.value.evaluators.cache import QUERY_COST
from skyjo_agents.value.evaluators.queue import Evaluator, utilities
from skyjo_agents.value.search.expectimax import ODDS, expectimax
from skyjo_agents.value.search.records import take
from skyjo_agents.value.search.reveal import reveal_values
from skyjo_agents.value.search.states import wanted
from skyjo_env.engine.bits import count_bits
from skyjo_env.engine.chance import derive
from skyjo_env.engine.knowledge import afterstate, draw_odds, flip_odds
from skyjo_env.engine.rules import next_player, turns_card_up
from skyjo_env.engine.state import (
    ACTIONS,
    CHOOSING,
    DRAW,
    LOWEST,
    NOBODY,
    REVEAL,
    SLOTS,
    TABLE,
    TAKE,
    UNKNOWN,
    VALUES,
    Array,
)
from skyjo_env.jit import kernel, scratch

FOLLOWED, PRUNED_AT = 2, 0.02  # of a held card's actions: how many, and how far behind the best in utility
FEWEST_SAMPLES, MOST_WAYS = 32, VALUES**3  # for the cards that are face down at the end
_HOLDINGS = VALUES + 1  # in a turn: each card that a draw may bring, and the discard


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
    """Both kinds of node give `[n, players, 2]`, of which the `seats` are filled. A call is a whole ply."""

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
    """For sampling. The afterstates of one held card share theirs, and so are compared on the same cards."""
    for row in range(len(tables)):
        keys[row] = tables[row].turns
        for index in range(VALUES):
            keys[row] = derive(keys[row], tables[row].unseen[index] + tables[row].pile[index])
