"""PPO with a critic of one's own that sees the hidden cards. It judges the moves in training, and never makes one.

From a shell, in this folder:

    skyjo train --algo privileged_critic:PrivilegedPPO --out runs/critic --minutes 3
    skyjo evaluate runs/critic --against expert

`--algo ppo --ppo.critic privileged` does the same with the built-in critic, which reads the whole privileged state.
"""

from torch import nn

from skyjo_agents import PPO
from skyjo_env import privileged_slices


class HiddenCards(nn.Module):
    """Predicts a correction to the policy's own value, from the face-down cards and the next draws."""

    def __init__(self, rules, width=32):
        super().__init__()
        slices = privileged_slices(rules)
        self.hidden = slice(slices["face_down_cards"].start, slices["next_draws"].stop)
        inputs = self.hidden.stop - self.hidden.start
        self.layers = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, 1))
        nn.init.zeros_(self.layers[-1].weight)

    def forward(self, privileged):
        return self.layers(privileged[:, self.hidden])


class PrivilegedPPO(PPO):
    def __init__(self, run, critic="privileged", **settings):
        super().__init__(run, critic=critic, **settings)

    def build_critic(self):
        return HiddenCards(self.run.rules)
