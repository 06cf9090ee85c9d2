"""Each trainer with the command line's defaults, on all cores and over seeds, and then against `greedy` and `expert`.

    python benchmarks/learning.py               # all of them: about an hour
    python benchmarks/learning.py td ppo        # some
    python benchmarks/learning.py td --beside ../last-release    # and another checkout in the same run

Training and evaluation draw their matches from separate series, and no seed here was used to tune anything.
"""

import contextlib
import runpy
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import cyclopts
import psutil
from beside import HERE, environment_of

import skyjo_agents
from skyjo_agents.arena.wording import percent_range
from skyjo_agents.loading import read_checkpoint

MATCHES, OPPONENTS = 2000, ("greedy", "expert")
FIRST_SEED, EVALUATION_SEED = 7101, 7100
MEMORY_TARGET = 1.5  # GB


@dataclass(frozen=True)
class Case:
    algo: str
    minutes: float
    target: str
    model: str | None = None
    players: int = 2
    seeds: int = 3

    def example_in(self, checkout):
        return checkout / "examples" / f"{self.model.partition(':')[0]}.py"

    def flags(self, checkout):
        """An example takes tokens if that checkout's does."""
        if not self.model:
            return f"--algo {self.algo}"
        tokens = "--observation tokens" in self.example_in(checkout).read_text(encoding="utf-8")
        return f"--algo {self.algo} --model {self.model}" + " --observation tokens" * tokens


CASES = {
    "td": Case("td", 0.5, "70% against `expert`"),
    "td-4": Case("td", 1, "68% against `greedy`", players=4, seeds=1),
    "sarsa-quick": Case("sarsa", 0.25, "50% against `expert`"),
    "sarsa": Case("sarsa", 3, "68% against `expert`"),
    "ppo": Case("ppo", 3, "63% against `expert`"),
    "sb3": Case("sb3", 3, "35% against `expert`"),
    "value": Case("td", 3, "65% against `expert`", "value_mlp:ValueMLP"),
    "transformer": Case("ppo", 5, "50% against `expert`", "transformer:CardTransformer"),
    "gru": Case("ppo", 5, "60% against `greedy`", "gru:GRUPolicy", seeds=1),
    "expert-iteration": Case("expert_iteration:ExpertIteration", 5, "", seeds=1),
}


def train(checkout, case, minutes, seed, out):
    """Returns the process's peak memory in GB."""
    flags = f"{case.flags(checkout)} --num-players {case.players} --minutes {minutes} --seed {seed}".split()
    command = [sys.executable, "-m", "skyjo_agents", "train", "--out", out, *flags]
    place = {"cwd": checkout / "examples", "env": environment_of(checkout)}
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, **place), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss / 1e9)
        time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def row(checkout, case, minutes, seed):
    model = case.model and runpy.run_path(case.example_in(checkout))[case.model.partition(":")[2]]
    if ":" in case.algo:
        module, trainer = case.algo.split(":")
        model = runpy.run_path(checkout / "examples" / f"{module}.py")[trainer]
    with tempfile.TemporaryDirectory() as out:
        peak, agent = train(checkout, case, minutes, seed, out), skyjo_agents.load(out, model=model)
        options = {"matches": MATCHES, "seed": EVALUATION_SEED, "luck": False, "num_players": case.players}
        wins = [percent_range(*each.wins) for each in skyjo_agents.evaluate(agent, OPPONENTS, **options).results]
        steps = f"{read_checkpoint(out).steps / 1e6:.1f} M"
    label = f"`{case.flags(checkout)}`" + ("" if checkout == HERE else f", in {checkout.name}")
    return label, case.players, f"{minutes:g}", seed, steps, *wins, case.target, f"{peak:.2f}"


def main(*names: str, scale: float = 1.0, beside: Path | None = None):
    """Measure the named cases, or all. `scale` multiplies their minutes, but not those of the checkout `beside`."""
    if unknown := set(names) - set(CASES):
        sys.exit(f"unknown case {', '.join(sorted(unknown))}: choose from {', '.join(CASES)}")
    wins = " | ".join(f"won of {MATCHES:,} against `{name}` (95%)" for name in OPPONENTS)
    print(f"| flags | players | minutes | seed | steps | {wins} | target | peak GB (target: under {MEMORY_TARGET}) |")
    print("|---" * 9 + "|")
    scales = {HERE: scale} | ({beside.resolve(): 1.0} if beside else {})
    for case in (CASES[name] for name in names or CASES):
        for seed in range(FIRST_SEED, FIRST_SEED + case.seeds):
            for checkout, share in scales.items():
                print(f"| {' | '.join(map(str, row(checkout, case, case.minutes * share, seed)))} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
