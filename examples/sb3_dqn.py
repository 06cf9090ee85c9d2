"""Stable-Baselines3's own DQN, which knows no action masks, against `greedy`. It learns more slowly than PPO."""

from pathlib import Path

from stable_baselines3 import DQN
from stable_baselines3.common.utils import LinearSchedule

import skyjo_agents
from skyjo_agents.arena import Evaluation
from skyjo_agents.sb3 import SkyjoVecEnv, save_checkpoint


def main(
    steps: int = 2_500_000, out: Path = Path("sb3_dqn.safetensors"), matches: int = 2000, seed: int = 1
) -> Evaluation:
    # The penalty is larger than PPO's, to keep the highest Q-value from being an illegal action's.
    env = SkyjoVecEnv(256, opponents="greedy", illegal="random", illegal_penalty=0.1)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=LinearSchedule(start=3e-3, end=0, end_fraction=1),
        buffer_size=100_000,
        learning_starts=5000,
        batch_size=512,
        train_freq=1,  # one gradient step for each step of all 256 games
        target_update_interval=2048,
        exploration_fraction=0.2,
        policy_kwargs={"optimizer_class": skyjo_agents.SOAP},
        seed=seed,
    )
    model.learn(steps)

    save_checkpoint(model, out)  # it plays the legal action of the highest Q-value
    evaluation = skyjo_agents.evaluate(out, ["greedy", "expert"], matches=matches, luck=False)
    print(evaluation)
    return evaluation


if __name__ == "__main__":
    main()
