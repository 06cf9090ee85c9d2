"""`--algo td`: a value network, learnt by TD(λ) from its own games. `td_games.py` plays them."""

import dataclasses
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import load, read_checkpoint
from skyjo_agents.training import td_games
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.soap import Soap
from skyjo_agents.training.state import State, check_indices, module_arrays, restore_array, restore_optimizer
from skyjo_agents.training.td_memory import Memory, Samples
from skyjo_agents.training.team import Team
from skyjo_agents.training.trainer import Iteration
from skyjo_agents.validation import validated
from skyjo_agents.value.architecture import MARGIN_SCALE, ROLES, Architecture
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_agents.value.features import FROZEN_SCALAR
from skyjo_agents.value.inference import MARGIN, WIN
from skyjo_agents.value.module import ValueModule
from skyjo_agents.value.network import KIND, Weights, fold, read_network
from skyjo_env import Views
from skyjo_env.agent import ask, check_agent, reset_agent
from skyjo_env.checks import stream
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import PASS
from skyjo_env.engine.state import NOBODY
from skyjo_env.integrity import check_games
from skyjo_env.rules import new_games

# Row Elimination changes play the most, so it comes up the most.
VARIANTS: tuple[dict[str, Any], ...] = (
    *({"target_score": target} for target in (50, 150, 200)),
    {"penalty": "off"},
    {"penalty": "tied_or_beaten"},
    {"max_rounds": 1},
    *[{"clear_rows": True}] * 2,
    {"max_turns": 15},  # or the network would hardly ever see the turn limit come near
)
WARM_UP = 0.02  # of the budget
# Margins are learnt first, and chances mislead until then: over this many turns, play moves from one to the other.
MARGIN_FIRST = 200_000
SHAPE = "column_width", "width", "head", "gated"
DOUBT = 0.01  # a quick look is seldom wrong by more
WIN_WEIGHT = 8.0  # makes an error in the chance of winning count about as much as the points that it stands for


class TDTrainer:
    """A step is one turn, by any seat."""

    def __init__(self, settings: Settings, team: Team) -> None:
        self.rules, self.settings, self.team = settings.rules, settings.td, team
        # The workers play. Matrices this small learn several times slower on two threads than on one.
        torch.set_num_threads(1)
        self.turns = 0
        sizes = self.settings.table_sizes or (self.rules.num_players,)
        shape = {name: getattr(self.settings, name) for name in ("inputs", "aim", *SHAPE)}
        responds = bool(self.settings.opponent)
        self._set_network(Architecture(tuple(sorted(set(sizes))), responds=responds, doubt=DOUBT, **shape))
        if self.settings.init is not None and not settings.resume:  # by then it may have gone, or changed
            self._continue_network(self.settings.init)
        self.generator = np.random.default_rng(team.seed)

        self.opponent = None if self.settings.opponent is None else load(self.settings.opponent)
        if self.opponent is not None:
            if sizes != (self.rules.num_players,) or self.settings.variants:
                raise ValueError(
                    "a best response is trained under one set of rules: leave out table_sizes and variants"
                )
            check_agent(self.opponent, self.rules)

        count = max(self.settings.games, len(sizes))
        self.variants = [
            dataclasses.replace(self.rules, num_players=size, **change) for size in sizes for change in ({}, *VARIANTS)
        ]
        stored = [new_games(rules, 1)["table"]["rules"] for rules in self.variants]
        self.all_rules = np.concatenate(stored).reshape(len(sizes), -1)
        self.games, self.trails = new_games(self.rules, count), np.zeros(count, td_games.TRAIL)
        self.trails["table_size"] = np.arange(count) % len(sizes)
        self.trails["learner"] = NOBODY if self.opponent is None else 0
        self.trails["generator"] = [derive(stream(team.seed, "train"), row) for row in range(count)]
        td_games.begin_matches(self.games, self.trails, self.all_rules, self.settings.variants)
        self.positions = np.zeros((count, self.settings.positions + td_games.MOST_PER_MOVE), td_games.POSITION)
        self.samples = np.zeros(self.positions.size * td_games.MOST_SEATS, td_games.SAMPLE)
        # Fixed beforehand, since all processes must take the same number of gradient steps.
        self.minibatches = max(1, round(count * self.settings.positions / self.settings.minibatch))

    def _set_network(self, architecture: Architecture, tensors: Mapping[str, Any] | None = None) -> None:
        self.architecture, self.module = architecture, ValueModule(architecture)
        if tensors is not None:
            self.module.load_state_dict({name: torch.as_tensor(tensor) for name, tensor in tensors.items()})
        most_new = self.settings.games * self.settings.positions * td_games.MOST_SEATS
        capacity = self.settings.memory and max(self.settings.memory // self.team.size, most_new)
        self.memory = Memory(capacity, Samples.of(np.zeros(0, td_games.SAMPLE), architecture))
        self.optimizers = _optimizers(self.module.to(self.team.device), self.settings.optimizer)

    def _continue_network(self, name: str) -> None:
        wanted = self.architecture
        checkpoint = champion_checkpoint(wanted.table_sizes[0]) if name == "champion" else read_checkpoint(name)
        start, tensors = read_network(checkpoint)
        if wanted.scalars < start.scalars:
            wanted = dataclasses.replace(wanted, inputs=start.inputs)
        if start.aim == "win":
            self.turns = MARGIN_FIRST
        # New inputs start with no weight, so the network is at first the one that it continues.
        tensors["first.weight"] = np.pad(tensors["first.weight"], ((0, 0), (0, wanted.scalars - start.scalars)))
        if not start.responds:  # self-play never sets this input, so its weights mean nothing
            tensors["first.weight"][:, ROLES * start.column_width + FROZEN_SCALAR] = 0
        kept = {name: getattr(start, name) for name in (*SHAPE, "doubt")}
        self._set_network(dataclasses.replace(wanted, **kept), tensors)

    def iterate(self, spent: float) -> Iteration:
        weights = fold(self.architecture, module_arrays(self.module))
        weights = weights._replace(win_worth=weights.win_worth * min(self.turns / MARGIN_FIRST, 1) ** 4)
        self._play(weights)
        count = td_games.harvest(
            weights, self.trails, self.positions, self.settings.trace, self.settings.reach, self.samples
        )
        rate = self.settings.learning_rate * min(0.1 + spent / WARM_UP, 1) * (1 - spent)
        metrics = self.learn(Samples.of(self.samples[:count], self.architecture), rate) | {"learning_rate": rate}

        totals = {name: float(self.trails[name].sum()) for name in td_games.COUNTS}
        self.trails[list(td_games.COUNTS)] = 0
        self.turns += int(totals["turns"])
        if totals["rounds"]:
            names = {"round_score": "points", "turns_per_round": "turns_each", "turn_limit_share": "limited"}
            metrics |= {metric: totals[name] / totals["rounds"] for metric, name in names.items()}
        return Iteration(max(int(totals["turns"]), 1), metrics)

    def _play(self, weights: Weights) -> None:
        """Fill every game's trail. Each game has its own generator, so how they are split makes no difference."""
        actions, waiting = np.full(len(self.games), PASS), np.zeros(len(self.games), bool)
        size = -(-len(self.games) // self.team.workers)

        def play_part(start: int) -> None:
            part = slice(start, start + size)
            shared = self.all_rules, self.settings.variants, self.settings.exploration
            games, trails, positions = self.games[part], self.trails[part], self.positions[part]
            td_games.play_on(weights, games, trails, positions, *shared, actions[part], waiting[part])

        if self.opponent is not None and hasattr(self.opponent, "reset"):
            reset_agent(self.opponent, int(self.generator.integers(2**32)))
        with ThreadPoolExecutor(self.team.workers) as pool:
            while True:
                list(pool.map(play_part, range(0, len(self.games), size)))
                rows = np.flatnonzero(waiting)
                if self.opponent is None or not len(rows):
                    return
                actions[:] = PASS
                actions[rows] = [ask(self.opponent, view) for view in Views(self.rules, self.games["table"][rows])]

    def learn(self, samples: Samples, rate: float) -> dict[str, float]:
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
        errors, count = torch.zeros(2, device=self.team.device), 0
        for minibatch in self.memory.minibatches(samples, self.minibatches, self.settings.epochs, self.generator):
            *inputs, targets = (torch.from_numpy(array).to(self.team.device) for array in minibatch)
            outputs = self.module(*inputs)
            win = functional.binary_cross_entropy_with_logits(outputs[:, WIN], targets[:, WIN], reduction="sum")
            margin = (outputs[:, MARGIN] - targets[:, MARGIN]).square().sum()
            self.module.zero_grad()
            ((WIN_WEIGHT * (self.architecture.aim == "win") * win + margin) / self.settings.minibatch).backward()
            self.team.average_gradients(self.module.parameters())
            for optimizer in self.optimizers:
                optimizer.step()
            with torch.no_grad():
                errors += torch.stack([(outputs[:, WIN].sigmoid() - targets[:, WIN]).square().sum(), margin])
            count += len(targets)
        win_error, margin_error = (errors / max(count, 1)).tolist()
        metrics = {"loss": margin_error, "margin_error": MARGIN_SCALE * margin_error**0.5}
        return metrics | ({"win_error": win_error**0.5} if self.architecture.aim == "win" else {})

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(KIND, self.rules, dataclasses.asdict(self.architecture), module_arrays(self.module))

    def state(self) -> State:
        return {
            "architecture": dataclasses.asdict(self.architecture),
            "module": self.module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "generator": self.generator.bit_generator.state,
            "turns": self.turns,
            "games": self.games,
            "layout": str(self.games.dtype),
            "generators": self.trails["generator"],
            "learners": self.trails["learner"],
        } | self.memory.state()

    def restore(self, state: State) -> None:
        self._set_network(validated(Architecture, state["architecture"], "bad architecture"), state["module"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            restore_optimizer(optimizer, saved)
        self.generator.bit_generator.state = state["generator"]
        self.turns = int(state["turns"])
        self.memory.restore(state)
        restore_array(self.trails["generator"], state["generators"])
        if state["layout"] != str(self.games.dtype):  # a release has changed the engine's records: start new matches
            td_games.begin_matches(self.games, self.trails, self.all_rules, self.settings.variants)
            return
        restore_array(self.games, state["games"])
        check_games(self.games, self.variants)
        restore_array(self.trails["learner"], state["learners"])
        check_indices(self.trails["learner"], NOBODY, NOBODY if self.opponent is None else self.rules.num_players - 1)


def _optimizers(module: ValueModule, name: str) -> list[torch.optim.Optimizer]:
    matrices = [parameter for parameter in module.parameters() if name == "soap" and parameter.ndim == 2]
    others = [parameter for parameter in module.parameters() if name != "soap" or parameter.ndim != 2]
    return [torch.optim.Adam(others, betas=(0.9, 0.99), fused=True), *([Soap(matrices)] if matrices else [])]
