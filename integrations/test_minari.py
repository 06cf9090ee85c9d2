import subprocess
import sys
import time

import minari
import numpy as np
import pytest

from skyjo_agents import collect
from skyjo_agents.cli import main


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
    assert process.returncode < 0 and not (tmp_path / "my data").exists()
    main([*command, "--matches", "2"])
    assert minari.MinariDataset(tmp_path / "my data" / "data").total_episodes == 4
    assert [path.name for path in tmp_path.iterdir()] == ["my data"]
