import errno
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import minari
import numpy as np
import pytest

from skyjo_agents import collect
from skyjo_agents.cli import main

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def root(tmp_path_factory, monkeypatch):
    """Minari's root. The user's own is never touched."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder := tmp_path_factory.mktemp("root")))
    return folder


def write(out, *flags, agent="greedy"):
    main(["collect", agent, "--matches", "2", "--max-rounds", "1", "--out", str(out), *flags])


def contents(folder):
    return sorted(path.name for path in folder.iterdir())


def test_minaris_loader_reads_what_collect_returns(tmp_path, monkeypatch):
    main(["collect", "champion", "--matches", "3", "--num-players", "3", "--out", str(tmp_path / "champion-v1")])
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset, data = minari.load_dataset("champion-v1"), collect("champion", 3, num_players=3)
    assert (dataset.total_episodes, dataset.total_steps) == (9, len(data["action"]))
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(9)), strict=True):
        own = (data["game"] == about["options"]["game"]) & (data["player"] == about["options"]["player"])
        for name in "observation", "action_mask":
            np.testing.assert_array_equal(episode.observations[name][:-1], data[name][own])
            np.testing.assert_array_equal(episode.observations[name][1:], data[f"next_{name}"][own])
        np.testing.assert_array_equal(episode.infos["action_values"][:-1], data["action_values"][own])
        np.testing.assert_array_equal([episode.actions, episode.rewards], [data["action"][own], data["reward"][own]])
        assert {name: rows[0] for name, rows in episode.observations.items()} in dataset.observation_space
    assert list(minari.list_local_datasets()) == ["champion-v1"]
    with pytest.raises(SystemExit):
        main(["collect", "greedy", "--out", str(tmp_path / "champion-v1")])
    assert minari.load_dataset("champion-v1").total_episodes == 9


def test_a_kill_leaves_no_data_set_and_the_next_try_clears_up(tmp_path):
    command = ["collect", "greedy", "--out", str(tmp_path / "my data")]
    with subprocess.Popen([sys.executable, "-m", "skyjo_agents", *command, "--matches", "100000"]) as process:
        while process.poll() is None and sum(path.stat().st_size for path in tmp_path.rglob("*.hdf5")) < 10**6:
            time.sleep(0.05)
        process.kill()
    assert process.returncode < 0 and not (tmp_path / "my data" / "data").exists()
    main([*command, "--matches", "2"])
    assert minari.MinariDataset(tmp_path / "my data" / "data").total_episodes == 4
    assert contents(tmp_path) == ["my data"] and contents(tmp_path / "my data") == ["data"]


def test_a_mount_point_takes_the_data_set(tmp_path, monkeypatch):
    (out := tmp_path / "volume").joinpath("lost+found").mkdir(parents=True)

    def rename(source, target):
        if source.is_relative_to(out) != target.is_relative_to(out):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        os.rename(source, target)  # noqa: PTH104

    monkeypatch.setattr(Path, "rename", rename)
    write(out)
    assert minari.MinariDataset(out / "data").total_episodes == 4 and contents(out) == ["data", "lost+found"]


def test_a_whole_data_set_is_kept_where_it_cannot_be_renamed(tmp_path, monkeypatch, capsys):
    def rename(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(SystemExit):
        write(tmp_path)
    assert minari.MinariDataset(re.search("rename (.*) to", capsys.readouterr().err)[1]).total_episodes == 4


@pytest.mark.parametrize("room", [100, 30_000, 8_000_000])
def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path, room):
    resource = pytest.importorskip("resource")
    command = [sys.executable, "-m", "skyjo_agents", "collect", "greedy", "--max-rounds", "1", "--matches", "1000"]
    done = subprocess.run(
        [*command, "--out", str(out := tmp_path / "new" / "set")],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, f"skyjo: error: {out}: {os.strerror(errno.EFBIG)}")
    assert "Traceback" not in done.stderr and contents(tmp_path) == []


def test_under_minaris_root_the_path_is_the_id(root, tmp_path):
    (tmp_path / "link").symlink_to(root)
    write(root / "skyjo" / "greedy-v0"), write(tmp_path / "link" / "linked-v3")
    for bad in "plain", "my set-v0", "a/short-v0", "data/set-v0", "linked-v3/inner-v0":
        with pytest.raises(SystemExit):
            write(root / bad)
    assert sorted(minari.list_local_datasets()) == ["linked-v3", "skyjo/greedy-v0"]
    assert minari.load_dataset("skyjo/greedy-v0").id == "skyjo/greedy-v0" and contents(root) == ["linked-v3", "skyjo"]


@pytest.mark.parametrize(("kind", "opponent"), [("no_counts", "expert"), ("tokens", "expert"), ("full", "champion")])
def test_the_recovered_environment_plays_an_episode_again(tmp_path, kind, opponent):
    write(tmp_path, "--against", opponent, "--reward", "win", "--observation", kind, "--num-players", "3")
    dataset = minari.MinariDataset(tmp_path / "data")
    env, episode = dataset.recover_environment(seat=0), dataset[0]
    assert (env.observation_space, env.action_space) == (dataset.observation_space, dataset.action_space)
    env.reset(seed=0)
    seen, rewards, terminated, *_ = zip(*map(env.step, episode.actions), strict=True)
    np.testing.assert_array_equal([each["observation"] for each in seen], episode.observations["observation"][1:])
    np.testing.assert_array_equal([rewards, terminated], [episode.rewards, episode.terminations])


def test_no_bot_stands_in_for_an_opponent_that_the_data_set_cannot_name(tmp_path):
    write(tmp_path, agent=str(HERE.parent / "tests" / "training" / "fixtures" / "ppo-mlp.safetensors"))
    dataset = minari.MinariDataset(tmp_path / "data")
    env = dataset.recover_environment()
    with pytest.raises(ValueError, match=r"recover_environment\(opponents=...\)"):
        env.reset(seed=0)
    assert dataset.recover_environment(opponents="guide").reset(seed=0)[0] in dataset.observation_space


def test_d3rlpy_pairs_each_action_with_its_observation_and_runs_the_manuals_program(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(root / "skyjo" / "expert-v0", "--layout", "d3rlpy", agent="expert")
    page = (HERE.parent / "docs" / "datasets.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(import d3rlpy.*?)```", page, re.DOTALL)[1], names := {})
    data, episodes = collect("expert", 2, max_rounds=1), names["buffer"].episodes
    for name in "observation", "action", "reward":
        loaded = np.concatenate([getattr(episode, f"{name}s") for episode in episodes])
        np.testing.assert_array_equal(loaded.squeeze(), data[name])
    masks = [episode.infos["action_mask"] for episode in minari.load_dataset("skyjo/expert-v0")]
    np.testing.assert_array_equal(np.concatenate(masks), data["action_mask"])
    assert len(episodes) == 4 and names["terminated"]


def test_a_data_set_of_version_1_still_opens():
    """Never write this one again."""
    dataset = minari.MinariDataset(HERE / "fixtures" / "minari_v1" / "data")
    data = collect("greedy", 1, max_rounds=1, max_turns=1)
    assert dataset.storage.metadata["skyjo"]["version"] == 1
    stored = np.concatenate([episode.observations["observation"][:-1] for episode in dataset])
    np.testing.assert_array_equal(stored, data["observation"])
