"""Each kind of luck, against its definition worked out with views."""

import itertools

import numpy as np
import pytest
from value_helpers import value_of, values_by_seat

from skyjo_agents import load
from skyjo_agents.value.evaluators.queue import EVERY_SEAT
from skyjo_agents.value.search.control_variates import match_luck, move_luck, plan_draws
from skyjo_agents.value.search.expectimax import PLAN
from skyjo_agents.value.search.values import reveal_values, wanted
from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, Game, Phase, Position, Rules
from skyjo_env.engine import calls
from skyjo_env.engine.state import UNKNOWN
from skyjo_env.records.match_log import MatchLog
from skyjo_env.runner import Runner

CARDS = range(-2, 13)
ANYONE = wanted(EVERY_SEAT, np.array([-1]))


def champion(rules):
    return load("champion").evaluator(rules)


def log_of(game, *actions):
    moves, seats = np.array([actions], np.uint16), np.zeros((1, game.rules.num_players), int)
    return MatchLog(game.state.copy(), seats, moves, np.array([len(actions)]))


def measured(game, action):
    """Every seat's luck, and the plan for a draw."""
    evaluator, steps, plans = champion(game.rules), log_of(game, action).replay(True).steps, np.zeros(1, PLAN)
    plan_draws(evaluator, steps, np.flatnonzero([action == DRAW]), ANYONE, plans)
    return move_luck(evaluator, steps, plans, ANYONE, game.rules.num_players)[0], plans[0]


def by_definition(rules, tables_by_card, odds, came):
    values = np.array([values_by_seat(champion(rules), tables) for tables in tables_by_card])
    luck = values[CARDS.index(came)] - np.tensordot(odds, values, 1)
    assert np.abs(luck).max() > 0.01
    return luck


@pytest.mark.parametrize("rules", [Rules(), Rules(3), Rules(columns=2, copies="-2..0:2,1..12:9")], ids=Rules.describe)
def test_the_first_discard_counts_once(rules):
    games = [Game(rules, 0, deck=[*range(1, rules.slots + 1)] * rules.num_players + [card]) for card in CARDS]
    copies = np.array(list(rules.copies.values()))
    expected = by_definition(rules, [game.view(0).tables for game in games], copies / copies.sum(), -2)
    margin, win = match_luck(champion(rules), log_of(games[0], FLIP, FLIP + 1))
    for action in FLIP, FLIP + 1:
        expected += measured(games[0], action)[0]
        games[0].step(action)
    np.testing.assert_allclose(np.stack([win[0], margin[0]], axis=1), expected, atol=1e-4)


@pytest.mark.parametrize(("players", "mover"), [(2, 0), (2, 1), (3, 2)])
def test_a_draw_and_a_flip(players, mover):
    game, bot = Game(Rules(num_players=players), 5), load("greedy")
    while game.player != mover or DRAW not in game.legal_actions():
        game.step(bot.act(game.view(game.player)))
    view, (luck, plan) = game.view(mover), measured(game, DRAW)
    game.step(DRAW)
    holding, played = game.view(mover), [view.after(DRAW, card).tables for card in CARDS]
    for action, tables in zip(plan["actions"].tolist(), played, strict=False):
        calls.advance_table(tables, action, UNKNOWN)
    np.testing.assert_allclose(luck, by_definition(game.rules, played, view.draw_odds, holding.held), atol=1e-4)

    slot = holding.grids[mover].index(HIDDEN)
    turned = [holding.after(FLIP + slot, card).tables for card in CARDS]
    expected = by_definition(game.rules, turned, holding.flip_odds, game.cards[mover][slot])
    np.testing.assert_allclose(measured(game, FLIP + slot)[0], expected, atol=1e-4)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_reveal_is_the_expectation_over_the_last_cards_and_its_luck_what_came_less_that(replaced):
    rules, gone = Rules(with_replacement=replaced), [EMPTY] * 6
    grids = [[7, 7, HIDDEN, 9, 0, HIDDEN, *gone], [2, 4, 0, 1, 6, 3, *gone]]
    view = Position(grids, [70, 60], 0, 1, Phase.HOLDING_TAKEN, finisher=1).view(rules)
    unseen, values = view.tables["unseen"][0].astype(float), {}

    def value_if(first, second):
        game = Game.from_view(view, 0)
        game.state["secret"]["cards"][0, 0, [2, 5]] = first, second
        log = log_of(game, 3)
        game.step(3)
        (own, other), tables = game.rounds[0].scores, game.view(0).tables
        if game.over:
            return log, np.array([(0 in game.winners) / len(game.winners), other - own])
        tables["unseen"], tables["discards"], tables["discard"] = list(rules.copies.values()), 0, UNKNOWN
        return log, np.array([value_of(champion(rules), tables, 0)[0], other - own])

    expected = np.zeros(2)
    for first, second in itertools.product(CARDS, CARDS):
        ways = unseen[first + 2] * (unseen[second + 2] - (first == second and not replaced))
        values[first, second] = value_if(first, second)
        expected += ways / (unseen.sum() * (unseen.sum() - (not replaced))) * values[first, second][1]
    found = reveal_values(champion(rules), view.after(3).tables, ANYONE, 2, np.array([225]), np.array([0]))
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-5)
    for log, value in values[7, 12], values[12, 12]:
        margin, win = match_luck(champion(rules), log)
        np.testing.assert_allclose([win[0, 0], margin[0, 0]], value - expected, atol=1e-5)


@pytest.mark.parametrize(
    "rules", [Rules.mini(), Rules(3, columns=2, copies="-2..2:4", max_rounds=2)], ids=Rules.describe
)
def test_with_other_cards_luck_has_a_mean_of_zero(rules):
    count = 1500 if rules.with_replacement else 300
    runner, rows = Runner(rules, count, ["greedy"], record=True), np.arange(count)
    runner.start(rows, 1, rows, np.zeros((count, rules.num_players), int))
    runner.run()
    for luck in match_luck(champion(rules), runner.match_log()):
        assert luck.std() > 0.1 and (np.abs(luck.mean(axis=0)) < 3 * luck.std(axis=0) / count**0.5).all()
