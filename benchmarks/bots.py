"""The bots' ladder, how often a table of them reaches the turn limit, and the time that a move takes."""

import itertools
import time
from typing import NamedTuple

import numpy as np

from skyjo_agents.arena.statistics import wilson
from skyjo_env import BOT_NAMES, Agent, Bot, Rules, View, Views, checks
from skyjo_env.engine.state import EMPTY, HIDDEN, HOLDING_DRAWN, HOLDING_TAKEN, MAX_PLAYERS, MIN_PLAYERS, NOBODY, Array
from skyjo_env.runner import Runner

SEED = 2024
LADDER_MATCHES = 4000
TABLE_MATCHES = 400


class Rate(NamedTuple):
    """An estimate and its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, share: float, count: int) -> "Rate":
        return cls(share, *wilson(share, count))

    def __str__(self) -> str:
        return f"{self.mean:.1%} ({self.low:.1%} to {self.high:.1%})"


class NeverFinishing:
    """`greedy`, except that it leaves its last face-down card alone until somebody else has finished."""

    def __init__(self) -> None:
        self.greedy = Bot("greedy")

    def __str__(self) -> str:
        return "greedy that never finishes"

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        altered, rows = views[:], np.arange(len(views))
        tables = altered.tables
        hidden = tables["grid"][rows, tables["to_move"]] == HIDDEN
        last = (hidden.sum(axis=1) == 1) & (tables["finisher"] == NOBODY)
        # Show `greedy` a grid without that slot, and a card that it may not throw away.
        tables["grid"][rows[last], tables["to_move"][last], hidden[last].argmax(axis=1)] = EMPTY
        tables["phase"][last & (tables["phase"] == HOLDING_DRAWN)] = HOLDING_TAKEN
        return self.greedy.act_batch(altered)


def play(rules: Rules, agent: Agent | str, others: Agent | str, matches: int, seed: int = SEED) -> Runner:
    """Finished matches of one `agent` against a table of `others`, its seat rotating."""
    runner, numbers = Runner(rules, matches, [agent, others], record=True), np.arange(matches)
    seats = np.arange(rules.num_players) != (numbers % rules.num_players)[:, None]
    runner.start(numbers, checks.stream(seed, "evaluate"), numbers, seats.astype(int))
    runner.run()
    return runner


def win_rate(runner: Runner) -> Rate:
    """The first agent's mean share of the win."""
    totals = runner.matches.games["table"]["totals"][:, : runner.rules.num_players]
    lowest = totals == totals.min(axis=1, keepdims=True)
    shares = (lowest / lowest.sum(axis=1, keepdims=True))[runner.matches.seats == 0]
    return Rate.of(shares.mean(), len(shares))


def rounds_played(runner: Runner) -> int:
    return int((runner.matches.games["table"]["round"] + 1).sum())


def turn_limit_rate(runner: Runner) -> Rate:
    """The share of rounds that ended with no finisher."""
    long_enough = np.flatnonzero(runner.log.lengths >= 2 * runner.rules.max_turns * runner.rules.num_players)
    limited = sum(played.finisher is None for row in long_enough for played in runner.game(int(row)).rounds)
    return Rate.of(limited / rounds_played(runner), rounds_played(runner))


def print_ladder() -> None:
    print(f"Seed {SEED}, {LADDER_MATCHES} matches a figure, 95% intervals. Target: above 50% and 25%.\n")
    print("| bot | against | 2 players | 4 players |\n|---|---|---|---|")
    steps: list[tuple[str, Agent | str]] = [(bot, before) for before, bot in itertools.pairwise(BOT_NAMES)]
    steps += [("expert", "greedy"), ("expert", NeverFinishing())]
    for bot, others in steps:
        rates = [win_rate(play(Rules(players), bot, others, LADDER_MATCHES)) for players in (2, 4)]
        print(f"| {bot} | {others} | {rates[0]} | {rates[1]} |")
    print("\nTarget for expert against greedy at 2 players: at least 85%.\n")


def print_tables() -> None:
    print(f"A table of one bot, {TABLE_MATCHES} matches at each size. Target: the turn limit in under 1% of rounds.\n")
    print("| bot | rounds | at the turn limit | highest upper bound at any size | µs a move, the engine's included |")
    print("|---|---|---|---|---|")
    for bot in BOT_NAMES:
        start = time.process_time()
        runners = [play(Rules(players), bot, bot, TABLE_MATCHES) for players in range(MIN_PLAYERS, MAX_PLAYERS + 1)]
        each = (time.process_time() - start) / sum(runner.log.lengths.sum() for runner in runners)
        rates, rounds = [turn_limit_rate(runner) for runner in runners], [rounds_played(runner) for runner in runners]
        limited = round(np.dot([rate.mean for rate in rates], rounds))
        print(f"| {bot} | {sum(rounds)} | {limited} | {max(rate.high for rate in rates):.2%} | {each * 1e6:.2f} |")


if __name__ == "__main__":
    print_ladder()
    print_tables()
