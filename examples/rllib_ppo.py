"""RLlib's PPO with action masking, by self-play on the PettingZoo environment: in one process, never starting Ray.

To repeat a run exactly, set PYTHONHASHSEED=0 in the shell: RLlib orders the agents by the hashes of their names.
"""

import os

# Ray reads these on import. Without them, some of its calls would start it or look for a network.
os.environ.update(RAY_ENABLE_AUTO_CONNECT="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.tune.registry import register_env

import skyjo_agents
import skyjo_env

ROLLOUT = 2048


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.network = skyjo_agents.TableNetwork(skyjo_env.Rules(), self.observation_space["observation"].shape[0])

    def _forward(self, batch, **_):
        logits, value = self.network(batch["obs"]["observation"])
        return {"action_dist_inputs": logits.masked_fill(batch["obs"]["action_mask"] == 0, -1e9), "embeddings": value}

    def compute_values(self, batch, embeddings=None):
        return self._forward(batch)["embeddings"] if embeddings is None else embeddings


class SOAPLearner(PPOTorchLearner):
    def configure_optimizers_for_module(self, module_id, config):
        parameters = self.get_parameters(self.module[module_id])
        optimizer = skyjo_agents.SOAP(parameters)
        self.register_optimizer(
            module_id=module_id, optimizer=optimizer, params=parameters, lr_or_lr_schedule=config.lr
        )


def train(steps: int = 400_000, seed: int = 1) -> skyjo_agents.TorchAgent:
    register_env("skyjo", lambda _: PettingZooEnv(skyjo_env.SkyjoEnv(observation="tokens")))
    config = PPOConfig().environment("skyjo", disable_env_checking=True).debugging(seed=seed)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=64)
    config.learners(num_learners=0, learner_class=SOAPLearner)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    config.rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
    config.training(lr=[[0, 6e-3], [steps, 0]], entropy_coeff=[[0, 0.1], [steps, 0]], clip_param=0.2, use_kl_loss=False)
    config.training(lambda_=0.4, vf_loss_coeff=4)  # a round's result is mostly luck, so lean on the value network
    runner = MultiAgentEnvRunner(config=config)
    learners = config.build_learner_group(spaces=runner.get_spaces())
    for done in range(ROLLOUT, steps + 1, ROLLOUT):
        clock = {"num_env_steps_sampled_lifetime": done}  # for the schedules
        episodes = runner.sample(num_timesteps=ROLLOUT)
        learners.update(episodes=episodes, timesteps=clock, num_epochs=1, minibatch_size=256)
        runner.module.set_state(learners.get_weights())
    return skyjo_agents.TorchAgent(runner.module["shared"].network, skyjo_env.Rules(), "tokens")


if __name__ == "__main__":
    print(skyjo_agents.evaluate(train(), ["greedy", "expert"], luck=False))
