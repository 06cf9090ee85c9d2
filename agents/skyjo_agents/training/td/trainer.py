"""An iteration of `--algo td` learns from the last one's games, while it plays the next."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.evaluators.queue import MARGIN, MARGIN_SCALE, QUERY, WIN, Evaluator, Style
from skyjo_agents.models.calling import call_value
from skyjo_agents.models.user import module_arrays
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, restore_optimizer
from skyjo_agents.training.td.games import Games
from skyjo_agents.training.td.models import BuiltInModel, UserModel, ValueModel
from skyjo_agents.training.td.replay_buffer import ReplayBuffer, Samples
from skyjo_agents.training.td.self_play import SelfPlay
from skyjo_agents.training.td.soap import Soap, suits_soap
from skyjo_agents.training.td.targets import MOST_SEATS, experience
from skyjo_agents.training.trainer import Iteration, backward
from skyjo_env.engine.state import NOBODY

WARM_UP = 0.02  # of the budget
# Margins are learnt first, and chances mislead until then: over this many turns, play moves from one to the other.
MARGIN_FIRST = 200_000
WIN_WEIGHT = 8.0  # makes an error in the chance of winning count about as much as the points that it stands for
MOVES_A_POSITION = 1.125  # a turn's two moves give a position after it, and mostly one before its card shows


class Harvest(NamedTuple):
    """What some games gave."""

    samples: Samples
    counts: dict[str, float]


class TDTrainer:
    """A step is one turn, by any seat."""

    def __init__(self, settings: Settings, group: ProcessGroup, resources: Resources) -> None:
        self.rules, self.td, self.group = settings.rules, settings.td, group
        torch.set_num_threads(1)  # the workers are threads of ours; small matrices learn slower on several of torch's
        self.turns, self.generator = 0, np.random.default_rng(group.seed)
        self.model: ValueModel = UserModel(settings, resources.model) if settings.model else BuiltInModel(settings)
        if self.td.init is not None and not settings.resume:  # by then it may have gone, or changed
            start = resources.checkpoint(self.td.init, self.model.architecture.table_sizes[0])
            self.turns = MARGIN_FIRST * (self.model.continue_from(start) == "win")
        self._prepare_learning()
        self.games = Games(settings, group, resources)
        self.unlearnt: Harvest | None = None
        # Fixed beforehand, since all processes must take the same number of gradient steps.
        self.minibatches = max(1, round(self.games.count * self.td.positions / self.td.minibatch))

    def _prepare_learning(self) -> None:
        self.module = self.model.module.to(self.group.device)
        self.optimizers = _optimizers(self.module, self.td.optimizer)
        most_new = self.td.games * self.td.positions * MOST_SEATS
        capacity = self.td.memory and max(self.td.memory // self.group.size, most_new)
        self.buffer = ReplayBuffer(capacity, self._samples(np.zeros(0, QUERY), np.zeros((0, 2), np.float32)))

    def _samples(self, queries: Any, targets: Any) -> Samples:
        inputs = self.model.architecture.encoder.encode(queries)
        return dict(zip(self.model.inputs, inputs, strict=True)) | {"targets": targets}

    def iterate(self, spent: float) -> Iteration:
        rate = self.td.learning_rate * min(0.1 + spent / WARM_UP, 1) * (1 - spent)
        samples, counts = self.unlearnt or _joined(self._run(self._playing()))
        metrics, *harvests = self._run([partial(self.learn, samples, rate), *self._playing()])
        self.unlearnt = _joined(harvests)
        self.turns += int(counts["turns"])
        if counts["rounds"]:
            names = {"round_score": "points", "turns_per_round": "turns_each", "turn_limit_share": "limited"}
            metrics |= {metric: counts[name] / counts["rounds"] for metric, name in names.items()}
        return Iteration(max(int(counts["turns"]), 1), metrics | {"learning_rate": rate})

    def _playing(self) -> list[Callable[[], Harvest]]:
        evaluators = self.model.evaluators(len(self.games.shards))
        style = Style.of(self.model.architecture)
        for evaluator in evaluators:
            evaluator.style = style._replace(win_weight=style.win_weight * min(self.turns / MARGIN_FIRST, 1) ** 4)
        return [partial(self._play, *pair) for pair in zip(self.games.shards, evaluators, strict=True)]

    def _run(self, jobs: list[Callable[[], Any]]) -> list[Any]:
        if self.games.threads == 1:
            return [job() for job in jobs]
        with ThreadPoolExecutor(self.games.threads) as pool:
            return list(pool.map(lambda job: job(), jobs))

    def _play(self, shard: SelfPlay, evaluator: Evaluator) -> Harvest:
        played = shard.play(evaluator, round(MOVES_A_POSITION * self.td.positions), self.td.exploration)
        queries, targets, turns, rounds = experience(evaluator, played, self.td.trace, self.td.reach)
        players = played.log.seats.shape[1]
        counts = {
            "turns": turns,
            "rounds": len(rounds),
            "limited": (rounds["finisher"] == NOBODY).sum(),
            "points": rounds["scores"].sum() / players,
            "turns_each": rounds["turns"].sum() / players,
        }
        return Harvest(self._samples(queries, targets), {name: float(count) for name, count in counts.items()})

    def learn(self, samples: Samples, rate: float) -> dict[str, float]:
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
        errors, count, win_weight = torch.zeros(2, device=self.group.device), 0, WIN_WEIGHT * (self.td.aim == "win")
        for minibatch in self.buffer.minibatches(samples, self.minibatches, self.td.epochs, self.generator):
            *inputs, targets = (torch.from_numpy(array).to(self.group.device) for array in minibatch.values())
            logit, margin = call_value(self.module, *inputs).float().unbind(1)
            win_loss = functional.binary_cross_entropy_with_logits(logit, targets[:, WIN], reduction="sum")
            margin_loss = functional.mse_loss(margin, targets[:, MARGIN], reduction="sum")
            backward(self.module, (win_weight * win_loss + margin_loss) / self.td.minibatch, self.group)
            for optimizer in self.optimizers:
                optimizer.step()
            with torch.no_grad():
                errors += torch.stack(
                    [functional.mse_loss(logit.sigmoid(), targets[:, WIN], reduction="sum"), margin_loss]
                )
            count += len(targets)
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
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "generator": self.generator.bit_generator.state,
            "turns": self.turns,
            "unlearnt": self.unlearnt,
            **self.games.state(),
            **self.buffer.state(),
        }

    def restore(self, state: State) -> None:
        self.model.restore(state["architecture"], state["module"])
        self._prepare_learning()
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            restore_optimizer(optimizer, saved)
        self.generator.bit_generator.state = state["generator"]
        self.turns, self.unlearnt = int(state["turns"]), state["unlearnt"] and Harvest(*state["unlearnt"])
        self.buffer.restore(state)
        self.games.restore(state)


def _joined(harvests: list[Harvest]) -> Harvest:
    samples = {name: np.concatenate([each.samples[name] for each in harvests]) for name in harvests[0].samples}
    return Harvest(samples, {name: sum(each.counts[name] for each in harvests) for name in harvests[0].counts})


def _optimizers(module: torch.nn.Module, name: str) -> list[torch.optim.Optimizer]:
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for parameter in module.parameters():
        (matrices if name == "soap" and suits_soap(parameter) else others).append(parameter)
    adam = [torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)] if others else []
    return [*adam, *([Soap(matrices)] if matrices else [])]
