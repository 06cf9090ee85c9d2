"""All the games of a `td` process, in shards that threads can play side by side."""

import dataclasses
from itertools import groupby
from typing import Any

import numpy as np

from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, check_indices, matches_state, restore_array, restore_matches
from skyjo_agents.training.td.self_play import LEARNER, OPPONENT, SelfPlay
from skyjo_agents.training.td.trajectories import Trajectories, joined, restore_trajectories, trajectories_state
from skyjo_env.checks import stream
from skyjo_env.copies import Copies
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import GAME, NOBODY

# Row Elimination changes play the most, so it comes up the most.
VARIANTS: tuple[dict[str, Any], ...] = (
    *({"target_score": target} for target in (50, 150, 200)),
    {"penalty": "off"},
    {"penalty": "tied_or_beaten"},
    {"max_rounds": 1},
    *[{"clear_rows": True}] * 2,
    {"max_turns": 15},  # or the network would hardly ever see the turn limit come near
)
_SHARDS_A_THREAD = 2  # so that the thread which learns can take a smaller share of them


class Games:
    def __init__(self, settings: Settings, group: ProcessGroup, resources: Resources) -> None:
        td, rules = settings.td, settings.rules
        sizes = td.table_sizes or (rules.num_players,)
        if td.opponent is not None and (sizes != (rules.num_players,) or td.variants):
            raise ValueError("a best response is trained under one set of rules: leave out table_sizes and variants")
        opponent = None if td.opponent is None else resources.opponent(td.opponent, group.seed)
        self.count, self._responds = max(td.games, len(sizes)), opponent is not None
        self.threads = group.workers if td.opponent is None or resources.fits_threads(td.opponent) else 1

        size_of, most = np.resize(sizes, self.count), _SHARDS_A_THREAD * self.threads if self.threads > 1 else 1
        generators = np.array([derive(stream(group.seed, "train"), row) for row in range(self.count)])
        self.unlearnt: list[Trajectories] = []  # played, for the next iteration to learn from
        self.shards, self._rows = list[SelfPlay](), list[Any]()
        for size in sorted(set(sizes)):
            variants = [dataclasses.replace(rules, num_players=size, **change) for change in ({}, *VARIANTS)]
            games = np.flatnonzero(size_of == size)
            for rows in np.array_split(games, min(-(-most * len(games) // self.count), len(games))):
                self._rows.append(rows)
                self.shards.append(SelfPlay(variants, td.variants, generators[rows], opponent, td.late_starts))
                self.shards[-1].deal(np.arange(len(rows)))
        if isinstance(copies := self.shards[0].runner.players[OPPONENT], Copies):
            copies.require(self.count * (rules.num_players - 1))

    def by_size(self, played: list[Trajectories]) -> list[Trajectories]:
        """From those of each shard to those of each table size."""
        return [joined(list(parts)) for _, parts in groupby(played, lambda part: part.log.seats.shape[1])]

    def state(self) -> State:
        """By game, so that a run can go on with other workers."""
        order = np.argsort(np.concatenate(self._rows))
        slots = np.concatenate([shard.slots for shard in self.shards])[order]
        unlearnt = list(map(trajectories_state, self.unlearnt))
        matches = matches_state([shard.runner for shard in self.shards], order)
        return {
            "generators": slots["generator"],
            "learners": slots["learner"].astype(np.int32),
            "unlearnt": unlearnt,
            **matches,
        }

    def restore(self, state: State) -> None:
        generators, learners = np.zeros(self.count, np.int64), np.zeros(self.count, np.int32)
        restore_array(generators, state["generators"])
        restore_array(learners, state["learners"])
        for shard, rows in zip(self.shards, self._rows, strict=True):
            seats, players = shard.runner.matches.seats, shard.runner.rules.num_players
            check_indices(learners[rows], *((0, players - 1) if self._responds else (NOBODY, NOBODY)))
            shard.slots["generator"], shard.slots["learner"] = generators[rows], learners[rows]
            if self._responds:
                seats[:] = np.where(learners[rows, None] == np.arange(players), LEARNER, OPPONENT)
            if not restore_matches(shard.runner, state, shard.variants, rows, self.count):
                shard.deal(np.arange(len(rows)))
        if state["unlearnt"] and state["layout"] == str(GAME):
            variants = {shard.runner.rules.num_players: shard.variants for shard in self.shards}
            saved = zip(state["unlearnt"], variants.items(), strict=True)
            self.unlearnt = [restore_trajectories(each, allowed, players) for each, (players, allowed) in saved]
