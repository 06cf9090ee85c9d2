"""Dueling DQN with action masks, by self-play: one network learns from the transitions of every seat."""

import copy

import numpy as np
import torch
from torch import nn

import skyjo_agents
from skyjo_env import Batch, Rules, Transitions, Views

GAMES, REPLAY, MINIBATCH, WIDTH = 256, 100_000, 512, 128
GAMMA, EPSILON, LEARNING_RATE, POLYAK = 0.97, 0.05, 1e-3, 0.02


class QNetwork(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        hidden = nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, 1 + 26))

    def forward(self, observation, mask):
        value, advantage = self.layers(torch.as_tensor(observation)).split([1, 26], dim=1)
        mask = torch.as_tensor(mask)
        mean = (advantage * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True)
        return (value + advantage - mean).masked_fill(mask == 0, -torch.inf)

    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        return self(views.observation(), views.action_mask()).argmax(1).numpy()


def main(steps=7_500_000, against="greedy", matches=2000, seed=0):
    torch.manual_seed(seed)
    batch, generator = Batch(Rules(), GAMES, seed, purpose="train", transitions=True), np.random.default_rng(seed)
    step, stored = batch.reset(), 0
    online = QNetwork(step.observation.shape[1])
    target, optimizer = copy.deepcopy(online), torch.optim.Adam(online.parameters(), fused=True)
    replay = [np.zeros((REPLAY, *field.shape[1:]), field.dtype) for field in step.transitions]
    while stored < steps:
        best = online(step.observation, step.action_mask).argmax(1).numpy()
        uniform = (step.action_mask * (1 + generator.random(step.action_mask.shape))).argmax(1)
        step = batch.step(np.where(generator.random(GAMES) < max(EPSILON, 1 - 10 * stored / steps), uniform, best))
        rows = np.arange(stored, stored := stored + len(step.transitions.action)) % REPLAY
        for kept, new in zip(replay, step.transitions, strict=True):
            kept[rows] = new
        sample = generator.integers(min(stored, REPLAY), size=MINIBATCH)
        t = Transitions(*(torch.from_numpy(field[sample]) for field in replay))
        with torch.no_grad():
            wanted = t.reward + GAMMA * ~t.terminated * target(t.next_observation, t.next_action_mask).amax(1)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * max(0, 1 - stored / steps)
        optimizer.zero_grad()
        nn.functional.mse_loss(online(t.observation, t.action_mask)[range(MINIBATCH), t.action], wanted).backward()
        optimizer.step()
        for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
            slow.data.lerp_(fast.data, POLYAK)
    (result,) = skyjo_agents.evaluate(online, against, matches=matches, seed=seed + 1, luck=False).results
    low, high = result.win_rate_ci
    print(f"against {against}: wins {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.matches}")
    return result


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
