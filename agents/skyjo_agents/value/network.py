"""A trained value function: an evaluator for each table size."""

import hashlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.support.files import Arrays
from skyjo_agents.support.imports import import_object
from skyjo_agents.value.architecture import KIND, ValueArchitecture
from skyjo_agents.value.evaluators.queue import Evaluator
from skyjo_agents.value.evaluators.simd import SimdEvaluator
from skyjo_env import Rules
from skyjo_env.engine.state import MAX_PLAYERS, MIN_PLAYERS


class Network:
    """From one or more checkpoints. Each table size uses the first that was trained for it."""

    def __init__(self, checkpoints: Sequence[Checkpoint]) -> None:
        self._by_size: dict[int, Evaluator] = {}
        digest = hashlib.sha256()
        for checkpoint in checkpoints:
            if checkpoint.model is None:
                architecture, tensors = read_network(checkpoint)
                sizes, evaluator = architecture.table_sizes, SimdEvaluator(architecture, tensors)
            else:
                tensors = dict(sorted(checkpoint.tensors.items()))
                sizes, evaluator = import_object("skyjo_agents.value.evaluators.module:from_checkpoint")(checkpoint)
            self._by_size = dict.fromkeys(sizes, evaluator) | self._by_size
            for tensor in tensors.values():
                digest.update(tensor.tobytes())
        self.digest = digest.hexdigest()[:12]

    @classmethod
    def untrained(cls, seed: int) -> Self:
        architecture = ValueArchitecture(tuple(range(MIN_PLAYERS, MAX_PLAYERS + 1)), "match", "win", 16, 64, (16,))
        generator = np.random.default_rng(seed)
        tensors = {name: generator.normal(0, 0.15, shape) for name, shape in architecture.shapes().items()}
        return cls([Checkpoint(KIND, Rules(), vars(architecture), tensors)])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It never changes, so the copies of an agent that holds one can share it."""
        return self

    def evaluator(self, rules: Rules) -> Evaluator:
        if rules.num_players not in self._by_size:
            sizes = ", ".join(map(str, sorted(self._by_size)))
            raise ValueError(f"it was trained for tables of {sizes} players, not {rules.num_players}")
        return self._by_size[rules.num_players]


def read_network(checkpoint: Checkpoint) -> tuple[ValueArchitecture, Arrays]:
    if checkpoint.kind != KIND:
        raise ValueError(f"{checkpoint.name} is not the built-in value network, but of kind {checkpoint.kind[:40]!r}")
    architecture = checkpoint.read_architecture(ValueArchitecture)
    return architecture, checkpoint.checked_tensors(architecture.shapes())
