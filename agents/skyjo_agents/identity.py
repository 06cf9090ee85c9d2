"""Decides whether an agent is the same one that played the saved matches of a run, a tournament or an evaluation.

An agent with a *version* is identified by that version. Any other agent is identified by its moves, which a fresh
instance must repeat. An agent's code is never inspected.

Saved matches are reused without `resume` only if a fresh run must give the same ones. `doubt_about` returns the reason
when that is not certain.
"""

import hashlib
import json
import re
import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any, cast

from skyjo_agents.checkpoint import USER_TRAINER, Checkpoint
from skyjo_agents.entrants import Entrant
from skyjo_agents.loading import is_built_in
from skyjo_agents.matches.series import Series, play_chunk, rotated
from skyjo_agents.text_agent import ChatAgent, TextAgent
from skyjo_agents.value.champion import VERSIONS, is_champion, versioned_name
from skyjo_env import BOT_NAMES, Game, Rules, View
from skyjo_env.agent import ask, declares, name_of, reset_agent
from skyjo_env.generators import borrowed_globals
from skyjo_env.records.match_log import MatchLog

_SAMPLE_MATCHES = 2
_MOVES_VARY = "moves vary"
_DECLARED = "version "  # the prefix of a version that a user's agent declares
_CHECKED_MOVES = 200
_SAME_MOVES = 0.95  # the share of moves that must repeat, since an agent may sometimes move at random
_ADDRESSES = "model", "trainer"  # keys of an architecture that only say where the user's code was


def version_of(entrant: Entrant) -> str | None:
    """Return a built-in agent's versioned name, a checkpoint's hash, a user's agent's declared `version`, or None."""
    if entrant.scripted:
        return name_of(entrant.agent)
    if is_built_in(entrant.source):
        return versioned_name(str(entrant.source))
    if checkpoint := entrant.checkpoint:
        settings = {name: value for name, value in checkpoint.architecture.items() if name not in _ADDRESSES}
        return f"weights {_weights_hash(checkpoint)}-{_hash(json.dumps(settings, sort_keys=True).encode())[:4]}"
    return _declared_version(entrant)


def _declared_version(entrant: Entrant) -> str | None:
    declared = cast(Any, entrant.agent).version if declares(entrant.agent, "version") else None
    return None if declared is None else f"{_DECLARED}{declared}"


def has_version(entrant: Entrant, stored: str) -> bool:
    """Return whether the agent is the one identified by `stored`, a version string that was saved with earlier matches.

    Strings in the formats of older releases are recognised too. Pass the agent through `as_stored` first, so that the
    name "champion" means the version of that pretrained agent which played those matches.
    """
    version = stored_version(entrant, stored)
    if version is None:
        return False
    if version in (version_of(entrant), earlier_version(entrant)):
        return True
    return isinstance(entrant.agent, ChatAgent) and entrant.agent.had_version(version.removeprefix(_DECLARED))


def doubt_about(entrant: Entrant, stored: str | None) -> str | None:
    """Return why the agent's saved matches may differ from those it would play now, or None if they cannot.

    Args:
        entrant: The agent. It must already be known to have the stored version, if there is one.
        stored: The version that was saved with those matches.
    """
    if isinstance(entrant.agent, ChatAgent):
        return f"{entrant.name} may be on another server now"
    if stored is None:
        return f"{entrant.name} has no version there"
    if stored != version_of(entrant):
        return f"an earlier release knew {entrant.name} by another version"
    # The agent of a user's trainer is the user's own object. Once `load` has returned it, they may have changed it.
    by_weights = entrant.checkpoint and (
        entrant.source is entrant.checkpoint or entrant.checkpoint.kind != USER_TRAINER
    )
    if entrant.may_remember and not by_weights:
        return f"{entrant.name} is not thread_safe, so it may learn from match to match"
    return None


def identity_of(entrant: Entrant, rules: Rules) -> str:
    """Return a text by which to recognise the agent later: its version, or a hash of its moves in two fixed matches.

    Training runs and data sets store this text.
    """
    return version_of(entrant) or _by_moves(entrant, rules)


def as_stored(entrant: Entrant, stored: str | None) -> Entrant:
    """Pin a champion (a built-in pretrained agent) that was named without a version to the saved version `stored`.

    For example, "champion" becomes "champion-v1" if that played the saved matches, so that resumed matches keep the
    agent with which they began. Any other agent is returned as it is.
    """
    version = stored_version(entrant, stored)
    if is_champion(entrant.source) and version in [versioned_name(entrant.source, each) for each in VERSIONS]:
        return Entrant.of(str(version)).named(entrant.name)
    return entrant


def fits(entrant: Entrant, stored: str, rules: Rules) -> bool:
    """Return whether the agent is the one identified by `stored`, a text that this or an older release saved.

    `stored` is either the agent's version, or a hash of its moves in fixed matches. Pass the agent through `as_stored`
    first, so that the name "champion" means the saved version of that pretrained agent.

    If the agent is accepted although its moves are not reproducible, this warns that it may have changed.
    """
    if stored.startswith("moves "):
        now = _by_moves(entrant, rules)
        same = now == stored
    elif _OLD_HASHES.fullmatch(stored):
        now = _by_moves(entrant, rules)
        same = now == _MOVES_VARY or stored.endswith(_hash(_sample(entrant, rules).moves.tobytes()))
    else:
        return has_version(entrant, stored)
    if same and now == _MOVES_VARY:
        advice = "give it a version" if entrant.is_slow else "give it reset(seed), or a version"
        warnings.warn(f"{entrant.name} does not repeat its moves, so it may have changed: {advice}", stacklevel=2)
    return same


def moves_vary(entrant: Entrant, rules: Rules) -> bool:
    """Return whether two new instances of the agent make different moves on the same fixed deals.

    An agent that waits for a server is not asked, and is assumed to vary.
    """
    return _by_moves(entrant, rules) == _MOVES_VARY


def plays_otherwise(entrant: Entrant, matches: Iterable[tuple[Game, int]]) -> bool:
    """Return whether the agent has provably changed, by asking it again for its first moves in the saved matches.

    A change is proven only if two new instances with different seeds agree with each other, and disagree with the saved
    moves.

    Args:
        entrant: The agent as it is now.
        matches: Saved matches in order, each with the agent's seat.
    """
    kept: list[int] = []
    views_by_match: list[list[View]] = []
    for game, seat in matches:
        decisions = [(before.view(seat), action) for before, action in game.replay() if before.player == seat]
        views_by_match.append([view for view, _ in decisions])
        kept += [action for _, action in decisions]
        if len(kept) >= _CHECKED_MOVES:
            break
    first, second = (_answers(entrant.fresh(), views_by_match, seed) for seed in range(2))
    repeated = sum(answer == action for answer, action in zip(first, kept, strict=True))
    return first == second and repeated < _SAME_MOVES * len(kept)


def _answers(entrant: Entrant, views_by_match: list[list[View]], seed: int) -> list[int]:
    """Return the agent's action for each view. The agent is reset before each match's views."""
    answers = []
    with borrowed_globals(seed):
        for match, views in enumerate(views_by_match):
            reset_agent(entrant.agent, seed * len(views_by_match) + match, entrant.name)
            answers += [ask(entrant.agent, view, name=entrant.name) for view in views]
    return answers


def _by_moves(entrant: Entrant, rules: Rules) -> str:
    """Return "moves HASH" for the agent's moves in two fixed matches, or "moves vary" if two instances disagree."""
    if entrant.is_slow:  # its calls may cost money, so it plays no extra matches
        return _MOVES_VARY
    first, second = (_sample(entrant, rules) for _ in range(2))
    return f"moves {_actions_hash(first)}" if _actions_hash(first) == _actions_hash(second) else _MOVES_VARY


def _sample(entrant: Entrant, rules: Rules) -> MatchLog:
    """Play a fresh instance of the agent against `greedy` on fixed deals, and return the log."""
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
_OLD_HASHES = re.compile("[0-9a-f]{12} [0-9a-f]{12}")  # a hash of a user's code, and one of its moves
_OLD_NETWORKS = {"v1": "25d27440d8ee", "v2": "b43edfbd1738"}
_OLD_AT_THE_TABLE = {"011cc86a9a4e": "v1", "645940a9f705": "v1", "d53b1b510d4a": "v2", "08c92c24fad8": "v2"}


def stored_version(entrant: Entrant, stored: str | None) -> str | None:
    """Return `stored`, the version string that was saved for the agent, translated if it is an old release's hash.

    Releases up to 0.4.0 saved a hash in place of a version. A hash that is not recognised is returned unchanged. The
    result is None if `stored` is None, or if such hashes cannot be translated for this kind of agent. The agent can
    then be recognised only by its moves.
    """
    if stored is None or not _OLD_HASH.fullmatch(stored):
        return stored
    if entrant.scripted:
        known = {_hash(f"{name}  0.1.0".encode()): name for name in BOT_NAMES}
    elif is_champion(entrant.source):
        name = re.sub("-v[0-9]+", "", entrant.source)
        release = "0.3.0" if "search" in name else "0.1.0"  # earlier releases' search made other moves
        known = {
            _hash(f"{name} {network} {release}".encode()): versioned_name(name, version)
            for version, network in _OLD_NETWORKS.items()
        }
    elif isinstance(entrant.source, Checkpoint) and entrant.is_ours:
        known = {_weights_hash(entrant.source): str(version_of(entrant))}
    else:
        return None
    return known.get(stored, stored)


def earlier_version(entrant: Entrant) -> str | None:
    """Return the version that release 0.5.0 stored for this agent."""
    if isinstance(entrant.agent, TextAgent) and not entrant.checkpoint:
        earlier = entrant.agent.earlier_version()
        return earlier and f"{_DECLARED}{earlier}"
    was_object = entrant.checkpoint and not isinstance(entrant.source, Checkpoint)
    return _declared_version(entrant) if was_object else version_of(entrant)


def version_at_the_table(name: str, old_hash: str) -> str | None:
    """Translate the hash by which an older release identified a pretrained champion agent in a saved browser game.

    "The table" is the page on which a person plays in the browser. The result is a name with a version, such as
    "champion-v1". It is None if `name` is no champion's or `old_hash` is unknown. Such an agent can be recognised only
    by its moves.
    """
    if is_champion(name) and old_hash in _OLD_AT_THE_TABLE:
        return versioned_name(name, _OLD_AT_THE_TABLE[old_hash])
    return None
