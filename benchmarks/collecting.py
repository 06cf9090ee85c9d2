"""Peak memory of `skyjo collect`, which must not grow with the matches. It needs the `minari` extra."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts


def main(*sizes: int, max_rounds: int = 1):
    """Matches have one round by default, or 100,000 of them would take tens of gigabytes."""
    print("| matches | peak MB | seconds | GB on disk |\n|--:|--:|--:|--:|")
    for matches in sizes or (1000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--matches", str(matches), "--max-rounds", str(max_rounds), "--out", f"{folder}/data"]
            command, started = [sys.executable, "-m", "skyjo_agents", "collect", "greedy", *flags], time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
            if status:
                sys.exit("skyjo collect failed")
            peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            stored = sum(path.stat().st_size for path in Path(folder).rglob("*")) / 1e9
            print(f"| {matches:,} | {peak:.0f} | {time.perf_counter() - started:.0f} | {stored:.2f} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
