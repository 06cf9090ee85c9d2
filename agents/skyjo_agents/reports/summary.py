"""`report`, which sums up each experiment over its seeds, and tests which experiment is better."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeAlias, Unpack, cast

from skyjo_agents import runs
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES, Against, Opposition, play_into
from skyjo_agents.arena.scheduling import MAX_MATCHES, checked_workers
from skyjo_agents.arena.statistics import Estimate, Interval, lead_over_seeds, mean_over_seeds, win_interval
from skyjo_agents.arena.wording import lead_range, percent_range
from skyjo_agents.benchmarking.results import Benchmark, Benchmarks
from skyjo_agents.benchmarking.standings import SETTLED
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.entrants import Entrant, enter, unused_name
from skyjo_agents.loading import AgentLike, is_built_in, is_path, listed
from skyjo_agents.reports.reading import Seed, TrainedRun, read_benchmarks, read_seeds
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.support.tables import Tabulated, TextTable
from skyjo_env import RuleKeywords, Rules, checks

MAX_EXPERIMENTS = 20
FINALS_LEGEND = (
    "Wins are the mean over the seeds, with a 95% t-interval over the seeds. The range is from the worst seed to the "
    "best. The margin is in points a round."
)
ADVANTAGES_LEGEND = (
    f"The lead in wins is in percentage points. {SETTLED} The chance that it is above zero comes from the same "
    "t-distribution."
)
_SEED_STRIDE = 2**64  # the gap between two agents' evaluation seeds: larger than that between any seeds that users type

Group: TypeAlias = AgentLike | Sequence[AgentLike] | Benchmark
"""One experiment: the `out` folder of a training, or a list with an agent for each seed. Or one benchmark."""
_Experiments: TypeAlias = dict[str, dict[int, Seed]]


@dataclass(frozen=True)
class Point:
    """One seed's result against one opponent."""

    experiment: str
    """The experiment's name."""
    opponent: str
    """The name of the agent in the other seats."""
    seed: int
    """The training seed. For an agent that is not a run, its place in the experiment's list, from 1."""
    steps: int | None
    """How many steps the agent had been trained for, or None if that is unknown."""
    matches: int
    """How many matches were played."""
    win_rate: float
    """The raw share of matches won, from 0 to 1."""
    margin: float
    """The opponents' mean score less the agent's, in points a round."""


@dataclass(frozen=True)
class Final:
    """One experiment's final result against one opponent, over all its seeds."""

    experiment: str
    """The experiment's name."""
    opponent: str
    """The name of the agent in the other seats."""
    seeds: tuple[Point, ...]
    """The result of each seed."""
    win_rate: float
    """The mean of the seeds' win rates, from 0 to 1."""
    win_rate_ci: Interval
    """The 95% t-interval over the seeds. With one seed, it covers only the noise of that seed's matches."""
    margin: float
    """The mean of the seeds' margins, in points a round."""


@dataclass(frozen=True)
class Advantage:
    """How far one experiment leads another in win rate against one opponent.

    The difference, its interval and the confidence in it are None unless both experiments have several seeds.
    """

    opponent: str
    """The opponent against which both were measured."""
    better: str
    """The experiment with the higher mean win rate."""
    worse: str
    """The experiment with the lower mean win rate."""
    chance: float | None
    """The confidence that `better` is truly ahead: one less the one-sided p-value of `difference`."""
    difference: float | None = None
    """The mean win rate of `better` less that of `worse`: 0.03 is three percentage points."""
    difference_ci: Interval | None = None
    """Welch's 95% t-interval of `difference`, over the seeds of both experiments."""

    @property
    def settled(self) -> bool:
        """Whether the difference is significant at 5%: its 95% interval excludes zero."""
        return self.difference_ci is not None and self.difference_ci.excludes_zero


@dataclass(frozen=True)
class Summary(Tabulated):
    """Experiments summed up over their seeds, as `report` returns them. It prints as tables."""

    finals: tuple[Final, ...]
    """Each experiment's result against each opponent, grouped by opponent, with the most wins first."""
    advantages: tuple[Advantage, ...]
    """The comparison of every pair of experiments, against each opponent."""
    curves: tuple[Point, ...]
    """The points of the learning curves: every evaluation that was made during training."""
    rules: Rules
    """The rules of the matches."""
    seed: int | None
    """The seed of the final results' deals. None if the final results are the last evaluations during training."""
    notes: tuple[str, ...]
    """Sentences on where the final results come from, and on their limits."""

    def parts(self) -> Iterator[str | TextTable]:
        """Yield the tables and the lines of text that printing shows.

        :meta private:
        """
        yield self.rules.describe() + ("" if self.seed is None else f", seed {self.seed}")
        yield self.finals_table()
        yield FINALS_LEGEND
        yield from (self.advantages_table(), ADVANTAGES_LEGEND) if self.advantages else ()
        yield ""
        yield from self.notes

    def finals_table(self) -> TextTable:
        """Return each experiment's final win rate and margin against each opponent, as a table of text.

        :meta private:
        """
        rows = []
        for final in self.finals:
            rates = [100 * point.win_rate for point in final.seeds]
            played = f"{len(rates)} × {min(point.matches for point in final.seeds):,}"
            spread = f"{min(rates):.1f}-{max(rates):.1f}" if rates[1:] else "-"
            wins = percent_range(final.win_rate, final.win_rate_ci)
            rows.append([final.experiment, final.opponent, played, wins, spread, f"{final.margin:+.2f}"])
        return TextTable(["experiment", "against", "seeds × matches", "wins", "range", "margin"], rows)

    def advantages_table(self) -> TextTable:
        """Return the lead in win rate within each pair of experiments, as a table of text.

        :meta private:
        """
        rows = [
            [each.better, each.worse, each.opponent, _lead(each), "yes" if each.settled else "no", _chance(each.chance)]
            for each in self.advantages
        ]
        return TextTable(["experiment", "leads", "against", "by", "settled", "chance"], rows)


def _lead(advantage: Advantage) -> str:
    if advantage.difference is None or advantage.difference_ci is None:
        return "unknown"
    return lead_range(advantage.difference, advantage.difference_ci)


def _chance(chance: float | None) -> str:
    if chance is None:
        return "unknown"
    return "over 99%" if chance > 0.99 else f"{chance:.0%}"


def report(
    experiments: Group | Sequence[Group] | Mapping[str, Group],
    *,
    against: AgentLike | Sequence[Against] | None = None,
    matches: int = DEFAULT_MATCHES,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
    rules: Rules | str | None = None,
    **rule_keywords: Unpack[RuleKeywords],
) -> Summary | Benchmarks:
    """Sum up experiments over their seeds, or put benchmarks beside the reference results.

    For experiments, each seed's latest checkpoint plays new matches. The report has the mean over the seeds, a test of
    the difference between each pair of experiments, and the learning curves. For benchmarks nothing is played, so
    `against`, `matches`, `seed` and the rules are refused.

    Args:
        experiments: Up to 20 experiments or benchmarks, in a list or in a dict by name. An experiment is the `out`
            folder of a training, or a list with an agent for each seed. A benchmark is its `out` folder, or what
            `benchmark` returned.
        against: The opponents, as for `evaluate`. Default: those of the evaluations during training, or "greedy".
        matches: How many matches each seed plays against each opponent. No two seeds share a deal.
        seed: The seed of the deals.
        workers: How many cores to use, as for `evaluate`. Default: all.
        progress: Whether to show progress on standard error.
        rules: The rules, or their name. Default: those of the runs, or else the standard rules.
        **rule_keywords: Changes to those rules, such as `num_players=4`.

    Returns:
        A `Summary` for experiments, or `Benchmarks` for benchmarks. Both print as tables. `write_html`, `write_csv`,
        `write_latex` and `write_pdf` in `skyjo_agents.reports` write either to a file.

    Raises:
        ValueError: If an experiment cannot be read, if runs have different rules, or if benchmarks are mixed with
            other experiments.
        AgentFailure: If an agent raises an exception or moves illegally.

    Example:
        >>> import skyjo_agents
        >>> experiments = {"counting": ["expert", "expert"], "aimless": ["random", "random"]}  # two seeds each
        >>> summary = skyjo_agents.report(experiments, against="greedy", matches=20, workers=1, progress=False)
        >>> summary.advantages[0].better
        'counting'
    """
    matches = checks.integer("matches", matches, 1, MAX_MATCHES)
    workers = checked_workers(workers)
    given: Any = experiments
    groups = given.items() if isinstance(given, Mapping) else [(None, each) for each in listed(given)]
    if not 0 < len(groups) <= MAX_EXPERIMENTS:
        raise ValueError(f"a report takes 1 to {MAX_EXPERIMENTS} experiments, not {len(groups)}")
    asked = against is not None or rules or rule_keywords or (matches, seed) != (DEFAULT_MATCHES, 0)
    if benchmarks := read_benchmarks(groups):
        if asked:
            raise ValueError("a benchmark fixes its opponents, matches, deals and rules, so a report takes none")
        return benchmarks
    found = _read(groups)
    trained = [(name, each.run) for name, seeds in found.items() for each in seeds.values() if each.run]
    rules = rules_from(rules or _common_rules(trained), rule_keywords, report)
    curves = _curves(found)
    if unnamed := [each.run for seeds in found.values() for each in seeds.values() if each.run and not each.entrant]:
        advice = f"a file may not choose code, so to measure the latest checkpoints, name it as {unnamed[0].address}"
        points = list({(point.experiment, point.opponent, point.seed): point for point in curves}.values())
        if asked or {point.experiment for point in points} != found.keys():
            raise ValueError(f"an experiment has a model of yours, and {advice}")
        origin = f"Final results are the last evaluations while training: {advice}"
    else:
        opponents = _usual_opponents(trained) if against is None else listed(cast(Any, against))
        points = _play(found, opponents, rules, matches, seed, workers, progress)
        origin = "Each seed has played deals of its own, which training never used"
        origin += ". Each training run played with its latest checkpoint." if trained else "."
    return Summary(*_compared(points), tuple(curves), rules, None if unnamed else seed, (origin, *_cautions(found)))


def _read(groups: Iterable[tuple[str | None, Any]]) -> _Experiments:
    """Load the agent and the training log of each seed, for the experiments given as (name, folders or agents) pairs.

    The result is a nested dict, keyed by the experiment's name and then by the seed's number.
    """
    found: _Experiments = {}
    for name, group in groups:
        members = listed(group)
        if not (seeds := [seed for member in members for seed in read_seeds(member)]):
            raise ValueError(f"an experiment needs at least one agent, and {name or 'one'} has none")
        first = members[0] if isinstance(members[0], str | os.PathLike) else cast(Entrant, seeds[0].entrant).name
        by_number = {seed.run.seed: seed for seed in seeds if seed.run}
        if len(by_number) < len(seeds):
            by_number = dict(enumerate(seeds, start=1))
        found[unused_name(os.fspath(first) if name is None else str(name), found)] = by_number
    return found


def _common_rules(trained: list[tuple[str, TrainedRun]]) -> Rules | None:
    """Return the rules that all the runs share, or None without runs. Refuse runs with different rules."""
    if len(names := {run.rules: name for name, run in trained}) > 1:
        described = " and ".join(f"{name} ({rules.describe()})" for rules, name in names.items())
        raise ValueError(f"results under different rules cannot be compared: {described}")
    return next(iter(names), None)


def _curves(found: _Experiments) -> list[Point]:
    """Return the points of the learning curves: one result for each seed, logged evaluation and opponent."""
    points = []
    for name, seeds in found.items():
        for number, seed in seeds.items():
            for line in seed.run.metrics if seed.run else ():
                matches = runs.evaluated(line, "matches")
                margins = runs.evaluated(line, "margin")
                points += [
                    Point(name, each, number, int(line["steps"]), int(matches.get(each, 1)), rate, margins.get(each, 0))
                    for each, rate in runs.evaluated(line, "win_rate").items()
                ]
    return points


def _usual_opponents(trained: list[tuple[str, TrainedRun]]) -> list[Any]:
    """Return the opponents of the evaluations during training, or "greedy" if none of them can be loaded.

    Only built-in agents and paths count, since a name that comes from a file must not choose code to run.
    """
    logged = ((run, name) for _, run in trained for line in run.metrics for name in runs.evaluated(line, "win_rate"))
    names = dict.fromkeys(name for run, name in logged if name in run.eval_opponents)
    return [name for name in names if is_built_in(name) or is_path(name)] or ["greedy"]


def _play(
    found: _Experiments, against: list[Any], rules: Rules, matches: int, seed: int, workers: int, progress: bool
) -> list[Point]:
    """Play every seed's matches against every opponent, and return the results."""
    tables: dict[str, Opposition] = {}
    for table in (Opposition.of(each, rules) for each in against):
        tables[unused_name(table.name, tables)] = table
    if not tables:
        raise ValueError("name at least one opponent")
    players = {(name, number): each.entrant for name in found for number, each in found[name].items() if each.entrant}
    enter(players.values(), rules)
    # The statistics assume that the seeds' matches are independent, so no two agents share a deal.
    seed = checks.integer("seed", seed, 0, checks.MAX_SEED)
    all_sums = {
        (*key, opponent): table.sums_for(player, rules, (seed + index * _SEED_STRIDE) % (checks.MAX_SEED + 1))
        for index, (key, player) in enumerate(players.items())
        for opponent, table in tables.items()
    }
    play_into(list(all_sums.values()), matches, workers, progress)
    points = []
    for (name, number, opponent), sums in all_sums.items():
        source = players[name, number].source
        result = sums.result()
        steps = source.steps if isinstance(source, Checkpoint) else None
        points.append(Point(name, opponent, number, steps, result.matches, result.win_rate, result.margin))
    return points


def _compared(points: list[Point]) -> tuple[tuple[Final, ...], tuple[Advantage, ...]]:
    """Summarise per-seed results, separately for each opponent.

    The first tuple has each experiment's mean win rate and score margin over its seeds, the best first. The second has
    the difference in win rate between every two experiments.
    """
    finals: list[Final] = []
    advantages: list[Advantage] = []
    for opponent in dict.fromkeys(point.opponent for point in points):
        ranked = []
        for name in dict.fromkeys(point.experiment for point in points if point.opponent == opponent):
            seeds = tuple(point for point in points if (point.experiment, point.opponent) == (name, opponent))
            wins = mean_over_seeds(_wins(seeds))
            ranked.append(Final(name, opponent, seeds, *wins, fmean(point.margin for point in seeds)))
        ranked.sort(key=lambda final: (-final.win_rate, -final.margin))
        finals += ranked
        advantages += itertools.starmap(_advantage, itertools.combinations(ranked, 2))
    return tuple(finals), tuple(advantages)


def _wins(seeds: Sequence[Point]) -> list[Estimate]:
    return [Estimate(point.win_rate, win_interval(point.win_rate, point.matches)) for point in seeds]


def _advantage(better: Final, worse: Final) -> Advantage:
    if 1 in (len(better.seeds), len(worse.seeds)):
        return Advantage(better.opponent, better.experiment, worse.experiment, chance=None)
    lead = lead_over_seeds(_wins(better.seeds), _wins(worse.seeds))
    return Advantage(better.opponent, better.experiment, worse.experiment, lead.chance, lead.value, lead.interval)


def _cautions(found: _Experiments) -> Iterator[str]:
    """Yield a warning for each experiment that has only one seed, is unfinished, or has no learning curve."""
    for name, seeds in found.items():
        if len(seeds) == 1:
            yield (
                f"{name} has one seed. Its interval covers only that agent's matches: how much training varies from "
                "seed to seed cannot be known, nor whether it beats another setting. That needs several seeds."
            )
        trained = [seed.run for seed in seeds.values() if seed.run]
        planned = {number for run in trained for number in run.planned_seeds}
        if unfinished := sorted(planned - {run.seed for run in trained if run.finished}):
            yield f"{name} has not finished training: seed {', '.join(map(str, unfinished))}."
        if trained and not any(runs.evaluated(line, "win_rate") for run in trained for line in run.metrics):
            yield f"{name} has no learning curve: it ended before its first evaluation. Lower --eval-every."
