"""Skyjo's vector environment as a `VecEnv` of Stable-Baselines3."""

import time
from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from skyjo_env import RuleKeywords, Rules, checks
from skyjo_env.agent import name_of
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames, Seen
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.start import Positions, start_options
from skyjo_env.illegal import IllegalMode
from skyjo_env.opponents import Opponents
from skyjo_env.rules import RulesName
from skyjo_env.spaces import Reward

_SHARED = "rules", "opponents", "render_mode", "observation_space", "action_space"
_ROWS = "action_masks", "privileged_state"  # methods that return a row for each game
_SETTERS = {"set_opponents": "opponents: for a mix, pass a skyjo_env.Pool", "set_position": "start: pass a sampler"}
_METHODS = *_ROWS, *_SETTERS, "lineup", "view", "render"


class SkyjoVecEnv(VecEnv):
    """Many games of `Skyjo-v0` as a `VecEnv` of Stable-Baselines3, all stepped in one compiled call.

    The learner plays one seat of each game, and the opponents move inside `step`. An episode is one match, and a
    finished game restarts in the same step. Observations are float32.

    The environment reports episodes itself, so it needs no `Monitor`. Besides the entries of `Skyjo-v0`, a finished
    game's info has `terminal_observation`, `episode` (the return, length and time), `is_success` (the learner's share
    of the win) and `opponents` (their names, by seat).

    The keywords from `rules` to `purpose` are those of `Skyjo-v0`, which describes them in full.

    Args:
        num_envs: The number of games.
        opponents: Who plays the other seats: a bot's name, an agent, a list with one for each other seat, or a `Pool`.
        seed: The seed of the deals and the seats. SB3's algorithms replace it with their own `seed`, if they have one.
        rules: A `Rules`, "standard" or "mini".
        seat: The learner's seat. By default it is drawn for each match.
        reward: The kind of reward.
        illegal: What an illegal action does. Pass "random" for an algorithm that ignores action masks.
        illegal_penalty: With `illegal="random"`, what each illegal action takes off the reward.
        observation: The kind of observation.
        mask_in_observation: Whether an observation is a dict of "observation" and "action_mask".
        position: A `Position` at which each match starts, or a function that samples one.
        max_episode_steps: The number of the learner's moves after which an episode is truncated.
        render_mode: "ansi", "human" or "rgb_array".
        purpose: The name of the series of matches that a seed deals.
        record: Whether to record the moves of the running matches, which a trainer needs to save and resume them.
        **rule_keywords: Fields of `Rules`, such as `num_players=4`, which override `rules`.

    Raises:
        ValueError: If a keyword is unknown or has a bad value.

    Example:
        >>> from skyjo_agents.sb3 import SkyjoVecEnv
        >>> env = SkyjoVecEnv(4, opponents="greedy", seed=0)
        >>> env.reset().shape
        (4, 196)
        >>> legal_actions = env.action_masks().argmax(axis=1)
        >>> observations, rewards, dones, infos = env.step(legal_actions)
        >>> dones.tolist()
        [False, False, False, False]
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        opponents: Opponents = "greedy",
        seed: int | None = None,
        rules: Rules | RulesName | None = None,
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
        self.games = LearnerGames(
            num_envs,
            opponents=opponents,
            rules=rules,
            seat=seat,
            reward=reward,
            illegal=illegal,
            illegal_penalty=illegal_penalty,
            observation=observation,
            mask_in_observation=mask_in_observation,
            position=position,
            max_episode_steps=max_episode_steps,
            render_mode=render_mode,
            purpose=purpose,
            record=record,
            **rule_keywords,
        )
        self.rules = self.games.rules
        self.render_mode = self.games.render_mode
        super().__init__(self.games.size, _float_space(self.games.observation_space()), spaces.Discrete(ACTIONS))
        self.metadata = dict(SingleEnv.metadata)
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._actions = np.empty(0, np.int64)
        self._started = time.monotonic()
        if seed is not None:
            self.seed(checks.integer("seed", seed, 0, checks.MAX_SEED))

    def reset(self) -> VecEnvObs:
        """Start a new match in every game, and return the observations, `[num_envs, n]` float32.

        All games use the first game's seed, and each plays different matches of that seed.

        Raises:
            ValueError: If `set_options` gave the games different decks or positions.
        """
        start, *others = map(_plain_start, self._options)
        if any(other != start for other in others):
            raise ValueError("all the games take the same deck or position: give set_options one dict")
        self.games.reset(self._seeds[0], **start)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._lengths[:] = 0
        seen = self.games.look()
        self.reset_infos = _infos(seen)
        return _as_floats(self.games.observation(seen))

    def step_async(self, actions: Array) -> None:
        """Store the learner's actions, one for each game, for `step_wait` to play."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Play the stored actions and the opponents' turns that follow. Restart each game that ends.

        Returns:
            The observations `[num_envs, n]`, the rewards `[num_envs]`, whether each episode ended, and a list of infos.

        Raises:
            IllegalAction: If an action is illegal and `illegal` is "raise". No game has moved then.
            AgentError: If an opponent raises an exception or moves illegally.
        """
        self.games.step(self._actions)
        lineups = [self.games.lineup(game) for game in self.games.finished()]
        seen, ended, final = self.games.look_and_restart()
        self._returns += seen.reward
        self._lengths += 1
        infos = _infos(seen, {"TimeLimit.truncated": False})
        seconds = round(time.monotonic() - self._started, 6)
        for index, game in enumerate(ended.tolist()):
            self.reset_infos[game] = seen.info(game)
            infos[game] |= final.info(index) | {
                "TimeLimit.truncated": not final.done.item(index),
                "terminal_observation": _as_floats(self.games.observation(final, index)),
                "episode": {"r": self._returns.item(game), "l": self._lengths.item(game), "t": seconds},
                "is_success": final.win.item(index),  # SB3 logs its mean as rollout/success_rate
                "opponents": [name_of(agent) for agent in lineups[index] if agent is not None],
            }
        self._returns[ended] = 0
        self._lengths[ended] = 0
        return _as_floats(self.games.observation(seen)), seen.reward, seen.done | seen.truncated, infos

    def action_masks(self) -> Array:
        """Return the action masks, `[num_envs, 26]` int8, with 1 for each legal action."""
        return self.games.action_masks()

    def privileged_state(self) -> Array:
        """Return each game's full state from the learner's seat, with the hidden cards, as `[num_envs, n]`.

        Use it for a critic. A policy that sees it would be cheating.
        """
        return self.games.privileged_state()

    def set_position(self, position: Positions) -> None:
        """Choose where each game's next matches start.

        Args:
            position: A `Position`, a function that samples one, or None for an ordinary deal.
        """
        self.games.set_position(position)

    def set_opponents(self, opponents: Opponents) -> None:
        """Change the opponents, from each game's next match on. A running match keeps its opponents.

        Args:
            opponents: A bot's name, an agent, a list with one for each other seat, or a `Pool`.
        """
        self.games.set_opponents(opponents)

    opponents = property(
        lambda self: self.games.opponents, set_opponents, doc="The opponents. Assigning to it calls `set_opponents`."
    )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute of the games, once for each game.

        Args:
            attr_name: "rules", "opponents", "render_mode", "observation_space", "action_space" or "action_masks".
            indices: The games. The default is all of them.

        Raises:
            AttributeError: For any other name.
        """
        if attr_name == "action_masks":
            return [lambda game=game: self.action_masks()[game] for game in self._get_indices(indices)]
        if attr_name not in _SHARED:
            raise AttributeError(f"the games have no {attr_name!r}, only {', '.join(_SHARED)} and action_masks")
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set the opponents, which are the only attribute that can be set.

        Args:
            attr_name: "opponents".
            value: The new opponents, as for `set_opponents`.
            indices: None or all the games, since the games share their opponents.

        Raises:
            AttributeError: For any other name.
            ValueError: If `indices` leaves out a game.
        """
        if attr_name != "opponents":
            raise AttributeError(f"{attr_name!r} cannot be set: only 'opponents' can")
        self.env_method("set_opponents", value, indices=indices)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call a method of `Skyjo-v0` on the games, and return a list with each game's result.

        Args:
            method_name: "action_masks", "privileged_state", "lineup", "view", "render", "set_opponents" or
                "set_position".
            *args: The method's arguments.
            indices: The games. The default is all of them, which the two `set_` methods require.
            **kwargs: The method's keywords.

        Raises:
            AttributeError: For any other method.
            ValueError: If a `set_` method is called on only some of the games.
        """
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
        """Return whether `wrapper_class` is `Monitor`, once for each game in `indices`.

        SB3 asks about `Monitor` to learn whether the infos report episodes, which they do here.
        """
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        """Return a picture of each game if `render_mode` is "rgb_array", and otherwise None for each."""
        return self.env_method("render") if self.render_mode == "rgb_array" else [None] * self.num_envs

    def close(self) -> None:
        """Hand back the opponent instances that these games use, so that other environments can use them."""
        self.games.close()


class _BytesAsFloats(spaces.Box):
    """The float32 form of an int8 `Box`.

    It compares equal to the int8 space, because SB3 loads a model only onto an environment with an equal space.
    """

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, spaces.Box):
            return False
        return np.array_equal(self.low, other.low) and np.array_equal(self.high, other.high)


def _float_space(space: Any) -> Any:
    """Return the space with the dtype float32.

    SB3's rollout buffer takes its dtype from the space, so with int8 it would round the output of `VecNormalize`.
    """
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
    """Return the deck and the position in a reset's options, with the deck as a list so that `==` works."""
    start = start_options(options)
    return start if start["deck"] is None else start | {"deck": checks.deck(start["deck"]).tolist()}


def _infos(seen: Seen, shared: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """Return each game's info dict, from the batched arrays in `seen`, plus the entries of `shared` in every dict.

    This is several times faster than calling `seen.info` for each game.
    """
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
