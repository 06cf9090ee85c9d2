"""This checkout beside another, such as a `git worktree` of the last release: the champion's moves, and speed.

    python benchmarks/beside.py ../last-release [--parts environments champion td]
    python benchmarks/beside.py tokens ../last-release       # this one's tokens, beside the other's floats
    python benchmarks/beside.py first-run ../last-release    # `make run` with nothing compiled, by the clock

The two take turns, each in a process of its own. A figure is the best of the passes, by CPU time.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, get_args

import cyclopts
import numpy as np

HERE = Path(__file__).resolve().parents[1]
TARGET = 0.95  # of the other's rate
Part = Literal["environments", "champion", "td"]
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


def batch_rate(**options):
    import skyjo_env

    batch, bot = skyjo_env.Batch(skyjo_env.Rules(num_players=4), 1024, seed=0, **options), skyjo_env.Bot("random", 0)
    batch.reset()
    times = [seconds(batch.step, bot.act_batch(batch.views())) for _ in range(1200)]
    return 1024 / np.mean(times[200:])  # once the games are out of step with each other


def replay_rate(size, steps, clock=time.process_time, **options):
    """With actions chosen beforehand, as in engine.py, so that nothing else passes through the processor's cache."""
    import skyjo_env

    batch, bot = skyjo_env.Batch(skyjo_env.Rules(num_players=4), size, **options), skyjo_env.Bot("random", 0)
    batch.reset(seed=0)
    script = []
    for _ in range(200 + steps):
        script.append(bot.act_batch(batch.views()))
        batch.step(script[-1])
    batch.reset(seed=0)
    for index, actions in enumerate(script):
        if index == 200:
            started = clock()
        _kept = batch.step(actions)  # as a caller holds one step while it makes the next
    return size * steps / (clock() - started)


def batches(observation="full"):
    return {
        "`Batch` of 1,024": replay_rate(1024, 1000, observation=observation),
        "the same with transitions": replay_rate(1024, 1000, observation=observation, transitions=True),
        "`Batch` of 1,024, with a bot reading its views between steps": batch_rate(observation=observation),
        "that with transitions": batch_rate(observation=observation, transitions=True),
    }, []


def gymnasium_rate(env, games, steps):
    generator, info, spent = np.random.default_rng(0), env.reset(seed=0)[1], []
    for _ in range(steps):
        actions = (info["action_mask"] * (1 + generator.random(info["action_mask"].shape))).argmax(axis=-1)
        started = time.process_time()
        _, _, ended, _, info = env.step(actions)
        spent.append(time.process_time() - started)
        if games == 1 and ended:
            info = env.reset()[1]
    return games / np.mean(spent[steps // 5 :])


def aec_rate():
    import skyjo_env

    env, generator, script = skyjo_env.env(num_players=4), np.random.default_rng(0), []

    def play(choose):
        for match in range(200):
            env.reset(seed=match)
            for _ in env.agent_iter():
                observation, _, over, _, _ = env.last()
                env.step(choose(observation, over))

    def at_random(observation, over):
        script.append(None if over else int(generator.choice(np.flatnonzero(observation["action_mask"]))))
        return script[-1]

    play(at_random)
    actions = iter(script)
    return len(script) / seconds(play, lambda *_: next(actions))


def environments():
    import gymnasium

    vector = partial(gymnasium.make_vec, "skyjo_env:Skyjo-v0", 1024)
    return {
        "`Batch`": batch_rate(),
        "`Batch` with transitions": batch_rate(transitions=True),
        "the AEC loop": aec_rate(),
        "`Skyjo-v0`": gymnasium_rate(gymnasium.make("skyjo_env:Skyjo-v0"), 1, 15_000),
        "its vector form against `greedy`": gymnasium_rate(vector(), 1024, 1000),
        "its vector form against `expert`": gymnasium_rate(vector(opponents="expert"), 1024, 200),
    }, []


def champion():
    import skyjo_agents

    rates, moves = {}, []
    for name, count in ("champion", 4000), ("champion-search", 100):
        agent = skyjo_agents.load(name)
        for players in 2, 4, 8:
            views = views_of_matches(players, count)
            moves += map(agent.act, views[:: count // 20])  # loads the compiled code
            rates[f"`{name}`'s moves, {players} players"] = count / seconds(moves.extend, map(agent.act, views))
    for players in 2, 4:
        options = {"luck": True, "workers": 1, "progress": False, "num_players": players}
        skyjo_agents.evaluate("greedy", "greedy", matches=1, **options)
        matches = 200 // players**2
        luck = seconds(skyjo_agents.evaluate, "greedy", "greedy", matches=matches, **options)
        rates[f"luck of matches, {players} players"] = matches / luck
    return rates, moves


def td():
    import skyjo_agents

    # The sizes are spelt out, so that both checkouts do the same work whatever their defaults.
    sizes = {"games": 256, "positions": 16, "epochs": 1}
    small = sizes | {"inputs": "match", "width": 64, "gated": False}
    networks = {"small": (small, 100_000), "champion's": (sizes | {"init": "champion", "learning_rate": 1e-4}, 15_000)}
    rates = {}
    for name, (settings, steps) in networks.items():
        with tempfile.TemporaryDirectory() as out:
            run = skyjo_agents.train(out=out, steps=steps, workers=1, td=settings, progress=False)
        rates[f"`td` turns, the {name} network, by the run's clock"] = run.steps / run.seconds
    return rates, []


@app.command(show=False)
def probe(part: str, *arguments: str):
    """Print a part's rates and moves. It uses only what the manual shows, so that it runs on either checkout."""
    print(json.dumps(globals()[part](*arguments)))


def environment_of(checkout):
    """In which a process imports that checkout, and not the installed one."""
    if not (checkout / "agents" / "skyjo_agents").is_dir():
        sys.exit(f"{checkout} is no checkout: it has no agents/skyjo_agents")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "agents")])}


def run_probe(checkout, *arguments):
    command = [sys.executable, __file__, "probe", *arguments]
    return json.loads(subprocess.run(command, env=environment_of(checkout), check=True, stdout=subprocess.PIPE).stdout)


def print_ratios(turns):
    for name in turns[0][0][0]:
        rate, base = (max(rates[name] for rates, _ in side) for side in zip(*turns, strict=True))
        print(f"| {name} | {rate:,.1f} | {base:,.1f} | {rate / base:.2f}× |", flush=True)


@app.command
def tokens(other: Path, *, passes: int = 3):
    """This checkout's tokens beside the other's floats, and two workers beside one by the clock."""
    print("| steps a second | tokens | the other's floats | ratio (targets 3×, and 4× with transitions) |")
    print("|---|--:|--:|--:|")
    turns = [(run_probe(HERE, "batches", "tokens"), run_probe(other.resolve(), "batches")) for _ in range(passes)]
    print_ratios(turns)
    print("\n| steps a second | two workers | one | ratio (target 1.7×) |\n|---|--:|--:|--:|")
    for size in 1024, 4096, 16_384:
        rate = partial(replay_rate, size, 2**21 // size, time.perf_counter, observation="tokens")
        name = f"`Batch` of {size:,}, tokens"
        print_ratios([[({name: rate(workers=workers)}, []) for workers in (2, 1)] for _ in range(passes)])


@app.command
def first_run(other: Path):
    """`make run` in each checkout, with this interpreter's packages and an empty cache of compiled code."""
    for checkout in HERE, other.resolve():
        with tempfile.TemporaryDirectory() as folder:
            command = ["make", "--old-file=setup", "run", f"BIN={sysconfig.get_path('scripts')}", f"RUN={folder}/run"]
            started, environment = time.perf_counter(), environment_of(checkout) | {"NUMBA_CACHE_DIR": folder}
            subprocess.run(command, cwd=checkout, env=environment, check=True)
            print(f"{checkout}: {time.perf_counter() - started:.0f} s (target: 75)", flush=True)


@app.default
def main(
    other: Path,
    *,
    passes: int = 3,
    parts: Annotated[tuple[Part, ...], cyclopts.Parameter(consume_multiple=True)] = get_args(Part),
):
    print(f"| a second | this checkout | the other | ratio (target {TARGET}×) |\n|---|--:|--:|--:|")
    same = []
    for part in parts:
        turns = [(run_probe(HERE, part), run_probe(other.resolve(), part)) for _ in range(passes)]
        (_, moves), (_, other_moves) = turns[0]
        print_ratios(turns)
        same += [one == another for one, another in zip(moves, other_moves, strict=True)]
    if same:
        print(f"\nThe champion's move differs in {same.count(False)} of {len(same):,} positions.")


if __name__ == "__main__":
    app()
