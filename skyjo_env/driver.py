"""Plays many matches at once between any agents: under the vector environments, evaluation and best responses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skyjo_env import checks
from skyjo_env.agent import Agent, ask, check_agent
from skyjo_env.batch import PASS, first_illegal, prefetch_game, views_of
from skyjo_env.bots import Bot, bot_move
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls, play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.jit import kernel
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.state import NOBODY, OVER, Array
from skyjo_env.game import Game
from skyjo_env.rules import Rules, checked_rules, new_games
from skyjo_env.spaces import MASK_ADVICE, Illegal, Reward, forfeits, reward_kind
from skyjo_env.view import Views

NOT_A_BOT = -1
FINISHED, _LOG_FULL = -1, -2  # in `waiting`, in place of an agent
_BOTS_KEY = -2  # a match's key derives its rounds from 0 up, and the bots' random bits from this


class Matches(NamedTuple):
    """The driver's arrays, a row for each game."""

    games: Array  # engine records, secrets included
    seats: Array  # [size, players]: the index of the agent in each seat
    waiting: Array  # [size]: the agent to move, or FINISHED
    rewards: Array  # [size, players] float32: added up until the caller zeroes them
    moves: Array  # [size]: actions made in the match so far
    log: Array  # [size, room] int8: those actions, if they are recorded; otherwise there is no room


class Driver:
    """`size` games, each seat taken by one of `agents`. An agent of None is the caller, who moves through `step`.

    Bots move inside the compiled call. Any other agent gets one call for all the games that wait on it.
    """

    def __init__(
        self,
        rules: Rules,
        size: int,
        agents: Sequence[Agent | str | None],
        *,
        reward: Reward = "margin",
        illegal: Illegal = "raise",
        record: bool = False,
    ) -> None:
        self.rules, self.size = checked_rules(rules), checks.integer("size", size, 1, checks.MAX_GAMES)
        self.matches = Matches(
            games=new_games(rules, self.size),
            seats=np.zeros((self.size, rules.num_players), np.int64),
            waiting=np.full(self.size, FINISHED),
            rewards=np.zeros((self.size, rules.num_players), np.float32),
            moves=np.zeros(self.size, np.int64),
            log=np.zeros((self.size, 256 if record else 0), np.int8),
        )
        self.matches.games["table"]["phase"], self.matches.games["table"]["to_move"] = OVER, NOBODY
        self._reward, self._forfeits = reward_kind(reward, rules), forfeits(illegal)
        self.decks: dict[int, Array] = {}  # by row, where the deal was stacked
        self.set_agents(agents)

    def set_agents(self, agents: Sequence[Agent | str | None]) -> None:
        """Say who each index in `seats` stands for, in running matches too."""
        loaded = [Bot(agent) if isinstance(agent, str) else agent for agent in agents]
        for agent in loaded:
            if agent is not None:
                check_agent(agent, self.rules)
        if len(loaded) <= self.matches.seats[self.matches.waiting != FINISHED].max(initial=0):
            raise ValueError(f"{len(loaded)} agents are too few for the seats that are taken")
        self.agents = loaded
        self._bots = np.array([agent.number if type(agent) is Bot else NOT_A_BOT for agent in loaded])

    def start(self, rows: Array, stream: int, matches: Array, seats: Array, deck: Array | None = None) -> None:
        """Deal match `matches[i]` of `checks.stream(...)` in game `rows[i]`, seated as `seats[i]`. Nobody moves yet."""
        rows, seats, numbers = np.arange(self.size)[rows], np.asarray(seats), np.asarray(matches)
        if seats.size and not (seats.dtype.kind in "biu" and 0 <= seats.min() <= seats.max() < len(self.agents)):
            raise ValueError(f"a seat must name one of the {len(self.agents)} agents by its index")
        if rows.ndim != 1 or numbers.shape != rows.shape or (numbers.size and numbers.dtype.kind not in "iu"):
            raise ValueError("expected a list of games, and a whole match number for each")
        stream, cards = checks.key("stream", stream), checks.deck(deck)
        self.matches.seats[rows] = seats
        _start(self.matches, rows, stream, numbers.astype(np.int64))
        for row in rows.tolist() if len(cards) or self.decks else ():
            self.decks.pop(row, None)
            if len(cards):
                self.decks[row] = cards
                calls.deal_again(self.matches.games[row : row + 1], cards, True)

    def step(self, actions: Array) -> None:
        """Move for whoever is to move in each unfinished game, then `run`. If one move is illegal, none is made."""
        actions = checks.actions(actions, self.size)
        actions[self.matches.waiting == FINISHED] = PASS
        if not self._forfeits and (row := first_illegal(self.matches.games, actions)) != NOBODY:
            raise IllegalAction(f"game {row}: {self.views(np.array([row]))[0].refusal(actions[row])}. {MASK_ADVICE}")
        self._run(actions)

    def run(self) -> None:
        """Let the agents move until every game is finished or waits on the caller."""
        self._run(np.full(self.size, PASS))

    def _run(self, actions: Array) -> None:
        while True:
            log_full = _advance(self.matches, self._bots, self._reward, actions)
            if log_full:
                self.matches = self.matches._replace(log=np.tile(self.matches.log, 2))
            asked = False
            for index, agent in enumerate(self.agents):
                if agent is not None and self._bots[index] == NOT_A_BOT:
                    rows = np.flatnonzero(self.matches.waiting == index)
                    if len(rows):
                        actions[rows], asked = ask(agent, self.views(rows), rows), True
            if not (asked or log_full):
                return

    def views(self, rows: Array) -> Views:
        """What the player to move knows, in each of these running games."""
        rows = np.arange(self.size)[rows]
        if (self.matches.waiting[rows] == FINISHED).any():
            raise ValueError("nobody is to move in a finished game")
        return views_of(self.rules, self.matches.games, rows)

    def game(self, row: int) -> Game:
        """That game with its history, replayed from the log."""
        row = checks.integer("row", row, 0, self.size - 1)
        if not self.matches.log.size:
            raise ValueError("only a driver made with record=True keeps its games")
        game = Game.from_key(self.rules, self.matches.games[row]["secret"]["key"], self.decks.get(row))
        for action in self.matches.log[row, : self.matches.moves[row]].tolist():
            try:
                game.step(action)
            except IllegalAction:
                game.forfeit()
        return game


@kernel
def _start(matches: Matches, rows: Array, stream: int, numbers: Array) -> None:
    for index in range(len(rows)):
        row = rows[index]
        play.begin_match(matches.games[row], derive(stream, numbers[index]))
        matches.moves[row] = 0
        matches.waiting[row] = matches.seats[row, matches.games[row].table.to_move]


@kernel
def _advance(matches: Matches, bots: Array, reward: int, actions: Array) -> bool:
    """Use up `actions`, leaving PASS, and let the bots move. Says whether a game stopped for want of room to log."""
    log_full, room = False, matches.log.shape[1]
    for row in range(len(matches.games)):
        prefetch_game(matches.games, row + 2)
        game, action, moves, waiting = matches.games[row], actions[row], matches.moves[row], FINISHED
        actions[row] = PASS
        while game.table.phase != OVER:
            if room and moves == room:
                log_full, waiting = True, _LOG_FULL
                break
            if action == PASS:
                agent = matches.seats[row, game.table.to_move]
                if bots[agent] == NOT_A_BOT:
                    waiting = agent
                    break
                action = bot_move(bots[agent], game.table, derive(derive(game.secret.key, _BOTS_KEY), moves))
            if room:
                matches.log[row, moves] = action
            if play.step_or_forfeit(game, action):
                pay(game.scored, reward, matches.rewards[row])
            action, moves = PASS, moves + 1
        matches.moves[row], matches.waiting[row] = moves, waiting
    return log_full
