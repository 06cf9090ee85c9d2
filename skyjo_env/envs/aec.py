"""The PettingZoo environment, in which every seat is an agent."""

import reprlib
from collections.abc import Iterator
from typing import Any, ClassVar, SupportsIndex, Unpack

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from skyjo_env import checks, render
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import PASS
from skyjo_env.engine.observation import DTYPES, FULL, KINDS, Observation, observation_size
from skyjo_env.engine.state import ACTIONS, Array
from skyjo_env.envs.start import Positions, Start, start_options
from skyjo_env.game import Game
from skyjo_env.illegal import MASK_ADVICE, IllegalMode, IllegalOption, replace_illegal
from skyjo_env.rules import RuleKeywords, Rules, RulesName
from skyjo_env.spaces import Reward, masked_space, observation_space, privileged_states, reward_kind
from skyjo_env.view import View

_KEYWORDS = "rules", "reward", "illegal", "illegal_penalty", "observation", "position", "max_cycles", "render_mode"
_NOT_RESET = "call reset() first"
_BYTE = np.dtype(np.int8)


class SkyjoEnv(AECEnv):
    """Skyjo as a PettingZoo AEC environment, in which an episode is a whole match.

    `skyjo_env.env` and `skyjo_env.raw_env` are this class. The agents are `player_0`, `player_1` and so on. Each agent
    steps twice in a row: for its two opening flips, or for the two halves of a turn.

    The environment checks the order of calls itself, since PettingZoo's `OrderEnforcingWrapper` would take most of a
    step's time. `copy.deepcopy` and `pickle` keep a match in progress.

    Args:
        rules: A `Rules`, or the name `"standard"` or `"mini"`. By default, the standard game for two.
        reward: What every seat is paid when a round ends. `"margin"` is the other players' mean score minus its own,
            divided by 20. `"win"` is its share of the win minus 1 / players, paid only after the last round. `"score"`
            is minus its own score, divided by 20, and needs `max_rounds=1`.
        illegal: What happens to an action that the mask does not allow. `"raise"` raises `IllegalAction`, `"random"`
            plays a random legal action instead, and `"forfeit"` ends the match as a loss for that seat.
        illegal_penalty: The amount taken off the reward for each replaced action, only under `illegal="random"`. By
            default, 0.
        observation: The kind of observation. `"full"` is 112 + 42 × players float32 numbers, `"no_counts"` leaves out
            the 32 that come from counting cards, and `"tokens"` holds the same information as `"full"` in 52 + 15 ×
            players int8 numbers.
        position: Where every match starts, in place of a new deal. Give a `Position`, the `View` of the player to move,
            or a sampler. A sampler is a function that takes a numpy `Generator`, seeded for the match, and returns one
            of those two, or None for a new deal.
        max_cycles: Truncate the episode after `max_cycles * num_players` steps. By default, never.
        render_mode: `"ansi"` makes `render` return the table as text, and `"rgb_array"` as a picture. `"human"` prints
            the table after every step.
        **rule_keywords: Fields of `Rules`, which override those of `rules`. They are `num_players`, `target_score`,
            `max_rounds`, `max_turns`, `penalty`, `clear_rows`, `columns`, `copies` and `with_replacement`.

    Attributes:
        rules: The `Rules` in force.
        game: The current match, as a `Game`. It exists after the first `reset`.

    Raises:
        ValueError: If a keyword is unknown or its value is invalid.

    Example:
        >>> import skyjo_env
        >>> env = skyjo_env.env(num_players=4, max_rounds=1)
        >>> env.reset(seed=0)
        >>> for agent in env.agent_iter():
        ...     observation, reward, terminated, truncated, info = env.last()
        ...     mask = observation["action_mask"]
        ...     env.step(None if terminated or truncated else env.action_space(agent).sample(mask))
        >>> env.game.over
        True
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "skyjo_v0",
        "render_modes": list(render.MODES),
        "is_parallelizable": False,
        "render_fps": render.FRAMES_PER_SECOND,
    }

    def __init__(
        self,
        *,
        rules: Rules | RulesName | None = None,
        reward: Reward = "margin",
        illegal: IllegalMode = "raise",
        illegal_penalty: float | None = None,
        observation: Observation = "full",
        position: Positions = None,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        **rule_keywords: Unpack[RuleKeywords],
    ) -> None:
        self.rules = Rules.from_keywords(rule_keywords, _KEYWORDS, rules)
        self._kind = checks.observation(observation)
        self.max_cycles = None if max_cycles is None else checks.integer("max_cycles", max_cycles, 1, checks.MAX_STEPS)
        self._reward = reward_kind(reward, self.rules)
        self._illegal = IllegalOption(illegal, illegal_penalty)
        self.render_mode = render.checked_mode(render_mode)
        self.possible_agents = [f"player_{seat}" for seat in range(self.rules.num_players)]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.state_space = observation_space(self.rules)
        self.action_spaces: dict[str, spaces.Space[Any]] = {agent: spaces.Discrete(ACTIONS) for agent in self._seats}
        self.observation_spaces = {agent: masked_space(self.rules, observation) for agent in self._seats}
        self._seed: int | None = None
        self._match = 0
        self._size = observation_size(self.rules.num_players, KINDS[self._kind])
        self._dealt = False
        self.set_position(position)

    def observation_space(self, agent: str) -> spaces.Dict:
        """Return the agent's observation space, a `Dict` of `observation` and `action_mask`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Return the agent's action space, `Discrete(26)`."""
        return self.action_spaces[agent]

    def set_position(self, position: Positions) -> None:
        """Choose where matches start, from the next `reset` on.

        A sampler is a function that takes a numpy `Generator` and returns a position for one match.

        Args:
            position: A position or a sampler, as for the constructor, or None for a new deal.
        """
        self._start = Start(self.rules, position)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a new match.

        A seed determines a numbered series of matches, each with its own deals. A position is a `Position` or a `View`
        of a match in progress. A sampler is a function that takes a numpy `Generator` and returns a position for one
        match.

        Args:
            seed: Start the first match of this seed's series. Without a seed, start the next match of the series in
                use.
            options: Settings for this match only. `"position"` is a position or a sampler to start from. `"deck"` is a
                list of the first cards to deal, as for `Game`. Other keys are ignored.

        Raises:
            ValueError: If the seed, the position or the deck is invalid.
        """
        seed, match = (self._seed, self._match + 1) if seed is None else (seed, 0)
        start = self._start.overridden(**start_options(options))
        stream = checks.stream(seed)
        self.game = Game.from_key(self.rules, derive(stream, match), start.deck, start.view(stream, match))
        self._seed = seed
        self._match = match
        self.agents = self.possible_agents.copy()
        self.agent_selection = self.agents[self.game.player or 0]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        report = {"illegal": False, "played_action": PASS} if self._illegal.replaces else {}
        self.infos: dict[str, dict[str, int]] = dict.fromkeys(self.agents, report)
        self._report_totals()
        self._steps = 0
        self._paid = False
        self._dealt = True
        self._stepped = True
        self._skip_agent_selection = None
        if self.render_mode == "human":
            self.render()

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        """Iterate over the agent to move, until every agent has left the finished episode.

        Args:
            max_iter: The most agents to yield.

        Raises:
            RuntimeError: If `reset` has not been called, or a pass of the loop does not call `step`.
        """
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        return self._turns(max_iter)

    def _turns(self, max_iter: int) -> Iterator[str]:
        while self.agents and max_iter > 0:
            self._stepped = False
            max_iter = max_iter - 1
            yield self.agent_selection
            if not self._stepped:
                raise RuntimeError("call step() once in each pass of the loop over agent_iter()")

    def last(self, observe: bool = True) -> tuple[dict[str, Array] | None, float, bool, bool, dict[str, int]]:
        """Return `(observation, reward, terminated, truncated, info)` for the agent to move.

        The reward is all that the agent was paid since its last move. `info["total"]` is its total of points in the
        match.

        Args:
            observe: If False, skip building the observation, and return None in its place.
        """
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        agent = self.agent_selection
        seen = self.observe(agent) if observe else None
        reward = self._cumulative_rewards[agent]
        return seen, reward, self.terminations[agent], self.truncations[agent], self.infos[agent]

    def observe(self, agent: str) -> dict[str, Array]:
        """Return what an agent sees now.

        Args:
            agent: The agent's name, such as `"player_0"`.

        Returns:
            A dict of the `observation` vector and the `action_mask`, which is `[26]` int8. The mask is all 0 unless
            this agent is to move.
        """
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        if agent not in self._seats:
            checks.exactly("agent", agent, self.possible_agents)
        observation = np.empty(self._size, DTYPES[self._kind])
        mask = np.empty(ACTIONS, _BYTE)
        calls.observe_game(self.game.state, self._seats[agent], self._kind, observation, mask)
        return {"observation": observation, "action_mask": mask}

    def state(self) -> Array:
        """Return the global state, which is the full observation from `player_0`'s seat.

        Unlike that agent's own observation, it shows a card that another player has drawn. It shows no face-down card.
        """
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        state = np.empty(observation_size(self.rules.num_players), np.float32)
        calls.observe_table(self.game.view(self.game.player or 0).tables, 0, FULL, state)
        return state

    def privileged_state(self, agent: str | None = None) -> Array:
        """Return an agent's full observation followed by the hidden cards, as input for a critic.

        Never give it to a policy, which would then be cheating.

        Args:
            agent: The agent's name. By default, the agent to move.

        Returns:
            A float32 vector, whose parts `privileged_slices` locates.
        """
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        agent = checks.exactly("agent", self.agent_selection if agent is None else agent, self.possible_agents)
        state: Array = privileged_states(self.rules, self.game.state, np.array([self._seats[agent]]))[0]
        return state

    def step(self, action: SupportsIndex | None) -> None:
        """Play an action for the agent to move, and select the next agent.

        Args:
            action: 0 to 11 put the held card in that slot, 12 to 23 turn up slot `action - 12`, 24 draws, and 25 takes
                the top discard. Pass None for an agent whose episode has ended.

        Raises:
            IllegalAction: If the action is not an integer from 0 to 25, or the mask forbids it under `illegal="raise"`.
            RuntimeError: If `reset` has not been called.
        """
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        game = self.game
        actor = self.agent_selection
        if game.over or not self.agents or self.terminations[actor] or self.truncations[actor]:
            self._retire(action)
            return
        if type(action) is not int or not 0 <= action < ACTIONS:
            action = checks.action(action)  # a value outside the action space always raises, whatever `illegal` says
        played = action
        try:
            round_over = game.step(action)
        except IllegalAction as error:
            if self._illegal.raises:
                raise IllegalAction(f"{error}. {MASK_ADVICE}") from None
            if self._illegal.replaces:
                played = replace_illegal(game.state, np.array([action])).played_action.item()
                round_over = game.step(played)
            else:
                game.forfeit()
                round_over = True
        self._stepped = True
        self._cumulative_rewards[actor] = 0.0
        if round_over:
            self._pay()
        elif self._paid:
            self.rewards = dict.fromkeys(self.agents, 0.0)
            self._paid = False
        if self._illegal.replaces:
            self._report_action(actor, action, played)
        self.agent_selection = self.possible_agents[game.player or 0]
        if self.max_cycles:
            self._steps += 1
            if self._steps == self.max_cycles * self.rules.num_players:  # a cycle is as many steps as there are agents
                self._end_episode()
        if self.render_mode == "human":
            self.render()

    def _pay(self) -> None:
        rewards = np.zeros(self.rules.num_players, np.float32)
        calls.pay_round(self.game.state, self._reward, rewards)
        self.rewards = dict(zip(self.agents, rewards.tolist(), strict=True))
        self._paid = True
        self._accumulate_rewards()
        self._report_totals()
        if self.game.over:
            self._end_episode()

    def _report_totals(self) -> None:
        totals = zip(self.agents, self.game.totals, strict=True)
        self.infos = {agent: self.infos[agent] | {"total": total} for agent, total in totals}

    def _report_action(self, actor: str, chosen: int, played: int) -> None:
        """Put the action that was really played in the acting agent's `info`.

        If it is a random replacement for an illegal `chosen` action, subtract `illegal_penalty` from that agent's
        reward.
        """
        self.infos = self.infos | {actor: self.infos[actor] | {"illegal": played != chosen, "played_action": played}}
        if played != chosen:
            self.rewards = self.rewards | {actor: self.rewards[actor] - self._illegal.penalty}
            self._cumulative_rewards[actor] -= self._illegal.penalty
            self._paid = True

    def _end_episode(self) -> None:
        if self.game.over:
            self.terminations = dict.fromkeys(self.agents, True)
        else:
            self.truncations = {agent: self.truncations[agent] or not self.terminations[agent] for agent in self.agents}

    def _retire(self, action: SupportsIndex | None) -> None:
        """Remove an agent whose episode has ended, which PettingZoo calls a dead step.

        A wrapper may end the episode for just one agent. The match cannot go on without that agent, so all the others
        are truncated too.
        """
        if not self.agents:
            raise IllegalAction("the match is over and every agent has left: call reset()")
        if action is not None:
            reason = "the match is over" if self.game.over else f"the episode has ended for {self.agent_selection}"
            raise IllegalAction(f"{reason}, so the only action is None, not {reprlib.repr(action)}")
        self._end_episode()
        self._was_dead_step(action)
        self._stepped = True

    def render(self) -> str | Array | None:
        """Draw the table as an onlooker sees it, without the value of a drawn card.

        Returns:
            Text under `"ansi"`, a `[height, width, 3]` uint8 array under `"rgb_array"`, and otherwise None.
        """
        return render.frame(self.render_mode, self._onlookers_view)

    def _onlookers_view(self) -> View:
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        return self.game.onlookers_view()

    def close(self) -> None:
        """Do nothing, since the environment holds no resources."""
