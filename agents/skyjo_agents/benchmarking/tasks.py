"""Version 1 of the benchmark. Results are published under its name, so nothing here may change."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from skyjo_env import Rules

VERSION = "skyjo-benchmark-v1"
Budget = Literal["small", "large"]
TaskName = Literal["mini", "two", "four"]
BUDGETS: dict[Budget, int] = {"small": 300_000, "large": 1_500_000}  # the learner's actions, for each task and seed
MOST_SPENT = 1.1  # of a budget, by the end of the last iteration
SEEDS = 1, 2, 3
CURVE_POINTS = 6


@dataclass(frozen=True)
class FixedOpponent:
    name: str
    matches: int  # a trainer's seeds share them, and so do the seats
    judges_luck: bool = True


@dataclass(frozen=True)
class Task:
    name: TaskName
    rules: Rules
    opponents: tuple[FixedOpponent, ...]
    """The first gives the headline, and the last the learning curves."""
    curve_matches: int

    def deals(self, opponent: FixedOpponent, training_seed: int = 0) -> int:
        """The seed for `evaluate`: 128 bits, which nobody types. Training deals for other purposes, from any seed."""
        digest = hashlib.sha256(f"{VERSION} {self.name} {opponent.name} {training_seed}".encode()).digest()
        return int.from_bytes(digest[:16])


_EXPERT = FixedOpponent("expert", 2400, judges_luck=False)  # it is so quick that more matches are cheaper
TASKS = {
    "mini": Task("mini", Rules.mini(), (FixedOpponent("perfect", 12_000),), 1000),
    "two": Task("two", Rules(num_players=2), (FixedOpponent("champion-v2", 600), _EXPERT), 200),
    "four": Task("four", Rules(num_players=4), (FixedOpponent("champion-v2", 300), _EXPERT), 200),
}
