"""The one loop that plays many matches between agents: under the vector environments, the arena and training."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skyjo_env import checks
from skyjo_env.agent import Agent, ask, ask_batch, check_agent
from skyjo_env.bots import Bot, bot_move, is_plain_bot
from skyjo_env.checks import IllegalAction
from skyjo_env.copies import Copies, playable
from skyjo_env.engine import calls, play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import PASS, first_illegal, step_and_log
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.state import GAME, NOBODY, OVER, Array, copy_records
from skyjo_env.game import Game
from skyjo_env.illegal import MASK_ADVICE, IllegalMode, IllegalOption, Played, replace_illegal
from skyjo_env.jit import assign, kernel
from skyjo_env.records.integrity import as_bytes, check_games, check_indices, restore_array
from skyjo_env.records.match_log import MatchLog
from skyjo_env.rules import Rules, checked_deck, checked_rules, new_games
from skyjo_env.spaces import Illegal, Reward, forfeits, reward_kind
from skyjo_env.view import View, tables_of
from skyjo_env.views import MoveLog, Views, prefetch_game

NOT_A_BOT = -1
FINISHED, _LOG_FULL = -1, -2  # in `waiting`, in place of an agent
_BOTS_KEY = -2  # a match's key derives its rounds from 0 up, and the bots' random bits from this


class Matches(NamedTuple):
    """The runner's arrays, a row for each game."""

    games: Array  # engine records, secrets included
    seats: Array  # [size, players]: the index of the agent in each seat
    waiting: Array  # [size]: the agent to move, or FINISHED
    rewards: Array  # [size, players] float32: added up until the caller zeroes them


class Runner:
    """`size` games, each seat taken by one of `agents`. An agent of None is the caller, who moves through `step`.

    Bots move inside the compiled call. A batched agent gets one call for all the games that wait on it. Any other
    has an object for each seat, from its `Copies`. With `record`, matches can be replayed.
    `illegal` and `illegal_penalty` are for the caller's moves, and `agents_illegal` for the agents'.
    """

    def __init__(
        self,
        rules: Rules,
        size: int,
        agents: Sequence[Agent | Copies | str | None],
        *,
        reward: Reward = "margin",
        illegal: IllegalMode = "raise",
        illegal_penalty: float | None = None,
        agents_illegal: Illegal = "raise",
        record: bool = False,
    ) -> None:
        self.rules = checked_rules(rules)
        self.size = checks.integer("size", size, 1, checks.MAX_GAMES)
        self.matches = Matches(
            games=new_games(rules, self.size),
            seats=np.zeros((self.size, rules.num_players), np.int64),
            waiting=np.full(self.size, FINISHED),
            rewards=np.zeros((self.size, rules.num_players), np.float32),
        )
        self.matches.games["table"]["phase"] = OVER
        self.matches.games["table"]["to_move"] = NOBODY
        self.log = MoveLog(self.size)
        self.starts = copy_records(self.matches.games) if record else None  # each game as it was dealt
        self.decks: dict[int, Array] = {}  # by row, where the deal was stacked
        self.positions: dict[int, View] = {}  # by row, where a recorded match began at one
        self._reward = reward_kind(reward, rules)
        self.illegal = IllegalOption(illegal, illegal_penalty)
        self._agents_forfeit = forfeits(agents_illegal)
        self._instances: dict[int, dict[int, tuple[Copies, Agent]]] = {}  # by row and seat
        self.set_agents(agents)

    def set_agents(self, agents: Sequence[Agent | Copies | str | None]) -> None:
        """Say who each index in `seats` stands for, in running matches too."""
        given = [Bot(agent) if isinstance(agent, str) else agent for agent in agents]
        loaded = [agent.agent if isinstance(agent, Copies) else agent for agent in given]
        for agent in loaded:
            if agent is not None:
                check_agent(agent, self.rules)
        if len(loaded) <= self.matches.seats[self.matches.waiting != FINISHED].max(initial=0):
            raise ValueError(f"{len(loaded)} agents are too few for the seats that are taken")
        self.agents = loaded
        self.players = [each if each is None or isinstance(each, Copies) else playable(each) for each in given]
        self._bots = np.array([agent.number if is_plain_bot(agent) else NOT_A_BOT for agent in loaded])
        self._asked = [index for index, agent in enumerate(loaded) if agent is not None and not is_plain_bot(agent)]

    def start(
        self,
        rows: Array,
        stream: int | Array,
        matches: Array,
        seats: Array,
        deck: Array | None = None,
        positions: Mapping[int, View] | None = None,
    ) -> None:
        """Deal match `matches[i]` of `checks.stream(...)` in game `rows[i]`, seated as `seats[i]`. Nobody moves yet.

        `stream` may be an array, with one for each match. Match i begins at the mover's view `positions[i]`, if any.
        """
        rows = np.arange(self.size)[rows]
        seats = np.asarray(seats)
        numbers = np.asarray(matches)
        if seats.size and not (seats.dtype.kind in "biu" and 0 <= seats.min() <= seats.max() < len(self.agents)):
            raise ValueError(f"a seat must name one of the {len(self.agents)} agents by its index")
        if rows.ndim != 1 or numbers.shape != rows.shape or (numbers.size and numbers.dtype.kind not in "iu"):
            raise ValueError("expected a list of games, and a whole match number for each")
        streams = np.empty(len(rows), np.int64)
        cards = checked_deck(deck, self.rules)
        streams[:] = stream if isinstance(stream, np.ndarray) else checks.key("stream", stream)
        self.matches.seats[rows] = seats
        play.begin_matches(self.matches.games, rows, streams, numbers.astype(np.int64))
        for row in rows.tolist() if len(cards) or self.decks else ():
            self.decks.pop(row, None)
            if len(cards):
                self.decks[row] = cards
                calls.deal_again(self.matches.games[row : row + 1], cards, True)
        if positions:
            play.begin_at_positions(self.matches.games, rows[list(positions)], tables_of(positions.values()))
        self.begin(rows)
        if positions and self.starts is not None:
            self.positions |= {rows.item(index): view for index, view in positions.items()}

    def begin(self, rows: Array) -> None:
        """Play these games on from whatever `matches.games` and `matches.seats` hold, as matches with no past."""
        games = self.matches.games
        self.log.lengths[rows] = 0
        self.matches.waiting[rows] = self.matches.seats[rows, games["table"]["to_move"][rows]]
        if self.starts is not None:
            _copy_games(games, rows, self.starts)
        for row in rows.tolist() if self.positions else ():
            self.positions.pop(row, None)
        self._release(rows.tolist() if self._instances else [])

    def step(self, actions: Array, idle: Array | None = None) -> Played | None:
        """Move in each game that is neither finished nor `idle`, then `run`.

        Returns:
            Under `illegal="random"`, what became of the actions. Otherwise None.

        Raises:
            IllegalAction: Under `illegal="raise"`, if one move is illegal. Then none is made.
        """
        actions = checks.actions(actions, self.size)
        actions[self.matches.waiting == FINISHED] = PASS
        if idle is not None:
            actions[idle] = PASS
        if self.illegal.raises and (row := first_illegal(self.matches.games, actions)) != NOBODY:
            raise IllegalAction(f"game {row}: {self.views(np.array([row]))[0].refusal(actions[row])}. {MASK_ADVICE}")
        if not self.illegal.replaces:
            self.run(actions)
            return None
        played = replace_illegal(self.matches.games, actions)
        movers = self.matches.games["table"]["to_move"]
        self.matches.rewards[played.illegal, movers[played.illegal]] -= self.illegal.penalty
        self.run(played.played_action.copy())
        return played

    def run(self, actions: Array | None = None, stop: threading.Event | None = None) -> None:
        """Let the agents move until every game is finished or waits on the caller, or until `stop` is set.

        `actions` are first moves, legal or PASS, which are not checked and are overwritten.
        """
        actions = np.full(self.size, PASS) if actions is None else actions
        while not (stop and stop.is_set()):
            busy = _advance(*self.matches, self.log.moves, self.log.lengths, self._bots, self._reward, actions)
            if busy:
                self.log.make_room()
            for index in self._asked:
                if len(rows := (self.matches.waiting == index).nonzero()[0]):
                    actions[rows] = self._ask(index, rows)
                    busy = True
            if not busy:
                break
        self._release([row for row in self._instances if self.matches.waiting[row] == FINISHED])

    def _ask(self, index: int, rows: Array) -> Array | list[int]:
        player = self.players[index]
        forfeit = self._agents_forfeit
        if not isinstance(player, Copies):
            return ask_batch(player, self.log.views(self.rules, self.matches.games, rows), rows, forfeit=forfeit)
        seats = self.matches.games["table"]["to_move"][rows].tolist()
        return [
            ask(self._seated(player, row, seat), self.view(row, seat), row, forfeit=forfeit)
            for row, seat in zip(rows.tolist(), seats, strict=True)
        ]

    def _seated(self, copies: Copies, row: int, seat: int) -> Agent:
        seated = self._instances.setdefault(row, {})
        if seat not in seated:
            # Hashed, since the match's key itself would tell the cards.
            key = int(self.matches.games[row]["secret"]["key"]) % 2**64
            seated[seat] = copies, copies.acquire(checks.stream(key, f"seat {seat}") % 2**32)
        return seated[seat][1]

    def _release(self, rows: list[int]) -> None:
        for row in rows:
            for copies, agent in self._instances.pop(row, {}).values():
                copies.release(agent)

    def close(self) -> None:
        """Free the agents' objects for other games."""
        self._release(list(self._instances))

    def state_dict(self) -> dict[str, Any]:
        """The running games, as their `layout` and new arrays with a row for each. It holds the face-down cards."""
        log = self.log
        games = {"games": self.matches.games} | ({} if self.starts is None else {"starts": self.starts})
        arrays = {"seats": self.matches.seats, "lengths": log.lengths, "numbers": log.numbers}
        arrays["moves"] = log.moves[:, : log.lengths.max()]
        copied = {name: array.copy() for name, array in arrays.items()}
        return {"layout": str(GAME)} | copied | {name: as_bytes(records) for name, records in games.items()}

    def load_state_dict(self, state: Mapping[str, Any], allowed: Iterable[Rules] = ()) -> bool:
        """Put the games where they stood, under the runner's rules or others that are `allowed`.

        Returns False, and does nothing, if a release has changed the engine's records since.
        """
        if state["layout"] != str(GAME):
            return False
        log = self.log
        games, seats, waiting, rewards = self.matches
        allowed = [self.rules, *allowed]
        self.close()
        for name, array in {"games": games, "seats": seats, "lengths": log.lengths, "numbers": log.numbers}.items():
            restore_array(array, state[name])
        check_games(games, allowed)
        check_indices(seats, 0, len(self.agents) - 1)
        check_indices(log.lengths, 0, longest := np.shape(state["moves"])[-1])
        while log.moves.shape[1] <= longest:
            log.make_room()
        restore_array(log.moves[:, :longest], state["moves"])
        waiting[:] = seats[np.arange(self.size), games["table"]["to_move"]]
        rewards[:] = 0
        if self.starts is not None:
            restore_array(self.starts, state["starts"])
            check_games(self.starts, allowed)
            if self._asked:
                self._show_past()
        return True

    def _show_past(self) -> None:
        """Ask the agents about each of their moves so far, so that they remember their matches."""
        games = self.matches.games
        seats = self.matches.seats
        lengths = self.log.lengths
        tables = self.match_log().replay(with_steps=True).steps["table"]
        now = copy_records(games)
        ends = lengths.copy()
        for move in range(ends.max()):
            rows = np.flatnonzero(ends > move)
            games["table"][rows] = tables[(ends.cumsum() - ends)[rows] + move]
            lengths[rows] = move
            movers = seats[rows, games["table"]["to_move"][rows]]
            for index in set(self._asked).intersection(movers.tolist()):
                self._ask(index, rows[movers == index])
        games[:] = now
        lengths[:] = ends

    def views(self, rows: Array) -> Views:
        """What the player to move knows, in each of these running games."""
        rows = np.arange(self.size)[rows]
        if (self.matches.waiting[rows] == FINISHED).any():
            raise ValueError("nobody is to move in a finished game")
        return self.log.views(self.rules, self.matches.games, rows)

    def view(self, row: int, seat: int) -> View:
        return self.log.view(self.rules, self.matches.games, row, seat)

    def match_log(self) -> MatchLog:
        """Each game's match so far. Not a copy."""
        if self.starts is None:
            raise ValueError("only a runner made with record=True keeps its games")
        return MatchLog(self.starts, self.matches.seats, self.log.moves, self.log.lengths)

    def game(self, row: int) -> Game:
        """That game with its history."""
        row = checks.integer("row", row, 0, self.size - 1)
        return Game.from_log(self.match_log(), row, self.rules, self.decks.get(row), self.positions.get(row))


@kernel
def _copy_games(games: Array, rows: Array, copies: Array) -> None:
    for row in rows:
        assign(copies[row], games[row])


@kernel
def _advance(
    games: Array,
    seats: Array,
    waiting: Array,
    rewards: Array,
    moves: Array,
    lengths: Array,
    bots: Array,
    reward: int,
    actions: Array,
) -> bool:
    """Use up `actions`, leaving PASS, and let the bots move. Says whether a game stopped for want of room to log."""
    log_full = False
    for row in range(len(games)):
        prefetch_game(games, moves, lengths, row + 2)
        game = games[row]
        action = actions[row]
        length = lengths[row]
        actions[row] = PASS
        waiting[row] = FINISHED
        bots_key = derive(game.secret.key, _BOTS_KEY)
        while game.table.phase != OVER:
            if length == moves.shape[1]:
                log_full = True
                waiting[row] = _LOG_FULL
                break
            if action == PASS:
                agent = seats[row, game.table.to_move]
                if bots[agent] == NOT_A_BOT:
                    waiting[row] = agent
                    break
                action = bot_move(bots[agent], game.table, derive(bots_key, length))
            if step_and_log(game, action, moves, row, length):
                pay(game.scored, reward, rewards[row])
            action = PASS
            length = length + 1
        lengths[row] = length
    return log_full
