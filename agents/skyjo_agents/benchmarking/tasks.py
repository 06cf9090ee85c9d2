"""The tasks and budgets of version 1 of the benchmark.

Results are published under this version's name, so nothing that affects a result may change.
"""

import hashlib
from dataclasses import dataclass
from typing import Literal

from skyjo_env import Rules

VERSION = "skyjo-benchmark-v1"
Budget = Literal["small", "large", "full"]
TaskName = Literal["mini", "two", "four"]
# The learner's actions, for each task and seed.
BUDGETS: dict[Budget, int] = {"small": 300_000, "large": 1_500_000, "full": 10_000_000}
MOST_SPENT = 1.1  # a run may have spent this multiple of its budget when its last iteration ends
DEFAULT_SEEDS = 5
MOST_SEEDS = 30
CURVE_POINTS = 6


@dataclass(frozen=True)
class FixedOpponent:
    """One of a task's opponents, with the number of matches that are played against it."""

    name: str
    matches: int  # how many matches an agent plays, divided evenly among the seats
    judges_luck: bool = True  # whether results are luck-adjusted, with this opponent's values as the control variate

    @property
    def matches_per_seed(self) -> int:
        """How many matches each training seed's checkpoint plays against this opponent.

        It is a third of `matches`, the number that a fixed agent plays, however many seeds are trained.
        """
        return self.matches // 3


@dataclass(frozen=True)
class Task:
    """One task of the benchmark: its rules and its opponents."""

    name: TaskName
    rules: Rules
    opponents: tuple[FixedOpponent, ...]
    """The opponents, in the order in which their results are stored. The last one is the task's main opponent."""
    curve_matches: int
    """How many matches each point of a learning curve is measured on."""

    @property
    def headline_opponent(self) -> str:
        """The task's main opponent, against which results are shown first, compared, and drawn as learning curves."""
        return self.opponents[-1].name

    @property
    def further_opponents(self) -> list[str]:
        """The task's opponents other than the main one. The win rates against them are shown in further columns."""
        return [each.name for each in self.opponents[:-1]]

    @property
    def even_share(self) -> float:
        """The share of matches that an agent wins if it is as strong as its opponents."""
        return 1 / self.rules.num_players

    def deals(self, opponent: FixedOpponent, training_seed: int = 0) -> int:
        """Return the seed that `evaluate` gets for the matches against this opponent.

        It is a 128-bit hash, so no user picks it by chance. Training never deals these matches, whatever its seed.
        """
        digest = hashlib.sha256(f"{VERSION} {self.name} {opponent.name} {training_seed}".encode()).digest()
        return int.from_bytes(digest[:16])


# Expert plays so fast that more matches cost less than adjusting for luck.
_EXPERT = FixedOpponent("expert", 2400, judges_luck=False)
TASKS = {
    "mini": Task("mini", Rules.mini(), (FixedOpponent("perfect", 12_000),), 1000),
    "two": Task("two", Rules(num_players=2), (FixedOpponent("champion-v2", 600), _EXPERT), 200),
    "four": Task("four", Rules(num_players=4), (FixedOpponent("champion-v2", 300), _EXPERT), 200),
}
