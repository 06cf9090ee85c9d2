"""Stable-Baselines3's own PPO, which knows no action masks, learns to beat `greedy` in about a minute."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.utils import LinearSchedule

import skyjo_agents
from skyjo_agents.arena import Evaluation
from skyjo_agents.sb3 import SkyjoVecEnv, TablePolicy, save_checkpoint
from skyjo_env import Pool


def main(
    steps: int = 800_000, out: Path = Path("sb3_ppo.safetensors"), matches: int = 2000, seed: int = 1
) -> Evaluation:
    # An illegal action becomes a random legal one. The small penalty teaches the policy which actions are legal.
    opponents = Pool(["greedy", "expert"])
    env = SkyjoVecEnv(256, opponents=opponents, observation="tokens", illegal="random", illegal_penalty=0.02)
    model = PPO(
        TablePolicy,  # all slots share their weights; "MlpPolicy" works too, and learns far more slowly
        env,
        learning_rate=LinearSchedule(start=8e-3, end=0, end_fraction=1),
        n_steps=16,
        batch_size=512,
        n_epochs=1,
        gamma=0.98,
        gae_lambda=0.4,  # a round's result is mostly luck, so lean on the value network
        ent_coef=0.04,
        vf_coef=2.0,
        seed=seed,
    )
    model.learn(steps)

    save_checkpoint(model, out)  # `skyjo evaluate sb3_ppo.safetensors` reads it
    evaluation = skyjo_agents.evaluate(out, ["greedy", "expert"], matches=matches, luck=False)
    print(evaluation)
    return evaluation


if __name__ == "__main__":
    main()
