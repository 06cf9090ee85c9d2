"""A played `Game` as a path through the game tree, worked out from its secret cards."""

import random
from collections import Counter
from typing import NamedTuple

from skyjo_env import DRAW, HIDDEN, Bot, Game, Phase, Rules

VARIANTS = [
    Rules(),
    Rules(num_players=3, clear_rows=True, penalty="tied_or_beaten", max_rounds=2),
    Rules(num_players=4, max_turns=3, max_rounds=4, target_score=1000),  # every round starts like a first one
    Rules(num_players=5, penalty="off", target_score=50),
    Rules(num_players=6, max_rounds=1),
    Rules(num_players=7, max_turns=1, max_rounds=8, target_score=1000),
    Rules(num_players=8, clear_rows=True, max_rounds=1),
    Rules.mini(),
    Rules(num_players=3, columns=3, copies="-2..2:6", max_rounds=2),
    Rules(num_players=8, columns=2, copies={0: 1, 12: 2}, with_replacement=True, max_turns=2, max_rounds=3),
]


class Branch(NamedTuple):
    kind: str
    number: int
    odds: dict[int, float] | None = None  # of a chance node's outcomes
    game: Game | None = None  # at a decision, as it stands


def played(rules, seed):
    """A match of `greedy` with many random moves and draws."""
    game, choices, greedy = Game(rules, seed), random.Random(seed), Bot("greedy")
    while not game.over:
        legal = game.legal_actions()
        wild = DRAW if DRAW in legal else choices.choice(legal)
        game.step(wild if choices.random() < 0.5 else greedy.act(game.view(game.player)))
    return game


def dealt(kind, card, pool):
    return Branch(kind, card + 2, {value + 2: count / pool.total() for value, count in sorted((+pool).items())})


def pools(game):
    """The cards that a draw may bring, and those that a flip may show."""
    if game.rules.with_replacement:
        return Counter(game.rules.copies), Counter(game.rules.copies)
    view, secret = game.view(game.player), game.state[0]["secret"]
    face_down = Counter(game.cards[seat][slot] for seat, slot in face_down_slots(view))
    pile = Counter(secret["pile"][secret["dealt"] : secret["size"]].tolist())
    if not view.tables[0]["reshuffled"] and pile:
        return face_down + pile, face_down + pile
    return pile or Counter(view.discards[:-1]), face_down


def face_down_slots(view):
    return [(seat, slot) for seat, grid in enumerate(view.grids) for slot, card in enumerate(grid) if card == HIDDEN]


def path_of(match):
    new_round, without = True, lambda pool, card: pool if match.rules.with_replacement else pool - Counter([card])
    for game, action in match.replay():
        view, after, (draws, flips) = game.view(game.player), game.copy(), pools(game)
        if new_round:
            yield dealt("first discard", view.discard, Counter(match.rules.copies))
        yield Branch("decision", action, game=game)
        new_round, card = after.step(action), None
        if action == DRAW:
            card = after.view(view.player).held
            yield dealt("draw" if view.pile_size else "reshuffle", card, draws)
        elif view.shows_card(action):
            card = game.cards[view.player][action % 12]
            yield dealt("flip", card, flips)
            flips = without(flips, card)
        moved = view.after(action, card)
        if view.phase is Phase.OPENING and moved.phase is Phase.CHOOSING:
            sums = [sum(card for card in grid if card < HIDDEN) for grid in moved.grids]
            tied = [seat for seat, opening in enumerate(sums) if opening == max(sums)]
            if len(tied) > 1 and (not game.rounds or game.rounds[-1].finisher is None):
                yield Branch("lot", 15 + after.player, {15 + seat: 1 / len(tied) for seat in tied})
        for seat, slot in face_down_slots(moved) if new_round else ():
            yield dealt("reveal", game.cards[seat][slot], flips)
            flips = without(flips, game.cards[seat][slot])
