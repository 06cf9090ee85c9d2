"""Masked PPO (Schulman and others, 2017), by self-play with past selves, or against fixed opponents.

An iteration plays a rollout, estimates advantages along each seat's own moves, and learns from them. This file imports
only documented names: copy it, change it, and give it to `skyjo train --algo my_module:PPO`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from skyjo_agents import SOAP, League, MLPNetwork, Run, SymmetricNetwork, TorchAgent
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import call_policy, check_repeats, gather_statistics, initial_state
from skyjo_agents.optimizers import (
    load_optimizer_state,
    optimizer_state,
    parameters_of,
    peak_learning_rate,
    set_learning_rate,
)
from skyjo_env import Batch

Array = NDArray[Any]
Rollout = dict[str, Array]  # every array is [horizon, games, ...]
Share = Annotated[float, Field(ge=0, le=1)]

ILLEGAL = -1e4  # as a logit, it leaves a probability of exactly 0; minus infinity would make the entropy NaN
NO_MOVE = -1  # pads a short sequence
LARGEST_ROLLOUT, SMALLEST_MINIBATCH = 2**20, 64


@dataclass(frozen=True, kw_only=True)
class PPOSettings:
    network: Literal["symmetric", "mlp"] = "symmetric"
    """symmetric: all slots share their weights. mlp: two hidden layers on the plain observation."""
    width: Annotated[int, Field(ge=8, le=2048)] = 96
    """Units in each hidden layer; a slot's layers have a quarter as many."""
    init: str | None = None
    """A policy to start from, such as a cloned one, with its own shape: a run or a checkpoint."""
    critic: Literal["shared", "privileged"] = "shared"
    """shared: the model's value. privileged: that, corrected by a network which sees the hidden cards."""
    opponent: str | tuple[str, ...] | None = None
    """An agent for all seats but one, or several, of which each seat draws one for each match. Default: self-play."""
    opponent_weights: tuple[NonNegativeFloat, ...] = ()
    """How often each of them is drawn. Default: equally."""
    reward: Literal["margin", "win"] | None = None
    """margin, the default: each round's lead in points. win: the match, and the default if that is one round."""
    games: Annotated[int, Field(ge=2)] = 512
    """Matches played side by side, in each process."""
    horizon: Annotated[int, Field(ge=32)] = 64
    """Moves made in each of them between updates."""
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    """Passes over those moves."""
    minibatches: Annotated[int, Field(ge=1)] = 32
    """Gradient steps in a pass."""
    sequence: Annotated[int, Field(ge=2, le=4096)] = 8
    """How many of a seat's moves a recurrent model's gradients flow back through."""
    optimizer: Literal["soap", "adam"] = "soap"
    """soap learns more from each sample than adam, and takes a little longer for it."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """The learning rate at the start; it falls to zero over the budget. Default: 0.006."""
    gae_lambda: Share = 0.8
    """How far advantages look ahead, for each move of the same seat."""
    clip: Annotated[float, Field(gt=0, le=1)] = 0.2
    """How far a move's probability may change in one update, as a ratio."""
    entropy_bonus: Share | None = None
    """The weight of the policy's entropy, which falls to zero over the budget. Default: 0.04; for one round, 0.15."""
    move_cost: Share = 0.005
    """Taken from the reward for each move, so that self-play does not settle on never finishing; it falls to zero."""
    value_weight: Annotated[float, Field(ge=0, le=100)] = 0.5
    """The weight of the value's squared error."""
    max_gradient_norm: Annotated[float, Field(gt=0)] = 1.0
    """Longer gradients are scaled down to this."""
    pool_share: Annotated[float, Field(ge=0, le=0.5)] = 0.125
    """The share of matches in which all seats but one are played by a past self."""
    pool_size: Annotated[int, Field(ge=1, le=256)] = 8
    """How many past selves are kept: the latest."""
    pool_every: Annotated[int, Field(ge=1)] = 25
    """Updates between additions to the pool."""

    def __post_init__(self) -> None:
        if not SMALLEST_MINIBATCH * self.minibatches <= self.games * self.horizon <= LARGEST_ROLLOUT:
            raise ValueError(
                f"games times horizon must be at least {SMALLEST_MINIBATCH} for each of {self.minibatches} "
                f"minibatches, and at most {LARGEST_ROLLOUT:,}, not {self.games * self.horizon:,}"
            )


class Outputs(NamedTuple):
    """What the model makes of some moves."""

    log_policy: Tensor  # [moves, 26]
    value: Tensor  # [moves]
    extras: Sequence[Tensor]  # whatever further the model returns


class PPO:
    """A step is one action, by any seat that the trainer moves for.

    To change it, override `build_model`, `build_critic`, `build_optimizer`, `schedule`, `targets` or `loss`.
    """

    Settings = PPOSettings
    looks_ahead = False

    def __init__(self, run: Run, **algo_args: Any) -> None:
        given = self.Settings(**algo_args)
        self.learning_rate = given.learning_rate or 6e-3
        settings = replace(given, learning_rate=self.learning_rate)
        self.run, self.settings, self.players = run, settings, run.rules.num_players
        # A long match is learnt much faster by its rounds' margins. But a single round is lost by playing for those.
        reward, entropy_bonus = ("win", 0.15) if run.rules.max_rounds == 1 else ("margin", 0.04)
        self.reward = settings.reward or reward
        self.entropy_bonus = entropy_bonus if settings.entropy_bonus is None else settings.entropy_bonus
        opponents = run.opponents(settings.opponent, settings.opponent_weights)
        self.start = run.starting_point(settings.init)
        options: dict[str, Any] = {"reward": self.reward, "observation": run.observation, "purpose": "train"}
        self.batch = Batch(run.rules, settings.games, run.seed, opponents=opponents, **options)
        self.step = self.batch.reset()
        self.inputs = self.step.observation.shape[1]

        self.module = self.build_model().to(run.device)
        self.module.eval()  # also while it learns, or dropout would move the ratio off 1
        run.warm_start(self.module, self.start)
        check_repeats(self.module, self.tensor(self.step.observation))
        self.critic = self.build_critic().to(run.device) if settings.critic == "privileged" else None
        self.optimizer = self.build_optimizer(
            [*self.module.parameters(), *(self.critic.parameters() if self.critic else ())]
        )
        self.learning_rate = given.learning_rate or peak_learning_rate(self.optimizer, 6e-3)
        self.settings = replace(settings, learning_rate=self.learning_rate)

        self.league = League(self.build_model, run, settings.pool_size)
        self.against_past = np.arange(settings.games) < (0 if opponents else settings.pool_share * settings.games)
        self.generator, self.updates, self.remaining = np.random.default_rng(run.seed), 0, 1.0
        states = initial_state(self.module, settings.games * self.players)
        self.states = None if states is None else states.detach().unflatten(0, (settings.games, -1)).clone()

    def build_model(self) -> nn.Module:
        """A new model: for the learner, and for each past self."""
        shape = {"network": self.settings.network, "width": self.settings.width}
        if self.run.model:
            if shape != {name: getattr(self.Settings, name) for name in shape}:
                raise ValueError("network and width shape the built-in network: for a model of yours, use model_args")
            return self.run.build_model(self.inputs)
        shape = self.start.architecture if self.start and self.start.kind == "ppo" else shape
        network: Any = MLPNetwork if shape["network"] == "mlp" else SymmetricNetwork
        return network(self.run.rules, self.inputs, shape["width"])  # type: ignore[no-any-return]

    def build_critic(self) -> nn.Module:
        """From a privileged state to `[batch, 1]`, which is added to the model's value. No checkpoint holds it."""
        last = nn.Linear(64, 1, bias=False)
        nn.init.zeros_(last.weight)
        return nn.Sequential(nn.Linear(self.batch.privileged_state().shape[1], 64), nn.ReLU(), last)

    def build_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        if self.settings.optimizer == "soap":
            return SOAP(parameters, self.learning_rate)
        return torch.optim.Adam(parameters, self.learning_rate, eps=1e-5, fused=True)

    def schedule(self, spent: float) -> float:
        """The learning rate, once this share of the budget is spent."""
        return self.learning_rate * (1 - spent)

    def iterate(self, spent: float) -> dict[str, float]:
        self.remaining, learning_rate = 1 - spent, self.schedule(spent)
        set_learning_rate(self.optimizer, learning_rate, self.learning_rate)
        if self.updates % self.settings.pool_every == 0 and self.against_past.any():
            self.league.add(self.module)
        self.league.pick()
        rollout, states = self.play()
        figures = self.learn(rollout | self.targets(rollout), states)
        gather_statistics(self.module, self.tensor(self.step.observation))
        self.updates += 1

        scores, turns = self.batch.last_rounds()
        if (scored := (turns > 0) & ~self.against_past).any():
            figures |= {"round_score": scores[scored].mean(), "turns_per_round": turns[scored].mean()}
        counts = {"steps": rollout["action"].size, "actions": rollout["by_learner"].sum()}
        return {**counts, "learning_rate": learning_rate, **figures}

    @torch.no_grad()
    def play(self) -> tuple[Rollout, Tensor | None]:
        """Make `horizon` moves in every game. Also returns a recurrent model's state before each."""
        games, moves, states = np.arange(self.settings.games), [], []
        for _ in range(self.settings.horizon):
            step, state = self.step, None
            move = {"observation": step.observation, "mask": step.action_mask, "player": step.player}
            if self.critic:
                move["privileged"] = self.batch.privileged_state()
            if self.states is not None:
                move["first"] = self.batch.views().first
                states.append(state := self.restarted(self.states[games, step.player], move["first"]))
            (log_policy, value, _), state = self.forward(move, state)
            if self.states is not None and state is not None:
                self.states[games, step.player] = state
            log_probabilities = log_policy.numpy(force=True)
            action = sample(np.exp(log_probabilities), self.generator)
            by_past = self.against_past & (step.player != games % self.players)
            if by_past.any():
                action[by_past] = self.league.act_batch(self.batch.views(by_past))

            self.step = step = self.batch.step(action)
            move |= {"action": action, "log_probability": log_probabilities[games, action], "by_learner": ~by_past}
            move |= {"value": value.numpy(force=True), "rewards": step.rewards, "totals": step.totals}
            moves.append(move | {"round_over": step.round_over, "done": step.done})
        rollout = {name: np.stack([move[name] for move in moves]) for name in moves[0]}
        return rollout, torch.cat(states) if states else None

    def targets(self, rollout: Rollout) -> Rollout:
        """What the loss needs beside the rollout. Only the moves that are `usable` are learnt from."""
        moved = rollout["player"][:, :, None] == np.arange(self.players)
        rewards = rollout["rewards"] - self.settings.move_cost * self.remaining * moved
        # A round's margin hardly bears on the next, so under that reward each round is an episode.
        ended = rollout["round_over" if self.reward == "margin" else "done"]
        advantage, known = advantages(rollout["player"], rollout["value"], rewards, ended, self.settings.gae_lambda)
        usable = known & rollout["by_learner"]
        scaled = (advantage - advantage[usable].mean()) / (advantage[usable].std() + 1e-8)
        return {"advantage": scaled, "returns": advantage + rollout["value"], "usable": usable}

    def loss(self, moves: dict[str, Tensor], outputs: Outputs) -> dict[str, Tensor]:
        """The "loss" of a minibatch, and further figures to log. `moves` has its rows of the rollout and targets."""
        settings, advantage = self.settings, moves["advantage"]
        log_ratio = outputs.log_policy.gather(1, moves["action"][:, None])[:, 0] - moves["log_probability"]
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy_loss = -torch.min(ratio * advantage, clipped * advantage).mean()
        value_loss = (outputs.value - moves["returns"]).square().mean()
        entropy = -(outputs.log_policy.exp() * outputs.log_policy).sum(1).mean()
        loss = policy_loss + settings.value_weight * value_loss - self.entropy_bonus * self.remaining * entropy
        with torch.no_grad():
            moved = {"approx_kl": ratio - 1 - log_ratio, "clip_fraction": ((ratio - 1).abs() > settings.clip).float()}
        losses = {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return losses | {name: values.mean() for name, values in moved.items()}

    def learn(self, rollout: Rollout, states: Tensor | None) -> dict[str, float]:
        settings, usable, logged = self.settings, rollout["usable"], []
        runs = np.flatnonzero(usable)[None] if states is None else sequences(rollout, self.players, settings.sequence)
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in rollout.items()}
        for _ in range(settings.epochs):
            # The number of minibatches is fixed, so that all processes average their gradients equally often.
            order = np.resize(self.generator.permutation(runs.shape[1]), max(runs.shape[1], 2 * settings.minibatches))
            for chosen in np.array_split(order, settings.minibatches):
                moves, outputs = self.unroll(flat, states, runs[:, chosen])
                figures = self.loss({name: self.tensor(array) for name, array in moves.items()}, outputs)
                self.optimizer.zero_grad()
                figures["loss"].backward()
                self.run.average_gradients(parameters_of(self.optimizer))
                norm = nn.utils.clip_grad_norm_(parameters_of(self.optimizer), settings.max_gradient_norm, foreach=True)
                self.optimizer.step()
                logged.append({name: value.detach() for name, value in figures.items()} | {"gradient_norm": norm})
        means = {name: torch.stack([each[name] for each in logged]).mean().item() for name in logged[0]}
        returns, value = rollout["returns"][usable], rollout["value"][usable]
        return means | {"explained_variance": 1 - (returns - value).var() / (returns.var() + 1e-8)}

    def unroll(self, flat: Rollout, states: Tensor | None, runs: Array) -> tuple[Rollout, Outputs]:
        """The moves of these `[length, n]` runs, and what the model makes of them now."""
        if states is None:
            moves = take(flat, runs[0])
            return moves, self.forward(moves, None)[0]
        runs, steps = runs[(runs != NO_MOVE).any(axis=1)], []
        state: Tensor | None = self.restarted(states[runs[0]], flat["first"][runs[0]])
        for rows in np.where(runs == NO_MOVE, runs[0], runs):
            (log_policy, value, extras), state = self.forward(take(flat, rows), state)
            steps.append([log_policy, value, *extras])
        real = np.flatnonzero(runs != NO_MOVE)
        log_policy, value, *extras = (torch.cat(each)[real] for each in zip(*steps, strict=True))
        return take(flat, runs.ravel()[real]), Outputs(log_policy, value, extras)

    def forward(self, moves: Rollout, state: Tensor | None) -> tuple[Outputs, Tensor | None]:
        """The model's outputs with illegal actions masked, and a recurrent model's next state."""
        logits, value, state, extras = call_policy(self.module, self.tensor(moves["observation"]), state)
        if self.critic:
            value = value + self.critic(self.tensor(moves["privileged"]))[:, 0]
        masked = logits.clamp(min=ILLEGAL).masked_fill(self.tensor(moves["mask"] == 0), 2 * ILLEGAL)
        return Outputs(masked.log_softmax(1), value, extras), state

    def restarted(self, states: Tensor, first: Array) -> Tensor:
        """These states, but the initial one where a seat's match begins."""
        begins, initial = self.tensor(first).view(-1, *[1] * (states.ndim - 1)), initial_state(self.module, len(first))
        assert initial is not None
        return torch.where(begins, initial, states)

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.run.device)

    def agent(self) -> TorchAgent:
        return TorchAgent(self.module, self.run.rules, self.run.observation)

    def checkpoint(self) -> Checkpoint | None:
        return self.run.policy_checkpoint(self.module)

    def state_dict(self) -> dict[str, Any]:
        parts: Any = {"batch": self.batch, "league": self.league, "critic": self.critic}
        own = {"generator": self.generator.bit_generator.state, "updates": self.updates, "states": self.states}
        own["optimizer"] = optimizer_state(self.optimizer, self.module)
        return own | {name: part.state_dict() for name, part in parts.items() if part}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_optimizer_state(self.optimizer, self.module, state["optimizer"])
        for name in "batch", "league", "critic":
            if part := getattr(self, name):
                part.load_state_dict(state[name])
        self.generator.bit_generator.state, self.updates = state["generator"], state["updates"]
        if self.states is not None:
            self.states.copy_(state["states"])
        self.step = self.batch.observe()


def take(flat: Rollout, rows: Array) -> Rollout:
    return {name: array.take(rows, axis=0) for name, array in flat.items()}


def sample(probabilities: Array, generator: np.random.Generator) -> Array:
    """An action for each row. The threshold is above 0 and at most the row's sum, so no masked action can come."""
    cumulative = probabilities.cumsum(1)
    threshold = (1 - generator.random((len(cumulative), 1))) * cumulative[:, -1:]
    actions: Array = (cumulative >= threshold).argmax(1)
    return actions


def sequences(rollout: Rollout, players: int, length: int) -> Array:
    """`[length, n]`: the usable moves, as flat indices, in runs of one seat's moves in one match."""
    moves, games = np.flatnonzero(rollout["usable"]), rollout["usable"].shape[1]
    owners = moves % games * players + rollout["player"].ravel()[moves]
    order = np.argsort(owners, kind="stable")
    moves, owners, index = moves[order], owners[order], np.arange(len(moves))
    begins = (np.diff(owners, prepend=-1) != 0) | rollout["first"].ravel()[moves]
    place = (index - np.maximum.accumulate(index * begins)) % length
    columns = np.cumsum(place == 0) - 1
    runs = np.full((length, columns[-1] + 1), NO_MOVE)
    runs[place, columns] = moves
    return runs


def advantages(player: Array, value: Array, rewards: Array, ended: Array, gae_lambda: float) -> tuple[Array, Array]:
    """Generalised advantage estimates, undiscounted, along each seat's own moves; and where they are known.

    A move leads to the same seat's next move, and earns all that the seat is paid until then, whoever moves. If the
    rollout stops first, the move's advantage is unknown, and its value only bootstraps the moves before it.
    """
    horizon, size, players = rewards.shape
    advantage, known = np.zeros_like(value), np.zeros_like(ended)
    # For each seat, walking backwards: what it has been paid, and its next move's value and advantage.
    paid, next_value, next_advantage = np.zeros((3, size, players), np.float32)
    future_known = np.zeros((size, players), bool)
    for time in reversed(range(horizon)):
        over, seat = ended[time], (np.arange(size), player[time])
        paid[over], next_value[over], next_advantage[over], future_known[over] = 0, 0, 0, True
        paid += rewards[time]
        td_error = paid[seat] + next_value[seat] - value[time]
        known[time] = future_known[seat]
        advantage[time] = np.where(known[time], td_error + gae_lambda * next_advantage[seat], 0)
        paid[seat], next_value[seat], next_advantage[seat], future_known[seat] = 0, value[time], advantage[time], True
    return advantage, known
