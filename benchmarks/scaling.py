"""Training under torchrun: one process against two, each on one core, over this machine's loopback interface.

The share of time spent communicating includes waiting for the slower process. Nothing here crosses a real network.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import cyclopts
import numpy as np

from skyjo_agents import runs


def measure(algo, processes, seconds):
    """Steps a second, and the share of time spent averaging gradients."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = f"--nproc-per-node {processes} --master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}"
    flags = f"--algo {algo} --workers 1 --minutes {seconds / 60}"
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as out:
        command = f"-m torch.distributed.run {launch} -m skyjo_agents train {flags} --out".split()
        subprocess.run([sys.executable, *command, out], check=True, env=os.environ | loopback, stdout=sys.stderr)
        reports = runs.read_metrics(Path(out))
    share = np.mean([report.get("communication_share", 0) for report in reports])
    return reports[-1]["steps"] / reports[-1]["seconds"], share


def main(*algos: str, seconds: float = 20):
    """Measure the named trainers, or td and ppo."""
    print(
        "| trainer | steps a second, one process | two | speed-up | time spent communicating |\n|---|---|---|---|---|"
    )
    for algo in algos or ("td", "ppo"):
        (one, _), (two, share) = measure(algo, 1, seconds), measure(algo, 2, seconds)
        print(f"| `{algo}` | {one:,.0f} | {two:,.0f} | {two / one:.2f}× | {share:.0%} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
