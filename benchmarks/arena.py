"""The arena: its speed and memory, what removing luck gains, and whether its intervals and its test are right.

`python benchmarks/arena.py` runs all the parts, in about ten minutes; name some to run only those.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from skyjo_agents import report
from skyjo_agents.arena import evaluate, tournament
from skyjo_agents.arena.comparison import mirrored
from skyjo_agents.arena.scoring import score
from skyjo_agents.arena.statistics import SHARES, Ratio, win_interval
from skyjo_agents.entrants import enter, judge_of_luck
from skyjo_agents.matches.series import AGENT, Series, play_chunk, rotated
from skyjo_env import Rules

sys.path.append(str(Path(__file__).parents[1] / "tests" / "arena"))
import arena_simulations as simulations

quietly = partial(evaluate, progress=False)


def table(title, headers, rows):
    print(f"\n### {title}\n\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def timed(function, *arguments, clock=time.perf_counter, **keywords):
    started = clock()
    return function(*arguments, **keywords), clock() - started


def memory():
    """Runs first, since a process has only one peak."""

    def peak_after(function, *arguments, **keywords):
        function(*arguments, **keywords)
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit:.0f} MB"

    def kept(matches):
        with tempfile.TemporaryDirectory() as folder:
            tournament(["guide"], matches=matches, out=folder, timed=False, progress=False)

    sizes = 100_000, 1_000_000
    rows = [
        ["evaluate", "flat", *(peak_after(quietly, "greedy", "greedy", matches=size) for size in sizes)],
        ["tournament, every match kept", "flat", *(peak_after(kept, size) for size in sizes)],
    ]
    table("Peak memory", ["what", "target", *(f"{size:,} matches" for size in sizes)], rows)


def speed():
    def best(matches, workers):
        runs = [timed(quietly, "greedy", "greedy", matches=matches, workers=workers) for _ in range(3)]
        return runs[0][0], min(seconds for _, seconds in runs)

    (_, short), (alone, one), (together, two) = best(10_000, 1), best(100_000, 1), best(100_000, 2)
    rows = [
        ["10,000 two-player `greedy` matches, one core", "under 1 s", f"{short:.2f} s"],
        ["two cores against one, 100,000 matches", "1.7×", f"{one / two:.2f}×"],
        ["their results", "identical", "identical" if alone == together else "DIFFERENT"],
    ]
    table("Speed (best of three)", ["what", "target", "measured"], rows)


def sample(agents, matches, rules, seating=rotated, judge=True):
    """The first agent's margins and wins a match, raw and less all luck; the rounds; the cost to play and to score."""
    entrants = enter(agents, rules)
    series = Series(entrants, rules, 0, partial(seating, rules.num_players), judge_of_luck(judge, entrants, rules))
    score(series, play_chunk(series, range(2)))  # compiles
    played, playing = timed(play_chunk, series, range(matches), clock=time.process_time)
    scored, scoring = timed(score, series, played, clock=time.process_time)
    margins, shares, luck = scored.tally.margins, scored.tally.shares, scored.luck
    by_seat = margins, margins - luck.margin, shares, shares - luck.win
    return [values[scored.log.seats == AGENT] for values in by_seat], scored.tally.rounds, playing, scoring


def residuals(values, rounds):
    """What decides the width of each of the four intervals."""
    weights = rounds, rounds, np.ones(len(rounds)), np.ones(len(rounds))
    return [y - y.sum() / x.sum() * x for y, x in zip(values, weights, strict=True)]


def weighted(raw, less_all_luck):
    """The raw residuals, and those less the share of the luck that `evaluate` takes out."""
    luck = raw - less_all_luck
    return raw, raw - SHARES.nearest(np.polyfit(luck, raw, 1)[0]) * luck


def luck():
    def row(agent, opponent, players, matches, target=""):
        values, rounds, *times = sample([agent, opponent], matches, Rules(players))
        raw_margin, margin, raw_win, win = residuals(values, rounds)
        raw_margin, margin, raw_win, win = map(np.var, (*weighted(raw_margin, margin), *weighted(raw_win, win)))
        gains = f"{raw_margin / margin:.1f}×", f"{raw_win / win:.1f}×"
        costs = (f"{round(1000 * seconds / matches, 2 if seconds < matches / 100 else None)} ms" for seconds in times)
        saved = f"{raw_margin / margin * times[0] / sum(times):.2g}×"
        return f"`{agent}`, `{opponent}`", players, f"{matches:,}", target, *gains, *costs, saved

    cases = [
        ("champion", "champion", 2, 500, "5×, aim 10×"),
        ("champion", "champion", 4, 200),
        ("champion", "expert", 2, 500),
        ("champion", "greedy", 2, 500),
        ("expert", "greedy", 2, 500),
    ]
    headers = ["agents", "players", "matches", "target", "margin", "wins", "playing a match", "its luck", "time saved"]
    table("Variance removed with luck; time saved is for the same margin interval", headers, (row(*c) for c in cases))


def same_cards():
    def row(agent, opponent, matches, judge):
        values, rounds, *_ = sample([agent, opponent], matches, Rules(), mirrored, judge)
        gains = [f"{2 * each.var() / each.reshape(-1, 2).sum(axis=1).var():.2f}×" for each in residuals(values, rounds)]
        adjusted = gains[1::2] if judge else ["", ""]
        return f"`{agent}`, `{opponent}`", f"{matches:,}", *gains[::2], *adjusted

    cases = [("guide", "greedy", 20_000, False), ("expert", "guide", 4000, False), ("champion", "expert", 500, True)]
    headers = ["agents", "matches", "margin", "wins", "margin, luck removed", "wins, luck removed"]
    table("Variance removed by dealing both seatings the same cards", headers, (row(*case) for case in cases))


def coverage():
    def real_matches():
        (truth,) = quietly("guide", "greedy", matches=400_000, seed=10**6).results
        found = [quietly("guide", "greedy", matches=300, seed=seed).results[0] for seed in range(1000)]
        for figure in "win_rate", "margin":
            intervals = np.array([getattr(result, f"{figure}_ci") for result in found])
            held = np.mean((intervals[:, 0] <= getattr(truth, figure)) & (getattr(truth, figure) <= intervals[:, 1]))
            yield f"`{figure}`, 300 real matches of `guide` against `greedy`", 1000, held

        finals = [report({"a": ["guide"] * 5}, matches=200, seed=seed, progress=False).finals[0] for seed in range(400)]
        held = np.mean([final.win_rate_ci.low <= truth.win_rate <= final.win_rate_ci.high for final in finals])
        yield "`report` of five seeds that play alike, 200 real matches each", 400, held

    def adjusted(agent, opponent, rules):
        """Resamples real matches, whose mean is then the truth."""
        (_, _, raw, wins), *_ = sample([agent, opponent], 1500, rules)
        generator, held, luck = np.random.default_rng(0), 0, raw - wins - np.mean(raw - wins)
        for _ in range(4000):
            mean = Ratio()
            drawn = generator.integers(len(raw), size=1000)
            mean.add(raw[drawn], luck=luck[drawn])
            low, high = mean.adjusted(win_interval(mean.estimate, 1000), SHARES, SHARES).interval
            held += low <= raw.mean() <= high
        return f"adjusted win rate near {raw.mean():.0%}, 1,000 resampled matches", 4000, held / 4000

    def cases():
        for truth in 0.5, 0.99:
            for matches in 500, 2000, 10_000:
                held = simulations.win_rate_coverage(truth, matches, 20_000)
                yield f"win rate of {truth:.0%}, {matches:,} matches", 20_000, held
        yield from real_matches()
        yield adjusted("greedy", "greedy", Rules())
        yield adjusted("expert", "greedy", Rules(target_score=200))
        for ratings, players in ([0, 0], 2), ([0, 800], 2), ([0, 100, 400, 500], 2), ([0, -50, 80, 200, 300], 4):
            held = simulations.rating_coverage(ratings, players, 1000 * len(ratings), 1000)
            yield f"ratings of {ratings}, {players} players", 1000, held

    rows = ((what, f"{trials:,}", "at least 93%", f"{held:.1%}") for what, trials, held in cases())
    table("How often the 95% intervals hold the truth", ["what", "trials", "target", "measured"], rows)


def seeds():
    """Each seed plays 800 matches, as against `expert` in the benchmark."""
    trials = 4000
    counts = 2, 3, 5, 10, 30
    rows = (
        [trainer, *(f"{simulations.seeds_coverage(trainer, count, 800, trials):.1%}" for count in counts)]
        for trainer in simulations.TRAINERS
    )
    title = f"How often the interval over the seeds holds the mean of all seeds, in {trials:,} trials"
    table(title, ["seeds", *map(str, counts)], rows)

    def row(first, second):
        held = (simulations.lead_coverage((first, a), (second, b), 800, trials) for a, b in pairs)
        return f"{first}, {second}", *(f"{each:.1%}" for each in held)

    pairs = (2, 2), (3, 3), (5, 5), (10, 5), (30, 30), (2, 30), (3, 30), (5, 30)
    kinds = [(each, each) for each in simulations.TRAINERS]
    kinds += [("spread", "alike"), ("spread", "near zero"), ("one in ten fails", "close")]
    title = f"How often the interval of a difference holds the true one, in {trials:,} trials"
    table(title, ["seeds", *(f"{a} and {b}" for a, b in pairs)], (row(*each) for each in kinds))

    def against_an_agent(trainer, count):
        return f"{trainer}, {count}", f"{simulations.lead_coverage((trainer, count), ('alike', 1), 800, trials):.1%}"

    cases = ("alike", 1), ("close", 5), ("spread", 3), ("spread", 5), ("spread", 30)
    table("The same against a fixed agent", ["seeds", "held"], (against_an_agent(*each) for each in cases))


def sequential():
    def row(kind):
        even, edge, lead = (simulations.verdicts(kind, truth, 10_000, 500) for truth in (0.5, 0.51, 0.52))
        wrong = f"{even['better'] + even['worse']:.1%}", f"{edge['equal'] + edge['worse']:.1%}"
        return kind, "at most 5%", *wrong, f"{lead['better']:.1%}"

    headers = ["results", "target", "wrong at 50%", "wrong at 51%", "decided at 52%"]
    table("The sequential test: 500 trials of up to 20,000 matches", headers, map(row, simulations.PAIRS))


PARTS = {part.__name__: part for part in (memory, speed, luck, same_cards, coverage, seeds, sequential)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
