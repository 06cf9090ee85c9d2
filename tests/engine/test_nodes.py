"""`Nodes`, the game tree. What needs OpenSpiel itself is in integrations/."""

import copy
import importlib
import pickle
import sys

import numpy as np
import pytest
from engine_helpers import opened

from skyjo_env import CHANCE, DRAW, FLIP, TERMINAL, Batch, Bot, Game, IllegalAction, Nodes, Rules, Views
from tree_paths import VARIANTS, path_of, played


def mixed(rules=Rules.mini(), count=200):  # noqa: B008 (frozen)
    """Row i after about i random steps."""
    nodes, generator = Nodes.new(rules, count), np.random.default_rng(0)
    for depth in range(count):
        nodes[depth:] = nodes[depth:].step(nodes[depth:].sample(generator))
    return nodes


def same(nodes, others):
    return nodes.records.tobytes() == others.records.tobytes()


def test_matches_are_paths_through_the_tree_with_the_odds_of_their_real_cards():
    kinds = set()
    for seed, rules in enumerate(VARIANTS):
        match, node = played(rules, seed), Nodes.new(rules, 1)
        for branch in path_of(match):
            branches, odds = np.flatnonzero(node.mask).tolist(), node.odds[0]
            if game := branch.game:
                view = game.view(game.player)
                assert (node.player[0], branches, node.views()[0]) == (game.player, game.legal_actions(), view)
                assert np.array_equal(node.observation()[0], view.observation()) and not odds.any()
                assert node.view(0, 0) == game.view(0) and tuple(node.totals[0]) == game.totals
            else:
                assert node.player[0] == CHANCE and dict(zip(branches, odds[odds > 0], strict=True)) == branch.odds
            assert not node.wins.any()
            node = node.step([branch.number])
            kinds.add(branch.kind)
        assert node.player[0] == TERMINAL and node.view(0, 0) == match.view(0) and not node.mask.any()
        assert node.wins[0].tolist() == [
            (seat in match.winners) / len(match.winners) for seat in range(len(node.wins[0]))
        ]
    assert kinds == {"first discard", "decision", "draw", "reshuffle", "flip", "lot", "reveal"}


def test_a_batch_steps_as_its_rows_do_and_stays_as_it_was():
    nodes = mixed()
    before, branches = copy.deepcopy(nodes), nodes.sample(np.random.default_rng(1))
    assert set(nodes.player) == {0, 1, CHANCE, TERMINAL}
    branches[over := nodes.player == TERMINAL] = -99
    children = nodes.step(branches)
    assert same(children, Nodes.concatenate(nodes[row].step(branches[[row]]) for row in range(len(nodes))))
    assert same(children[over], nodes[over]) and not same(children, nodes)
    for array in (
        nodes.player,
        nodes.mask,
        nodes.odds,
        nodes.totals,
        nodes.wins,
        nodes[nodes.player >= 0].views().tables,
    ):
        array[...] = np.zeros((), array.dtype)
    for part in nodes[:], nodes[np.arange(len(nodes))], copy.copy(nodes), pickle.loads(pickle.dumps(nodes)):
        assert same(part, nodes)
        part[:] = children
    assert same(nodes, before)


def test_rows_are_gathered_and_assigned_as_in_numpy():
    nodes, pool = mixed(count=20), Nodes.new(Rules.mini(), 50)
    for rows in [3, 3, -1], slice(2, 15, 3), nodes.player == CHANCE, 7, np.array(7), []:
        assert same(nodes[rows], Nodes(nodes.rules, np.atleast_1d(nodes.records[rows]).copy()))
    pool[[40, 2]], pool[10:13] = nodes[[5, 6]], nodes[9]
    assert same(pool[[2, 40, 10, 12, 13]], Nodes.concatenate([nodes[[6, 5, 9, 9]], Nodes.new(Rules.mini(), 1)]))
    assert len(nodes[[]].step([])) == len(nodes[[]].views()) == len(nodes[[]].observation()) == 0


def test_nodes_of_views_hold_nothing_hidden():
    games = [
        opened([[1, 2, *range(3, 13)], [5, 6, *hidden]], draws=[draw])
        for hidden, draw in [([0] * 10, 4), ([-1] * 10, 9)]
    ]
    first, second = (Nodes.of(game.view(game.player)) for game in games)
    assert games[0].cards != games[1].cards and same(first, second)
    drawing = first.step([DRAW])
    assert np.array_equal(drawing.odds[0, :15], games[0].view(1).draw_odds)
    assert (drawing.step([14]).view(0, 1).held, drawing.step([14]).view(0, 0).held) == (12, None)


@pytest.mark.parametrize("kind", ["full", "no_counts", "tokens"])
def test_they_observe_as_a_batch_does_and_with_zeros_where_no_seat_moves(kind):
    batch, bot = Batch(Rules(3), 8, seed=0, observation=kind), Bot("greedy")
    step = batch.reset()
    for _ in range(31):
        step = batch.step(bot.act_batch(batch.views()))
    nodes = Nodes.of(batch.views())
    assert np.array_equal(nodes.observation(kind), step.observation) and np.array_equal(nodes.mask, step.action_mask)
    assert same(Nodes.of(list(batch.views())), nodes)
    assert np.array_equal(bot.act_batch(nodes.views()), bot.act_batch(batch.views()))
    nodes = mixed()
    assert np.array_equal(nodes.observation(kind).any(axis=1), nodes.player >= 0)


def test_sampled_outcomes_come_by_their_odds():
    generator, rules = np.random.default_rng(0), Rules(3, copies={0: 1, 5: 3}, with_replacement=True)
    first = lot = Nodes.new(rules, 6000)
    for branch in 2, *[FLIP, 7, FLIP + 1, 7], *[FLIP, 2, FLIP + 1, 7], *[FLIP, 7, FLIP + 1, 7]:
        lot = lot.step(np.full(6000, branch))
    assert lot.odds[0, 15:18].tolist() == [0.5, 0, 0.5]
    for nodes in first, lot:
        assert np.bincount(nodes.sample(generator), minlength=26) / 6000 == pytest.approx(nodes.odds[0], abs=0.02)
    assert np.bincount(lot.skip_chance(generator).player) / 6000 == pytest.approx([0.5, 0, 0.5], abs=0.02)
    nodes = mixed()
    skipped, stay = nodes.skip_chance(generator), nodes.player != CHANCE
    assert CHANCE not in skipped.player and same(skipped[stay], nodes[stay]) and same(nodes, mixed())


@pytest.mark.parametrize(
    ("branches", "cause"),
    [
        ([1, FLIP + 6], r"^row 1: action 18 is illegal: player 0 must turn up"),
        ([1, 2**40], "^row 1: action 1099511627776 is illegal"),
        ([0, FLIP], r"^row 0: outcome 0 cannot come: the possible outcomes are \[1, 4, 8, 13\]"),
        ([-1, FLIP], "^row 0: outcome -1 cannot come"),
        ([15, FLIP], "^row 0: outcome 15 cannot come"),
        ([1], "for each of 2 nodes"),
        ([1.0, 12.0], "must be integers"),
    ],
)
def test_an_illegal_branch_is_refused_by_its_row(branches, cause):
    nodes = Nodes.concatenate([Nodes.new(Rules.mini(), 1), Nodes.of(Game(Rules.mini()).view(0))])
    with pytest.raises(IllegalAction, match=cause):
        nodes.step(branches)


def test_other_bad_input_is_refused_with_the_cause():
    nodes = Nodes.new(Rules.mini(), 2)
    for call, cause in [
        (nodes.views, "row 0: no seat is to move"),
        (lambda: Nodes.of(Game().view(1)), "player 1 is not to move"),
        (lambda: Nodes.of(Game()), "expected a View"),
        (lambda: Nodes.new("mini", 1), "rules must be a Rules"),
        (lambda: Nodes.new(Rules(), -1), "count must be an integer"),
        (lambda: Nodes(Rules(), 5), "Nodes.new"),
        (lambda: Nodes.concatenate([nodes, Nodes.new(Rules(), 1)]), "under the same rules"),
        (lambda: nodes.__setitem__(0, Views.of(Game().view(0))), "expected Nodes"),
        (lambda: nodes[[[0], [1]]], "ravel"),
        (lambda: nodes.sample(0), "default_rng"),
        (lambda: nodes.view(2, 0), "row must be an integer from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_without_openspiel_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    for name in [name for name in sys.modules if name.startswith("skyjo_env") and "openspiel" in name]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(
        ModuleNotFoundError, match=r'^this needs OpenSpiel: run pip install "\.\[openspiel\]".*\Z'
    ) as error:
        importlib.import_module("skyjo_env.openspiel")
    assert error.value.__context__ is None and error.value.__cause__ is None
