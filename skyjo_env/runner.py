"""`Runner`, the loop that plays many matches between agents for the environments, evaluation and training."""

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
FINISHED, _LOG_FULL = -1, -2  # values of `Matches.waiting` that are not the index of an agent
_BOTS_KEY = -2  # `derive(match key, _BOTS_KEY)` seeds the bots; the rounds use the indices from 0 up


class Matches(NamedTuple):
    """The arrays that hold a `Runner`'s games, each with a row for each game."""

    games: Array  # [size] `GAME` records, hidden cards included
    seats: Array  # [size, players]: the index of the agent in each seat
    waiting: Array  # [size]: the index of the agent to move, or FINISHED
    rewards: Array  # [size, players] float32: added up until the caller zeroes them


class Runner:
    """Plays `size` games at once between agents, and pauses each game when an external learner is to move.

    That learner is the *caller*: the code that calls `step`, such as an environment.

    Scripted bots move inside the compiled call. An agent with `act_batch` gets one call for all the games in which it
    is to move. Any other agent gets a separate instance for each seat, from a `Copies`.

    Args:
        rules: The rules of the games.
        size: The number of games.
        agents: The agents or bots' names that can take seats. None stands for the caller, who moves through `step`.
        reward: The kind of reward that is added to `matches.rewards`.
        illegal: What happens to an illegal action of the caller.
        illegal_penalty: What such an action costs under `illegal="random"`.
        agents_illegal: Whether an illegal action of an agent raises an error or forfeits the match.
        record: Whether to keep each match's start, which `game` and `match_log` need to replay it.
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
        self.decks: dict[int, Array] = {}  # the stacked deck of each game that has one
        self.positions: dict[int, View] = {}  # the starting position of each recorded game that has one
        self._reward = reward_kind(reward, rules)
        self.illegal = IllegalOption(illegal, illegal_penalty)
        self._agents_forfeit = forfeits(agents_illegal)
        self._instances: dict[int, dict[int, tuple[Copies, Agent]]] = {}  # the seated instances, by game and seat
        self.set_agents(agents)

    def set_agents(self, agents: Sequence[Agent | Copies | str | None]) -> None:
        """Replace the list of agents that the indices in `matches.seats` refer to. Running matches are affected too."""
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
        """Deal new matches in some of the games. Nobody moves until `run` is called.

        Args:
            rows: `[n]`, the indices of the games to restart.
            stream: The 64-bit seed of a series of matches, from `checks.stream`, or an `[n]` array of such seeds.
            matches: `[n]`, each match's number in its series.
            seats: `[n, players]`, the index of the agent in each seat.
            deck: The first cards to deal in each of these matches.
            positions: The mover's view for each match that starts from a position, keyed by its index in `matches`.
        """
        rows = np.arange(self.size)[rows]
        seats = np.asarray(seats)
        numbers = np.asarray(matches)
        if seats.size and not (seats.dtype.kind in "biu" and 0 <= seats.min() <= seats.max() < len(self.agents)):
            raise ValueError(f"a seat must name one of the {len(self.agents)} agents by its index")
        if rows.ndim != 1 or numbers.shape != rows.shape or (numbers.size and numbers.dtype.kind not in "iu"):
            raise ValueError("expected a list of games, and an integer match number for each")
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
        """Start matches in the games `rows` from the states and seat assignments already written to `self.matches`.

        Their move logs are cleared, and the agents' instances from their previous matches are released.
        """
        games = self.matches.games
        self.log.lengths[rows] = 0
        self.matches.waiting[rows] = self.matches.seats[rows, games["table"]["to_move"][rows]]
        if self.starts is not None:
            _copy_games(games, rows, self.starts)
        for row in rows.tolist() if self.positions else ():
            self.positions.pop(row, None)
        self._release(rows.tolist() if self._instances else [])

    def step(self, actions: Array, idle: Array | None = None) -> Played | None:
        """Play the learner's action in each game that is neither finished nor `idle`, and then let the agents move.

        Returns:
            Under `illegal="random"`, which actions were replaced, and by what. Otherwise None.

        Raises:
            IllegalAction: Under `illegal="raise"`, if any action is illegal. No game moves then.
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
        """Let the agents move until every game is finished or waits for the learner, or until `stop` is set.

        If `actions` is given, it has a legal action for each game, or PASS for no move, and these are played first. The
        array is not checked, and it is overwritten.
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
            # The match's key is hashed, since an agent that knew the key could work out the cards.
            key = int(self.matches.games[row]["secret"]["key"]) % 2**64
            seated[seat] = copies, copies.acquire(checks.stream(key, f"seat {seat}") % 2**32)
        return seated[seat][1]

    def _release(self, rows: list[int]) -> None:
        for row in rows:
            for copies, agent in self._instances.pop(row, {}).values():
                copies.release(agent)

    def close(self) -> None:
        """Return the agent instances that play in these games to their `Copies` pools, for other games to reuse."""
        self._release(list(self._instances))

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the running games, hidden cards included, for `load_state_dict`.

        The entry `layout` describes the game state's dtype, so that a state from an incompatible release can be
        detected.
        """
        log = self.log
        games = {"games": self.matches.games} | ({} if self.starts is None else {"starts": self.starts})
        arrays = {"seats": self.matches.seats, "lengths": log.lengths, "numbers": log.numbers}
        arrays["moves"] = log.moves[:, : log.lengths.max()]
        copied = {name: array.copy() for name, array in arrays.items()}
        return {"layout": str(GAME)} | copied | {name: as_bytes(records) for name, records in games.items()}

    def load_state_dict(self, state: Mapping[str, Any], allowed: Iterable[Rules] = ()) -> bool:
        """Restore the games from a `state_dict`. Each must have the runner's rules, or one of the `allowed` rules.

        Returns:
            True, or False without any change if the state was saved with another dtype for the game state.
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
        """Rebuild the memories of stateful agents after saved games are loaded, by showing them their past decisions.

        Each agent is asked for an action in every state of the running matches in which it moved, in order. The actions
        that it returns are ignored.
        """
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
        """Return what the player to move knows in each of these games, none of which may be finished."""
        rows = np.arange(self.size)[rows]
        if (self.matches.waiting[rows] == FINISHED).any():
            raise ValueError("nobody is to move in a finished game")
        return self.log.views(self.rules, self.matches.games, rows)

    def view(self, row: int, seat: int) -> View:
        """Return what the player in `seat` knows in the game `row`."""
        return self.log.view(self.rules, self.matches.games, row, seat)

    def match_log(self) -> MatchLog:
        """Return every game's starting state and moves so far, as a `MatchLog` that shares the runner's arrays."""
        if self.starts is None:
            raise ValueError("only a runner made with record=True keeps its games")
        return MatchLog(self.starts, self.matches.seats, self.log.moves, self.log.lengths)

    def game(self, row: int) -> Game:
        """Return the match in game `row` as a new `Game`, with its history.

        The runner must have been made with `record=True`.
        """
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
    """Play each game's entry of `actions`, and then let the scripted bots move until another agent is to move.

    Every entry of `actions` is then set to PASS, which means no move. `waiting` gets the index of the agent to move in
    each game, or FINISHED.

    Returns:
        Whether some game had to stop because its move log was full.
    """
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
