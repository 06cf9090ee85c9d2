"""TorchRL's PPO with a masked distribution, on the native vector environment, against `greedy` and `expert`."""

import gymnasium
import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import skyjo_agents
from skyjo_env import Pool, Rules

ROLLOUT = 4096


class ActorCritic(skyjo_agents.TableNetwork):
    def forward(self, x):  # TorchRL gives `[games, steps, n]` too, and wants values with a last dimension of 1
        logits, value = super().forward(x.flatten(0, -2))
        return logits.view(*x.shape[:-1], 26), value.view(*x.shape[:-1], 1)


def train(steps: int = 500_000, seed: int = 1) -> skyjo_agents.TorchAgent:
    torch.manual_seed(seed)
    options = {"opponents": Pool(["greedy", "expert"]), "observation": "tokens", "mask_in_observation": True}
    games = gymnasium.make_vec("skyjo_env:Skyjo-v0", 256, autoreset_mode="Disabled", **options)
    env = GymWrapper(games, categorical_action_encoding=True)  # TorchRL restarts finished games itself
    env.set_seed(seed)
    inputs = games.single_observation_space["observation"].shape[0]
    network = ActorCritic(Rules(), inputs)
    mask = TensorDictModule(torch.Tensor.bool, ["action_mask"], ["mask"])
    body = TensorDictSequential(TensorDictModule(network, ["observation"], ["logits", "_"]), mask)
    actor = ProbabilisticActor(body, ["logits", "mask"], distribution_class=MaskedCategorical, return_log_prob=True)
    critic = TensorDictModule(network, ["observation"], ["_", "state_value"])
    advantage = GAE(gamma=0.99, lmbda=0.4, value_network=critic, deactivate_vmap=True)  # low, since returns are luck
    losses = ClipPPOLoss(actor, critic, entropy_coeff=0.04, critic_coeff=4, normalize_advantage=True, functional=False)
    optimizer = skyjo_agents.SOAP(network.parameters(), lr=8e-3)
    updates = steps // ROLLOUT
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, updates)

    for rollout in Collector(env, actor, frames_per_batch=ROLLOUT, total_frames=updates * ROLLOUT):
        with torch.no_grad():
            moves = advantage(rollout).reshape(-1)
        for rows in torch.randperm(len(moves)).split(512):
            loss = losses(moves[rows])
            optimizer.zero_grad()
            (loss["loss_objective"] + loss["loss_critic"] + loss["loss_entropy"]).backward()
            optimizer.step()
        schedule.step()

    policy = skyjo_agents.TableNetwork(Rules(), inputs)
    policy.load_state_dict(network.state_dict())
    return skyjo_agents.TorchAgent(policy, Rules(), "tokens")


if __name__ == "__main__":
    print(skyjo_agents.evaluate(train(), ["greedy", "expert"], luck=False))
