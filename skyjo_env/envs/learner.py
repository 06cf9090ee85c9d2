"""Many matches with one learner in each: all that the single, vector and Stable-Baselines3 environments share."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from skyjo_env import checks
from skyjo_env.agent import Agent, reset_agent
from skyjo_env.copies import Copies
from skyjo_env.engine.chance import below, derive
from skyjo_env.engine.observation import observation_size, observe, write_mask
from skyjo_env.engine.rules import win_share
from skyjo_env.engine.state import ACTIONS, DRAW, OVER, Array
from skyjo_env.game import Game
from skyjo_env.jit import kernel
from skyjo_env.opponents import Opponents, seat_odds
from skyjo_env.render import modes
from skyjo_env.rules import Rules
from skyjo_env.runner import FINISHED, Runner, playable
from skyjo_env.spaces import Illegal, Reward, masked_space, observation_space
from skyjo_env.view import View

KEYWORDS = "opponents", "seat", "reward", "illegal", "mask_in_observation", "render_mode", "purpose"
LEARNER = 0  # its index among the runner's agents
_ANY_SEAT = -1
_SEATS_KEY = -3  # under a match's key, beside its rounds and its bots
_TICKETS = 2**30  # a seat's opponent is drawn by one of these


class Seen(NamedTuple):
    """Every game from its learner's seat, in arrays that are never written again."""

    observation: Array  # [size, n] float32
    reward: Array  # [size] float32: paid since the last look, on anyone's turn
    done: Array  # [size] bool
    action_mask: Array  # [size, 26] int8; a finished game allows a draw, since callers sample from every row
    seat: Array  # [size]
    total: Array  # [size]
    win: Array  # [size] float32: the share of the win; 0 until the match is over

    def infos(self) -> dict[str, Array]:
        return {"action_mask": self.action_mask, "seat": self.seat, "total": self.total, "win": self.win}

    def info(self, game: int) -> dict[str, Any]:
        return {name: array[game] if array.ndim > 1 else array.item(game) for name, array in self.infos().items()}


class LearnerGames:
    """`size` games that stop only for their learner. Game i plays the seed's matches i, i + size, i + 2 size, ...

    A match's key decides its seats as well as its cards, so it is the same match in any number of games.
    """

    def __init__(
        self,
        size: int,
        /,
        *,
        opponents: Opponents = "greedy",
        seat: int | None = None,
        reward: Reward = "margin",
        illegal: Illegal = "raise",
        mask_in_observation: bool = False,
        render_mode: str | None = None,
        purpose: str = "play",
        record: bool = False,
        **rules: Any,
    ) -> None:
        self.rules = Rules.from_keywords(rules, KEYWORDS)
        self.size = checks.integer("num_envs", size, 1, checks.MAX_GAMES)
        self.runner = Runner(self.rules, self.size, [None], reward=reward, illegal=illegal, record=record)
        self.render_mode, self._mask_in_observation = modes.checked_mode(render_mode), mask_in_observation
        self.matches = np.arange(self.size) - self.size  # the match that each game plays
        self.seats = np.zeros(self.size, np.int64)  # the learner's
        self._fixed_seat = _ANY_SEAT if seat is None else checks.integer("seat", seat, 0, self.rules.num_players - 1)
        self._purpose, self._stream = purpose, checks.stream(None, purpose)
        self._ready = False
        self.set_opponents(opponents)

    def set_opponents(self, opponents: Opponents) -> None:
        """Seat these from each game's next match on. A running match ends against those it began with."""
        new, odds = seat_odds(opponents, self.rules)
        players = [playable(agent) for agent in new]
        for player, seats_a_game in zip(players, (odds > 0).sum(axis=0).tolist(), strict=True):
            if isinstance(player, Copies):
                player.require(self.size * seats_a_game, self.rules, side_by_side=self.size > 1)
        old, seats = self.runner.players, self.runner.matches.seats
        agents = {id(agent): agent for agent in [None, *players, *(old[index] for index in np.unique(seats))]}
        indices = {identity: index for index, identity in enumerate(agents)}
        seats[:] = np.array([indices.get(id(agent), LEARNER) for agent in old])[seats]
        self.runner.set_agents(list(agents.values()))
        self.opponents, self._drawable = opponents, new
        self._last_tickets = np.round(odds.cumsum(axis=1) * _TICKETS).astype(np.int64)

    def reset(self, seed: int | None = None, deck: Any = None) -> None:
        """Start every game on its next match, or with a seed, on that seed's first."""
        cards = checks.deck(deck)
        if seed is not None:
            self._stream, self.matches = checks.stream(seed, self._purpose), np.arange(self.size) - self.size
            for index, agent in enumerate(self._drawable):
                # Not with the seed itself, which would tell an agent the cards.
                reset_agent(agent, checks.stream(seed, f"{self._purpose} opponent {index}") % 2**32)
        self._start(np.arange(self.size), cards)

    def restart(self, rows: Array, deck: Any = None) -> None:
        """Start these games on their next match."""
        self._require_reset()
        if len(rows):
            self._start(np.arange(self.size)[rows], checks.deck(deck))

    def _start(self, rows: Array, deck: Array) -> None:
        self._ready = False
        self.matches[rows] += self.size
        matches, seats = self.matches[rows], np.empty((len(rows), self.rules.num_players), np.int64)
        _draw_seats(self._stream, matches, self._fixed_seat, self._last_tickets, seats)
        self.seats[rows], self.runner.matches.rewards[rows] = seats.argmin(axis=1), 0
        self.runner.start(rows, self._stream, matches, seats, deck)
        self.runner.run()
        self._ready = True

    def step(self, actions: Array) -> None:
        """The learner's move in each unfinished game, and the opponents' answers. If one is illegal, none is made."""
        self._require_reset()
        self._ready = False  # an opponent that fails leaves games on its own turn, where the learner must not move
        try:
            self.runner.step(actions)
        except checks.IllegalAction:
            self._ready = True
            raise
        self._ready = True

    def look(self) -> Seen:
        """The games as they stand. Each reward is reported once."""
        self._require_reset()
        size, matches = self.size, self.runner.matches
        seen = Seen(
            np.empty((size, observation_size(self.rules.num_players)), np.float32),
            np.empty(size, np.float32),
            np.empty(size, bool),
            np.empty((size, ACTIONS), np.int8),
            self.seats.copy(),
            np.empty(size, np.int64),
            np.empty(size, np.float32),
        )
        _look(matches.games, matches.rewards, *seen)
        return seen

    def look_and_restart(self) -> tuple[Seen, Array, Seen]:
        """`look`, but a finished game shows its next match. Also gives those games, and how they ended."""
        seen = self.look()
        ended = np.flatnonzero(seen.done)
        final = Seen(*(array[ended] for array in seen))
        self.restart(ended)
        _look_at(self.runner.matches.games, ended, self.seats, seen.observation, seen.action_mask)
        seen.seat[ended], seen.total[ended], seen.win[ended] = self.seats[ended], 0, 0
        return seen, ended, final

    def observation_space(self) -> spaces.Space[Any]:
        """That of one game."""
        return masked_space(self.rules) if self._mask_in_observation else observation_space(self.rules)

    def observation(self, seen: Seen, games: int | slice = slice(None)) -> Any:
        """The observation of these games, in the form of `observation_space`."""
        if self._mask_in_observation:
            return {"observation": seen.observation[games], "action_mask": seen.action_mask[games].copy()}
        return seen.observation[games]

    def finished(self) -> Array:
        self._require_reset()
        return np.flatnonzero(self.runner.matches.waiting == FINISHED)

    def action_masks(self) -> Array:
        self._require_reset()
        masks = np.empty((self.size, ACTIONS), np.int8)
        _masks(self.runner.matches.games, masks)
        return masks

    def view(self, game: int) -> View:
        """What the learner knows in that game."""
        game = self._checked_game(game)
        return self.runner.view(game, int(self.seats[game]))

    def game(self, game: int) -> Game:
        """A copy of that match so far, if matches are recorded."""
        return self.runner.game(self._checked_game(game))

    def render(self, game: int) -> str | Array | None:
        """That game as its learner sees it."""
        return modes.render(self.render_mode, lambda: self.view(game))

    def lineup(self, game: int) -> list[Agent | None]:
        """Who sits in each seat of that game; None is the learner."""
        return [self.runner.agents[index] for index in self.runner.matches.seats[self._checked_game(game)]]

    def state(self) -> dict[str, Array]:
        """The arrays that, with the same seed and opponents, decide all that is to come. Not copies."""
        arrays = {name: getattr(self.runner.matches, name) for name in ("games", "seats", "waiting")}
        return arrays | {"moves": self.runner.log.lengths, "matches": self.matches, "learner_seats": self.seats}

    def close(self) -> None:
        self.runner.close()

    def _checked_game(self, game: int) -> int:
        self._require_reset()
        return checks.integer("game", game, 0, self.size - 1)

    def _require_reset(self) -> None:
        if not self._ready:
            raise ResetNeeded("call reset() first" if self.matches[0] < 0 else "the last move failed: call reset()")


@kernel
def _draw_seats(stream: int, matches: Array, fixed_seat: int, last_tickets: Array, seats: Array) -> None:
    players = seats.shape[1]
    for row in range(len(matches)):
        key = derive(derive(stream, matches[row]), _SEATS_KEY)
        seat = below(derive(key, 0), players) if fixed_seat == _ANY_SEAT else fixed_seat
        seats[row, seat] = LEARNER
        for other in range(1, players):
            ticket, drawn = below(derive(key, other), _TICKETS), 0
            while ticket >= last_tickets[other - 1, drawn]:
                drawn += 1
            seats[row, (seat + other) % players] = LEARNER + 1 + drawn


@kernel
def _mask(games: Array, row: int, masks: Array) -> None:
    table = games[row].table
    write_mask(table, table.to_move, masks[row])
    if table.phase == OVER:
        masks[row, DRAW] = 1


@kernel
def _masks(games: Array, masks: Array) -> None:
    for row in range(len(games)):
        _mask(games, row, masks)


# Every game waits on its learner or is over, so no table here holds a card that another player drew.


@kernel
def _look_at(games: Array, rows: Array, seats: Array, observations: Array, masks: Array) -> None:
    for row in rows:
        observe(games[row].table, seats[row], observations[row])
        _mask(games, row, masks)


@kernel
def _look(
    games: Array,
    paid: Array,
    observations: Array,
    rewards: Array,
    done: Array,
    masks: Array,
    seats: Array,
    totals: Array,
    wins: Array,
) -> None:
    for row in range(len(games)):
        table, seat = games[row].table, seats[row]
        observe(table, seat, observations[row])
        _mask(games, row, masks)
        rewards[row], done[row], totals[row] = paid[row, seat], table.phase == OVER, table.totals[seat]
        wins[row] = win_share(table, seat) if done[row] else 0
        for player in range(paid.shape[1]):
            paid[row, player] = 0
