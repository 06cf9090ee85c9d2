"""The engine's speed, size and start-up at 4 players on one core, beside rlskyjo 1.0.0 in the same run.

Rates are the best of five passes, by CPU time. Both sides replay random actions chosen beforehand, except the compiled
playouts, which also pay for choosing. Start-up is wall-clock time. The first run installs the peer in .venv-peer.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import skyjo_env
from skyjo_env import TERMINAL, Batch, Nodes, Rules, checks
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive, random_bits, random_move
from skyjo_env.engine.state import GAME, OVER, SECRET
from skyjo_env.jit import kernel, scratch
from skyjo_env.rules import new_games

RULES = Rules(num_players=4)
REPEATS = 5
HERE = Path(__file__).parent
PEER = HERE.parent / ".venv-peer"
FIRST_STEP = "import skyjo_env; env = skyjo_env.env(num_players=4); env.reset(seed=0); env.last(); env.step(12)"


def peer_rates():
    python = PEER / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (PEER / "installed").exists():
        install = [python, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        # Without its dependencies, which include Ray and torch.
        old = ["--no-deps", "--ignore-requires-python", "rlskyjo==1.0.0", "pettingzoo==1.14.0"]
        subprocess.run([*install, *old], check=True)
        subprocess.run([*install, "gym==0.26.2", "numpy==1.26.4", "numba"], check=True)
        (PEER / "installed").touch()
    return json.loads(subprocess.run([python, HERE / "engine_peer.py"], check=True, stdout=subprocess.PIPE).stdout)


def best_rate(work, prepare=lambda: None):
    """`work` returns the number of steps that it made."""
    rates = []
    for _ in range(REPEATS):
        prepare()
        start = time.process_time()
        steps = work()
        rates.append(steps / (time.process_time() - start))
    return max(rates)


@kernel
def playouts(games, stream, matches):
    game, dice, steps = games[0], scratch(SECRET), 0
    dice.generator = stream
    for match in range(matches):
        play.begin_match(game, derive(stream, match))
        while game.table.phase != OVER:
            play.step(game, random_move(game.table, random_bits(dice)))
            steps += 1
    return steps


def playout_rate():
    return best_rate(lambda: playouts(new_games(RULES, 1), checks.stream(0), 20_000))


def batch_rate(size, steps, **options):
    """Timed once the games are out of step with each other, which is harder on the processor than their opening."""
    batch, bot = Batch(RULES, size, seed=0, **options), skyjo_env.Bot("random", seed=0)
    batch.reset()
    for _ in range(150):
        batch.step(bot.act_batch(batch.views()))
    games, matches, script = batch.games.copy(), batch.matches.copy(), []
    for _ in range(steps):
        script.append(bot.act_batch(batch.views()))
        batch.step(script[-1])

    def rewind():
        batch.games[:], batch.matches[:] = games, matches

    def replay():
        for actions in script:
            _kept = batch.step(actions)  # as a caller holds one step while it makes the next
        return size * steps

    return best_rate(replay, rewind)


def transitions_row():
    """In pairs, one straight after the other, so that a change in the machine's load meets both."""
    pairs = [(batch_rate(1024, 300, transitions=True), batch_rate(1024, 300)) for _ in range(REPEATS)]
    rate, ratio = median(rate for rate, _ in pairs), median(rate / plain for rate, plain in pairs)
    return (
        f"| `Batch` of 1,024 with transitions | {rate:,.0f} steps/s, {ratio:.2f}× the speed without | at least 0.5× |"
    )


def nodes_rate(size, steps, listing=False):
    """Down random paths that are out of step with each other. A search is `listing` each node's branches too."""
    nodes, fresh, generator = Nodes.new(RULES, size), Nodes.new(RULES), np.random.default_rng(0)
    script = []
    for _ in range(1000 + steps):
        script = [*script[1 - steps :], (nodes, nodes.sample(generator))]
        nodes = nodes.step(script[-1][1])
        nodes[nodes.player == TERMINAL] = fresh

    def replay():
        for parents, branches in script:
            children = parents.step(branches)
            _kept = (children.player, children.mask, children.odds) if listing else children
        return size * steps

    return best_rate(replay)


def nodes_rows():
    """Each beside `Batch`, in pairs as the transitions are."""
    for name, listing, target in ("", False, "10 M steps/s"), (", with players, masks and odds", True, ""):
        pairs = [(nodes_rate(1024, 300, listing), batch_rate(1024, 300)) for _ in range(REPEATS)]
        rate, ratio = median(rate for rate, _ in pairs), median(rate / batch for rate, batch in pairs)
        yield f"| `Nodes` of 1,024{name} | {rate:,.0f} steps/s, {ratio:.1f}× `Batch` | {target} |"


def aec_rate():
    env, generator, actions = skyjo_env.env(num_players=4), np.random.default_rng(0), []

    def loop(choose=False):
        script = iter(actions)
        for match in range(200):
            env.reset(seed=match)
            for _ in env.agent_iter():
                observation, _, over, _, _ = env.last()
                if choose:
                    actions.append(None if over else int(generator.choice(np.flatnonzero(observation["action_mask"]))))
                env.step(next(script))
        return len(actions)

    loop(choose=True)
    return best_rate(loop)


def seconds(command, **environment):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    return time.perf_counter() - start


def start_up():
    """Seconds to a first step with an empty cache, then with a full one, and to the command's help."""
    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = (seconds([sys.executable, "-c", FIRST_STEP], NUMBA_CACHE_DIR=cache) for _ in range(4))
    command = shutil.which("skyjo", path=sysconfig.get_path("scripts"))
    return cold, min(warm), min(seconds([command, "--help"]) for _ in range(3))


def main():
    peer = peer_rates()
    small, large = batch_rate(1024, 1000), batch_rate(100_000, 10)
    print("| steps a second | ours | rlskyjo | ratio | target |\n|---|--:|--:|--:|--:|")
    for name, ours, theirs, target in [
        ("random playouts inside compiled code", playout_rate(), peer["raw"], 100),
        ("`Batch` of 1,024, with observations and masks", small, peer["observed"], 120),
        ("the AEC loop", aec_rate(), peer["aec"], 7),
    ]:
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}× | {target}× |")
    cold, warm, usage = start_up()
    print("\n| what | measured | target |\n|---|--:|--:|")
    print(f"| `Batch` of 100,000 | {large:,.0f} steps/s, {small / large:.2f}× the time a step | within 2× of 1,024 |")
    print(transitions_row(), *nodes_rows(), sep="\n")
    print(f"| state of a game | {GAME.itemsize} bytes | under 1 KB |")
    print(f"| a first step, before the cache | {cold:.1f} s | under 20 s |")
    print(f"| a first step, once cached | {warm:.2f} s | under 2 s |")
    print(f"| `skyjo --help` | {usage:.2f} s | under 0.5 s |")


if __name__ == "__main__":
    main()
