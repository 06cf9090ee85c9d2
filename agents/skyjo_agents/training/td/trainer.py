"""The trainer of `--algo td`: TD(λ) on afterstates, by self-play."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import call_value, module_arrays
from skyjo_agents.optimizers import (
    load_optimizer_state,
    optimizer_state,
    parameters_of,
    peak_learning_rate,
    set_learning_rate,
)
from skyjo_agents.soap import MOMENTUM, SOAP
from skyjo_agents.training.run import Run, round_figures
from skyjo_agents.training.td.models import BuiltInModel, UserModel
from skyjo_agents.training.td.replay import ReplayBuffer, Samples
from skyjo_agents.training.td.schedule import Schedule
from skyjo_agents.training.td.self_play import ShardedGames
from skyjo_agents.training.td.settings import TDSettings
from skyjo_agents.training.td.targets import MOST_SEATS, Trajectories, experience
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import MARGIN, MARGIN_SCALE, QUERY, WIN, Evaluator, Style
from skyjo_env.engine.state import NOBODY, Array

LEARNING_RATE = 9e-3
RECYCLE_CHANCE = 1 / 8  # the probability that an iteration reinitialises the dormant units
RECYCLE_SAMPLES = 2048  # on fewer samples, a unit that serves rare positions would look dormant
MOVES_A_POSITION = 1.125  # a turn has two moves, and gives an afterstate after its card shows and mostly one before


class TD:
    """TD(λ) (Sutton, 1988) on afterstates, by self-play, as in TD-Gammon (Tesauro, 1995).

    It trains a value model, and plays the move whose afterstates have the best expected value. The luck of each card,
    which is the value with that card less the expected value, is subtracted from the targets as a control variate. An
    iteration learns from the games of the iteration before, while it plays the next ones. A step of the budget is one
    turn, by any seat.

    To change the algorithm, subclass it and override `build_optimizer`, `schedule`, `loss` or `agent`.

    Args:
        run: The training run, which gives the rules, the seed, the device and any model of the user's.
        **algo_args: The fields of `TDSettings`.

    Attributes:
        settings: The `TDSettings`, with `learning_rate`, `inputs` and `margin_turns` filled in.
        module: The value model that is trained.
        optimizer: What `build_optimizer` returned.

    Raises:
        ValueError: If the settings do not fit each other, the run's model or the network of `init`.
    """

    Settings = TDSettings
    looks_ahead = True

    def __init__(self, run: Run, **algo_args: Any) -> None:
        given = self.Settings(**algo_args)
        self.run = run
        self.generator = np.random.default_rng(run.seed)

        table_sizes = tuple(sorted(set(given.table_sizes or [run.rules.num_players])))
        start = run.starting_point(given.init, table_sizes[0])
        self.model = (UserModel if run.model else BuiltInModel)(run, given, table_sizes, start)
        self.module = self.model.module.to(run.device)
        self.module.train()

        margin_turns = given.margin_turns or self.model.margin_turns
        is_mature = start is not None and start.architecture["aim"] in ("win", given.aim)
        self.turns = margin_turns if is_mature else 0

        learning_rate = given.learning_rate or LEARNING_RATE
        inputs = given.inputs or self.model.architecture.inputs
        self.settings = dataclasses.replace(
            given, learning_rate=learning_rate, inputs=inputs, margin_turns=margin_turns
        )
        self.optimizer = self.build_optimizer(list(self.module.parameters()))
        self.learning_rate = given.learning_rate or peak_learning_rate(self.optimizer, learning_rate)
        self.settings = dataclasses.replace(self.settings, learning_rate=self.learning_rate)

        samples_an_iteration = given.games * given.positions * MOST_SEATS
        capacity = max(given.memory // run.ranks, samples_an_iteration) if given.memory else 0
        no_samples = self._samples(np.zeros(0, QUERY), np.zeros((0, 2), np.float32))
        self.buffer = ReplayBuffer(capacity, no_samples)
        self.games = ShardedGames(run, self.settings)
        # Fixed beforehand, since all processes must take the same number of gradient steps.
        self.minibatches = max(1, round(self.games.count * given.positions / given.minibatch))

    def build_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        """Build the optimiser: by default SOAP or Adam, as `settings.optimizer` says.

        Args:
            parameters: The value model's parameters.

        Returns:
            Any torch optimiser. The schedule scales the learning rates of its groups, and keeps their proportions.
        """
        groups = [{"params": parameters, "lr": self.settings.learning_rate, "follows_maturity": True}]
        return SOAP(groups) if self.settings.optimizer == "soap" else torch.optim.Adam(groups, fused=True)

    def schedule(self, spent: float) -> float:
        """Return the learning rate for the next iteration: by default a short warm-up, and a linear fall to zero.

        Args:
            spent: The share of the budget that is spent, from 0 to 1.

        Returns:
            The learning rate, on a scale whose peak is `settings.learning_rate`.
        """
        return self._hyperparameters(spent).learning_rate

    def loss(self, samples: dict[str, Tensor], values: Tensor, extras: Sequence[Tensor]) -> dict[str, Tensor]:
        """Compute a minibatch's loss: cross-entropy for the chance of winning, plus squared error for the margin.

        Args:
            samples: The model's inputs by name, which is `x` for a user's model, and `targets`. The targets are
                `[n, 2]`: the chance of winning the match, and the round's margin in points divided by 20.
            values: The model's output, `[n, 2]`: the logit of winning, and the margin divided by 20.
            extras: Any further tensors that the model returned.

        Returns:
            Scalar tensors by name. The one named `loss` is minimised, and all are logged.
        """
        targets = samples["targets"]
        win_loss = functional.binary_cross_entropy_with_logits(values[:, WIN], targets[:, WIN], reduction="sum")
        margin_loss = functional.mse_loss(values[:, MARGIN], targets[:, MARGIN], reduction="sum")
        return {"loss": (self.now.win_weight * win_loss + margin_loss) / self.settings.minibatch}

    def iterate(self, spent: float) -> dict[str, float]:
        """Learn from the last iteration's games, and play the next ones.

        Args:
            spent: The share of the budget that is spent, from 0 to 1.

        Returns:
            Figures to log, with the turns that were learnt from as `steps`, and the learner's moves as `actions`.
        """
        torch.set_num_threads(1)  # the games have threads of their own, and small matrices are slower on several
        self.now = self._hyperparameters(spent)._replace(learning_rate=self.schedule(spent))
        for_targets, *for_playing = self._evaluators(1 + len(self.games.shards))
        horizon = round(MOVES_A_POSITION * self.settings.positions)
        plays = [
            partial(shard.play, evaluator, horizon, self.settings.exploration)
            for shard, evaluator in zip(self.games.shards, for_playing, strict=True)
        ]
        unlearnt = self.games.unlearnt or self.games.by_size(self._in_parallel(plays))
        figures, *played = self._in_parallel([partial(self._learn_from, unlearnt, for_targets), *plays])
        self.games.unlearnt = self.games.by_size(played)
        self.turns += figures["steps"]
        return {**figures, "actions": sum(shard.slots["decisions"].sum() for shard in self.games.shards)}

    def _hyperparameters(self, spent: float) -> Schedule:
        return Schedule.at(self.settings, spent, self.turns, self.games.seats)

    def _samples(self, queries: Array, targets: Array) -> Samples:
        inputs = self.model.architecture.encoder.encode(queries)
        return dict(zip(self.model.inputs, inputs, strict=True)) | {"targets": targets}

    def _evaluators(self, count: int) -> list[Evaluator]:
        """Return `count` afterstate evaluators with the current weights, one for each parallel job.

        Early in training they choose moves mostly by the round's score margin. The weight of the chance of winning
        rises to its full value over `margin_turns`.
        """
        evaluators = self.model.evaluators(count)
        style = Style.of(self.model.architecture)
        for evaluator in evaluators:
            evaluator.style = style._replace(win_weight=style.win_weight * self.now.maturity)
        return evaluators

    def _in_parallel(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """Run the jobs on the run's threads, and return their results in order."""
        if self.games.threads == 1:
            return [job() for job in jobs]
        # Without the initializer, torch would take every core for a matrix product in a new thread.
        with ThreadPoolExecutor(self.games.threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(lambda job: job(), jobs))

    def _learn_from(self, played: list[Trajectories], evaluator: Evaluator) -> dict[str, float]:
        """Compute the targets for the trajectories of every table size, and make one update."""
        now = self.now
        parts = [
            experience(evaluator, trajectories, now.trace, self.settings.reach, 1 - now.maturity, now.lead_weight)
            for trajectories in played
        ]
        samples = [self._samples(part.queries, part.targets) for part in parts]
        figures = self.learn({name: np.concatenate([each[name] for each in samples]) for name in samples[0]})
        rounds = np.concatenate([part.rounds for part in parts])
        if len(rounds):
            figures |= round_figures(rounds) | {"turn_limit_share": (rounds["finisher"] == NOBODY).mean()}
        return figures | {"steps": max(sum(part.turns for part in parts), 1), "learning_rate": now.learning_rate}

    def learn(self, samples: Samples) -> dict[str, float]:
        """Take one update's gradient steps, and sometimes reinitialise the hidden units that are hardly ever active.

        Args:
            samples: The new samples, as a dict of arrays: the model's inputs by name, and `targets` as the last entry.

        Returns:
            The mean over the minibatches of each figure that `loss` returned, and the root mean square differences
            between the model's predictions and their targets.
        """
        set_learning_rate(self.optimizer, self.now.learning_rate, self.learning_rate)
        for group in self.optimizer.param_groups:
            if group.get("follows_maturity"):
                group["betas"] = MOMENTUM, self.now.decay
        logged: list[dict[str, Tensor]] = []
        values_and_targets: list[Tensor] = []
        latest_inputs: list[list[Tensor]] = []
        for minibatch in self.buffer.minibatches(samples, self.minibatches, self.settings.epochs, self.generator):
            tensors = {name: torch.from_numpy(array).to(self.run.device) for name, array in minibatch.items()}
            *inputs, targets = tensors.values()
            values, *extras = call_value(self.module, *inputs)
            figures = self.loss(tensors, values.float(), extras)
            self.optimizer.zero_grad()
            figures["loss"].backward()
            self.run.average_gradients(parameters_of(self.optimizer))
            self.optimizer.step()

            logged.append({name: value.detach() for name, value in figures.items()})
            values_and_targets.append(torch.cat([values.detach().float(), targets], dim=1))
            latest_inputs.append(inputs)
            while _rows(latest_inputs[1:]) >= RECYCLE_SAMPLES:
                del latest_inputs[0]
        if self.now.recycles and self.generator.random() < RECYCLE_CHANCE and _rows(latest_inputs) >= RECYCLE_SAMPLES:
            self.model.recycle([torch.cat(parts) for parts in zip(*latest_inputs, strict=True)], self.generator)
        means = {name: torch.stack([each[name] for each in logged]).mean().item() for name in logged[0]}
        return means | self._errors(torch.cat(values_and_targets))

    def _errors(self, values_and_targets: Tensor) -> dict[str, float]:
        """Return the root mean square differences between the model's predictions and their targets, for the log.

        "margin_error" is for the round's score margin, in points. "win_error" is for the chance of winning, and is left
        out while that chance has no weight in the loss.
        """
        logit, margin, win_target, margin_target = values_and_targets.unbind(1)
        errors = {"margin_error": _root_mean_square(MARGIN_SCALE * (margin - margin_target))}
        if self.now.win_weight:
            errors["win_error"] = _root_mean_square(logit.sigmoid() - win_target)
        return errors

    def agent(self) -> ValueAgent:
        """Return the agent that plays by expectimax over the model's current values."""
        return ValueAgent(self.model, "td")  # type: ignore[arg-type]

    def checkpoint(self) -> Checkpoint:
        """Return a checkpoint with the model's current weights and its architecture."""
        architecture = dataclasses.asdict(self.model.architecture)
        return Checkpoint(self.model.kind, self.run.rules, architecture, module_arrays(self.module))

    def state_dict(self) -> dict[str, Any]:
        """Return all that an exact resume needs, apart from the model's weights, which the run saves."""
        return {
            "generator": self.generator.bit_generator.state,
            "turns": self.turns,
            "optimizer": optimizer_state(self.optimizer, self.module),
            "games": self.games.state_dict(),
            "memory": self.buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the trainer's state when a run resumes.

        Args:
            state: What `state_dict` returned.
        """
        load_optimizer_state(self.optimizer, self.module, state["optimizer"])
        self.games.load_state_dict(state["games"])
        self.buffer.load_state_dict(state["memory"])
        self.generator.bit_generator.state = state["generator"]
        self.turns = int(state["turns"])


def _rows(minibatches: list[list[Tensor]]) -> int:
    """Count the samples in these minibatches' inputs."""
    return sum(len(inputs[0]) for inputs in minibatches)


def _root_mean_square(errors: Tensor) -> float:
    return float((errors.square().sum() / max(len(errors), 1)).sqrt())
