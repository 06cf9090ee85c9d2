"""At the table, an agent plays as in a plain loop: in several seats, in several matches, and after a restart."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from outside_agents import Connected, NoteTaker, Planner, Recurrent, plain_loop
from skyjo_agents.web.server import open_lobby
from skyjo_env import Bot, Game, Rules
from table_client import Table

REMEMBERING = [Planner, NoteTaker, Recurrent]


def as_in_a_plain_loop(record):
    """Each of these agents plays as `expert` does, if and only if its memory is right."""
    game = Game.from_json(record)
    return game.actions == plain_loop(Game(game.rules, seed=3), [Bot("expert")] * game.rules.num_players).actions


def watched(lobby, seats=2):
    return Table(lobby, ["mine"] * seats, max_rounds=1)


@pytest.mark.parametrize("kind", REMEMBERING)
def test_seats_and_matches_that_take_turns_keep_their_memories_apart(make_lobby, kind):
    lobby = make_lobby(mine=kind())
    tables = [watched(lobby), watched(lobby, seats=3)]
    for _ in range(15):
        for table in tables:
            table.play(None)
    assert all(as_in_a_plain_loop(table.finish()) for table in tables)


@pytest.mark.parametrize("kind", REMEMBERING)
def test_a_restart_rebuilds_the_memory(make_lobby, kind):
    table = watched(make_lobby(mine=kind()))
    table.play_until(lambda state: state["step"] > 10 and state["frame"]["phase"] == "holding_taken")
    table.restart(make_lobby(mine=kind()))
    assert as_in_a_plain_loop(table.finish())


def test_an_agent_that_cannot_be_copied_takes_one_seat_of_each_match(make_lobby):
    lobby = make_lobby(mine=Connected(), expert=Bot("expert"))
    tables = [Table(lobby, seats, max_rounds=1) for seats in (["mine", "expert"], ["expert", "mine"])]
    for _ in range(15):
        for table in tables:
            table.play(None)
    assert all(as_in_a_plain_loop(table.finish()) for table in tables)
    assert "cannot be copied" in tables[0].client.post("/api/matches", json={"seats": ["mine"] * 2}).json["error"]


class Listener:
    def __init__(self):
        self.heard = []

    def reset(self, seed):
        self.heard.append(seed)

    def act(self, view):
        self.heard.append(view)
        return view.legal_actions[-1]


def test_an_agent_is_reset_once_and_asked_only_about_its_own_seat(make_lobby):
    first, second = Listener(), Listener()
    table = Table(make_lobby(mine=first), [None, "mine"], max_rounds=1, max_turns=9)
    assert first.heard == []
    table.play_until(lambda state: state["step"] == 12)
    table.restart(make_lobby(mine=second))
    game = Game.from_json(table.finish())
    assert second.heard[1:] == [before.view(1) for before, _ in game.replay() if before.player == 1]
    assert len(first.heard) > 3 and first.heard == second.heard[: len(first.heard)]  # the seed too


class Tuned:
    def __init__(self, choice, version=None):
        self.choice, self.version = choice, version

    def act(self, view):
        return view.legal_actions[self.choice]


class Rewritten(Tuned):
    """Other code, which has made the same moves so far."""


@pytest.mark.parametrize(
    ("version", "agents", "reason"),
    [
        (None, {}, "mine is not on offer"),
        (None, {"mine": Tuned(-1)}, "mine has changed"),
        (1, {"mine": Tuned(0, version=2)}, "mine has changed"),
    ],
)
def test_a_match_goes_on_only_with_the_agent_that_began_it(make_lobby, version, agents, reason):
    table = watched(make_lobby(mine=Tuned(0, version)))
    table.play(*[None] * 6)
    table.restart(make_lobby(**agents))
    table.send()
    assert (table.look()["step"], table.look()["halted"][: len(reason)]) == (6, reason)
    table.restart(make_lobby(mine=Rewritten(0, version)))
    assert table.play(None)["step"] == 7


def test_an_agent_that_draws_its_moves_plays_on_with_a_warning(make_lobby, caplog):
    class Drawing:
        generator = random.Random(0)

        def act(self, view):
            return self.generator.choice(view.legal_actions)

    table = watched(make_lobby(mine=Drawing))
    table.play(*[None] * 6)
    assert not caplog.text
    table.restart(make_lobby(mine=Drawing))
    assert table.play(None)["step"] == 7 and "mine does not repeat its moves" in caplog.text


def test_a_class_is_built_for_each_seat(folder):
    table = Table(open_lobby([Connected], Rules(), folder), ["Connected"] * 2, max_rounds=1)
    game = Game.from_json(table.finish())
    assert all(Bot("expert").act(before.view(before.player)) == action for before, action in game.replay())


def test_a_stored_match_chooses_no_code(make_lobby, folder, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    table = Table(make_lobby(), ["greedy", "greedy"])
    (file,) = folder.iterdir()
    file.write_text(file.read_text().replace('"agent": "greedy"', '"agent": "planted:agent"'))
    assert "planted:agent is not on offer" in table.send().json["error"]
    assert "is not on offer" in table.client.post(f"{table.path}/rematch", json={}).json["error"]
    assert not (tmp_path / "imported").exists()


def test_a_thinking_agent_is_asked_once_and_its_late_move_changes_no_ended_match(make_lobby, monkeypatch):
    monkeypatch.setattr("skyjo_agents.web.opponents.PATIENCE", 0)
    asked, released = threading.Semaphore(0), threading.Event()

    class Slow:
        def act(self, view):
            asked.release()
            released.wait(60)
            return view.legal_actions[0]

    table = watched(make_lobby(mine=Slow()))
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(table.client.application.test_client().post, f"{table.path}/step", json={"step": 0})
        try:
            assert asked.acquire(timeout=60)
            assert table.send().json == {"error": "an agent is still thinking"}
            assert table.stop()["ending"] == "abandoned"
        finally:
            released.set()
    assert late.result().json["ended"] and not asked.acquire(blocking=False)
    assert Game.from_json(table.finish()).actions == []


def test_rules_that_an_agent_refuses_leave_no_match_behind(make_lobby, folder):
    class Picky(Planner):
        def check_rules(self, rules):
            raise ValueError("never")

    with pytest.raises(ValueError, match="'mine' cannot play these rules: never"):
        make_lobby(mine=Picky()).start(Rules(), [None, "mine"])
    assert not any(folder.iterdir())
