"""Are the champion's chances of winning true? Draws docs/images/calibration.png.

The champion plays itself. Before every turn, each seat's stated chance is set against what followed: its share of the
win, and that share less the luck from then on, which has the same expectation and far less noise.
"""

from pathlib import Path

import cyclopts
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import skyjo_agents
from skyjo_agents.arena.habits import tally
from skyjo_agents.arena.statistics import SHARES, Ratio
from skyjo_agents.value.evaluators.queue import WIN, learners_of
from skyjo_agents.value.search.control_variates import step_luck
from skyjo_agents.value.search.values import win_chances
from skyjo_env import Rules, checks
from skyjo_env.engine.state import CHOOSING, tables_at
from skyjo_env.runner import Runner

SEED = 5303
MATCHES = {2: 400, 4: 400}
EDGES = np.linspace(0, 1, 11)
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "calibration.png"


def measure(players, matches):
    """[what, match, bin]: the count, and the sums of the chances, the shares and the shares less luck."""
    rules, sums = Rules(num_players=players), np.zeros((4, matches, len(EDGES) - 1))
    champion, rows = skyjo_agents.load("champion"), np.arange(matches)
    runner, evaluator = Runner(rules, matches, [champion], record=True), champion.evaluator(rules)
    runner.start(rows, checks.stream(SEED, "evaluate"), rows, np.zeros((matches, players), int))
    runner.run()
    played = runner.match_log()
    for match in range(matches):
        log = played[match : match + 1]
        (_, rounds, steps), (shares,) = log.replay(with_steps=True), tally(log, 1).shares
        turns = np.flatnonzero(steps["table"]["phase"] == CHOOSING)
        chances = win_chances(evaluator, tables_at(steps, turns), learners_of(evaluator, 0, len(turns)))
        chances = chances / chances.sum(axis=1, keepdims=True)
        luck_to_come = step_luck(evaluator, log, rounds, steps)[::-1, :, WIN].cumsum(axis=0)[::-1][turns]
        for what, values in enumerate([1, chances, shares, shares - luck_to_come]):
            sums[what, match] = np.histogram(chances, EDGES, weights=np.broadcast_to(values, chances.shape) * 1.0)[0]
    return sums


def gaps(counts, stated, outcomes):
    """For each bin: the mean stated chance, and how far the outcomes lay above it, with an interval over matches."""
    for index in np.flatnonzero((counts > 0).sum(axis=0) >= 20):
        ratio = Ratio()
        # Shifted by a half, since the interval is that of a share.
        ratio.add(outcomes[:, index] - stated[:, index] + counts[:, index] / 2, counts[:, index])
        yield (
            stated[:, index].sum() / counts[:, index].sum(),
            *(np.array([ratio.estimate, *ratio.interval(SHARES)]) - 0.5),
        )


def main(*, scale: float = 1.0):
    figure = Figure(figsize=(7, 3.4), dpi=130, layout="constrained")
    print("| players | matches | largest gap in a tenth, luck removed (95%; target: 3 points) |\n|---|---|---|")
    for axes, (players, matches) in zip(figure.subplots(1, len(MATCHES), sharey=True), MATCHES.items(), strict=True):
        matches = round(matches * scale)
        counts, stated, raw, adjusted = measure(players, matches)
        axes.axhspan(-0.03, 0.03, color="#009e73", alpha=0.12, linewidth=0, label="within 3 points")
        for outcomes, shift, colour, label in (
            (raw, 0.015, "#999999", "as played"),
            (adjusted, 0, "#0072b2", "luck removed"),
        ):
            chance, gap, low, high = np.transpose(list(gaps(counts, stated, outcomes)))
            axes.errorbar(
                chance + shift, gap, [gap - low, high - gap], fmt="o", markersize=3, color=colour, label=label
            )
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(title=f"{players} players, {matches} matches", xlabel="stated chance of winning", ylim=(-0.15, 0.15))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:+.0f}")
        axes.spines[["top", "right"]].set_visible(False)
        worst = np.abs(gap).argmax()
        gap, low, high = (f"{100 * values[worst]:+.1f}" for values in (gap, low, high))
        print(f"| {players} | {matches} | {gap} ({low} to {high}) |", flush=True)
    figure.axes[0].set_ylabel("won less stated, in points")
    figure.axes[0].legend(frameon=False, loc="lower left", fontsize=8)
    figure.savefig(PICTURE)


if __name__ == "__main__":
    cyclopts.run(main)
