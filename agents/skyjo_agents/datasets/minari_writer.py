"""Writes a collection as a Minari data set, with an episode for each seat and match."""

import dataclasses
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import h5py
import minari
import numpy as np
from gymnasium.spaces import Discrete
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from skyjo_agents.arena.identity import identity_of
from skyjo_agents.datasets.collecting import Collection, Columns
from skyjo_agents.support.files import PARTIAL_SUFFIX, locked
from skyjo_env.engine.state import ACTIONS
from skyjo_env.spaces import masked_space

LAYOUT_VERSION = 1  # of what we put in episodes and metadata; the files' own format is Minari's


def write_minari(collection: Collection, out: Path, progress: bool) -> tuple[int, int]:
    """Returns the numbers of episodes and steps."""
    series = collection.series
    with _appearing_whole(out) as data:
        storage = MinariStorage.new(data, masked_space(series.rules, collection.observation), Discrete(ACTIONS))
        # Minari counts the episodes before adding each, which takes ever longer unless the file indexes them.
        h5py.File(data / "main_data.hdf5", "w", track_order=True).close()
        name = re.sub(r"[^-\w]", "-", out.resolve().name)
        about = {"version": LAYOUT_VERSION, "release": version("skyjo-rl"), "rules": dataclasses.asdict(series.rules)}
        about |= {"agents": [{"name": each.name, "hash": identity_of(each, series.rules)} for each in series.entrants]}
        about |= {"seed": series.seed, "reward": collection.reward, "observation": collection.observation}
        storage.update_metadata(
            {
                "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
                "minari_version": minari.__version__,
                "algorithm_name": series.entrants[0].name,
                "skyjo": about,
            }
        )
        for columns in collection.parts(progress):
            storage.update_episodes(_episodes(columns))
        return storage.total_episodes, storage.total_steps


@contextmanager
def _appearing_whole(out: Path) -> Iterator[Path]:
    """A hidden folder to write in, which becomes `out/data` at the end. The next try clears what a kill leaves."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"{out} exists already: choose another --out")
    hidden = out.with_name(f".{out.name}{PARTIAL_SUFFIX}")
    hidden.mkdir(parents=True, exist_ok=True)
    with locked(hidden):
        try:
            shutil.rmtree(hidden / "data", ignore_errors=True)
            yield hidden / "data"
            out.mkdir(exist_ok=True)
            (hidden / "data").rename(out / "data")
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


def _episodes(columns: Columns) -> Iterator[EpisodeBuffer]:
    for start, stop in pairwise([0, *np.flatnonzero(columns["terminated"]) + 1]):
        own = {name: array[start:stop] for name, array in columns.items()}
        values = own.get("action_values")
        yield EpisodeBuffer(
            options={"game": own["game"][0], "player": own["player"][0]},
            observations={
                name: np.vstack([own[name], own[f"next_{name}"][-1:]]) for name in ("observation", "action_mask")
            },
            actions=own["action"],
            rewards=own["reward"],
            terminations=own["terminated"],
            truncations=np.zeros(stop - start, bool),
            infos={} if values is None else {"action_values": np.pad(values, ((0, 1), (0, 0)), constant_values=np.nan)},
        )
