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
from skyjo_env import Rules
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.knowledge import afterstate, flip_odds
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
from skyjo_env.jit import assign, kernel, scratch
from skyjo_env.match_log import MatchLog

_REVEAL_SAMPLES = 225  # every way that two cards can fall
_SAMPLES_KEY = -3  # samples must be independent of the real cards, whose keys count up from 0


class Luck(NamedTuple):
    """Each is `[games, players]`."""

    margin: Array  # in points, summed over the match's rounds
    win: Array  # in shares of the win


def luck(network: Network, log: MatchLog, rules: Rules) -> Luck:
    """Each seat's luck in these matches, whose cards came by their odds."""
    totals = np.zeros(len(log), OUTLOOK)
    _replay(network.weights(rules), log.starts, log.actions, log.lengths, totals)
    by_seat = totals["of"][:, : rules.num_players].astype(float)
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
                afterstate(table, action, LOWEST + index, holding)
                afterstate(holding, plan.action[index], UNKNOWN, after)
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
                afterstate(table, action, LOWEST + index, after)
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
