"""Many matches at once, for self-play: the caller moves for every seat."""

from dataclasses import dataclass

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import PASS, first_illegal, step_and_log
from skyjo_env.engine.observation import observation_size, observe, write_mask
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.state import ACTIONS, NOBODY, OVER, Array
from skyjo_env.jit import kernel
from skyjo_env.move_log import MoveLog, prefetch_game
from skyjo_env.rules import Rules, checked_rules, new_games
from skyjo_env.spaces import MASK_ADVICE, Illegal, Reward, forfeits, reward_kind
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
    ) -> None:
        self.rules = checked_rules(rules)
        self.size = checks.integer("size", size, 1, checks.MAX_GAMES)
        self.games = new_games(rules, self.size)  # engine records, secrets included
        self.matches = np.arange(self.size) - self.size  # the match that each game plays; negative before a reset
        self.log = MoveLog(self.size)
        self._reward, self._forfeits = reward_kind(reward, rules), forfeits(illegal)
        self._purpose, self._stream = purpose, checks.stream(seed, purpose)

    def reset(self, seed: int | None = None) -> Step:
        """Start every game on its next match, or with a seed, on that seed's first."""
        if seed is None:
            self.matches += self.size
        else:
            self._stream, self.matches = checks.stream(seed, self._purpose), np.arange(self.size)
        play.begin_matches(self.games, self._stream, self.matches)
        self.log.lengths[:] = 0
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

    def _require_reset(self) -> None:
        if self.matches[0] < 0:
            raise RuntimeError("call reset() first")

    def _step(self, actions: Array) -> Step:
        size, players = self.size, self.rules.num_players
        arrays = (
            np.empty((size, observation_size(players)), np.float32),
            np.empty((size, ACTIONS), np.int8),
            np.empty(size, np.int64),
            np.zeros((size, players), np.float32),
            np.zeros(size, bool),
            np.zeros(size, bool),
            np.empty((size, players), np.int32),
        )
        log = self.log
        if _step(self.games, log.moves, log.lengths, self._stream, self.matches, self._reward, actions, *arrays):
            log.make_room()
        return Step(*arrays)


@kernel
def _step(
    games: Array,
    moves: Array,
    lengths: Array,
    stream: int,
    matches: Array,
    reward: int,
    actions: Array,
    observations: Array,
    masks: Array,
    players: Array,
    rewards: Array,
    round_over: Array,
    done: Array,
    totals: Array,
) -> bool:
    """Returns whether a game's log is full."""
    log_full = False
    for row in range(len(games)):
        prefetch_game(games, moves, lengths, row + 2)
        game = games[row]
        table = game.table
        if actions[row] != PASS:
            if step_and_log(game, actions[row], moves, row, lengths[row]):
                round_over[row] = True
                pay(game.scored, reward, rewards[row])
            lengths[row] += 1
            log_full |= lengths[row] == moves.shape[1]
        for player in range(table.rules.num_players):
            totals[row, player] = table.totals[player]
        if table.phase == OVER:
            done[row], lengths[row] = True, 0
            matches[row] += len(games)
            play.begin_match(game, derive(stream, matches[row]))
        players[row] = table.to_move
        observe(table, table.to_move, observations[row])
        write_mask(table, table.to_move, masks[row])
    return log_full
