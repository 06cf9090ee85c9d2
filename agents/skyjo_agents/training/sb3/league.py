"""The opponents of `--algo sb3` where none is named. Against one bot alone, a policy learns only that bot's faults."""

import copy
from collections import deque
from typing import Any

import numpy as np
import torch

from skyjo_agents.policy.agent import PolicyAgent
from skyjo_agents.training.state import State
from skyjo_env import Pool
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import Array

BOTS = {"greedy": 0.1, "guide": 0.1}  # and their shares; past selves have the rest
PAST_SELVES, UPDATES_A_SELF = 4, 5


class League(PolicyAgent):
    """Plays as one of the latest snapshots, which is drawn anew for each rollout."""

    def __init__(self, players: int, observation: Observation) -> None:
        super().__init__("a past self", players, observation)
        self._snapshots: deque[dict[str, torch.Tensor]] = deque(maxlen=PAST_SELVES)
        self._policy: Any = None
        self._updates = 0

    def pool(self) -> Pool:
        return Pool([*BOTS, self], [*BOTS.values(), 1 - sum(BOTS.values())])

    def follow(self, policy: torch.nn.Module) -> None:
        self._policy = copy.deepcopy(policy).eval()

    def next_rollout(self, policy: torch.nn.Module) -> None:
        if self._updates % UPDATES_A_SELF == 0:
            self._snapshots.append({name: tensor.clone() for name, tensor in policy.state_dict().items()})
        self._policy.load_state_dict(self._snapshots[self._updates % len(self._snapshots)])
        self._updates += 1

    @torch.no_grad()
    def logits(self, observations: Array) -> Array:
        policy = self._policy
        features = policy.pi_features_extractor(torch.from_numpy(observations).to(policy.device))
        return np.asarray(policy.action_net(policy.mlp_extractor.forward_actor(features)).numpy(force=True))

    def state(self) -> State:
        return {"snapshots": list(self._snapshots), "updates": self._updates}

    def restore(self, state: State) -> None:
        self._snapshots.extend(state["snapshots"])
        self._updates = int(state["updates"])
