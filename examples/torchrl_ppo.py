"""TorchRL's PPO with a masked distribution, on the native vector environment, against `greedy`."""

import gymnasium
import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import skyjo_agents
from skyjo_env import Views


class Agent:
    def __init__(self, network):
        self.network = network

    def act(self, view):
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views):
        logits = self.network(torch.from_numpy(views.observation()))
        return logits.masked_fill(torch.from_numpy(views.action_mask() == 0), -torch.inf).argmax(1).numpy()


def train(steps: int = 500_000) -> Agent:
    torch.manual_seed(1)
    games = gymnasium.make_vec("skyjo_env:Skyjo-v0", 256, mask_in_observation=True, autoreset_mode="Disabled")
    env = GymWrapper(games, categorical_action_encoding=True)  # TorchRL restarts finished games itself
    env.set_seed(1)
    inputs = games.single_observation_space["observation"].shape[0]
    network, values = (MLP(inputs, outputs, num_cells=[64, 64], activation_class=torch.nn.ReLU) for outputs in (26, 1))
    logits = TensorDictModule(network, ["observation"], ["logits"])
    mask = TensorDictModule(torch.Tensor.bool, ["action_mask"], ["mask"])
    body = TensorDictSequential(logits, mask)
    actor = ProbabilisticActor(body, ["logits", "mask"], distribution_class=MaskedCategorical, return_log_prob=True)
    critic = ValueOperator(values, ["observation"])
    advantage = GAE(gamma=0.99, lmbda=0.8, value_network=critic)
    losses = ClipPPOLoss(actor, critic, entropy_coeff=0.005, normalize_advantage=True)
    optimizer = torch.optim.Adam(losses.parameters(), lr=2e-3)

    for rollout in Collector(env, actor, frames_per_batch=8192, total_frames=steps // 8192 * 8192):
        with torch.no_grad():
            moves = advantage(rollout).reshape(-1)
        for rows in torch.cat([torch.randperm(len(moves)) for _ in range(2)]).split(1024):
            loss = losses(moves[rows])
            optimizer.zero_grad()
            (loss["loss_objective"] + loss["loss_critic"] + loss["loss_entropy"]).backward()
            optimizer.step()
    return Agent(network)


if __name__ == "__main__":
    for result in skyjo_agents.evaluate(train(), ["random", "greedy"], luck=False).results:
        print(result.opponent, "{:.1%} ({:.1%} to {:.1%}) won".format(result.win_rate, *result.win_rate_ci))
