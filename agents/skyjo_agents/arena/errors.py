"""The error rate: what an agent's moves throw away by a value agent's figures, as backgammon's programs measure it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skyjo_agents.arena.statistics import SHARES, Interval, Ratio
from skyjo_agents.arena.wording import percent_range
from skyjo_agents.support.tables import TextTable
from skyjo_agents.value.agent import ValueAgent
from skyjo_env import Rules
from skyjo_env.engine.moves import FORFEIT
from skyjo_env.engine.state import WORST_SCORE, Array, tables_at
from skyjo_env.records.match_log import MatchLog

KINDS = "opening", "pile", "drawn card", "taken card"  # of decision, in the order of the phases
DECISIONS, CHANCE, POINTS, FORFEITED = range(4)
_FORFEIT_CHANCE, _FORFEIT_POINTS = 1.0, WORST_SCORE  # it throws away the whole match: more than any legal move
_MATCHES_AT_ONCE = 16


@dataclass(frozen=True)
class Loss:
    """Chances are of winning the match, from 0 to 1."""

    decisions: int
    per_move: float
    per_move_ci: Interval
    per_match: float
    """Leaves out the matches that an opponent forfeited, and is NaN if that leaves none."""
    per_match_ci: Interval


@dataclass(frozen=True)
class Errors(Loss):
    points_per_move: float
    """The same by the round's margin, which still counts once a match is all but decided."""
    points_per_move_ci: Interval
    by_kind: dict[str, Loss]
    judge: str

    def parts(self, opponent: str) -> Iterator[str | TextTable]:
        rows = [
            [
                kind,
                f"{loss.decisions:,}",
                percent_range(loss.per_move, loss.per_move_ci, digits=3),
                percent_range(loss.per_match, loss.per_match_ci),
            ]
            for kind, loss in {**self.by_kind, "all": self}.items()
        ]
        yield f"The chance of winning thrown away against {opponent}, by {self.judge}:"
        yield TextTable(["decision", "moves", "a move", "a match"], rows)
        low, high = self.points_per_move_ci
        yield f"In points: {self.points_per_move:.3f} ({low:.3f} to {high:.3f}) a move."


def losses(judge: ValueAgent, log: MatchLog, rules: Rules, agent: int) -> Array:
    """`[matches, kinds, 4]`: that agent's DECISIONS, the CHANCE and POINTS that they gave up, and if it FORFEITED."""
    found = np.zeros((len(log), len(KINDS), 4))
    for first in range(0, len(log), _MATCHES_AT_ONCE):
        steps = log[first : first + _MATCHES_AT_ONCE].replay(with_steps=True).steps
        matches = first + steps["match"]
        rows = np.flatnonzero(log.seats[matches, steps["table"]["to_move"]] == agent)
        if len(rows):
            tables, forfeited = tables_at(steps, rows), steps["action"][rows] == FORFEIT
            values = judge.values(rules, tables)
            lost = np.nanmax(values, axis=1) - values[np.arange(len(rows)), steps["action"][rows] * ~forfeited]
            lost[forfeited] = _FORFEIT_CHANCE, _FORFEIT_POINTS
            np.add.at(found, (matches[rows], tables["phase"]), np.column_stack([np.ones(len(rows)), lost, forfeited]))
    return found


class ErrorSums:
    """The running sums of `losses`. Matches are independent, and their decisions are not."""

    def __init__(self, may_forfeit: bool) -> None:
        self._decisions = np.zeros(len(KINDS) + 1, int)  # the last is for all kinds together
        self._per_move, self._per_match = ([Ratio() for _ in self._decisions] for _ in range(2))
        self._points = Ratio()
        self._rare_chance = _FORFEIT_CHANCE if may_forfeit else None
        self._rare_points = _FORFEIT_POINTS if may_forfeit else None

    def add(self, by_kind: Array, opponent_forfeited: Array) -> None:
        found = np.concatenate([by_kind, by_kind.sum(axis=1, keepdims=True)], axis=1)
        self._decisions += found[..., DECISIONS].sum(axis=0).astype(int)
        self._points.add(found[:, -1, POINTS], found[:, -1, DECISIONS])
        # A forfeit spares the agent the rest of its decisions, so it weighs on every kind's sum for that match.
        sums = found[..., CHANCE] + found[:, -1:, FORFEITED] - found[..., FORFEITED]
        for kind, (per_move, per_match) in enumerate(zip(self._per_move, self._per_match, strict=True)):
            per_move.add(found[:, kind, CHANCE], found[:, kind, DECISIONS])
            per_match.add(sums[~opponent_forfeited, kind])

    def result(self, judge: str) -> Errors | None:
        if not self._decisions[-1]:
            return None
        return Errors(
            **vars(self._loss(-1)),
            points_per_move=self._points.estimate,
            points_per_move_ci=self._points.interval(Interval(0.0, WORST_SCORE), rare_high=self._rare_points),
            by_kind={name: self._loss(kind) for kind, name in enumerate(KINDS) if self._decisions[kind]},
            judge=judge,
        )

    def _loss(self, kind: int) -> Loss:
        move, match, decisions = self._per_move[kind], self._per_match[kind], int(self._decisions[kind])
        return Loss(
            decisions,
            move.estimate,
            move.interval(SHARES, rare_high=self._rare_chance),
            match.estimate if match.count else math.nan,
            match.interval(Interval(0.0, decisions / move.count + 1), rare_high=self._rare_chance),
        )
