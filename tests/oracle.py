"""A slow, plain Skyjo, written from the rules page. It shares no code with the engine and is the judge of it.

It has no generator. `chance` tells it how each round was dealt, which card was drawn and who won a lot, and it
checks that each of those was possible. `events` counts what happened, so that a test can show what it reached.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

DECK = Counter({-2: 5, -1: 10, 0: 15} | dict.fromkeys(range(1, 13), 10))
COLUMNS = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
ROWS = [[0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8, 11]]
FLIP, DRAW, TAKE = 12, 24, 25


@dataclass
class Card:
    value: int
    face_up: bool = False


class Oracle:
    """`chance` has `deal()`, which gives the grids and the first discard, `draw()` and `lot()`."""

    def __init__(
        self,
        chance,
        num_players=2,
        target_score=100,
        max_rounds=200,
        max_turns=100,
        penalty="beaten",
        clear_rows=False,
        columns=4,
        copies=DECK,
        with_replacement=False,
    ):
        self.chance = chance
        self.seats = list(range(num_players))
        self.target_score = target_score
        self.max_rounds = max_rounds
        self.max_turns = max_turns
        self.penalty = penalty
        self.clear_rows = clear_rows
        self.cards_each = 3 * columns
        self.deck = Counter(copies)
        self.with_replacement = with_replacement
        self.totals = [0] * num_players
        self.rounds = []  # (scores, finisher)
        self.winners = []
        self.events = Counter()
        self.deal(starter=None)

    def deal(self, starter):
        grids, first_discard = self.chance.deal()
        assert [len(grid) for grid in grids] == [self.cards_each] * len(self.seats)
        self.draw_pile, self.taken = self.deck.copy(), Counter()
        # None where a card has left, or none was dealt.
        self.grids = [[Card(self.take(value)) for value in grid] + [None] * (12 - len(grid)) for grid in grids]
        self.discards = [self.take(first_discard)]
        self.reshuffled = False
        self.starter = starter
        self.finisher = None
        self.turns = [0] * len(self.seats)
        self.held = None
        self.phase = "opening"
        self.player = 0

    def take(self, value):
        """This card off the draw pile. With replacement, a copy of it."""
        assert self.draw_pile[value] > 0, f"the draw pile holds no {value}"
        if self.with_replacement:
            self.taken[value] += 1
            self.events["more than the deck has"] += self.taken[value] > self.deck[value]
            self.events["more than 150 cards in a round"] += self.taken.total() == 151
        else:
            self.draw_pile[value] -= 1
        return value

    def face_down(self, seat):
        return [slot for slot, card in enumerate(self.grids[seat]) if card and not card.face_up]

    def legal_actions(self):
        if self.phase == "over":
            return []
        if self.phase == "choosing":
            return [DRAW, TAKE]
        places = [slot for slot, card in enumerate(self.grids[self.player]) if card]
        flips = [FLIP + slot for slot in self.face_down(self.player)]
        return {"opening": flips, "drawn": places + flips, "taken": places}[self.phase]

    def step(self, action):
        assert action in self.legal_actions()
        grid = self.grids[self.player]
        if self.phase == "opening":
            grid[action - FLIP].face_up = True
            self.continue_opening()
        elif action == TAKE:
            self.held, self.phase = self.discards.pop(), "taken"
        elif action == DRAW:
            self.held, self.phase = self.draw(), "drawn"
        elif action < FLIP:
            self.discards.append(grid[action].value)
            grid[action] = Card(self.held, face_up=True)
            self.end_turn()
        else:
            self.discards.append(self.held)
            grid[action - FLIP].face_up = True
            self.end_turn()

    def continue_opening(self):
        if len(self.face_down(self.player)) > self.cards_each - 2:
            return
        if self.player != self.seats[-1]:
            self.player += 1
            return
        self.phase = "choosing"
        self.player = self.highest_opening() if self.starter is None else self.starter

    def highest_opening(self):
        sums = [sum(card.value for card in grid if card and card.face_up) for grid in self.grids]
        highest = [seat for seat in self.seats if sums[seat] == max(sums)]
        if len(highest) == 1:
            return highest[0]
        self.events["lot"] += 1
        winner = self.chance.lot()
        assert winner in highest, f"the lot was between {highest}, and {winner} won it"
        return winner

    def draw(self):
        if self.draw_pile.total() == 0:
            self.events["second reshuffle" if self.reshuffled else "reshuffle"] += 1
            self.draw_pile = Counter(self.discards[:-1])
            self.discards = self.discards[-1:]
            self.reshuffled = True
        return self.take(self.chance.draw())

    def matches(self, grid):
        """The slots that match at this moment."""
        shown = [card.value if card and card.face_up else None for card in grid]
        in_columns, in_rows = set(), set()
        for column in COLUMNS:
            values = {shown[slot] for slot in column}
            if len(values) == 1 and None not in values:
                in_columns.update(column)
        for row in ROWS if self.clear_rows else []:
            for value, group in groupby((slot for slot in row if grid[slot]), key=lambda slot: shown[slot]):
                run = list(group)
                if value is not None and len(run) >= 3:
                    in_rows.update(run)
                    self.events["row of four"] += len(run) == 4
                    self.events["row across a gap"] += run[-1] - run[0] > 3 * (len(run) - 1)
        self.events["column"] += bool(in_columns)
        self.events["row"] += bool(in_rows)
        self.events["row and column together"] += bool(in_columns and in_rows)
        return sorted(in_columns | in_rows)

    def clear(self, grid):
        """Remove whatever matches until nothing does, and say whether anything left."""
        waves = 0
        while slots := self.matches(grid):
            waves += 1
            for slot in slots:
                self.events["negative card cleared"] += grid[slot].value < 0
                self.discards.append(grid[slot].value)
                grid[slot] = None
        self.events["chain of clears"] += waves > 1
        return waves > 0

    def end_turn(self):
        self.held = None
        self.clear(self.grids[self.player])
        self.turns[self.player] += 1
        if not self.face_down(self.player):
            if self.finisher is None:
                self.finisher = self.player
                self.events["last seat finishes"] += self.player == self.seats[-1]
                self.events["finish on the last allowed turn"] += self.turns[self.player] == self.max_turns
            else:
                self.events["second player runs out"] += 1
        self.player = (self.player + 1) % len(self.seats)
        self.phase = "choosing"
        if self.player == self.finisher:
            self.end_round()
        elif self.finisher is None and min(self.turns) >= self.max_turns:
            self.events["turn limit"] += 1
            self.end_round()

    def end_round(self):
        for grid in self.grids:
            for card in filter(None, grid):
                card.face_up = True
            self.events["clear at the final reveal"] += self.clear(grid)
        scores = [sum(card.value for card in grid if card) for grid in self.grids]
        self.events["score below zero"] += min(scores) < 0
        self.events["score below any with the standard deck"] += min(scores) < -17
        if self.finisher is not None and self.is_doubled(scores):
            self.events["doubled"] += 1
            scores[self.finisher] *= 2
        self.rounds.append((scores, self.finisher))
        self.totals = [total + score for total, score in zip(self.totals, scores, strict=True)]
        if max(self.totals) >= self.target_score or len(self.rounds) == self.max_rounds:
            self.end_match()
        else:
            self.deal(starter=self.finisher)

    def is_doubled(self, scores):
        own = scores[self.finisher]
        best_other = min(score for seat, score in enumerate(scores) if seat != self.finisher)
        self.events["finisher tied"] += best_other == own > 0
        self.events["finisher beaten at zero or less"] += best_other < own <= 0
        if own <= 0 or self.penalty == "off":
            return False
        return best_other < own or (best_other == own and self.penalty == "tied_or_beaten")

    def end_match(self):
        self.winners = [seat for seat in self.seats if self.totals[seat] == min(self.totals)]
        self.events["shared win"] += len(self.winners) > 1
        self.events["round limit"] += max(self.totals) < self.target_score
        self.events["target met exactly"] += max(self.totals) == self.target_score
        self.phase, self.player = "over", None

    def cards(self, empty):
        return [[card.value if card else empty for card in grid] for grid in self.grids]

    def shown(self, hidden, empty):
        return [[empty if not card else card.value if card.face_up else hidden for card in grid] for grid in self.grids]

    def held_as_seen_by(self, seat):
        return self.held if self.phase == "taken" or seat == self.player else None

    def pools(self, seat):
        """The cards that `seat` knows the next draw, and the next card turned up, to come from."""
        if self.with_replacement:
            return self.deck, self.deck
        face_down = Counter(card.value for grid in self.grids for card in grid if card and not card.face_up)
        undrawn = self.draw_pile.copy()
        if self.phase == "drawn" and seat != self.player:
            undrawn[self.held] += 1
        if not self.reshuffled:
            face_down = undrawn = face_down + undrawn
        if self.draw_pile.total() == 0:
            undrawn = Counter(self.discards[:-1])
        return undrawn, face_down
