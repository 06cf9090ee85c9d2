"""Measuring played matches: what each agent did, its luck and its errors."""

from dataclasses import dataclass

import numpy as np

from skyjo_agents.arena.errors import losses
from skyjo_agents.arena.habits import COUNTS, FORFEITS, Tally, tally
from skyjo_agents.matches.series import AGENT, Played, Series
from skyjo_agents.matches.transcripts import OUTCOMES, Replies, replies_from
from skyjo_agents.value.search.control_variates import Luck, match_luck
from skyjo_env.engine.state import Array


@dataclass(frozen=True)
class Scored(Played):
    """A batch of played matches, with their outcomes and, if measured, their luck and the cost of bad moves.

    Luck is how much the random cards helped each seat. A move's cost is what it lost against a value agent's best move.
    """

    tally: Tally
    """The outcomes, and each agent's counts."""
    luck: Luck
    """Each seat's luck, which is the control variate for its result. It is all zero if luck is not measured."""
    losses: Array | None
    """What the evaluated agent's moves lost against the best moves, from `errors.losses`. None if not measured."""
    series: int = 0
    """The index of the `Series` that these matches belong to, when several are played in turn."""


class AgentSums:
    """Running sums of each agent's events, such as turns and finishes, and of a text agent's calls to its model."""

    def __init__(self, agents: int) -> None:
        self.counts = np.zeros((agents, COUNTS), np.int64)
        self._calls = np.zeros((agents, len(OUTCOMES)), np.int64)

    def add(self, scored: Scored) -> None:
        """Add a batch of finished matches to each agent's counts of turns, scores and calls to a language model."""
        self.counts += scored.tally.counts
        if scored.calls is not None:
            np.add.at(self._calls, scored.log.seats, scored.calls)

    def replies(self, series: Series) -> tuple[Replies, ...]:
        """Return each language-model agent's counts of calls, unreadable replies, illegal replies and forfeits."""
        return replies_from((each.name for each in series.entrants), self._calls, self.counts[:, FORFEITS])


def score(series: Series, played: Played, counted: Tally | None = None) -> Scored:
    """Count the outcomes of played matches, and take the further measurements that `series` asks for.

    These are each seat's luck with the cards, and what the evaluated agent's moves lost against a value agent's best
    moves. If the outcomes have already been counted, pass them as `counted`.
    """
    log = played.log
    judge = series.luck_judge
    nothing = np.zeros(played.log.seats.shape)
    luck = match_luck(judge.agent.evaluator(series.rules), log) if judge and len(log) else Luck(nothing, nothing)
    lost = losses(series.error_judge.agent, log, series.rules, AGENT) if series.error_judge else None
    counted = counted or tally(log, len(series.entrants))
    return Scored(played.first, log, played.failure, counted, luck, lost, calls=played.calls)
