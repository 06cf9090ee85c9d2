"""The champion's results, on a seed that was used neither to train nor to choose it.

    python benchmarks/champion.py                  # all parts: about 35 minutes on one core
    python benchmarks/champion.py greedy expert    # some

`baselines/` holds two runs of recipes/baseline.toml, which are fixed yardsticks: never train them anew.
"""

import time
from pathlib import Path

import cyclopts
import numpy as np

import skyjo_agents
from skyjo_env import Game, Rules

SEED = 5202
BASELINES = Path(__file__).parent / "baselines"
VARIANTS = {
    "Speed": {"target_score": 50},
    "Marathon to 150": {"target_score": 150},
    "Marathon to 200": {"target_score": 200},
    "No Penalty": {"penalty": "off"},
    "a tie is doubled": {"penalty": "tied_or_beaten"},
    "one round": {"max_rounds": 1},
    "Row Elimination": {"clear_rows": True},
}
HEADER = "| against | players | matches | target | won | won, luck removed | margin a round |\n" + "|---" * 7 + "|"
app = cyclopts.App(help=__doc__)


def share(value, interval):
    return f"{value:.1%} ({100 * interval.low:.1f}–{100 * interval.high:.1f})"


def row(label, opponent, players, matches, target, workers, agent="champion", **rules):
    (result,) = skyjo_agents.evaluate(
        agent,
        opponent,
        matches=matches,
        seed=SEED,
        luck=True,
        progress=False,
        workers=workers,
        num_players=players,
        **rules,
    ).results
    print(
        f"| {label} | {players} | {matches:,} | {target} | {share(result.win_rate, result.win_rate_ci)} "
        f"| {share(result.adjusted_win_rate, result.adjusted_win_rate_ci)} "
        f"| {result.margin:+.2f} ± {result.margin_ci.high - result.margin:.2f} |",
        flush=True,
    )


def baseline(workers):
    print(HEADER)
    row("the baseline", BASELINES / "baseline-2.safetensors", 2, 2000, "56%", workers)
    row("the baseline", BASELINES / "baseline-4.safetensors", 4, 1600, "30%", workers)


def greedy(workers):
    print(HEADER)
    row("`greedy`", "greedy", 2, 3000, "97%", workers)
    row("`greedy`", "greedy", 4, 1600, "80%", workers)


def expert(workers):
    print(HEADER)
    for players in range(2, 9):
        row("`expert`", "expert", players, players * (170 // players), f"over {1 / players:.1%}", workers)
    for name, rules in VARIANTS.items():
        for players in 2, 4:
            row(f"`expert`, {name}", "expert", players, 120, f"over {1 / players:.0%}", workers, **rules)


def search(workers):
    print(HEADER)
    row("`champion`, as `champion-search`", "champion", 2, 400, "over 50%; aim 53%", workers, "champion-search")


def turn_limit(workers):
    print(
        "| players | rounds of self-play | at the turn limit (target: under 0.1%) | turns a round |\n"
        + "|---" * 4
        + "|"
    )
    for players, matches in (2, 600), (4, 400), (8, 100):
        options = {"matches": matches, "seed": SEED, "luck": False, "habits": True, "progress": False}
        (result,) = skyjo_agents.evaluate(
            "champion", "champion", workers=workers, num_players=players, **options
        ).results
        rounds, limited, turns = result.habits.rounds, result.habits.turn_limit, result.habits.turns_per_round
        print(f"| {players} | {rounds:,} | {round(rounds * limited)} ({limited:.2%}) | {turns:.1f} |")


def speed(_):
    print("| agent | players | moves | mean ms of `act` | 99th percentile | slowest | target |\n" + "|---" * 7 + "|")
    for name, moves, target in ("champion", 3000, 0.3), ("champion-search", 400, 50):
        agent = skyjo_agents.load(name)
        for players in 2, 4, 8:
            times, game = [], None
            while len(times) <= moves:
                if game is None or game.over:
                    game = Game(Rules(num_players=players), SEED, match=len(times))
                view, started = game.view(game.player), time.perf_counter()
                action = agent.act(view)
                times.append(1000 * (time.perf_counter() - started))
                game.step(action)
            mean, high, slowest = np.mean(times[1:]), *np.percentile(times[1:], [99, 100])  # the first call compiles
            print(
                f"| `{name}` | {players} | {moves:,} | {mean:.2f} | {high:.2f} | {slowest:.2f} | {target} |", flush=True
            )


PARTS = {part.__name__: part for part in (baseline, greedy, expert, search, turn_limit, speed)}


@app.default
def main(*parts: str, workers: int | None = None):
    for name in parts or PARTS:
        PARTS[name](workers)
        print()


if __name__ == "__main__":
    app()
