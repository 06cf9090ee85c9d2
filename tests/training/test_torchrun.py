"""Two processes on loopback. A launch takes seconds, so one test has only two."""

import contextlib
import os
import socket
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from tiny_runs import ITERATION, TINY_FLAGS, resume, same_weights, train_small

from skyjo_agents import runs
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.folder import STATE_FORMAT
from skyjo_agents.training.state import unpack
from skyjo_agents.value.champion import champion_checkpoint
from users_models import Quirky

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")
PATIENCE = 180


SCRIPT = """
import datetime, os, sys, time
import torch, skyjo_agents, users_models
from skyjo_agents.cli import main
from skyjo_agents.training import loop, distributed
from skyjo_agents import soap

os.chdir("node" + os.environ["RANK"])
main(["train", "--out", "killed", "--resume", "--steps", sys.argv[1]])
time.sleep(os.environ["RANK"] == "0")  # meanwhile the other finds the last run's address, as after a restart
main("train --out own --algo users_trainers:Reinforce --steps 16 --eval-every 0".split())
main("train --out sarsa --algo sarsa --num-players 5 --sarsa.games 4 --steps 400 --eval-every 0".split())

td = {"games": 8, "minibatch": 64, "init": "../start" + os.environ["RANK"], "opponent": "opponent.safetensors"}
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
skyjo_agents.train(quiet, out="unlike", steps=600, td=td, model=users_models.Quirky, callback=slow)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def torchrun(folder, port, *arguments):
    loopback = f"--master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}".split()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    command = [sys.executable, "-m", "torch.distributed.run", *loopback, *map(str, arguments)]
    node = psutil.Popen(command, cwd=folder, env=environment)
    try:
        yield node
    finally:
        if node.poll() is None:
            for process in [*node.children(), node]:
                process.kill()
            node.wait()


def train_two_nodes_and_kill_one(folder):
    port, nodes = free_port(), []
    program = "-m", "skyjo_agents", "train", "--out", "killed", "--minutes", 10, "--save-seconds", 0, *TINY_FLAGS
    with contextlib.ExitStack() as stack:
        for rank in range(2):
            launch = torchrun(folder / f"node{rank}", port, "--nnodes", 2, "--node-rank", rank, *program)
            nodes.append(stack.enter_context(launch))
        deadline = time.monotonic() + PATIENCE
        while len(runs.checkpoints(folder / "node0" / "killed")) < 4:
            assert all(node.poll() is None for node in nodes) and time.monotonic() < deadline
            time.sleep(0.02)
        nodes[1].children()[0].kill()
        assert all(node.wait(PATIENCE) != 0 for node in nodes)


def states_of(run):
    return [unpack(state.tobytes(), "cpu") for state in STATE_FORMAT.read_arrays(run / runs.STATE)[0].values()]


def check_the_resumed_run(run, end):
    reports = runs.read_metrics(run)
    assert [report["steps"] for report in reports] == list(range(2 * ITERATION, end + 1, 2 * ITERATION))
    assert all(0 < report["communication_share"] < 1 for report in reports)
    assert not np.array_equal(*(state["trainer"]["batch"]["games"] for state in states_of(run)))
    with pytest.raises(ValueError, match="trained by 2"):
        resume(run)


def check_that_a_users_trainer_with_an_int16_buffer_learnt_from_every_rank(run):
    before, after = (read_checkpoint(path).tensors["bias"] for path in runs.checkpoints(run).values())
    # Adam's first step moves a weight by the whole rate. Where the two ranks' gradients disagree, the mean stays.
    assert {0, 1} <= set(np.round(abs(after - before)[12:24] / 0.01).tolist())


def test_two_processes_train_as_one_survive_a_kill_and_go_on_to_further_runs(tmp_path):
    """Each has a working directory of its own, as if on a host of its own."""
    for rank in range(2):
        (tmp_path / f"node{rank}").mkdir()
        train_small(tmp_path / f"start{rank}", "td", Quirky, steps=1, seed=rank)
    champion_checkpoint(2).save(tmp_path / "node0" / "opponent.safetensors")
    train_two_nodes_and_kill_one(tmp_path)
    killed, own, unlike = (tmp_path / "node0" / name for name in ("killed", "own", "unlike"))
    end = read_checkpoint(killed).steps + 6 * ITERATION
    (tmp_path / "script.py").write_text(SCRIPT)
    with torchrun(tmp_path, free_port(), "--nproc-per-node", 2, "script.py", end) as node:
        assert node.wait(PATIENCE) == 0

    assert not list((tmp_path / "node1").iterdir())
    check_the_resumed_run(killed, end)
    check_that_a_users_trainer_with_an_int16_buffer_learnt_from_every_rank(own)
    # Rank 0's files and weights count for all, however long its callback takes and however the others round.
    assert same_weights(runs.checkpoints(unlike)[0], tmp_path / "start0")
    for run in killed, own, unlike, tmp_path / "node0" / "sarsa":
        first, second = (state["module"] for state in states_of(run))
        assert all(torch.equal(first[name], second[name]) for name in first)


def test_only_a_lost_connection_is_called_one():
    for message, said in ("Connection closed by peer", "lost touch"), ("Invalid scalar type", "Invalid scalar type"):
        with pytest.raises((ConnectionError, ValueError), match=said), ProcessGroup()._communicating():
            raise RuntimeError(message)
