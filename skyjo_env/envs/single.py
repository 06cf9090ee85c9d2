"""The Gymnasium environment: one seat, against opponents who move inside `step`."""

from typing import Any

import gymnasium
import numpy as np

from skyjo_env import checks, render
from skyjo_env.agent import Agent
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames
from skyjo_env.envs.start import Positions, start_options
from skyjo_env.game import Game
from skyjo_env.opponents import Opponents
from skyjo_env.view import View

UNKNOWN_SEED = -1  # Gymnasium's `np_random_seed` once a caller has set `np_random`


def seed_of_np_random(env: gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv, games: LearnerGames) -> int | None:
    """For a reset without a seed. None goes on to the next matches of the seed in use."""
    if env.np_random_seed == UNKNOWN_SEED:
        return int(env.np_random.integers(2**63))
    return None if games.dealt else env.np_random_seed


class SingleEnv(gymnasium.Env[Any, Any]):
    """A whole match from one seat, drawn anew for each match. Takes the keywords of `LearnerGames` and `Rules`."""

    metadata = {"render_modes": list(render.MODES), "render_fps": render.FRAMES_PER_SECOND}  # noqa: RUF012 (Gymnasium's)

    def __init__(self, *, opponents: Opponents = "greedy", render_mode: str | None = None, **options: Any) -> None:
        self._games = LearnerGames(1, opponents=opponents, render_mode=render_mode, record=True, **options)
        self.rules = self._games.rules
        self.render_mode = self._games.render_mode
        self.observation_space = self._games.observation_space()
        self.action_space = gymnasium.spaces.Discrete(ACTIONS)
        self._over = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Deal the seed's first match, or without a seed the next one.

        Options, for this match only: a `"position"` or a sampler to start from, or a `"deck"` to stack the deal.
        """
        seed = None if seed is None else checks.integer("seed", seed, 0, checks.MAX_SEED)
        self._games.reset(seed_of_np_random(self, self._games) if seed is None else seed, **start_options(options))
        super().reset(seed=seed)
        self._over = False
        seen = self._games.look()
        if self.render_mode == "human":
            self.render()
        return self._games.observation(seen, 0), seen.info(0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Move, and let the others move until it is this seat's turn again. The reward covers all those moves."""
        if self._over:
            raise checks.IllegalAction("the match is over: call reset()")
        try:
            self._games.step(np.array([checks.action(action)]))
        except checks.IllegalAction as error:
            raise checks.IllegalAction(str(error).removeprefix("game 0: ")) from None
        seen = self._games.look()
        terminated, truncated = seen.done.item(), seen.truncated.item()
        self._over = terminated or truncated
        if self.render_mode == "human":
            self.render()
        return self._games.observation(seen, 0), seen.reward.item(), terminated, truncated, seen.info(0)

    def action_masks(self) -> Array:
        """1 for each legal action. This is the name that sb3-contrib asks for."""
        mask: Array = self._games.action_masks()[0]
        return mask

    def privileged_state(self) -> Array:
        """The table from the learner's seat, with the hidden cards: for critics, never for policies."""
        state: Array = self._games.privileged_state()[0]
        return state

    def set_position(self, position: Positions) -> None:
        """Start the next matches from this position or sampler, or with None from a deal."""
        self._games.set_position(position)

    def set_opponents(self, opponents: Opponents) -> None:
        """Seat these from the next `reset` on."""
        self._games.set_opponents(opponents)

    opponents = property(lambda self: self._games.opponents, set_opponents)

    def lineup(self) -> list[Agent | None]:
        """Who sits in each seat of this match; None is the learner."""
        return self._games.lineup(0)

    def view(self) -> View:
        """What the learner knows, as an agent's `act` takes it."""
        return self._games.view(0)

    @property
    def game(self) -> Game:
        """A copy of the match so far, face-down cards and history included: for analysis, never for agents."""
        return self._games.game(0)

    def render(self) -> Any:
        return self._games.render(0)

    def close(self) -> None:
        self._games.close()
