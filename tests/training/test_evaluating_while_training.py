import numpy as np
import pytest
from tiny_runs import ITERATION, after, resume, same_weights, train_tiny

from outside_agents import NoteTaker
from skyjo_agents import evaluate, runs, train
from skyjo_agents.arena import series
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training import evaluation

OFTEN = {"eval_every": 300, "eval_matches": 10, "eval_against": ["random", "greedy"]}


def evaluations(run):
    return {report["steps"]: report for report in runs.read_metrics(run) if "eval/greedy/win_rate" in report}


def test_evaluations_stand_at_fixed_steps_and_choose_the_best_checkpoint(tmp_path):
    reports = []
    result = train_tiny(tmp_path, 6, reports.append, keep=2, **OFTEN)
    assert list(evaluations(tmp_path)) == [300, 600, 900, 1200, 1500]
    told = {
        report.steps: evaluation.merit(report.metrics) for report in reports if "eval/greedy/margin" in report.metrics
    }
    assert list(told.values()) == [evaluation.merit(report) for report in evaluations(tmp_path).values()]
    assert len(set(told.values())) > 1 and read_checkpoint(result.best).steps == max(reversed(told), key=told.get)


def test_they_change_nothing_that_is_learnt_and_survive_a_stop(tmp_path):
    train_tiny(tmp_path / "without", 6, eval_every=0)
    train_tiny(tmp_path / "whole", 6, **OFTEN)
    train_tiny(tmp_path / "broken", 6, after(3), **OFTEN)
    with pytest.raises(ValueError, match="other evaluations"):
        resume(tmp_path / "broken", eval_against="guide")
    resume(tmp_path / "broken")
    assert same_weights(tmp_path / "without", tmp_path / "broken")
    assert same_weights(tmp_path / "whole" / runs.BEST, tmp_path / "broken" / runs.BEST)
    assert evaluations(tmp_path / "broken").keys() == evaluations(tmp_path / "whole").keys()
    assert not (tmp_path / "without" / runs.BEST).exists()


def test_they_use_other_deals_than_evaluate(tmp_path, monkeypatch):
    def logged(name):
        run = train_tiny(tmp_path / name, 1, eval_every=ITERATION, eval_matches=20).out
        return evaluations(run)[ITERATION]["eval/greedy/margin"]

    ours, (result,) = logged("a"), evaluate(tmp_path / "a", "greedy", matches=20, progress=False).results
    monkeypatch.setattr(evaluation, "PURPOSE", series.PURPOSE)
    assert ours != logged("b") == result.margin


def test_an_opponent_with_memory_plays_as_in_a_plain_loop(tmp_path):
    train_tiny(tmp_path, 1, eval_every=ITERATION, eval_matches=4, eval_against=["expert", NoteTaker()])
    assert len(set(runs.evaluated(runs.read_metrics(tmp_path)[0], "margin").values())) == 1


def test_the_progress_line_shows_the_win_rate(tmp_path, capsys):
    train(out=tmp_path, algo="ppo", ppo={"games": 8, "minibatches": 2}, steps=1, eval_every=1, eval_matches=2)
    assert "wins 0% against greedy" in capsys.readouterr().err


def test_a_callbacks_figures_are_logged_and_only_true_stops_the_run(tmp_path):
    def callback(report):
        report.metrics["added"] = 1.5
        return {"returned": report.steps, "text": np.str_("left out"), "steps": -1}

    assert train_tiny(tmp_path / "dict", 2, callback).finished
    logged = [
        (line["steps"], line["added"], line["returned"], "text" in line)
        for line in runs.read_metrics(tmp_path / "dict")
    ]
    assert logged == [(steps, 1.5, steps, False) for steps in (ITERATION, 2 * ITERATION)]
    assert train_tiny(tmp_path / "number", 2, lambda report: report.steps).finished


def test_one_evaluation_is_logged_once_and_the_default_opponent_may_be_named(tmp_path):
    train_tiny(tmp_path, 2, after(1), eval_every=100, eval_matches=2)
    resume(tmp_path, eval_against="greedy")
    assert list(evaluations(tmp_path)) == [200, 500]
