"""TD(λ) for a value model. An iteration learns from the last one's games, while it plays the next."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeAlias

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
from skyjo_agents.support.soap import DECAY, MOMENTUM, SOAP
from skyjo_agents.training.run import Run, round_figures
from skyjo_agents.training.td.models import BuiltInModel, UserModel
from skyjo_agents.training.td.self_play import ShardedGames
from skyjo_agents.training.td.settings import TDSettings
from skyjo_agents.training.td.targets import MOST_SEATS, Trajectories, experience
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import MARGIN, MARGIN_SCALE, QUERY, WIN, Evaluator, Style
from skyjo_env.engine.state import NOBODY, Array
from skyjo_env.records.integrity import restore_array

LEARNING_RATE = 9e-3
RECYCLE_CHANCE = 1 / 8  # in an iteration
RECYCLE_SAMPLES = 2048  # on fewer, a unit that serves rare positions would pass for dormant
MOVES_A_POSITION = 1.125  # a turn's two moves give a position after it, and mostly one before its card shows
MATURE_TURNS = 200_000  # from then on, nothing but the step size changes
WIN_WEIGHT = 8.0  # makes an error in the chance of winning count about as much as the points that it stands for
_RECYCLE_UNTIL = 0.7  # of the budget: a new unit needs time to become useful

Samples: TypeAlias = dict[str, Array]
"""A row for each sample: the model's inputs in their order, and last "targets"."""


class Schedule(NamedTuple):
    """What changes in the course of a run: the step size with the budget, and the rest with the network's age.

    A new network learns margins long before its chances of winning mean anything. So at first it plays for the margin,
    and is taught a rough chance that follows from the margin and the totals.
    """

    learning_rate: float
    maturity: float  # from 0 to 1: the weight of the learnt chance of winning, in play and in targets
    trace: float
    win_weight: float  # in the loss
    decay: float  # of the optimiser's second moments
    recycles: bool

    @classmethod
    def at(cls, td: TDSettings, spent: float, turns: int) -> "Schedule":
        maturity = min(turns / MATURE_TURNS, 1) ** 4

        def between(new: float, mature: float) -> float:
            return mature + (1 - maturity) * (new - mature)

        warm_up = between(0.06, 0.02)  # of the budget
        return cls(
            learning_rate=(td.learning_rate or LEARNING_RATE) * min(0.1 + spent / warm_up, 1) * (1 - spent),
            maturity=maturity,
            trace=between((td.trace + 2) / 3, td.trace),  # returns say more than a new network's values
            win_weight=WIN_WEIGHT * between(0.2, 1) * (td.aim == "win"),
            decay=between(0.96, DECAY),  # the first gradients are far larger than the next
            recycles=spent < _RECYCLE_UNTIL,
        )


class TD:
    """A step is one turn, by any seat. To change it, override `build_optimizer`, `schedule` or `loss`."""

    Settings = TDSettings
    looks_ahead = True

    def __init__(self, run: Run, **algo_args: Any) -> None:
        given = self.Settings(**algo_args)
        learning_rate = given.learning_rate or LEARNING_RATE
        settings = dataclasses.replace(given, learning_rate=learning_rate)
        self.run, self.settings, self.generator = run, settings, np.random.default_rng(run.seed)
        sizes = tuple(sorted(set(settings.table_sizes or [run.rules.num_players])))
        start = run.starting_point(settings.init, sizes[0])
        self.model = (UserModel if run.model else BuiltInModel)(run, settings, sizes, start)
        self.turns = MATURE_TURNS if start and start.architecture["aim"] in ("win", settings.aim) else 0
        self.module = self.model.module.to(run.device)
        self.module.train()
        self.optimizer = self.build_optimizer(list(self.module.parameters()))
        self.learning_rate = given.learning_rate or peak_learning_rate(self.optimizer, learning_rate)
        self.settings = dataclasses.replace(settings, learning_rate=self.learning_rate)
        one_iteration = settings.games * settings.positions * MOST_SEATS
        capacity = max(settings.memory // run.ranks, one_iteration) if settings.memory else 0
        self.buffer = ReplayBuffer(capacity, self._samples(np.zeros(0, QUERY), np.zeros((0, 2), np.float32)))
        self.games = ShardedGames(run, settings)
        # Fixed beforehand, since all processes must take the same number of gradient steps.
        self.minibatches = max(1, round(self.games.count * settings.positions / settings.minibatch))

    def build_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        groups = [{"params": parameters, "lr": self.settings.learning_rate, "follows_maturity": True}]
        return SOAP(groups) if self.settings.optimizer == "soap" else torch.optim.Adam(groups, fused=True)

    def schedule(self, spent: float) -> float:
        """The learning rate, once this share of the budget is spent."""
        return Schedule.at(self.settings, spent, self.turns).learning_rate

    def loss(self, samples: dict[str, Tensor], values: Tensor, extras: Sequence[Tensor]) -> dict[str, Tensor]:
        """The "loss" of a minibatch, and further figures to log. `extras` are whatever further the model returns.

        `samples` has the model's inputs and the "targets". Those and the `values` are `[n, 2]`: the chance of winning,
        which the model gives as a logit, and the margin.
        """
        targets = samples["targets"]
        win_loss = functional.binary_cross_entropy_with_logits(values[:, WIN], targets[:, WIN], reduction="sum")
        margin_loss = functional.mse_loss(values[:, MARGIN], targets[:, MARGIN], reduction="sum")
        return {"loss": (self.now.win_weight * win_loss + margin_loss) / self.settings.minibatch}

    def iterate(self, spent: float) -> dict[str, float]:
        torch.set_num_threads(1)  # the workers are threads of ours; small matrices learn slower on several of torch's
        self.now = Schedule.at(self.settings, spent, self.turns)._replace(learning_rate=self.schedule(spent))
        own, *playing = self._evaluators(1 + len(self.games.shards))
        horizon = round(MOVES_A_POSITION * self.settings.positions)
        plays = [
            partial(shard.play, each, horizon, self.settings.exploration)
            for shard, each in zip(self.games.shards, playing, strict=True)
        ]
        unlearnt = self.games.unlearnt or self.games.by_size(self._side_by_side(plays))
        figures, *played = self._side_by_side([partial(self._learn_from, unlearnt, own), *plays])
        self.games.unlearnt = self.games.by_size(played)
        self.turns += figures["steps"]
        return {**figures, "actions": sum(shard.slots["decisions"].sum() for shard in self.games.shards)}

    def _samples(self, queries: Array, targets: Array) -> Samples:
        inputs = self.model.architecture.encoder.encode(queries)
        return dict(zip(self.model.inputs, inputs, strict=True)) | {"targets": targets}

    def _evaluators(self, count: int) -> list[Evaluator]:
        evaluators, style = self.model.evaluators(count), Style.of(self.model.architecture)
        for evaluator in evaluators:
            evaluator.style = style._replace(win_weight=style.win_weight * self.now.maturity)
        return evaluators

    def _side_by_side(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        if self.games.threads == 1:
            return [job() for job in jobs]
        # Each keeps torch to one core: a new thread would otherwise take them all for a matrix product.
        with ThreadPoolExecutor(self.games.threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(lambda job: job(), jobs))

    def _learn_from(self, played: list[Trajectories], evaluator: Evaluator) -> dict[str, float]:
        now = self.now
        parts = [experience(evaluator, each, now.trace, self.settings.reach, 1 - now.maturity) for each in played]
        samples = [self._samples(part.queries, part.targets) for part in parts]
        figures = self.learn({name: np.concatenate([each[name] for each in samples]) for name in samples[0]})
        if len(rounds := np.concatenate([part.rounds for part in parts])):
            figures |= round_figures(rounds) | {"turn_limit_share": (rounds["finisher"] == NOBODY).mean()}
        return figures | {"steps": max(sum(part.turns for part in parts), 1), "learning_rate": now.learning_rate}

    def learn(self, samples: Samples) -> dict[str, float]:
        set_learning_rate(self.optimizer, self.now.learning_rate, self.learning_rate)
        for group in self.optimizer.param_groups:
            if group.get("follows_maturity"):
                group["betas"] = MOMENTUM, self.now.decay
        logged, seen, latest = list[dict[str, Tensor]](), list[Tensor](), list[list[Tensor]]()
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
            seen.append(torch.cat([values.detach().float(), targets], dim=1))
            latest.append(inputs)
            while _rows(latest[1:]) >= RECYCLE_SAMPLES:
                del latest[0]
        if self.now.recycles and self.generator.random() < RECYCLE_CHANCE and _rows(latest) >= RECYCLE_SAMPLES:
            self.model.recycle([torch.cat(parts) for parts in zip(*latest, strict=True)], self.generator)
        means = {name: torch.stack([each[name] for each in logged]).mean().item() for name in logged[0]}
        return means | self._errors(torch.cat(seen))

    def _errors(self, seen: Tensor) -> dict[str, float]:
        """The root mean square distances of the values from their targets."""
        logit, margin, win_target, margin_target = seen.unbind(1)
        win, points = (
            float(error.square().sum() / max(len(seen), 1)) ** 0.5
            for error in (logit.sigmoid() - win_target, MARGIN_SCALE * (margin - margin_target))
        )
        return {"margin_error": points} | ({"win_error": win} if self.now.win_weight else {})

    def agent(self) -> ValueAgent:
        return ValueAgent(self.model, "td")  # type: ignore[arg-type]

    def checkpoint(self) -> Checkpoint:
        architecture = dataclasses.asdict(self.model.architecture)
        return Checkpoint(self.model.kind, self.run.rules, architecture, module_arrays(self.module))

    def state_dict(self) -> dict[str, Any]:
        return {
            "generator": self.generator.bit_generator.state,
            "turns": self.turns,
            "optimizer": optimizer_state(self.optimizer, self.module),
            "games": self.games.state_dict(),
            "memory": self.buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_optimizer_state(self.optimizer, self.module, state["optimizer"])
        self.games.load_state_dict(state["games"])
        self.buffer.load_state_dict(state["memory"])
        self.generator.bit_generator.state, self.turns = state["generator"], int(state["turns"])


def _rows(minibatches: list[list[Tensor]]) -> int:
    return sum(len(inputs[0]) for inputs in minibatches)


class ReplayBuffer:
    """The latest samples. A turn costs much more to play than to learn from, so a large network sees each often."""

    def __init__(self, capacity: int, like: Samples) -> None:
        self._kinds, self._capacity, self._added = {name: array.dtype for name, array in like.items()}, capacity, 0
        # Inputs are kept in two bytes at most, since every save of the run holds them.
        kinds = {name: f"{array.dtype.kind}{min(array.itemsize, 2)}" for name, array in like.items()}
        kinds["targets"] = like["targets"].dtype.str
        self._kept = {name: np.zeros((capacity, array.shape[1]), kinds[name]) for name, array in like.items()}

    def minibatches(self, new: Samples, count: int, epochs: int, generator: np.random.Generator) -> Iterator[Samples]:
        """As many as `epochs` passes over the `new` samples in `count` parts, but drawn from all that are kept."""
        size = len(new["targets"])
        if not self._capacity:
            for _ in range(epochs):
                yield from (self._take(new, rows) for rows in np.array_split(generator.permutation(size), count))
            return
        for name, kept in self._kept.items():
            kept[(self._added + np.arange(size)) % self._capacity] = new[name]
        self._added += size
        for _ in range(epochs * count):
            yield self._take(self._kept, generator.integers(min(self._added, self._capacity) or 1, size=size // count))

    def _take(self, samples: Samples, rows: Array) -> Samples:
        return {name: samples[name].take(rows, axis=0).astype(kind, copy=False) for name, kind in self._kinds.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"added": self._added, **self._kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = max(int(state["added"]), 0)
        for name, array in self._kept.items():
            restore_array(array, state[name])
