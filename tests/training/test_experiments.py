import base64
import csv
import json
import re
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from tiny_runs import ITERATION, TINY_FLAGS, after, resume, same_weights, seeds_in_this_process, train_tiny

from skyjo_agents import evaluate, load, report, runs, train
from skyjo_agents.cli import main
from skyjo_agents.reports.outputs import write_html
from skyjo_env import Pool, Rules
from users_models import Recurrent

OFTEN = {"eval_every": ITERATION, "eval_matches": 10, "eval_against": ["random"], "max_rounds": 1, "max_turns": 20}


@pytest.fixture(scope="module")
@seeds_in_this_process()
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    small = {"algo": "ppo", "ppo": {"games": 8, "horizon": 32, "minibatches": 2}, "steps": 3 * ITERATION}
    train(small, out=folder / "gru", model=Recurrent, seeds=[1, 2], progress=False, **OFTEN)
    train_tiny(folder / "=<b>one", 3, seed=1, **OFTEN)
    return folder


def test_each_seed_is_the_run_that_it_would_be_alone_and_they_resume_as_a_whole(folder, tmp_path):
    seen = set()

    def stop(told):
        seen.add(told.seed)
        told.metrics["mine"] = told.seed
        return after(1)(told)

    stopped = train_tiny(tmp_path, 3, stop, seeds=[1, 2], **OFTEN)
    assert seen == {1, 2} and not stopped.finished and runs.read_metrics(stopped.runs[2].out)[-1]["mine"] == 2
    with pytest.raises(ValueError, match="--resume"):
        train_tiny(tmp_path, 3, seeds=[1, 2], **OFTEN)
    with seeds_in_this_process():
        whole = resume(tmp_path, seeds=np.arange(1, 4))
    assert list(whole.runs) == [1, 2, 3]
    assert whole.finished and same_weights(whole.runs[1].out, folder / "=<b>one")
    assert not same_weights(whole.runs[1].out, whole.runs[2].out)
    with pytest.raises(ValueError, match="seed-1"):
        evaluate(tmp_path)


@pytest.mark.parametrize("named", [{"seeds": [1, 1]}, {"seeds": [1, 2], "seed": 3}])
def test_seeds_that_clash_are_refused(tmp_path, named):
    with pytest.raises(ValueError, match="each seed once"):
        train_tiny(tmp_path / "run", **named)
    assert not (tmp_path / "run").exists()


def test_a_report_measures_each_seed_and_says_what_one_seed_cannot(folder):
    named = {"gru": f"users_models:Recurrent@{folder / 'gru'}", "one": folder / "=<b>one"}
    summary = report(named, matches=30, progress=False)
    finals = {final.experiment: final for final in summary.finals}
    rules = Rules(max_rounds=1, max_turns=20)
    alone = [
        evaluate(f"users_models:Recurrent@{run}", "random", matches=30, rules=rules, seed=index << 64).results[0]
        for index, run in enumerate(runs.seed_runs(folder / "gru").values())
    ]
    assert [point.margin for point in finals["gru"].seeds] == [result.raw_margin for result in alone]
    assert finals["gru"].win_rate == pytest.approx(np.mean([result.win_rate for result in alone]))
    assert [each.chance for each in summary.advantages] == [None]
    assert [note[:7] for note in summary.notes if "one seed" in note] == ["one has"]
    assert sorted(point.steps // ITERATION for point in summary.curves) == [1, 1, 1, 2, 2, 2, 3, 3, 3]


def test_a_bare_folder_runs_no_code_and_says_what_to_type(folder):
    summary = report(folder / "gru", progress=False)
    assert {point.matches for point in summary.finals[0].seeds} == {10}
    assert f"users_models:Recurrent@{folder / 'gru'}" in summary.notes[0]


@seeds_in_this_process()
def test_the_command_writes_a_page_and_a_table_in_which_names_stay_text(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder / "=<b>one", "=<b>one")
    short = ["--max-rounds", "1", "--max-turns", "20"]
    main(["train", *TINY_FLAGS, "--out", "two", "--seeds", "4", "5", "--steps", str(ITERATION), *short])
    main(["report", "=<b>one", "two", "--matches", "20", "--out", "report.html"])
    assert "2 × 20" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "=&lt;b&gt;one" in page and "<b>" not in page and page.count("<img") == 1
    rows = list(csv.DictReader((tmp_path / "report.csv").read_text("utf-8").splitlines()))
    assert {row["experiment"] for row in rows} == {"'=<b>one", "two"}
    assert [row["seed"] for row in rows if (row["kind"], row["experiment"]) == ("final", "two")] == ["4", "5"]
    settings = (tmp_path / "two" / runs.EXPERIMENT).read_text()
    with pytest.raises(SystemExit):
        main(["report", "two", "--csv", f"two/{runs.EXPERIMENT}"])
    assert (tmp_path / "two" / runs.EXPERIMENT).read_text() == settings and json.loads(settings)["seeds"] == [4, 5]


@seeds_in_this_process()
def test_a_failing_callback_stops_the_seeds_and_a_refused_resume_changes_nothing(tmp_path):
    with pytest.raises(KeyError, match="absent"):
        train_tiny(tmp_path, 3, lambda told: told.metrics["absent"], seeds=[1], **OFTEN)
    assert max(runs.checkpoints(tmp_path / "seed-1")) == ITERATION
    before = (tmp_path / runs.EXPERIMENT).read_text()
    with pytest.raises(ValueError, match="unknown agent 'gredy'"):
        resume(tmp_path, eval_against="gredy")
    assert (tmp_path / runs.EXPERIMENT).read_text() == before
    shutil.rmtree(tmp_path / "seed-1")  # as after a kill before any seed began
    with pytest.raises(ValueError, match="already holds an experiment"):
        train_tiny(tmp_path)


def test_a_report_keeps_opponents_of_one_name_apart(folder):
    pools = [Pool(["random", "expert"], weights) for weights in ([99, 1], [1, 99])]
    finals = report(folder / "=<b>one", against=["greedy", "greedy", *pools], matches=4, progress=False).finals
    assert [(final.opponent, len(final.seeds)) for final in finals] == [
        (name, 1) for name in ("greedy", "greedy#2", "pool(random 99%, expert 1%)", "pool(random 1%, expert 99%)")
    ]


class Broken:
    def act(self, view):
        raise RuntimeError("no move")


def test_a_report_names_an_opponent_that_fails(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["report", str(folder / "=<b>one"), "--against", "greedy", f"{__name__}:Broken", "--matches", "2"])
    assert "no move" in capsys.readouterr().err


def test_a_report_says_what_it_lacks(folder, tmp_path):
    shutil.copytree(folder / "gru", tmp_path / "gru", ignore=shutil.ignore_patterns("seed-2"))
    assert any("not finished training: seed 2" in note for note in report(tmp_path / "gru").notes)
    with pytest.raises(ValueError, match="name it as"):
        report(tmp_path / "gru", matches=7)
    own = train_tiny(tmp_path / "own", 1, lambda _: {"eval/held out/win_rate": 0.5}, **OFTEN).out
    summary = report({"a\x01b": own}, matches=2, progress=False)
    assert [final.opponent for final in summary.finals] == ["random"]
    write_html(summary, tmp_path / "report.html")
    pictures = re.findall(r"base64,([^\"]+)", (tmp_path / "report.html").read_text("utf-8"))
    assert [ElementTree.fromstring(base64.b64decode(each)).tag[-3:] for each in pictures] == ["svg", "svg"]


FAILING = """
import skyjo_agents

class Failing(skyjo_agents.PPO):
    def schedule(self, spent):
        return float("none" if spent else "0.001")
"""


def test_seeds_train_code_from_the_current_folder_and_show_where_it_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(sys.modules[Recurrent.__module__].__file__, "local_models.py")
    (tmp_path / "local_trainers.py").write_text(FAILING)
    flags = "--algo local_trainers:Failing --model local_models:Recurrent --ppo.games 8 --ppo.minibatches 2"
    with pytest.raises(SystemExit):
        main(["train", "--out", "run", "--seeds", "1", "--steps", "9999", "--save-seconds", "0", *flags.split()])
    assert 'local_trainers.py", line 6' in capsys.readouterr().err
    assert load("local_models:Recurrent@run/seed-1") and len(runs.checkpoints(tmp_path / "run/seed-1")) == 2
    del sys.modules["local_models"], sys.modules["local_trainers"]
