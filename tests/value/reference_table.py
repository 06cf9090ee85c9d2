"""What feature_reference.py is built from: a table by place, what each card would do there, and rough chances."""

import math
from collections import Counter
from typing import NamedTuple

from skyjo_env import Position

CARDS = range(-2, 13)
DECK = Counter({card: {-2: 5, 0: 15}.get(card, 10) for card in CARDS})
FACE_DOWN, GONE, UNKNOWN = 13, 14, 15  # UNKNOWN: turned up by the move that is being judged, its value left open
TYPICAL_CARD, CARD_VARIANCE = 5, 17
FAR = 200


# What a card does in one column


def worth(symbol):
    return symbol if symbol in CARDS else 0 if symbol == GONE else TYPICAL_CARD


class Placement(NamedTuple):
    replaced: int
    gain: int  # the points that it saves
    clears: bool
    pairs: bool


def placements(column, card):
    for row, replaced in enumerate(column):
        others = column[:row] + column[row + 1 :]
        clears = others == (card, card)
        pairs = others.count(card) == 1 and replaced != card and GONE not in column
        if replaced != GONE:
            yield Placement(replaced, sum(map(worth, column)) if clears else worth(replaced) - card, clears, pairs)


def expected(values, odds):
    return sum(values[card] * odds[card] for card in CARDS)


def odds_of(counts):
    return {card: counts[card] / max(counts.total(), 1) for card in CARDS}


def not_below_zero(values):
    return {card: max(value, 0) for card, value in values.items()}


class Player:
    """One grid. The attributes that are dicts give, for each card, the points that it would save."""

    def __init__(self, seat, view):
        self.seat, self.total, self.grid = seat, view.totals[seat], view.grids[seat]
        self.columns = [self.grid[top : top + 3] for top in range(0, 12, 3)]
        self.face_up = [card for card in self.grid if card in CARDS]
        self.face_down = self.grid.count(FACE_DOWN)
        self.unseen = self.face_down + self.grid.count(UNKNOWN)

        options = {card: [each for column in self.columns for each in placements(column, card)] for card in CARDS}

        def best(allowed, bonus=0, otherwise=0):
            return {
                card: max([otherwise, *(each.gain + bonus for each in options[card] if allowed(each))])
                for card in CARDS
            }

        self.anywhere = best(lambda each: True)
        self.by_clearing = best(lambda each: each.clears)
        self.by_pairing = best(lambda each: each.pairs, bonus=8)
        self.over_face_up = best(lambda each: each.replaced != FACE_DOWN)
        self.over_face_down = best(lambda each: each.replaced == FACE_DOWN, otherwise=-12)
        self.if_turned_up = {
            card: sum(3 * card for each in options[card] if each.clears and each.replaced in (FACE_DOWN, UNKNOWN))
            for card in CARDS
        }
        whole_columns = [column for column in self.columns if GONE not in column]
        self.singles = {card: sum(max(card, 0) for each in whole_columns if each.count(card) == 1) for card in CARDS}
        self.unpaired = [
            card for column in self.columns for card in column if card in CARDS and column.count(card) == 1
        ]

        self.row_outs = list(row_outs(self.grid)) if view.rules.clear_rows else []
        by_row = {card: max([0, *(gain for out, gain in self.row_outs if out == card)]) for card in CARDS}
        self.gains = {card: max(self.anywhere[card], by_row[card]) for card in CARDS}
        self.wants = {card: max(self.by_clearing[card], by_row[card]) for card in CARDS}


def row_outs(grid):
    """For each three neighbours in a row of which two are equal: the card that clears them, and what that saves."""
    for row in range(3):
        line = [symbol for symbol in grid[row::3] if symbol != GONE]
        for start in range(len(line) - 2):
            three = line[start : start + 3]
            for card in CARDS:
                if three.count(card) == 2:
                    yield card, sum(map(worth, three))


class Table:
    """A view as one seat would put it, with the cards counted anew."""

    def __init__(self, view, seat, counts_top_discard=False):
        position, self.rules, self.view = Position.of(view), view.rules, view
        self.size = view.rules.num_players
        by_seat = {other: Player(other, view) for other in range(self.size)}
        self.players = [by_seat[(seat + place) % self.size] for place in range(self.size)]
        self.own, self.next, self.previous, self.others = *self.players[:2], self.players[-1], self.players[1:]
        self.mover, self.finisher = by_seat.get(view.to_move), by_seat.get(view.finisher)
        self.starter = by_seat.get(position.starter)
        self.up_next = self.mover or self.finisher or self.starter or by_seat[0]
        self.threat = min(self.others, key=lambda player: player.face_down)
        self.rounds_left = view.rules.max_rounds - 1 - view.round  # after this one

        shown = Counter([*view.discards, view.held, *(card for player in self.players for card in player.face_up)])
        face_down_pool = DECK - shown - Counter(position.pile)
        draw_pool = face_down_pool if position.pile is None else Counter(position.pile)
        if view.pile_size == 0:
            draw_pool = Counter(view.discards) - Counter([] if counts_top_discard else [view.discard])
        self.flips, self.draws = odds_of(face_down_pool), odds_of(draw_pool)
        self.mean_face_down = sum(card * odds for card, odds in self.flips.items())
        self.rounding_decides = False

    def choose(self, min_or_max, estimates):
        """By their means, the first of equals. Notes a tie between unlike ones, which float32 may break either way."""
        chosen = min_or_max(estimates, key=lambda each: each.mean)
        self.rounding_decides |= any(each != chosen and abs(each.mean - chosen.mean) < 2e-5 for each in estimates)
        return chosen

    def place(self, player):
        return self.players.index(player)

    def offer(self, player):
        """The odds of the discard, for the player to move. All 0 for the others."""
        if player is not self.mover:
            return odds_of(Counter())
        return self.flips if self.view.discard is None else odds_of(Counter([self.view.discard]))

    def moves_again(self, player):
        if not (self.mover and self.finisher):
            return bool(self.mover)
        return (player.seat - self.mover.seat) % self.size < (self.finisher.seat - self.mover.seat) % self.size

    def grid_sum(self, player):
        return Estimate(sum(player.face_up) + player.unseen * self.mean_face_down, player.unseen * CARD_VARIANCE)

    def draw_or_take(self, player, gains):
        """What the player saves on average by a draw, and by taking the discard."""
        return expected(gains, self.draws), expected(gains, self.offer(player))


# Rough chances


class Estimate(NamedTuple):
    mean: float
    variance: float


def clip(value, low, high):
    return min(max(value, low), high)


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def chance(lead, variance):
    """That a noisy lead is above zero."""
    return (1 + lead / math.sqrt(lead**2 + variance + 0.01)) / 2


def odds_against(lead, variance):
    return 1 / chance(clip(lead, -FAR, FAR), variance) - 1


def doubling_risk(table, scores, finisher):
    if table.rules.penalty == "off":
        return 0
    needed = 0.5 if table.rules.penalty == "tied_or_beaten" else -0.5
    own, others = scores[finisher], [score for player, score in scores.items() if player is not finisher]
    lowest = math.prod(chance(other.mean - own.mean - needed, other.variance + own.variance) for other in others)
    return (1 - lowest) * chance(own.mean - 0.5, own.variance)


class End(NamedTuple):
    """How near the match is to its end, from the highest of the totals after this round."""

    chance: float
    room: float  # points still to go
    later_variance: float  # what further rounds add to a lead's

    @classmethod
    def of(cls, table, totals):
        highest = table.choose(max, totals.values())
        room = table.rules.target_score - 0.5 - highest.mean
        ends = chance(-room, highest.variance) if table.rounds_left else 1
        room = clip(room, -20, min(FAR, 20 * table.rounds_left))
        return cls(ends, room, 150 + 12 * max(room, 0))
