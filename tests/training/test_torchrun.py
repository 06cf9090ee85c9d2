"""Two nodes of one process each, on loopback."""

import contextlib
import os
import shutil
import socket
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from tiny_runs import ITERATION, TINY_FLAGS, resume, same_weights

from skyjo_agents import runs, train
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.folder import STATE_FORMAT
from skyjo_agents.training.state import unpack
from skyjo_agents.value.champion import champion_checkpoint
from users_models import Quirky

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")
PATIENCE = 180


@contextlib.contextmanager
def two_nodes(folder, *flags, program=("-m", "skyjo_agents", "train")):
    """Each node has a working directory of its own, as if on a host of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    nodes = []
    try:
        for rank in range(2):
            (folder / f"node{rank}").mkdir(exist_ok=True)
            launch = (
                f"--nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}"
            )
            command = [sys.executable, "-m", "torch.distributed.run", *launch.split(), *program]
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
            environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
            nodes.append(psutil.Popen([*command, "--out", "run", *flags], cwd=folder / f"node{rank}", env=environment))
        yield nodes
    finally:
        for node in nodes:
            if node.poll() is None:
                for process in [*node.children(), node]:
                    process.kill()
                node.wait()


def test_two_nodes_train_as_one_and_survive_a_kill(tmp_path):
    run = tmp_path / "node0" / "run"
    with two_nodes(tmp_path, "--minutes", "10", "--save-seconds", "0", *TINY_FLAGS) as nodes:
        deadline = time.monotonic() + PATIENCE
        while len(runs.checkpoints(run)) < 4:
            assert all(node.poll() is None for node in nodes) and time.monotonic() < deadline
            time.sleep(0.02)
        nodes[1].children()[0].kill()
        assert all(node.wait(PATIENCE) != 0 for node in nodes)

    end = read_checkpoint(run).steps + 6 * ITERATION
    with pytest.raises(ValueError, match="trained by 2"):
        resume(run)
    with two_nodes(tmp_path, "--resume", "--steps", str(end)) as nodes:
        assert [node.wait(PATIENCE) for node in nodes] == [0, 0]

    reports = runs.read_metrics(run)
    assert [report["steps"] for report in reports] == list(range(2 * ITERATION, end + 1, 2 * ITERATION))
    assert all(0 < report["communication_share"] < 1 for report in reports)
    assert not list((tmp_path / "node1").iterdir())
    first, second = (unpack(state.tobytes(), "cpu") for state in STATE_FORMAT.read_arrays(run / runs.STATE)[0].values())
    assert all(torch.equal(first["module"][name], second["module"][name]) for name in first["module"])
    assert not np.array_equal(*(state["trainer"]["batch"]["games"] for state in (first, second)))


def test_a_users_trainer_with_an_int16_buffer_learns_from_every_rank(tmp_path):
    with two_nodes(tmp_path, "--algo", "users_trainers:Reinforce", "--steps", "16", "--eval-every", "0") as nodes:
        assert [node.wait(PATIENCE) for node in nodes] == [0, 0]
    before, after = (
        read_checkpoint(path).tensors["bias"] for path in runs.checkpoints(tmp_path / "node0/run").values()
    )
    # Adam's first step moves a weight by the whole rate. Where the two ranks' gradients disagree, the mean stays.
    assert {0, 1} <= set(np.round(abs(after - before)[12:24] / 0.01).tolist())


def test_only_a_lost_connection_is_called_one():
    for message, said in ("Connection closed by peer", "lost touch"), ("Invalid scalar type", "Invalid scalar type"):
        with pytest.raises((ConnectionError, ValueError), match=said), ProcessGroup()._communicating():
            raise RuntimeError(message)


UNLIKE_HOSTS = """
import datetime, os, time
import torch, skyjo_agents, users_models
from skyjo_agents.training import loop, distributed
from skyjo_agents.support import soap

td = {"games": 8, "minibatch": 64, "init": "start.safetensors", "opponent": "opponent.safetensors"}
if os.environ["RANK"] == "1":
    exact = soap._eigenvectors
    soap._eigenvectors = lambda statistics: exact(statistics + 1e-6 * torch.eye(len(statistics)).flip(0))


def slow(report):
    if report.steps < 200:
        time.sleep(5)


def impatient(*arguments):
    distributed.PATIENCE = datetime.timedelta(seconds=3)
    torch.distributed.barrier()
    torch.distributed.distributed_c10d._set_pg_timeout(distributed.PATIENCE)
    return run(*arguments)


run, loop._run = loop._run, impatient
quiet = {"report_seconds": 0, "eval_every": 0}
skyjo_agents.train(quiet, out="run", steps=600, td=td, model=users_models.Quirky, callback=slow)
"""


def test_rank_zeros_files_and_weights_count_for_all_however_long_its_callback_takes(tmp_path):
    (tmp_path / "script.py").write_text(UNLIKE_HOSTS)
    for rank in range(2):
        (tmp_path / f"node{rank}").mkdir()
        start = train(
            out=tmp_path / str(rank), model=Quirky, td={"games": 8}, steps=1, eval_every=0, seed=rank, progress=False
        )
        shutil.copy(start.checkpoint, tmp_path / f"node{rank}" / "start.safetensors")
    champion_checkpoint(2).save(tmp_path / "node0" / "opponent.safetensors")
    with two_nodes(tmp_path, program=[tmp_path / "script.py"]) as nodes:
        assert [node.wait(PATIENCE) for node in nodes] == [0, 0]
    states, _ = STATE_FORMAT.read_arrays(tmp_path / "node0" / "run" / runs.STATE)
    first, second = (unpack(state.tobytes(), "cpu")["module"] for state in states.values())
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert same_weights(runs.checkpoints(tmp_path / "node0" / "run")[0], tmp_path / "0")
