"""What a run's settings name: a model, opponents, a network to continue. Files are rank 0's, for every rank."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.identity import identity_of
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import checkpoint_named, read_checkpoint, split_address
from skyjo_agents.support.imports import blamed_on, import_users
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import pack, unpack
from skyjo_agents.value.champion import champion_checkpoint, is_champion
from skyjo_env import Agent, Pool, Rules, checks
from skyjo_env.agent import check_agent, reset_agent
from skyjo_env.copies import copy_agent


class Resources:
    """`objects` are those that the caller passed in place of names. All ranks must ask for the same, in one order."""

    def __init__(self, settings: Settings, group: ProcessGroup, objects: Mapping[str, Any]) -> None:
        self._settings, self._group, self._objects = settings, group, objects
        self._entrants: dict[str, Entrant] = {}

    @cached_property
    def model(self) -> Any:
        name = self._settings.model
        return name and (self._objects[name] if name in self._objects else import_users(name, "model"))

    def checkpoint(self, name: str, players: int) -> Checkpoint:
        if is_champion(name):
            return champion_checkpoint(players, name)
        checkpoint = self._from_rank_zero(read_checkpoint(name) if self._group.is_rank_zero else None)
        assert checkpoint is not None
        return checkpoint

    def entrant(self, name: str) -> Entrant:
        if name not in self._entrants:
            given = self._objects.get(name, name)
            if name not in self._objects:
                found = self._from_rank_zero(checkpoint_named(name) if self._group.is_rank_zero else None)
                address = split_address(name)
                given = name if found is None else found.with_model(address and import_users(address[0], "model"))
            self._entrants[name] = dataclasses.replace(Entrant.of(given), name=name)
            check_agent(self._entrants[name].agent, self._settings.rules, name)
        return self._entrants[name]

    def examiner(self, name: str) -> Entrant:
        """An opponent for the evaluations, which reset it. So it is never the object that training plays against."""
        entrant = self.entrant(name)
        trains = any(self.entrant(other).agent is entrant.agent for other in self._settings.opponents)
        if not trains or not entrant.batched or entrant.is_ours:
            return entrant
        with blamed_on(name, "second copy of the opponent"):
            return dataclasses.replace(entrant, agent=copy_agent(entrant.agent))

    def fits_threads(self, name: str) -> bool:
        """Only our own code is known to draw from no global generator, and so to repeat beside the learner."""
        return self.entrant(name).is_ours

    def opponent(self, name: str, seed: int) -> Agent:
        """A copy, if it may remember things, so that each trainer meets it as it was given."""
        entrant = self.entrant(name)
        agent = entrant.agent if entrant.batched else entrant.fresh().agent
        if entrant.batched:
            reset_agent(agent, checks.stream(seed, f"opponent {name}") % 2**32, name)
        return agent

    def pool(self, names: str | Sequence[str] | None, weights: Sequence[float], seed: int) -> Pool | None:
        names = [names] if isinstance(names, str) else names
        return Pool([self.opponent(name, seed) for name in names], weights or None) if names else None

    def identities(self) -> dict[str, str]:
        """For each opponent, what must stay the same all through the run, and on every rank."""
        own = {name: identity_of(self.entrant(name), self._settings.rules) for name in self._settings.opponents}
        first = json.loads(self._group.broadcast(json.dumps(own).encode()))
        for name in own:
            if own[name] != first[name] and not own[name].startswith("moves"):  # those may differ by rounding
                raise ValueError(f"the opponent {name} of rank {self._group.rank} is not the same as that of rank 0")
        return own

    def _from_rank_zero(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        if self._group.size == 1:
            return checkpoint
        fields = checkpoint and vars(checkpoint) | {"rules": vars(checkpoint.rules), "model": None}
        received = unpack(self._group.broadcast(pack({"fields": fields})))["fields"]
        return received and Checkpoint(**received | {"rules": Rules(**received["rules"])})
