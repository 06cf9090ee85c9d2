"""Kills training at 50 random moments, shared among the trainers. Each time the run must load, and then resume.

The runs save after every iteration, so that many kills land within a save. One in five comes while the process is
still starting. At the end each run must equal an unbroken one, weight for weight.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np

import skyjo_agents
from skyjo_agents import runs
from skyjo_agents.loading import read_checkpoint

# Small iterations, so that saving takes much of the time.
TRAINERS = {
    "td": {"games": 16},
    "sarsa": {"games": 64},
    "ppo": {"games": 16, "minibatches": 2},
    "sb3": {"games": 16, "minibatches": 2},
}
PATIENCE = 300  # seconds for a process to start, compile and save


def train_until(end, **settings):
    skyjo_agents.train(settings, lambda report: report.steps >= end, report_seconds=0, progress=False)


def kill_once(run, generator):
    before = max(runs.checkpoints(run))
    command = [sys.executable, "-m", "skyjo_agents", "train", "--out", run, "--resume"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            if generator.random() < 0.2:
                time.sleep(generator.uniform(0, 4))
            else:
                deadline = time.monotonic() + PATIENCE
                while process.poll() is None and max(runs.checkpoints(run), default=0) <= before:
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"{run} made no progress")
                    time.sleep(0.01)
                time.sleep(generator.uniform(0, 0.5))
            if process.poll() is not None:
                raise RuntimeError(f"{run} did not resume: {process.stderr.read()}")
        finally:
            process.kill()
    for path in runs.checkpoints(run).values():
        skyjo_agents.load(path)


def soak(algo, kills, folder, generator):
    """Whether the run ends with an unbroken one's weights, and with the same steps in its log."""
    settings = {"algo": algo, algo: TRAINERS[algo], "steps": 10**9, "workers": 1, "keep": 4}
    killed, unbroken = folder / "killed", folder / "unbroken"
    train_until(1, out=killed, save_seconds=0, **settings)
    for _ in range(kills):
        kill_once(killed, generator)
    train_until(0, out=killed, resume=True)
    train_until(read_checkpoint(killed).steps, out=unbroken, **settings)
    ours, theirs = read_checkpoint(killed).tensors, read_checkpoint(unbroken).tensors
    logs = [[report["steps"] for report in runs.read_metrics(run)] for run in (killed, unbroken)]
    return all(np.array_equal(ours[name], theirs[name]) for name in ours), logs[0] == logs[1]


def main(*, kills: int = 50, seed: int = 0):
    """A run that fails to load or resume ends this with an error."""
    print("| trainer | kills, all survived | weights as if unbroken | log as if unbroken |\n|---|---|---|---|")
    generator, sound = random.Random(seed), True
    for position, algo in enumerate(TRAINERS):
        share = len(range(position, kills, len(TRAINERS)))
        with tempfile.TemporaryDirectory() as folder:
            same = soak(algo, share, Path(folder), generator)
        print(f"| `{algo}` | {share} | {' | '.join('yes' if equal else 'NO' for equal in same)} |", flush=True)
        sound &= all(same)
    sys.exit(not sound)


if __name__ == "__main__":
    cyclopts.run(main)
