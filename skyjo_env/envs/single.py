"""The Gymnasium environment, in which the learner has one seat and its opponents move inside `step`."""

from typing import Any, Unpack

import gymnasium
import numpy as np

from skyjo_env import checks, render
from skyjo_env.agent import Agent
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.learner import LearnerGames
from skyjo_env.envs.start import Positions, start_options
from skyjo_env.game import Game
from skyjo_env.illegal import IllegalMode
from skyjo_env.opponents import Opponents
from skyjo_env.rules import RuleKeywords, Rules, RulesName
from skyjo_env.spaces import Reward
from skyjo_env.view import View

UNKNOWN_SEED = -1  # the value of Gymnasium's `np_random_seed` once a caller has set `np_random` directly


def seed_of_np_random(env: gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv, games: LearnerGames) -> int | None:
    """Choose the seed for a `reset` that was given none, from the environment's `np_random`.

    If the user has assigned `np_random`, draw a seed from it. Otherwise return `np_random_seed` at the first reset, and
    None at later resets, which continues the sequence of matches of the seed in use.
    """
    if env.np_random_seed == UNKNOWN_SEED:
        return int(env.np_random.integers(2**63))
    return None if games.dealt else env.np_random_seed


class SingleEnv(gymnasium.Env[Any, Any]):
    """Skyjo as a Gymnasium environment, in which the learner plays one seat of a whole match.

    `gymnasium.make("skyjo_env:Skyjo-v0", ...)` builds this class. The opponents move inside `step`. `info` holds the
    `action_mask`, the learner's `seat`, its `total` of points, and `win`, its share of the win once the match is over.

    Args:
        rules: A `Rules`, or the name `"standard"` or `"mini"`. By default, the standard game for two.
        opponents: Who plays the other seats. Give a bot's name, an agent, a class of agents or a `Pool` for all of
            them, or a list with one of these for each other seat, in turn order after the learner.
        seat: The learner's seat, from 0. By default it is drawn for each match, and in a match that starts from a
            position it is the seat to move.
        reward: `"margin"`, `"win"` or `"score"`, as for `SkyjoEnv`.
        illegal: `"raise"`, `"random"` or `"forfeit"`, as for `SkyjoEnv`. Use `"random"` for an algorithm that ignores
            the action mask.
        illegal_penalty: The cost of an action that `illegal="random"` replaces, as for `SkyjoEnv`.
        observation: `"full"`, `"no_counts"` or `"tokens"`, as for `SkyjoEnv`.
        mask_in_observation: If True, each observation is a dict of `observation` and `action_mask`.
        position: A position or a sampler from which every match starts, as for `SkyjoEnv`.
        max_episode_steps: Truncate the episode after this many of the learner's moves. By default, never.
        render_mode: `"ansi"`, `"human"` or `"rgb_array"`, as for `SkyjoEnv`. The table is drawn as the learner sees it.
        purpose: A label that is hashed with the seed, so that the same seed deals other matches for another purpose.
            `skyjo train` uses `"train"`.
        **rule_keywords: Fields of `Rules`, which override those of `rules`. They are `num_players`, `target_score`,
            `max_rounds`, `max_turns`, `penalty`, `clear_rows`, `columns`, `copies` and `with_replacement`.

    Raises:
        ValueError: If a keyword is unknown or its value is invalid.

    Example:
        >>> import gymnasium
        >>> env = gymnasium.make("skyjo_env:Skyjo-v0", opponents="greedy", num_players=3)
        >>> observation, info = env.reset(seed=0)
        >>> action = env.action_space.sample(mask=info["action_mask"])
        >>> observation, reward, terminated, truncated, info = env.step(action)
        >>> observation.shape, terminated
        ((238,), False)
    """

    metadata = {"render_modes": list(render.MODES), "render_fps": render.FRAMES_PER_SECOND}  # noqa: RUF012

    def __init__(
        self,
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
        **rule_keywords: Unpack[RuleKeywords],
    ) -> None:
        self._games = LearnerGames(
            1,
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
            record=True,
            **rule_keywords,
        )
        self.rules = self._games.rules
        self.render_mode = self._games.render_mode
        self.observation_space = self._games.observation_space()
        self.action_space = gymnasium.spaces.Discrete(ACTIONS)
        self._over = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start a new match, and let the opponents move until it is the learner's turn.

        A seed determines a numbered series of matches, each with its own deals. A position is a `Position` or a `View`
        of a match in progress. A sampler is a function that takes a numpy `Generator` and returns a position for one
        match.

        Args:
            seed: Start the first match of this seed's series. Without a seed, start the next match of the series in
                use.
            options: Settings for this match only. `"position"` is a position or a sampler to start from. `"deck"` is a
                list of the first cards to deal, as for `Game`.

        Returns:
            The observation and the `info`.

        Raises:
            ValueError: If the seed, the position or the deck is invalid.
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
        """Play the learner's action, and then the opponents' moves until it is the learner's turn again.

        Args:
            action: An integer from 0 to 25, as for `SkyjoEnv.step`.

        Returns:
            `(observation, reward, terminated, truncated, info)`. The reward includes what the learner was paid on the
            opponents' turns.

        Raises:
            IllegalAction: If the episode has ended, the action is not an integer from 0 to 25, or the mask forbids it
                under `illegal="raise"`.
            AgentError: If an opponent raises an exception or moves illegally.
        """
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
        """Return a `[26]` int8 array with 1 for each legal action. sb3-contrib calls the method by this name.

        After the match it allows action 24, so that sampling from the mask never fails.
        """
        mask: Array = self._games.action_masks()[0]
        return mask

    def privileged_state(self) -> Array:
        """Return the learner's full observation followed by the hidden cards, as input for a critic.

        Never give it to a policy. `privileged_slices` locates its parts.
        """
        state: Array = self._games.privileged_state()[0]
        return state

    def set_position(self, position: Positions) -> None:
        """Choose the game state from which matches start, from the next `reset` on.

        A position is a `Position` or a `View` of a match in progress. A sampler is a function that takes a numpy
        `Generator` and returns a position for one match.

        Args:
            position: A position or a sampler, as for the constructor, or None for a new deal.
        """
        self._games.set_position(position)

    def set_opponents(self, opponents: Opponents) -> None:
        """Change the opponents, from the next `reset` on.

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

    def lineup(self) -> list[Agent | None]:
        """Return the agent in each seat of the current match, with None for the learner."""
        return self._games.lineup(0)

    def view(self) -> View:
        """Return what the learner knows, as the `View` that an agent's `act` takes."""
        return self._games.view(0)

    @property
    def game(self) -> Game:
        """A copy of the match so far, with its history and its face-down cards. Use it for analysis only."""
        return self._games.game(0)

    def render(self) -> Any:
        """Draw the table as the learner sees it.

        Returns:
            Text under `"ansi"`, a `[height, width, 3]` uint8 array under `"rgb_array"`, and otherwise None.
        """
        return self._games.render(0)

    def close(self) -> None:
        """Hand back the opponent instances that this environment uses, so that other environments can use them."""
        self._games.close()
