"""One match, for people and programs that move a step at a time."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import ACTIONS, DRAW, GAME, HIDDEN, NOBODY, TABLE, Array
from skyjo_env.rules import Rules, new_games
from skyjo_env.view import Grids, View, actions_in, grids_of, seat_or_none


@dataclass(frozen=True)
class Round:
    """A round that has been scored."""

    scores: tuple[int, ...]  # after doubling
    finisher: int | None  # None if the turn limit or a forfeit ended the round
    doubled: bool
    turns: int
    grids: Grids  # as scored: turned up and cleared


@dataclass
class RoundLog:
    """All that chance and the players did in one round."""

    cards: list[int]  # the face-down cards by player and slot, then the first discard if the round was dealt whole
    lot: int
    actions: list[int] = field(default_factory=list)
    draws: list[int] = field(default_factory=list)


class Game:
    """A match of Skyjo.

    `deck` gives the first cards of round one, as dealt: player 0's slots, player 1's, ..., the first discard, the
    draws. `match` and `purpose` pick another of the seed's matches; without a seed every game is new.
    """

    def __init__(
        self,
        rules: Rules = Rules(),  # noqa: B008 (frozen)
        seed: int | None = None,
        deck: Iterable[int] | None = None,
        *,
        match: int = 0,
        purpose: str = "play",
    ) -> None:
        key = derive(checks.stream(seed, purpose), checks.integer("match", match, 0, checks.MAX_MATCH))
        self._begin(rules, key, checks.deck(deck), None)

    @classmethod
    def from_key(cls, rules: Rules, key: int, deck: Iterable[int] | None = None, position: View | None = None) -> Self:
        """The match that an engine key names, from its first deal or from `position`."""
        game = cls.__new__(cls)
        game._begin(rules, checks.integer("key", key, -(2**63), 2**63 - 1), checks.deck(deck), position)
        return game

    @classmethod
    def from_view(cls, view: View, seed: int | None = None) -> Self:
        """A game that looks like `view` to its player, with all that they cannot see dealt anew."""
        if not isinstance(view, View):
            raise ValueError(f"expected a View, not {type(view).__name__}")
        if view.phase == "reveal":
            raise ValueError("nobody is left to move in this round: resample the view before its last move")
        return cls.from_key(view.rules, checks.stream(seed, "resample"), position=view)

    def _begin(self, rules: Rules, key: int, deck: Array, position: View | None) -> None:
        self.rules = rules
        self._games = new_games(rules, 1)
        if position is None:
            calls.begin_match(self._games, key)
        else:
            self._games["table"], self._games["secret"]["key"] = position.tables, key
            calls.guess_drawn(self._games)
        if position is not None or len(deck):
            calls.deal_again(self._games, deck, position is None)
        self._to_move = int(self._table["to_move"])
        self._deck: list[int] = deck.tolist()
        self._position = None if position is None else self.view(max(self._to_move, 0))
        self._rounds: list[Round] = []
        self._logs = [self._log_deal(whole=position is None)]
        self._forfeited = False

    @property
    def _table(self) -> Any:
        return self._games[0]["table"]

    def _log_deal(self, whole: bool) -> RoundLog:
        table, secret = self._table, self._games[0]["secret"]
        cards = secret["cards"][table["grid"] == HIDDEN].tolist()
        return RoundLog([*cards, int(table["discard"])] if whole else cards, int(secret["lot"]))

    @property
    def player(self) -> int | None:
        """Who moves; None once the match is over."""
        return None if self._to_move == NOBODY else self._to_move

    @property
    def over(self) -> bool:
        return self._to_move == NOBODY

    @property
    def totals(self) -> tuple[int, ...]:
        return tuple(self._table["totals"][: self.rules.num_players].tolist())

    @property
    def winners(self) -> tuple[int, ...]:
        """The seats that share the win; none before the match is over."""
        return tuple(seat for seat in range(self.rules.num_players) if self.over and calls.share(self._games, seat))

    @property
    def rounds(self) -> tuple[Round, ...]:
        return tuple(self._rounds)

    @property
    def actions(self) -> list[int]:
        """Every action so far."""
        return [action for log in self._logs for action in log.actions]

    @property
    def cards(self) -> Grids:
        """`[player][slot]`, face-down cards too, or EMPTY. For analysis, never for agents."""
        grid = self._table["grid"]
        return grids_of({"grid": np.where(grid == HIDDEN, self._games[0]["secret"]["cards"], grid)}, self.rules)

    def legal_actions(self) -> list[int]:
        return actions_in(calls.legal_in_game(self._games))

    def view(self, player: int) -> View:
        player = checks.integer("player", player, 0, self.rules.num_players - 1)
        tables = np.empty(1, TABLE)
        calls.look_at(self._games, player, tables)
        return View(self.rules, player, tables.tobytes())

    def step(self, action: int) -> bool:
        """Make a move, and say whether it ended a round; the next round is then dealt already."""
        if type(action) is not int or not 0 <= action < ACTIONS:
            action = checks.action(action)
        outcome, self._to_move, held = calls.step(self._games, action)
        if outcome == calls.REFUSED:
            raise self.view(max(self._to_move, 0)).refusal(action)
        log = self._logs[-1]
        log.actions.append(action)
        if action == DRAW:
            log.draws.append(held)
        if outcome == calls.MOVED:
            return False
        self._log_round()
        if not self.over:
            self._logs.append(self._log_deal(whole=True))
        return True

    def forfeit(self) -> None:
        """End the match against the player to move, whose total becomes more than any match can reach."""
        if self.over:
            raise IllegalAction("nobody can forfeit: the match is over")
        calls.forfeit(self._games)
        self._to_move, self._forfeited = NOBODY, True
        self._log_round()

    def _log_round(self) -> None:
        scored = self._games[0]["scored"]
        scores = tuple(scored["scores"][: self.rules.num_players].tolist())
        finisher, grids = seat_or_none(scored["finisher"]), grids_of(scored, self.rules)
        doubled = finisher is not None and scores[finisher] != sum(card for card in grids[finisher] if card < HIDDEN)
        self._rounds.append(Round(scores, finisher, doubled, int(scored["turns"]), grids))

    def copy(self) -> Self:
        """An independent game, in which the same actions give the same future."""
        other = type(self).__new__(type(self))
        other.__dict__.update(self.__dict__)
        other._games = np.frombuffer(bytearray(self._games.tobytes()), GAME)
        other._rounds = self._rounds.copy()
        other._logs = [*self._logs[:-1], copy.deepcopy(self._logs[-1])]  # only the last one still grows
        return other

    __copy__ = copy

    def resample(self, player: int, seed: int | None = None) -> Self:
        """A game that looks the same to `player`, with all that they cannot see dealt anew, and no history."""
        return self.from_view(self.view(player), seed)

    def to_json(self) -> str:
        """A record of the match so far. It holds the face-down cards: never show it to a player of a running match."""
        from skyjo_env import record

        return record.write(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Game":
        from skyjo_env import record

        return record.read(text)

    def replay(self) -> Iterator[tuple["Game", int]]:
        """Each action so far, with the game as it stood before it. That is one moving game: copy it to keep it."""
        from skyjo_env import record

        return record.replay(self)
