"""The agent that plays by a value network."""

from typing import NamedTuple, Self

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.value.inference import MEMORY, OUTLOOK, WIN, Memory, Outlook, accumulate, appraise, forget, worth
from skyjo_agents.value.moves import PLAN, choose, first_alike, value_of
from skyjo_agents.value.network import Network, Weights
from skyjo_agents.value.reveal import appraise_reveal
from skyjo_env import Rules, View, Views
from skyjo_env.engine.jit import assign, kernel, scratch
from skyjo_env.engine.knowledge import imagine, show_drawn
from skyjo_env.engine.rules import legal_actions, win_share
from skyjo_env.engine.state import (
    ACTIONS,
    DRAW,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    NOBODY,
    OVER,
    REVEAL,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
    Table,
)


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

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        actions = np.empty(len(views), np.int64)
        _choose_all(self._weights(views.rules), views.tables, actions)
        return actions

    def move_values(self, view: View) -> list[MoveValue]:
        """The observer's legal actions, best first."""
        if not view.legal_actions:
            return []
        values = np.empty((ACTIONS, 3))
        _value_all(self._weights(view.rules), view.tables, values)
        ranked = sorted(view.legal_actions, key=lambda action: -values[action, 2])
        return [MoveValue(action, *values[action, :2].tolist()) for action in ranked]

    def win_chances(self, view: View) -> Array:
        """Each seat's chance of winning the match, by what the observer knows."""
        outlook = np.zeros(1, OUTLOOK)
        _appraise_view(self._weights(view.rules), view.tables, outlook)
        chances: Array = outlook["of"][0, : view.rules.num_players, WIN].astype(float)
        return chances / chances.sum()


def from_checkpoint(checkpoint: Checkpoint) -> ValueAgent:
    return ValueAgent(Network([checkpoint]), checkpoint.name)


@kernel
def _choose_all(weights: Weights, tables: Array, actions: Array) -> None:
    memory, plan = scratch(MEMORY), scratch(PLAN)
    for row in range(len(tables)):
        forget(memory, np.int64(NOBODY))
        actions[row] = choose(weights, memory, tables[row], np.False_, plan)


@kernel
def _value_all(weights: Weights, tables: Array, values: Array) -> None:
    table, memory = tables[0], scratch(MEMORY)
    forget(memory, np.int64(NOBODY))
    for action in range(ACTIONS):
        if legal_actions(table) >> action & 1:
            alike = first_alike(table, action) if action < DRAW else action
            win, margin = (
                (values[alike, 0], values[alike, 1]) if alike < action else value_of(weights, memory, table, action)
            )
            values[action, 0], values[action, 1], values[action, 2] = win, margin, worth(weights, win, margin)


@kernel
def _appraise_view(weights: Weights, tables: Array, outlooks: Array) -> None:
    """The network knows only tables between turns, so a turn in progress is first played to its end."""
    table, total, memory = tables[0], outlooks[0], scratch(MEMORY)
    forget(memory, np.int64(NOBODY))
    if table.phase == OVER:
        for seat in range(table.rules.num_players):
            total.of[seat, WIN] = win_share(table, seat)
    elif table.phase == REVEAL:
        appraise_reveal(weights, memory, table, np.int64(VALUES**3), np.int64(0), total)
    elif table.held == UNKNOWN:
        holding, pool, cards = scratch(TABLE), table.pile if table.reshuffled else table.unseen, 0
        for index in range(VALUES):
            cards += pool[index]
        for index in range(VALUES):
            if pool[index]:
                assign(holding, table)
                show_drawn(holding, LOWEST + index)
                _add_after_turn(weights, memory, holding, pool[index] / cards, total)
    elif table.phase in (HOLDING_DRAWN, HOLDING_TAKEN):
        _add_after_turn(weights, memory, table, 1.0, total)
    else:
        appraise(weights, memory, table, total)


@kernel
def _add_after_turn(weights: Weights, memory: Memory, holding: Table, chance: float, total: Outlook) -> None:
    after, outlook = scratch(TABLE), scratch(OUTLOOK)
    imagine(holding, choose(weights, memory, holding, np.False_, scratch(PLAN)), np.int64(UNKNOWN), after)
    appraise(weights, memory, after, outlook)
    accumulate(total, outlook, chance)
