"""RLlib's PPO with action masking, by self-play on the PettingZoo environment: in one process, never starting Ray.

To repeat a run exactly, set PYTHONHASHSEED=0 in the shell: RLlib orders the agents by the hashes of their names.
"""

import os

# Ray reads these on import. Without them, some of its calls would start it or look for a network.
os.environ.update(RAY_ENABLE_AUTO_CONNECT="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune.registry import register_env

import skyjo_agents
import skyjo_env


class Skyjo(skyjo_env.SkyjoEnv):  # the masking module wants the key "observations", and a mask of floats
    def observation_space(self, agent):
        return gymnasium.spaces.Dict(observations=self.state_space, action_mask=gymnasium.spaces.Box(0, 1, (26,)))

    def observe(self, agent):
        seen = super().observe(agent)
        return {"observations": seen["observation"], "action_mask": seen["action_mask"].astype(np.float32)}


class Agent:
    def __init__(self, module):
        self.module = module

    def act(self, view):
        return int(self.act_batch(skyjo_env.Views.of(view))[0])

    def act_batch(self, views):
        seen = {"observations": torch.tensor(views.observation()), "action_mask": torch.tensor(views.action_mask())}
        return self.module.forward_inference({"obs": seen})["action_dist_inputs"].argmax(1).numpy()


def train(steps: int = 500_000, seed: int = 1) -> Agent:
    register_env("skyjo", lambda _: PettingZooEnv(Skyjo()))
    config = PPOConfig().environment("skyjo", disable_env_checking=True).debugging(seed=seed)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=32).learners(num_learners=0)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    network = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"}
    config.rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=network))
    config.training(lr=[[0, 2e-3], [steps, 0]], lambda_=0.6, entropy_coeff=0.03, clip_param=0.2, use_kl_loss=False)
    runner = MultiAgentEnvRunner(config=config)
    learners = config.build_learner_group(spaces=runner.get_spaces())
    for done in range(4000, steps + 1, 4000):
        clock = {"num_env_steps_sampled_lifetime": done}  # for the learning rate's schedule
        learners.update(episodes=runner.sample(num_timesteps=4000), timesteps=clock, num_epochs=4, minibatch_size=512)
        runner.module.set_state(learners.get_weights())
    return Agent(runner.module["shared"])


if __name__ == "__main__":
    for result in skyjo_agents.evaluate(train(), ["random", "greedy"], luck=False).results:
        print(result.opponent, "{:.1%} ({:.1%} to {:.1%}) won".format(result.win_rate, *result.win_rate_ci))
