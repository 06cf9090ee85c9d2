"""Whether agents still play as they did in a tournament's kept matches."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from skyjo_agents.arena.playing import Series, play_chunk
from skyjo_agents.arena.workers import chunks
from skyjo_env.engine.moves import PLAYER_MASK, PLAYER_SHIFT
from skyjo_env.engine.state import Array


class Difference(NamedTuple):
    match: int
    agent: str


def first_difference(series: Series, kept: Iterator[Array], count: int, most: int) -> Difference | None:
    """Play about `most` of the `count` kept matches again, and compare their actions."""
    for chunk in takewhile(lambda chunk: chunk.start < most, chunks(series, count)):
        actions = list(islice(kept, len(chunk)))
        found = _differences(series, chunk, actions)
        if found and not _was_extended(series, chunk, actions, found):
            return found[0]
    return None


def _was_extended(series: Series, chunk: range, kept: Sequence[Array], found: list[Difference]) -> bool:
    """A batched agent's randomness runs through its chunk, whose first matches may come from a shorter run."""
    last = found[-1].match
    return last + 1 < chunk.stop and found[-1] not in _differences(series, range(chunk.start, last + 1), kept)


def _differences(series: Series, chunk: range, kept: Sequence[Array]) -> list[Difference]:
    played = play_chunk(series, chunk)
    log, found = played.log, []
    for row, (actions, old) in enumerate(zip(log.actions, kept, strict=False)):
        new = actions[: min(log.lengths[row], len(old))]
        for move in np.flatnonzero(new != old[: len(new)])[:1]:
            seat = log.moves[row, move] >> PLAYER_SHIFT & PLAYER_MASK
            found.append(Difference(chunk[row], series.entrants[log.seats[row, seat]].name))
    return found + ([Difference(played.failure.match, played.failure.name)] if played.failure else [])
