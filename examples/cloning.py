"""Behaviour cloning: a policy learns `expert`'s moves from a data set, and never plays while it learns."""

import torch
from torch import nn

import skyjo_agents
from skyjo_env import Views

MINIBATCH, WIDTH, LEARNING_RATE = 512, 256, 3e-3


class Clone(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        hidden = nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, 26))

    def forward(self, observation, mask):
        return self.layers(torch.as_tensor(observation)).masked_fill(torch.as_tensor(mask) == 0, -torch.inf)

    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        return self(views.observation(), views.action_mask()).argmax(1).numpy()


def main(teacher="expert", collected=2000, epochs=8, against="greedy", matches=2000):
    torch.manual_seed(0)
    data, unseen = skyjo_agents.collect(teacher, collected, seed=1), skyjo_agents.collect(teacher, 50, seed=2)
    observations, masks, actions = (torch.from_numpy(data[name]) for name in ("observation", "action_mask", "action"))
    clone = Clone(observations.shape[1])
    optimizer = torch.optim.Adam(clone.parameters(), fused=True)
    minibatches = [rows for _ in range(epochs) for rows in torch.randperm(len(actions)).split(MINIBATCH)]
    for done, rows in enumerate(minibatches):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - done / len(minibatches))
        optimizer.zero_grad()
        nn.functional.cross_entropy(clone(observations[rows], masks[rows]), actions[rows]).backward()
        optimizer.step()
    agreed = clone(unseen["observation"], unseen["action_mask"]).argmax(1).numpy() == unseen["action"]
    print(f"from {len(actions):,} moves, it plays {agreed.mean():.1%} of {teacher}'s in other matches")
    (result,) = skyjo_agents.evaluate(clone, against, matches=matches, luck=False).results
    low, high = result.win_rate_ci
    print(f"against {against}: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    main()
