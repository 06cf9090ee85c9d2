"""The size of `skyjo collect`'s data sets, and its peak memory, which must not grow with the matches.

It needs the `minari` extra. `--beside CHECKOUT` takes the full observations from that one.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import minari
from beside import HERE, environment_of


def row(checkout, observation, matches, max_rounds):
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--matches {matches} --max-rounds {max_rounds} --observation {observation}".split()
        command = [sys.executable, "-m", "skyjo_agents", "collect", "greedy", *flags, "--out", f"{folder}/set"]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=sys.stderr, cwd=folder, env=environment_of(checkout))
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("skyjo collect failed")
        peak, took = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), time.perf_counter() - started
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*")) / 1e6
        each = minari.MinariDataset(f"{folder}/set/data")[0].observations["observation"][0].nbytes
    return checkout.name, observation, f"{matches:,}", each, f"{peak:.0f}", f"{took:.0f}", f"{stored:,.0f}"


def main(*sizes: int, max_rounds: int = 1, beside: Path | None = None):
    """Matches have one round by default, or 100,000 of them would take tens of gigabytes."""
    print("| checkout | observation | matches | bytes of one (target: 98) | peak MB | seconds | MB on disk |")
    print("|---|---" + "|--:" * 5 + "|")
    for matches in sizes or (1000, 100_000):
        for case in (HERE, "tokens"), ((beside or HERE).resolve(), "full"):
            print(f"| {' | '.join(map(str, row(*case, matches, max_rounds)))} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
