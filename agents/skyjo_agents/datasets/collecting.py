"""`collect`: an agent's matches as each seat's own transitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from skyjo_agents.arena.scheduling import MAX_MATCHES, checked_workers, results
from skyjo_agents.entrants import enter
from skyjo_agents.loading import AgentLike
from skyjo_agents.matches.series import AGENT, Series, rotated
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import WIN
from skyjo_env import Rules, checks
from skyjo_env.engine.moves import FORFEIT
from skyjo_env.engine.observation import Observation, empty_observations, observe, write_mask
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.state import ACTIONS, Array, tables_at
from skyjo_env.envs.transitions import (
    Decisions,
    Transitions,
    complete_decision,
    complete_matches,
    empty_rows,
    no_decisions,
    open_decision,
)
from skyjo_env.jit import kernel
from skyjo_env.records.match_log import MatchLog
from skyjo_env.spaces import Reward, reward_kind

Columns: TypeAlias = dict[str, Array]
Layout = Literal["minari", "d3rlpy"]  # of a written episode
_MATCHES_AT_ONCE = 16


@dataclass(frozen=True)
class Collection:
    """Matches that are yet to be played."""

    series: Series
    matches: int
    reward: Reward
    observation: Observation
    workers: int

    @classmethod
    def of(
        cls,
        agent: AgentLike,
        against: AgentLike | None,
        matches: int,
        seed: int,
        reward: Reward,
        observation: Observation,
        workers: int | None,
        rules: Rules,
        concurrency: int = 1,
    ) -> "Collection":
        reward_kind(reward, rules), checks.observation(observation)
        entrants = enter([agent] if against is None else [agent, against], rules)
        seating = partial(_self_play if against is None else rotated, rules.num_players)
        # Never the deals that `evaluate` measures on.
        series = Series(entrants, rules, seed, seating, purpose="play", concurrency=concurrency)
        series.check_seats()
        matches = checks.integer("matches", matches, 1, MAX_MATCHES)
        return cls(series, matches, reward, observation, checked_workers(workers))

    def parts(self, progress: bool) -> Iterator[Columns]:
        """A few whole matches at a time, in order."""
        with results([self.series], self.matches, self.workers, "collecting" if progress else None) as chunks:
            for chunk in chunks:
                for start in range(0, len(chunk.log), _MATCHES_AT_ONCE):
                    yield self._columns(chunk.log[start : start + _MATCHES_AT_ONCE], chunk.first + start)

    def _columns(self, log: MatchLog, first: int) -> Columns:
        rules, agent, kind = self.series.rules, self.series.entrants[AGENT].agent, checks.observation(self.observation)
        finals, rounds, steps = log.replay(with_steps=True)
        rows, decisions = (
            empty_rows(len(steps), rules.num_players, kind),
            no_decisions(len(log), rules.num_players, kind),
        )
        seen, mask = empty_observations(rules.num_players, kind), np.empty(ACTIONS, np.int8)
        count = _list_transitions(steps, rounds, reward_kind(self.reward, rules), kind, decisions, rows, seen, mask)
        rows = complete_matches(decisions, finals, np.arange(len(log)), kind, rows, count)
        own = _by_episode(log, rows.game, rows.player)
        columns = {name: array[own] for name, array in rows._asdict().items()}
        forfeits = columns["action"] == FORFEIT  # as an illegal action, by which an environment is forfeited too
        columns["action"][forfeits] = columns["action_mask"][forfeits].argmin(axis=1)
        if isinstance(agent, ValueAgent) and agent.evaluator(rules).style.win_weight:
            tables = tables_at(steps, _by_episode(log, steps["match"], steps["table"]["to_move"]))
            columns["action_values"] = agent.values(rules, tables)[..., WIN].astype(np.float32)
        return columns | {"game": first + columns["game"]}


def collect(
    agent: AgentLike,
    matches: int = 100,
    *,
    against: AgentLike | None = None,
    seed: int = 0,
    reward: Reward = "margin",
    observation: Observation = "full",
    workers: int | None = None,
    concurrency: int = 1,
    progress: bool = True,
    rules: Rules | str | None = None,
    **rule_keywords: Any,
) -> Columns:
    """Every seat's moves in matches between copies of `agent`; with `against`, only those of the agent's one seat.

    The arrays are named as the fields of `Transitions`, and ordered by game, player and time. A value agent adds
    `action_values`. Game `g` is `Game(rules, seed=seed, match=g)`.
    """
    rules = rules_from(rules, rule_keywords, collect)
    collection = Collection.of(agent, against, matches, seed, reward, observation, workers, rules, concurrency)
    parts = list(collection.parts(progress))
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _self_play(players: int, indices: Array) -> tuple[Array, Array]:
    return indices, np.full((len(indices), players), AGENT)


def _by_episode(log: MatchLog, games: Array, players: Array) -> Array:
    """The indices of the agent's own rows, by game, player and time."""
    order = np.lexsort((players, games))
    own: Array = order[log.seats[games[order], players[order]] == AGENT]
    return own


@kernel
def _list_transitions(
    steps: Array,
    rounds: Array,
    reward: int,
    kind: int,
    decisions: Decisions,
    rows: Transitions,
    seen: Array,
    mask: Array,
) -> int:
    count = scored = 0
    for index in range(len(steps)):
        table, game = steps[index].table, steps[index].match
        observe(table, table.to_move, seen, kind)
        write_mask(table, table.to_move, mask)
        count = complete_decision(decisions, game, table.to_move, seen, mask, kind, rows, count)
        open_decision(decisions, game, table, steps[index].action, True)
        if scored < len(rounds) and rounds[scored].step == index:
            pay(rounds[scored].table, reward, decisions.rewards[game])
            scored += 1
    return count
