"""`perfect` against brute force, and as the judge of errors and luck."""

import copy
import dataclasses
import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skyjo_agents import advise, evaluate, load, review
from skyjo_agents.arena import errors
from skyjo_agents.entrants import Entrant
from skyjo_agents.identity import version_of
from skyjo_agents.value import solver
from skyjo_agents.value.architecture import THOROUGH
from skyjo_agents.value.search.control_variates import match_luck
from skyjo_agents.value.search.expectimax import expectimax
from skyjo_agents.web.app import create_app
from skyjo_agents.web.server import open_lobby
from skyjo_env import CHANCE, EMPTY, HIDDEN, TERMINAL, Game, Nodes, Position, Rules
from skyjo_env.engine.state import OPENING
from skyjo_env.runner import Runner

MINI = Rules.mini()
QUIET = {"progress": False, "workers": 1}


def mini(**changes):
    return dataclasses.replace(MINI, **changes)


def distinct(nodes):
    """The first of each set of nodes that differ only in the order of their columns and cards, and each row's set."""
    tables, waiting = nodes.records["table"], nodes.records["action"] >= 0
    columns = np.sort(tables["grid"][:, :2].reshape(-1, 2, 4, 3)) @ [1, 20, 400]
    rest = [tables[name] for name in ("turns", "phase", "to_move", "starter", "finisher", "held", "discard")]
    keys = np.column_stack(
        [np.sort(columns).reshape(-1, 8), *rest, nodes.totals, waiting * (1 + np.arange(len(nodes)))]
    )
    hashes = keys @ np.random.default_rng(0).integers(2**62, size=keys.shape[1])
    return np.unique(hashes, return_index=True, return_inverse=True)[1:]


def brute_force(nodes, perfect):
    """The first seat's chance and margin, through the whole tree. Checks every decision on the way."""
    first, inverse = distinct(nodes)
    nodes = nodes[first]
    values = np.column_stack([nodes.wins[:, 0], nodes.totals @ [-1, 1]])
    if (nodes.player != TERMINAL).any():
        (rows, branches), children = nodes.mask.nonzero(), np.zeros((len(nodes), 26, 2))
        children[rows, branches] = brute_force(nodes[rows].step(branches), perfect)
        chance, moving = nodes.player == CHANCE, nodes.player >= 0
        values[chance] = np.einsum("nb,nbv->nv", nodes[chance].odds, children[chance])
        if moving.any():
            values[moving] = children[moving, checked_moves(nodes[moving], children[moving], perfect)]
    return values[inverse]


def checked_moves(nodes, children, perfect):
    own = np.where(nodes.player[:, None, None] == 0, children, [1, 0] - children)
    own[~nodes.mask] = np.nan
    found, moves = perfect.values(nodes.rules, nodes.views().tables), perfect.act_batch(nodes.views())
    assert np.array_equal(np.isnan(found), np.isnan(own))
    assert (np.nanmax(np.abs(found - own), axis=(0, 1)) < [1e-9, 1e-4]).all()
    best = found[..., 0] == np.nanmax(found[..., 0], axis=1, keepdims=True)
    assert np.array_equal(moves, np.where(best, found[..., 1], -np.inf).argmax(axis=1))
    return moves


def test_every_value_and_move_of_a_tiny_game_is_that_of_brute_force():
    ((chance, _),) = brute_force(Nodes.new(mini(copies={-1: 1, 4: 2}, max_turns=1)), load("perfect"))
    assert 0.45 < chance <= 0.5  # the second seat sees the first one's opening


@pytest.mark.parametrize(
    ("rules", "own"),
    [
        (mini(copies={-1: 1, 4: 2}, max_turns=2), [4, 4, HIDDEN, -1, 4, HIDDEN]),
        (mini(copies={-1: 1, 4: 2}, max_turns=1, columns=3, penalty="tied_or_beaten"), [-1, 4, 4, 4, 4, HIDDEN]),
    ],
    ids=["two columns", "three columns"],
)
def test_so_are_those_of_a_late_position_in_which_either_may_finish(rules, own):
    grids = [own + [EMPTY] * 6, [4, -1, 4, -1, -1, HIDDEN, *[EMPTY] * 6]]
    ((chance, _),) = brute_force(Nodes.of(Position(grids, [0, 0], discard=4).view(rules)), load("perfect"))
    assert 0.05 < chance < 0.95


@pytest.fixture(scope="module")
def decisions():
    runner, rows = Runner(MINI, 200, ["random", "expert"], record=True), np.arange(200)
    runner.start(rows, 1, rows, (rows[:, None] + [0, 1]) % 2)
    runner.run()
    return Nodes.from_tables(MINI, runner.match_log().replay(with_steps=True).steps["table"].copy()).views()


def test_its_moves_never_change(decisions):
    moves = load("perfect").act_batch(decisions).astype(np.int8)
    assert hashlib.sha256(moves.tobytes()).hexdigest()[:12] == "c55d5384677b"
    assert version_of(Entrant.of("Perfect")) == "perfect"


def test_a_players_chance_is_that_of_their_best_move(decisions):
    perfect, some = load("perfect"), decisions[:150]
    assert (some.tables["phase"] == OPENING).any()
    chances = [perfect.win_chances(view)[view.player] for view in some]
    np.testing.assert_allclose(chances, np.nanmax(perfect.action_values(some), axis=1), atol=1e-6)


@pytest.mark.parametrize("agent", ["greedy", "expert", "perfect"])
def test_errors_are_what_the_win_rate_falls_short_of_a_half(agent):
    (result,) = evaluate(agent, "perfect", rules="mini", matches=1000, errors=True, **QUIET).results
    assert (result.luck_network, result.errors.judge) == ("perfect", "perfect")
    assert result.win_rate == pytest.approx(0.5 - result.errors.per_match, abs=3 * 0.5 / 1000**0.5)
    assert result.adjusted_win_rate == pytest.approx(0.5 - result.errors.per_match, abs=0.002)
    assert (result.errors.per_match == 0) == (agent == "perfect")


def test_less_its_luck_each_single_result_is_the_seats_chance_less_the_errors():
    perfect, rows = load("perfect"), np.arange(300)
    runner = Runner(MINI, len(rows), ["guide", perfect], record=True)
    runner.start(rows, 2, rows, np.tile([0, 1], (len(rows), 1)))
    runner.run()
    log = runner.match_log()
    results = Nodes.from_tables(MINI, log.replay().games["table"].copy()).wins[:, 0]
    lost = errors.losses(perfect, log, MINI, 0)[..., errors.CHANCE].sum(axis=1)
    luck = match_luck(perfect.evaluator(MINI), log).win
    assert lost.std() > 0.05 and np.ptp(results - luck[:, 0] + lost) < 1e-5


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (mini(columns=3), "at most 150,000,000 positions, not 3,601,171,200"),
        (mini(max_turns=100), "not 158,400,000"),
        (Rules(), "max_rounds=1; with_replacement; at most"),
        (mini(num_players=3), "needs two players. The rules 'mini'"),
        (mini(clear_rows=True), "no clear_rows"),
    ],
)
def test_rules_that_cannot_be_solved_are_refused(rules, message):
    with pytest.raises(ValueError, match=f"'perfect' cannot play these rules.*{message}"):
        evaluate("perfect", "greedy", rules=rules, **QUIET)


def test_it_is_solved_once_for_all_threads(monkeypatch):
    solved, solve = [], solver._solve
    monkeypatch.setattr(solver, "_solve", lambda rules: solved.append(rules) or solve(rules))
    view = Game(mini(copies="1..3:1", max_turns=2), seed=0).view(0)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: load("perfect").act(view), range(8)))) == 1
    assert solved == [view.rules]


def test_it_gives_advice_and_reviews_where_it_can():
    perfect, game = load("perfect"), Game(MINI, seed=5)
    while not game.over:
        view = game.view(game.player)
        advice = advise(view)
        assert advice.moves[0].action == perfect.act(view) and "solved" in advice.credit
        game.step(load("greedy").act(view) if view.player else advice.moves[0].action)
    own, other = review(game).splits
    assert own.mistakes == 0 < other.mistakes

    head_start = Position([[2, 6, *[HIDDEN] * 4, *[EMPTY] * 6]] * 2, [0, 9], discard=2).view(MINI)
    assert "champion" in advise(head_start).credit
    with pytest.raises(ValueError, match="equal totals"):
        advise(head_start, judge="perfect")


def test_the_table_offers_it_and_gives_its_hints(tmp_path):
    lobby = open_lobby([], MINI, tmp_path)
    client = create_app(lobby).test_client()
    assert "perfect" in lobby.offer()["agents"]
    match = lobby.start(MINI, [None, "perfect"])
    hints = client.get(f"/api/matches/{match}?hints").json["hints"]
    assert hints == [list(move[:2]) for move in load("perfect").move_values(lobby.find(match).now.view())]


def test_our_expectimax_loses_nothing_by_exact_values_if_it_prunes_nothing(decisions):
    perfect, learners = load("perfect"), np.full(len(decisions), -1)
    evaluator, exact = copy.copy(perfect.evaluator(MINI)), perfect.action_values(decisions)
    evaluator.style = evaluator.style._replace(exact=False, win_weight=1e6)  # so that the margin decides only ties

    def loss(threshold):
        best = expectimax(evaluator, decisions.tables, learners, threshold)["best"]
        return (np.nanmax(exact, axis=1) - exact[np.arange(len(exact)), best]).sum()

    assert loss(THOROUGH) < 1e-5 < 0.01 < loss(None)
