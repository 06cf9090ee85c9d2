"""A trainer of one's own: dueling DQN with action masks. One network learns by self-play, from every seat's moves.

From a shell, in this folder:

    skyjo train --algo masked_dqn:DQN --out runs/dqn --minutes 5
    skyjo evaluate masked_dqn:DQN@runs/dqn --against greedy
"""

import copy

import numpy as np
import torch
from torch import nn

from skyjo_agents import TableEncoder
from skyjo_env import Batch, Transitions, Views

GAMES, MINIBATCH, UPDATES, WIDTH = 256, 512, 32, 32
GAMMA, EPSILON, POLYAK = 0.97, 0.05, 0.02


class QNetwork(nn.Module):
    def __init__(self, rules):
        super().__init__()
        self.encoder = TableEncoder(rules, WIDTH)
        self.slot_head, self.table_head = nn.Linear(WIDTH, 2), nn.Linear(WIDTH, 3)

    def forward(self, observation, mask):
        table, slots = self.encoder(torch.as_tensor(observation))
        value, piles = self.table_head(table).split([1, 2], dim=1)
        advantage = torch.cat([self.slot_head(slots).transpose(1, 2).flatten(1), piles], dim=1)
        mask = torch.as_tensor(mask)
        mean = (advantage * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True)
        return (value + advantage - mean).masked_fill(mask == 0, -torch.inf)

    def act(self, view):
        return self.act_batch(Views.of(view))[0]

    def act_batch(self, views):
        return self(views.observation("tokens"), views.action_mask()).argmax(1).numpy()


class DQN:
    looks_ahead = False

    def __init__(self, run, learning_rate=1e-3, memory=50_000):
        self.run, self.learning_rate, self.memory = run, learning_rate, memory
        self.batch = Batch(run.rules, GAMES, run.seed, purpose="train", observation="tokens", transitions=True)
        self.step, self.stored = self.batch.reset(), 0
        self.module = QNetwork(run.rules)
        self.target, self.optimizer = copy.deepcopy(self.module), torch.optim.Adam(self.module.parameters(), fused=True)
        self.replay = [np.zeros((memory, *field.shape[1:]), field.dtype) for field in self.step.transitions]

    def iterate(self, spent):
        self.optimizer.param_groups[0]["lr"], losses = self.learning_rate * (1 - spent), []
        for _ in range(UPDATES):
            self.play(epsilon=max(EPSILON, 1 - 10 * spent))
            losses.append(self.learn())
        return {"steps": UPDATES * GAMES, "actions": UPDATES * GAMES, "loss": np.mean(losses)}

    def play(self, epsilon):
        mask = self.step.action_mask
        best = self.module(self.step.observation, mask).argmax(1).numpy()
        uniform = (mask * (1 + np.random.random(mask.shape))).argmax(1)
        self.step = self.batch.step(np.where(np.random.random(GAMES) < epsilon, uniform, best))
        rows = np.arange(self.stored, self.stored + len(self.step.transitions.action)) % self.memory
        for kept, new in zip(self.replay, self.step.transitions, strict=True):
            kept[rows] = new
        self.stored += len(rows)

    def learn(self):
        rows = np.random.randint(min(self.stored, self.memory), size=MINIBATCH)
        t = Transitions(*(torch.from_numpy(field[rows]) for field in self.replay))
        with torch.no_grad():
            wanted = t.reward + GAMMA * ~t.terminated * self.target(t.next_observation, t.next_action_mask).amax(1)
        loss = nn.functional.mse_loss(self.module(t.observation, t.action_mask)[range(MINIBATCH), t.action], wanted)
        self.optimizer.zero_grad()
        loss.backward()
        self.run.average_gradients(self.module.parameters())
        self.optimizer.step()
        for slow, fast in zip(self.target.parameters(), self.module.parameters(), strict=True):
            slow.data.lerp_(fast.data, POLYAK)
        return loss.item()

    def agent(self):
        return self.module

    def state_dict(self):
        parts = {name: getattr(self, name).state_dict() for name in ("batch", "target", "optimizer")}
        return parts | {"replay": self.replay, "stored": self.stored}

    def load_state_dict(self, state):
        for name in "batch", "target", "optimizer":
            getattr(self, name).load_state_dict(state[name])
        self.step, self.replay, self.stored = self.batch.observe(), state["replay"], state["stored"]
