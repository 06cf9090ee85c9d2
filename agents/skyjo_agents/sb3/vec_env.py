"""The native vector environment, as Stable-Baselines3 expects one."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from skyjo_env import checks
from skyjo_env.agent import name_of
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames, Seen
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.start import Positions, start_options
from skyjo_env.opponents import Opponents

_SHARED = "rules", "opponents", "render_mode", "observation_space", "action_space"
_ROWS = "action_masks", "privileged_state"  # methods that return a row for each game
_SETTERS = {"set_opponents": "opponents: for a mix, pass a skyjo_env.Pool", "set_position": "start: pass a sampler"}
_METHODS = *_ROWS, *_SETTERS, "lineup", "view", "render"


class SkyjoVecEnv(VecEnv):
    """`num_envs` games with the keywords of `Skyjo-v0`. It reports episodes itself, as `Monitor` would."""

    def __init__(
        self, num_envs: int = 1, *, opponents: Opponents = "greedy", seed: int | None = None, **options: Any
    ) -> None:
        self.games = LearnerGames(num_envs, opponents=opponents, **options)
        self.rules, self.render_mode = self.games.rules, self.games.render_mode
        super().__init__(self.games.size, _float_space(self.games.observation_space()), spaces.Discrete(ACTIONS))
        self.metadata = dict(SingleEnv.metadata)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._actions = np.empty(0, np.int64)
        self._started = time.monotonic()
        if seed is not None:
            self.seed(checks.integer("seed", seed, 0, checks.MAX_SEED))

    def reset(self) -> VecEnvObs:
        """The first game's seed serves them all: each plays other matches of it."""
        start, *others = map(_plain_start, self._options)
        if any(other != start for other in others):
            raise ValueError("all the games take the same deck or position: give set_options one dict")
        self.games.reset(self._seeds[0], **start)
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        seen = self.games.look()
        self.reset_infos = _infos(seen)
        return _as_floats(self.games.observation(seen))

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self.games.step(self._actions)
        lineups = [self.games.lineup(game) for game in self.games.finished()]
        seen, ended, final = self.games.look_and_restart()
        self._returns += seen.reward
        self._lengths += 1
        infos, seconds = _infos(seen, {"TimeLimit.truncated": False}), round(time.monotonic() - self._started, 6)
        for index, game in enumerate(ended.tolist()):
            self.reset_infos[game] = seen.info(game)
            infos[game] |= final.info(index) | {
                "TimeLimit.truncated": not final.done.item(index),
                "terminal_observation": _as_floats(self.games.observation(final, index)),
                "episode": {"r": self._returns.item(game), "l": self._lengths.item(game), "t": seconds},
                "is_success": final.win.item(index),  # SB3 logs its mean as rollout/success_rate
                "opponents": [name_of(agent) for agent in lineups[index] if agent is not None],
            }
        self._returns[ended], self._lengths[ended] = 0, 0
        return _as_floats(self.games.observation(seen)), seen.reward, seen.done | seen.truncated, infos

    def action_masks(self) -> Array:
        """[num_envs, 26]: 1 for each legal action."""
        return self.games.action_masks()

    def privileged_state(self) -> Array:
        """A row for each game, from the learner's seat, with the hidden cards: for critics, never for policies."""
        return self.games.privileged_state()

    def set_position(self, position: Positions) -> None:
        """Start each game's next matches from this position or sampler, or with None from a deal."""
        self.games.set_position(position)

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
        if method_name in _ROWS:
            return list(getattr(self, method_name)()[games])
        if method_name not in _SETTERS:
            return [getattr(self.games, method_name)(game, *args, **kwargs) for game in games]
        if sorted(games) != list(range(self.num_envs)):
            raise ValueError(f"all the games share their {_SETTERS[method_name]}")
        getattr(self, method_name)(*args, **kwargs)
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


class _BytesAsFloats(spaces.Box):
    """A space of bytes as float32. It equals the original, since SB3 loads a model only onto an equal space."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, spaces.Box):
            return False
        return np.array_equal(self.low, other.low) and np.array_equal(self.high, other.high)


def _float_space(space: Any) -> Any:
    """SB3's rollout buffer has the space's dtype, so over bytes it would round what `VecNormalize` gives it."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, _float_space(part)) for name, part in space.items()])
    if space.dtype == np.float32:
        return space
    return _BytesAsFloats(space.low.astype(np.float32), space.high.astype(np.float32))


def _as_floats(observation: Any) -> VecEnvObs:
    if isinstance(observation, dict):
        return {name: part.astype(np.float32, copy=False) for name, part in observation.items()}
    floats: Array = observation.astype(np.float32, copy=False)
    return floats


def _plain_start(options: dict[str, Any]) -> dict[str, Any]:
    """In a form that compares."""
    start = start_options(options)
    return start if start["deck"] is None else start | {"deck": checks.deck(start["deck"]).tolist()}


def _infos(seen: Seen, shared: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """`seen.info` of every game, several times faster."""
    shared = shared or {}
    games = zip(seen.action_mask, seen.seat.tolist(), seen.total.tolist(), seen.win.tolist(), strict=True)
    infos = [
        {"action_mask": mask, "seat": seat, "total": total, "win": win, **shared} for mask, seat, total, win in games
    ]
    if seen.played is not None:
        for name, values in seen.played._asdict().items():
            for info, value in zip(infos, values.tolist(), strict=True):
                info[name] = value
    return infos
