import codecs
import dataclasses
import json
import pickle
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import arena_agents
import filelock
import numpy as np
import pytest

from skyjo_agents import runs
from skyjo_agents.arena import AgentFailure, replay, tournament, write_report
from skyjo_agents.arena.tournaments import mixed_tables
from skyjo_agents.cli import main
from skyjo_agents.entrants import Entrant
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_env import EMPTY, Game, Rules

QUIET = {"timed": False, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ledger():
    tournament(["random"], matches=10, out="t", **QUIET)
    return Path("t/matches.jsonl")


@pytest.fixture
def run():
    (Path("run") / runs.CHECKPOINTS).mkdir(parents=True)
    for steps in 100, 200:
        dataclasses.replace(champion_checkpoint(2), steps=steps).save(runs.checkpoint_path(Path("run"), steps))
    reports = [{"steps": steps, "seconds": 1, "round_score": 30 - steps / 20} for steps in (50, 100, 200)]
    (Path("run") / runs.METRICS).write_text("".join(f"{json.dumps(report)}\n" for report in reports))
    return "run"


@pytest.mark.parametrize(("agents", "players"), [(5, 2), (6, 4), (3, 8), (2, 3)])
def test_tables_are_mixed_and_seats_even(agents, players):
    _, seats = mixed_tables(agents, players, 1, np.arange(6000))
    for seat in seats.T:
        assert np.bincount(seat) == pytest.approx(6000 / agents, rel=0 if players == 2 else 0.1)
    assert {len(set(table)) for table in seats.tolist()} == {min(agents, players)}
    assert (mixed_tables(agents, players, 1, np.arange(777, 900))[1] == seats[777:900]).all()


@pytest.mark.parametrize("players", [2, 5])
def test_the_result_agrees_with_the_replayed_lines(players):
    result = tournament(["random", "guide"], matches=90, out="t", num_players=players, max_rounds=2, **QUIET)
    wins, seats = Counter(), Counter()
    for line in Path("t/matches.jsonl").read_text().splitlines():
        game, names = replay(line), json.loads(line)["players"]
        seats.update(names)
        for winner in game.winners:
            wins[names[winner]] += 1 / len(game.winners)
    assert seats.total() == 90 * players
    assert {each.name: each.win_rate for each in result.standings} == pytest.approx(
        {n: wins[n] / seats[n] for n in seats}
    )
    ratings = {each.name: each for each in result.standings}
    assert (ratings["greedy"].rating, result.standings[-1].name) == (0, "random")
    assert ratings["random"].rating_ci.high < 0
    assert result.cross_table[0][0] is None
    assert result.cross_table[0][1].win_rate + result.cross_table[1][0].win_rate == pytest.approx(1)


def test_workers_change_nothing():
    one, three = (tournament(["random", "guide"], workers=count, max_rounds=1) for count in (1, 3))
    assert one == three


@pytest.mark.parametrize("cut", [0, 1, 1500, -1])
def test_a_file_cut_anywhere_resumes_to_the_same_lines(cut):
    def play():
        return tournament(["arena_agents:Seeded", "random"], matches=18, out="t", max_rounds=1, **QUIET)

    whole, path = play(), Path("t/matches.jsonl")
    lines = path.read_bytes()
    path.write_bytes(lines[:cut])
    assert play() == whole
    assert path.read_bytes().strip() == lines.strip()


def test_a_killed_command_resumes_when_repeated(capsys):
    arguments = ["tournament", "random", "--max-rounds", "1", "--workers", "1", "--json"]
    process = subprocess.Popen([sys.executable, "-m", "skyjo_agents", *arguments, "--matches", "10000000"])
    try:
        while process.poll() is None and not any(path.stat().st_size for path in Path().glob("*/*/matches.jsonl")):
            time.sleep(0.005)
    finally:
        process.kill()
        process.wait()
    (path,) = Path().glob("tournaments/*/matches.jsonl")
    kept = path.read_bytes().count(b"\n")
    main([*arguments, "--matches", str(kept + 100)])
    assert f"holds {kept:,} of" in capsys.readouterr().err
    tournament(["random"], matches=kept + 100, out="unbroken", max_rounds=1, **QUIET)
    assert path.read_bytes() == Path("unbroken/matches.jsonl").read_bytes()


def test_a_users_code_resumes_only_in_a_folder_that_is_named():
    first, second = (tournament(["arena_agents:Quick"], matches=2, out=True, **QUIET).out for _ in range(2))
    assert first != second


def test_a_file_saved_by_an_editor_resumes(ledger):
    ledger.write_bytes(codecs.BOM_UTF8 + ledger.read_bytes().replace(b"\n", b"\r\n\r\n").strip())
    for _ in range(2):
        assert tournament(["random"], matches=20, out="t", **QUIET) == tournament(["random"], matches=20, **QUIET)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [*lines[:3], *lines[2:]], "where match 3"),
        (lambda lines: [*lines[:3], "{\n", *lines[4:]], "line 4: not a match's line"),
        (lambda lines: [lines[0].replace('"actions": "', '"actions": "z'), *lines[1:]], "match 0 is damaged at move 1"),
        (lambda lines: [lines[0].replace('"totals": [', '"totals": [1'), *lines[1:]], "do not lead to its totals"),
        (lambda lines: [lines[0].replace('"version": 1', '"version": 3'), *lines[1:]], "format version 3"),
    ],
)
def test_a_damaged_file_is_refused_and_left_as_it_is(ledger, damage, message):
    ledger.write_text(damaged := "".join(damage(ledger.read_text().splitlines(keepends=True))))
    with pytest.raises(ValueError, match=message):
        tournament(["random"], matches=20, out="t", **QUIET)
    assert ledger.read_text() == damaged


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seed": 1}, "its seed is 0"),
        ({"num_players": 3}, "its num_players is 2"),
        ({"agents": ["guide"]}, "its agents"),
    ],
)
def test_another_tournament_is_refused(ledger, other, message):
    with pytest.raises(ValueError, match=message):
        tournament(**{"agents": ["random"], **other}, out="t")


def test_changed_weights_are_refused():
    checkpoint = champion_checkpoint(2)
    checkpoint.save("a.safetensors")
    tournament(["a.safetensors"], matches=2, out="t", max_rounds=1, **QUIET)
    dataclasses.replace(checkpoint, tensors={n: t / 2 for n, t in checkpoint.tensors.items()}).save("a.safetensors")
    with pytest.raises(ValueError, match=r"a\.safetensors has changed"):
        tournament(["a.safetensors"], matches=4, out="t", max_rounds=1, **QUIET)


def test_a_folder_in_use_is_refused(ledger):
    with filelock.FileLock("t/.lock"), pytest.raises(ValueError, match="in use"):
        tournament(["random"], out="t")


def test_a_failing_agent_leaves_every_match_before_it():
    with pytest.raises(AgentFailure) as caught:
        tournament([arena_agents.Fragile()], out="t", max_rounds=1, **QUIET)
    assert Path("t/matches.jsonl").read_text().count("\n") == caught.value.finished.matches == caught.value.match


def test_a_stored_line_replays_in_every_release():
    line = (Path(__file__).parent / "match.jsonl").read_text()
    assert list(replay(line).totals) == json.loads(line)["totals"]
    with pytest.raises(ValueError, match="damaged at move 1"):
        replay(line.replace('"actions": "', '"actions": "a'))


def test_the_replay_command_gives_a_score_sheet_or_a_record(ledger, capsys):
    totals = json.loads(ledger.read_text().splitlines()[7])["totals"]
    main(["replay", "t", "7"])
    assert ["total", *map(str, totals)] in [line.split() for line in capsys.readouterr().out.splitlines()]
    main(["replay", str(ledger), "7", "--json"])
    assert list(Game.from_json(capsys.readouterr().out).totals) == totals


def test_a_run_stands_for_all_its_checkpoints(run):
    every, last = (tournament([run], matches=6, latest=latest, max_rounds=1, **QUIET) for latest in (False, True))
    assert (every.agents, last.agents) == (("run@100", "run@200", "greedy"), ("run", "greedy"))


def test_names_stay_distinct_and_only_the_real_greedy_anchors():
    result = tournament({"greedy": "random"}, matches=50, **QUIET)
    assert [(each.name, each.rating == 0) for each in result.standings] == [("greedy#2", True), ("greedy", False)]
    with pytest.raises(ValueError, match="at least one agent besides greedy"):
        tournament(["greedy"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(run):
    name = '"><script>alert(1)</script><img src=x onerror=y> $\\frac$ {{ 7*7 }} é'
    write_report(tournament({name: run, "b": "random"}, matches=12, max_rounds=1, seed=31), "pages/report.html")
    page = Page("pages/report.html")
    assert (page.tags["script"], page.tags["table"], page.tags["img"]) == (0, 3, 2)
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    for text in f"{name}@200", "max_rounds=1", "seed31", "skyjo-rl":
        assert text in page.text


def test_the_command_needs_none_of_the_shared_flags(capsys):
    main(["tournament", "guide", "--matches", "2"])
    output = capsys.readouterr().out
    assert output.startswith("2 matches: 2 players, seed 0")
    assert output.count(".0 of 2") == 2  # each cell of the cross table has its count


@pytest.mark.parametrize("rules", [["--clear-rows"], ["--rules", "mini"]])
def test_the_reports_command_repeats_the_tournament(capsys, rules):
    main(["tournament", "random", "guide", *rules, "--num-players", "3", "--seed", "4", "--report", "r.html"])
    table = capsys.readouterr().out
    (command,) = [line for line in Page("r.html").text.splitlines() if line.startswith("skyjo tournament")]
    main([*shlex.split(command)[1:], "--out", "again"])
    assert capsys.readouterr().out == table


def test_a_stored_tournament_with_other_cards_resumes_only_with_those():
    folder = shutil.copytree(Path(__file__).parent / "fixtures" / "mini", Path("mini"))
    with pytest.raises(ValueError, match="its columns is 2; its copies is"):
        tournament(["guide"], matches=4, out=folder, max_rounds=1, max_turns=15, **QUIET)
    result = tournament(["guide"], matches=4, out=folder, rules="mini", **QUIET)
    lines = (folder / "matches.jsonl").read_text().splitlines()
    assert [(json.loads(line)["version"], replay(line).rules) for line in lines] == [(2, Rules.mini())] * 4
    cleared = sum(grid[:6].count(EMPTY) / 3 for line in lines for grid in replay(line).rounds[0].grids)
    assert sum(4 * each.habits.columns_cleared for each in result.standings) == cleared  # and no missing ones


def test_habits_count_scores_below_any_of_the_standard_deck():
    result = tournament(["guide"], matches=300, copies="-2..-1:15", max_rounds=1, **QUIET)
    scores = [score for each in result.standings for score in each.habits.round_scores]
    assert -20 <= min(scores) < -17 and max(scores) <= 0


def test_a_deck_too_small_for_its_table_is_refused_in_one_line(capsys):
    with pytest.raises(SystemExit):
        main(["tournament", "guide", "--copies", "1..5:2"])
    assert capsys.readouterr().err.count("\n") == 1


def test_the_reports_command_names_the_champions_version():
    main(["tournament", "champion", "--matches", "2", "--max-rounds", "1", "--report", "r.html"])
    assert "skyjo tournament champion-v2 --matches=2" in Page("r.html").text


def test_names_stay_text_in_the_terminal(capsys):
    name = "[bold]a\x1b[2J" if sys.platform != "win32" else "[bold]a"
    champion_checkpoint(2).save(name)
    main(["tournament", name, "--matches", "2", "--max-rounds", "1", "--habits"])
    output = capsys.readouterr().out
    assert "[bold]a" in output
    assert "\x1b" not in output


def test_an_agent_keeps_its_name_in_a_worker_process():
    assert pickle.loads(pickle.dumps(Entrant.of("guide").named("family"))).name == "family"


def test_an_agent_is_reset_for_timing_even_if_no_match_is_left_to_play():
    for _ in range(2):
        result = tournament(["arena_agents:Seeded"], matches=2, out="t", max_rounds=1)
    assert all(each.habits.seconds_per_move > 0 for each in result.standings)


def test_a_failure_while_timing_loses_no_result():
    class SmallBatches(arena_agents.Quick):
        def act_batch(self, views):
            return [self.act(view) for view in views][:2]

    with pytest.warns(UserWarning, match="'SmallBatches' could not be timed"):
        result = tournament([SmallBatches()], matches=2, max_rounds=1)
    assert {each.name for each in result.standings if each.habits.seconds_per_move} == {"greedy"}
