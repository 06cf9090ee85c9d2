"""Matches on disk."""

import errno
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from browsing import MOVE_TO, centre, deal, open_match, place, posts, press, says, tap
from playwright.sync_api import expect

from outside_agents import NoteTaker
from skyjo_agents.value.champion import champion_checkpoint
from skyjo_agents.web.app import create_app
from skyjo_agents.web.server import data_folder, open_lobby
from skyjo_env import FLIP, Game, Rules
from table_client import Table, upload

FIXTURES = Path(__file__).parent / "fixtures"


def listed(table):
    return table.client.get("/api/lobby").json["matches"]


def test_a_restart_at_any_step_changes_nothing(make_lobby):
    table = Table(make_lobby(), max_rounds=2, max_turns=3)
    while not table.state["ended"]:
        before = table.play_as_hinted()
        table.restart(make_lobby())
        assert table.state == before
    assert len(table.state["sheet"]) == 2


def test_a_match_of_version_1_still_opens(make_lobby, folder):
    """Never write this file again."""
    match_id = "0123456789abcdef01234567"
    shutil.copy(FIXTURES / "match_v1.jsonl", folder / f"{match_id}.jsonl")
    client = create_app(make_lobby()).test_client()
    state = client.get(f"/api/matches/{match_id}").json
    assert (state["names"], state["step"], state["frame"]["totals"]) == (["You", "greedy"], 46, [23, 14])
    assert state["frame"]["scored"] and not state["halted"]
    assert client.get("/api/lobby").json["matches"][0]["totals"] == state["frame"]["totals"]
    client.post(f"/api/matches/{match_id}/stop", json={})
    assert client.get(f"/api/matches/{match_id}/review").json["steps"][-1]["frame"] == state["frame"]


@pytest.mark.parametrize(
    ("fixture", "hashes"),
    [
        ("champion-0.3.0", "as stored"),
        ("champion-0.4.0", "as stored"),
        ("mixed-0.3.0", "as stored"),
        ("mixed-0.4.0", "as stored"),
        ("champion-0.3.0", "of another machine"),
        ("champion-format-2", "as stored"),
    ],
)
def test_a_kept_match_goes_on_against_its_own_champion(folder, fixture, hashes):
    """Never write these files again. Each release played its match on too, with the person's last legal action."""
    text = (FIXTURES / f"{fixture}.jsonl").read_text()
    expected = Game.from_json((FIXTURES / f"{fixture}-played-on.json").read_text())
    if hashes == "of another machine":  # then the moves must tell, and the champions first differ at move 30
        later = next(before.to_json() for before, _ in expected.replay() if len(before.actions) == 31)
        text = f"{text.splitlines()[0].replace('011cc86a9a4e', '0' * 12)}\n{later}"
    table = Table(open_lobby([], Rules(), folder))
    (folder / f"{table.id}.jsonl").write_text(text)
    while not table.state["ended"]:
        if table.state["step"] in (0, 20):  # by then the file has been written anew
            table.restart(open_lobby(["outside_agents:NoteTaker"], Rules(), folder))
        table.play(table.state["legal"][-1] if table.state["legal"] else None)
    assert Game.from_json(table.finish()).actions == expected.actions and "champion" in table.state["names"]


def test_a_match_stores_its_champions_version_and_a_checkpoints_hash(folder, tmp_path):
    champion_checkpoint(3).save(path := tmp_path / "mine.safetensors")
    table = Table(open_lobby([path], Rules(), folder), [None, "champion", str(path)])
    assert '"agent": "champion", "version": "champion-v2"' in (folder / f"{table.id}.jsonl").read_text()
    champion_checkpoint(3, "champion-v1").save(path)
    table.restart(open_lobby([path], Rules(), folder))
    assert "mine.safetensors has changed" in table.state["halted"]


def test_the_page_cannot_read_a_running_matchs_file(make_lobby, folder):
    table = Table(make_lobby())
    (file,) = folder.iterdir()
    assert "is a match as the table keeps it" in upload(table.client, file.read_bytes()).json["error"]
    assert set(listed(table)[0]) == {
        "id",
        "started",
        "imported",
        "names",
        "rules",
        "totals",
        "rounds",
        "winners",
        "ending",
    }
    assert table.client.get(f"/api/matches/{file.name}").status_code == 404


def test_a_move_that_cannot_be_written_is_not_made_nor_remembered(make_lobby, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    table = Table(make_lobby(mine=NoteTaker()), ["mine", "mine"], max_rounds=1)
    table.play(*[None] * 7)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        assert "No space left on device" in table.send().json["error"]
    assert table.look() == table.state
    assert table.finish() == Table(make_lobby(mine=NoteTaker()), ["mine", "mine"], max_rounds=1).finish()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is not a Skyjo table match"),
        (lambda text: text[:-40], "its game record cannot be read"),
        (lambda text: text.replace('"version": 2', '"version": 3', 1), "upgrade skyjo-rl"),
        (lambda text: text.replace('"seats": [null, ', '"seats": ['), "its seats do not fit"),
    ],
)
def test_a_damaged_match_is_explained_harms_no_other_and_can_be_deleted(make_lobby, folder, damage, message):
    lobby = make_lobby()
    sound, table = Table(lobby), Table(lobby)
    file = folder / f"{table.id}.jsonl"
    file.write_text(damage(file.read_text()))
    assert message in table.look()["error"]
    assert len(listed(table)) == 2
    table.client.post(f"{table.path}/delete", json={})
    assert [match["id"] for match in listed(table)] == [sound.id]


def test_two_servers_may_share_a_folder(make_lobby):
    table = Table(make_lobby())
    first = table.client
    table.restart(make_lobby())
    table.play(FLIP)
    assert first.post(f"{table.path}/step", json={"step": 0, "action": FLIP + 5}).status_code == 409
    assert first.get(f"{table.path}?hints").json == table.state


def test_at_the_limit_nothing_is_thrown_away(make_lobby, monkeypatch):
    monkeypatch.setattr("skyjo_agents.web.lobby.MAX_MATCHES", 2)
    table = Table(make_lobby())
    table.stop()
    record = Game(seed=0).to_json()
    assert upload(table.client, record).json == upload(table.client, record).json
    assert "delete some first" in table.client.post(f"{table.path}/rematch", json={}).json["error"]
    assert len(listed(table)) == 2


def test_the_folder_is_the_users_own_and_a_bad_one_is_refused(user_data, tmp_path):
    assert data_folder(None) == user_data / "matches"
    assert sys.platform == "win32" or data_folder(None).stat().st_mode & 0o077 == 0
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"cannot keep matches in .*file .*--data"):
        data_folder(tmp_path / "file")


@contextmanager
def running_server(folder, port):
    command = [sys.executable, "-m", "skyjo_agents", "play", "--port", port, "--data", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def test_after_a_kill_the_tab_goes_on_where_it_was(visit, folder):
    with running_server(folder, "0") as address:
        page = visit(address)
        deal(page, players=3, seat_1="greedy", seat_2="champion")
        place(page, "slot-0-4").click()
        says(page, "Turn up one more")
        card = place(page, "slot-0-4").inner_text()
    says(page, "The server does not answer")
    expect(page.locator(".card:enabled")).to_have_count(0)
    with running_server(folder, address.strip("/").rpartition(":")[2]):
        says(page, "Turn up one more")
        expect(place(page, "slot-0-4")).to_have_text(card)
        place(page, "slot-0-5").click()
        says(page, "Your turn")
        for file in folder.iterdir():
            file.unlink()
        expect(page.get_by_role("heading", name="This match is gone")).to_be_visible()
        page.get_by_role("link", name="New match").click()
        expect(page.locator("#seat-1")).to_have_value("greedy")


def test_the_list_the_form_and_a_rematch(page, lobby):
    finished = Table(lobby, max_rounds=1)
    finished.finish()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Equal cards in a row").check()
    deal(page, players=3, seat_2="greedy", duration="50", penalty="off")
    press(page, "End")
    press(page, "Rematch")
    says(page, "Turn up two cards")
    expect(page.locator(".seat h2")).to_have_text(["You", "champion", "greedy"])
    expect(page.locator("#subtitle")).to_contain_text("to 50 points · finisher never doubled · rows clear too")

    page.locator(".brand").click()
    winner = finished.state["names"][finished.state["winners"][0]]
    outcomes = ["Under way, in round 1", "Abandoned in the first round", f"{winner} won the match"]
    expect(page.locator(".kept b")).to_have_text(outcomes)
    expect(page.locator(".kept li").last).to_contain_text(re.compile(r"\d{4}.* · one round"))
    for name, value in {"seat-2": "greedy", "duration": "50", "penalty": "off"}.items():
        expect(page.locator(f"#{name}")).to_have_value(value)
    for label in "3", "Equal cards in a row clear too":
        expect(page.get_by_label(label, exact=True)).to_be_checked()
    page.get_by_role("button", name="Delete").nth(1).click()
    expect(page.locator(".kept li")).to_have_count(2)
    assert [match["ending"] for match in listed(finished)] == [None, "finished"]


def test_a_match_whose_agent_is_missing_says_so_and_a_failed_download_too(visit, make_lobby):
    table = Table(make_lobby(mine=NoteTaker()), [None, "mine"])
    page = visit(make_lobby())
    open_match(page, table)
    expect(page.locator(".prompt")).to_contain_text("mine is not on offer")
    expect(page.locator(".card:enabled")).to_have_count(0)
    table.stop()
    says(page, "This match was ended early")
    page.get_by_role("button", name="Rematch").dispatch_event("click")
    expect(page.get_by_role("alert")).to_contain_text("mine is not on offer")
    table.client.post(f"{table.path}/delete", json={})
    page.get_by_role("link", name="Download").click()
    expect(page.get_by_role("alert")).to_contain_text("The download failed: It was deleted")
    sent = posts(page)
    page.get_by_role("button", name="Rematch").evaluate(MOVE_TO, spot := centre(page.get_by_role("alert")))
    tap(page, *spot)
    expect(page.get_by_role("alert")).to_be_hidden()
    assert sent() == []  # the tap has only closed the error


@pytest.mark.parametrize("name", ["perfect", "champion-v1", "Greedy"])
def test_a_built_in_agent_needs_no_flag_to_go_on_or_for_a_rematch(folder, name):
    table = Table(open_lobby([name], Rules.mini(), folder), [None, name])
    table.restart(open_lobby([], Rules(), folder))
    assert Game.from_json(table.finish()).over
    assert "id" in table.client.post(f"{table.path}/rematch", json={}).json


def test_a_long_list_of_matches_says_how_many_there_are(visit, lobby):
    for _ in range(12):
        lobby.start(Rules(), [None, "greedy"])
    page = visit(lobby)
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.get_by_role("button", name="Show all 12")).to_be_visible()
    page.get_by_role("button", name="Delete").first.dispatch_event("click")
    page.get_by_role("button", name="Show all 11").dispatch_event("click")
    expect(page.locator(".kept li:visible")).to_have_count(11)
    assert page.locator(".kept").evaluate("(list) => list.scrollHeight <= list.clientHeight")
