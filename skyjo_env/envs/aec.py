"""The PettingZoo environment, in which every seat is an agent."""

import reprlib
from collections.abc import Iterator
from typing import Any, ClassVar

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
from skyjo_env.rules import Rules
from skyjo_env.spaces import Reward, masked_space, observation_space, privileged_states, reward_kind
from skyjo_env.view import View

_KEYWORDS = "rules", "reward", "illegal", "illegal_penalty", "observation", "position", "max_cycles", "render_mode"
_NOT_RESET = "call reset() first"
_BYTE = np.dtype(np.int8)


class SkyjoEnv(AECEnv):
    """A whole match of Skyjo. Takes `rules`, or their fields as keywords.

    It makes the checks of PettingZoo's `OrderEnforcingWrapper` itself, since that wrapper would be most of a step.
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
        rules: Rules | None = None,
        reward: Reward = "margin",
        illegal: IllegalMode = "raise",
        illegal_penalty: float | None = None,
        observation: Observation = "full",
        position: Positions = None,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        **fields: Any,
    ) -> None:
        self.rules = Rules.from_keywords(fields, _KEYWORDS, rules)
        self._kind = checks.observation(observation)
        self.max_cycles = None if max_cycles is None else checks.integer("max_cycles", max_cycles, 1, checks.MAX_STEPS)
        self._reward = reward_kind(reward, self.rules)
        self._illegal = IllegalOption(illegal, illegal_penalty)
        self.render_mode = render.checked_mode(render_mode)
        self.possible_agents = [f"player_{seat}" for seat in range(self.rules.num_players)]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.state_space = observation_space(self.rules)
        self.action_spaces: dict[str, Any] = {agent: spaces.Discrete(ACTIONS) for agent in self._seats}
        self.observation_spaces = {agent: masked_space(self.rules, observation) for agent in self._seats}
        self._seed: int | None = None
        self._match = 0
        self._size = observation_size(self.rules.num_players, KINDS[self._kind])
        self._dealt = False
        self.set_position(position)

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def set_position(self, position: Positions) -> None:
        """Start the next matches from this position or sampler, or with None from a deal."""
        self._start = Start(self.rules, position)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal the seed's first match, or without a seed the next one.

        Options, for this match only: a `"position"` or a sampler to start from, or a `"deck"` to stack the deal.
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
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        agent = self.agent_selection
        seen = self.observe(agent) if observe else None
        reward = self._cumulative_rewards[agent]
        return seen, reward, self.terminations[agent], self.truncations[agent], self.infos[agent]

    def observe(self, agent: str) -> dict[str, Array]:
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        if agent not in self._seats:
            checks.exactly("agent", agent, self.possible_agents)
        observation = np.empty(self._size, DTYPES[self._kind])
        mask = np.empty(ACTIONS, _BYTE)
        calls.observe_game(self.game.state, self._seats[agent], self._kind, observation, mask)
        return {"observation": observation, "action_mask": mask}

    def state(self) -> Array:
        """All that any player knows, laid out as player_0's observation: the drawn card, but no face-down one."""
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        state = np.empty(observation_size(self.rules.num_players), np.float32)
        calls.observe_table(self.game.view(self.game.player or 0).tables, 0, FULL, state)
        return state

    def privileged_state(self, agent: str | None = None) -> Array:
        """The table from that agent's seat, or the selected one's, with the hidden cards: for critics only."""
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        agent = checks.exactly("agent", self.agent_selection if agent is None else agent, self.possible_agents)
        state: Array = privileged_states(self.rules, self.game.state, np.array([self._seats[agent]]))[0]
        return state

    def step(self, action: int | None) -> None:
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        game = self.game
        actor = self.agent_selection
        if game.over or not self.agents or self.terminations[actor] or self.truncations[actor]:
            self._retire(action)
            return
        if type(action) is not int or not 0 <= action < ACTIONS:
            action = checks.action(action)  # what is no action at all is a fault of the caller, and never forfeits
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
        """Tell the actor what was played, and charge it if that was not its choice."""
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

    def _retire(self, action: int | None) -> None:
        """A wrapper may end the episode for one agent. The match cannot go on without it, so the others follow."""
        if not self.agents:
            raise IllegalAction("the match is over and every agent has left: call reset()")
        if action is not None:
            reason = "the match is over" if self.game.over else f"the episode has ended for {self.agent_selection}"
            raise IllegalAction(f"{reason}, so the only action is None, not {reprlib.repr(action)}")
        self._end_episode()
        self._was_dead_step(action)
        self._stepped = True

    def render(self) -> str | Array | None:
        """The table as an onlooker sees it: without the drawn card."""
        return render.frame(self.render_mode, self._onlookers_view)

    def _onlookers_view(self) -> View:
        if not self._dealt:
            raise RuntimeError(_NOT_RESET)
        return self.game.onlookers_view()

    def close(self) -> None:
        """There is nothing to release."""
