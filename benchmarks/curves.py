"""Strength against training time for the three trainers, three seeds each. Draws docs/images/learning.png.

Each run has one core, and two run at a time. Afterwards its checkpoints play `greedy`, on matches that it never saw.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import cyclopts
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import skyjo_agents
from skyjo_agents import runs
from skyjo_agents.loading import read_checkpoint

TRAINERS = {
    "td": ("td: value network, self-play", "#0072b2", "o"),
    "ppo": ("ppo: symmetric policy, self-play", "#d55e00", "s"),
    "sb3": ("sb3: MaskablePPO, in a league", "#009e73", "^"),
}
SEEDS = 7201, 7202, 7203
EVALUATION_SEED = 7204
POINTS = 10  # on each curve, after the untrained one
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "learning.png"


def train(folder, algo, seed, seconds):
    out = Path(folder) / f"{algo}-{seed}"
    flags = f"--algo {algo} --seed {seed} --workers 1 --minutes {seconds / 60} --keep {POINTS + 1}"
    flags += f" --save-seconds {min(seconds / POINTS / 3, 10)}"
    subprocess.run(
        [sys.executable, "-m", "skyjo_agents", "train", "--out", out, *flags.split()], check=True, stdout=sys.stderr
    )
    return out


def curve(run, matches):
    """Seconds of training and the result against `greedy`, for each checkpoint."""
    options = {"matches": matches, "seed": EVALUATION_SEED, "luck": False, "progress": False, "workers": 1}
    return [
        (read_checkpoint(path).seconds, skyjo_agents.evaluate(path, "greedy", **options).results[0])
        for path in runs.checkpoints(run).values()
    ]


def draw(curves, matches, picture):
    figure = Figure(figsize=(8, 4.5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for (algo, seed), points in curves.items():
        label, colour, marker = TRAINERS[algo]
        seconds = [second for second, _ in points]
        style = {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1.2}
        axes.plot(
            seconds, [result.win_rate for _, result in points], label=label if seed == SEEDS[0] else None, **style
        )
        low, high = np.transpose([result.win_rate_ci for _, result in points])
        axes.fill_between(seconds, low, high, color=colour, alpha=0.12, linewidth=0)
    axes.axhline(0.5, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel="seconds of training on one core", ylabel="matches won against greedy", xlim=(0, None), ylim=(0, 1))
    axes.set_title(f"Two players; a line per seed, {matches:,} matches a point, 95% intervals", fontsize=10)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.legend(loc="lower right", frameon=False)
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)


def main(*, seconds: float = 20, matches: int = 300, at_once: int = 2, picture: Path = PICTURE):
    """Train each trainer and seed for `seconds`, `at_once` at a time."""
    jobs = list(product(TRAINERS, SEEDS))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(at_once) as pool:
        trained = list(pool.map(lambda job: train(folder, *job, seconds), jobs))
        curves = {job: curve(run, matches) for job, run in zip(jobs, trained, strict=True)}
    draw(curves, matches, picture)
    print(
        f"| trainer | won of {matches:,} against `greedy` after {seconds:g} s on one core, by seed (95%) |\n|---|---|"
    )
    for algo in TRAINERS:
        finals = [curves[algo, seed][-1][1] for seed in SEEDS]
        cells = [
            f"{result.win_rate:.1%} ({result.win_rate_ci[0]:.1%} to {result.win_rate_ci[1]:.1%})" for result in finals
        ]
        print(f"| `{algo}` | {', '.join(cells)} |")


if __name__ == "__main__":
    cyclopts.run(main)
