"""sb3-contrib's MaskablePPO on the native VecEnv: first against `greedy`, then in a league with its past selves."""

from pathlib import Path

import torch
from sb3_contrib import MaskablePPO

import skyjo_agents
from skyjo_agents.arena import Evaluation
from skyjo_agents.sb3 import SkyjoVecEnv, save_checkpoint, to_agent
from skyjo_env import Pool

STAGES = 4


def main(steps: int = 1_000_000, out: Path = Path("maskable_ppo.safetensors"), matches: int = 2000) -> Evaluation:
    env = SkyjoVecEnv(256, opponents="greedy")
    model = MaskablePPO(
        "MlpPolicy",
        env,
        learning_rate=2e-3,
        n_steps=32,
        batch_size=1024,
        n_epochs=2,
        gae_lambda=0.8,
        policy_kwargs={"net_arch": [64, 64], "activation_fn": torch.nn.ReLU},
        seed=1,
    )
    league = ["greedy"]
    for stage in range(STAGES):
        model.learn(steps // STAGES, reset_num_timesteps=False)
        league.append(to_agent(model, name=f"stage {stage}"))  # a frozen copy
        env.set_opponents(Pool(league, weights=[STAGES] + [1] * (stage + 1)))
        print(f"{model.num_timesteps:,} steps")

    save_checkpoint(model, out)  # `skyjo evaluate maskable_ppo.safetensors` reads it
    evaluation = skyjo_agents.evaluate(out, ["random", "greedy"], matches=matches, luck=False)
    for result in evaluation.results:
        low, high = result.win_rate_ci
        print(f"against {result.opponent}: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return evaluation


if __name__ == "__main__":
    main()
