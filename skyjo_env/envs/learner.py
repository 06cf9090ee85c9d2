"""Many matches with one learner in each, on which the Gymnasium and Stable-Baselines3 environments are built."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from skyjo_env import checks, render
from skyjo_env.agent import Agent
from skyjo_env.engine.observation import KINDS, Observation, empty_observations, observe, write_sampling_mask
from skyjo_env.engine.rules import win_share
from skyjo_env.engine.state import ACTIONS, OVER, Array
from skyjo_env.envs.start import Positions, Start
from skyjo_env.game import Game
from skyjo_env.illegal import IllegalMode, Played
from skyjo_env.jit import kernel
from skyjo_env.opponents import ANY_SEAT, CALLER, Opponents, Seating
from skyjo_env.records.integrity import restore_array
from skyjo_env.rules import RuleKeywords, Rules, RulesName
from skyjo_env.runner import FINISHED, Runner
from skyjo_env.spaces import Reward, masked_space, observation_space, privileged_states
from skyjo_env.view import View

Seeds = int | Sequence[int | None] | Array | None
"""One seed for all the games, or one for each game. None keeps the seed that is in use."""

KEYWORDS = (
    *("rules", "opponents", "seat", "reward", "illegal", "illegal_penalty", "observation"),
    *("mask_in_observation", "position", "max_episode_steps", "render_mode", "purpose"),
)


class Seen(NamedTuple):
    """What the learner sees in every game after a step or a reset, in new arrays that the caller may keep."""

    observation: Array  # [size, n]
    reward: Array  # [size] float32: paid to the learner since the last `look`, on anyone's turn
    done: Array  # [size] bool: the match is over
    action_mask: Array  # [size, 26] int8; a finished game allows a draw, since callers sample from every row
    seat: Array  # [size]
    total: Array  # [size]
    win: Array  # [size] float32: the share of the win; 0 until the match is over
    truncated: Array  # [size] bool: the learner has made `max_episode_steps` moves
    played: Played | None  # under illegal="random": whether the learner's last action was replaced, and by which

    def infos(self) -> dict[str, Array]:
        """Return the entries of Gymnasium's `info`, as arrays with a row for each game."""
        infos = {"action_mask": self.action_mask, "seat": self.seat, "total": self.total, "win": self.win}
        return infos if self.played is None else infos | self.played._asdict()

    def of_games(self, games: Array) -> "Seen":
        """Return a copy of these step results that holds only the games with the indices `games`."""
        played = None if self.played is None else Played(*(array[games] for array in self.played))
        return Seen._make([*(array[games] for array in self[:-1]), played])

    def info(self, game: int) -> dict[str, Any]:
        """Return Gymnasium's `info` for one game."""
        return {name: array[game] if array.ndim > 1 else array.item(game) for name, array in self.infos().items()}


class LearnerGames:
    """`size` games, in each of which one seat is the learner's and the opponents move by themselves.

    The keywords are those of `SingleEnv`. With `record=True`, the matches are kept so that `game` can return them.

    With one seed for all, game `i` plays that seed's matches `i`, `i + size`, `i + 2 * size` and so on. A game with its
    own seed plays that seed's matches 0, 1, 2 and so on. The seed and the match number decide both the cards and the
    seats, so a match does not depend on `size`.
    """

    def __init__(
        self,
        size: int,
        /,
        *,
        rules: Rules | RulesName | None = None,
        opponents: Opponents = "greedy",
        seat: int | None = None,
        reward: Reward = "margin",
        illegal: IllegalMode = "raise",
        illegal_penalty: float | None = None,
        observation: Observation = "full",
        mask_in_observation: bool = False,
        position: Positions = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        purpose: str = "play",
        record: bool = False,
        **rule_keywords: Unpack[RuleKeywords],
    ) -> None:
        self.rules = Rules.from_keywords(rule_keywords, KEYWORDS, rules)
        self.size = checks.integer("num_envs", size, 1, checks.MAX_GAMES)
        self.runner = Runner(
            self.rules,
            self.size,
            [None],
            reward=reward,
            illegal=illegal,
            illegal_penalty=illegal_penalty,
            record=record,
        )
        self._played = Played.nothing(self.size) if self.runner.illegal.replaces else None
        self.render_mode = render.checked_mode(render_mode)
        self._mask_in_observation = mask_in_observation
        self.matches = np.arange(-self.size, 0, dtype=np.int64)  # the number of the match that each game plays
        self.seats = np.zeros(self.size, np.int64)  # the learner's seat in each game
        self._fixed_seat = ANY_SEAT if seat is None else checks.integer("seat", seat, 0, self.rules.num_players - 1)
        self._purpose = purpose
        self._streams = np.full(self.size, checks.stream(None, purpose), np.int64)
        self._strides = np.full(self.size, self.size)  # by how much each game's match number grows at a restart
        self._kind = checks.observation(observation)
        self._steps = np.zeros(self.size, np.int64)
        self._max_steps = _checked_limit(max_episode_steps)
        self._ready = False
        self.set_opponents(opponents)
        self.set_position(position)

    def set_position(self, position: Positions) -> None:
        """Start each game's next matches from this position, or from a new deal if it is None.

        `position` may also be a function that samples a position for each match.
        """
        self._usual_start = Start(self.rules, position)

    def set_opponents(self, opponents: Opponents) -> None:
        """Change the opponents, from each game's next match on. A running match keeps its opponents."""
        self._seating = Seating(self.runner, opponents)
        self.opponents = opponents

    @property
    def dealt(self) -> bool:
        """Whether `reset` has ever been called."""
        return bool(self.matches[0] >= 0)

    def reset(self, seed: Seeds = None, deck: Any = None, position: Positions = None) -> None:
        """Start a new match in every game. With a `seed`, restart that seed's sequence of deals from its beginning.

        `deck` lists the cards to deal first, and `position` is a state to start from in place of a new deal.
        """
        start = self._usual_start.overridden(position, deck)
        rows = np.arange(self.size)
        if (first_seed := self._seed(rows, seed)) is not None:
            self._seating.reset(first_seed, self._purpose)
        self._start(rows, start)

    def restart(self, rows: Array, deck: Any = None, position: Positions = None, seed: Seeds = None) -> None:
        """Start new matches as `reset` does, but only in the games with the indices `rows`."""
        self._require_reset()
        if len(rows):
            start = self._usual_start.overridden(position, deck)
            rows = np.arange(self.size)[rows]
            self._seed(rows, seed)
            self._start(rows, start)

    def _seed(self, rows: Array, seed: Any) -> Any:
        """Reseed the games `rows` with one seed or a list of seeds, so that their sequences of deals start afresh.

        Returns:
            The first seed that was applied, or None if there was none.
        """
        if seed is None:
            return None
        if not is_seed_list(seed):
            self._streams[rows] = checks.stream(seed, self._purpose)
            self.matches[rows] = rows - self.size
            self._strides[rows] = self.size
            return seed
        if len(seed) != self.size:
            raise ValueError(f"a list of seeds has one for each of the {self.size} games, not {len(seed)}")
        seeded = [row for row in rows.tolist() if seed[row] is not None]
        self._streams[seeded] = [checks.stream(seed[row], self._purpose) for row in seeded]
        self.matches[seeded] = -1
        self._strides[seeded] = 1
        return seed[seeded[0]] if seeded else None

    def _start(self, rows: Array, start: Start) -> None:
        self._ready = False
        self.matches[rows] += self._strides[rows]
        streams = self._streams[rows]
        matches = self.matches[rows]
        positions = start.views(streams, matches)
        fixed_seats = np.full(len(rows), self._fixed_seat)
        if positions and self._fixed_seat == ANY_SEAT:
            fixed_seats[list(positions)] = [view.player for view in positions.values()]
        seats = self._seating.draw(streams, matches, fixed_seats)
        self.seats[rows] = seats.argmin(axis=1)
        self.runner.matches.rewards[rows] = 0
        self._steps[rows] = 0
        if self._played is not None:
            self._played.clear(rows)
        self.runner.start(rows, streams, matches, seats, start.deck, positions)
        self.runner.run()
        if self._fixed_seat != ANY_SEAT:
            for index, view in positions.items():
                self._check_learner_moves(rows[index], view)
        self._ready = True

    def _check_learner_moves(self, row: int, position: View) -> None:
        """Raise ValueError if a match began at `position`, and the opponents ended that round before the learner moved.

        Gymnasium's `reset` has no way to report that round's reward, or the end of the match.
        """
        table = self.runner.matches.games[row]["table"]
        if table["phase"] == OVER or table["round"] != position.round:
            raise ValueError(
                f"seat {self._fixed_seat} has no move left in the round of {position!r}: "
                "leave out seat, and the learner takes that of the player to move"
            )

    def step(self, actions: Array) -> None:
        """Play the learner's action in each unfinished game, and then the opponents' moves.

        Raises:
            IllegalAction: If an action is refused. No game moves then.
        """
        self._require_reset()
        self._ready = False  # if an opponent raises, its games are left on its turn, where the learner must not move
        try:
            self._played = self.runner.step(actions, self._truncated() if self._max_steps else None)
        except checks.IllegalAction:
            self._ready = True
            raise
        self._ready = True
        if self._max_steps:
            self._steps += 1

    def _truncated(self) -> Array:
        return self._steps >= self._max_steps if self._max_steps else np.zeros(self.size, bool)

    def look(self) -> Seen:
        """Return the learner's observation, reward, end flags and `info` values in every game, as a `Seen`.

        The games' accumulated rewards are then set to 0, so that each reward is reported once.
        """
        self._require_reset()
        size = self.size
        matches = self.runner.matches
        seen = Seen(
            empty_observations(self.rules.num_players, self._kind, size),
            np.empty(size, np.float32),
            np.empty(size, bool),
            np.empty((size, ACTIONS), np.int8),
            self.seats.copy(),
            np.empty(size, np.int64),
            np.empty(size, np.float32),
            self._truncated(),
            None if self._played is None else Played(*map(np.copy, self._played)),
        )
        _look(matches.games, matches.rewards, self._kind, *seen[:-2])
        return seen

    def look_and_restart(self) -> tuple[Seen, Array, Seen]:
        """Collect the step's results, and restart the finished games at once, as Gymnasium's same-step autoreset does.

        Returns:
            What the learner sees, in which a finished game has its final reward and its next match's observation; the
            indices of the finished games; and what the learner saw at the end of those games.
        """
        seen = self.look()
        ended = np.flatnonzero(seen.done | seen.truncated)
        final = seen.of_games(ended)
        self.restart(ended)
        _look_at(
            self.runner.matches.games, ended, self.seats, self._kind, seen.observation, seen.action_mask, seen.total
        )
        seen.seat[ended] = self.seats[ended]
        seen.win[ended] = 0
        if seen.played is not None:
            seen.played.clear(ended)
        return seen, ended, final

    def observation_space(self) -> spaces.Space[Any]:
        """Return the observation space of a single game."""
        space = masked_space if self._mask_in_observation else observation_space
        return space(self.rules, KINDS[self._kind])

    def observation(self, seen: Seen, games: int | slice = slice(None)) -> Any:
        """Return these games' observations from the step's results `seen`.

        With the option `mask_in_observation`, return a dict of the observations and their action masks.
        """
        if self._mask_in_observation:
            return {"observation": seen.observation[games], "action_mask": seen.action_mask[games].copy()}
        return seen.observation[games]

    def finished(self) -> Array:
        """Return the indices of the games whose episode is terminated or truncated."""
        self._require_reset()
        over = self.runner.matches.waiting == FINISHED
        return np.flatnonzero(over | self._truncated() if self._max_steps else over)

    def privileged_state(self) -> Array:
        """Return a row for each game with the learner's full observation, followed by the hidden cards."""
        self._require_reset()
        return privileged_states(self.rules, self.runner.matches.games, self.seats)

    def action_masks(self) -> Array:
        """Return a `[size, 26]` int8 array with 1 for each legal action.

        A finished game allows the action DRAW, so that no row is all zeros.
        """
        self._require_reset()
        masks = np.empty((self.size, ACTIONS), np.int8)
        _masks(self.runner.matches.games, masks)
        return masks

    def view(self, game: int) -> View:
        """Return what the learner knows in the game with this index."""
        game = self._checked_game(game)
        return self.runner.view(game, int(self.seats[game]))

    def game(self, game: int) -> Game:
        """Return a copy of this game's match so far. It needs `record=True`."""
        return self.runner.game(self._checked_game(game))

    def render(self, game: int) -> str | Array | None:
        """Draw the game with this index as its learner sees it, in the form that `render_mode` asks for."""
        return render.frame(self.render_mode, lambda: self.view(game))

    def lineup(self, game: int) -> list[Agent | None]:
        """Return the agent in each seat of the game with this index, with None for the learner."""
        return [self.runner.agents[index] for index in self.runner.matches.seats[self._checked_game(game)]]

    def state_dict(self) -> dict[str, Any]:
        """Return the state from which `load_state_dict` resumes the games, given the same seed and opponents."""
        return self.runner.state_dict() | {"matches": self.matches.copy(), "steps": self._steps.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the games from a `state_dict`.

        If it was saved by a release with another binary layout of the game state, each game starts its next match
        instead.
        """
        restore_array(self.matches, state["matches"])
        if not self.runner.load_state_dict(state):
            return self.reset()
        restore_array(self._steps, state["steps"])
        self.seats[:] = self.runner.matches.seats.argmin(axis=1)
        self._ready = True
        if (self.runner.matches.waiting != CALLER).any():
            raise ValueError("in a saved game it is not the learner's move")
        return None

    def close(self) -> None:
        """Hand back the opponent instances that these games use, so that other environments can use them."""
        self.runner.close()

    def _checked_game(self, game: int) -> int:
        self._require_reset()
        return checks.integer("game", game, 0, self.size - 1)

    def _require_reset(self) -> None:
        if not self._ready:
            raise ResetNeeded("the last move failed: call reset()" if self.dealt else "call reset() first")


def is_seed_list(seed: object) -> bool:
    """Return whether `seed` is a sequence with a seed for each game, and not a single seed."""
    return isinstance(seed, list | tuple | range) or (isinstance(seed, np.ndarray) and seed.ndim > 0)


def _checked_limit(steps: int | None) -> int:
    """Check `max_episode_steps` and return it, or return 0 for no limit, which Gymnasium writes as None or -1."""
    return 0 if steps is None or steps == -1 else checks.integer("max_episode_steps", steps, 1, checks.MAX_STEPS)


@kernel
def _masks(games: Array, masks: Array) -> None:
    for row in range(len(games)):
        write_sampling_mask(games[row].table, masks[row])


# The next two kernels need not hide an opponent's drawn card: every game is on the learner's turn, or is over.


@kernel
def _look_at(
    games: Array, rows: Array, seats: Array, kind: int, observations: Array, masks: Array, totals: Array
) -> None:
    for row in rows:
        table = games[row].table
        observe(table, seats[row], observations[row], kind)
        write_sampling_mask(table, masks[row])
        totals[row] = table.totals[seats[row]]


@kernel
def _look(
    games: Array,
    paid: Array,
    kind: int,
    observations: Array,
    rewards: Array,
    done: Array,
    masks: Array,
    seats: Array,
    totals: Array,
    wins: Array,
) -> None:
    for row in range(len(games)):
        table = games[row].table
        seat = seats[row]
        observe(table, seat, observations[row], kind)
        write_sampling_mask(table, masks[row])
        rewards[row] = paid[row, seat]
        done[row] = table.phase == OVER
        totals[row] = table.totals[seat]
        wins[row] = win_share(table, seat) if done[row] else 0
        for player in range(paid.shape[1]):
            paid[row, player] = 0
