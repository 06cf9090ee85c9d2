"""The native Gymnasium vector environment: all its games move in one compiled call."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from skyjo_env import checks
from skyjo_env.agent import Agent
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames, Seeds, Seen, is_seed_list
from skyjo_env.envs.single import UNKNOWN_SEED, SingleEnv, seed_of_np_random
from skyjo_env.envs.start import Positions, start_options
from skyjo_env.opponents import Opponents
from skyjo_env.view import View


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` games of `SingleEnv`. Game i plays the seed's matches i, i + num_envs, i + 2 num_envs, ..."""

    metadata = SingleEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        *,
        opponents: Opponents = "greedy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            autoreset_mode = checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self._games = LearnerGames(num_envs, opponents=opponents, **options)
        self.num_envs = self._games.size
        self.rules = self._games.rules
        self.render_mode = self._games.render_mode
        self.single_observation_space = self._games.observation_space()
        self.single_action_space = gymnasium.spaces.Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Deal the seed's first matches, or without a seed the next ones. A list gives each game a seed of its own.

        Options: a `"position"`, a sampler or a `"deck"` for these matches; a `"reset_mask"` of the games to restart.
        """
        start = start_options(options)
        if (marked := (options or {}).get("reset_mask")) is None:
            self._games.reset(seed_of_np_random(self, self._games) if seed is None else seed, **start)
            self._seed_np_random(seed)
        else:
            self._restart(marked, seed, start)
        seen = self._games.look()
        if self.render_mode == "human":
            self.render()
        return self._games.observation(seen), self._infos(seen)

    def _seed_np_random(self, seed: Any) -> None:
        if not is_seed_list(seed):
            super().reset(seed=None if seed is None else int(seed))
        elif given := [int(each) for each in seed if each is not None]:
            # A tuple, as `SyncVectorEnv` has.
            self._np_random = np.random.default_rng(given)
            self._np_random_seed = tuple(seed)  # type: ignore[assignment]

    def _restart(self, marked: Any, seed: Seeds, start: dict[str, Any]) -> None:
        if seed is not None and not is_seed_list(seed):
            raise ValueError("one seed serves all the games, so it cannot go with a reset_mask: give a list of seeds")
        if np.shape(marked) != (self.num_envs,) or np.asarray(marked).dtype != bool:
            raise ValueError(f"reset_mask must be an array of {self.num_envs} booleans")
        if seed is None and self.np_random_seed == UNKNOWN_SEED:
            seed = self.np_random.integers(2**63, size=self.num_envs)
        self._games.restart(np.flatnonzero(marked), seed=seed, **start)

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Make one move in every game, and the opponents' answers. If one raises `IllegalAction`, none is made."""
        ended = self._games.finished()
        if len(ended) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise checks.IllegalAction(f"game {ended[0]}: the episode has ended: call reset() with a reset_mask")
        self._games.step(actions)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            seen, ended, final = self._games.look_and_restart()
            infos = self._infos(seen) | self._final_infos(ended, final)
        else:
            self._games.restart(ended)
            seen = self._games.look()
            infos = self._infos(seen)
        if self.render_mode == "human":
            self.render()
        return self._games.observation(seen), seen.reward, seen.done, seen.truncated, infos

    def _infos(self, seen: Seen) -> dict[str, Any]:
        """Gymnasium pairs each entry with one that says which games have it."""
        infos = seen.infos()
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}

    def _final_infos(self, ended: Array, final: Seen) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        for index, game in enumerate(ended):
            last = {"final_obs": self._games.observation(final, index), "final_info": final.info(index)}
            self._add_info(infos, last, game)
        return infos

    def action_masks(self) -> Array:
        """[num_envs, 26]: 1 for each legal action."""
        return self._games.action_masks()

    def privileged_state(self) -> Array:
        """A row for each game, from the learner's seat, with the hidden cards: for critics, never for policies."""
        return self._games.privileged_state()

    def set_position(self, position: Positions) -> None:
        """Start each game's next matches from this position or sampler, or with None from a deal."""
        self._games.set_position(position)

    def set_opponents(self, opponents: Opponents) -> None:
        """Seat these from each game's next match on. A running match ends against those it began with."""
        self._games.set_opponents(opponents)

    opponents = property(lambda self: self._games.opponents, set_opponents)

    def lineup(self, game: int) -> list[Agent | None]:
        """Who sits in each seat of that game; None is the learner."""
        return self._games.lineup(game)

    def view(self, game: int) -> View:
        """What the learner knows in that game, as an agent's `act` takes it."""
        return self._games.view(game)

    def render(self) -> Any:
        """A frame for each game."""
        frames = tuple(self._games.render(game) for game in range(self.num_envs))
        return None if self.render_mode in (None, "human") else frames

    def close_extras(self, **_: Any) -> None:
        if hasattr(self, "_games"):  # older Gymnasiums also close one whose arguments were refused
            self._games.close()
