"""The worked examples of docs/rules.md, and the rules that other Skyjo programs get wrong."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from engine_helpers import ALL_CARDS, drawer, flip_everything, greedy, moments, opened, played
from scipy.stats import chisquare

from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Batch, Game, IllegalAction, Phase, Position, Rules
from skyjo_env.render.text import render_text

X, H = EMPTY, HIDDEN
SUM_35 = [9, 8, 0, 1, 2, 3, 1, 2, 3, 1, 2, 3]
SUM_32 = [7, 7, 0, 1, 2, 3, 1, 2, 3, 1, 2, 3]
OTHER_32 = [6, 4, 4, 1, 2, 3, 1, 2, 3, 1, 2, 3]
SUM_0 = [1, 1, -2, 0, 1, -1, 0, 1, -1, 0, 1, -1]
MINUS_3 = [1, 0, -2, 0, 0, -1, 0, 0, -1, 0, 1, -1]
MINUS_6 = [-2, -2, 0, -1, -1, 0, 0, 1, -1, 0, 1, -1]


@pytest.mark.parametrize(
    ("finisher", "other", "penalty", "scores"),
    [
        (SUM_35, SUM_32, "beaten", (70, 32)),
        (SUM_32, OTHER_32, "beaten", (32, 32)),
        (SUM_32, OTHER_32, "tied_or_beaten", (64, 32)),
        (SUM_35, SUM_32, "off", (35, 32)),
        (SUM_0, MINUS_6, "beaten", (0, -6)),
        (MINUS_3, MINUS_6, "beaten", (-3, -6)),
    ],
)
def test_doubling(finisher, other, penalty, scores):
    result = flip_everything(opened([finisher, other], discard=12, penalty=penalty))
    assert (result.scores, result.finisher, result.doubled) == (scores, 0, scores[0] != sum(finisher))


@pytest.mark.parametrize(("card", "saved"), [(12, 36), (-2, -6)])
def test_a_clear_saves_its_cards(card, saved):
    grid = [card] * 3 + SUM_35[3:]
    assert flip_everything(opened([grid, SUM_32], penalty="off")).scores[0] == sum(grid) - saved


def test_the_match_ends_after_the_round_that_reaches_the_target():
    """After 15 + 22 + 18, 28 + 19 + 35 and 12 + 48 + 20, a fourth round of 31, 25 and 16."""
    finished = [5, 4, 3, 1, 2, 1, X, X, X, X, X, X]
    grids = [[10, 11, 10, X, X, X, X, X, X, X, X, X], [12, 9, H, X, X, X, X, X, X, X, X, X], finished]
    position = Position(grids, [55, 82, 80], 7, held=4, phase=Phase.HOLDING_DRAWN, to_move=1, finisher=2, round=3)
    game = Game.from_view(position.view(Rules(num_players=3)), seed=0)
    game.step(2)
    assert game.rounds[-1].scores == (31, 25, 16)
    assert (game.over, game.totals, game.winners) == (True, (86, 107, 96), (0,))


def test_a_deck_is_dealt_in_order():
    game = opened([SUM_35, SUM_32], discard=11, draws=[-2, 12, 5])
    assert (game.cards, game.view(0).discard) == ((tuple(SUM_35), tuple(SUM_32)), 11)
    for slot, card in [(5, -2), (5, 12), (6, 5)]:
        game.step(DRAW)
        assert game.view(game.player).held == card
        game.step(slot)


def test_a_taken_discard_cannot_go_back():
    game = opened([SUM_35, SUM_32])
    game.step(TAKE)
    assert game.legal_actions() == list(range(12))


def test_cleared_cards_go_on_top_and_their_slots_stay_empty():
    game = opened([[9, 9, 4, *SUM_35[3:]], SUM_32], discard=9)
    game.step(TAKE)
    game.step(2)
    assert (game.view(1).discard, game.cards[0][:3]) == (9, (X, X, X))
    for action in DRAW, 0, DRAW:
        game.step(action)
    for action in 0, FLIP:
        with pytest.raises(IllegalAction):
            game.step(action)


def test_the_last_seat_finishes_and_starts_the_next_round():
    game = opened([OTHER_32, SUM_32, SUM_35], target_score=200)
    result = flip_everything(game)
    assert (result.finisher, result.turns) == (2, 9 * 3 + 1 + 2)  # the others ran out too, and did not replace them
    assert played(game, steps=6).player == 2


def test_columns_clear_at_the_final_reveal():
    game = opened([SUM_35, [0, 1, 2, 4, 5, 4, 5, 4, 5, 12, 12, 12]], discard=6)
    while not game.rounds:  # the second player never turns anything up
        game.step(DRAW if game.player == 0 else TAKE)
        game.step(FLIP + game.view(0).grids[0].index(H) if game.player == 0 else 0)
    assert game.rounds[0].grids[1][9:] == (X, X, X)
    assert game.rounds[0].scores[1] == sum(game.rounds[0].grids[1][:9])


def test_rows_close_up_and_clear_in_a_chain():
    """The 7s leave as a column, which brings three 4s side by side; the column that lost a 4 no longer matches."""
    grid = [4, 1, 1, 7, 7, H, 4, 2, H, 4, 3, H]
    position = Position([grid, [1, 2] + [H] * 10], [0, 0], 9, held=7, phase=Phase.HOLDING_DRAWN)
    after = position.view(Rules(clear_rows=True)).after(5, 12)
    assert after.grids[0] == (X, 1, 1, X, X, X, X, 2, H, X, 3, H)
    assert (after.discard, Position.of(after).buried[-1]) == (4, 4)


def test_the_turn_limit_scores_a_round_as_it_stands():
    game = opened([SUM_35, SUM_32], max_turns=2)
    result = flip_everything(game)
    assert (result.scores, result.finisher, result.turns) == ((35, 32), None, 4)
    sums = [sum(card for card in grid if card != H) for grid in played(game, steps=4).view(0).grids]
    assert sums[game.player] == max(sums)


@pytest.mark.parametrize("rules", [Rules(), Rules(num_players=8), Rules(num_players=5, clear_rows=True)], ids=repr)
def test_all_150_cards_are_accounted_for_at_every_step(rules):
    for seed in range(4):
        game = Game(rules, seed)
        for _ in moments(game, drawer(seed) if seed % 2 else greedy):
            known, secret = Position.of(game.view(game.player)), game.state[0]["secret"]
            pile = secret["pile"][secret["dealt"] : secret["size"]].tolist()
            cards = [card for grid in game.cards for card in grid] + pile + known.buried + [known.discard, known.held]
            assert sorted(card for card in cards if card not in (None, X)) == sorted(ALL_CARDS)


def test_the_shuffle_is_fair():
    batch = Batch(Rules(num_players=3), 20_000, seed=0)
    batch.reset()
    dealt = np.column_stack([batch.games["secret"]["cards"][:, :3].reshape(-1, 36), batch.games["table"]["discard"]])
    for action in [FLIP, FLIP + 1] * 3 + [DRAW]:
        batch.step(np.full(batch.size, action))
    dealt = np.column_stack([dealt, batch.games["table"]["held"]]).astype(int) + 2
    copies = np.bincount(np.array(ALL_CARDS) + 2)
    for place in dealt.T:
        assert chisquare(np.bincount(place), copies / 150 * batch.size).pvalue > 1e-4
    pairs = (np.outer(copies, copies) - np.diag(copies)).ravel() / (150 * 149)
    for first, second in (0, 1), (11, 12), (36, 37):
        assert chisquare(np.bincount(15 * dealt[:, first] + dealt[:, second]), pairs * batch.size).pvalue > 1e-4


def test_neighbouring_seeds_matches_and_purposes_share_no_deal():
    games = [Game(seed=s, match=m, purpose=p) for s in range(8) for m in range(8) for p in ("train", "evaluate")]
    assert len({game.cards for game in games}) == len(games)
    assert Game(seed=7).cards == Game(seed=7).cards != Game().cards != Game().cards


@pytest.mark.parametrize("players", [2, 3, 8])
def test_no_seat_starts_more_often(players):
    batch = Batch(Rules(num_players=players), 20_000, seed=1)
    batch.reset()
    for action in [FLIP, FLIP + 1] * players:
        step = batch.step(np.full(batch.size, action))
    assert chisquare(np.bincount(step.player)).pvalue > 1e-3


def test_a_tied_opening_is_drawn_by_lot_among_the_tied():
    deck = [9, 9, *SUM_35[2:], *SUM_32, 10, 8, *MINUS_6[2:]]
    starters = Counter()
    for seed in range(400):
        game = Game(Rules(num_players=3), seed, deck)
        for action in [FLIP, FLIP + 1] * 3:
            game.step(action)
        starters[game.player] += 1
    assert sorted(starters) == [0, 2] and chisquare(list(starters.values())).pvalue > 1e-3


def playthrough(game):
    """A match as text, with the table after each turn."""
    parts = [f"{game.rules}\n"]
    for before, action in game.replay():
        view = before.view(before.player)
        if view.phase is Phase.CHOOSING:
            parts.append(render_text(view))
        elif view.phase is not Phase.OPENING:
            how = "draws" if view.phase is Phase.HOLDING_DRAWN else "takes"
            where = f"puts it in slot {action}" if action < FLIP else f"turns up slot {action - FLIP}"
            parts.append(f"> player {view.player} {how} {view.held} and {where}\n")
    parts += [f"scores {result.scores}, finisher {result.finisher}" for result in game.rounds]
    return "\n".join([*parts, render_text(game.view(0))])


PLAYTHROUGHS = {
    "two_players": (Rules(target_score=30), 1),
    "row_elimination": (Rules(num_players=3, max_rounds=1, clear_rows=True), 3),
    "turn_limit": (Rules(num_players=5, max_rounds=2, max_turns=1), 2),
}


@pytest.mark.parametrize("name", PLAYTHROUGHS)
def test_recorded_playthroughs(name):
    """A change to a rule, the generator or `greedy` shows as a diff."""
    recorded = (Path(__file__).parent / "fixtures" / f"{name}.txt").read_text(encoding="utf-8")
    assert playthrough(played(Game(*PLAYTHROUGHS[name]))) == recorded
