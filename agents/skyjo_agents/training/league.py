"""Past selves as one opponent. Against a single one, a policy learns only that one's faults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from skyjo_agents.models import initial_state
from skyjo_agents.policy.torch_agent import TorchAgent
from skyjo_agents.training.run import Run
from skyjo_env import View, Views
from skyjo_env.engine.state import Array


class League:
    """An agent that plays as one of the latest `size` snapshots of a policy. `build` makes a model to hold one.

    `pick` chooses the snapshot that plays from then on. A recurrent one keeps its seat to the end of the match, so it
    reads only the states that it wrote; any other leaves at once, or long matches would fill up with beginners.
    If it `samples`, moves are drawn from the policy, and otherwise they are the likeliest.
    """

    name = "a past self"

    def __init__(self, build: Callable[[], nn.Module], run: Run, size: int = 8, samples: bool = True) -> None:
        self._build, self._run, self._size, self._samples = build, run, size, samples
        self._generator = np.random.default_rng([run.seed, size])
        self._selves: dict[int, TorchAgent] = {}  # by their number, in order
        self._seats: dict[int, int] = {}  # a recurrent self's number, by the views' keys
        self._drawn = 0

    def add(self, module: nn.Module) -> None:
        number = max(self._selves, default=-1) + 1
        self._selves[number] = self._agent(module.state_dict())
        needed = {*list(self._selves)[-self._size :], *self._seats.values()}
        self._selves = {number: agent for number, agent in self._selves.items() if number in needed}
        self.pick()

    def pick(self) -> None:
        if self._selves:
            self._drawn = int(self._generator.choice(list(self._selves)[-self._size :]))

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        if not self._selves:
            raise ValueError("the league is empty: add a policy to it first")
        if initial_state(self._selves[self._drawn].module, 1) is None:
            return self._moves(self._drawn, views)
        keys = views.key.tolist()
        self._seats |= dict.fromkeys(views.key[views.first].tolist(), self._drawn)
        numbers = np.array([self._seats.setdefault(key, self._drawn) for key in keys])
        actions = np.empty(len(keys), np.int64)
        for number in np.unique(numbers).tolist():
            actions[numbers == number] = self._moves(number, views[numbers == number])
        return actions

    def _moves(self, number: int, views: Views) -> Array:
        logits = self._selves[number].legal_logits(views)
        actions: Array = (logits + (self._generator.gumbel(size=logits.shape) if self._samples else 0)).argmax(axis=1)
        return actions

    def state_dict(self) -> dict[str, Any]:
        selves = {number: (agent.module.state_dict(), agent.states) for number, agent in self._selves.items()}
        generator = self._generator.bit_generator.state
        return {"selves": selves, "seats": self._seats, "drawn": self._drawn, "generator": generator}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._selves = {number: self._agent(weights) for number, (weights, _) in state["selves"].items()}
        for number, (_, states) in state["selves"].items():
            self._selves[number].states.update(states)
        self._seats, self._drawn = dict(state["seats"]), state["drawn"]
        self._generator.bit_generator.state = state["generator"]

    def _agent(self, weights: dict[str, Any]) -> TorchAgent:
        module = self._build().to(self._run.device)
        module.eval()
        module.load_state_dict(weights)
        return TorchAgent(module, self._run.rules, self._run.observation, self.name)
