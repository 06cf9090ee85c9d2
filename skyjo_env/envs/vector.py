"""The Gymnasium vector environment, whose games all move in one compiled call."""

from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from skyjo_env import checks
from skyjo_env.agent import Agent
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames, Seeds, Seen, is_seed_list
from skyjo_env.envs.single import UNKNOWN_SEED, SingleEnv, seed_of_np_random
from skyjo_env.envs.start import Positions, start_options
from skyjo_env.illegal import IllegalMode
from skyjo_env.opponents import Opponents
from skyjo_env.rules import RuleKeywords, Rules, RulesName
from skyjo_env.spaces import Reward
from skyjo_env.view import View


class VectorEnv(gymnasium.vector.VectorEnv):
    """Many games of `SingleEnv` as a Gymnasium vector environment, all stepped in one compiled call.

    `gymnasium.make_vec("skyjo_env:Skyjo-v0", num_envs, ...)` builds this class. A seed names a series of matches, of
    which game `i` plays numbers `i`, `i + num_envs`, `i + 2 * num_envs` and so on.

    Besides the two arguments below, it takes every keyword of `SingleEnv`, with the same meaning.

    Args:
        num_envs: The number of games, 1 to 10,000,000.
        autoreset_mode: When a finished game restarts. Under `"NextStep"` it ignores its next action, and restarts with
            a reward of 0. Under `"SameStep"` it restarts at once, and reports its end in `infos["final_obs"]` and
            `infos["final_info"]`. Under `"Disabled"` it waits for a `reset` with a `reset_mask`.

    Raises:
        ValueError: If a keyword is unknown or its value is invalid.

    Example:
        >>> import gymnasium
        >>> envs = gymnasium.make_vec("skyjo_env:Skyjo-v0", num_envs=8, opponents="greedy")
        >>> observations, infos = envs.reset(seed=0)
        >>> actions = infos["action_mask"].argmax(axis=1)
        >>> observations, rewards, terminated, truncated, infos = envs.step(actions)
        >>> observations.shape, rewards.shape
        ((8, 196), (8,))
    """

    metadata = SingleEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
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
        **rule_keywords: Unpack[RuleKeywords],
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            autoreset_mode = checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self._games = LearnerGames(
            num_envs,
            rules=rules,
            opponents=opponents,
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
            **rule_keywords,
        )
        self.num_envs = self._games.size
        self.rules = self._games.rules
        self.render_mode = self._games.render_mode
        self.single_observation_space = self._games.observation_space()
        self.single_action_space = gymnasium.spaces.Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start a new match in every game, or in the games that a `reset_mask` marks.

        Args:
            seed: One seed for all the games, or a list with a seed or None for each. A game with its own seed plays the
                same matches as a `SingleEnv` with that seed. Without a seed, the games go on to their next matches.
            options: Settings for these matches only. `"position"` and `"deck"` are as for `SingleEnv.reset`.
                `"reset_mask"` is a `[num_envs]` bool array of the games to restart.

        Returns:
            The observations and the `infos`, with a row for each game.

        Raises:
            ValueError: If a seed or an option is invalid, or a single seed is given with a `reset_mask`.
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
            # `np_random_seed` becomes a tuple of seeds, as it is in `SyncVectorEnv`.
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
        """Play the learner's action in every game, and then the opponents' moves until its next turn.

        Args:
            actions: `[num_envs]` integers from 0 to 25.

        Returns:
            `(observations, rewards, terminated, truncated, infos)`, each with a row for each game.

        Raises:
            IllegalAction: If an action is not an integer from 0 to 25, or the mask forbids it under `illegal="raise"`,
                or a finished game was not reset under `"Disabled"`. No game moves then.
            AgentError: If an opponent raises an exception or moves illegally.
        """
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
        """Return the `info` dict of a Gymnasium vector environment, from the step's results `seen`.

        Each entry, such as `seat`, is an array with a row for each game. Gymnasium also requires a boolean array, such
        as `_seat`, that says which games have the entry. Here all of them do.
        """
        infos = seen.infos()
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}

    def _final_infos(self, ended: Array, final: Seen) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        for index, game in enumerate(ended):
            last = {"final_obs": self._games.observation(final, index), "final_info": final.info(index)}
            self._add_info(infos, last, game)
        return infos

    def action_masks(self) -> Array:
        """Return a `[num_envs, 26]` int8 array with 1 for each legal action."""
        return self._games.action_masks()

    def privileged_state(self) -> Array:
        """Return a row for each game, with the learner's full observation followed by the hidden cards.

        It is input for a critic. Never give it to a policy.
        """
        return self._games.privileged_state()

    def set_position(self, position: Positions) -> None:
        """Choose the game state from which each game's next matches start.

        A position is a `Position` or a `View` of a match in progress. A sampler is a function that takes a numpy
        `Generator` and returns a position for one match.

        Args:
            position: A position or a sampler, as for the constructor, or None for a new deal.
        """
        self._games.set_position(position)

    def set_opponents(self, opponents: Opponents) -> None:
        """Change the opponents, from each game's next match on. A running match keeps its opponents.

        Args:
            opponents: The new opponents, in any form that the constructor takes.
        """
        self._games.set_opponents(opponents)

    @property
    def opponents(self) -> Opponents:
        """The opponents as they were last given. Assigning to this is the same as calling `set_opponents`."""
        return self._games.opponents

    @opponents.setter
    def opponents(self, opponents: Opponents) -> None:
        self._games.set_opponents(opponents)

    def lineup(self, game: int) -> list[Agent | None]:
        """Return the agent in each seat of one game, with None for the learner.

        Args:
            game: The game's index, from 0.
        """
        return self._games.lineup(game)

    def view(self, game: int) -> View:
        """Return what the learner knows in one game, as the `View` that an agent's `act` takes.

        Args:
            game: The game's index, from 0.
        """
        return self._games.view(game)

    def render(self) -> Any:
        """Return a tuple with each game's frame, or None if `render_mode` is None or `"human"`."""
        frames = tuple(self._games.render(game) for game in range(self.num_envs))
        return None if self.render_mode in (None, "human") else frames

    def close_extras(self, **_: Any) -> None:
        """Release the opponent agents that these games use, so that other environments can reuse them.

        This is the hook that Gymnasium's `VectorEnv.close` calls for a subclass's own clean-up.
        """
        if hasattr(self, "_games"):  # older Gymnasium releases also close an environment whose constructor raised
            self._games.close()
