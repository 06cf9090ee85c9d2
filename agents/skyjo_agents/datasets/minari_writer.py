"""Writing recorded matches as a Minari data set, with an episode for each seat and match."""

import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from skyjo_agents.datasets.collecting import Collection, Columns, Layout
from skyjo_agents.identity import identity_of, version_of
from skyjo_agents.loading import is_built_in
from skyjo_agents.support.files import LOCK, PARTIAL_SUFFIX, locked
from skyjo_env.engine.state import OPENING_FLIPS

LAYOUT_VERSION = 2  # the version of our episodes' and metadata's contents; the file format is Minari's
DATA, EPISODES = "data", "main_data.hdf5"  # Minari's names
_RECOVERY = "skyjo_agents.datasets.recovery:environment"
_ID = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")
_ON_A_NEW_VOLUME = "lost+found", "System Volume Information", "$RECYCLE.BIN"
_INDEX_BYTES = 64 * 1024  # an upper bound on HDF5's overhead for one episode


def write_minari(collection: Collection, out: Path, layout: Layout, progress: bool) -> tuple[int, int]:
    """Play the matches into the folder `out`, and return the numbers of episodes and steps."""
    names = {"dataset_id": _dataset_id(out), "algorithm_name": collection.series.entrants[0].name}
    about = {"minari_version": minari.__version__, "skyjo": _description(collection, layout)}
    with _appearing_whole(out) as data:
        with _blamed_on(out):
            storage = MinariStorage.new(data, env_spec=_environment(collection, layout))
            storage.update_metadata(names | about)
            (data / EPISODES).write_bytes(_indexed_file())
        for columns in collection.parts(progress):
            episodes = list(_episodes(columns, layout))
            with _blamed_on(out):
                _reserve(data / EPISODES, columns, len(episodes))
                storage.update_episodes(episodes)
        return storage.total_episodes, storage.total_steps


def _dataset_id(out: Path) -> str:
    """Return the data set's id: its path under Minari's root, or for a folder elsewhere, the folder's name.

    Under the root, an invalid id is refused, since a single one stops Minari from listing any of the user's data sets.
    """
    root = Path(os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets")))  # noqa: PTH111
    for locate in os.path.abspath, os.path.realpath:  # a link may lead out of the root, or into it
        if (path := Path(locate(out))).is_relative_to(locate(root)):
            inside = path.relative_to(locate(root))
            if not _ID.fullmatch(inside.as_posix()) or DATA in inside.parts:
                raise ValueError(
                    f"{out} lies under Minari's root, where a path is an id: give names of letters, digits, - and _, "
                    f"none of them {DATA!r}, and end in a version, as in {root / 'skyjo' / 'greedy-v0'}"
                )
            for parent in inside.parents:
                if (root / parent / DATA).exists():
                    raise ValueError(f"{out} lies inside the data set {root / parent}: choose another --out")
            return inside.as_posix()
    name = re.sub(r"[^-\w]", "-", out.resolve().name)
    return name if _ID.fullmatch(name) else f"{name}-v0"


def _description(collection: Collection, layout: Layout) -> dict[str, Any]:
    """Return the metadata that says how the data was collected."""
    series = collection.series
    return {
        "version": LAYOUT_VERSION,
        "layout": layout,
        "release": version("skyjo-rl"),
        "rules": series.rules.as_dict(),
        "agents": [{"name": each.name, "hash": identity_of(each, series.rules)} for each in series.entrants],
        "seed": series.seed,
        "reward": collection.reward,
        "observation": collection.observation,
    }


def _environment(collection: Collection, layout: Layout) -> EnvSpec:
    """Return the spec from which Minari's `recover_environment` rebuilds the environment.

    The spec names the opponent only if that is a built-in agent, since a file must not choose code to run.
    """
    rules = collection.series.rules
    opponent = collection.series.entrants[-1]
    keywords = rules.as_dict() | {"reward": collection.reward, "observation": collection.observation}
    keywords["opponents"] = name if is_built_in(name := version_of(opponent)) else None
    keywords["mask_in_observation"] = layout == "minari"
    longest_match = rules.max_rounds * (OPENING_FLIPS + 2 * (rules.max_turns + 1))
    limit = longest_match + 1 if layout == "d3rlpy" else None  # d3rlpy needs a time limit
    spec = replace(gymnasium.spec("Skyjo-v0"), kwargs=keywords, max_episode_steps=limit)
    return spec if opponent.scripted else replace(spec, entry_point=_RECOVERY, vector_entry_point=None)


@contextmanager
def _appearing_whole(out: Path) -> Iterator[Path]:
    """Yield a hidden folder to write in, and rename it to `out/data` on success.

    If the process is killed, the next attempt removes the hidden folder. It lies inside `out`, because `out` may be a
    mount point, and a folder cannot be renamed across one.
    """
    out = out.resolve()
    hidden = out / f".{DATA}{PARTIAL_SUFFIX}"
    _check_empty(out)
    with ExitStack() as leaving:
        for folder in reversed([out, *out.parents]):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                leaving.callback(_remove_if_empty, folder)
        with locked(out):
            leaving.callback((out / LOCK).unlink, missing_ok=True)
            _check_empty(out)  # another process may have just finished
            shutil.rmtree(hidden, ignore_errors=True)
            try:
                yield hidden
            except BaseException:
                shutil.rmtree(hidden, ignore_errors=True)
                raise
            try:
                hidden.rename(out / DATA)
            except OSError as error:
                raise ValueError(f"the data set is whole, but rename {hidden} to {DATA} yourself: {error}") from None


def _check_empty(out: Path) -> None:
    names = [path.name for path in out.iterdir()] if out.is_dir() else []
    if out.is_file() or any(not name.startswith(".") and name not in _ON_A_NEW_VOLUME for name in names):
        raise ValueError(f"{out} exists already: choose another --out")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _blamed_on(out: Path) -> Iterator[None]:
    """Re-raise any `OSError` from the block with the user's output folder `out` as its file name.

    The original error names either no file, or a temporary folder that the user does not know.
    """
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(out)) from None


def _indexed_file() -> bytes:
    """Return the bytes of an empty HDF5 file that keeps an index of its episodes.

    Minari counts the episodes before it adds each one, which without the index gets ever slower.
    """
    h5py.File(image := io.BytesIO(), "w", track_order=True).close()
    return image.getvalue()


def _reserve(file: Path, columns: Columns, episodes: int) -> None:
    """Grow the file by enough for these episodes, so that a full disk fails here: HDF5 can crash on a failed write.

    HDF5 later trims the space that it does not use.
    """
    array_bytes = sum(array.nbytes for array in columns.values())  # twice what is stored: each observation comes twice
    with file.open("ab") as stream:
        stream.write(bytes(array_bytes + (episodes + 4) * _INDEX_BYTES))


def _episodes(columns: Columns, layout: Layout) -> Iterator[EpisodeBuffer]:
    """Split the arrays of transitions in `columns` into Minari's episodes, one for each seat and match."""
    for start, stop in pairwise([0, *np.flatnonzero(columns["terminated"]) + 1]):
        own = {name: array[start:stop] for name, array in columns.items()}
        observations: Any = own["observation"]
        infos = {name: own[name] for name in ("action_mask", "action_values") if name in own}
        # Minari's layout adds the final observation, which d3rlpy would pair with the next episode's action.
        if layout == "minari":
            observations = {
                name: np.vstack([own[name], own[f"next_{name}"][-1:]]) for name in ("observation", "action_mask")
            }
            del infos["action_mask"]
            infos = {name: np.pad(values, ((0, 1), (0, 0)), constant_values=np.nan) for name, values in infos.items()}
        yield EpisodeBuffer(
            options={"game": own["game"][0], "player": own["player"][0]},
            observations=observations,
            actions=own["action"],
            rewards=own["reward"],
            terminations=own["terminated"],
            truncations=np.zeros(stop - start, bool),
            infos=infos,
        )
