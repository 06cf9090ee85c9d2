"""The engine and the plain implementation in tests/oracle.py play the same matches, and agree at every step."""

import random
from collections import Counter

import numpy as np
import pytest
from engine_helpers import ALL_CARDS

from oracle import COLUMNS, DRAW, FLIP, ROWS, TAKE, Oracle
from skyjo_env import EMPTY, HIDDEN, Game, IllegalAction, Phase, Rules

MATCHES = 40  # for each table size and variant: 2,240 in all
VARIANTS = {
    "standard": {},
    "speed": {"target_score": 50},
    "marathon": {"target_score": 150, "max_rounds": 3},
    "no penalty": {"penalty": "off", "target_score": 60},
    "ties doubled": {"penalty": "tied_or_beaten", "target_score": 60},
    "one round": {"max_rounds": 1},
    "rows": {"clear_rows": True, "max_rounds": 2},
    "few turns": {"max_turns": 10, "max_rounds": 2},
}
FAMILY_MATCHES = 12
LOW, FOUR_VALUES = {-2: 15, -1: 15}, {-1: 10, 2: 10, 6: 10, 11: 10}
# For each number of players, the rules and what they must reach.
FAMILY = {
    "two columns": (lambda _: {"columns": 2, "max_rounds": 2}, ["doubled", "second player runs out"]),
    "three columns": (
        lambda _: {"columns": 3, "clear_rows": True, "max_rounds": 2},
        ["row", "row and column together"],
    ),
    "smallest deck": (
        lambda players: {"columns": 2, "copies": smallest_deck(6 * players + 2), "max_rounds": 2},
        ["second reshuffle"],
    ),
    "four values": (
        lambda _: {"columns": 2, "copies": FOUR_VALUES, "with_replacement": True, "max_rounds": 1, "max_turns": 6},
        ["more than the deck has", "turn limit", "doubled"],
    ),
    "low cards": (
        lambda _: {"copies": LOW, "with_replacement": True, "max_rounds": 2},
        ["score below any with the standard deck", "more than 150 cards in a round"],
    ),
}
PHASES = {
    "opening": Phase.OPENING,
    "choosing": Phase.CHOOSING,
    "drawn": Phase.HOLDING_DRAWN,
    "taken": Phase.HOLDING_TAKEN,
    "over": Phase.OVER,
}
EVERYWHERE = ["lot", "column", "clear at the final reveal", "score below zero", "last seat finishes"]
SOMEWHERE = {
    "standard": ["reshuffle", "doubled", "finisher tied", "finisher beaten at zero or less", "second player runs out"],
    "speed": ["target met exactly"],
    "marathon": ["round limit", "second reshuffle"],
    "no penalty": ["finisher tied", "negative card cleared"],
    "ties doubled": ["doubled", "finisher tied", "finisher beaten at zero or less"],
    "one round": ["shared win", "round limit"],
    "rows": ["row", "row of four", "row across a gap", "row and column together", "chain of clears", "reshuffle"],
    "few turns": ["turn limit", "finish on the last allowed turn"],
}


class Dealer:
    """Tells the oracle what chance did in the step that the game has just made."""

    def __init__(self, game):
        self.game = game

    def deal(self):
        return [grid[: 3 * self.game.rules.columns] for grid in self.game.cards], self.game.view(0).discard

    def draw(self):
        return self.game.view(self.game.player).held

    def lot(self):
        return self.game.player


def anything(oracle, legal, choices):
    return choices.choice(legal)


def hasty(oracle, legal, choices):
    """Turns up a card on every turn."""
    if oracle.phase == "choosing":
        return DRAW
    slot = choices.choice(oracle.face_down(oracle.player))
    return slot if oracle.held is not None and oracle.held < 3 else FLIP + slot


def collector(oracle, legal, choices):
    """Puts equal cards together, and otherwise hurries."""
    if oracle.phase == "opening":
        return choices.choice(legal)
    grid, card = oracle.grids[oracle.player], oracle.discards[-1] if oracle.held is None else oracle.held
    equal = {slot for slot, other in enumerate(grid) if other and other.face_up and other.value == card}
    lines = COLUMNS + ROWS * oracle.clear_rows
    wanted = [
        slot for line in lines if len(equal & set(line)) >= 2 for slot in line if grid[slot] and slot not in equal
    ]
    if not wanted:
        return hasty(oracle, legal, choices)
    return TAKE if oracle.phase == "choosing" else choices.choice(wanted)


def slow(oracle, legal, choices):
    """Draws pile after pile."""
    return DRAW if DRAW in legal else choices.choice(legal)


def smallest_deck(cards):
    return Counter([-2, 0, 3, 7, 12][index % 5] for index in range(cards))


def stacked_deck(choices, copies):
    """Few values, or low ones, come first: they bring clears, ties and scores below zero."""
    first = choices.choice([(), (-2, -1, 0), (-1, 0, 1), (0, 1), choices.sample(range(-2, 13), 3)])
    deck = [card for card in (Counter(copies).elements() if copies else ALL_CARDS) if card in first]
    choices.shuffle(deck)
    return deck


def assert_same_table(game, oracle, seat):
    view = game.view(seat)
    assert list(map(list, view.grids)) == oracle.shown(HIDDEN, EMPTY)
    assert (view.phase, view.to_move, view.finisher) == (PHASES[oracle.phase], oracle.player, oracle.finisher)
    assert view.discard == (oracle.discards[-1] if oracle.discards else None)
    assert (view.held, view.pile_size) == (oracle.held_as_seen_by(seat), oracle.draw_pile.total())


def assert_same_knowledge(game, oracle, seat):
    view = game.view(seat)
    assert_same_table(game, oracle, seat)
    assert list(map(list, game.cards)) == oracle.cards(EMPTY)
    assert (list(view.totals), view.round, view.turns) == (oracle.totals, len(oracle.rounds), sum(oracle.turns))
    assert view.legal_actions == (oracle.legal_actions() if seat == oracle.player else [])
    for odds, pool in zip((view.draw_odds, view.flip_odds), oracle.pools(seat), strict=True):
        assert np.rint(odds * pool.total()).tolist() == [pool[card] for card in range(-2, 13)]


def play_both(seed, **rules):
    choices = random.Random(seed)
    game = Game(Rules(**rules), seed, stacked_deck(choices, rules.get("copies")))
    oracle = Oracle(Dealer(game), **rules)
    policy = choices.choice([hasty] * 4 + [collector] * 4 + [anything, slow])
    while not game.over:
        legal = oracle.legal_actions()
        assert (game.player, game.legal_actions()) == (oracle.player, legal)
        if choices.random() < 0.03:
            assert_same_knowledge(game, oracle, choices.choice(oracle.seats))
            with pytest.raises(IllegalAction):
                game.step(choices.choice([action for action in range(26) if action not in legal]))
        mover, action = game.player, policy(oracle, legal, choices)
        game.step(action)
        oracle.step(action)
        assert_same_table(game, oracle, mover)
    assert [(list(result.scores), result.finisher) for result in game.rounds] == oracle.rounds
    assert (list(game.totals), list(game.winners)) == (oracle.totals, oracle.winners)
    assert (game.player, game.legal_actions()) == (None, [])
    return oracle.events


@pytest.mark.parametrize("variant", VARIANTS)
def test_engine_agrees_with_the_oracle(variant):
    events, first_seed = Counter(), 10_000 * list(VARIANTS).index(variant)
    for players in range(2, 9):
        seeds = range(first_seed + 1000 * players, first_seed + 1000 * players + MATCHES)
        for seed in seeds:
            events += play_both(seed, num_players=players, **VARIANTS[variant])
    assert [event for event in EVERYWHERE + SOMEWHERE[variant] if not events[event]] == [], events


@pytest.mark.parametrize("variant", FAMILY)
def test_engine_agrees_with_the_oracle_on_other_cards(variant):
    events, (rules_for, wanted) = Counter(), FAMILY[variant]
    for players in range(2, 9):
        for seed in range(100 * players, 100 * players + FAMILY_MATCHES):
            events += play_both(seed, num_players=players, **rules_for(players))
    assert [event for event in ["lot", "column", *wanted] if not events[event]] == [], events


def test_the_oracle_refuses_cards_that_cannot_come():
    class Cheat:
        def deal(self):
            return [[-2] * 5 + [1] * 7, [2] * 10 + [3] * 2], 3

        def draw(self):
            return -2

    oracle = Oracle(Cheat())
    for action in 12, 13, 12, 13:
        oracle.step(action)
    with pytest.raises(AssertionError, match="holds no -2"):
        oracle.step(DRAW)
