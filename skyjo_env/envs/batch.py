"""Many matches at once, for self-play: the caller moves for every seat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls, play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import PASS, first_illegal, step_and_log
from skyjo_env.engine.observation import KINDS, Observation, observation_size, observe, write_mask
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.state import ACTIONS, NOBODY, OVER, Array
from skyjo_env.envs.start import Positions, Start, start_options
from skyjo_env.jit import kernel
from skyjo_env.move_log import MoveLog, prefetch_game
from skyjo_env.rules import Rules, checked_rules, new_games
from skyjo_env.spaces import MASK_ADVICE, Illegal, Reward, forfeits, privileged_states, reward_kind
from skyjo_env.transitions import (
    Decisions,
    Transitions,
    complete_decision,
    complete_matches,
    empty_rows,
    no_decisions,
    open_decision,
    prefetch_decisions,
)
from skyjo_env.view import tables_of
from skyjo_env.views import Views


@dataclass(frozen=True)
class Step:
    """The batch after a step. Every step has arrays of its own, so they can be kept."""

    observation: Array  # [size, n] float32, for the player to move
    action_mask: Array  # [size, 26] int8
    player: Array  # [size]
    rewards: Array  # [size, players] float32, by seat
    round_over: Array  # [size] bool
    done: Array  # [size] bool; the observation is then the first of the next match
    totals: Array  # [size, players]; where done, those of the match that ended
    transitions: Transitions | None = None  # those that this step completed, if the batch records them


class Batch:
    """`size` matches that restart as they end. Game i plays the seed's matches i, i + size, i + 2 size, ..."""

    def __init__(
        self,
        rules: Rules = Rules(),  # noqa: B008 (frozen)
        size: int = 1024,
        seed: int | None = None,
        *,
        reward: Reward = "margin",
        illegal: Illegal = "raise",
        purpose: str = "play",
        observation: Observation = "full",
        position: Positions = None,
        transitions: bool = False,
    ) -> None:
        self.rules = checked_rules(rules)
        self.size = checks.integer("size", size, 1, checks.MAX_GAMES)
        self.games = new_games(rules, self.size)  # engine records, secrets included
        self.matches = np.arange(self.size) - self.size  # the match that each game plays; negative before a reset
        self.log = MoveLog(self.size)
        self._reward, self._forfeits = reward_kind(reward, rules), forfeits(illegal)
        self._purpose, self._stream = purpose, checks.stream(seed, purpose)
        self._kind = checks.observation(observation)
        self._observation_size = observation_size(rules.num_players, observation)
        self._decisions = no_decisions(self.size, rules.num_players) if transitions else None
        self.set_position(position)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Step:
        """Start every game on its next match, or with a seed, on that seed's first.

        Options, for these matches only: a `"position"` or a sampler to start from, or a `"deck"` to stack the deal.
        """
        start, stream, matches = self._start.unless(**start_options(options)), self._stream, self.matches + self.size
        if seed is not None:
            stream, matches = checks.stream(seed, self._purpose), np.arange(self.size)
        positions = start.views(stream, matches)
        self._stream, self.matches[:], self.log.lengths[:] = stream, matches, 0
        play.begin_matches(self.games, stream, matches)
        for row in range(self.size) if len(start.deck) else ():
            calls.deal_again(self.games[row : row + 1], start.deck, True)
        if positions:
            play.begin_at_positions(self.games, np.array(list(positions)), tables_of(positions.values()))
        if self._decisions is not None:
            self._decisions.actions[:] = PASS  # their matches are abandoned
        return self.observe()

    def observe(self) -> Step:
        """The games as they stand, with no rewards."""
        self._require_reset()
        return self._step(np.full(self.size, PASS))

    def step(self, actions: Array) -> Step:
        """Make one move in every game. If one is illegal, none is made."""
        self._require_reset()
        actions = checks.actions(actions, self.size)
        if not self._forfeits and (game := first_illegal(self.games, actions)) != NOBODY:
            raise IllegalAction(f"game {game}: {self.views()[game].refusal(actions[game])}. {MASK_ADVICE}")
        return self._step(actions)

    def views(self) -> Views:
        """What each game's player to move knows, for an agent's `act_batch`."""
        self._require_reset()
        return self.log.views(self.rules, self.games, np.arange(self.size))

    def privileged_state(self) -> Array:
        """A row for each game, from the seat to move, with the hidden cards: for critics, never for policies."""
        self._require_reset()
        return privileged_states(self.rules, self.games, self.games["table"]["to_move"])

    def set_position(self, position: Positions) -> None:
        """Start each game's next matches from this position or sampler, or with None from a deal."""
        self._start = Start(self.rules, position)

    def _require_reset(self) -> None:
        if self.matches[0] < 0:
            raise RuntimeError("call reset() first")

    def _step(self, actions: Array) -> Step:
        size, players = self.size, self.rules.num_players
        arrays = (
            np.empty((size, self._observation_size), np.float32),
            np.empty((size, ACTIONS), np.int8),
            np.empty(size, np.int64),
            np.zeros((size, players), np.float32),
            np.zeros(size, bool),
            np.zeros(size, bool),
            np.empty((size, players), np.int32),
        )
        games, log, decisions, kind = self.games, self.log, self._decisions, self._kind
        # A game completes one transition at most, unless its match ends. The rest is room for the usual few that do.
        rows: Any = None if decisions is None else empty_rows(size + size // 16 + players, self._observation_size)
        state = games, log.moves, log.lengths, self._stream, self.matches
        log_full, count = _step(*state, self._reward, kind, decisions, rows, actions, *arrays)
        if log_full:
            log.make_room()
        step = Step(*arrays)
        if decisions is not None:
            step = Step(*arrays, complete_matches(decisions, games, step.done.nonzero()[0], kind, rows, count))
        if self._start.position is not None:
            self._restart_at_positions(step)
        return step

    def _restart_at_positions(self, step: Step) -> None:
        """The compiled step has dealt the next matches, as it cannot call a sampler."""
        ended = np.flatnonzero(step.done)
        if positions := self._start.views(self._stream, self.matches[ended]):
            rows = ended[list(positions)]
            play.begin_at_positions(self.games, rows, tables_of(positions.values()))
            views = self.log.views(self.rules, self.games, rows)
            step.observation[rows], step.action_mask[rows] = views.observation(KINDS[self._kind]), views.action_mask()
            step.player[rows] = views.tables["to_move"]


@kernel
def _step(
    games: Array,
    moves: Array,
    lengths: Array,
    stream: int,
    matches: Array,
    reward: int,
    kind: int,
    decisions: Decisions | None,
    rows: Transitions,
    actions: Array,
    observations: Array,
    masks: Array,
    players: Array,
    rewards: Array,
    round_over: Array,
    done: Array,
    totals: Array,
) -> tuple[bool, int]:
    """Returns whether a game's log is full, and the count of `rows`. For None, numba compiles `decisions` out."""
    log_full, count = False, 0
    for row in range(len(games)):
        prefetch_game(games, moves, lengths, row + 2)
        if decisions is not None:
            prefetch_decisions(decisions, row + 1)
        game = games[row]
        table = game.table
        if actions[row] != PASS:
            if decisions is not None:
                open_decision(decisions, row, table, actions[row])
            if step_and_log(game, actions[row], moves, row, lengths[row]):
                round_over[row] = True
                pay(game.scored, reward, rewards[row])
                if decisions is not None:
                    pay(game.scored, reward, decisions.rewards[row])
            lengths[row] += 1
            log_full |= lengths[row] == moves.shape[1]
        for player in range(table.rules.num_players):
            totals[row, player] = table.totals[player]
        if table.phase == OVER:
            done[row], lengths[row] = True, 0
            matches[row] += len(games)
            play.begin_match(game, derive(stream, matches[row]))
        players[row] = table.to_move
        observe(table, table.to_move, observations[row], kind)
        write_mask(table, table.to_move, masks[row])
        if decisions is not None and not done[row]:
            count = complete_decision(decisions, row, table.to_move, observations[row], masks[row], kind, rows, count)
    return log_full, count
