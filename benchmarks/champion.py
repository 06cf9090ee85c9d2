"""The champion's results, on a seed that was used neither to train nor to choose it.

python benchmarks/champion.py                  # all parts: over an hour on one core
python benchmarks/champion.py greedy expert    # some
"""

import time

import cyclopts
import numpy as np

import skyjo_agents
from skyjo_agents.arena.wording import percent_range, points_range
from skyjo_env import Game, Rules

SEED = 5202
VARIANTS = {
    "Speed": {"target_score": 50},
    "Marathon to 150": {"target_score": 150},
    "Marathon to 200": {"target_score": 200},
    "No Penalty": {"penalty": "off"},
    "a tie is doubled": {"penalty": "tied_or_beaten"},
    "one round": {"max_rounds": 1},
    "Row Elimination": {"clear_rows": True},
}
HEADER = "| against | players | matches | target | won (95%) | margin a round |\n" + "|---" * 6 + "|"
app = cyclopts.App(help=__doc__)


def row(label, opponent, players, matches, target, workers, agent="champion", luck=True, **rules):
    options = {"matches": matches, "seed": SEED, "luck": luck, "progress": False, "workers": workers}
    (result,) = skyjo_agents.evaluate(agent, opponent, num_players=players, **options, **rules).results
    cells = percent_range(*result.wins), points_range(result.margin, result.margin_ci)
    print(f"| {label} | {players} | {matches:,} | {target} | {' | '.join(cells)} |", flush=True)


def greedy(workers):
    print(HEADER)
    for players, target in (2, "97%"), (4, "80%"):
        row("`greedy`", "greedy", players, 2000, target, workers, luck=False)


def expert(workers):
    print(HEADER)
    for players in 2, 4, 8:
        row("`expert`", "expert", players, 2000, f"over {1 / players:.1%}", workers, luck=players == 2)


def variants(workers):
    print(HEADER)
    for name, rules in VARIANTS.items():
        for players in 2, 4:
            row(f"`expert`, {name}", "expert", players, 120, f"over {1 / players:.0%}", workers, luck=False, **rules)


def former(workers):
    print(HEADER)
    for players, matches in {2: 2000, 3: 400, 4: 2000, 5: 250, 6: 250, 7: 250, 8: 250}.items():
        target = {2: "51%", 4: "26%"}.get(players, f"{1 / players:.1%}")
        row("`champion-v1`", "champion-v1", players, matches, target, workers)


def search(workers):
    print(HEADER)
    for players, matches, target in (2, 300, "53%"), (4, 200, "27.5%"):
        row("`champion-v1`, as `champion-search`", "champion-v1", players, matches, target, workers, "champion-search")


def turn_limit(workers):
    print(
        "| players | rounds of self-play | at the turn limit (target: under 0.1%) | turns a round |\n"
        + "|---" * 4
        + "|"
    )
    for players, matches in (2, 300), (4, 200), (8, 60):
        options = {"matches": matches, "seed": SEED, "luck": False, "habits": True, "progress": False}
        (result,) = skyjo_agents.evaluate(
            "champion", "champion", workers=workers, num_players=players, **options
        ).results
        rounds, limited, turns = result.habits.rounds, result.habits.turn_limit, result.habits.turns_per_round
        print(f"| {players} | {rounds:,} | {round(rounds * limited)} ({limited:.2%}) | {turns:.1f} |")


def speed(_):
    print("| agent | players | moves | mean ms of `act` | 99th percentile | slowest | target |\n" + "|---" * 7 + "|")
    for name, moves, target in ("champion", 3000, 0.3), ("champion-search", 1000, 50):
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


PARTS = {part.__name__: part for part in (greedy, expert, variants, former, search, turn_limit, speed)}


@app.default
def main(*parts: str, workers: int | None = None):
    for name in parts or PARTS:
        PARTS[name](workers)
        print()


if __name__ == "__main__":
    app()
