"""Expected SARSA(λ) with a dueling network, by self-play or against fixed opponents.

An iteration plays a short rollout, works out λ-returns along each seat's own moves, and fits Q to them. This file
imports only documented names: copy it, change it, and give it to `skyjo train --algo my_module:Sarsa`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from skyjo_agents import SOAP, Run, TableNetwork, TorchAgent, advantages, sample_actions
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import call_policy, initial_state
from skyjo_agents.optimizers import (
    load_optimizer_state,
    optimizer_state,
    parameters_of,
    peak_learning_rate,
    set_learning_rate,
)
from skyjo_env import Batch

Array = NDArray[Any]
Rollout = dict[str, Array]  # every array is [steps, games, ...]
Share = Annotated[float, Field(ge=0, le=1)]

MASKED = -1e3  # a model that gives an action less than this has masked the action itself
LARGEST_ROLLOUT = 2**20
USUAL_SPEED = 20_000  # steps a second


@dataclass(frozen=True, kw_only=True)
class SarsaSettings:
    """The settings of `Sarsa`. A run records the value that it chose for each one that is left as None."""

    network: Literal["table", "symmetric", "mlp"] | None = None
    """The built-in network. Default: table, which reads tokens; or symmetric, if another observation is given."""
    width: Annotated[int, Field(ge=8, le=2048)] | None = None
    """Units in the built-in network's widest layers. Default: 64 for table, and otherwise 96."""
    init: str | None = None
    """A run or a checkpoint to start from. The network then has that one's shape."""
    opponent: str | tuple[str, ...] | None = None
    """An agent for all seats but one, or several, of which each seat draws one for each match. Default: self-play."""
    opponent_weights: tuple[NonNegativeFloat, ...] = ()
    """How often each of those opponents is drawn. Default: equally often."""
    reward: Literal["margin", "win"] | None = None
    """margin: each round's lead in points. win: winning the match. Default: margin, but win for one-round matches."""
    games: Annotated[int, Field(ge=2)] | None = None
    """Matches that each process plays side by side, elsewhere called n_envs. Default: more for a larger budget."""
    horizon: Annotated[int, Field(ge=1)] = 4
    """Moves in each match between updates, elsewhere called n_steps."""
    minibatches: Annotated[int, Field(ge=1)] = 4
    """Gradient steps in an update. Each move is learnt from once."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """The learning rate at the start. It falls linearly to zero over the budget. Default: 0.008."""
    trace: Share = 0.25
    """The λ of the λ-returns, for each move of the same seat: 0 gives one-step returns, and 1 Monte Carlo returns."""
    temperature: Annotated[float, Field(gt=0, le=100)] = 0.1
    """Moves are drawn from softmax(Q / temperature). This is the temperature at the start."""
    final_temperature: Annotated[float, Field(gt=0, le=100)] = 0.02
    """The temperature falls linearly towards zero over the budget, but stops at this."""
    move_cost: Share | None = None
    """Taken from the reward for each move at first, so that self-play learns to finish rounds. It falls to zero over
    the budget. Default: 0.0025 for each player."""
    max_gradient_norm: Annotated[float, Field(gt=0)] = 0.1
    """Longer gradients are scaled down to this length."""

    def __post_init__(self) -> None:
        if self.games and not 2 * self.minibatches <= self.games * self.horizon <= LARGEST_ROLLOUT:
            raise ValueError(
                f"games times horizon must be at least 2 for each of {self.minibatches} minibatches, and at most "
                f"{LARGEST_ROLLOUT:,}, not {self.games * self.horizon:,}"
            )


class Outputs(NamedTuple):
    """The model's outputs for a batch of moves."""

    policy: Tensor
    """`[moves, 26]`: the probability of each action. No gradient passes through it."""
    q: Tensor
    """`[moves, 26]`: each legal action's Q-value. Its mean under `policy` is `value`."""
    value: Tensor
    """`[moves]`: the state's value."""
    extras: Sequence[Tensor]
    """Any further tensors that the model returns."""


class Sarsa:
    """Expected SARSA(λ) (van Seijen and others, 2009) with a dueling network (Wang and others, 2016).

    The model returns each action's advantage and the state's value. The advantages are centred under the policy, as
    in direct advantage estimation (Pan and others, 2022), so the value takes up the luck that all actions share. A
    step is one action by any seat that the trainer moves for.

    To change the algorithm, override `build_model`, `build_optimizer`, `schedule`, `targets` or `loss`.

    Args:
        run: What `train` gives to every trainer.
        **algo_args: Fields of `SarsaSettings`.

    Raises:
        ValueError: If the model is recurrent.
    """

    Settings = SarsaSettings
    looks_ahead = False

    def __init__(self, run: Run, **algo_args: Any) -> None:
        given: Any = self.Settings(**algo_args)
        self.run = run
        start = run.starting_point(given.init)
        own_model = type(self).build_model is not Sarsa.build_model
        network, width = run.choose_network(given.network, given.width, start, own_model)
        self.settings = replace(
            given,
            network=network,
            width=width,
            # A long match is learnt much faster from its rounds' margins. But playing for those loses a single round.
            reward=given.reward or ("win" if run.rules.max_rounds == 1 else "margin"),
            games=given.games or games_for(run.expected_steps(USUAL_SPEED), given),
            move_cost=0.0025 * run.rules.num_players if given.move_cost is None else given.move_cost,
            learning_rate=given.learning_rate or 8e-3,
        )
        self.batch = Batch(
            run.rules,
            self.settings.games,
            run.seed,
            opponents=run.opponents(given.opponent, given.opponent_weights),
            reward=self.settings.reward,
            observation=run.observation,
            purpose="train",
        )
        self.step = self.batch.reset()
        self.inputs = self.step.observation.shape[1]

        self.module = self.build_model().to(run.device).eval()
        if initial_state(self.module, 1) is not None:
            raise ValueError("sarsa takes no recurrent model: train that one with --algo ppo")
        run.warm_start(self.module, start)
        self.optimizer = self.build_optimizer(list(self.module.parameters()))
        peak = given.learning_rate or peak_learning_rate(self.optimizer, self.settings.learning_rate)
        self.settings = replace(self.settings, learning_rate=peak)

        self.generator = np.random.default_rng(run.seed)
        self.remaining = 1.0  # the share of the budget
        self.carried: Rollout = {}  # the end of the last rollout, from the first move that still waits for its return

    def build_model(self) -> nn.Module:
        """Return a new model, from observations `[batch, n]` to `(advantages [batch, 26], value [batch])`."""
        return self.run.build_policy(self.inputs, self.settings.network, self.settings.width)

    def build_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        """Return the optimiser.

        Args:
            parameters: The model's parameters.
        """
        return SOAP(parameters, self.settings.learning_rate)

    def schedule(self, spent: float) -> float:
        """Return the learning rate. Its peak is `self.settings.learning_rate`.

        Args:
            spent: The share of the budget that is used up, from 0 to 1.
        """
        return float(self.settings.learning_rate * (1 - spent))

    @property
    def temperature(self) -> float:
        """The current temperature of the softmax over Q-values by which actions are sampled. It falls over the run."""
        settings = self.settings
        return float(max(settings.temperature * self.remaining, min(settings.final_temperature, settings.temperature)))

    def iterate(self, spent: float) -> dict[str, float]:
        """Play one rollout, and learn from it.

        Args:
            spent: The share of the budget that is used up, from 0 to 1.

        Returns:
            Figures to log, with the number of moves that were played under both "steps" and "actions".
        """
        self.remaining = 1 - spent
        learning_rate = self.schedule(spent)
        set_learning_rate(self.optimizer, learning_rate, self.settings.learning_rate)

        steps = 0
        rollout = self.carried
        while True:  # at a large table, it may take several rollouts until a seat has moved twice
            rollout = join(rollout, self.play())
            steps += self.settings.games * self.settings.horizon
            targets = self.targets(rollout)
            if targets["usable"].sum() >= 2 * self.settings.minibatches:
                break
        figures = self.learn(rollout | targets)
        self.carried = carry_over(rollout, targets["known"])

        scores, turns = self.batch.last_rounds()
        if (scored := turns > 0).any():
            figures |= {"round_score": scores[scored].mean(), "turns_per_round": turns[scored].mean()}
        schedules = {"learning_rate": learning_rate, "temperature": self.temperature}
        return {"steps": steps, "actions": steps, **schedules, **figures}

    @torch.no_grad()
    def play(self) -> Rollout:
        """Make `horizon` moves in every match, and return them as arrays `[horizon, games, ...]`."""
        games = np.arange(self.settings.games)
        moves = []
        for _ in range(self.settings.horizon):
            move = {"observation": self.step.observation, "mask": self.step.action_mask, "player": self.step.player}
            if type(self.module) is TableNetwork:  # its fixed features serve again for learning
                move["features"] = self.module.features(self.tensor(move["observation"])).numpy(force=True)
            outputs = self.forward(move)
            action = sample_actions(outputs.policy.numpy(force=True), self.generator)
            self.step = self.batch.step(action)
            move |= {
                "action": action,
                "value": outputs.value.numpy(force=True),
                "action_value": outputs.q.numpy(force=True)[games, action],
                "rewards": self.step.rewards,
                "totals": self.step.totals,
                "round_over": self.step.round_over,
                "done": self.step.done,
                "waiting": np.ones(len(games), bool),  # to be learnt from
            }
            moves.append(move)
        return {name: np.stack([move[name] for move in moves]) for name in moves[0]}

    def targets(self, rollout: Rollout) -> Rollout:
        """Compute the λ-returns of a rollout, which are the targets for the Q-values.

        Args:
            rollout: Arrays `[steps, games, ...]`: the last moves of the previous rollout, from the first whose return
                was not yet known, and then the new moves.

        Returns:
            Arrays `[steps, games]`. "returns" has the λ-returns. "known" marks the moves whose return can be computed,
            since their seat has moved again or their episode has ended. "usable" marks those of the known moves that
            no earlier update has learnt from.
        """
        moved = rollout["player"][:, :, None] == np.arange(self.run.rules.num_players)
        rewards = rollout["rewards"] - self.settings.move_cost * self.remaining * moved
        # A round's margin hardly bears on the next round, so under that reward each round is an episode.
        ended = rollout["round_over" if self.settings.reward == "margin" else "done"]
        advantage, known = advantages(
            rollout["player"], rollout["value"], rewards, ended, self.settings.trace, rollout["action_value"]
        )
        return {"returns": advantage + rollout["value"], "known": known, "usable": known & rollout["waiting"]}

    def loss(self, moves: dict[str, Tensor], outputs: Outputs) -> dict[str, Tensor]:
        """Return the loss of a minibatch: the squared error of the Q-values of the actions that were taken.

        Args:
            moves: The minibatch's rows of the rollout and of its targets.
            outputs: The model's outputs for those moves, with its present weights.

        Returns:
            The "loss", and any further figures to log.
        """
        q = outputs.q.gather(1, moves["action"][:, None])[:, 0]
        return {"loss": nn.functional.mse_loss(q, moves["returns"])}

    def learn(self, rollout: Rollout) -> dict[str, float]:
        """Take `minibatches` gradient steps. The number is fixed, so all processes average gradients equally often.

        Args:
            rollout: The moves, with their targets.

        Returns:
            The figures to log.
        """
        parameters = parameters_of(self.optimizer)
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in rollout.items()}
        order = self.generator.permutation(np.flatnonzero(flat["usable"]))
        logged = []
        self.module.train()
        for rows in np.array_split(order, self.settings.minibatches):
            moves = {name: array.take(rows, axis=0) for name, array in flat.items()}
            figures = self.loss({name: self.tensor(array) for name, array in moves.items()}, self.forward(moves))
            self.optimizer.zero_grad()
            figures["loss"].backward()
            self.run.average_gradients(parameters)
            norm = nn.utils.clip_grad_norm_(parameters, self.settings.max_gradient_norm, foreach=True)
            self.optimizer.step()
            logged.append({name: value.detach() for name, value in figures.items()} | {"gradient_norm": norm})
        self.module.eval()
        return {name: torch.stack([each[name] for each in logged]).mean().item() for name in logged[0]}

    def forward(self, moves: Rollout) -> Outputs:
        """Call the model, and turn its advantages and state values into Q-values and a softmax policy.

        Args:
            moves: Arrays with a row for each move, among them the "observation" and the "mask" of legal actions.
        """
        extras: Sequence[Tensor] = ()
        if "features" in moves and isinstance(self.module, TableNetwork):
            advantage, value = self.module.from_features(self.tensor(moves["features"]))
        else:
            advantage, value, _, extras = call_policy(self.module, self.tensor(moves["observation"]))
        logits = advantage.detach().clamp(min=MASKED) / self.temperature
        policy = logits.masked_fill_(self.tensor(moves["mask"] == 0), -torch.inf).softmax(1)
        advantage = advantage.masked_fill(advantage <= MASKED, 0)
        # The gradient must pass through this mean: without that, the agent learns about half as fast.
        centred = advantage - (policy * advantage).sum(1, keepdim=True)
        return Outputs(policy, value[:, None] + centred, value, extras)

    def tensor(self, array: Array) -> Tensor:
        """Return an array as a tensor on the run's device.

        Args:
            array: Any array of a rollout.
        """
        return torch.from_numpy(array).to(self.run.device)

    def agent(self) -> TorchAgent:
        """Return an agent that plays the legal action with the highest Q-value."""
        return TorchAgent(self.module, self.run.rules, self.run.observation)

    def checkpoint(self) -> Checkpoint | None:
        """Return a checkpoint that plays without this class, or None if `build_model` made a model of its own."""
        return self.run.policy_checkpoint(self.module)

    def state_dict(self) -> dict[str, Any]:
        """Return all that exact resume needs beside the model's weights."""
        return {
            "batch": self.batch.state_dict(),
            "optimizer": optimizer_state(self.optimizer, self.module),
            "generator": self.generator.bit_generator.state,
            "carried": self.carried,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the trainer.

        Args:
            state: What `state_dict` returned.
        """
        self.batch.load_state_dict(state["batch"])
        load_optimizer_state(self.optimizer, self.module, state["optimizer"])
        self.generator.bit_generator.state = state["generator"]
        self.carried = state["carried"]
        self.step = self.batch.observe()


def games_for(budget: float, settings: SarsaSettings) -> int:
    """Return how many matches to play side by side (n_envs), for a budget of this many steps.

    The rollout grows with the budget, since more steps are best spent on both more and larger updates.
    """
    rollout = np.clip(768 * (budget / 300_000) ** 0.6, 256, 8192)
    return max(round(max(rollout, 4 * settings.minibatches) / settings.horizon), 2)


def join(earlier: Rollout, later: Rollout) -> Rollout:
    """Concatenate two rollouts along the time axis. The `earlier` one may be empty."""
    return {name: np.concatenate([earlier[name], array]) for name, array in later.items()} if earlier else later


def carry_over(rollout: Rollout, known: Array) -> Rollout:
    """Return the tail of a rollout that the next update needs, from the first move whose return is not `known` yet.

    A move's return is unknown until its seat moves again or its episode ends. Only those moves stay marked as "waiting"
    to be learnt from, so that no move is used twice.
    """
    waiting = rollout["waiting"] & ~known
    first = min(np.flatnonzero(waiting.any(axis=1)), default=len(waiting))
    return {name: array[first:] for name, array in (rollout | {"waiting": waiting}).items()}
