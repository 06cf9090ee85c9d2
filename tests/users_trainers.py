"""Trainers as researchers write them, from docs/algorithms.md."""

import torch
from torch import nn

import skyjo_agents
from skyjo_env import Batch


class Reinforce:
    """Rewards each move with what it paid at once. Its agent has only `act`."""

    def __init__(self, run, rate=0.01, opponent=None):
        self.batch = Batch(run.rules, 8, run.seed, opponents=opponent and run.load(opponent), purpose="train")
        self.step = self.batch.reset()
        inputs = self.step.observation.shape[1]
        self.module = run.build_model(inputs) if run.model else nn.Linear(inputs, 27)
        self.module.register_buffer("small", torch.zeros(3, dtype=torch.int16))
        self.optimizer = torch.optim.AdamW(self.module.parameters(), rate)

    def logits(self, observation):
        outputs = self.module(torch.as_tensor(observation))
        return outputs[0] if isinstance(outputs, tuple) else outputs[:, :26]

    def iterate(self, spent):
        logits = self.logits(self.step.observation).masked_fill(torch.as_tensor(self.step.action_mask == 0), -1e9)
        policy = torch.distributions.Categorical(logits=logits)
        actions, seats = policy.sample(), self.step.player
        self.step = self.batch.step(actions.numpy())
        loss = -(policy.log_prob(actions) * (1 + torch.as_tensor(self.step.rewards[range(8), seats]))).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"steps": 8, "loss": loss}

    def agent(self):
        trainer = self

        class Greedy:
            def act(self, view):
                logits = trainer.logits(view.observation()[None])[0]
                return max(view.legal_actions, key=lambda action: logits[action].item())

        return Greedy()

    def state_dict(self):
        return {"batch": self.batch.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state):
        self.batch.load_state_dict(state["batch"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.step = self.batch.observe()


class TwoHeads(nn.Module):
    def __init__(self, rules, inputs):
        super().__init__()
        self.values, self.first_input = nn.Linear(inputs, 2), nn.Linear(inputs, 1)

    def forward(self, x):
        return self.values(x), self.first_input(x)[:, 0]


class MyTD(skyjo_agents.TD):
    def build_optimizer(self, parameters):
        return torch.optim.AdamW(parameters, betas=(0.5, 0.6))

    def schedule(self, spent):
        return 0.0123

    def loss(self, samples, values, extras):
        error = (extras[0] - samples["x"][:, 0]).square().mean()
        return {"loss": super().loss(samples, values, extras)["loss"] + error, "error": error}
