"""Any agent's mean loss on a fixed set of decisions: the chance of winning that it gives up, in points a match.

    python benchmarks/yardstick.py champion champion-search my_module:my_agent
    python benchmarks/yardstick.py runs/a runs/b --half tune --players 2

Choose among designs on the `tune` half, and report the `test` half. Later agents are also compared with the first,
decision by decision, which is far more exact than their own intervals. `yardstick_labels.py` makes the set.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import cyclopts
import numpy as np
from scipy import stats

import skyjo_agents
from skyjo_agents.arena.errors import KINDS
from skyjo_agents.support.files import Format
from skyjo_env import Rules, Views, checks
from skyjo_env.agent import is_batched, is_thread_safe, reset_agent
from skyjo_env.engine.state import tables_at
from skyjo_env.records.match_log import MatchLog
from skyjo_env.views import Histories

FORMAT = Format("Skyjo yardstick", version=1, max_bytes=2**24)
FOLDER = Path(__file__).parent / "decisions"
SIZES, HALVES = (2, 4, 8), ("tune", "test")
STREAM = checks.stream(0, "yardstick")
app = cyclopts.App(help=__doc__)


@dataclass
class Matches:
    """Match i is deal i of the stream. The seat that is judged is `i % players`, and the half is `i // players % 2`."""

    rules: Rules
    actions: np.ndarray
    lengths: np.ndarray

    @cached_property
    def log(self):
        seats = np.zeros((len(self.lengths), self.rules.num_players), np.int64)
        actions = np.split(self.actions, np.cumsum(self.lengths)[:-1])
        return MatchLog.dealt(self.rules, STREAM, np.arange(len(self.lengths)), seats, actions)

    @cached_property
    def steps(self):
        return self.log.replay(with_steps=True).steps

    @cached_property
    def judged(self):
        return np.flatnonzero(self.steps["table"]["to_move"] == self.steps["match"] % self.rules.num_players)

    def views(self, rows):
        matches = self.steps["match"][rows].astype(np.int64)
        before = rows - (np.cumsum(self.lengths) - self.lengths)[matches]
        histories = Histories(self.log.moves.ravel(), matches * self.log.moves.shape[1], before, matches)
        return Views.from_engine(self.rules, tables_at(self.steps, rows), histories)


def answers(agent, matches, rows):
    """An agent that may remember things is asked about all of its seat's earlier decisions too, in order."""
    if is_thread_safe(agent):
        views = matches.views(rows)
        return np.array(agent.act_batch(views) if is_batched(agent) else [agent.act(view) for view in views])
    found, of_match = {}, matches.steps["match"]
    for match in np.unique(of_match[rows]).tolist():
        reset_agent(agent, match)
        own = matches.judged[
            (of_match[matches.judged] == match) & (matches.judged <= rows[of_match[rows] == match][-1])
        ]
        found |= {row: agent.act(view) for row, view in zip(own.tolist(), matches.views(own), strict=True)}
    return np.array([found[row] for row in rows.tolist()])


def losses(agent, players, half):
    """By column, each match's estimated loss. An illegal answer counts as the worst move."""
    arrays, _ = FORMAT.read_arrays(FOLDER / f"{players}-players.safetensors")
    matches = Matches(Rules(num_players=players), arrays["actions"], arrays["lengths"])
    in_half = np.arange(len(matches.lengths)) // players % 2 == HALVES.index(half)
    kept = in_half[matches.steps["match"][arrays["steps"]]]
    rows, values = arrays["steps"][kept], arrays["values"][kept]
    chosen = values[np.arange(len(rows)), answers(agent, matches, rows)]
    lost = 100 * arrays["weights"][kept] * (np.nanmax(values, axis=1) - np.fmax(chosen, np.nanmin(values, axis=1)))
    steps = matches.steps[rows]
    columns = {kind: steps["table"]["phase"] == phase for phase, kind in enumerate(KINDS)}
    columns |= {"late": arrays["late"][kept], "all": True}
    return {name: np.bincount(steps["match"], lost * own, len(in_half))[in_half] for name, own in columns.items()}


def cell(by_match, sign=""):
    return f"{by_match.mean():{sign}.2f} ± {stats.t.ppf(0.975, len(by_match) - 1) * stats.sem(by_match):.2f}"


@app.default
def main(
    *agents: str,
    players: Annotated[tuple[Literal[2, 4, 8], ...], cyclopts.Parameter(consume_multiple=True)] = SIZES,
    half: Literal["tune", "test"] = "test",
):
    print(f"| agent | players | {' | '.join(KINDS)} | late | all (95%) | less the first's |\n" + "|---" * 9 + "|")
    for size in players:
        first = None
        for name in agents:
            lost = losses(skyjo_agents.load(name), size, half)
            *parts, whole = lost.values()
            means = " | ".join(f"{part.mean():.2f}" for part in parts)
            gap = "" if first is None else cell(whole - first, "+")
            print(f"| `{name}` | {size} | {means} | {cell(whole)} | {gap} |", flush=True)
            first = whole if first is None else first


if __name__ == "__main__":
    app()
