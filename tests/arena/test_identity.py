"""A result belongs to the agent that was given, and no two agents' matches are pooled."""

import dataclasses
import json
import random
import shutil
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pytest

from outside_agents import Forwarding, NoteTaker, worst
from skyjo_agents import evaluate, load, replay, tournament
from skyjo_agents.cli import main
from skyjo_agents.entrants import Entrant, OtherRules
from skyjo_agents.identity import as_stored, fits, identity_of, version_of
from skyjo_agents.value.agent import ValueAgent
from skyjo_agents.value.champion import champion_checkpoint, versioned_name
from skyjo_env import Bot, Rules

QUIET = {"timed": False, "progress": False, "max_rounds": 1, "out": "league"}
FIXTURES = Path(__file__).parent / "fixtures"
CHECKPOINT = Path(__file__).parents[1] / "training" / "fixtures" / "ppo-mlp.safetensors"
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
    stored = identity_of(Entrant.of("mine:Mine"), Rules())
    write_module(**change)
    assert not fits(Entrant.of("mine:Mine"), stored, Rules())
    assert_refused("mine:Mine", "mine:Mine")
    write_module(edit="+ 0")  # other code, and the same moves
    assert fits(Entrant.of("mine:Mine"), stored, Rules())
    assert tournament("mine:Mine", matches=8, **QUIET).matches == 8


def test_a_change_outside_the_code_shows_in_the_kept_moves():
    class Stored:
        def __init__(self, bot):
            self.database = sqlite3.connect(":memory:")
            self.database.execute("create table bots as select ? as name", [bot])

        def act(self, view):
            return Bot(*self.database.execute("select name from bots").fetchone()).act(view)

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


class Versioned:
    name = "mine"

    def __init__(self, version):
        self.version, self.moves = version, 0

    def act(self, view):
        self.moves += 1
        return Bot("guide").act(view)


def test_a_thread_safe_agent_with_a_version_is_known_by_it_and_plays_no_kept_match_again():
    tournament(Versioned(None), matches=4, **QUIET)
    for repeats in True, False:  # its version is stored once it has repeated its moves
        agent = Versioned(3)
        agent.thread_safe = True
        result = tournament(agent, matches=4, **QUIET)
        assert bool(agent.moves) == repeats
    assert {each.fingerprint for each in result.standings} == {"version 3", "greedy"}
    assert_refused(Versioned(4), "mine")
    assert len({tournament(Versioned(3), matches=2, **QUIET | {"out": True}).out for _ in range(2)}) == 1
    assert version_of(Entrant.of(Forwarding(Versioned(3), worst))) is None


def test_a_checkpoint_is_known_by_its_weights_and_by_the_settings_that_decide_its_moves():
    assert version_of(Entrant.of(CHECKPOINT)) == "weights 53bdb3e98496-1007"  # stored, so it may never change
    checkpoint = champion_checkpoint(2)
    renamed = dataclasses.replace(checkpoint, name="other", steps=1)
    pruning = dataclasses.replace(checkpoint, architecture=checkpoint.architecture | {"doubt": 0.5})
    first, *others = (version_of(Entrant.of(each)) for each in (checkpoint, renamed, pruning))
    assert [other == first for other in others] == [True, False]


def test_an_identity_by_moves_is_taken_from_a_fresh_instance_and_never_changes():
    agent = Versioned(None)
    assert identity_of(Entrant.of(agent), Rules()) == "moves a4158358cf7e" and agent.moves == 0


def test_an_agent_whose_moves_vary_is_accepted_with_a_warning():
    class Unseeded:
        def act(self, view):
            return random.SystemRandom().choice(view.legal_actions)

    entrant, rules = Entrant.of(Unseeded), Rules(max_rounds=1)
    for stored in identity_of(entrant, rules), "5958b62c0847 056445f6f4e3":
        with pytest.warns(UserWarning, match="Unseeded does not repeat its moves"):
            assert fits(entrant, stored, rules)
    assert not fits(entrant, identity_of(Entrant.of(NoteTaker), rules), rules)


@pytest.mark.parametrize(
    ("name", "stored", "version"),
    [
        ("greedy", "58fb8acf641e", "greedy"),
        ("champion", "092f208b9b3e", "champion-v1"),
        ("champion", "d93d72582d19", "champion-v2"),
        ("champion-v1", "092f208b9b3e", "champion-v1"),
        ("champion-search", "08ef9536882a", "champion-v1-search"),
        ("champion-search-5", "55dce4dc6d8c", "champion-v2-search-5"),
        (CHECKPOINT, "53bdb3e98496", "weights 53bdb3e98496-1007"),
        ("outside_agents:Recurrent", "c877c21672bc 056445f6f4e3", None),
        ("arena_agents:Seeded", "da0e53f5991e 490fae9658c4", None),
        ("arena_agents:GlobalRandom", "3b3286976867 87e6d6e99f99", None),
    ],
)
def test_what_runs_of_earlier_releases_stored_of_an_opponent_fits_it_and_no_other(name, stored, version):
    entrant = as_stored(Entrant.of(name), stored)
    assert (entrant.name, version_of(entrant)) == (str(name), version)
    assert fits(entrant, stored, Rules()) and fits(entrant, identity_of(entrant, Rules()), Rules())
    for other in ["guide", "champion-v2-search"] if version else ["guide"]:
        assert not fits(as_stored(Entrant.of(other), stored), stored, Rules())


def test_champions_have_versions_and_the_plain_name_is_the_latest():
    typed = ["champion", "champion-search-500", "champion-v1-search", "champion.safetensors"]
    stored = ["champion-v2", "champion-v2-search-500", "champion-v1-search", "champion.safetensors"]
    assert [versioned_name(name) for name in typed] == stored
    digests = [load(name).network.digest for name in ("champion-v1-search-7", "champion-v2", "champion")]
    assert digests == ["25d27440d8ee", "b43edfbd1738", "b43edfbd1738"] and load("champion-v1-search-7").budget == 7
    with pytest.raises(ValueError, match="unknown agent 'champion-v9'"):
        load("champion-v9")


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


@pytest.mark.filterwarnings("ignore:.*trained under other rules")
@pytest.mark.parametrize(
    ("fixture", "version", "agents"),
    [
        ("champion-0.2.0", "v1", ["champion", "expert"]),
        ("champions-0.3.0", "v1", ["champion", "champion-search"]),
        ("champions-0.4.0", "v2", ["champion", "champion-search-5", "outside_agents:NoteTaker"]),
        ("checkpoint-0.4.0", "v2", ["ppo"]),
        ("champions-format-2", "v1", ["champion", "outside_agents:NoteTaker"]),
    ],
)
def test_a_stored_tournament_goes_on_with_its_own_champion(fixture, version, agents):
    """Never write these folders again."""
    shutil.copytree(FIXTURES / fixture, "league")
    typed = {name: CHECKPOINT if name == "ppo" else name for name in agents}
    tournament(typed, matches=7, **QUIET)
    assert json.loads(Path("league/tournament.json").read_text())["version"] == 2
    extended = tournament(typed, matches=8, **QUIET)
    exact = {name: versioned_name(str(agent), version) for name, agent in typed.items()}
    assert extended == tournament(exact, matches=8, **QUIET | {"out": "unbroken"})
    assert Path("league/matches.jsonl").read_text() == Path("unbroken/matches.jsonl").read_text()


def test_a_tournament_whose_search_no_longer_ships_replays_but_is_not_extended():
    shutil.copytree(FIXTURES / "champion-search-0.2.0", "league")
    with pytest.raises(ValueError, match="champion-search has changed"):
        tournament(["champion-search", "expert"], matches=8, **QUIET)
    lines = Path("league/matches.jsonl").read_text().splitlines()
    assert len(lines) == 6 and all(list(replay(line).totals) == json.loads(line)["totals"] for line in lines)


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
