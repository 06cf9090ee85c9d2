"""The error rate: what an agent's moves throw away by a value agent's figures, as backgammon's programs measure it."""

from dataclasses import dataclass

import numpy as np

from skyjo_agents.arena.statistics import SHARES, Interval, Ratio
from skyjo_agents.value.agent import ValueAgent
from skyjo_env import Rules
from skyjo_env.engine.moves import FORFEIT
from skyjo_env.engine.state import WORST_SCORE, Array, tables_at
from skyjo_env.records.match_log import MatchLog

KINDS = "opening", "pile", "drawn card", "taken card"  # of decision, in the order of the phases
DECISIONS, CHANCE, POINTS = range(3)
_MATCHES_AT_ONCE = 16
_ANY = Interval(0.0, float(WORST_SCORE))


@dataclass(frozen=True)
class Loss:
    """Chances are of winning the match, from 0 to 1."""

    decisions: int
    per_move: float
    per_move_ci: Interval
    per_match: float
    per_match_ci: Interval


@dataclass(frozen=True)
class Errors(Loss):
    points_per_move: float
    """The same by the round's margin, which still counts once a match is all but decided."""
    points_per_move_ci: Interval
    by_kind: dict[str, Loss]
    judge: str


def losses(judge: ValueAgent, log: MatchLog, rules: Rules, agent: int) -> Array:
    """`[matches, kinds, 3]`: that agent's DECISIONS, and the CHANCE and the POINTS that they gave up."""
    found = np.zeros((len(log), len(KINDS), 3))
    for first in range(0, len(log), _MATCHES_AT_ONCE):
        steps = log[first : first + _MATCHES_AT_ONCE].replay(with_steps=True).steps
        matches = first + steps["match"]
        rows = np.flatnonzero((log.seats[matches, steps["table"]["to_move"]] == agent) & (steps["action"] != FORFEIT))
        if len(rows):
            tables = tables_at(steps, rows)
            values = judge.values(rules, tables)
            lost = np.nanmax(values, axis=1) - values[np.arange(len(rows)), steps["action"][rows]]
            np.add.at(found, (matches[rows], tables["phase"]), np.insert(lost, DECISIONS, 1, axis=1))
    return found


class ErrorBook:
    """The running sums. Matches are independent, and their decisions are not."""

    def __init__(self) -> None:
        self._decisions = np.zeros(len(KINDS) + 1, int)  # the last is for all kinds together
        self._per_move, self._per_match = ([Ratio() for _ in self._decisions] for _ in range(2))
        self._points = Ratio()

    def add(self, by_kind: Array) -> None:
        found = np.concatenate([by_kind, by_kind.sum(axis=1, keepdims=True)], axis=1)
        self._decisions += found[..., DECISIONS].sum(axis=0).astype(int)
        self._points.add(found[:, -1, POINTS], found[:, -1, DECISIONS])
        for kind, (per_move, per_match) in enumerate(zip(self._per_move, self._per_match, strict=True)):
            per_move.add(found[:, kind, CHANCE], found[:, kind, DECISIONS])
            per_match.add(found[:, kind, CHANCE])

    def result(self, judge: str) -> Errors | None:
        if not self._decisions[-1]:
            return None
        return Errors(
            **vars(self._loss(-1)),
            points_per_move=self._points.estimate,
            points_per_move_ci=self._points.interval(_ANY),
            by_kind={name: self._loss(kind) for kind, name in enumerate(KINDS) if self._decisions[kind]},
            judge=judge,
        )

    def _loss(self, kind: int) -> Loss:
        move, match = self._per_move[kind], self._per_match[kind]
        return Loss(
            int(self._decisions[kind]),
            move.estimate,
            move.interval(SHARES),
            match.estimate,
            match.interval(Interval(0.0, self._decisions[kind] / match.count)),
        )
