"""Behaviour cloning as a trainer: a policy learns `expert`'s moves from data sets, and never plays while it learns.

From a shell, in this folder, clone the bot and then fine-tune the clone with PPO:

    skyjo train --algo cloning:Cloning --out runs/clone --minutes 1
    skyjo train --algo ppo --ppo.init runs/clone --ppo.learning-rate 0.001 --out runs/tuned
"""

import torch
from torch import nn

import skyjo_agents
from skyjo_env import Game

MATCHES, MINIBATCH = 32, 256


class Cloning:
    def __init__(self, run, teacher="expert", learning_rate=0.01):
        self.run = run
        self.teacher = run.load(teacher)
        self.learning_rate = learning_rate
        inputs = len(Game(run.rules).view(0).observation(run.observation))
        network = run.build_model(inputs) if run.model else skyjo_agents.SymmetricNetwork(run.rules, inputs)
        self.module = network.to(run.device)
        self.optimizer = skyjo_agents.SOAP(self.module.parameters())

    def iterate(self, spent):
        seed = torch.randint(2**62, ()).item()
        options = {"rules": self.run.rules, "observation": self.run.observation, "workers": 1, "progress": False}
        data = skyjo_agents.collect(self.teacher, MATCHES, seed=seed, **options)
        observations, masks, actions = (
            torch.from_numpy(data[name]).to(self.run.device) for name in ("observation", "action_mask", "action")
        )
        self.optimizer.param_groups[0]["lr"], agreed = self.learning_rate * (1 - spent), 0
        for rows in torch.randperm(len(actions)).split(MINIBATCH):
            logits = self.module(observations[rows].float())[0].masked_fill(masks[rows] == 0, -torch.inf)
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(logits, actions[rows]).backward()
            self.optimizer.step()
            agreed += (logits.argmax(1) == actions[rows]).sum()
        return {"steps": len(actions), "actions": len(actions), "agreement": agreed / len(actions)}

    def agent(self):
        return skyjo_agents.TorchAgent(self.module, self.run.rules, self.run.observation)

    def checkpoint(self):
        return self.run.policy_checkpoint(self.module)  # so that it plays without this file, and without torch

    def state_dict(self):
        return self.optimizer.state_dict()

    def load_state_dict(self, state):
        self.optimizer.load_state_dict(state)
