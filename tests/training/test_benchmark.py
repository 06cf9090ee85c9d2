"""The benchmark: what version 1 fixes, and scoring, training and reporting at a tiny scale."""

import csv
import dataclasses
import hashlib
import json
import random
from pathlib import Path

import numpy as np
import pytest
from tiny_runs import seeds_in_this_process, train_small

from skyjo_agents import TextAgent, benchmark, cli, evaluate, report
from skyjo_agents.arena.entrants import Entrant, judge_of_luck
from skyjo_agents.arena.evaluation import Opposition
from skyjo_agents.arena.series import play_chunk, score
from skyjo_agents.arena.statistics import SHARES, Estimate, Interval, mean_of
from skyjo_agents.benchmarking import reference, tasks
from skyjo_agents.benchmarking.results import RESULTS, read_results
from skyjo_agents.benchmarking.tasks import BUDGETS, TASKS
from skyjo_agents.training import loop
from skyjo_env import Bot
from users_trainers import Reinforce

QUIET = {"progress": False, "workers": 1}
FIXTURE = Path(__file__).with_name("fixtures") / "benchmark-v1"
README = Path(__file__).parents[2] / "README.md"


def test_version_1_never_changes():
    assert (tasks.VERSION, tasks.SEEDS, tasks.CURVE_POINTS, tasks.MOST_SPENT) == (
        "skyjo-benchmark-v1",
        (1, 2, 3),
        6,
        1.1,
    )
    assert BUDGETS == {"small": 300_000, "large": 1_500_000}
    fixed = [
        [
            task.rules.as_dict(),
            task.curve_matches,
            [[*vars(each).values(), task.deals(each, seed)] for seed in range(4)],
        ]
        for task in TASKS.values()
        for each in task.opponents
    ]
    assert hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:12] == "86465be90b6a"


PLAYED = {
    ("mini", 0): ("556973194908", 0.23094, 3.4613),
    ("two", 0): ("4360d331ec1d", 0.21746, 22.091),
    ("two", 1): ("a7c2df1f1578", 0.0, 0.0),
    ("four", 0): ("a90432e84bf7", 0.31596, 20.542),
    ("four", 1): ("6cd119a69a5e", 0.0, 0.0),
}


@pytest.mark.parametrize(("name", "place"), PLAYED)
def test_nor_do_its_deals_its_opponents_moves_and_its_luck(name, place):
    task, opponent = TASKS[name], TASKS[name].opponents[place]
    judge = judge_of_luck(opponent.judges_luck and opponent.name, [], task.rules)
    table = Opposition.of(opponent.name, task.rules)
    series = table.sums_for(Entrant.of("guide"), task.rules, task.deals(opponent), luck_judge=judge).series
    scored = score(series, play_chunk(series, range(4)))
    moves = b"".join(row[:length].tobytes() for row, length in zip(scored.log.actions, scored.log.lengths, strict=True))
    digest, *luck = PLAYED[name, place]
    assert hashlib.sha256(moves).hexdigest()[:12] == digest
    assert np.abs([scored.luck.win, scored.luck.margin]).mean(axis=(1, 2)) == pytest.approx(luck, rel=1e-3)


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setitem(BUDGETS, "small", 96)
    for name, task in list(TASKS.items()):
        opponents = tuple(dataclasses.replace(each, matches=6) for each in task.opponents)
        rules = dataclasses.replace(task.rules, max_rounds=1, max_turns=2)
        monkeypatch.setitem(TASKS, name, dataclasses.replace(task, rules=rules, opponents=opponents, curve_matches=2))
    with seeds_in_this_process():
        yield


class Duellist:
    """As `greedy`, but only at two players."""

    def check_rules(self, rules):
        if rules.num_players != 2:
            raise ValueError("it knows <b>two</b> players")

    def act(self, view):
        return Bot("greedy").act(view)


def test_an_agent_gets_the_figures_of_evaluate_and_a_task_that_it_cannot_play_is_marked(tiny):
    found, task = benchmark(Duellist, **QUIET), TASKS["two"]
    for opponent, figure, luck in zip(task.opponents, found.score("two").figures, ["champion-v2", False], strict=True):
        options = {"matches": 6, "seed": task.deals(opponent), "luck": luck, "rules": task.rules}
        (plain,) = evaluate("greedy", opponent.name, **options, **QUIET).results
        assert (figure.win_rate, figure.margin) == pytest.approx((plain.wins.value, plain.margin), abs=1e-5)
    assert not found.score("four").figures and "knows <b>two</b>" in found.score("four").cannot_play
    assert "four is not scored" in str(found) and "<b>" not in found._repr_html_()
    assert any(line.startswith("* Duellist") and "cannot play" in line for line in str(found).splitlines())


def test_a_bug_in_check_rules_is_no_refusal(tiny):
    class Broken(Duellist):
        def check_rules(self, rules):
            return rules.players

    with pytest.raises(ValueError, match="failed in check_rules"):
        benchmark(Broken, **QUIET)


def test_a_trainer_that_declares_nothing_is_marked_so(tiny, tmp_path):
    found = benchmark(algo=Reinforce, tasks="two", out=tmp_path, **QUIET)
    assert found.method == "other" and 'returns no "actions"' in str(found)


def test_the_json_is_the_same_on_any_cores(tiny, capsys):
    printed = []
    for workers in "1", "2":
        cli.main(["benchmark", "champion", "--json", "--workers", workers, "--tasks", "MINI", "two"])
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1] and [score["task"] for score in printed[0]["scores"]] == ["mini", "two"]
    assert (printed[0]["name"], printed[0]["settings"]) == ("champion", {"version": "champion-v2"})


class Counting(Reinforce):
    looks_ahead = False

    def iterate(self, spent):
        return super().iterate(spent) | {"steps": 1, "actions": 8}


def test_a_trainer_resumes_as_a_whole_and_is_reported_over_the_reference(tiny, tmp_path, monkeypatch):
    options = {"algo": Counting, "tasks": ["mini", "two"], **QUIET}
    whole, iterate, calls = benchmark(out=tmp_path / "whole", **options), loop._iterate, []
    seeds = whole.score("two").seeds
    assert whole.method == "plays" and [(seed.seed, seed.actions) for seed in seeds] == [(1, 96), (2, 96), (3, 96)]
    assert [actions for actions, _ in seeds[0].curve] == [16, 32, 48, 64, 80, 96] and "returns no" not in str(whole)
    mean = whole.score("two").figures[0]
    assert (mean.matches, mean.margin) == (6, pytest.approx(np.mean([s.figures[0].margin for s in seeds]), abs=1e-4))

    def breaking(*arguments):
        if calls.append(1) or len(calls) == 53:  # in the second task's second seed
            raise OSError("the power is gone")
        return iterate(*arguments)

    monkeypatch.setattr(loop, "_iterate", breaking)
    with pytest.raises(OSError, match="power"):
        benchmark(out=tmp_path / "broken", **options)
    with pytest.raises(ValueError, match="continue it with --resume"):
        benchmark(out=tmp_path / "broken", **options)
    with pytest.raises(ValueError, match="with another algo_args"):
        benchmark(out=tmp_path / "broken", resume=True, algo_args={"rate": 0.5}, **options)
    assert benchmark(out=tmp_path / "broken", resume=True, **options) == whole == read_results(tmp_path / "broken")
    assert len(calls) == 2 * 3 * 12 + 1

    cli.main(["report", f"=$a$<i>={tmp_path / 'whole'}".lstrip("="), "--out", str(tmp_path / "report.html")])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 2 and "ppo, small" in page and "* $a$&lt;i&gt;, small" in page
    with (tmp_path / "report.csv").open(encoding="utf-8") as rows:
        assert sum(row["kind"] == "curve" for row in csv.DictReader(rows)) == 2 * 3 * 6


@pytest.mark.parametrize("task", ["two", "mini"])
def test_resume_gives_no_score_of_a_trainer_that_now_plays_otherwise(tiny, tmp_path, monkeypatch, task):
    options = {"algo": Counting, "out": tmp_path, **QUIET}
    finished = benchmark(tasks="two", **options)
    assert benchmark(tasks="two", resume=True, **options) == finished
    monkeypatch.setattr(Counting, "logits", lambda self, observation: -Reinforce.logits(self, observation))
    with pytest.raises(ValueError, match="answers otherwise than when it was saved"):
        benchmark(tasks=task, resume=True, **options)


class Mine:
    def __init__(self, choose):
        self.act = lambda view: choose(view.legal_actions)


@pytest.mark.filterwarnings("ignore:Mine has no version")
def test_resume_gives_no_score_of_an_agent_that_now_plays_otherwise(tiny, tmp_path):
    for choose in max, random.choice:
        options = {"out": tmp_path / choose.__name__, "resume": True, **QUIET}
        finished = benchmark(Mine(choose), tasks="four", **options)
        assert benchmark(Mine(choose), tasks="four", **options) == finished
        with pytest.raises(ValueError, match="Mine has changed"):
            benchmark(Mine(min), tasks="two", **options)


def test_a_text_agents_benchmark_goes_on_from_the_version_of_an_earlier_prompt(tiny, tmp_path):
    earlier = TextAgent(lambda _: "", version=1)
    earlier.version = "1, prompt 1"
    options = {"tasks": "two", "out": tmp_path, "resume": True, **QUIET}
    finished = benchmark(earlier, **options)
    with pytest.raises(ValueError, match="with another version"):
        benchmark(TextAgent(pytest.fail, version=2), **options)
    assert benchmark(TextAgent(pytest.fail, version=1), **options).scores == finished.scores


def test_a_hint_is_said_once_in_a_command(tiny, tmp_path, capsys):
    benchmark(algo=Counting, tasks="two", out=tmp_path, workers=2)
    assert capsys.readouterr().err.count("give --processes 2") == 1
    benchmark(TextAgent(lambda _: ""), tasks="two")
    said = capsys.readouterr().err
    assert said.count("give --concurrency") == said.count("give --out") == 1


class Greedy(Counting):
    def iterate(self, spent):
        return super().iterate(spent) | {"actions": 90}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either an agent, or a trainer"),
        ({"agent": "greedy", "algo": "ppo"}, "either an agent, or a trainer"),
        ({"agent": "greedy", "budget": "large"}, "either an agent, or a trainer"),
        ({"agent": "greedy", "tasks": "three"}, "unknown task"),
        ({"algo": "ppo", "minutes": 3}, "to choose, not 'minutes'"),
        ({"algo": "ppo", "num_players": 3}, "to choose, not 'rules'"),
        ({"algo": Greedy, "tasks": "two"}, "took 180 actions, over 110% of the budget"),
    ],
)
def test_what_would_give_another_benchmark_is_refused(tiny, tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        benchmark(out=tmp_path, **arguments, **QUIET)


@pytest.mark.parametrize(("algo", "low", "high"), [("td", 1.6, 2.4), ("ppo", 0.6, 0.9), ("sb3", 1, 1)])
def test_actions_count_what_the_learner_does_and_steps_keep_their_meaning(algo, low, high, tmp_path):
    def count(out, **budget):
        counts = []
        own = {"games": 32} if algo == "td" else None
        train_small(tmp_path / out, algo, None, own, lambda r: counts.append(r.steps) or len(counts) == 3, **budget)
        return counts[-1] - counts[0]

    assert low <= count("actions", steps=None, actions=10**9) / count("steps", steps=10**9) <= high
    with pytest.raises(ValueError, match="it counts actions"):
        train_small(tmp_path / "actions", algo, None, {"games": 32} if algo == "td" else None, resume=True)


def test_the_interval_of_three_seeds_holds_the_mean_of_all():
    generator, held = np.random.default_rng(0), {}
    for spread in 0, 0.01, 0.05:
        rates = generator.normal(0.5, np.hypot(spread, 0.01), (500, 3))
        means = [mean_of([Estimate(x, Interval(x - 0.0196, x + 0.0196)) for x in row], SHARES) for row in rates]
        held[spread] = np.mean([low < 0.5 < high for _, (low, high) in means])
    assert min(held.values()) > 0.93
    assert mean_of([Estimate(0.5, Interval(0.47, 0.56))] * 3, SHARES).interval == pytest.approx(
        [0.4827, 0.5346], abs=1e-4
    )


def test_a_stored_benchmark_opens_and_is_not_mixed_with_runs(tmp_path):
    (stored,) = report(FIXTURE)
    assert (stored.label, len(stored.score("four").seeds[2].curve)) == ("ppo, small", 6)
    with pytest.raises(ValueError, match="either benchmarks or other experiments"):
        report([FIXTURE, "greedy"])
    with pytest.raises(ValueError, match="a benchmark fixes its opponents"):
        report(FIXTURE, against="greedy")
    (tmp_path / RESULTS).write_text((FIXTURE / RESULTS).read_text().replace('"four"', '"five"'))
    with pytest.raises(ValueError, match="is damaged"):
        report(tmp_path)


def test_the_reference_results_are_of_these_tasks_and_the_readme_shows_them():
    readme = README.read_text(encoding="utf-8")
    assert {"greedy", "champion-v2", "td, large", "ppo, small", "DQN, small"} <= {each.label for each in reference()}
    for results in reference():
        for task in (task for task in results.scores if not task.cannot_play):
            wanted = [(each.name, each.matches) for each in TASKS[task.task].opponents]
            assert [(figure.opponent, figure.matches) for figure in task.figures] == wanted
            assert all(seed.curve[-1][0] == BUDGETS[results.budget] for seed in task.seeds)
            assert f"{100 * task.figures[0].win_rate:.1f} (" in readme
