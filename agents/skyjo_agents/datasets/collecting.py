"""`collect`, which records an agent's matches as transitions for offline learning."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, Unpack

import numpy as np

from skyjo_agents.arena.scheduling import MAX_MATCHES, checked_workers, results
from skyjo_agents.entrants import enter
from skyjo_agents.loading import AgentLike
from skyjo_agents.matches.series import AGENT, Series, rotated
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.evaluators.queue import WIN
from skyjo_env import RuleKeywords, Rules, checks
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
Layout = Literal["minari", "d3rlpy"]  # the form in which `skyjo collect` writes an episode
_MATCHES_AT_ONCE = 16


@dataclass(frozen=True)
class Collection:
    """Matches to record, for a data set that is too large to hold in memory at once.

    Make one with `Collection.of`, and iterate over its `parts`. `collect` does that, and concatenates the parts.
    """

    series: Series
    """The agents, rules, deals and seats of the matches."""
    matches: int
    """The number of matches."""
    reward: Reward
    """The kind of reward."""
    observation: Observation
    """The kind of observation."""
    workers: int
    """The number of cores to use."""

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
        """Check the arguments and load the agents, without playing yet.

        Args:
            agent: The agent whose moves are recorded: anything that `load` takes.
            against: An agent for all seats but one, or None to give `agent` every seat.
            matches: The number of matches.
            seed: The seed of the deals.
            reward: The kind of reward, as in the environments.
            observation: The kind of observation, as in the environments.
            workers: How many cores to use, or None for all of them.
            rules: The rules of the matches.
            concurrency: How many calls of a slow agent run at once, as for `evaluate`.

        Returns:
            The collection, whose `parts` plays the matches.

        Raises:
            ValueError: If an argument is wrong, or an agent cannot be loaded or cannot play the rules.
        """
        reward_kind(reward, rules), checks.observation(observation)
        entrants = enter([agent] if against is None else [agent, against], rules)
        seating = partial(_self_play if against is None else rotated, rules.num_players)
        # The purpose "play" keeps these deals apart from those that `evaluate` measures on.
        series = Series(entrants, rules, seed, seating, purpose="play", concurrency=concurrency)
        series.check_seats()
        matches = checks.integer("matches", matches, 1, MAX_MATCHES)
        return cls(series, matches, reward, observation, checked_workers(workers))

    def parts(self, progress: bool) -> Iterator[Columns]:
        """Play the matches, and yield their transitions in order, a few whole matches at a time.

        Args:
            progress: Whether to show progress on standard error.

        Yields:
            Dicts of arrays, in the form that `collect` returns.
        """
        with results([self.series], self.matches, self.workers, "collecting" if progress else None) as chunks:
            for chunk in chunks:
                for start in range(0, len(chunk.log), _MATCHES_AT_ONCE):
                    yield self._columns(chunk.log[start : start + _MATCHES_AT_ONCE], chunk.first + start)

    def _columns(self, log: MatchLog, first: int) -> Columns:
        """Replay the log's matches, the first of which has the number `first`, and return the agent's transitions."""
        rules = self.series.rules
        agent = self.series.entrants[AGENT].agent
        kind = checks.observation(self.observation)
        finals, rounds, steps = log.replay(with_steps=True)
        rows = empty_rows(len(steps), rules.num_players, kind)
        decisions = no_decisions(len(log), rules.num_players, kind)
        seen = empty_observations(rules.num_players, kind)
        mask = np.empty(ACTIONS, np.int8)
        count = _list_transitions(steps, rounds, reward_kind(self.reward, rules), kind, decisions, rows, seen, mask)
        rows = complete_matches(decisions, finals, np.arange(len(log)), kind, rows, count)
        own = _by_episode(log, rows.game, rows.player)
        columns = {name: array[own] for name, array in rows._asdict().items()}
        # Stored as an illegal action, which also forfeits a match in an environment.
        forfeits = columns["action"] == FORFEIT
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
    **rule_keywords: Unpack[RuleKeywords],
) -> dict[str, Array]:
    """Play matches with an agent, and return its moves as transitions, for offline learning or imitation.

    A transition runs from one of a seat's decisions to its next decision, or to the end of the match. Match number `g`
    has the deal of `Game(rules, seed=seed, match=g)`, which neither training nor `evaluate` uses.

    Args:
        agent: The agent whose moves are recorded: anything that `load` takes.
        matches: The number of matches.
        against: An agent for all seats but one, whose moves are left out. By default `agent` plays every seat.
        seed: The seed of the deals.
        reward: The kind of reward, as in the environments.
        observation: The kind of observation, as in the environments.
        workers: How many cores to use, as for `evaluate`. The default is all of them.
        concurrency: How many calls of a slow agent run at once, as for `evaluate`.
        progress: Whether to show progress on standard error.
        rules: A `Rules`, "standard" or "mini".
        **rule_keywords: Fields of `Rules`, such as `num_players=3`, which override `rules`.

    Returns:
        A dict of arrays with a row for each transition, sorted by game, player and time. Its keys are the fields of
        `skyjo_env.Transitions`: `game`, `player`, `observation`, `action_mask`, `action`, `reward`, `next_observation`,
        `next_action_mask` and `terminated`. A value agent adds `action_values`, `[n, 26]`: its chance of winning after
        each action, with NaN for an illegal one.

    Raises:
        ValueError: If an argument is wrong, or an agent cannot be loaded or cannot play the rules.
        AgentFailure: If an agent raises an exception or moves illegally.

    Example:
        >>> import skyjo_agents
        >>> data = skyjo_agents.collect("greedy", matches=2, workers=1, progress=False)
        >>> data["observation"].shape
        (..., 196)
        >>> int(data["terminated"].sum())  # one episode for each of two seats in two matches
        4
    """
    rules = rules_from(rules, rule_keywords, collect)
    collection = Collection.of(agent, against, matches, seed, reward, observation, workers, rules, concurrency)
    parts = list(collection.parts(progress))
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _self_play(players: int, indices: Array) -> tuple[Array, Array]:
    """Return the deal numbers and the seat assignments for self-play of the matches numbered `indices`.

    Each match has its own deal, and the recorded agent has every seat.
    """
    return indices, np.full((len(indices), players), AGENT)


def _by_episode(log: MatchLog, games: Array, players: Array) -> Array:
    """Return the indices of the recorded agent's transitions, sorted by match, then seat, then time.

    `games` and `players` are `[transitions]`: each transition's match in `log`, and the seat that moved.
    """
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
    """Turn the replayed moves `steps` into transitions in `rows`, and return how many were written.

    A transition runs from one move of a seat to its next. Each seat's last move of a match has no next one, so it is
    left in `decisions` for `complete_matches`.
    """
    count = scored = 0
    for index in range(len(steps)):
        table = steps[index].table
        game = steps[index].match
        observe(table, table.to_move, seen, kind)
        write_mask(table, table.to_move, mask)
        count = complete_decision(decisions, game, table.to_move, seen, mask, kind, rows, count)
        open_decision(decisions, game, table, steps[index].action, True)
        if scored < len(rounds) and rounds[scored].step == index:
            pay(rounds[scored].table, reward, decisions.rewards[game])
            scored += 1
    return count
