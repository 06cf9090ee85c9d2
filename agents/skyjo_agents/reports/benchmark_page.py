"""The contents of the HTML page and the CSV file in a report on benchmarks."""

from collections.abc import Iterator
from typing import Any

from skyjo_agents.arena.wording import percent_range
from skyjo_agents.benchmarking import standings as words
from skyjo_agents.benchmarking.results import Benchmark, Figure, Score
from skyjo_agents.benchmarking.standings import KINDS, Row, Standings
from skyjo_agents.benchmarking.tasks import BUDGETS, TASKS, VERSION
from skyjo_agents.reports.curves import BAND, benchmark_grid, pictures

_TASKS = {
    "mini": "A small two-player game of one round, which is solved. Nobody can win more than half against perfect.",
    "two": "The standard game for two players.",
    "four": "The standard game for four players, with the same opponent in the three other seats.",
}


def page_values(standings: Standings) -> dict[str, Any]:
    """Return the variables of the template benchmark.html.jinja."""
    return {
        "version": VERSION,
        "standings": standings,
        "words": words,
        "percent_range": percent_range,
        "place": lambda row: _place(standings, row),
        "tasks": TASKS,
        "about_tasks": _TASKS,
        "budgets": BUDGETS,
        "curves": pictures(benchmark_grid(standings)),
        "band": BAND,
    }


def _place(standings: Standings, row: Row) -> str:
    """Return a sentence that ranks a benchmark result by win rate among the comparable built-in reference results.

    Those have the same task, the same training budget and the same kind of method, such as model-free or planning.
    """
    peers = standings.peers(row)
    rank = 1 + sum(peer.win_rate > row.win_rate for peer in peers)
    return f"Rank {rank} of {len(peers) + 1}, with the references of its kind{' and budget' * bool(row.score.seeds)}."


def csv_rows(standings: Standings) -> Iterator[dict[str, Any]]:
    """Yield the rows of a benchmark report's CSV file: learning curves, final results, means and differences.

    The columns are those of a report on experiments. The column `steps` counts the actions that the learner has taken
    in training.
    """
    for results in standings.own:
        for score in results.scores:
            task = TASKS[score.task]
            for seed in score.seeds:
                run = _names(results, score) | {"seed": seed.seed}
                evaluation = run | {"kind": "curve", "opponent": task.headline_opponent, "matches": task.curve_matches}
                yield from (evaluation | {"steps": steps, "win_rate": rate} for steps, rate in seed.curve)
                yield from (run | {"kind": "final", "steps": seed.actions} | _cells(each) for each in seed.figures)
            yield from _means(results, score, "mean")
    for results in standings.known:
        for score in results.scores:
            yield from _means(results, score, "reference")
    for each in standings.differences():
        low, high = each.difference_ci or (None, None)
        yield {
            "kind": "difference to reference" if each.other_is_reference else "difference",
            "experiment": f"{each.result}, {each.task}",
            "versus": f"{each.other}, {each.task}",
            "task": each.task,
            "opponent": TASKS[each.task].headline_opponent,
            "win_rate": round(each.difference, 5),
            "win_rate_low": low and round(low, 5),
            "win_rate_high": high and round(high, 5),
            "settled": each.settled,
        }


def _names(results: Benchmark, score: Score) -> dict[str, Any]:
    return {
        "experiment": f"{results.label}, {score.task}",
        "name": results.name,
        "method": KINDS[results.method],
        "budget": results.budget,
        "task": score.task,
    }


def _means(results: Benchmark, score: Score, kind: str) -> Iterator[dict[str, Any]]:
    shared = _names(results, score) | {"kind": kind, "seeds": len(score.seeds) or None}
    return (shared | _cells(figure) for figure in score.figures)


def _cells(figure: Figure) -> dict[str, Any]:
    cells = {name: getattr(figure, name) for name in ("opponent", "matches", "win_rate", "margin")}
    cells |= {"win_rate_low": figure.win_rate_ci.low, "win_rate_high": figure.win_rate_ci.high}
    return cells | {"margin_low": figure.margin_ci.low, "margin_high": figure.margin_ci.high}
