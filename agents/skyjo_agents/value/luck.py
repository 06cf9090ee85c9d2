"""Luck: at each draw, flip and final reveal, the value of what came less its expectation under the true odds.

Each term has a mean of zero whatever the network, so taking luck away changes no expectation, only the noise.
Evaluation, training and search all rest on this.
"""

from typing import NamedTuple

import numpy as np

from skyjo_agents.value.inference import (
    MARGIN,
    MEMORY,
    OUTLOOK,
    WIN,
    Memory,
    Outlook,
    accumulate,
    appraise,
    clear,
    forget,
    set_duel,
)
from skyjo_agents.value.moves import ODDS, PLAN, Plan, plan_draw
from skyjo_agents.value.network import Network, Weights
from skyjo_agents.value.reveal import appraise_reveal, appraise_scored
from skyjo_env.driver import FINISHED, Driver
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.jit import assign, kernel, scratch
from skyjo_env.engine.knowledge import flip_odds, imagine
from skyjo_env.engine.rules import legal_actions, turns_card_up
from skyjo_env.engine.state import DRAW, GAME, LOWEST, NOBODY, REVEAL, SLOTS, TABLE, UNKNOWN, VALUES, Array, GameState

_REVEAL_SAMPLES = 225  # every way that two cards can fall
_SAMPLES_KEY = -3  # samples must be independent of the real cards, whose keys count up from 0


class Luck(NamedTuple):
    """Each is `[games, players]`."""

    margin: Array  # in points, summed over the match's rounds
    win: Array  # in shares of the win


def luck(network: Network, driver: Driver) -> Luck:
    """Each seat's luck in the finished matches of a driver that records."""
    matches = driver.matches
    if not matches.log.shape[1] or (matches.waiting != FINISHED).any():
        raise ValueError("luck is measured in finished matches, by a driver that records them")
    totals = np.zeros(driver.size, OUTLOOK)
    _replay(network.weights(driver.rules), matches.games, matches.log, matches.moves, totals)
    by_seat = totals["of"][:, : driver.rules.num_players].astype(float)
    return Luck(by_seat[..., MARGIN], by_seat[..., WIN])


@kernel
def _replay(weights: Weights, games: Array, log: Array, moves: Array, totals: Array) -> None:
    game, memory, plan = scratch(GAME), scratch(MEMORY), scratch(PLAN)
    for row in range(len(games)):
        assign(game, games[row])
        play.begin_match(game, game.secret.key)
        for move in range(moves[row]):
            action = np.int64(log[row, move])
            if not legal_actions(game.table) >> action & 1:  # a forfeit
                break
            forget(memory, np.int64(NOBODY))
            if action == DRAW:
                plan_draw(weights, memory, game.table, np.True_, plan)
            move_with_luck(weights, memory, game, action, plan, totals[row])
            if game.table.phase == REVEAL:
                end_round_with_luck(weights, memory, game, np.int64(_REVEAL_SAMPLES), totals[row])


@kernel
def move_with_luck(weights: Weights, memory: Memory, game: GameState, action: int, plan: Plan, luck: Outlook) -> None:
    """Make a legal move, and add its luck to `luck`. A draw needs the table's `plan`."""
    table, after, outlook = scratch(TABLE), scratch(TABLE), scratch(OUTLOOK)
    assign(table, game.table)
    play.move(game, action)
    if action == DRAW:
        holding = scratch(TABLE)
        for index in range(VALUES):
            if plan.odds[index]:
                if table.rules.num_players == 2:
                    clear(outlook)
                    set_duel(outlook, np.int64(table.to_move), plan.win[index], plan.margin[index])
                else:
                    imagine(table, action, LOWEST + index, holding)
                    imagine(holding, plan.action[index], np.int64(UNKNOWN), after)
                    appraise(weights, memory, after, outlook)
                accumulate(luck, outlook, (LOWEST + index == game.table.held) - plan.odds[index])
    elif turns_card_up(table, action):
        odds, came = scratch(ODDS), game.secret.cards[table.to_move, action % SLOTS]
        flip_odds(table, odds.of)
        for index in range(VALUES):
            if odds.of[index]:
                imagine(table, action, LOWEST + index, after)
                appraise(weights, memory, after, outlook)
                accumulate(luck, outlook, (LOWEST + index == came) - odds.of[index])


@kernel
def end_round_with_luck(weights: Weights, memory: Memory, game: GameState, samples: int, luck: Outlook) -> None:
    """Turn everything up, and add the luck of that to `luck`."""
    outlook = scratch(OUTLOOK)
    key = derive(derive(game.secret.key, _SAMPLES_KEY), game.table.round)
    appraise_reveal(weights, memory, game.table, samples, key, outlook)
    accumulate(luck, outlook, -1.0)
    play.end_round(game)
    appraise_scored(weights, memory, game.scored, outlook)
    accumulate(luck, outlook, 1.0)
