"""An iteration of `--algo td` learns from the last one's games, while it plays the next."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import call_value, module_arrays
from skyjo_agents.support.soap import MOMENTUM, Soap
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, restore_optimizer
from skyjo_agents.training.td.games import Games
from skyjo_agents.training.td.models import BuiltInModel, UserModel, ValueModel
from skyjo_agents.training.td.replay_buffer import ReplayBuffer, Samples
from skyjo_agents.training.td.schedule import MATURE_TURNS, Schedule
from skyjo_agents.training.td.targets import MOST_SEATS, experience
from skyjo_agents.training.td.trajectories import Trajectories
from skyjo_agents.training.trainer import Iteration, backward, round_figures, worker_threads
from skyjo_agents.value.evaluators.queue import MARGIN, MARGIN_SCALE, QUERY, WIN, Evaluator, Style
from skyjo_env.engine.state import NOBODY

RECYCLE_CHANCE = 1 / 8  # in an iteration
RECYCLE_SAMPLES = 2048  # on fewer, a unit that serves rare positions would pass for dormant
MOVES_A_POSITION = 1.125  # a turn's two moves give a position after it, and mostly one before its card shows


class TDTrainer:
    """A step is one turn, by any seat."""

    def __init__(self, settings: Settings, group: ProcessGroup, resources: Resources) -> None:
        self.rules, self.td, self.group = settings.rules, settings.td, group
        torch.set_num_threads(1)  # the workers are threads of ours; small matrices learn slower on several of torch's
        self.turns, self.generator = 0, np.random.default_rng(group.seed)
        self.model: ValueModel = UserModel(settings, resources.model) if settings.model else BuiltInModel(settings)
        if self.td.init is not None and not settings.resume:  # by then it may have gone, or changed
            start = resources.checkpoint(self.td.init, self.model.architecture.table_sizes[0])
            self.turns = MATURE_TURNS * (self.model.continue_from(start) in ("win", self.td.aim))
        self._prepare_learning()
        self.games = Games(settings, group, resources)
        # Fixed beforehand, since all processes must take the same number of gradient steps.
        self.minibatches = max(1, round(self.games.count * self.td.positions / self.td.minibatch))

    def _prepare_learning(self) -> None:
        self.module = self.model.module.to(self.group.device)
        parameters, soap = self.module.parameters(), self.td.optimizer == "soap"
        self.optimizer = Soap(parameters) if soap else torch.optim.Adam(parameters, fused=True)
        most_new = self.td.games * self.td.positions * MOST_SEATS
        capacity = self.td.memory and max(self.td.memory // self.group.size, most_new)
        self.buffer = ReplayBuffer(capacity, self._samples(np.zeros(0, QUERY), np.zeros((0, 2), np.float32)))

    def _samples(self, queries: Any, targets: Any) -> Samples:
        inputs = self.model.architecture.encoder.encode(queries)
        return dict(zip(self.model.inputs, inputs, strict=True)) | {"targets": targets}

    def iterate(self, spent: float) -> Iteration:
        schedule = Schedule.at(self.td, spent, self.turns)
        own, *playing = self._evaluators(1 + len(self.games.shards), schedule.maturity)
        horizon = round(MOVES_A_POSITION * self.td.positions)
        plays = [
            partial(shard.play, each, horizon, self.td.exploration)
            for shard, each in zip(self.games.shards, playing, strict=True)
        ]
        unlearnt = self.games.unlearnt or self.games.by_size(self._run(plays))
        results = self._run([partial(self._learn_from, unlearnt, own, schedule), *plays])
        iteration: Iteration = results[0]
        self.games.unlearnt = self.games.by_size(results[1:])
        self.turns += iteration.steps
        return iteration

    def _evaluators(self, count: int, maturity: float) -> list[Evaluator]:
        evaluators, style = self.model.evaluators(count), Style.of(self.model.architecture)
        for evaluator in evaluators:
            evaluator.style = style._replace(win_weight=style.win_weight * maturity)
        return evaluators

    def _run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        if self.games.threads == 1:
            return [job() for job in jobs]
        with worker_threads(self.games.threads) as pool:
            return list(pool.map(lambda job: job(), jobs))

    def _learn_from(self, played: list[Trajectories], evaluator: Evaluator, schedule: Schedule) -> Iteration:
        parts = [experience(evaluator, each, schedule.trace, self.td.reach, 1 - schedule.maturity) for each in played]
        samples = [self._samples(part.queries, part.targets) for part in parts]
        metrics = self.learn({name: np.concatenate([each[name] for each in samples]) for name in samples[0]}, schedule)
        rounds = np.concatenate([part.rounds for part in parts])
        if len(rounds):
            metrics |= round_figures(rounds) | {"turn_limit_share": (rounds["finisher"] == NOBODY).mean()}
        return Iteration(max(sum(part.turns for part in parts), 1), metrics | {"learning_rate": schedule.learning_rate})

    def learn(self, samples: Samples, schedule: Schedule) -> dict[str, float]:
        self.optimizer.param_groups[0].update(lr=schedule.learning_rate, betas=(MOMENTUM, schedule.decay))
        errors, count, win_weight = torch.zeros(2, device=self.group.device), 0, schedule.win_weight
        latest = list[list[torch.Tensor]]()
        for minibatch in self.buffer.minibatches(samples, self.minibatches, self.td.epochs, self.generator):
            *inputs, targets = (torch.from_numpy(array).to(self.group.device) for array in minibatch.values())
            logit, margin = call_value(self.module, *inputs).float().unbind(1)
            win_loss = functional.binary_cross_entropy_with_logits(logit, targets[:, WIN], reduction="sum")
            margin_loss = functional.mse_loss(margin, targets[:, MARGIN], reduction="sum")
            backward(self.module, (win_weight * win_loss + margin_loss) / self.td.minibatch, self.group)
            self.optimizer.step()
            with torch.no_grad():
                errors += torch.stack(
                    [functional.mse_loss(logit.sigmoid(), targets[:, WIN], reduction="sum"), margin_loss]
                )
            count += len(targets)
            latest.append(inputs)
            while _rows(latest[1:]) >= RECYCLE_SAMPLES:
                del latest[0]
        if schedule.recycles and self.generator.random() < RECYCLE_CHANCE and _rows(latest) >= RECYCLE_SAMPLES:
            self.model.recycle([torch.cat(parts) for parts in zip(*latest, strict=True)], self.generator)
        win_error, margin_error = (errors / max(count, 1)).tolist()
        metrics = {"loss": margin_error, "margin_error": MARGIN_SCALE * margin_error**0.5}
        return metrics | ({"win_error": win_error**0.5} if win_weight else {})

    def checkpoint(self) -> Checkpoint:
        architecture = dataclasses.asdict(self.model.architecture)
        return Checkpoint(self.model.kind, self.rules, architecture, module_arrays(self.module))

    def state(self) -> State:
        return {
            "architecture": dataclasses.asdict(self.model.architecture),
            "module": self.module.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "generator": self.generator.bit_generator.state,
            "turns": self.turns,
            **self.games.state(),
            **self.buffer.state(),
        }

    def restore(self, state: State) -> None:
        self.model.restore(state["architecture"], state["module"])
        self._prepare_learning()
        restore_optimizer(self.optimizer, state["optimizer"])
        self.generator.bit_generator.state = state["generator"]
        self.turns = int(state["turns"])
        self.buffer.restore(state)
        self.games.restore(state)


def _rows(minibatches: list[list[torch.Tensor]]) -> int:
    return sum(len(inputs[0]) for inputs in minibatches)
