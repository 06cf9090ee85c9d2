"""This checkout beside another, such as a `git worktree` of the last release: the champion's moves, and speed.

    python benchmarks/beside.py ../skyjo-0.2.0

The two take turns, each in a process of its own. A figure is the best of the passes, by CPU time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts

HERE = Path(__file__).resolve().parents[1]
TARGET, MOVE_TARGET = 0.9, 1 / 1.5  # of the other's rate; the champion's move may take half as long again
app = cyclopts.App(help=__doc__)


def seconds(function, *arguments, **keywords):
    started = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - started


def views_of_matches(players, count):
    import skyjo_env

    views, bot = [], skyjo_env.Bot("expert")
    while len(views) < count:
        game = skyjo_env.Game(skyjo_env.Rules(num_players=players), seed=len(views))
        while not game.over:
            views.append(game.view(game.player))
            game.step(bot.act(views[-1]))
    return views[:count]


@app.command(show=False)
def probe():
    """Uses only what the user docs show, so that it runs on either checkout."""
    import skyjo_agents

    champion, rates, moves = skyjo_agents.load("champion"), {}, []
    for players in 2, 4:
        views = views_of_matches(players, 10_000)
        champion.act(views[0])
        rates[f"`champion.act`, {players} players"] = len(views) / seconds(moves.extend, map(champion.act, views))
        options = {"luck": True, "workers": 1, "progress": False, "num_players": players}
        skyjo_agents.evaluate("greedy", "greedy", matches=1, **options)
        matches = 400 // players**2
        luck = seconds(skyjo_agents.evaluate, "greedy", "greedy", matches=matches, **options)
        rates[f"luck of matches, {players} players"] = matches / luck
    for name, td, steps in (
        ("default", {}, 100_000),
        ("champion's", {"init": "champion", "learning_rate": 1e-4}, 15_000),
    ):
        with tempfile.TemporaryDirectory() as out:
            run = skyjo_agents.train(out=out, steps=steps, workers=1, td=td, progress=False)
        rates[f"`td` turns, the {name} network, by the run's clock"] = run.steps / run.seconds
    print(json.dumps({"rates": rates, "moves": moves}))


def environment_of(checkout):
    """In which a process imports that checkout, and not the installed one."""
    if not (checkout / "agents" / "skyjo_agents").is_dir():
        sys.exit(f"{checkout} is no checkout: it has no agents/skyjo_agents")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "agents")])}


def run_probe(checkout):
    command = [sys.executable, __file__, "probe"]
    return json.loads(subprocess.run(command, env=environment_of(checkout), check=True, stdout=subprocess.PIPE).stdout)


@app.default
def main(other: Path, *, passes: int = 2):
    ours, theirs = zip(*((run_probe(HERE), run_probe(other.resolve())) for _ in range(passes)), strict=True)
    print("| a second | this checkout | the other | ratio | target |\n|---|--:|--:|--:|--:|")
    for name in ours[0]["rates"]:
        rate, base = (max(each["rates"][name] for each in side) for side in (ours, theirs))
        target = MOVE_TARGET if "champion.act" in name else TARGET
        print(f"| {name} | {rate:,.1f} | {base:,.1f} | {rate / base:.2f}× | {target:.2f}× |")
    differing = sum(one != another for one, another in zip(ours[0]["moves"], theirs[0]["moves"], strict=True))
    print(f"\nThe champion's move differs in {differing} of {len(ours[0]['moves']):,} positions.")


if __name__ == "__main__":
    app()
