"""A trainer of one's own: dueling DQN with action masks. One network learns by self-play, from every seat's moves.

From a shell, in this folder:

    skyjo train --algo masked_dqn:DQN --out runs/dqn --minutes 5
    skyjo evaluate masked_dqn:DQN@runs/dqn --against greedy

Any model that returns each action's advantage and the state's value can be given as --model.
"""

import copy

import numpy as np
import torch
from torch import nn

from skyjo_agents import SOAP, TorchAgent
from skyjo_env import Batch, Transitions

UPDATES = 16  # gradient steps in an iteration; every game makes one move before each of them
MINIBATCH = 512
GAMMA = 0.985
EPSILON = 0.01  # the cards explore by themselves, and a random move is costly
POLYAK = 0.3  # the share of the way that the target network moves towards the trained one after each update


def q_values(network, observation, mask):
    """Return the Q-values: the value plus each advantage less the mean legal one. Illegal actions get -inf."""
    advantage, value = network(observation.float())
    advantage = advantage.masked_fill(mask == 0, 0)
    mean = advantage.sum(1, keepdim=True) / mask.sum(1, keepdim=True)
    return (value[:, None] + advantage - mean).masked_fill(mask == 0, -torch.inf)


class DQN:
    looks_ahead = False

    def __init__(self, run, games=128, learning_rate=3e-3, memory=25_000):
        self.run = run
        self.games = games
        self.learning_rate = learning_rate
        self.memory = memory
        network, width = run.choose_network(None, None)  # a TableNetwork, unless --model or --observation is given
        self.batch = Batch(run.rules, games, run.seed, purpose="train", observation=run.observation, transitions=True)
        self.step = self.batch.reset()
        self.module = run.build_policy(self.step.observation.shape[1], network, width)
        self.target = copy.deepcopy(self.module)
        self.optimizer = SOAP(self.module.parameters())
        self.replay = [np.zeros((memory, *field.shape[1:]), field.dtype) for field in self.step.transitions]
        self.stored = 0

    def tensor(self, array):
        return torch.from_numpy(array).to(self.run.device)

    def iterate(self, spent):
        self.optimizer.param_groups[0]["lr"] = self.learning_rate * (1 - spent)
        losses = []
        for _ in range(UPDATES):
            self.play(epsilon=max(EPSILON, 1 - 20 * spent))
            losses.append(self.learn())
        moves = UPDATES * self.games
        return {"steps": moves, "actions": moves, "loss": np.mean(losses)}

    @torch.no_grad()
    def play(self, epsilon):
        mask = self.step.action_mask
        best = q_values(self.module, self.tensor(self.step.observation), self.tensor(mask)).argmax(1).numpy(force=True)
        uniform = (mask * (1 + np.random.random(mask.shape))).argmax(1)
        self.step = self.batch.step(np.where(np.random.random(self.games) < epsilon, uniform, best))
        rows = np.arange(self.stored, self.stored + len(self.step.transitions.action)) % self.memory
        for kept, new in zip(self.replay, self.step.transitions, strict=True):
            kept[rows] = new
        self.stored += len(rows)

    def learn(self):
        rows = np.random.randint(min(self.stored, self.memory), size=MINIBATCH)
        t = Transitions(*(self.tensor(field[rows]) for field in self.replay))
        with torch.no_grad():
            following = q_values(self.target, t.next_observation, t.next_action_mask).amax(1)
            wanted = t.reward + GAMMA * ~t.terminated * following
        predicted = q_values(self.module, t.observation, t.action_mask)[range(MINIBATCH), t.action]
        loss = nn.functional.mse_loss(predicted, wanted)
        self.optimizer.zero_grad()
        loss.backward()
        self.run.average_gradients(self.module.parameters())
        self.optimizer.step()
        for slow, fast in zip(self.target.parameters(), self.module.parameters(), strict=True):
            slow.data.lerp_(fast.data, POLYAK)
        return loss.item()

    def agent(self):
        return TorchAgent(self.module, self.run.rules, self.run.observation)

    def state_dict(self):
        parts = {name: getattr(self, name).state_dict() for name in ("batch", "target", "optimizer")}
        return parts | {"replay": self.replay, "stored": self.stored}

    def load_state_dict(self, state):
        for name in "batch", "target", "optimizer":
            getattr(self, name).load_state_dict(state[name])
        self.step = self.batch.observe()
        self.replay = state["replay"]
        self.stored = state["stored"]
