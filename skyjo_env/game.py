"""`Game`, which plays one match a move at a time."""

import reprlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls
from skyjo_env.engine.chance import LOTS, derive
from skyjo_env.engine.moves import FORFEIT, MOVE
from skyjo_env.engine.state import ACTIONS, DRAW, GAME, HIDDEN, HIGHEST, LOWEST, NOBODY, TABLE, Array, Phase
from skyjo_env.records.match_log import MatchLog
from skyjo_env.records.record import Record, Round, RoundLog, checked_names
from skyjo_env.rules import Rules, checked_deck, new_games
from skyjo_env.view import Grids, View, actions_in, grids_of, new_game_numbers, seat_or_none


class Game:
    """One match of Skyjo, played a move at a time.

    A game knows the face-down cards, so give an agent only its `view`. Printing a game shows the table, without the
    value of a drawn card.

    Args:
        rules: The rules of the match.
        seed: An integer from 0 to 2**128 - 1, which names a series of matches. By default, a random one.
        deck: The first cards of round one, in the order in which they are dealt. That is player 0's slots, player 1's
            and so on, then the first discard, and then the draws. The seed deals the rest.
        match: Which match of the seed's series to play, from 0.
        purpose: A label that is hashed with the seed, so that the same seed deals other matches for another purpose.

    Attributes:
        rules: The `Rules` of the match.

    Raises:
        ValueError: If an argument is invalid, or `deck` has cards that the rules' deck lacks.

    Example:
        >>> from skyjo_env import Bot, Game, Rules
        >>> game = Game(Rules(num_players=3), seed=7)
        >>> bot = Bot("greedy")
        >>> while not game.over:
        ...     round_over = game.step(bot.act(game.view(game.player)))
        >>> max(game.totals) >= 100
        True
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
        self._begin(rules, key, deck, None)

    @classmethod
    def from_key(cls, rules: Rules, key: int, deck: Iterable[int] | None = None, start: View | None = None) -> Self:
        """Start a match from the 64-bit seed `key`, which the environments derive from a user's seed.

        Args:
            rules: The rules of the match.
            key: The signed 64-bit integer from which the engine derives all of the match's deals.
            deck: The first cards to deal, as for the constructor.
            start: The view of the player to move, to start from that position and not from a new deal.

        :meta private:
        """
        game = cls.__new__(cls)
        game._begin(rules, checks.key("key", key), deck, start)
        return game

    @classmethod
    def from_view(cls, view: View, seed: int | None = None) -> Self:
        """Return a determinization of a view, which is a game that fits all that the view's player knows.

        The cards that the player cannot see are dealt at random. The game has no history.

        Args:
            view: What the player knows.
            seed: Decides the unseen cards and all later deals. By default, a random one.

        Raises:
            ValueError: If the view is in `Phase.REVEAL`, where nobody is left to move in the round.
        """
        if not isinstance(view, View):
            raise ValueError(f"expected a View, not {type(view).__name__}")
        if view.phase is Phase.REVEAL:
            raise ValueError("nobody is left to move in this round: resample the view before its last move")
        game = cls.__new__(cls)
        game._begin(view.rules, checks.stream(seed, "resample"), None, view)
        return game

    @classmethod
    def from_log(
        cls, log: MatchLog, row: int, rules: Rules, deck: Array | None = None, start: View | None = None
    ) -> Self:
        """Rebuild one match from a log of many matches' starting states and moves, by playing its moves again.

        Args:
            log: The log of many matches.
            row: The index of the match in the log.
            rules: The rules of the match.
            deck: The cards that were fixed to be dealt first, if any.
            start: The position that the match started from, if any.

        :meta private:
        """
        game = cls.from_key(rules, log.starts[row]["secret"]["key"], deck, start)
        for action in log[row : row + 1].actions[0, : log.lengths[row]].tolist():
            if action == FORFEIT:
                game.forfeit()
            else:
                game.step(action)
        return game

    def _begin(self, rules: Rules, key: int, stacked: Iterable[int] | None, position: View | None) -> None:
        self.rules = rules
        deck = checked_deck(stacked, rules)
        self.state = new_games(rules, 1)  # one `GAME` record, hidden cards included, in an array for kernels
        if position is None:
            calls.begin_match(self.state, key)
        else:
            self.state["table"] = position.tables
            self.state["secret"]["key"] = key
            calls.guess_drawn(self.state)
        if position is not None or len(deck):
            calls.deal_again(self.state, deck, position is None)
        self._to_move = int(self._table["to_move"])
        self._rounds: list[Round] = []
        self._number = new_game_numbers(1)
        self._moves = array(MOVE.char)
        start = None if position is None else self.view(self.player or 0)
        self._record = Record(rules, key, deck.tolist(), start, [self._log_deal(whole=position is None)])

    def __repr__(self) -> str:
        return f"<Game of {self.rules.num_players}: rounds={len(self._rounds)}, totals={self.totals}, over={self.over}>"

    def __str__(self) -> str:
        return str(self.onlookers_view())

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Show the table when a notebook displays the game."""
        printer.text(str(self))

    @property
    def _table(self) -> Any:
        return self.state[0]["table"]

    def _log_deal(self, whole: bool) -> RoundLog:
        table = self._table
        secret = self.state[0]["secret"]
        cards = secret["cards"][table["grid"] == HIDDEN].tolist()
        return RoundLog([*cards, int(table["discard"])] if whole else cards, int(secret["lot"]))

    @property
    def player(self) -> int | None:
        """The seat of the player to move, or None once the match is over."""
        return None if self._to_move == NOBODY else self._to_move

    @property
    def over(self) -> bool:
        """Whether the match has ended."""
        return self._to_move == NOBODY

    @property
    def totals(self) -> tuple[int, ...]:
        """Each seat's points, summed over the rounds that have been scored."""
        return tuple(self._table["totals"][: self.rules.num_players].tolist())

    @property
    def winners(self) -> tuple[int, ...]:
        """The seats that share the lowest total. It is empty until the match is over."""
        return tuple(seat for seat in range(self.rules.num_players) if self.over and calls.share(self.state, seat))

    @property
    def forfeiter(self) -> int | None:
        """The seat that gave up the match by a forfeit, or None if none did.

        A forfeit raises that seat's total above any that play can reach. The added points are recorded as its score in
        the last entry of `rounds`, and no cards are scored in that round.
        """
        return self.totals.index(max(self.totals)) if self._record.forfeited else None

    @property
    def names(self) -> tuple[str, ...] | None:
        """The players' names by seat, or None until you set them. `to_json` saves them."""
        return self._record.names

    @names.setter
    def names(self, names: Sequence[str] | None) -> None:
        self._record.names = None if names is None else checked_names(names, self.rules)

    @property
    def rounds(self) -> tuple[Round, ...]:
        """The rounds that have been scored, in order."""
        return tuple(self._rounds)

    @property
    def actions(self) -> list[int]:
        """Every action played so far, in order."""
        return [action for log in self._record.rounds for action in log.actions]

    @property
    def cards(self) -> Grids:
        """The value of every card as `cards[player][slot]`, or `EMPTY` where there is none.

        It shows the face-down cards too, so use it for analysis and never give it to an agent.
        """
        grid = self._table["grid"]
        return grids_of({"grid": np.where(grid == HIDDEN, self.state[0]["secret"]["cards"], grid)}, self.rules)

    def legal_actions(self) -> list[int]:
        """Return the sorted actions that the player to move may take. The list is empty once the match is over."""
        return actions_in(calls.legal_in_game(self.state))

    def view(self, player: int) -> View:
        """Return what one player knows now.

        Args:
            player: The player's seat, from 0.

        Raises:
            ValueError: If there is no such seat.
        """
        player = checks.integer("player", player, 0, self.rules.num_players - 1)
        tables = np.empty(1, TABLE)
        calls.information_state_of(self.state, player, tables)
        return View(self.rules, player, tables.tobytes(), self._moves.tobytes(), self._number)

    def onlookers_view(self) -> View:
        """Return the view of a player who is not to move, which therefore does not show a drawn card."""
        return self.view(1 if self.player == 0 else 0)

    def step(self, action: int) -> bool:
        """Play an action for the player to move.

        Args:
            action: 0 to 11 put the held card in that slot, `FLIP + slot` turns that slot up, `DRAW` draws a card, and
                `TAKE` takes the top discard.

        Returns:
            Whether the move ended a round. The next round, if there is one, has then been dealt already.

        Raises:
            IllegalAction: If the action is not legal now. The game is unchanged.
        """
        if type(action) is not int or not 0 <= action < ACTIONS:
            action = checks.action(action)
        outcome, self._to_move, held, move = calls.step(self.state, action)
        if outcome == calls.REFUSED:
            raise self.view(self.player or 0).refusal(action)
        self._moves.append(move)
        log = self._record.rounds[-1]
        log.actions.append(action)
        if action == DRAW:
            log.draws.append(held)
        if outcome == calls.MOVED:
            return False
        self._log_round()
        if not self.over:
            self._record.rounds.append(self._log_deal(whole=True))
        return True

    def forfeit(self) -> None:
        """End the match as a loss for the player to move.

        The lowest total wins, so that player's total is set to one point more than the highest total that the rules let
        a player reach.

        Raises:
            IllegalAction: If the match is already over.
        """
        if self.over:
            raise IllegalAction("nobody can forfeit: the match is over")
        calls.forfeit(self.state)
        self._to_move = NOBODY
        self._record.forfeited = True
        self._log_round()

    def _log_round(self) -> None:
        scored = self.state[0]["scored"]
        scores = tuple(scored["scores"][: self.rules.num_players].tolist())
        finisher = seat_or_none(scored["finisher"])
        grids = grids_of(scored, self.rules)
        doubled = finisher is not None and scores[finisher] != sum(card for card in grids[finisher] if card < HIDDEN)
        self._rounds.append(Round(scores, finisher, doubled, int(scored["turns"]), grids))

    def copy(self) -> Self:
        """Return an independent copy, in which the same actions bring the same cards.

        `copy.deepcopy` and `pickle` do the same.
        """
        other = type(self).__new__(type(self))
        other.__dict__.update(self.__dict__)
        other.state = np.frombuffer(bytearray(self.state.tobytes()), GAME)
        other._rounds = self._rounds.copy()
        other._moves = self._moves[:]
        other._record = self._record.copy()
        return other

    __copy__ = copy

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        # Unpickling makes a new dtype object, and numba would keep each one for ever, so go back to the shared one.
        self.state = self.state.view(GAME)

    def resample(self, player: int, seed: int | None = None) -> Self:
        """Return a determinization for one player, which is `Game.from_view(self.view(player), seed)`.

        Args:
            player: The seat whose knowledge is kept. All that this player cannot see is dealt again.
            seed: Decides the unseen cards and all later deals. By default, a random one.
        """
        return self.from_view(self.view(player), seed)

    def to_json(self) -> str:
        """Return a record of the match so far, as JSON text that `Game.from_json` and `skyjo review` read.

        The record holds the face-down cards, so never show it to a player while the match is running.
        """
        from skyjo_env.records import json_record  # imported here, since pydantic would slow every start-up

        return json_record.write(self._record)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Rebuild a game from its record, and check every card and move on the way.

        Args:
            text: The result of `to_json`, from this release or an earlier one.

        Returns:
            The game as it stood when the record was made, with the same cards still to come.

        Raises:
            ValueError: If the text is not a game record, is damaged, or has a newer format.
        """
        from skyjo_env.records import json_record

        record = json_record.read(text)
        game = cls._at_start_of(record)
        for _ in game._follow(record):
            pass
        return game

    def replay(self) -> Iterator[tuple[Self, int]]:
        """Play the match again from its start, and pause before each action.

        Returns:
            An iterator of `(game, action)` pairs, with the game as it stood before the action. Every pair holds the
            same `Game` object, which moves on, so call its `copy` to keep a position.
        """
        game = self._at_start_of(self._record)
        # This keeps `Views.key` the same, so that a batched agent can rebuild its memory of the match.
        game._number = self._number
        return ((game, action) for action in game._follow(self._record.copy()))

    @classmethod
    def _at_start_of(cls, record: Record) -> Self:
        game = cls.__new__(cls)
        game._begin(record.rules, record.key, record.deck, record.position)
        game.names = record.names
        return game

    def _follow(self, record: Record) -> Iterator[int]:
        """Replay a stored match in this game, with the stored cards, and yield each action before it is played.

        Error messages number rounds, moves and players from 1.
        """
        try:
            for number, log in enumerate(record.rounds, start=1):
                place = f"round {number}"
                if len(self._record.rounds) != number:
                    raise ValueError("the match is over" if self.over else "the round before it has not ended")
                self._force_deal(log, first=number == 1)
                draws = iter(log.draws)
                for move, action in enumerate(log.actions, start=1):
                    place = f"round {number}, move {move}"
                    if len(self._rounds) == number or self.over:
                        raise ValueError("the round has ended already")
                    place += f" (player {(self.player or 0) + 1})"
                    yield action
                    if action not in (legal := self.legal_actions()):
                        raise ValueError(f"action {reprlib.repr(action)} is illegal: the legal ones are {legal}")
                    if action == DRAW:
                        self._force_draw(next(draws, None))
                    self.step(action)
                if next(draws, None) is not None:
                    raise ValueError("more cards are listed than were drawn")
            place = f"round {len(self._record.rounds)}"
            if len(self._record.rounds) != len(record.rounds):
                raise ValueError("its deal is missing")
            if record.forfeited:
                self.forfeit()
        except ValueError as error:
            raise ValueError(f"damaged game record: {place}: {error}") from None

    def _force_deal(self, log: RoundLog, first: bool) -> None:
        record = self._record
        expected = len(record.rounds[-1].cards)
        whole = not first or record.position is None
        if len(log.cards) != expected:
            raise ValueError(f"{len(log.cards)} cards are dealt, not {expected}")
        cards = checked_deck(log.cards + (record.deck[expected:] if first else []), self.rules)
        if not calls.deal_again(self.state, cards, whole):
            raise ValueError("the face-down cards are not among the unseen ones")
        self.state["secret"]["lot"] = checks.integer("the lot", log.lot, 0, LOTS - 1)
        record.rounds[-1] = self._log_deal(whole)

    def _force_draw(self, card: int | None) -> None:
        if card is None:
            raise ValueError("the drawn card is not listed")
        wanted = np.array([checks.integer("the drawn card", card, LOWEST, HIGHEST)], np.int8)
        if not calls.stack_draw(self.state, wanted):
            raise ValueError(f"the draw pile holds no {card}")
