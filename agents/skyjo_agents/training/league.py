"""`League`: a policy's earlier snapshots as one opponent. Against one fixed opponent, it learns only an exploit."""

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
    """An opponent that plays as one of the latest snapshots of a policy.

    `add` takes a snapshot, and `pick` draws the snapshot that plays from then on. A recurrent snapshot keeps its seat
    to the end of the match, so that it reads only its own hidden states. Any other snapshot is replaced at once.

    Args:
        build: A function that returns a new model, to hold a snapshot's weights.
        run: The trainer's `Run`, for the rules, the observation, the device and the seed.
        size: How many of the latest snapshots `pick` draws from.
        samples: Whether moves are sampled from the policy. Otherwise the likeliest move is played.

    Example:
        A subclass of `PPO` with a league of its own, to give to `Batch` as `opponents`:

        >>> from skyjo_agents import PPO, League
        >>> class WithLeague(PPO):
        ...     def __init__(self, run, **settings):
        ...         super().__init__(run, **settings)
        ...         self.past_selves = League(self.build_model, run, size=4)
        ...         self.past_selves.add(self.module)
    """

    name = "a past self"

    def __init__(self, build: Callable[[], nn.Module], run: Run, size: int = 8, samples: bool = True) -> None:
        self._build = build
        self._run = run
        self._size = size
        self._samples = samples
        self._generator = np.random.default_rng([run.seed, size])
        self._selves: dict[int, TorchAgent] = {}  # by their number, in order
        # The recurrent snapshot in each seat, by the view's key. Other snapshots do not keep their seats, since long
        # matches would then fill up with beginners.
        self._seats: dict[int, int] = {}
        self._drawn = 0

    def add(self, module: nn.Module) -> None:
        """Take a snapshot of the weights of `module`, drop the snapshots that are too old, and call `pick`."""
        number = max(self._selves, default=-1) + 1
        self._selves[number] = self._agent(module.state_dict())
        needed = {*list(self._selves)[-self._size :], *self._seats.values()}
        self._selves = {number: agent for number, agent in self._selves.items() if number in needed}
        self.pick()

    def pick(self) -> None:
        """Draw the snapshot that plays from now on, uniformly from the latest ones."""
        if self._selves:
            self._drawn = int(self._generator.choice(list(self._selves)[-self._size :]))

    def act(self, view: View) -> int:
        """Return the action for one `view`."""
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        """Return an action for each of the `views`, or raise ValueError if the league has no snapshot yet."""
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
        """Return the snapshots and all else that exact resume needs."""
        selves = {number: (agent.module.state_dict(), agent.states) for number, agent in self._selves.items()}
        generator = self._generator.bit_generator.state
        return {"selves": selves, "seats": self._seats, "drawn": self._drawn, "generator": generator}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the league from a `state` that `state_dict` returned."""
        self._selves = {number: self._agent(weights) for number, (weights, _) in state["selves"].items()}
        for number, (_, states) in state["selves"].items():
            self._selves[number].states.update(states)
        self._seats = dict(state["seats"])
        self._drawn = state["drawn"]
        self._generator.bit_generator.state = state["generator"]

    def _agent(self, weights: dict[str, Any]) -> TorchAgent:
        module = self._build().to(self._run.device)
        module.eval()
        module.load_state_dict(weights)
        return TorchAgent(module, self._run.rules, self._run.observation, self.name)
