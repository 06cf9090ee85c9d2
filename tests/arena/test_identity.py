"""A result belongs to the agent that was given, and no two agents' matches are pooled."""

import contextlib
import dataclasses
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from outside_agents import NoteTaker
from skyjo_agents import evaluate, load, replay, tournament
from skyjo_agents.arena.entrants import OtherRules
from skyjo_agents.cli import main
from skyjo_agents.identity import fingerprint
from skyjo_agents.value import champion
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_env import Bot, Rules

QUIET = {"timed": False, "progress": False, "max_rounds": 1, "out": "league"}
MODULE = """
import numpy as np
from skyjo_env import Bot

WEIGHTS = np.load("weights.npy")

class Mine:
    def act(self, view):
        return Bot(["guide", "expert"][int(WEIGHTS[0]) {edit}]).act(view)
"""


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in "mine", "train":
        sys.modules.pop(name, None)


def write_module(weight=0, edit="", name="mine"):
    np.save("weights.npy", [weight])
    Path(f"{name}.py").write_text(MODULE.format(edit=edit))
    sys.modules.pop(name, None)


def assert_refused(agents, name):
    before = {path: path.read_bytes() for path in Path("league").iterdir()}
    for matches in 4, 8:
        with pytest.raises(ValueError, match=f"{name} has changed"):
            tournament(agents, matches=matches, **QUIET)
    assert {path: path.read_bytes() for path in Path("league").iterdir()} == before


def test_another_network_under_the_same_name_is_refused():
    tournament({"mine": ValueAgent.untrained(0)}, matches=4, **QUIET)
    assert_refused({"mine": load("champion")}, "mine")
    assert tournament({"mine": ValueAgent.untrained(0)}, matches=8, **QUIET).matches == 8


@pytest.mark.parametrize("change", [{"weight": 1}, {"edit": "+ 1"}])
def test_a_module_whose_weights_or_source_changed_is_refused(change):
    write_module()
    tournament("mine:Mine", matches=4, **QUIET)
    before = fingerprint(load("mine:Mine"))
    write_module(**change)
    assert fingerprint(load("mine:Mine")) != before
    assert_refused("mine:Mine", "mine:Mine")


def test_a_change_that_no_hash_sees_shows_in_the_kept_moves():
    class Stored:
        def __init__(self, bot):
            self.database = sqlite3.connect(":memory:")
            self.database.execute("create table bots as select ? as name", [bot])

        def act(self, view):
            return Bot(*self.database.execute("select name from bots").fetchone()).act(view)

    assert fingerprint(Stored("guide")) == fingerprint(Stored("expert"))
    tournament(Stored("guide"), matches=4, **QUIET)
    assert_refused(Stored("expert"), "Stored")


def test_the_same_object_goes_on_whatever_it_has_remembered():
    agent = NoteTaker()
    tournament(agent, matches=4, **QUIET)
    assert (
        tournament(agent, matches=8, **QUIET).cross_table
        == tournament(agent, matches=8, **QUIET | {"out": False}).cross_table
    )


def test_a_batched_agent_that_draws_can_be_extended_again_and_again():
    class Drawing(Bot):
        pass

    for matches in 3, 5, 11, 20:
        assert tournament(Drawing("random"), matches=matches, **QUIET).matches == matches


def test_a_fingerprint_is_the_same_in_every_process_and_tells_settings_apart():
    write_module()
    code = "from skyjo_agents import identity, load; print(identity.fingerprint(load('mine:Mine')))"
    elsewhere = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    first, second = load("mine:Mine"), load("mine:Mine")
    assert fingerprint(first) == elsewhere.strip()
    first.threshold, second.threshold = 3, 4
    assert fingerprint(first) != fingerprint(second)


def test_the_current_folders_module_comes_before_the_projects():
    write_module(name="train")
    assert type(load("train:Mine")).__name__ == "Mine"
    with pytest.raises(ValueError, match=r"no attribute 'Other'.*train\.py"):
        load("train:Other")


def test_a_module_that_another_has_taken_the_name_of_is_refused():
    Path("json.py").write_text("")
    with pytest.raises(ValueError, match=r"'json' already names .*__init__\.py"):
        load("json:Mine")


def test_an_error_on_loading_shows_the_users_line(capsys):
    Path("mine.py").write_text("def build():\n    return int('many')\n")
    with pytest.raises(SystemExit):
        main(["evaluate", "mine:build"])
    error = capsys.readouterr().err
    assert "mine.py:2" in error and "return int('many')" in error and "loading.py" not in error


def test_other_rules_than_those_of_training_are_pointed_out(capsys):
    trained = Rules(clear_rows=True, target_score=50)
    dataclasses.replace(champion_checkpoint(2), rules=trained).save("a.safetensors")
    main(["evaluate", "a.safetensors", "--against", "greedy", "--matches", "1", "--no-luck", "--json"])
    output = capsys.readouterr()
    assert "trained under other rules (2 players, target_score=50, clear_rows=True)" in output.err
    assert json.loads(output.out)["trained_rules"]["clear_rows"]
    with pytest.warns(OtherRules):
        tournament("a.safetensors", matches=2, **QUIET)


@pytest.mark.filterwarnings("error")
def test_the_rules_of_training_need_no_warning():
    evaluate(champion_checkpoint(4), "greedy", matches=1, luck=False, num_players=5)


@pytest.mark.parametrize("target", ["league/matches.jsonl", "league/tournament.json", "notes.html"])
@pytest.mark.parametrize("played", [False, True])
def test_a_report_replaces_nothing_but_a_report(target, played, capsys):
    command = ["tournament", "guide", "--matches", "2", "--out", "league", "--report"]
    Path("notes.html").write_text("<!doctype html><title>Mine</title>")
    for _ in range(2 * played):
        main([*command, "report.html"])
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with pytest.raises(SystemExit):
        main([*command, target])
    assert "give the report another name" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("name", ["champion", "champion-search"])
def test_a_tournament_of_0_2_0_replays_and_is_extended_only_if_its_agents_play_as_they_did(name, monkeypatch):
    def extended():
        return tournament([name, "expert"], matches=8, **QUIET)

    shutil.copytree(Path(__file__).parent / "fixtures" / f"{name}-0.2.0", "league")
    with pytest.raises(ValueError, match=name):
        extended()
    lines = Path("league/matches.jsonl").read_text().splitlines()
    assert len(lines) == 6 and all(list(replay(line).totals) == json.loads(line)["totals"] for line in lines)

    monkeypatch.setattr(champion, "WEIGHTS", Path(__file__).parents[2] / "benchmarks" / "champion-0.2.0")
    monkeypatch.setattr(champion, "_network", champion._network.__wrapped__)
    with pytest.raises(ValueError, match=name) if name == "champion-search" else contextlib.nullcontext():
        assert extended().matches == 8


def test_an_agent_that_remembers_from_match_to_match_is_extended_as_if_unbroken():
    class Tiring:
        moves = 0

        def act(self, view):
            self.moves += 1
            return Bot("expert").act(view) if self.moves % 7 else view.legal_actions[0]

    for matches in 10, 41, 50:
        tournament(Tiring(), matches=matches, **QUIET)
    tournament(Tiring(), matches=50, **QUIET | {"out": "unbroken"})
    assert Path("league/matches.jsonl").read_text() == Path("unbroken/matches.jsonl").read_text()
