"""Calls a second of agents that wait for each move, against the most that their concurrency allows.

    python benchmarks/slow_agents.py [--seconds 1] [--concurrency 32] [--matches 100] [--max-rounds 1]

Each kind is evaluated against `greedy`, with luck measured and every move kept. The time is that of the whole call.
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal, get_args

import cyclopts

import skyjo_agents
from skyjo_env import Bot

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "arena"))
from chat_server import chat_server, completion, quick_reply

TARGET = 0.8
Kind = Literal["async", "uneven", "chat"]
app = cyclopts.App(help=__doc__)


class Waiting:
    """Plays as `expert`, after a pause."""

    thread_safe = True

    def __init__(self, pause):
        self.pause, self.pauses, self.bot = pause, [], Bot("expert")

    async def act(self, view):
        self.pauses.append(pause := self.pause())
        await asyncio.sleep(pause)
        return self.bot.act(view)


@app.default
def main(
    seconds: float = 1.0,
    concurrency: int = 32,
    matches: int = 100,
    max_rounds: int = 1,
    kinds: Annotated[tuple[Kind, ...], cyclopts.Parameter(consume_multiple=True)] = get_args(Kind),
):
    options = {"max_rounds": max_rounds, "concurrency": concurrency, "progress": False}
    skyjo_agents.evaluate(Waiting(lambda: 0), "greedy", matches=1, **options)  # compiles
    with chat_server(lambda _, prompt, __: completion(quick_reply(prompt)), seconds) as (url, requests):
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="none")
        pauses = {"async": lambda: seconds, "uneven": lambda: random.uniform(0, 2 * seconds)}
        for kind in kinds:
            agent = Waiting(pauses[kind]) if kind in pauses else skyjo_agents.load("chat:mock")
            with tempfile.TemporaryDirectory() as folder:
                started = time.perf_counter()
                skyjo_agents.evaluate(agent, "greedy", matches=matches, out=folder, **options)
                elapsed = time.perf_counter() - started
            waits = agent.pauses if kind in pauses else [seconds] * len(requests)
            share = sum(waits) / concurrency / elapsed
            figures = f"{len(waits):,} calls, {len(waits) / elapsed:.1f} a second, {share:.1%} of the most"
            print(f"{kind}: {figures} ({'meets' if share >= TARGET else 'MISSES'} {TARGET:.0%})", flush=True)


if __name__ == "__main__":
    app()
