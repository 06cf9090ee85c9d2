"""The games of `--algo ppo`: self-play in a `Batch`, or one seat of each match against fixed opponents."""

from typing import NamedTuple, Protocol

import numpy as np

from skyjo_agents.training.state import State, batch_state, learner_state, restore_batch, restore_learner
from skyjo_env import Batch, Pool, Rules, Step
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import Array
from skyjo_env.envs.learner import LearnerGames
from skyjo_env.spaces import Reward


class Outcome(NamedTuple):
    """Of one move in every game."""

    rewards: Array  # [games, players]
    round_over: Array
    done: Array
    rounds: Array  # the scored tables, where a round is over


class Games(Protocol):
    """The policy moves for `player`, in every game."""

    observation: Array
    mask: Array
    player: Array

    def step(self, actions: Array) -> Outcome: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class SelfPlay:
    def __init__(self, rules: Rules, size: int, seed: int, reward: Reward, observation: Observation) -> None:
        self.batch = Batch(rules, size, seed, reward=reward, observation=observation, purpose="train")
        self._show(self.batch.reset())

    def _show(self, step: Step) -> None:
        self.observation, self.mask, self.player = step.observation, step.action_mask, step.player

    def step(self, actions: Array) -> Outcome:
        self._show(step := self.batch.step(actions))
        return Outcome(step.rewards, step.round_over, step.done, self.batch.games["scored"][step.round_over])

    def state(self) -> State:
        return batch_state(self.batch)

    def restore(self, state: State) -> None:
        self._show(restore_batch(self.batch, state))


class AgainstOpponents:
    def __init__(
        self, rules: Rules, size: int, seed: int, reward: Reward, observation: Observation, opponents: Pool
    ) -> None:
        self.games = LearnerGames(
            size, opponents=opponents, reward=reward, observation=observation, purpose="train", record=True, rules=rules
        )
        self.games.reset(seed)
        self._show()

    def _show(self) -> None:
        seen = self.games.look()
        self.observation, self.mask, self.player = seen.observation, seen.action_mask, seen.seat

    def step(self, actions: Array) -> Outcome:
        records, _, _, rewards = self.games.runner.matches
        before = records["table"]["round"].copy()
        self.games.step(actions)
        ended, done = self.games.finished(), np.zeros(len(actions), bool)
        done[ended] = True
        round_over = done | (records["table"]["round"] != before)
        outcome = Outcome(rewards.copy(), round_over, done, records["scored"][round_over])
        self.games.restart(ended)
        self._show()
        return outcome

    def state(self) -> State:
        return learner_state(self.games)

    def restore(self, state: State) -> None:
        restore_learner(self.games, state)
        self._show()
