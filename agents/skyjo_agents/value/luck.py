"""Luck: at each first discard, draw, flip and final reveal, the value of what came less its true expectation.

Each term has a mean of zero whatever the network, so taking luck away changes no expectation, only the noise.
Evaluation, training and search all rest on this.
"""

from typing import NamedTuple

import numpy as np

from skyjo_agents.value.inference import (
    MARGIN,
    OUTLOOK,
    SHEET,
    WIN,
    Outlook,
    Sheet,
    accumulate,
    add_expected,
    ask,
    begin,
    expect,
    start_expecting,
)
from skyjo_agents.value.moves import ODDS, PLAN, Plan, plan_turn
from skyjo_agents.value.network import Network, Weights
from skyjo_agents.value.reveal import appraise_reveal, appraise_scored
from skyjo_env.driver import FINISHED, Driver
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.jit import assign, kernel, scratch
from skyjo_env.engine.knowledge import flip_odds, imagine
from skyjo_env.engine.rules import ALL_SLOTS, begin_round, legal_actions, start_discards, turns_card_up
from skyjo_env.engine.state import (
    COPIES,
    DECK_SIZE,
    DRAW,
    GAME,
    LOWEST,
    OPENING,
    REVEAL,
    SLOTS,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
    GameState,
    Table,
)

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
    if driver.decks:
        raise ValueError("the cards of a stacked deck do not come by their odds, so they have no luck to measure")
    totals = np.zeros(driver.size, OUTLOOK)
    _replay(network.weights(driver.rules), matches.games, matches.log, matches.moves, totals)
    by_seat = totals["of"][:, : driver.rules.num_players].astype(float)
    return Luck(by_seat[..., MARGIN], by_seat[..., WIN])


@kernel
def _replay(weights: Weights, games: Array, log: Array, moves: Array, totals: Array) -> None:
    game, sheet, plan = scratch(GAME), scratch(SHEET), scratch(PLAN)
    begin(sheet)
    for row in range(len(games)):
        assign(game, games[row])
        play.begin_match(game, game.secret.key)
        for move in range(moves[row]):
            add_deal_luck(weights, sheet, game.table, totals[row])
            action = log[row, move]
            if not legal_actions(game.table) >> action & 1:  # a forfeit
                break
            if action == DRAW:
                plan_turn(weights, sheet, game.table, True, plan)
            move_with_luck(weights, sheet, game, action, plan, totals[row])
            if game.table.phase == REVEAL:
                end_round_with_luck(weights, sheet, game, _REVEAL_SAMPLES, totals[row])


@kernel
def add_deal_luck(weights: Weights, sheet: Sheet, table: Table, luck: Outlook) -> None:
    """If nobody has moved since the deal, add the luck of the first discard to `luck`."""
    if table.phase != OPENING or table.face_down[0] != ALL_SLOTS:
        return
    dealt = scratch(TABLE)
    assign(dealt, table)
    start_expecting(sheet)
    for index in range(VALUES):
        begin_round(dealt)
        start_discards(dealt, LOWEST + index)
        expect(weights, sheet, dealt, (LOWEST + index == table.discard) - COPIES[index] / DECK_SIZE)
    add_expected(weights, sheet, table.rules.num_players, luck)


@kernel
def move_with_luck(weights: Weights, sheet: Sheet, game: GameState, action: int, plan: Plan, luck: Outlook) -> None:
    """Make a legal move, and add its luck to `luck`. A draw needs the table's `plan`."""
    table, holding, after = scratch(TABLE), scratch(TABLE), scratch(TABLE)
    assign(table, game.table)
    play.move(game, action)
    mover, players = table.to_move, table.rules.num_players
    start_expecting(sheet)
    if action == DRAW:
        for index in range(VALUES):
            surprise = (LOWEST + index == game.table.held) - plan.odds[index]
            if not plan.odds[index]:
                continue
            # The plan has the mover's values, and of two players the other's mirror them.
            sheet.cells[mover, WIN] += surprise * plan.win[index]
            sheet.cells[mover, MARGIN] += surprise * plan.margin[index]
            if players > 2:
                imagine(table, action, LOWEST + index, holding)
                imagine(holding, plan.action[index], UNKNOWN, after)
                for seat in range(players):
                    if seat != mover:
                        ask(weights, sheet, after, seat, seat, surprise)
        if players == 2 and mover:
            sheet.cells[0, WIN], sheet.cells[0, MARGIN] = -sheet.cells[1, WIN], -sheet.cells[1, MARGIN]
    elif turns_card_up(table, action):
        odds, came = scratch(ODDS), game.secret.cards[mover, action % SLOTS]
        flip_odds(table, odds.of)
        for index in range(VALUES):
            if odds.of[index]:
                imagine(table, action, LOWEST + index, after)
                expect(weights, sheet, after, (LOWEST + index == came) - odds.of[index])
    add_expected(weights, sheet, players, luck)


@kernel
def end_round_with_luck(weights: Weights, sheet: Sheet, game: GameState, samples: int, luck: Outlook) -> None:
    """Turn everything up, and add the luck of that to `luck`."""
    outlook = scratch(OUTLOOK)
    key = derive(derive(game.secret.key, _SAMPLES_KEY), game.table.round)
    appraise_reveal(weights, sheet, game.table, samples, key, outlook)
    accumulate(luck, outlook, -1.0)
    play.end_round(game)
    appraise_scored(weights, sheet, game.scored, outlook)
    accumulate(luck, outlook, 1.0)
