"""Two nodes of one process each, on loopback."""

import contextlib
import os
import socket
import sys
import time

import numpy as np
import psutil
import pytest
import torch
from tiny_runs import ITERATION, TINY_FLAGS, resume

from skyjo_agents import runs
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.folder import STATE_FORMAT
from skyjo_agents.training.state import unpack

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")
PATIENCE = 180


@contextlib.contextmanager
def two_nodes(folder, *flags):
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
            command = [sys.executable, "-m", "torch.distributed.run", *launch.split(), "-m", "skyjo_agents", "train"]
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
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
    first, second = (unpack(state.tobytes()) for state in STATE_FORMAT.read_arrays(run / runs.STATE)[0].values())
    assert all(torch.equal(first["weights"][name], second["weights"][name]) for name in first["weights"])
    assert not np.array_equal(first["batch"]["games"], second["batch"]["games"])
