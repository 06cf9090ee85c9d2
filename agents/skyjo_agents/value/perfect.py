"""The agent `perfect` and its evaluator, which look up the exact values of a solved game."""

import math

import numpy as np

from skyjo_agents.value.agent import Network, ValueAgent
from skyjo_agents.value.architecture import OUTPUTS, THOROUGH
from skyjo_agents.value.evaluators.queue import MARGIN, MARGIN_SCALE, QUERY_COST, WIN, Style
from skyjo_agents.value.search.move_ordering import distinct_actions
from skyjo_agents.value.solver import BY_CARD, Solution, mean, obstacle, solution_of, unpacked, value_of
from skyjo_env import Rules, View, Views
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.rules import clear_matches, legal_actions, turn_up, turns_card_up
from skyjo_env.engine.state import ACTIONS, DRAW, NOBODY, OPENING, SLOTS, TABLE, UNKNOWN, Array, Table
from skyjo_env.jit import assign, kernel, lowest_bit, scratch

_ILLEGAL = -1  # below every value
_WIN_WEIGHT = 1e6  # so large that the margin only breaks ties between equal chances
_SURE = 1e-15  # keeps a logit finite


class ExactEvaluator:
    """A value function for the search, which looks up the exact values of a solved game in place of a network's.

    Creating one solves the game with the given rules, unless that solution is already cached.
    """

    style = Style(_WIN_WEIGHT, THOROUGH, responds=False, counts_cards=True, exact=True)
    cost = QUERY_COST

    def __init__(self, rules: Rules) -> None:
        self.solution = solution_of(rules)

    def evaluate(self, queries: Array) -> Array:
        _check_starts(queries["table"])
        outputs = np.empty((len(queries), OUTPUTS), np.float32)
        _evaluate(self.solution, queries, outputs)
        return outputs


class _Solver(Network):
    """Takes the place of a `Network` in `PerfectAgent`: it gives a solved game's exact values, and has no weights."""

    def __init__(self) -> None:
        self.digest = ""

    def evaluator(self, rules: Rules) -> ExactEvaluator:
        return ExactEvaluator(rules)


class PerfectAgent(ValueAgent):
    """The agent `perfect`, which plays a solved game optimally.

    It plays the move with the best chance of winning. It breaks ties by the margin, and then by the lowest action
    number. These moves must never change, since results against them are published.
    """

    def __init__(self) -> None:
        super().__init__(_Solver(), "perfect")

    def act_batch(self, views: Views) -> Array:
        return np.asarray(self._packed(views.rules, views.tables).argmax(axis=1))

    def values(self, rules: Rules, tables: Array) -> Array:
        packed = self._packed(rules, tables)
        values = np.stack(unpacked.py_func(packed), axis=-1)  # type: ignore[attr-defined]
        return np.where(packed[..., None] == _ILLEGAL, np.nan, values)

    def _packed(self, rules: Rules, tables: Array) -> Array:
        """Return each action's exact value, `[n, 26]`, with `_ILLEGAL` for an illegal action.

        A value is one integer, with the chance of winning in its high bits and the score margin in its low bits.
        """
        evaluator = self.evaluator(rules)
        packed = np.full((len(tables), ACTIONS), _ILLEGAL, np.int64)
        assert isinstance(evaluator, ExactEvaluator)
        _check_starts(tables)
        _value_actions(evaluator.solution, tables, packed)
        return packed


def is_solved(game: Rules | View) -> bool:
    """Return whether the exact solver covers these rules, or the match that this view belongs to."""
    return not obstacle(game) if isinstance(game, Rules) else is_solved(game.rules) and _start_level(game.tables)


def _start_level(tables: Array) -> bool:
    """Return whether all these matches began as dealt ones do: with equal totals, and no starter chosen in advance.

    A position that was typed in may give a seat a head start, which the solution does not cover.
    """
    totals = tables["totals"][:, :2] - tables["scores"][:, :2]
    return not ((totals[:, 0] != totals[:, 1]) | (tables["phase"] == OPENING) & (tables["starter"] != NOBODY)).any()


def _check_starts(tables: Array) -> None:
    if not _start_level(tables):
        raise ValueError("'perfect' knows only matches that begin with equal totals, and with no starter chosen")


@kernel
def _value_actions(solution: Solution, tables: Array, values: Array) -> None:
    """Write the exact value of each legal action in the game states `tables` into `values`, which is `[n, 26]`.

    A value is one integer, which packs the chance of winning and the score margin.
    """
    holding = scratch(TABLE)
    each = scratch(BY_CARD)
    for row in range(len(tables)):
        table = tables[row]
        actions = legal_actions(tables[row])
        for action in range(ACTIONS):
            if not actions >> action & 1:
                continue
            cards = len(solution.cards) if action == DRAW else 1
            for index in range(cards if action >= DRAW else 0):
                afterstate(table, action, solution.cards[index], holding)
                each.of[index] = _best_value(solution, holding)
            if action < DRAW:
                values[row, action] = _move_value(solution, table, action)
            else:
                values[row, action] = mean(each.of, solution.copies[:cards])


@kernel
def _best_value(solution: Solution, holding: Table) -> int:
    """Return the exact value of the best move of a player who holds a card, in the solver's integer encoding."""
    best = _ILLEGAL
    actions = distinct_actions(holding)
    while actions:
        best = max(best, _move_value(solution, holding, lowest_bit(actions)))
        actions &= actions - 1
    return best


@kernel
def _move_value(solution: Solution, table: Table, action: int) -> int:
    """Return the mover's exact value after a placement or a flip, in expectation over the card that it turns up.

    The value is one integer, which packs the chance of winning and the score margin.
    """
    after = scratch(TABLE)
    each = scratch(BY_CARD)
    cards = len(solution.cards) if turns_card_up(table, action) else 1
    for index in range(cards):
        afterstate(table, action, solution.cards[index], after)
        each.of[index] = value_of(solution, after, table.to_move, table.phase == OPENING)
    return int(mean(each.of, solution.copies[:cards]))


@kernel
def _evaluate(solution: Solution, queries: Array, outputs: Array) -> None:
    """Write the exact value of each afterstate in `queries` into `outputs`, as a logit of winning and a scaled margin.

    An afterstate may have one UNKNOWN card: the top discard, or the card that was just turned up. The value is then the
    expectation over that card.
    """
    known = scratch(TABLE)
    each = scratch(BY_CARD)
    for row in range(len(queries)):
        table = queries[row].table
        player = NOBODY
        slot = NOBODY
        for place in range(2 * SLOTS):
            if table.grid[place // SLOTS, place % SLOTS] == UNKNOWN:
                player, slot = place // SLOTS, place % SLOTS
        opening = table.phase == OPENING or (player != NOBODY and table.turns == 0)
        cards = len(solution.cards) if player != NOBODY or table.discard == UNKNOWN else 1
        for index in range(cards):
            assign(known, table)
            if player != NOBODY:
                turn_up(known, player, slot, solution.cards[index])
                clear_matches(known, player)
            elif table.discard == UNKNOWN:
                known.discard = solution.cards[index]
            each.of[index] = value_of(solution, known, queries[row].seat, opening)
        win, margin = unpacked(mean(each.of, solution.copies[:cards]))
        outputs[row, WIN] = math.log((win + _SURE) / (1 - win + _SURE))
        outputs[row, MARGIN] = margin / MARGIN_SCALE
