"""Elo-scaled ratings and the cross table, from who won at which table. docs/statistics.md gives the method."""

import math

import choix
import numpy as np
from scipy import special

from skyjo_agents.arena.statistics import student
from skyjo_env.engine.state import Array

ELO = 400 / math.log(10)
# Matches are added up in groups by their index, whose scatter gives the intervals. A prime above any number of
# agents, so that every group gets every pairing.
GROUPS = 127
PRIOR_WINS = 0.5  # and as many losses, for each agent: one that never wins or never loses keeps a finite rating


class Wins:
    """Who beat whom, in constant memory. A table's winner beats each of its other seats."""

    def __init__(self, agents: int) -> None:
        self._by_group = np.zeros((GROUPS, agents, agents))
        self._met = np.zeros((agents, agents))  # as in their sum, but once a match, however many seats the loser had

    def add(self, first: int, seats: Array, shares: Array) -> None:
        rows, winning_seats = np.nonzero(shares)
        tables, winners, share = seats[rows], seats[rows, winning_seats][:, None], shares[rows, winning_seats][:, None]
        beaten = share * (tables != winners)
        copies = (tables[:, :, None] == tables[:, None, :]).sum(axis=2)
        np.add.at(self._by_group, (((first + rows) % GROUPS)[:, None], winners, tables), beaten)
        np.add.at(self._met, (winners, tables), beaten / copies)

    def head_to_head(self, row: int, column: int) -> tuple[float, float]:
        """Of the matches that one of these two won with the other at the table: the first one's share, and how many."""
        won, lost = self._by_group[:, row, column].sum(), self._by_group[:, column, row].sum()
        return float(won / (won + lost)) if won else 0.0, float(self._met[row, column] + self._met[column, row])

    def ratings(self, anchor: int) -> tuple[Array, Array]:
        """Each agent's Elo points above the anchor, and half its 95% interval."""
        agents = len(self._met)
        prior = PRIOR_WINS / (agents - 1) * (1 - np.eye(agents))
        wins = self._by_group.sum(axis=0) + prior
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000, tol=1e-6)
        expected = special.expit(strengths[:, None] - strengths)
        # The sandwich estimator: one match gives several comparisons, which the likelihood takes for independent.
        surprises = self._by_group * expected.T
        scores = surprises.sum(axis=2) - surprises.sum(axis=1)
        scatter = scores.T @ scores + _laplacian(prior * expected.T**2)
        free = np.ix_(*2 * [np.arange(agents) != anchor])
        inverse = np.linalg.inv(_laplacian(wins * expected * expected.T)[free])
        errors = np.insert(np.sqrt(np.diag(inverse @ scatter[free] @ inverse)), anchor, 0)
        return ELO * (strengths - strengths[anchor]), ELO * student(GROUPS - 1) * errors


def _laplacian(weights: Array) -> Array:
    both = weights + weights.T
    return np.asarray(np.diag(both.sum(axis=1)) - both)
