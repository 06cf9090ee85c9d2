"""The error rate: the chance of winning that an agent's moves lose, as judged by a value agent.

Backgammon programs rate their players in the same way.
"""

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

KINDS = "opening", "pile", "drawn card", "taken card"  # the kinds of decision, in the order of `Phase`
DECISIONS, CHANCE, POINTS, FORFEITED = range(4)
# A forfeit counts as losing the whole match, which is more than any legal move loses.
_FORFEIT_CHANCE = 1.0
_FORFEIT_POINTS = WORST_SCORE
_MATCHES_AT_ONCE = 16


@dataclass(frozen=True)
class Loss:
    """The chance of winning that an agent lost in one kind of decision, from 0 to 1.

    A move's loss is the judge's chance of winning the match after the best move, minus that after the move played.
    """

    decisions: int
    """How many such decisions the agent made."""
    per_move: float
    """The mean loss per decision."""
    per_move_ci: Interval
    """The 95% confidence interval of `per_move`."""
    per_match: float
    """The mean sum of the losses in a match.

    Matches that an opponent forfeited are left out. It is NaN if no match remains.
    """
    per_match_ci: Interval
    """The 95% confidence interval of `per_match`."""


@dataclass(frozen=True)
class Errors(Loss):
    """How much win probability and how many points an agent's moves lose against a value agent's best moves.

    The fields inherited from `Loss` cover all decisions together, and `by_kind` splits them by the phase of the turn.
    """

    points_per_move: float
    """The mean loss per decision in points of the round's expected margin.

    Unlike the chance of winning, this still measures errors in a match that is nearly decided.
    """
    points_per_move_ci: Interval
    """The 95% confidence interval of `points_per_move`."""
    by_kind: dict[str, Loss]
    """The `Loss` for each kind of decision that occurred.

    The keys are "opening" (the first flips), "pile" (to draw or to take the discard), "drawn card" (what to do with a
    drawn card) and "taken card" (where to put a taken discard).
    """
    judge: str
    """The value agent that judged the moves, as its name and a hash of its weights."""

    def parts(self, opponent: str) -> Iterator[str | TextTable]:
        """Yield the table and lines of text that `print` shows for the matches against this opponent.

        :meta private:
        """
        rows = [
            [
                kind,
                f"{loss.decisions:,}",
                percent_range(loss.per_move, loss.per_move_ci, digits=3),
                percent_range(loss.per_match, loss.per_match_ci),
            ]
            for kind, loss in {**self.by_kind, "all": self}.items()
        ]
        yield f"Chance of winning lost against {opponent}, judged by {self.judge}:"
        yield TextTable(["decision", "moves", "per move", "per match"], rows)
        low, high = self.points_per_move_ci
        yield f"Points lost per move: {self.points_per_move:.3f} ({low:.3f} to {high:.3f})."


def losses(judge: ValueAgent, log: MatchLog, rules: Rules, agent: int) -> Array:
    """Return how much one agent's moves lost against the best moves of the value agent `judge`.

    `agent` is the agent's index in `log.seats`. The result is `[matches, 4, 4]`. The second axis is the kind of
    decision, as in `KINDS`: an opening flip, the choice of pile, or what to do with a drawn or a taken card. The last
    axis holds four sums: the number of decisions, the win probability lost, the points lost, and the number of
    forfeits.
    """
    found = np.zeros((len(log), len(KINDS), 4))
    for first in range(0, len(log), _MATCHES_AT_ONCE):
        steps = log[first : first + _MATCHES_AT_ONCE].replay(with_steps=True).steps
        matches = first + steps["match"]
        rows = np.flatnonzero(log.seats[matches, steps["table"]["to_move"]] == agent)
        if len(rows):
            tables = tables_at(steps, rows)
            forfeited = steps["action"][rows] == FORFEIT
            values = judge.values(rules, tables)
            lost = np.nanmax(values, axis=1) - values[np.arange(len(rows)), steps["action"][rows] * ~forfeited]
            lost[forfeited] = _FORFEIT_CHANCE, _FORFEIT_POINTS
            np.add.at(found, (matches[rows], tables["phase"]), np.column_stack([np.ones(len(rows)), lost, forfeited]))
    return found


class ErrorSums:
    """Running sums of the chance of winning and the points that an agent's moves lose against a judge's best moves.

    The intervals treat matches as independent, but not the decisions within a match.
    """

    def __init__(self, may_forfeit: bool) -> None:
        self._decisions = np.zeros(len(KINDS) + 1, int)  # the last is for all kinds together
        self._per_move, self._per_match = ([Ratio() for _ in self._decisions] for _ in range(2))
        self._points = Ratio()
        self._rare_chance = _FORFEIT_CHANCE if may_forfeit else None
        self._rare_points = _FORFEIT_POINTS if may_forfeit else None

    def add(self, by_kind: Array, opponent_forfeited: Array) -> None:
        """Add what the agent's moves lost against the best moves in a batch of matches.

        `by_kind` is `[matches, kinds of decision, 4]`, from `losses`. Its last axis holds the number of decisions, the
        win probability lost, the points lost and the number of forfeits. `opponent_forfeited` is a mask, `[matches]`.
        The matches that an opponent forfeited count in the loss per move, but not in the loss per match.
        """
        found = np.concatenate([by_kind, by_kind.sum(axis=1, keepdims=True)], axis=1)
        self._decisions += found[..., DECISIONS].sum(axis=0).astype(int)
        self._points.add(found[:, -1, POINTS], found[:, -1, DECISIONS])
        # A forfeit ends all kinds of decision early, so it is added to every kind's sum for that match.
        sums = found[..., CHANCE] + found[:, -1:, FORFEITED] - found[..., FORFEITED]
        for kind, (per_move, per_match) in enumerate(zip(self._per_move, self._per_match, strict=True)):
            per_move.add(found[:, kind, CHANCE], found[:, kind, DECISIONS])
            per_match.add(sums[~opponent_forfeited, kind])

    def result(self, judge: str) -> Errors | None:
        """Return the chance of winning that the agent's moves have lost so far, or None if it has made no decision."""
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
        move = self._per_move[kind]
        match = self._per_match[kind]
        decisions = int(self._decisions[kind])
        return Loss(
            decisions,
            move.estimate,
            move.interval(SHARES, rare_high=self._rare_chance),
            match.estimate if match.count else math.nan,
            match.interval(Interval(0.0, decisions / move.count + 1), rare_high=self._rare_chance),
        )
