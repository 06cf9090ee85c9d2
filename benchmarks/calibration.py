"""Are the champion's chances of winning true? Draws docs/images/calibration.png.

The champion plays itself. Before every turn, each seat's stated chance is set against what followed: its share of the
win, and that share less the luck from then on, which has the same expectation and far less noise.
"""

from pathlib import Path

import cyclopts
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from skyjo_agents.value.inference import OUTLOOK, SHEET, WIN, appraise, begin, clear
from skyjo_agents.value.moves import PLAN, choose

import skyjo_agents
from skyjo_agents.arena.statistics import SHARES, Ratio
from skyjo_agents.search.control_variates import add_deal_luck, end_round_with_luck, move_with_luck
from skyjo_env import Game, Rules
from skyjo_env.engine.rules import win_share
from skyjo_env.engine.state import CHOOSING, OVER, REVEAL
from skyjo_env.jit import assign, kernel, scratch

SEED = 5303
MATCHES = {2: 400, 4: 400, 8: 900}
EDGES = np.linspace(0, 1, 11)
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "calibration.png"


@kernel
def play_match(weights, games, stated, luck_so_far, shares):
    """Returns the number of turns. The entry of `luck_so_far` after the last of them is the whole match's."""
    game, sheet, plan, luck, turns = games[0], scratch(SHEET), scratch(PLAN), scratch(OUTLOOK), 0
    begin(sheet)
    clear(luck)
    while game.table.phase != OVER:
        if game.table.phase == CHOOSING and turns < len(stated) - 1:
            appraise(weights, sheet, game.table, stated[turns])
            assign(luck_so_far[turns], luck)
            turns += 1
        add_deal_luck(weights, sheet, game.table, luck)
        move_with_luck(weights, sheet, game, choose(weights, sheet, game.table, False, plan), plan, luck)
        if game.table.phase == REVEAL:
            end_round_with_luck(weights, sheet, game, 225, luck)
    assign(luck_so_far[turns], luck)
    for seat in range(len(shares)):
        shares[seat] = win_share(game.table, seat)
    return turns


def measure(players, matches):
    """[what, match, bin]: the count, and the sums of the chances, the shares and the shares less luck."""
    rules, sums = Rules(num_players=players), np.zeros((4, matches, len(EDGES) - 1))
    weights = skyjo_agents.load("champion").network.weights(rules)
    (stated, luck), shares = np.zeros((2, 20_000), OUTLOOK), np.zeros(players)
    for match in range(matches):
        turns = play_match(weights, Game(rules, SEED, match=match, purpose="evaluate").state, stated, luck, shares)
        chances, lucks = stated["of"][:turns, :players, WIN], luck["of"][: turns + 1, :players, WIN]
        chances = chances / chances.sum(axis=1, keepdims=True)  # as `win_chances` scales them
        for what, values in enumerate([1, chances, shares, shares - (lucks[-1] - lucks[:-1])]):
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
    figure = Figure(figsize=(9.5, 3.6), dpi=130, layout="constrained")
    print("| players | matches | largest gap in a tenth, luck removed (95%; target: 3 points) |\n|---|---|---|")
    for axes, (players, matches) in zip(figure.subplots(1, 3, sharey=True), MATCHES.items(), strict=True):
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
