"""Tianshou's PPO against `greedy`, through Gymnasium: its multi-agent manager loses rewards paid on others' turns."""

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory, LRSchedulerFactoryLinear
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import MLP

import skyjo_agents
from skyjo_env import Views


class Critic(MLP):
    def forward(self, obs):
        return super().forward(obs["observation"])


class Actor(MLP):
    """Tianshou's PPO knows no masks, so the network applies them. With `act` it is also a Skyjo agent."""

    def forward(self, obs, state=None, info=None):
        illegal = torch.as_tensor(obs["action_mask"] == 0)
        return super().forward(obs["observation"]).masked_fill(illegal, -1e9), state

    def act(self, view):
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views):
        return self({"observation": views.observation(), "action_mask": views.action_mask()})[0].argmax(1).numpy()


def train(steps: int = 400_000, seed: int = 1) -> Actor:
    torch.manual_seed(seed)
    np.random.seed(seed)  # Tianshou shuffles its minibatches with numpy's global generator
    envs = DummyVectorEnv([lambda: gymnasium.make("skyjo_env:Skyjo-v0", mask_in_observation=True)] * 128)
    envs.seed(seed)
    inputs = envs.observation_space[0]["observation"].shape[0]
    actor = Actor(input_dim=inputs, output_dim=26, hidden_sizes=[64, 64])
    critic = Critic(input_dim=inputs, output_dim=1, hidden_sizes=[64, 64])
    policy = DiscreteActorPolicy(actor=actor, action_space=envs.action_space[0])
    adam = AdamOptimizerFactory(lr=2e-3).with_lr_scheduler_factory(LRSchedulerFactoryLinear(1, steps, 4096))
    ppo = PPO(policy=policy, critic=critic, optim=adam, gae_lambda=0.6, ent_coef=0.03, max_batchsize=4096)
    settings = OnPolicyTrainerParams(
        training_collector=Collector(ppo, envs, VectorReplayBuffer(4096, len(envs))),
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=4096,
        batch_size=512,
        update_step_num_repetitions=4,  # a step costs Tianshou more to collect than to learn from
    )
    ppo.run_training(settings)
    return actor


if __name__ == "__main__":
    for result in skyjo_agents.evaluate(train(), ["random", "greedy"], luck=False).results:
        print(result.opponent, "{:.1%} ({:.1%} to {:.1%}) won".format(result.win_rate, *result.win_rate_ci))
