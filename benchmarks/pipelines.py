"""The Gymnasium and Stable-Baselines3 environments on one core: two players, against `greedy`. Takes about 30 s.

The learner plays random legal moves, whose choosing is not timed. Times are CPU times, and each speed is the median
of five passes that alternate between the environments.
"""

import time
from statistics import median

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.ppo_mask import ppo_mask

from skyjo_agents.sb3 import SkyjoVecEnv, SymmetricPolicy

GAMES, PASSES, ITERATIONS = 1024, 5, 10


class Stopwatch:
    def __init__(self):
        self.seconds = 0.0

    def timed(self, function):
        def call(*arguments):
            started = time.process_time()
            result = function(*arguments)
            self.seconds += time.process_time() - started
            return result

        return call


class Stepper:
    def __init__(self, mode):
        self.env = gymnasium.make_vec("skyjo_env:Skyjo-v0", GAMES, vectorization_mode=mode, opponents="greedy")
        self.generator = np.random.default_rng(0)
        self.masks = self.env.reset(seed=0)[1]["action_mask"]
        self.speed(60)  # until matches end and restart at a steady rate

    def speed(self, steps):
        """The learner's moves a second. A step that only restarts a finished game is not a move."""
        watch, moves = Stopwatch(), 0
        for _ in range(steps):
            actions = (self.masks * (1 + self.generator.random(self.masks.shape))).argmax(axis=1)
            _, _, ended, _, info = watch.timed(self.env.step)(actions)
            self.masks, moves = info["action_mask"], moves + GAMES - ended.sum()
        return moves / watch.seconds


def environment_share():
    """Of MaskablePPO's time, as the manual sets it up: steps, and fetching and stacking the masks."""
    torch.set_num_threads(1)
    env, watch = SkyjoVecEnv(256, opponents="greedy", seed=0), Stopwatch()
    model = MaskablePPO(SymmetricPolicy, env, n_steps=32, batch_size=1024, n_epochs=2, seed=0).learn(1)
    env.step = watch.timed(env.step)
    ppo_mask.get_action_masks = watch.timed(ppo_mask.get_action_masks)
    started = time.process_time()
    model.learn(ITERATIONS * 256 * 32, reset_num_timesteps=False)
    return watch.seconds / (time.process_time() - started)


def main():
    native, sync = Stepper("vector_entry_point"), Stepper("sync")
    passes = [(native.speed(1000), sync.speed(20)) for _ in range(PASSES)]
    fast, slow = map(median, zip(*passes, strict=True))
    print("| what | target | measured |\n|---|---|---|")
    print(f"| native vector environment, {GAMES:,} games | 2 M learner steps/s | {fast / 1e6:.2f} M/s |")
    print(f"| against `SyncVectorEnv` over the single environment | 20× | {fast / slow:.0f}× ({slow / 1e3:.0f} k/s) |")
    print(f"| the environment's share of MaskablePPO's training time | under 10% | {environment_share():.1%} |")


if __name__ == "__main__":
    main()
