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
    """Played matches, with their outcomes counted and their luck and errors measured."""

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
        """Add the events and the calls of a batch of finished matches to the sums."""
        self.counts += scored.tally.counts
        if scored.calls is not None:
            np.add.at(self._calls, scored.log.seats, scored.calls)

    def replies(self, series: Series) -> tuple[Replies, ...]:
        """Return, for each text agent in these matches, how often it called its model and how many replies were bad."""
        return replies_from((each.name for each in series.entrants), self._calls, self.counts[:, FORFEITS])


def score(series: Series, played: Played, counted: Tally | None = None) -> Scored:
    """Count the outcomes of played matches, and measure their luck and errors. Pass `counted` to skip the counting."""
    log = played.log
    judge = series.luck_judge
    nothing = np.zeros(played.log.seats.shape)
    luck = match_luck(judge.agent.evaluator(series.rules), log) if judge and len(log) else Luck(nothing, nothing)
    lost = losses(series.error_judge.agent, log, series.rules, AGENT) if series.error_judge else None
    counted = counted or tally(log, len(series.entrants))
    return Scored(played.first, log, played.failure, counted, luck, lost, calls=played.calls)
