"""Each kind of luck, against its definition worked out with views."""

import numpy as np
import pytest
from value_helpers import compiled_value

from skyjo_agents import load
from skyjo_agents.value.inference import OUTLOOK, SHEET, begin
from skyjo_agents.value.luck import add_deal_luck, move_with_luck
from skyjo_agents.value.moves import PLAN, plan_turn
from skyjo_env import DRAW, FLIP, HIDDEN, Game, Rules
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.state import COPIES, DECK_SIZE, UNKNOWN
from skyjo_env.jit import kernel, scratch

CARDS = range(-2, 13)


@kernel
def measure(weights, games, action, plans, lucks):
    sheet = scratch(SHEET)
    begin(sheet)
    if action < 0:
        add_deal_luck(weights, sheet, games[0].table, lucks[0])
        return
    if action == DRAW:
        plan_turn(weights, sheet, games[0].table, True, plans[0])
    move_with_luck(weights, sheet, games[0], action, plans[0], lucks[0])


@kernel
def finish_turn(tables, action, after):
    afterstate(tables[0], action, UNKNOWN, after[0])


def measured(game, action=-1):
    """Every seat's luck, and the plan for a draw."""
    plans, lucks = np.zeros(1, PLAN), np.zeros(1, OUTLOOK)
    measure(load("champion").network.weights(game.rules), game.copy().state, action, plans, lucks)
    return lucks["of"][0, : game.rules.num_players], plans[0]


def by_definition(rules, tables_by_card, odds, came):
    weights = load("champion").network.weights(rules)
    seats = range(rules.num_players)
    values = np.array([[compiled_value(weights, tables, seat) for seat in seats] for tables in tables_by_card])
    luck = values[CARDS.index(came)] - np.tensordot(odds, values, 1)
    assert np.abs(luck).max() > 0.01
    return luck


@pytest.mark.parametrize("players", [2, 3])
def test_the_first_discard_counts_once(players):
    rules = Rules(num_players=players)
    games = [Game(rules, 0, deck=[*range(1, 13)] * players + [card]) for card in CARDS]
    expected = by_definition(rules, [game.view(0).tables for game in games], COPIES / DECK_SIZE, -2)
    np.testing.assert_allclose(measured(games[0])[0], expected, atol=1e-4)
    games[0].step(FLIP)
    assert not measured(games[0])[0].any()


@pytest.mark.parametrize(("players", "mover"), [(2, 0), (2, 1), (3, 2)])
def test_a_draw_and_a_flip(players, mover):
    game, bot = Game(Rules(num_players=players), 5), load("greedy")
    while game.player != mover or DRAW not in game.legal_actions():
        game.step(bot.act(game.view(game.player)))
    view, (luck, plan) = game.view(mover), measured(game, DRAW)
    game.step(DRAW)
    holding, played = game.view(mover), [view.tables.copy() for _ in CARDS]
    for card, action, after in zip(CARDS, plan["action"], played, strict=False):
        finish_turn(view.after(DRAW, card).tables, action, after)
    np.testing.assert_allclose(luck, by_definition(game.rules, played, view.draw_odds, holding.held), atol=1e-4)

    slot = holding.grids[mover].index(HIDDEN)
    turned = [holding.after(FLIP + slot, card).tables for card in CARDS]
    expected = by_definition(game.rules, turned, holding.flip_odds, game.cards[mover][slot])
    np.testing.assert_allclose(measured(game, FLIP + slot)[0], expected, atol=1e-4)
