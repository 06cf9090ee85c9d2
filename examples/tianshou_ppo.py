"""Tianshou's PPO against two bots, through Gymnasium: its multi-agent manager loses rewards paid on others' turns."""

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import LRSchedulerFactoryLinear, TorchOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams

import skyjo_agents
from skyjo_env import Pool, Rules

ROLLOUT = 4096


class Critic(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, obs):
        return self.network(torch.as_tensor(obs["observation"]))[1]


class Actor(Critic):
    """Tianshou's PPO knows no masks, so the network applies them."""

    def forward(self, obs, state=None, info=None):
        logits, _ = self.network(torch.as_tensor(obs["observation"]))
        return logits.masked_fill(torch.as_tensor(obs["action_mask"] == 0), -1e9), state


def train(steps: int = 400_000, seed: int = 1) -> skyjo_agents.TorchAgent:
    torch.manual_seed(seed)
    np.random.seed(seed)  # Tianshou shuffles its minibatches with numpy's global generator
    options = {"opponents": Pool(["greedy", "expert"]), "observation": "tokens", "mask_in_observation": True}
    envs = DummyVectorEnv([lambda: gymnasium.make("skyjo_env:Skyjo-v0", **options)] * 128)
    envs.seed(seed)
    network = skyjo_agents.TableNetwork(Rules(), envs.observation_space[0]["observation"].shape[0])
    optimizer = TorchOptimizerFactory(skyjo_agents.SOAP, lr=8e-3)
    ppo = PPO(
        policy=DiscreteActorPolicy(actor=Actor(network), action_space=envs.action_space[0]),
        critic=Critic(network),
        optim=optimizer.with_lr_scheduler_factory(LRSchedulerFactoryLinear(1, steps, ROLLOUT)),
        gae_lambda=0.4,  # a round's result is mostly luck, so lean on the value network
        ent_coef=0.04,
        vf_coef=2.0,
        max_batchsize=1024,
    )
    settings = OnPolicyTrainerParams(
        training_collector=Collector(ppo, envs, VectorReplayBuffer(ROLLOUT, len(envs))),
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=ROLLOUT,
        batch_size=512,
        update_step_num_repetitions=1,
    )
    ppo.run_training(settings)
    return skyjo_agents.TorchAgent(network, Rules(), "tokens")


if __name__ == "__main__":
    print(skyjo_agents.evaluate(train(), ["greedy", "expert"], luck=False))
