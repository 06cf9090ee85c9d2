from itertools import islice

import numpy as np
import pytest
from value_helpers import ALL_RULES, games_along, value_of

from skyjo_agents import evaluate, load
from skyjo_agents.value.architecture import NO_FILTER
from skyjo_agents.value.champion import WEIGHTS
from skyjo_agents.value.evaluators.queue import MARGIN, POINT_UTILITY
from skyjo_agents.value.search.control_variates import rollouts
from skyjo_agents.value.search.expectimax import expectimax
from skyjo_env import DRAW, EMPTY, HIDDEN, TAKE, Game, Phase, Position, Rules, Views

CARDS = range(-2, 13)
GONE = [EMPTY] * 3


@pytest.fixture(scope="module")
def champion():
    return load("champion")


@pytest.mark.parametrize("rules", ALL_RULES)
@pytest.mark.parametrize("name", ["champion", "champion-search"])
def test_moves_are_legal(name, rules):
    agent = load(name)
    for game in islice(games_along(rules, seed=4, every=11), 0, None, 1 if name == "champion" else 6):
        view = game.view(game.player)
        action = agent.act(view)
        assert action in view.legal_actions


@pytest.mark.parametrize("rules", ALL_RULES)
def test_a_batch_moves_as_its_views_do_alone(champion, rules):
    views = [game.view(game.player) for game in games_along(rules, seed=5)]
    batch = Views(rules, np.concatenate([view.tables for view in views]))
    assert champion.act_batch(batch).tolist() == [champion.act(view) for view in views]


def choices(agent, views, threshold):
    return expectimax(agent.evaluator(views.rules), views.tables, np.full(len(views), -1), threshold)


@pytest.mark.parametrize("rules", ALL_RULES)
def test_move_values_are_true_expectations_over_the_cards_in_their_own_order(champion, rules):
    evaluator, checked = champion.evaluator(rules), 0
    for game in islice(games_along(rules, seed=6), 12):
        view = game.view(game.player)
        moves, expected = champion.move_values(view), []
        assert sorted(move.action for move in moves) == view.legal_actions
        assert (np.diff([move.win_probability for move in moves]) <= 0).all()
        for move in moves if view.phase is not Phase.CHOOSING else ():
            outcomes = zip(CARDS, view.flip_odds, strict=True) if view.shows_card(move.action) else [(None, 1)]
            afterstates = [(odds, view.after(move.action, card).tables) for card, odds in outcomes if odds]
            expected.append(sum(odds * value_of(evaluator, tables, view.player) for odds, tables in afterstates))
        if expected:
            wins, margins = np.transpose(expected)
            scale = 1 if rules.num_players == 2 else moves[0].win_probability / wins[0]  # so that all seats' sum to one
            np.testing.assert_allclose([move[1:] for move in moves], np.transpose([scale * wins, margins]), atol=1e-5)
            checked += len(moves)
    assert checked > 30


def test_a_move_that_is_played_for_its_margin_does_not_lower_the_others_figures(champion):
    views = Views.of(*(game.view(game.player) for game in games_along(Rules(), seed=6, every=1)))
    values, played = champion.action_values(views), champion.act_batch(views)
    assert np.array_equal(np.isnan(values), views.action_mask() == 0)
    row = int((np.nanmax(values, axis=1) - values[np.arange(len(views)), played]).argmax())
    best, *_ = champion.move_values(views[row])
    assert best.win_probability == np.nanmax(values[row]) > values[row, played[row]]


@pytest.mark.parametrize("rules", ALL_RULES)
def test_the_move_filter_costs_next_to_nothing(champion, rules):
    views = Views.of(*(game.view(game.player) for game in games_along(rules, seed=9, every=3)))
    utilities = choices(champion, views, NO_FILTER)["utilities"]
    losses = np.nanmax(utilities, axis=1) - utilities[np.arange(len(views)), champion.act_batch(views)]
    assert losses.mean() < 2e-5 and champion.evaluator(rules).style.threshold < NO_FILTER


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ([2, 2, 12, 0, HIDDEN, HIDDEN], [0, 1, HIDDEN, 3, HIDDEN, HIDDEN]),  # the best slot is in line with low cards
        ([0, 1, 6, 0, HIDDEN, HIDDEN], [12, 12, 11, 3, HIDDEN, HIDDEN]),  # a 12 must not be thrown away
        ([0, 1, 7, 0, 3, HIDDEN], [4, 5, 3, 3, HIDDEN, HIDDEN]),  # the card decides whether to finish
    ],
)
def test_a_quick_plan_finds_the_best_move_with_each_card(champion, own, other):
    view = Position([[*own, *GONE, *GONE], [*other, *GONE, *GONE]], [0, 0], discard=9).view(Rules())
    quick, full = (choices(champion, Views.of(view), each)["values"][0, DRAW, MARGIN] for each in (None, NO_FILTER))
    assert abs(quick - full) < 0.1


@pytest.mark.parametrize("rules", ALL_RULES)
def test_chances_sum_to_one_for_every_observer_and_end_as_the_result(champion, rules):
    for game in games_along(rules, seed=7, every=9):
        for player in 0, 1:
            chances = champion.win_chances(game.view(player))
            assert chances.min() >= 0 and chances.sum() == pytest.approx(1)
    while not game.over:
        game.step(champion.act(game.view(game.player)))
    assert np.flatnonzero(champion.win_chances(game.view(0))).tolist() == list(game.winners)


@pytest.mark.parametrize("rules", ALL_RULES)
def test_the_best_moves_chance_is_the_players_own(champion, rules):
    views = [game.view(game.player) for game in games_along(rules, seed=8)]
    gaps = [champion.move_values(view)[0].win_probability - champion.win_chances(view)[view.player] for view in views]
    assert np.abs(gaps).mean() < 0.02


@pytest.mark.parametrize("name", ["champion", "champion-search"])
def test_it_gambles_only_when_the_match_needs_it(name):
    """On its last turn, the 1 on offer saves 7 points for certain. Only a third 8, one draw in 17, saves 16 or more."""

    def choice(total):
        grids = [[8, 8, 5, 0, 1, HIDDEN, *GONE, *GONE], [0, 1, 2, 0, 1, -1, *GONE, *GONE]]
        return load(name).act(Position(grids, [total, 99], discard=1, finisher=1).view(Rules()))

    assert (choice(total=75), choice(total=93)) == (TAKE, DRAW)


def test_search_is_exact_on_a_last_turn():
    """Every last move is checked against the match's real result, over all the ways that the cards can fall."""
    rules, search = Rules(max_rounds=1), load("champion-search")

    def exact_share(view, action):
        share = 0
        for card, odds in zip(CARDS, view.flip_odds, strict=True):
            game = next(game for seed in range(999) if (game := Game.from_view(view, seed)).cards[0][2] == card)
            game.step(action)
            share += odds * (0 in game.winners) / len(game.winners)
        return share

    for pair, third, held in (6, 2, 6), (3, 4, 5), (4, 9, 1), (2, 3, 7), (5, 1, 2), (4, 2, 11):
        grids = [[pair, pair, HIDDEN, third, 0, 1, *GONE, *GONE], [2, 4, 0, 1, 6, 2, *GONE, *GONE]]
        view = Position(grids, [0, 0], 0, held, Phase.HOLDING_DRAWN, finisher=1).view(rules)
        shares = {action: exact_share(view, action) for action in view.legal_actions}
        assert shares[search.act(view)] > max(shares.values()) - 0.01  # the margin may settle a near-tie
        assert np.ptp(list(shares.values())) > 0.1


def test_where_search_overrules_the_network_fresh_rollouts_agree_with_it(champion):
    views = [game.view(game.player) for seed in range(12) for game in games_along(Rules(), seed, every=1)]
    late = Views.of(*(view for view in views if view.finisher is None and view.grids[view.player].count(HIDDEN) == 1))
    searcher = load("champion-search")
    own, searched, turns = champion.act_batch(late), searcher.act_batch(late), searcher.effort().turns
    rows = np.flatnonzero(own != searched).repeat(100)
    keys, evaluator = np.arange(len(rows)), champion.evaluator(Rules())
    values = [
        rollouts(evaluator, late.tables[rows], np.full(len(rows), -1), each[rows], keys, turns)
        for each in (own, searched)
    ]
    gains = (values[1] - values[0]) @ [1, POINT_UTILITY]
    assert len(rows) >= 3 * 100 and gains.mean() > 2 * gains.std() / len(gains) ** 0.5


@pytest.mark.parametrize("players", [2, 4])
def test_it_beats_the_expert(players):
    (result,) = evaluate("champion", "expert", matches=60, seed=11, workers=1, num_players=players).results
    assert result.adjusted_win_rate_ci.low > 1 / players


def test_the_weights_fit_in_five_megabytes():
    assert 0 < sum(file.stat().st_size for file in WEIGHTS.iterdir()) < 5e6


@pytest.mark.parametrize(
    "rules",
    [
        Rules.mini(),
        Rules(3, columns=2, copies="-2..2:4", max_rounds=1),
        Rules(3, copies={12: 1, 11: 1}, with_replacement=True, clear_rows=True, max_rounds=1),
    ],
    ids=["mini", "tight", "high"],
)
def test_with_other_cards_it_moves_legally_and_its_values_are_chances(rules):
    game, agents = Game(rules, seed=1), [load("champion-search-1"), load("champion-v1"), load("champion")]
    while not game.over:
        view = game.view(game.player)
        values = agents[-1].action_values(Views.of(view))[0, view.legal_actions]
        assert ((values >= 0) & (values <= 1)).all()
        game.step(agents[game.player].act(view))


@pytest.mark.parametrize("players", [2, 4])
def test_taking_the_discard_has_the_figure_of_its_best_move_in_hand(champion, players):
    compared = 0
    for game in islice(games_along(Rules(num_players=players), seed=8, every=3), 40):
        if (view := game.view(game.player)).phase == Phase.CHOOSING:
            before = champion.values(view.rules, view.tables)[0, TAKE]
            held = view.after(TAKE)
            in_hand = champion.values(view.rules, held.tables)[0]
            assert np.nanmin(np.abs(in_hand - before).max(axis=1)) < 1e-5
            compared += 1
    assert compared > 5
