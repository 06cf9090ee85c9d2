"""The learning targets: each trains with the command line's defaults on all cores, then plays `greedy`.

    python benchmarks/learning.py               # all of them: about 30 minutes
    python benchmarks/learning.py td-2 ppo      # some

Training and evaluation draw their matches from separate series, and no seed here was used to tune anything.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import cyclopts
import psutil

import skyjo_agents
from skyjo_agents.loading import read_checkpoint

MATCHES = 2000
TRAINING_SEED, EVALUATION_SEED = 7101, 7102
MEMORY_TARGET = 1.5  # GB


@dataclass(frozen=True)
class Case:
    flags: str
    minutes: float
    players: int
    target: float | None


CASES = {
    "td-2": Case("--algo td", 1, 2, 0.93),
    "td-4": Case("--algo td", 1, 4, 0.68),
    "sb3": Case("--algo sb3", 3, 2, 0.70),
    "ppo": Case("--algo ppo", 3, 2, 0.70),
    "ppo-mlp": Case("--algo ppo --ppo.network mlp", 3, 2, None),
    "ppo-long": Case("--algo ppo", 20, 2, 0.85),
}


def train(case, minutes, out):
    """Returns the process's memory in GB, twice a second."""
    flags = f"{case.flags} --num-players {case.players} --minutes {minutes} --seed {TRAINING_SEED}".split()
    command = [sys.executable, "-m", "skyjo_agents", "train", "--out", out, *flags]
    process, memory = psutil.Popen(command, stdout=subprocess.DEVNULL), []
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            memory.append(process.memory_info().rss / 1e9)
        time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return memory


def main(*names: str, scale: float = 1.0):
    """Measure the named cases, or all. `scale` multiplies their minutes."""
    if unknown := set(names) - set(CASES):
        sys.exit(f"unknown case {', '.join(sorted(unknown))}: choose from {', '.join(CASES)}")
    print(
        f"| flags | players | minutes | steps | target | won of {MATCHES:,} against `greedy` (95%) | margin a round "
        f"| GB, halfway and peak (target: under {MEMORY_TARGET}) |\n{'|---' * 8}|"
    )
    for name in names or CASES:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as out:
            memory = train(case, case.minutes * scale, out)
            steps = read_checkpoint(out).steps
            (result,) = skyjo_agents.evaluate(
                out, "greedy", matches=MATCHES, seed=EVALUATION_SEED, luck=False, num_players=case.players
            ).results
        low, high = result.win_rate_ci
        target = f"{case.target:.0%}" if case.target else "none"
        print(
            f"| `{case.flags}` | {case.players} | {case.minutes * scale:g} | {steps / 1e6:.1f} M | {target} "
            f"| {result.win_rate:.1%} ({low:.1%} to {high:.1%}) | {result.margin:+.1f} "
            f"| {memory[len(memory) // 2]:.2f}, {max(memory):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    cyclopts.run(main)
