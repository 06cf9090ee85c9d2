"""Games for the engine's tests to look at."""

import random

from skyjo_env import DRAW, FLIP, HIDDEN, Bot, Game, Position, Rules

ALL_CARDS = [-2] * 5 + [-1] * 10 + [0] * 15 + list(range(1, 13)) * 10
GREEDY = Bot("greedy")


def greedy(game):
    return GREEDY.act(game.view(game.player))


def drawer(seed):
    """A random player who mostly draws, so that the pile runs out."""
    choices = random.Random(seed)

    def choose(game):
        legal = game.legal_actions()
        return DRAW if DRAW in legal and choices.random() < 0.9 else choices.choice(legal)

    return choose


def moments(game, policy):
    """Play `game` to its end, yielding each action before it is made."""
    while not game.over:
        action = policy(game)
        yield action
        game.step(action)


def played(game, policy=greedy, steps=None):
    for step, _ in enumerate(moments(game, policy)):
        if step == steps:
            break
    return game


def samples():
    """Games in every phase, before and after a reshuffle, on an empty pile, with a finisher, and over."""
    found = {}
    for rules in Rules(num_players=8, max_rounds=2, target_score=500), Rules(clear_rows=True):
        game = Game(rules, seed=3)
        for _ in moments(game, drawer(0) if rules.num_players == 8 else greedy):
            view = game.view(game.player)
            reshuffled = Position.of(view).pile is not None
            kind = rules, view.phase, reshuffled, view.pile_size == 0, view.finisher is None, view.round == 0
            if kind not in found:
                found[kind] = game.copy()
        found[rules] = game
    return list(found.values())


def views(game):
    return [game.view(seat) for seat in range(game.rules.num_players)]


def opened(grids, discard=0, draws=(), **rules):
    """A game dealt these grids, in which everyone has turned up slots 0 and 1."""
    deck = [card for grid in grids for card in grid] + [discard, *draws]
    game = Game(Rules(num_players=len(grids), **rules), seed=0, deck=deck)
    for _ in grids:
        game.step(FLIP)
        game.step(FLIP + 1)
    return game


def flip_everything(game):
    """Draw and turn up the first face-down card until the round ends, so that every grid stays as it was dealt."""
    ended = False
    while not ended:
        game.step(DRAW)
        ended = game.step(FLIP + game.view(0).grids[game.player].index(HIDDEN))
    return game.rounds[-1]
