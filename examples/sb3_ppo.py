"""Stable-Baselines3's own PPO, which knows no action masks, learns to beat `greedy` in about a minute."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.utils import LinearSchedule

import skyjo_agents
from skyjo_agents.arena import Evaluation
from skyjo_agents.sb3 import SkyjoVecEnv, SymmetricPolicy, save_checkpoint
from skyjo_env import Pool


def main(
    steps: int = 1_000_000, out: Path = Path("sb3_ppo.safetensors"), matches: int = 2000, seed: int = 1
) -> Evaluation:
    # An illegal action becomes a random legal one. The small penalty teaches the policy which actions are legal.
    env = SkyjoVecEnv(256, opponents=Pool(["greedy", "expert"]), illegal="random", illegal_penalty=0.02)
    model = PPO(
        SymmetricPolicy,  # all slots share their weights; "MlpPolicy" works too, and learns more slowly
        env,
        learning_rate=LinearSchedule(start=8e-3, end=0, end_fraction=1),
        n_steps=32,
        batch_size=1024,
        n_epochs=2,
        gamma=0.98,
        gae_lambda=0.6,  # a round's result is mostly luck, so lean on the value network
        ent_coef=0.01,
        policy_kwargs={"width": 64, "optimizer_class": skyjo_agents.SOAP},
        seed=seed,
    )
    model.learn(steps)

    save_checkpoint(model, out)  # `skyjo evaluate sb3_ppo.safetensors` reads it
    evaluation = skyjo_agents.evaluate(out, ["greedy", "expert"], matches=matches, luck=False)
    print(evaluation)
    return evaluation


if __name__ == "__main__":
    main()
