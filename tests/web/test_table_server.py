"""The server, through Flask's test client."""

import dataclasses
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyjo_agents.analysis.files import MAX_BYTES
from skyjo_agents.cli import main
from skyjo_agents.web.app import create_app
from skyjo_agents.web.server import open_lobby
from skyjo_env import DRAW, FLIP, TAKE, Bot, Game, Rules
from table_client import Table, upload


def test_a_match_can_be_downloaded_and_opened_again(make_lobby):
    table = Table(make_lobby(), [None, "greedy", "greedy"], target_score=30, clear_rows=True)
    record = table.finish()
    game = Game.from_json(record)
    assert game.rules == Rules(num_players=3, target_score=30, clear_rows=True)
    assert table.state["names"] == list(game.names) == ["You", "greedy 1", "greedy 2"]
    assert table.state["frame"]["totals"] == list(game.totals)
    assert table.state["winners"] == list(game.winners)
    assert [line["scores"] for line in table.state["sheet"]] == [list(scored.scores) for scored in game.rounds]

    opened = upload(table.client, record).json["id"]
    review = table.client.get(f"/api/matches/{opened}/review").json
    assert [step["move"]["action"] for step in review["steps"] if "move" in step] == game.actions
    assert sum(bool(step["frame"]["scored"]) for step in review["steps"]) == len(game.rounds)
    assert review["names"] == table.state["names"]
    assert review["steps"][-1]["frame"] == table.state["frame"]
    assert review["players"][0]["mistakes"] == 0  # it followed every hint
    assert review["steps"][review["players"][1]["costliest"][0]]["frame"]["to_move"] == 1


def test_reviews_run_one_at_a_time(make_lobby, monkeypatch):
    table, running = Table(make_lobby()), []
    table.client.post(f"{table.path}/stop", json={})

    def review_page(*_):
        running.append(1)
        time.sleep(0.01)
        together = len(running)
        running.pop()
        return together

    monkeypatch.setattr("skyjo_agents.web.app.review_page", review_page)
    app = table.client.application
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: app.test_client().get(f"{table.path}/review").json, range(4))) == {1}


@pytest.mark.parametrize("ending", ["no moves", "stops early", "forfeit"])
def test_an_unfinished_record_is_reviewed_but_never_played_on(make_lobby, ending):
    game = Game(seed=1)
    for action in [] if ending == "no moves" else [12, 13, 12, 13, DRAW]:
        game.step(action)
    if ending == "forfeit":
        game.forfeit()
    client = create_app(make_lobby()).test_client()
    path = "/api/matches/" + upload(client, game.to_json()).json["id"]
    review = client.get(f"{path}/review").json
    assert len(review["steps"]) == len(game.actions) + 1
    assert review["ending"] == ("forfeit" if ending == "forfeit" else "abandoned")
    assert (review["sheet"], review["steps"][-1]["frame"]["totals"]) == ([], [0, 0])
    assert client.post(f"{path}/step", json={"step": client.get(path).json["step"], "action": 0}).status_code == 409


@pytest.mark.parametrize("next_round_asked_for", [False, True])
def test_a_match_ended_between_rounds_gains_no_round(make_lobby, next_round_asked_for):
    table = Table(make_lobby())
    scored = table.play_until(lambda state: state["frame"]["scored"])["frame"]
    if next_round_asked_for:
        assert table.play(None)["frame"]["round"] == 2
    state, review = table.stop(), table.client.get(f"{table.path}/review").json
    assert state["frame"] == review["steps"][-1]["frame"] == scored
    assert (state["ending"], len(state["sheet"])) == ("abandoned", 1)


def test_the_chance_under_the_grid_is_that_of_the_starred_move(make_lobby):
    table = Table(make_lobby(), [None, "greedy", "greedy", "greedy"], max_rounds=1)
    while not table.state["ended"]:
        if table.state["legal"]:
            assert table.state["chances"][0] == table.state["hints"][0][1]
        assert sum(table.state["chances"]) == pytest.approx(1)
        table.play_as_hinted()
    for step in table.client.get(f"{table.path}/review").json["steps"][:-1]:
        assert step["chances"][step["frame"]["to_move"]] == step["move"]["best_chance"]


def test_a_clear_is_told_and_shown(make_lobby):
    table = Table(make_lobby([9, 9, 4, *range(9), *range(12), 9]))
    state = table.play(FLIP, FLIP + 1, None, None, TAKE, 2)
    assert state["frame"]["cleared"] == [[0, 0, 9], [0, 1, 9], [0, 2, 9]]
    assert state["frame"]["grids"][0][:4] == [None, None, None, "?"]
    assert state["log"][-1]["text"] == "took the 9 and put it in column 1, row 3, for a face-down 4, clearing the 9s"


@pytest.mark.parametrize("first_seat", [None, "greedy"])
def test_replies_do_not_depend_on_face_down_cards_or_on_anothers_drawn_card(make_lobby, first_seat):
    def replies(secret, seed):
        # The second player turns up the higher cards, starts, and draws rather than take the 12.
        deck = [0, secret, secret, 1, *range(8), 10, secret, secret, 11, *range(8), 12, secret]
        table = Table(make_lobby(deck, seed), [first_seat, "greedy"])
        actions = [FLIP, FLIP + 3] if first_seat is None else [None, None]
        states = [table.state, *(table.play(action) for action in [*actions, None, None, None])]
        assert states[-1]["frame"]["phase"] == "holding_drawn"
        return states

    assert replies(-1, seed=1) == replies(9, seed=2)


@pytest.mark.parametrize("seats", [[None, "greedy"], ["greedy"] * 8])
def test_dealing_the_secrets_anew_never_changes_a_reply(make_lobby, seats):
    lobby = make_lobby()
    table = Table(lobby, seats, max_rounds=2)
    match = lobby.find(table.id)
    while not table.state["ended"]:
        game = match.now.game
        onlooker = 0 if seats[0] is None else (game.player + 1) % len(seats)
        twin = dataclasses.replace(match.now, game=game.resample(onlooker, seed=table.state["step"]))
        twin.game._rounds, twin.game.names = game._rounds, game.names
        assert json.loads(json.dumps(twin.state(hints=True))) == table.state
        table.play_as_hinted()


def test_a_record_is_withheld_until_its_match_cannot_go_on(make_lobby):
    table = Table(make_lobby())
    for part in "record", "review", "positions/0":
        assert table.client.get(f"{table.path}/{part}").status_code == 403
    table.state = table.client.post(f"{table.path}/stop", json={}).json
    assert table.client.get(f"{table.path}/record").status_code == 200
    assert table.send(FLIP).status_code == 409


def test_each_match_has_a_fresh_seed_of_its_own(monkeypatch, tmp_path):
    seeds = []
    monkeypatch.setattr("secrets.randbits", lambda bits: seeds.append(bits) or len(seeds))
    lobby = open_lobby([], Rules(), tmp_path)
    seeds.clear()
    keys = {json.loads(Table(lobby, max_rounds=1).finish())["start"]["key"] for _ in range(2)}
    assert (len(keys), seeds) == (2, [128, 32] * 2)  # the deal's, and apart from it the agent's


def test_a_request_sent_many_times_at_once_moves_once(make_lobby):
    table = Table(make_lobby())

    def send(slot):
        return table.client.application.test_client().post(
            f"{table.path}/step", json={"step": 0, "action": FLIP + slot}
        )

    with ThreadPoolExecutor(8) as pool:
        assert sorted(reply.status_code for reply in pool.map(send, range(8))) == [200] + [409] * 7
    assert table.look()["frame"]["grids"][0].count("?") == 11


def test_only_the_persons_own_legal_moves_are_taken(make_lobby):
    table = Table(make_lobby())
    for action in DRAW, 26, -1, True, "12", 12.0, None:
        assert table.send(action).status_code == 400
    assert table.look() == table.state
    table.play(FLIP, FLIP + 1)
    assert table.state["legal"] == []
    assert "hints" not in table.state
    assert table.send(FLIP + 2).json == {"error": "it is not your move"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:81"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_origin_or_host_name_can_neither_read_nor_move(make_lobby, headers):
    table = Table(make_lobby())
    replies = [table.client.get(path, headers=headers) for path in ("/api/lobby", table.path, "/static/js/main.js")]
    for reply in [*replies, table.send(FLIP, headers=headers)]:
        assert reply.status_code in (400, 403)
        assert list(reply.json) == ["error"]
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert table.look() == table.state


def test_a_form_cannot_move(make_lobby):
    table = Table(make_lobby())
    assert table.client.post(f"{table.path}/stop", data="{}", content_type="text/plain").status_code == 415
    assert table.look() == table.state


def test_the_browser_picks_only_among_the_offered_agents(make_lobby, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    client = create_app(make_lobby()).test_client()
    for name in "planted:agent", str(tmp_path), "expert", None:
        assert "unknown agent" in client.post("/api/matches", json={"seats": [None, name]}).json["error"]


def test_given_agents_are_offered_first(tmp_path):
    offer = open_lobby(["expert", Bot("greedy")], Rules(num_players=3), tmp_path).offer()
    assert offer["suggested"] == offer["agents"][:2] == ["expert", "greedy′"]
    assert {"champion", "greedy", "random"} < set(offer["agents"])


def test_a_failing_agent_is_named_without_its_card_and_loses_nothing(make_lobby, caplog):
    class Broken:
        def act(self, view):
            raise RuntimeError("a private thought")

    table = Table(make_lobby(broken=Broken()), [None, "broken"])
    table.play(FLIP, FLIP + 1)
    assert table.send().json == {"error": "broken failed to move: the terminal has the details"}
    assert "a private thought" in caplog.text
    assert table.look() == table.state


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("records", b" " * (MAX_BYTES + 1), "at most 1,000,000 bytes"),
        ("records", b" " * (MAX_BYTES + 2), "the limit is 1,000,001 bytes"),
        ("records", b"[" * 100_000, "not a game record"),
        ("records", b"\x89PNG\xff\xfe", "not a game record"),
        ("matches", b" " * 20_000, "the limit is 16,384 bytes"),
        ("matches", b"[" * 16_000, "not valid JSON"),
        ("matches", b'{"seats": [null]}', "num_players must be an integer from 2 to 8"),
        ("matches", b'{"seats": [null, "greedy"], "rules": {"num_players": 3}}', "but 2 are seated"),
        ("matches", b'{"seats": [null, "greedy"], "seed": 1}', "unknown name 'seed'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_are_explained(make_lobby, path, body, message):
    client = create_app(make_lobby()).test_client()
    assert message in client.post(f"/api/{path}", data=body, content_type="application/json").json["error"]


def test_no_request_crashes_the_server(make_lobby):
    table = Table(make_lobby())
    names = st.sampled_from(["seats", "rules", "step", "action", "greedy", "format", *vars(Rules())]) | st.text(
        max_size=3
    )
    values = st.recursive(
        st.none() | st.booleans() | st.integers(-1, 26) | st.integers() | st.floats() | names,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
        max_leaves=5,
    )
    bodies = (
        values
        | st.fixed_dictionaries({"step": st.integers(0, 2) | values, "action": values})
        | st.fixed_dictionaries(
            {"seats": st.just([None, "greedy"]) | values, "rules": st.dictionaries(names, values, max_size=2)}
        )
    )

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(bodies.map(json.dumps) | st.binary(max_size=20))
    def check(body):
        posted = "/api/matches", "/api/preview", "/api/records", "/api/advice"
        for path in *posted, f"{table.path}/step", f"{table.path}/pause":
            reply = table.client.post(path, data=body, content_type="application/json")
            assert reply.status_code == 200 or (reply.status_code < 500 and reply.json["error"])

    check()


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit):
        port = taken.getsockname()[1]
        main(["play", "--port", str(port)])
    assert f"cannot listen on port {port}" in capsys.readouterr().err
