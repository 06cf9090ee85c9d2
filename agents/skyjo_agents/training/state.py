"""A trainer's state as bytes, without pickle.

A state is a nested dict of JSON values, numpy arrays and torch tensors, so `module.state_dict()`,
`optimizer.state_dict()`, `torch_generator.get_state()` and `numpy_generator.bit_generator.state` go in as they are.
They come back the same, but for JSON's habits: keys become strings, and tuples lists.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from skyjo_agents.models import as_array
from skyjo_agents.support.files import Arrays
from skyjo_env import Batch, Rules, Step
from skyjo_env.engine.moves import ACTION_MASK, MOVE, PASS, first_illegal
from skyjo_env.engine.state import GAME, NOBODY, take
from skyjo_env.envs.learner import LearnerGames
from skyjo_env.records.integrity import check_games
from skyjo_env.runner import FINISHED, Runner

State = dict[str, Any]


def pack(state: State) -> bytes:
    arrays: Arrays = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        if isinstance(value, torch.Tensor):
            arrays[name] = np.asarray(as_array(value), order="C")
            return {"$tensor": name}
        if isinstance(value, np.ndarray):
            arrays[name] = (
                np.frombuffer(value.tobytes(), np.uint8) if value.dtype.names else np.asarray(value, order="C")
            )
            return {"$array": name}
        raise TypeError(f"a trainer's state cannot hold a {type(value).__name__}")

    tree = json.dumps(state, default=set_aside).encode()
    return safetensors.numpy.save({"tree": np.frombuffer(tree, np.uint8), **arrays})


def unpack(data: bytes) -> State:
    arrays = safetensors.numpy.load(data)

    def put_back(node: dict[str, Any]) -> object:
        if "$tensor" in node:
            return torch.from_numpy(arrays[node["$tensor"]].copy())
        return arrays[node["$array"]].copy() if "$array" in node else node

    state: State = json.loads(arrays["tree"].tobytes(), object_hook=put_back)
    return state


def restore_optimizer(optimizer: torch.optim.Optimizer, saved: State) -> None:
    """Load what `optimizer.state_dict()` gave. Only its moments: the step sizes follow from the settings."""
    moments = {int(index): values for index, values in saved["state"].items()}
    optimizer.load_state_dict({"state": moments, "param_groups": optimizer.state_dict()["param_groups"]})


def restore_array(target: NDArray[Any], saved: NDArray[Any]) -> None:
    """Fill `target` from its saved self, which must fit exactly. An array of records was saved as bytes."""
    if target.dtype.names and saved.nbytes == target.nbytes:
        saved = saved.view(target.dtype).reshape(target.shape)
    if (saved.shape, saved.dtype) != (target.shape, target.dtype):
        raise ValueError(f"a saved array of shape {saved.shape} does not fit one of {target.shape}")
    target[...] = saved


def check_indices(indices: NDArray[Any], low: int, high: int) -> None:
    """For saved numbers by which a kernel will index."""
    if indices.min() < low or indices.max() > high:
        raise ValueError(f"saved indices lie outside {low} to {high}")


def batch_state(batch: Batch) -> State:
    return {"games": batch.games, "matches": batch.matches, "layout": str(batch.games.dtype)}


def restore_batch(batch: Batch, saved: State) -> Step:
    """The games where they stood. If a release has changed the engine's records since, each starts its next match."""
    restore_array(batch.matches, saved["matches"])
    if saved["layout"] != str(batch.games.dtype):
        return batch.reset()
    restore_array(batch.games, saved["games"])
    check_games(batch.games, [batch.rules])
    return batch.observe()


def matches_state(runners: Sequence[Runner], order: NDArray[Any] | None = None) -> State:
    """The runners' games, one after the other and then in this order: each as it was dealt, and its moves since."""
    logs = [runner.match_log() for runner in runners]
    games = np.concatenate([log.starts.view(np.uint8) for log in logs]).view(GAME)
    moves = [row[:length] for log in logs for row, length in zip(log.moves, log.lengths.tolist(), strict=True)]
    order = np.arange(len(games)) if order is None else order
    return {
        "games": take(games, order),
        "layout": str(GAME),
        "moves": np.concatenate([moves[row] for row in order]),
        "lengths": np.array([len(moves[row]) for row in order]),
    }


def restore_matches(runner: Runner, saved: State, allowed: Iterable[Rules], rows: NDArray[Any], count: int) -> bool:
    """Play these of the `count` saved games again up to where they stood, so that their agents remember them.

    The runner's seats must be set. Returns False, and does nothing, if a release has changed the engine's records.
    """
    if saved["layout"] != str(GAME):
        return False
    games, lengths = np.zeros(count, GAME), np.zeros(count, np.int64)
    restore_array(games, saved["games"])
    restore_array(lengths, saved["lengths"])
    check_games(starts := take(games, rows), allowed)
    check_indices(lengths, 0, len(saved["moves"]))
    firsts, lengths, moves = (lengths.cumsum() - lengths)[rows], lengths[rows], saved["moves"].astype(MOVE)
    runner.matches.games[:] = starts
    runner.begin(np.arange(runner.size))
    runner.run()
    while len(behind := np.flatnonzero((runner.log.lengths < lengths) & (runner.matches.waiting != FINISHED))):
        actions = np.full(runner.size, PASS)
        actions[behind] = moves[firsts[behind] + runner.log.lengths[behind]] & ACTION_MASK
        while (row := first_illegal(runner.matches.games, actions)) != NOBODY:
            actions[row], lengths[row] = PASS, 0  # an opponent drew other moves this time: the match goes on from here
        runner.run(actions)
    return True


def learner_state(games: LearnerGames) -> State:
    seats = {"seats": games.runner.matches.seats, "learner_seats": games.seats}
    return matches_state([games.runner]) | seats | {"matches": games.matches}


def restore_learner(games: LearnerGames, saved: State) -> None:
    """If a release has changed the engine's records since, each game starts its next match."""
    seats = games.runner.matches.seats
    for name, array in {"matches": games.matches, "seats": seats, "learner_seats": games.seats}.items():
        restore_array(array, saved[name])
    check_indices(seats, 0, len(games.runner.agents) - 1)
    if not np.array_equal(seats == 0, games.seats[:, None] == np.arange(seats.shape[1])):
        raise ValueError("the learner's seats are not those that are saved for it")
    if restore_matches(games.runner, saved, [games.rules], np.arange(games.size), games.size):
        games.restart(games.finished())
    else:
        games.reset()
    games.look()  # takes the rewards of the moves that were played again
