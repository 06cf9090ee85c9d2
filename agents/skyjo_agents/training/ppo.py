"""Masked PPO (Schulman and others, 2017), by self-play or against fixed opponents.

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

from skyjo_agents import SOAP, League, Run, TableNetwork, TorchAgent, advantages, sample_actions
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
LARGEST_ROLLOUT = 2**20
SMALLEST_MINIBATCH = 64
USUAL_SPEED = 20_000  # steps a second


@dataclass(frozen=True, kw_only=True)
class PPOSettings:
    """The settings of `PPO`. A run records the value that it chose for each one that is left as None."""

    network: Literal["table", "symmetric", "mlp"] | None = None
    """The built-in network. Default: table, which reads tokens; or symmetric, if another observation is given."""
    width: Annotated[int, Field(ge=8, le=2048)] | None = None
    """Units in the built-in network's widest layers. Default: 64 for table, and otherwise 96."""
    init: str | None = None
    """A run or a checkpoint to start from, such as a cloned policy. The network then has that one's shape."""
    critic: Literal["shared", "privileged"] = "shared"
    """shared: the model's own value. privileged: that value, corrected by a network which sees the hidden cards."""
    opponent: str | tuple[str, ...] | None = None
    """An agent for all seats but one, or several, of which each seat draws one for each match. Default: self-play."""
    opponent_weights: tuple[NonNegativeFloat, ...] = ()
    """How often each of those opponents is drawn. Default: equally often."""
    reward: Literal["margin", "win"] | None = None
    """margin: each round's lead in points. win: winning the match. Default: margin, but win for one-round matches."""
    games: Annotated[int, Field(ge=2)] | None = None
    """Matches that each process plays side by side, elsewhere called n_envs. Default: more for a larger budget."""
    horizon: Annotated[int, Field(ge=32)] | None = None
    """Moves in each match between updates, elsewhere called n_steps. Default: 8 for each player, and at least 32."""
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    """Passes over each rollout."""
    minibatches: Annotated[int, Field(ge=1)] = 8
    """Gradient steps in each pass."""
    sequence: Annotated[int, Field(ge=2, le=4096)] = 8
    """How many of a seat's moves a recurrent model's gradients flow back through."""
    optimizer: Literal["soap", "adam"] = "soap"
    """soap learns more from each sample than adam does, and takes a little longer for each step."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """The learning rate at the start. It falls linearly to zero over the budget. Default: 0.006."""
    gae_lambda: Share = 0.3
    """The λ of generalised advantage estimation, for each move of the same seat. A low one lowers the variance."""
    clip: Annotated[float, Field(gt=0, le=1)] = 0.2
    """How far the ratio of a move's new probability to its old one may stray from 1, elsewhere called clip_range."""
    entropy_bonus: Share = 0.12
    """The weight of the policy's entropy at the start, elsewhere called ent_coef. It falls to zero over the budget."""
    move_cost: Share | None = None
    """Taken from the reward for each move at first, so that self-play learns to finish rounds. It falls to zero over
    the budget. Default: 0.0025 for each player."""
    value_weight: Annotated[float, Field(ge=0, le=100)] = 5.0
    """The weight of the value's squared error, elsewhere called vf_coef."""
    max_gradient_norm: Annotated[float, Field(gt=0)] = 1.0
    """Longer gradients are scaled down to this length."""
    pool_share: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The share of matches in which an earlier snapshot of the policy plays all seats but one."""
    pool_size: Annotated[int, Field(ge=1, le=256)] = 8
    """How many of the policy's latest snapshots are kept as opponents."""
    pool_every: Annotated[int, Field(ge=1)] = 25
    """Updates between one snapshot of the policy and the next."""

    def __post_init__(self) -> None:
        moves = self.games and self.horizon and self.games * self.horizon
        if moves and not SMALLEST_MINIBATCH * self.minibatches <= moves <= LARGEST_ROLLOUT:
            raise ValueError(
                f"games times horizon must be at least {SMALLEST_MINIBATCH} for each of {self.minibatches} "
                f"minibatches, and at most {LARGEST_ROLLOUT:,}, not {moves:,}"
            )


class Outputs(NamedTuple):
    """The model's outputs for a batch of moves."""

    log_policy: Tensor
    """`[moves, 26]`: the log-probability of each action."""
    value: Tensor
    """`[moves]`: the state's value."""
    extras: Sequence[Tensor]
    """Any further tensors that the model returns."""


class PPO:
    """Proximal policy optimisation (Schulman and others, 2017) with action masks.

    By default one policy moves for every seat. A step is one action by any seat that the trainer moves for.

    To change the algorithm, override `build_model`, `build_critic`, `build_optimizer`, `schedule`, `targets` or `loss`.

    Args:
        run: What `train` gives to every trainer.
        **algo_args: Fields of `PPOSettings`.
    """

    Settings = PPOSettings
    looks_ahead = False

    def __init__(self, run: Run, **algo_args: Any) -> None:
        given: Any = self.Settings(**algo_args)
        self.run = run
        self.players = run.rules.num_players
        start = run.starting_point(given.init)
        own_model = type(self).build_model is not PPO.build_model
        network, width = run.choose_network(given.network, given.width, start, own_model)
        horizon = given.horizon or max(8 * self.players, 32)  # each seat's last move in a rollout is lost
        self.settings = replace(
            given,
            network=network,
            width=width,
            # A long match is learnt much faster from its rounds' margins. But playing for those loses a single round.
            reward=given.reward or ("win" if run.rules.max_rounds == 1 else "margin"),
            games=given.games or games_for(run.expected_steps(USUAL_SPEED), horizon, given.minibatches),
            horizon=horizon,
            move_cost=0.0025 * run.rules.num_players if given.move_cost is None else given.move_cost,
            learning_rate=given.learning_rate or 6e-3,
        )
        games = self.settings.games
        opponents = run.opponents(given.opponent, given.opponent_weights)
        self.batch = Batch(
            run.rules,
            games,
            run.seed,
            opponents=opponents,
            reward=self.settings.reward,
            observation=run.observation,
            purpose="train",
        )
        self.step = self.batch.reset()
        self.inputs = self.step.observation.shape[1]

        self.module = self.build_model().to(run.device)
        self.module.eval()  # also while it learns, or dropout would move the ratio off 1
        run.warm_start(self.module, start)
        check_repeats(self.module, self.tensor(self.step.observation))
        self.critic = self.build_critic().to(run.device) if given.critic == "privileged" else None
        self.optimizer = self.build_optimizer(
            [*self.module.parameters(), *(self.critic.parameters() if self.critic else ())]
        )
        peak = given.learning_rate or peak_learning_rate(self.optimizer, self.settings.learning_rate)
        self.settings = replace(self.settings, learning_rate=peak)

        self.league = League(self.build_model, run, given.pool_size)
        self.against_past = np.arange(games) < (0 if opponents else given.pool_share * games)
        self.generator = np.random.default_rng(run.seed)
        self.updates = 0
        self.remaining = 1.0  # the share of the budget
        states = initial_state(self.module, games * self.players)
        self.states = None if states is None else states.detach().unflatten(0, (games, -1)).clone()

    def build_model(self) -> nn.Module:
        """Return a new model from observations to `(logits, value)`, to train or to hold a snapshot of the policy."""
        return self.run.build_policy(self.inputs, self.settings.network, self.settings.width)

    def build_critic(self) -> nn.Module:
        """Return the privileged critic, which maps states that show the hidden cards to `[batch, 1]`.

        Its output is added to the model's own value.
        """
        last = nn.Linear(64, 1, bias=False)
        nn.init.zeros_(last.weight)
        return nn.Sequential(nn.Linear(self.batch.privileged_state().shape[1], 64), nn.ReLU(), last)

    def build_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        """Return the optimiser: SOAP or Adam, as `settings.optimizer` says.

        An override may give its parameter groups different learning rates. The schedule scales them all by one factor.

        Args:
            parameters: The parameters of the model and of the critic.
        """
        if self.settings.optimizer == "soap":
            return SOAP(parameters, self.settings.learning_rate)
        return torch.optim.Adam(parameters, self.settings.learning_rate, eps=1e-5, fused=True)

    def schedule(self, spent: float) -> float:
        """Return the learning rate. Its peak is `self.settings.learning_rate`.

        Args:
            spent: The share of the budget that is used up, from 0 to 1.
        """
        return float(self.settings.learning_rate * (1 - spent))

    def iterate(self, spent: float) -> dict[str, float]:
        """Play one rollout, and learn from it.

        Args:
            spent: The share of the budget that is used up, from 0 to 1.

        Returns:
            The number of "steps" and of the learner's "actions", and figures to log.
        """
        self.remaining = 1 - spent
        learning_rate = self.schedule(spent)
        set_learning_rate(self.optimizer, learning_rate, self.settings.learning_rate)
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
        """Make `horizon` moves in every match.

        Returns:
            The moves, as arrays `[horizon, games, ...]`; and for a recurrent model, its state before each move.
        """
        games = np.arange(self.settings.games)
        moves = []
        states = []
        for _ in range(self.settings.horizon):
            player = self.step.player
            move = {"observation": self.step.observation, "mask": self.step.action_mask, "player": player}
            if type(self.module) is TableNetwork:  # its fixed features serve again for learning
                move["features"] = self.module.features(self.tensor(move["observation"])).numpy(force=True)
            if self.critic:
                move["privileged"] = self.batch.privileged_state()
            state = None
            if self.states is not None:
                move["first"] = self.batch.views().first
                state = self.restarted(self.states[games, player], move["first"])
                states.append(state)
            outputs, state = self.forward(move, state)
            if self.states is not None and state is not None:
                self.states[games, player] = state
            log_probabilities = outputs.log_policy.numpy(force=True)
            action = sample_actions(np.exp(log_probabilities), self.generator)
            by_past = self.against_past & (player != games % self.players)
            if by_past.any():
                action[by_past] = self.league.act_batch(self.batch.views(by_past))

            self.step = self.batch.step(action)
            move |= {
                "action": action,
                "log_probability": log_probabilities[games, action],
                "by_learner": ~by_past,
                "value": outputs.value.numpy(force=True),
                "rewards": self.step.rewards,
                "totals": self.step.totals,
                "round_over": self.step.round_over,
                "done": self.step.done,
            }
            moves.append(move)
        rollout = {name: np.stack([move[name] for move in moves]) for name in moves[0]}
        return rollout, torch.cat(states) if states else None

    def targets(self, rollout: Rollout) -> Rollout:
        """Compute the GAE advantages and the value targets of a rollout.

        Args:
            rollout: Arrays `[horizon, games, ...]`: each move's "observation", "mask", "player", "action",
                "log_probability" and "value", and its step's "rewards", "totals", "round_over" and "done".

        Returns:
            Arrays `[horizon, games]`: the normalised "advantage", the "returns", and which moves are "usable" in the
            loss. A move is usable if the learner made it, and if within the rollout its seat moved again or its
            episode ended.
        """
        moved = rollout["player"][:, :, None] == np.arange(self.players)
        rewards = rollout["rewards"] - self.settings.move_cost * self.remaining * moved
        # A round's margin hardly bears on the next round, so under that reward each round is an episode.
        ended = rollout["round_over" if self.settings.reward == "margin" else "done"]
        advantage, known = advantages(rollout["player"], rollout["value"], rewards, ended, self.settings.gae_lambda)
        usable = known & rollout["by_learner"]
        scaled = (advantage - advantage[usable].mean()) / (advantage[usable].std() + 1e-8)
        return {"advantage": scaled, "returns": advantage + rollout["value"], "usable": usable}

    def loss(self, moves: dict[str, Tensor], outputs: Outputs) -> dict[str, Tensor]:
        """Return the loss of a minibatch: the clipped objective, the value's error and the entropy bonus.

        Args:
            moves: The minibatch's rows of the rollout and of its targets.
            outputs: The model's outputs for those moves, with its present weights.

        Returns:
            The "loss", and further figures to log.
        """
        settings = self.settings
        log_ratio = outputs.log_policy.gather(1, moves["action"][:, None])[:, 0] - moves["log_probability"]
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy_loss = -torch.min(ratio * moves["advantage"], clipped * moves["advantage"]).mean()
        value_loss = (outputs.value - moves["returns"]).square().mean()
        entropy = -(outputs.log_policy.exp() * outputs.log_policy).sum(1).mean()
        loss = policy_loss + settings.value_weight * value_loss - settings.entropy_bonus * self.remaining * entropy
        with torch.no_grad():
            moved = {"approx_kl": ratio - 1 - log_ratio, "clip_fraction": ((ratio - 1).abs() > settings.clip).float()}
        losses = {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return losses | {name: values.mean() for name, values in moved.items()}

    def learn(self, rollout: Rollout, states: Tensor | None) -> dict[str, float]:
        """Take `epochs` times `minibatches` gradient steps.

        Args:
            rollout: The moves, with their targets.
            states: For a recurrent model, its state before each move.

        Returns:
            The figures to log.
        """
        settings = self.settings
        usable = rollout["usable"]
        runs = np.flatnonzero(usable)[None] if states is None else sequences(rollout, self.players, settings.sequence)
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in rollout.items()}
        parameters = parameters_of(self.optimizer)
        logged = []
        for _ in range(settings.epochs):
            # The number of minibatches is fixed, so that all processes average their gradients equally often.
            order = np.resize(self.generator.permutation(runs.shape[1]), max(runs.shape[1], 2 * settings.minibatches))
            for chosen in np.array_split(order, settings.minibatches):
                moves, outputs = self.unroll(flat, states, runs[:, chosen])
                figures = self.loss({name: self.tensor(array) for name, array in moves.items()}, outputs)
                self.optimizer.zero_grad()
                figures["loss"].backward()
                self.run.average_gradients(parameters)
                norm = nn.utils.clip_grad_norm_(parameters, settings.max_gradient_norm, foreach=True)
                self.optimizer.step()
                logged.append({name: value.detach() for name, value in figures.items()} | {"gradient_norm": norm})
        means = {name: torch.stack([each[name] for each in logged]).mean().item() for name in logged[0]}
        returns = rollout["returns"][usable]
        errors = returns - rollout["value"][usable]
        return means | {"explained_variance": 1 - errors.var() / (returns.var() + 1e-8)}

    def unroll(self, flat: Rollout, states: Tensor | None, runs: Array) -> tuple[Rollout, Outputs]:
        """Call the model on a minibatch. A recurrent model is unrolled over sequences of one seat's moves.

        Args:
            flat: The rollout, with its time and game axes flattened into one, so that each move is a row.
            states: For a recurrent model, its state before each move.
            runs: The minibatch, as row numbers of `flat`, `[sequence length, sequences]`. Each column is a sequence of
                one seat's moves. Without recurrence, the length is 1.

        Returns:
            The minibatch's moves, and the model's outputs for them.
        """
        if states is None:
            moves = take(flat, runs[0])
            return moves, self.forward(moves, None)[0]
        runs = runs[(runs != NO_MOVE).any(axis=1)]
        steps = []
        state: Tensor | None = self.restarted(states[runs[0]], flat["first"][runs[0]])
        for rows in np.where(runs == NO_MOVE, runs[0], runs):
            (log_policy, value, extras), state = self.forward(take(flat, rows), state)
            steps.append([log_policy, value, *extras])
        real = np.flatnonzero(runs != NO_MOVE)
        log_policy, value, *extras = (torch.cat(each)[real] for each in zip(*steps, strict=True))
        return take(flat, runs.ravel()[real]), Outputs(log_policy, value, extras)

    def forward(self, moves: Rollout, state: Tensor | None) -> tuple[Outputs, Tensor | None]:
        """Call the model, and mask the illegal actions.

        Args:
            moves: Arrays `[moves, ...]`, with the "observation" and the "mask".
            state: For a recurrent model, its state before each move.

        Returns:
            The outputs, and a recurrent model's next state.
        """
        extras: Sequence[Tensor] = ()
        if "features" in moves and isinstance(self.module, TableNetwork):
            logits, value = self.module.from_features(self.tensor(moves["features"]))
        else:
            logits, value, state, extras = call_policy(self.module, self.tensor(moves["observation"]), state)
        if self.critic:
            value = value + self.critic(self.tensor(moves["privileged"]))[:, 0]
        masked = logits.clamp(min=ILLEGAL).masked_fill(self.tensor(moves["mask"] == 0), 2 * ILLEGAL)
        return Outputs(masked.log_softmax(1), value, extras), state

    def restarted(self, states: Tensor, first: Array) -> Tensor:
        """Return recurrent states, with the initial state wherever a seat's match begins.

        Args:
            states: A state for each move.
            first: Whether each move is its seat's first in the match.
        """
        begins = self.tensor(first).view(-1, *[1] * (states.ndim - 1))
        initial = initial_state(self.module, len(first))
        assert initial is not None
        return torch.where(begins, initial, states)

    def tensor(self, array: Array) -> Tensor:
        """Return an array as a tensor on the run's device.

        Args:
            array: Any array of a rollout.
        """
        return torch.from_numpy(array).to(self.run.device)

    def agent(self) -> TorchAgent:
        """Return an agent that plays the policy's likeliest legal action."""
        return TorchAgent(self.module, self.run.rules, self.run.observation)

    def checkpoint(self) -> Checkpoint | None:
        """Return a checkpoint that plays without this class, or None if `build_model` made a model of its own."""
        return self.run.policy_checkpoint(self.module)

    def state_dict(self) -> dict[str, Any]:
        """Return all that exact resume needs beside the model's weights."""
        parts: Any = {"batch": self.batch, "league": self.league, "critic": self.critic}
        own = {"generator": self.generator.bit_generator.state, "updates": self.updates, "states": self.states}
        own["optimizer"] = optimizer_state(self.optimizer, self.module)
        return own | {name: part.state_dict() for name, part in parts.items() if part}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the trainer.

        Args:
            state: What `state_dict` returned.
        """
        load_optimizer_state(self.optimizer, self.module, state["optimizer"])
        for name in "batch", "league", "critic":
            if part := getattr(self, name):
                part.load_state_dict(state[name])
        self.generator.bit_generator.state = state["generator"]
        self.updates = state["updates"]
        if self.states is not None:
            self.states.copy_(state["states"])
        self.step = self.batch.observe()


def games_for(budget: float, horizon: int, minibatches: int) -> int:
    """Return how many matches to play side by side (n_envs), for a budget of this many steps.

    The rollout grows with the budget, since more steps are best spent on both more and larger updates.
    """
    rollout = max(min(round(2048 * (budget / 300_000) ** 0.6), 16_384), SMALLEST_MINIBATCH * minibatches)
    return max(-(-rollout // horizon), 2)


def take(flat: Rollout, rows: Array) -> Rollout:
    """Return a dict with the given `rows` of each array in `flat`, a rollout that has one row for each move."""
    return {name: array.take(rows, axis=0) for name, array in flat.items()}


def sequences(rollout: Rollout, players: int, length: int) -> Array:
    """Cut a rollout into sequences for a recurrent model, each up to `length` moves by one seat in one match.

    Only the moves that are marked "usable" for the loss are included. The result is `[length, n]`: indices into the
    flattened rollout, padded with `NO_MOVE`.
    """
    games = rollout["usable"].shape[1]
    moves = np.flatnonzero(rollout["usable"])
    owners = moves % games * players + rollout["player"].ravel()[moves]
    order = np.argsort(owners, kind="stable")
    moves, owners = moves[order], owners[order]
    index = np.arange(len(moves))
    begins = (np.diff(owners, prepend=-1) != 0) | rollout["first"].ravel()[moves]
    place = (index - np.maximum.accumulate(index * begins)) % length
    columns = np.cumsum(place == 0) - 1
    runs = np.full((length, columns[-1] + 1), NO_MOVE)
    runs[place, columns] = moves
    return runs
