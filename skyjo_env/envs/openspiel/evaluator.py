"""Compiled rollouts for OpenSpiel's tree searches."""

import numpy as np

from skyjo_env import checks
from skyjo_env.bots import BOT_NAMES
from skyjo_env.engine.state import Array
from skyjo_env.envs.openspiel.game import SkyjoState

_MOST_ROLLOUTS = 10**9


class BotRolloutEvaluator:
    """As `mcts.RandomRolloutEvaluator`, but a scripted bot plays on, in one compiled call."""

    def __init__(self, bot: str = "greedy", rollouts: int = 10, seed: int | None = None) -> None:
        self._bot = checks.choice("bot", bot, BOT_NAMES)
        self._rollouts = checks.integer("rollouts", rollouts, 1, _MOST_ROLLOUTS)
        self._generator = np.random.default_rng(seed)

    def evaluate(self, state: SkyjoState) -> Array:
        return state.node.mean_returns(self._bot, self._rollouts, int(self._generator.integers(2**63)))

    def prior(self, state: SkyjoState) -> list[tuple[int, float]]:
        if state.is_chance_node():
            return state.chance_outcomes()
        actions = state.node.branches
        return [(action, 1 / len(actions)) for action in actions]
