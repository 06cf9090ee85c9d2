import numpy as np
import pytest
from tiny_runs import ITERATION, after, resume, same_weights, train_tiny

from outside_agents import NoteTaker
from skyjo_agents import evaluate, runs, train
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.matches import series
from skyjo_agents.training import evaluation

OFTEN = {"eval_every": 300, "eval_matches": 10, "eval_against": ["random", "greedy"], "max_rounds": 1}


def evaluations(run):
    return {report["steps"]: report for report in runs.read_metrics(run) if "eval/greedy/win_rate" in report}


def test_evaluations_stand_at_fixed_steps_and_at_the_end_in_the_log_and_the_callback_alike(tmp_path):
    reports = []
    train_tiny(tmp_path, 6, reports.append, steps=1400, **OFTEN)
    told = {
        report.steps: report.metrics["eval/greedy/margin"]
        for report in reports
        if "eval/greedy/margin" in report.metrics
    }
    assert told == {steps: line["eval/greedy/margin"] for steps, line in evaluations(tmp_path).items()}
    assert list(told) == [300, 600, 900, 1200, 1400] and all("loss" in report.metrics for report in reports)


@pytest.mark.parametrize(
    ("rates", "best"),
    [
        ([0.395, 0.685], 2),
        ([0.96, 0.96, 0.94, 0.99, 0.97], 5),  # noise
        ([0.3, 0.8, 0.76, 0.72, 0.68, 0.64, 0.6], 2),  # a slow fall, no one step of which is clear
        ([0.8, 0.3, 0.78], 3),
    ],
)
def test_the_last_checkpoint_is_the_best_unless_an_earlier_one_is_clearly_better(tmp_path, monkeypatch, rates, best):
    def figures(_, checkpoint):
        return {"eval/greedy/win_rate": rates[checkpoint.steps // ITERATION - 1]}

    monkeypatch.setattr(evaluation.Validation, "_figures", figures)
    train_tiny(tmp_path, len(rates), after(2), eval_every=ITERATION, eval_against="greedy", keep=2)
    assert read_checkpoint(resume(tmp_path).best).steps == best * ITERATION


def test_the_last_checkpoint_competes_wherever_the_run_ends(tmp_path):
    stopped = train_tiny(tmp_path, 5, after(3), eval_every=2 * ITERATION, eval_matches=2)
    assert read_checkpoint(stopped.best).steps == 3 * ITERATION
    assert read_checkpoint(resume(tmp_path).best).steps == 5 * ITERATION
    assert list(runs.evaluated(evaluations(tmp_path)[5 * ITERATION], "win_rate")) == ["greedy", "expert"]


class Flaky:
    version, works = 1, False

    def act(self, view):
        assert self.works, "no connection"
        return view.legal_actions[0]


@pytest.mark.parametrize("then", [Flaky, "greedy"])
def test_an_opponent_that_fails_loses_nothing_and_can_be_mended_or_changed(tmp_path, monkeypatch, then):
    with pytest.raises(ValueError, match="no connection"):
        train_tiny(tmp_path, 4, eval_every=700, eval_matches=2, eval_against=Flaky, save_seconds=15)
    assert read_checkpoint(tmp_path).steps == 3 * ITERATION
    monkeypatch.setattr(Flaky, "works", True)
    assert resume(tmp_path, eval_against=then).finished
    assert [line["steps"] for line in runs.read_metrics(tmp_path) if runs.evaluated(line, "margin")] == [700, 1024]


def test_an_opponent_whose_file_was_replaced_is_refused(tmp_path):
    weak, strong = train_tiny(tmp_path / "weak", 1).checkpoint, train_tiny(tmp_path / "strong", 2).checkpoint
    train_tiny(tmp_path / "run", 2, after(1), eval_every=1, eval_matches=2, eval_against=weak)
    weak.write_bytes(strong.read_bytes())
    with pytest.raises(ValueError, match="has changed since"):
        resume(tmp_path / "run")
    assert resume(tmp_path / "run", eval_against=strong).finished


def test_they_change_nothing_that_is_learnt_and_survive_a_stop(tmp_path):
    train_tiny(tmp_path / "without", 6, **OFTEN | {"eval_every": 0})
    train_tiny(tmp_path / "whole", 6, **OFTEN)
    train_tiny(tmp_path / "broken", 6, after(3), **OFTEN)
    resume(tmp_path / "broken")
    assert same_weights(tmp_path / "without", tmp_path / "broken")
    assert same_weights(tmp_path / "whole" / runs.BEST, tmp_path / "broken" / runs.BEST)
    assert evaluations(tmp_path / "broken").keys() == evaluations(tmp_path / "whole").keys()
    assert not (tmp_path / "without" / runs.BEST).exists()


def test_they_use_other_deals_than_evaluate(tmp_path, monkeypatch):
    def logged(name):
        run = train_tiny(tmp_path / name, 1, eval_every=ITERATION, eval_matches=20, eval_against="greedy").out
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


def test_one_evaluation_is_logged_once_and_the_opponents_may_change(tmp_path):
    train_tiny(tmp_path, 2, after(1), eval_every=100, eval_matches=2)
    resume(tmp_path, eval_against="greedy")
    assert list(evaluations(tmp_path)) == [200, 500, 512]
