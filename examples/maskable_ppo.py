"""sb3-contrib's MaskablePPO on the native VecEnv: first against two bots, then in a league with its past selves."""

from pathlib import Path

from sb3_contrib import MaskablePPO

import skyjo_agents
from skyjo_agents.arena import Evaluation
from skyjo_agents.sb3 import SkyjoVecEnv, TablePolicy, save_checkpoint, to_agent
from skyjo_env import Pool

STAGES = 4


def main(
    steps: int = 600_000, out: Path = Path("maskable_ppo.safetensors"), matches: int = 2000, seed: int = 1
) -> Evaluation:
    bots = ["greedy", "expert"]
    env = SkyjoVecEnv(256, opponents=Pool(bots), observation="tokens")
    model = MaskablePPO(
        TablePolicy,
        env,
        n_steps=16,
        batch_size=512,
        n_epochs=1,
        gae_lambda=0.4,  # a round's result is mostly luck, so lean on the value network
        vf_coef=2.0,
        seed=seed,
    )
    for stage in range(STAGES):
        remaining = 1 - stage / STAGES
        model.lr_schedule = lambda _, remaining=remaining: 8e-3 * remaining**2
        model.ent_coef = 0.08 * remaining
        model.learn(steps // STAGES, reset_num_timesteps=False)
        env.set_opponents(Pool([*bots, to_agent(model, name=f"stage {stage}")]))  # a frozen copy
        print(f"{model.num_timesteps:,} steps")

    save_checkpoint(model, out)  # `skyjo evaluate maskable_ppo.safetensors` reads it
    evaluation = skyjo_agents.evaluate(out, ["random", "greedy", "expert"], matches=matches, luck=False)
    print(evaluation)
    return evaluation


if __name__ == "__main__":
    main()
