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
    tally: Tally
    luck: Luck  # all zero without its judge
    losses: Array | None  # with a judge of errors
    series: int = 0  # its index, where several are played in turn


class AgentSums:
    """The running sums of what each agent of a series did."""

    def __init__(self, agents: int) -> None:
        self.counts, self._calls = np.zeros((agents, COUNTS), np.int64), np.zeros((agents, len(OUTCOMES)), np.int64)

    def add(self, scored: Scored) -> None:
        self.counts += scored.tally.counts
        if scored.calls is not None:
            np.add.at(self._calls, scored.log.seats, scored.calls)

    def replies(self, series: Series) -> tuple[Replies, ...]:
        return replies_from((each.name for each in series.entrants), self._calls, self.counts[:, FORFEITS])


def score(series: Series, played: Played, counted: Tally | None = None) -> Scored:
    """Count what happened in these matches, unless that is `counted`, and measure their luck and errors."""
    log, judge, nothing = played.log, series.luck_judge, np.zeros(played.log.seats.shape)
    luck = match_luck(judge.agent.evaluator(series.rules), log) if judge and len(log) else Luck(nothing, nothing)
    lost = losses(series.error_judge.agent, log, series.rules, AGENT) if series.error_judge else None
    counted = counted or tally(log, len(series.entrants))
    return Scored(played.first, log, played.failure, counted, luck, lost, calls=played.calls)
