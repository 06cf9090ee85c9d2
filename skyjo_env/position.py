"""`Position`, a position written out in plain values, and the checks that make it safe to play from."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from skyjo_env import checks
from skyjo_env.deck import counts_of
from skyjo_env.engine import calls
from skyjo_env.engine.state import (
    EMPTY,
    HIDDEN,
    HIGHEST,
    LOWEST,
    NOBODY,
    OPENING_FLIPS,
    ROWS,
    SLOTS,
    VALUES,
    WORST_SCORE,
    Array,
    Phase,
)
from skyjo_env.render.words import place_name
from skyjo_env.rules import Rules, best_score, checked_rules, new_games
from skyjo_env.view import View, listed_cards, seat_or_none, slot_bits


class Place(NamedTuple):
    """The part of a `Position` that an `ImpossiblePosition` error blames, such as a slot, a total or a pile.

    If `part` is "grid" and `slot` is None, the place is the whole grid of `player`.
    """

    part: Literal["grid", "total", "discard", "held", "buried", "pile"]
    player: int | None = None
    slot: int | None = None

    def __str__(self) -> str:
        if self.player is None:
            names = {"discard": "discard", "held": "held card", "buried": "discard pile", "pile": "draw pile"}
            return f"the {names[self.part]}"
        player = f"player {self.player + 1}"
        if self.slot is not None:
            return f"{player}, {place_name(self.slot)}"
        return f"{player}'s total" if self.part == "total" else player


class ImpossiblePosition(ValueError):
    """Raised for a position that play cannot reach. Its `places` are the slots, piles or totals at fault."""

    def __init__(self, message: str, *places: Place) -> None:
        super().__init__(message)
        self.places = places


def _counted(cards: list[int]) -> Array:
    return np.bincount(np.array(cards, int) - LOWEST, minlength=VALUES)


@dataclass(frozen=True)
class Position:
    """What the player to move knows, written in plain values, to start a match from or to ask advice about.

    Nothing but `phase` is checked until `view` is called. Seats count from 0 in the fields, and from 1 in error
    messages.

    Example:
        >>> from skyjo_env import HIDDEN, Position, Rules
        >>> grids = [[5, 5] + [HIDDEN] * 10, [0, 8] + [HIDDEN] * 10]
        >>> view = Position(grids, totals=[34, 51], discard=5).view(Rules())
        >>> view.legal_actions
        [24, 25]
    """

    grids: list[list[int]]
    """The cards as `grids[seat][slot]`, each a value, `HIDDEN` or `EMPTY`.

    A grid always has twelve slots, with `EMPTY` in any columns that the rules lack.
    """
    totals: list[int]
    """Each seat's points from earlier rounds."""
    discard: int | None
    """The top card of the discard pile, or None if the only discard has just been taken."""
    held: int | None = None
    """The card in the hand of the player to move, in the two holding phases."""
    phase: Phase = Phase.CHOOSING
    """The stage of play. By default, the player is choosing between the two piles."""
    to_move: int | None = 0
    """The seat of the player to move, or None in a match that is over."""
    finisher: int | None = None
    """The seat of the first player with no face-down card left in this round, if there is one."""
    starter: int | None = None
    """The seat that takes this round's first turn, if that is known."""
    buried: list[int] = field(default_factory=list)
    """The discards below the top one, the uppermost last. Before a reshuffle, any left out count as unseen."""
    pile: list[int] | None = None
    """The draw pile's cards in any order, which are known only after a reshuffle."""
    round: int = 0
    """The number of the current round, from 0."""
    turns: int = 0
    """The number of turns completed in this round, by all players together."""
    scores: list[int] | None = None
    """Each seat's score in the last round, only in a match that is over."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "phase", Phase(checks.choice("phase", self.phase, list(map(str, Phase)))))

    @classmethod
    def of(cls, view: View) -> Self:
        """Return the position that a view shows.

        Args:
            view: The view of the player to move.
        """
        table = view.tables[0]
        return cls(
            grids=[list(grid) for grid in view.grids],
            totals=list(view.totals),
            discard=view.discard,
            held=view.held,
            phase=view.phase,
            to_move=view.to_move,
            finisher=view.finisher,
            starter=seat_or_none(table["starter"]),
            buried=list(view.discards[:-1]),
            pile=listed_cards(table["pile"]) if table["reshuffled"] else None,
            round=view.round,
            turns=view.turns,
            scores=table["scores"][: view.rules.num_players].tolist() if view.phase is Phase.OVER else None,
        )

    def view(self, rules: Rules) -> View:
        """Check the position, and return the view of the player to move.

        Args:
            rules: The rules of the match.

        Raises:
            ValueError: If play cannot go on from this position. The message names the player and the slot at fault.
        """
        self._check_grids(checked_rules(rules))
        self._check_scores(rules)
        self._check_turn(rules)
        unseen = self._unseen(rules)
        tables = new_games(rules, 1)["table"].copy()
        table = tables[0]
        players = rules.num_players
        grids = np.array(self.grids)
        table["grid"][:players] = grids
        table["totals"][:players] = self.totals
        table["scores"][:players] = self.scores or 0
        table["face_down"][:players] = slot_bits(grids == HIDDEN)
        table["empty"][:players] = slot_bits(grids == EMPTY)
        table["phase"] = list(Phase).index(self.phase)
        table["round"] = self.round
        table["turns"] = self.turns
        for name in "to_move", "finisher", "starter":
            table[name] = NOBODY if getattr(self, name) is None else getattr(self, name)

        for name in "discard", "held":
            table[name] = EMPTY if getattr(self, name) is None else getattr(self, name)
        table["beneath"] = self.buried[-1] if self.buried and self.phase != Phase.HOLDING_TAKEN else EMPTY
        if rules.with_replacement:
            table["unseen"] = unseen
            table["pile_size"] = unseen.sum()
        else:
            self._count_cards(table, unseen)

        for player in range(players):
            if slots := calls.matching(tables, player):
                places = [Place("grid", player, slot) for slot in range(SLOTS) if slots >> slot & 1]
                raise ImpossiblePosition(f"{places[0]}: these equal cards would have been cleared", *places)
        return View(rules, self.to_move or 0, tables.tobytes())

    def _count_cards(self, table: Any, unseen: Array) -> None:
        table["discards"] = _counted(self.buried if self.discard is None else [*self.buried, self.discard])
        table["unseen"] = unseen
        table["pile"] = _counted(self.pile or [])
        table["reshuffled"] = self.pile is not None
        face_down = sum(grid.count(HIDDEN) for grid in self.grids)
        spare = unseen.sum() - face_down
        if spare < 0 or (spare and self.pile is not None):
            raise ValueError(f"{unseen.sum()} cards are unseen, but {face_down} lie face down")
        table["pile_size"] = spare if self.pile is None else len(self.pile)

    def _check_grids(self, rules: Rules) -> None:
        if len(self.grids) != rules.num_players:
            raise ValueError(f"expected a grid for each of {rules.num_players} players, not {len(self.grids)}")
        for player, grid in enumerate(self.grids, start=1):
            if len(grid) != SLOTS:
                hint = f": fill up its {rules.columns} columns with EMPTY" if rules.slots < SLOTS else ""
                raise ValueError(f"player {player} has {len(grid)} slots, not {SLOTS}{hint}")
            for slot, card in enumerate(grid):
                if card not in (HIDDEN, EMPTY):
                    checks.integer(f"player {player}, {place_name(slot)}: a card", card, LOWEST, HIGHEST)
                place = Place("grid", player - 1, slot)
                column = grid[slot - slot % ROWS :][:ROWS]
                if card != EMPTY and slot >= rules.slots:
                    raise ImpossiblePosition(f"{place}: must be empty, as a grid has {rules.columns} columns", place)
                if card == EMPTY and not rules.clear_rows and column.count(EMPTY) != ROWS:
                    raise ImpossiblePosition(f"{place}: empty, but only whole columns are cleared", place)

    def _check_scores(self, rules: Rules) -> None:
        if self.scores is not None and self.phase != Phase.OVER:
            raise ValueError("a round has no scores before it ends")
        lowest = best_score(rules) * rules.max_rounds
        highest = rules.target_score + (WORST_SCORE if self.phase == Phase.OVER else -1)
        scores = [0] * rules.num_players if self.scores is None else self.scores
        if len(self.totals) != rules.num_players or len(scores) != rules.num_players:
            raise ValueError(f"expected a total for each of {rules.num_players} players, and as many scores or none")
        for player, (total, score) in enumerate(zip(self.totals, scores, strict=True), start=1):
            place = Place("total", player - 1)
            try:
                checks.integer(str(place), total, lowest, highest)
            except ValueError as error:
                raise ImpossiblePosition(str(error), place) from None
            # The upper bound allows for a forfeit, whose score can span the whole range of totals.
            checks.integer(f"player {player}'s score", score, best_score(rules), highest - lowest)

    def _check_turn(self, rules: Rules) -> None:
        if self.phase == Phase.REVEAL or (self.to_move is None) != (self.phase == Phase.OVER):
            raise ValueError("somebody must be to move, unless the match is over")
        for name in "to_move", "finisher", "starter":
            if getattr(self, name) is not None:
                checks.integer(name, getattr(self, name), 0, rules.num_players - 1)
        checks.integer("round", self.round, 0, rules.max_rounds - 1)
        checks.integer("turns", self.turns, 0, self._most_turns(rules))
        if (self.held is not None) != (self.phase in (Phase.HOLDING_DRAWN, Phase.HOLDING_TAKEN)):
            raise ImpossiblePosition(f"the held card does not fit the phase '{self.phase}'", Place("held"))
        if self.discard is None and (self.phase != Phase.HOLDING_TAKEN or self.buried):
            raise ImpossiblePosition("the top discard is missing", Place("discard"))
        if rules.with_replacement and self.pile is not None:
            raise ImpossiblePosition("with replacement nothing is reshuffled: leave out the draw pile", Place("pile"))
        played = self.buried or self.pile is not None or any(EMPTY in grid[: rules.slots] for grid in self.grids)
        if self.phase == Phase.OPENING and played:
            message = "nothing is cleared, covered or reshuffled during the opening"
            raise ImpossiblePosition(message, Place("grid", self.to_move))
        if self.to_move is None:
            return
        for player, grid in enumerate(self.grids):
            try:
                self._check_progress(player, self.to_move, rules.slots - grid.count(HIDDEN), rules)
            except ValueError as error:
                raise ImpossiblePosition(str(error), Place("grid", player)) from None

    def _most_turns(self, rules: Rules) -> int:
        limit = rules.max_turns * rules.num_players
        if self.to_move is None:
            return limit + rules.num_players - 1
        if self.phase == Phase.OPENING:
            return 0
        return limit - 1 if self.finisher is None else limit + (self.to_move - self.finisher - 1) % rules.num_players

    def _check_progress(self, player: int, to_move: int, turned: int, rules: Rules) -> None:
        """Raise ValueError unless `player` can have turned up exactly `turned` cards at this point of the round."""
        players = rules.num_players
        slots = rules.slots
        low = OPENING_FLIPS
        high = slots - 1
        when = "with a turn still to play"
        if self.phase == Phase.OPENING:
            low = OPENING_FLIPS if player < to_move else 0
            high = OPENING_FLIPS - 1 if player == to_move else low
            when = "at this point of the opening"
        if player == self.finisher:
            if player == to_move or self.phase == Phase.OPENING:
                raise ValueError(f"player {player + 1} has finished, so has no move in this round")
            low = slots
            high = slots
            when = "as the finisher"
        elif self.finisher is not None and (player - self.finisher) % players < (to_move - self.finisher) % players:
            high = slots
            when = "after their last turn"
        if not low <= turned <= high:
            allowed = f"{slots - high}" if low == high else f"{slots - high} to {slots - low}"
            raise ValueError(
                f"player {player + 1} has {slots - turned} cards face down, but must have {allowed} {when}"
            )

    def _unseen(self, rules: Rules) -> Array:
        """Count the unseen cards of each value, which are the deck minus every card whose place is known.

        If the rules draw cards with replacement, the whole deck is always unseen. Raises ValueError if the position has
        cards that the deck lacks.
        """
        known = [
            (Place("grid", player, slot), card)
            for player, grid in enumerate(self.grids)
            for slot, card in enumerate(grid)
            if card <= HIGHEST
        ]
        known += [] if self.discard is None else [(Place("discard"), self.discard)]
        known += [] if self.held is None else [(Place("held"), self.held)]
        known += [(Place("buried"), card) for card in self.buried]
        known += [(Place("pile"), card) for card in self.pile or []]
        counts: Counter[int] = Counter()
        for place, card in known:
            counts[checks.integer(f"{place}: a card", card, LOWEST, HIGHEST)] += 1
            if card not in rules.copies:
                raise ImpossiblePosition(f"{place}: the deck has no {card}", place)
            if counts[card] > rules.copies[card] and not rules.with_replacement:
                message = f"{place}: one {card} too many, as the deck has only {rules.copies[card]}"
                raise ImpossiblePosition(message, *dict.fromkeys(where for where, other in known if other == card))
        unseen: Array = counts_of(rules.copies) - _counted([] if rules.with_replacement else list(counts.elements()))
        return unseen
