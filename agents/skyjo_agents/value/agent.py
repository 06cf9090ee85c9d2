"""The agent that plays by a value network."""

from typing import NamedTuple, Self

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.value.architecture import ALL_IN_DOUBT
from skyjo_agents.value.candidates import first_alike
from skyjo_agents.value.inference import (
    MARGIN,
    OUTLOOK,
    SHEET,
    WIN,
    Outlook,
    Sheet,
    accumulate,
    appraise,
    begin,
    take_seat,
)
from skyjo_agents.value.moves import PLAN, choose, value_actions, worth_of
from skyjo_agents.value.network import Network, Weights
from skyjo_agents.value.reveal import appraise_reveal
from skyjo_env import Rules, View, Views
from skyjo_env.engine.knowledge import afterstate, show_drawn
from skyjo_env.engine.rules import legal_actions, win_share
from skyjo_env.engine.state import (
    ACTIONS,
    DRAW,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    OVER,
    REVEAL,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)
from skyjo_env.jit import assign, kernel, scratch

_WORTH = 2  # beside WIN and MARGIN


class MoveValue(NamedTuple):
    action: int
    win_probability: float
    margin: float  # expected in this round, in points


class ValueAgent:
    """Plays the move after which its network gives it the most, in expectation over the cards."""

    thread_safe = True

    def __init__(self, network: Network, name: str) -> None:
        self.network, self.name = network, name

    @classmethod
    def untrained(cls, seed: int = 0) -> Self:
        """With random weights."""
        return cls(Network.untrained(seed), "untrained")

    def check_rules(self, rules: Rules) -> None:
        self.network.weights(rules)

    def _weights(self, rules: Rules) -> Weights:
        try:
            return self.network.weights(rules)
        except ValueError as error:
            raise ValueError(f"agent {self.name!r} cannot play these rules: {error}") from None

    def _winning_weights(self, rules: Rules) -> Weights:
        weights = self._weights(rules)
        if not weights.win_worth:
            raise ValueError(f"agent {self.name!r} was trained for the margin alone, and knows no chances of winning")
        return weights

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        actions = np.empty(len(views), np.int64)
        _choose_all(self._weights(views.rules), views.tables, actions)
        return actions

    def move_values(self, view: View) -> list[MoveValue]:
        """The observer's legal actions, each after a close look: the one that the network plays, then the next best.

        The margin counts a little too, so a chance may lie above the one before it: it is then given as equal.
        """
        if not view.legal_actions:
            return []
        weights, values, played = self._winning_weights(view.rules), np.empty((ACTIONS, 3)), np.empty(1, np.int64)
        _choose_all(weights, view.tables, played)
        _value_all(weights._replace(doubt=ALL_IN_DOUBT), view.tables, values)
        ranked = sorted(view.legal_actions, key=lambda action: (action != played[0], -values[action, _WORTH]))
        chances = np.minimum.accumulate((values[ranked, WIN] / self._unscaled_chances(view).sum()).clip(0, 1))
        return list(map(MoveValue, ranked, chances.tolist(), values[ranked, MARGIN].tolist()))

    def win_chances(self, view: View) -> Array:
        """Each seat's chance of winning the match, by what the observer knows."""
        chances = self._unscaled_chances(view)
        chances /= chances.sum()
        return chances

    def _unscaled_chances(self, view: View) -> Array:
        """The network judges each seat alone, so above two players these sum only roughly to one."""
        outlook = np.zeros(1, OUTLOOK)
        _appraise_view(self._winning_weights(view.rules), view.tables, view.player, outlook)
        chances: Array = outlook["of"][0, : view.rules.num_players, WIN].astype(float).clip(0)
        return chances


def from_checkpoint(checkpoint: Checkpoint) -> ValueAgent:
    return ValueAgent(Network([checkpoint]), checkpoint.name)


@kernel
def _choose_all(weights: Weights, tables: Array, actions: Array) -> None:
    sheet, plan = scratch(SHEET), scratch(PLAN)
    begin(sheet)
    for row in range(len(tables)):
        take_seat(weights, sheet, tables[row].to_move)
        actions[row] = choose(weights, sheet, tables[row], False, plan)


@kernel
def _value_all(weights: Weights, tables: Array, values: Array) -> None:
    table, sheet = tables[0], scratch(SHEET)
    begin(sheet)
    take_seat(weights, sheet, table.to_move)
    value_actions(weights, sheet, table, False, scratch(PLAN))
    for action in range(ACTIONS):
        if legal_actions(table) >> action & 1:
            cell = first_alike(table, action) if action < DRAW else action
            values[action, WIN], values[action, MARGIN] = sheet.cells[cell, WIN], sheet.cells[cell, MARGIN]
            values[action, _WORTH] = worth_of(weights, sheet, cell)


@kernel
def _appraise_view(weights: Weights, tables: Array, observer: int, outlooks: Array) -> None:
    """The network knows only tables between turns, so a turn in progress is first played to its end."""
    table, total, sheet = tables[0], outlooks[0], scratch(SHEET)
    begin(sheet)
    take_seat(weights, sheet, observer)
    if table.phase == OVER:
        for seat in range(table.rules.num_players):
            total.of[seat, WIN] = win_share(table, seat)
    elif table.phase == REVEAL:
        appraise_reveal(weights, sheet, table, VALUES**3, 0, total)
    elif table.held == UNKNOWN:
        holding, pool, cards = scratch(TABLE), table.pile if table.reshuffled else table.unseen, 0
        for index in range(VALUES):
            cards += pool[index]
        for index in range(VALUES):
            if pool[index]:
                assign(holding, table)
                show_drawn(holding, LOWEST + index)
                _add_after_turn(weights, sheet, holding, pool[index] / cards, total)
    elif table.phase in (HOLDING_DRAWN, HOLDING_TAKEN):
        _add_after_turn(weights, sheet, table, 1.0, total)
    else:
        appraise(weights, sheet, table, total)


@kernel
def _add_after_turn(weights: Weights, sheet: Sheet, holding: Table, chance: float, total: Outlook) -> None:
    after, outlook = scratch(TABLE), scratch(OUTLOOK)
    afterstate(holding, choose(weights, sheet, holding, False, scratch(PLAN)), UNKNOWN, after)
    appraise(weights, sheet, after, outlook)
    accumulate(total, outlook, chance)
