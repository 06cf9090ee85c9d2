"""Whether an agent is the one that played before. We check what it does, and never look inside it.

An agent with a *version* is known by that. Any other is known by its moves, which a fresh instance must repeat.
"""

import hashlib
import json
import re
import warnings
from functools import partial
from typing import Any, cast

from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.series import Series, play_chunk, rotated
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.loading import is_built_in
from skyjo_agents.value.champion import VERSIONS, is_champion, versioned_name
from skyjo_env import BOT_NAMES, Rules
from skyjo_env.agent import declares, name_of
from skyjo_env.records.match_log import MatchLog

_SAMPLE_MATCHES = 2
_MOVES_VARY = "moves vary"
_ADDRESSES = "model", "trainer"  # in an architecture: where the user's code lay, which decides no move


def version_of(entrant: Entrant) -> str | None:
    """A built-in agent's versioned name, a checkpoint's hash, or the `version` that a user's agent declares."""
    if entrant.scripted:
        return name_of(entrant.agent)
    if is_built_in(entrant.source):
        return versioned_name(str(entrant.source))
    if isinstance(entrant.source, Checkpoint):
        settings = {name: value for name, value in entrant.source.architecture.items() if name not in _ADDRESSES}
        return f"weights {_weights_hash(entrant.source)}-{_hash(json.dumps(settings, sort_keys=True).encode())[:4]}"
    declared = cast(Any, entrant.agent).version if declares(entrant.agent, "version") else None
    return None if declared is None else f"version {declared}"


def identity_of(entrant: Entrant, rules: Rules) -> str:
    """What to store of an agent whose matches are not kept: its version, or else a hash of its moves in two."""
    return version_of(entrant) or _by_moves(entrant, rules)


def as_stored(entrant: Entrant, stored: str | None) -> Entrant:
    """For a champion that is named without a version, the version that was stored. Any other agent stays as it is."""
    version = stored_version(entrant, stored)
    if is_champion(entrant.source) and version in [versioned_name(entrant.source, each) for each in VERSIONS]:
        return Entrant.of(str(version)).named(entrant.name)
    return entrant


def fits(entrant: Entrant, stored: str, rules: Rules) -> bool:
    """Whether this is the agent whose identity was stored, by any release. Ask of what `as_stored` gives."""
    if stored.startswith("moves "):
        now = _by_moves(entrant, rules)
        same = now == stored
    elif _OLD_HASHES.fullmatch(stored):
        now = _by_moves(entrant, rules)
        same = now == _MOVES_VARY or stored.endswith(_hash(_sample(entrant, rules).moves.tobytes()))
    else:
        return stored_version(entrant, stored) == version_of(entrant) is not None
    if same and now == _MOVES_VARY:
        advice = "give it a version" if entrant.is_slow else "give it reset(seed), or a version"
        warnings.warn(f"{entrant.name} does not repeat its moves, so it may have changed: {advice}", stacklevel=2)
    return same


def _by_moves(entrant: Entrant, rules: Rules) -> str:
    if entrant.is_slow:  # it is asked for no move that is not played
        return _MOVES_VARY
    first, second = (_sample(entrant, rules) for _ in range(2))
    return f"moves {_actions_hash(first)}" if _actions_hash(first) == _actions_hash(second) else _MOVES_VARY


def _sample(entrant: Entrant, rules: Rules) -> MatchLog:
    """The matches of a fresh instance against `greedy`, on deals that never change."""
    series = Series(
        [entrant.fresh(), Entrant.of("greedy")], rules, 0, partial(rotated, rules.num_players), purpose="trial"
    )
    played = play_chunk(series, range(_SAMPLE_MATCHES))
    if played.failure:
        raise played.failure
    return played.log


def _actions_hash(log: MatchLog) -> str:
    return _hash(b"".join(actions[:length].tobytes() for actions, length in zip(log.actions, log.lengths, strict=True)))


def _weights_hash(checkpoint: Checkpoint) -> str:
    return _hash(b"".join(checkpoint.tensors[name].tobytes() for name in sorted(checkpoint.tensors)))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


# Releases up to 0.4.0 stored hashes in place of versions.
_OLD_HASH = re.compile("[0-9a-f]{12}")
_OLD_HASHES = re.compile("[0-9a-f]{12} [0-9a-f]{12}")  # of a user's code, and of its moves if they repeated
_OLD_NETWORKS = {"v1": "25d27440d8ee", "v2": "b43edfbd1738"}
_OLD_AT_THE_TABLE = {"011cc86a9a4e": "v1", "645940a9f705": "v1", "d53b1b510d4a": "v2", "08c92c24fad8": "v2"}


def stored_version(entrant: Entrant, stored: str | None) -> str | None:
    """The version that a tournament or a run stored for this agent. None if only its moves can tell."""
    if stored is None or not _OLD_HASH.fullmatch(stored):
        return stored
    if entrant.scripted:
        known = {_hash(f"{name}  0.1.0".encode()): name for name in BOT_NAMES}
    elif is_champion(entrant.source):
        name = re.sub("-v[0-9]+", "", entrant.source)
        release = "0.3.0" if "search" in name else "0.1.0"  # the search before that made other moves
        known = {
            _hash(f"{name} {network} {release}".encode()): versioned_name(name, version)
            for version, network in _OLD_NETWORKS.items()
        }
    elif isinstance(entrant.source, Checkpoint) and entrant.is_ours:
        known = {_weights_hash(entrant.source): str(version_of(entrant))}
    else:
        return None
    return known.get(stored, stored)


def version_at_the_table(name: str, old_hash: str) -> str | None:
    """The version of the agent for which the table stored this hash. None if only its moves can tell."""
    if is_champion(name) and old_hash in _OLD_AT_THE_TABLE:
        return versioned_name(name, _OLD_AT_THE_TABLE[old_hash])
    return None
