"""The native vector environment, as Stable-Baselines3 expects one."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from skyjo_env import checks
from skyjo_env.agent import name_of
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames
from skyjo_env.envs.single import SingleEnv
from skyjo_env.opponents import Opponents

_SHARED = "rules", "opponents", "render_mode", "observation_space", "action_space"
_METHODS = "action_masks", "set_opponents", "lineup", "view", "render"


class SkyjoVecEnv(VecEnv):
    """`num_envs` games with the keywords of `Skyjo-v0`. It reports episodes itself, as `Monitor` would."""

    def __init__(
        self, num_envs: int = 1, *, opponents: Opponents = "greedy", seed: int | None = None, **options: Any
    ) -> None:
        self.games = LearnerGames(num_envs, opponents=opponents, **options)
        self.rules, self.render_mode = self.games.rules, self.games.render_mode
        super().__init__(self.games.size, self.games.observation_space(), gymnasium.spaces.Discrete(ACTIONS))
        self.metadata = dict(SingleEnv.metadata)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._actions = np.empty(0, np.int64)
        self._started = time.monotonic()
        if seed is not None:
            self.seed(checks.integer("seed", seed, 0, checks.MAX_SEED))

    def reset(self) -> VecEnvObs:
        """The first game's seed serves them all: each plays other matches of it."""
        decks = [checks.deck(options.get("deck")) for options in self._options]
        if not all(np.array_equal(deck, decks[0]) for deck in decks):
            raise ValueError("all the games take the same deck: give set_options one dict")
        self.games.reset(self._seeds[0], decks[0])
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        observation: VecEnvObs = self.games.observation(self.games.look())
        return observation

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self.games.step(self._actions)
        lineups = [self.games.lineup(game) for game in self.games.finished()]
        seen, ended, final = self.games.look_and_restart()
        self._returns += seen.reward
        self._lengths += 1
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        seconds = round(time.monotonic() - self._started, 6)
        for index, game in enumerate(ended.tolist()):
            infos[game] |= final.info(index) | {
                "terminal_observation": self.games.observation(final, index),
                "episode": {"r": self._returns.item(game), "l": self._lengths.item(game), "t": seconds},
                "is_success": final.win.item(index),  # SB3 logs its mean as rollout/success_rate
                "opponents": [name_of(agent) for agent in lineups[index] if agent is not None],
            }
        self._returns[ended], self._lengths[ended] = 0, 0
        return self.games.observation(seen), seen.reward, seen.done, infos

    def action_masks(self) -> Array:
        """[num_envs, 26]: 1 for each legal action."""
        return self.games.action_masks()

    def set_opponents(self, opponents: Opponents) -> None:
        """Seat these from each game's next match on. A running match ends against those it began with."""
        self.games.set_opponents(opponents)

    opponents = property(lambda self: self.games.opponents, set_opponents)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "action_masks":
            return [lambda game=game: self.action_masks()[game] for game in self._get_indices(indices)]
        if attr_name not in _SHARED:
            raise AttributeError(f"the games have no {attr_name!r}, only {', '.join(_SHARED)} and action_masks")
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name != "opponents":
            raise AttributeError(f"{attr_name!r} cannot be set: only 'opponents' can")
        self.env_method("set_opponents", value, indices=indices)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        games = list(self._get_indices(indices))
        if method_name not in _METHODS:
            raise AttributeError(f"the games have no method {method_name!r}, only {', '.join(_METHODS)}")
        if method_name == "action_masks":
            return list(self.action_masks()[games])
        if method_name != "set_opponents":
            return [getattr(self.games, method_name)(game, *args, **kwargs) for game in games]
        if sorted(games) != list(range(self.num_envs)):
            raise ValueError("all the games share their opponents: for a mix, pass a skyjo_env.Pool")
        self.set_opponents(*args, **kwargs)
        return [None] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """SB3 asks for `Monitor` to learn whether episodes are reported."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        return self.env_method("render") if self.render_mode == "rgb_array" else [None] * self.num_envs

    def close(self) -> None:
        self.games.close()
