"""JSON records: they replay exactly, open for ever, and say what is wrong with a damaged one."""

import json
import tracemalloc
from pathlib import Path

import pytest
from engine_helpers import drawer, played, views
from hypothesis import given, settings
from hypothesis import strategies as st

from skyjo_env import Game, Rules, Views
from skyjo_env.records.json_record import MAX_BYTES

FIXTURES = Path(__file__).parent / "fixtures"


def assert_same(read, game):
    assert (read.rules, views(read), read.cards) == (game.rules, views(game), game.cards)
    assert (read.rounds, read.actions, read.to_json()) == (game.rounds, game.actions, game.to_json())


def test_a_record_gives_the_same_game_and_the_same_future(sample_games):
    stacked = [played(Game(seed=1, deck=[5, 6, 7, 8] * 10), drawer(0), steps) for steps in (0, 9)]
    resampled = [played(game.resample(1, seed=2), drawer(0), steps=5) for game in sample_games]
    for game in sample_games + stacked + resampled:
        read = Game.from_json(game.to_json())
        assert_same(read, game)
        assert_same(played(read, drawer(1), steps=100), played(game, drawer(1), steps=100))


def test_a_forfeit_is_recorded(sample_games):
    for game in sample_games:
        if not game.over:
            mover, nobody = game.player, game.forfeiter
            game.forfeit()
            assert (nobody, game.forfeiter) == (None, mover)
            assert_same(Game.from_json(game.to_json()), game)


def test_a_record_outlives_the_generator(sample_games):
    """Under another key every card of every shuffle differs, as it would under another generator."""
    for game in sample_games + [played(game.resample(0, seed=2), steps=40) for game in sample_games]:
        record = json.loads(game.to_json())
        record["start"]["key"] = "0123456789abcdef"
        read = Game.from_json(json.dumps(record))
        assert (views(read), read.cards, read.rounds) == (views(game), game.cards, game.rounds)


def test_replay_shows_the_game_before_each_action():
    game, follower = played(Game(seed=5)), Game(seed=5)
    for before, action in game.replay():
        assert (before.view(0), before.cards) == (follower.view(0), follower.cards)
        follower.step(action)
    assert follower.over


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("match_v1.json", [(53, 67, 63, 45, 59, 89, 78, 96), (110, 79, 60, 43, 63, 47, 46, 60)]),
        ("position_v1.json", [(0, 0, 0, 0, 0, 0, 561, 0)]),
    ],
)
def test_records_of_version_1_still_open(name, scores):
    """Never write these files again: every later release must play them the same."""
    game = Game.from_json((FIXTURES / name).read_bytes())
    assert game.over and [result.scores for result in game.rounds] == scores


def test_a_record_of_version_2_still_opens_with_its_names():
    """Never write this file again."""
    game = Game.from_json((FIXTURES / "match_v2.json").read_bytes())
    assert (game.names, game.totals) == (("Zoë", "<b>李</b>", "greedy"), (21, 50, 68))


def test_names_go_with_copies_and_records_and_only_they_need_version_2():
    game = played(Game(seed=0), steps=30)
    assert (game.names, json.loads(game.to_json())["version"]) == (None, 1)
    assert "names" not in game.to_json()
    game.names = ["Zoë 李", "runs/\udcff"]
    text = game.copy().to_json()
    assert text.isascii() and json.loads(text)["version"] == 2
    assert Game.from_json(text).names == ("Zoë 李", "runs/?")
    for wrong in "ab", ["a"], ["a", None]:
        with pytest.raises(ValueError, match="a list of 2 strings"):
            game.names = wrong


def test_a_replay_is_the_same_match_to_a_batched_agent():
    game = played(Game(seed=5), steps=9)
    keys = {Views.of(before.view(before.player)).key[0] for before, _ in game.replay()}
    assert len(keys) == 2 and Views.of(game.view(game.player)).key[0] in keys


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_survives_an_editor(encoding):
    game = played(Game(seed=0), steps=30)
    text = json.dumps(json.loads(game.to_json()), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert_same(Game.from_json(text.encode(encoding)), game)
    assert_same(Game.from_json("\ufeff" + text), game)


def changed(record, path, value):
    record = parent = json.loads(record)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(record)


@pytest.fixture(scope="module")
def record():
    return played(Game(Rules(target_score=500, max_rounds=2), seed=0)).to_json()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 4, "format version 4; this release reads up to 3"),
        (["names"], ["alone"], "names must be a list of 2 strings"),
        (["names"], ["a", 2], "names.1"),
        (["format"], "chess", "not a game record"),
        (["rules", "num_players"], 9, "rules: num_players must be an integer from 2 to 8"),
        (["rules", "num_players"], 3, "round 1: 25 cards are dealt, not 37"),
        (["rules", "players"], 3, "rules.players"),
        (["rules", "max_rounds"], 1, "round 2: the match is over"),
        (["rules", "max_rounds"], 3, "round 3: its deal is missing"),
        (["rounds", 0, "cards"], [-2] * 25, "round 1: the deck has 25 cards of -2"),
        (["rounds", 1, "actions", 0], 24, r"round 2, move 1 \(player 1\): action 24 is illegal"),
        (["rounds", 0, "actions"], [12], "more cards are listed than were drawn"),
        (["rounds", 0, "draws"], [], "the drawn card is not listed"),
        (["rounds", 0, "draws"], [-2] * 40, "the draw pile holds no -2"),
        (["rounds", 0, "lot"], -1, "the lot must be"),
        (["forfeited"], True, "round 2: nobody can forfeit"),
    ],
)
def test_a_damaged_record_names_the_place(record, path, value, message):
    with pytest.raises(ValueError, match=message):
        Game.from_json(changed(record, path, value))


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "null", "[" * 100_000, "\ud800", b"\xff\xfe\x00", b"\x80", 7], ids=type
)
def test_what_is_no_record_is_refused(text):
    with pytest.raises(ValueError, match="game record"):
        Game.from_json(text)


def test_huge_records_are_refused_cheaply(record):
    with pytest.raises(ValueError, match="at most 4,000,000 bytes"):
        Game.from_json(" " * (MAX_BYTES + 1))
    for path in ["rounds"], ["rounds", 0, "actions"], ["start", "deck"]:
        text = changed(record, path, [""] * 500_000)
        tracemalloc.start()
        with pytest.raises(ValueError, match="damaged"):
            Game.from_json(text)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * MAX_BYTES


def paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        if not isinstance(key, int) or key < 6:
            yield (*path, key)
            yield from paths(child, (*path, key))


SCALARS = st.integers(-3, 30) | st.integers() | st.none() | st.booleans() | st.floats() | st.text(max_size=3)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_fuzzed_record_opens_or_is_refused(record, data):
    text = data.draw(st.sampled_from([record, (FIXTURES / "position_v1.json").read_text(encoding="utf-8")]))
    text = changed(
        text, data.draw(st.sampled_from(list(paths(json.loads(text))))), data.draw(SCALARS | st.lists(SCALARS))
    )
    try:
        game = Game.from_json(text)
    except ValueError as error:
        assert "game record" in str(error) and "\n" not in str(error)
    else:
        assert_same(Game.from_json(game.to_json()), game)
