import io
import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from skyjo_agents import load, review, tournament
from skyjo_agents.analysis import files
from skyjo_agents.cli import main
from skyjo_agents.value.agent import MoveValue
from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Bot, Game, Rules


class Adder:
    """A judge whose figures can be checked by hand: a point is worth 1%, and an unseen card counts 5."""

    def act(self, view):
        return self.move_values(view)[0].action

    def win_chances(self, view):
        first, second = (sum({HIDDEN: 5, EMPTY: 0}.get(card, card) for card in grid) for grid in view.grids)
        return 0.5 + np.array([second - first, first - second]) / 100

    def move_values(self, view):
        def chance(after):
            turn_goes_on = after.held is not None
            return self.move_values(after)[0].win_probability if turn_goes_on else self.win_chances(after)[view.player]

        moves = [MoveValue(action, chance(view.after(action, 5)), 0.0) for action in view.legal_actions]
        return sorted(moves, key=lambda move: -move.win_probability)


def played(*names, **rules):
    agents = [load(name) for name in names]
    game = Game(Rules(num_players=len(names), **rules), seed=4)
    while not game.over:
        game.step(agents[game.player].act(game.view(game.player)))
    return game


def with_a_blunder(deck_tail):
    """The first player passes over a 12 that would clear two others."""
    game = Game(seed=deck_tail[0] + 2, deck=[12, 12, *deck_tail, 0, 1, *deck_tail, 12, deck_tail[0]])
    for action in FLIP, FLIP + 1, FLIP, FLIP + 1, DRAW:
        game.step(action)
    return game


@pytest.mark.parametrize("names", [("champion", "greedy"), ("champion", "greedy", "greedy", "guide")])
def test_the_result_splits_into_skill_and_luck_that_each_sum_to_zero(names):
    game = played(*names, target_score=40)
    result = review(game)
    assert [move.action for move in result.decisions] == game.actions
    assert [seat for seat, split in enumerate(result.splits) if split.result] == list(game.winners)
    assert sum(split.skill for split in result.splits) == pytest.approx(0, abs=1e-6)
    assert sum(split.luck for split in result.splits) == pytest.approx(0, abs=1e-6)
    champion, greedy = result.splits[:2]
    assert champion.mistakes == 0 < champion.skill
    assert greedy.mistakes == pytest.approx(sum(move.cost for move in result.decisions if move.player == 1))
    assert result.costliest(player=0) == []
    worst_first = result.costliest(len(game.actions))
    assert len(worst_first) == sum(move.mistaken for move in result.decisions) > 3
    for higher, lower in combinations(worst_first, 2):
        assert higher.cost >= lower.cost or higher.points >= lower.points


def test_a_blunder_is_found_with_the_better_move():
    (worst,) = review(with_a_blunder(range(10)), judge=Adder()).costliest()
    assert (worst.number, worst.player, worst.words, worst.best_action) == (4, 0, "draw", TAKE)
    assert worst.best_words == "take the 12, put it in column 1, row 3 (face down)"
    assert worst.cost == pytest.approx((12 + 12 + 5 - (12 - 5)) / 100)  # the whole column, against a 5 for one 12


def test_a_move_is_judged_only_by_what_its_player_knew():
    lucky, unlucky = (review(with_a_blunder(tail)) for tail in (range(-2, 8), range(11, 1, -1)))
    assert lucky.decisions == unlucky.decisions
    assert lucky.splits[0].skill == unlucky.splits[0].skill
    assert lucky.splits[0].luck > unlucky.splits[0].luck  # one drew a −2, the other an 11


def test_the_command_reads_a_record_as_windows_saves_it(tmp_path, capsys):
    path = tmp_path / "match.json"
    game = played("greedy", "champion", max_rounds=1)
    worst = review(game).costliest()[0]
    record = json.dumps(json.loads(game.to_json()), indent=2)
    path.write_bytes(record.replace("\n", "\r\n").encode("utf-16"))
    main(["review", str(path)])
    assert f"better: {worst.best_words[:30]}" in capsys.readouterr().out
    main(["review", str(path), "--json", "--top", "1", "--player", "1"])
    result = json.loads(capsys.readouterr().out)
    assert [(move["seat"], move["number"], move["cost"]) for move in result["costliest"]] == [
        (0, worst.number, worst.cost)
    ]
    assert all(
        seat["result"] == pytest.approx(seat["start"] + seat["skill"] + seat["luck"]) for seat in result["players"]
    )


class Resigned(Adder):
    """Gives every move the same chance, and lists them in no useful order."""

    def __init__(self, chance):
        self.chance = chance

    def act(self, view):
        return max(self.move_values(view), key=lambda move: move.margin).action

    def move_values(self, view):
        moves = Adder().move_values(view)[::-1]
        return [MoveValue(move.action, self.chance, 100 * move.win_probability) for move in moves]


@pytest.mark.parametrize("chance", [0.0001, 0.9999])
def test_a_match_that_is_all_but_decided_is_judged_by_points(chance):
    game = Game(seed=0, deck=[0, 11, *range(10), 0, 1, *range(10), 12])
    for action in FLIP, FLIP + 1, FLIP, FLIP + 1, TAKE, 0:  # the 12 goes on the 0
        game.step(action)
    worst = review(game, judge=Resigned(chance)).costliest()[0]
    assert (worst.number, worst.cost, worst.decided, worst.best_action) == (5, 0, True, 1)
    assert worst.points == pytest.approx(11)
    assert review(game, judge=Resigned(0.4)).costliest() == []


def test_a_blunder_in_a_decided_match_outranks_slips_and_every_large_mistake_is_listed():
    result = review(with_a_blunder(range(10)), judge=Adder())
    move = result.decisions[0]
    slips = [replace(move, cost=0.004, points=0.4)] * 6
    blunders = [replace(move, cost=0.0, points=points, ranking_points={}) for points in (10.9, 9, 8, 7, 6, 3)]
    nearly_lost = replace(move, cost=0.003, points=8.5)
    result = replace(result, decisions=(*slips, nearly_lost, *blunders[::-1]))
    assert result.costliest(2) == blunders[:2]
    assert result.costliest() == [*blunders[:2], nearly_lost, *blunders[2:]]


def test_the_command_names_the_players_and_counts_no_forfeit_as_points(tmp_path, capsys):
    game = with_a_blunder(range(10))
    game.names = ["[bold]Ann\x1b[2J", "Bo"]
    game.forfeit()
    (tmp_path / "match.json").write_text(game.to_json())
    main(["review", str(tmp_path / "match.json")])
    output = capsys.readouterr().out
    assert output.startswith("[bold]Ann\\x1b[2J forfeited. Bo won.")
    assert str(max(game.totals)) not in output


def test_a_tournaments_match_keeps_its_names_as_a_line_and_as_a_record(tmp_path, capsys):
    tournament({"Zoë": "guide"}, matches=2, max_rounds=1, out=tmp_path, timed=False, progress=False)
    line = (tmp_path / "matches.jsonl").read_bytes().splitlines()[1]
    main(["replay", str(tmp_path), "1", "--json"])
    for data in line, line.decode().encode("utf-16"), capsys.readouterr().out.encode():
        game = files.read_record(data)
        assert (list(game.names), list(game.totals)) == (json.loads(line)["players"], json.loads(line)["totals"])
    with pytest.raises(ValueError, match="line of a tournament is cut short"):
        files.read_record(line[:-20])
    with pytest.raises(ValueError, match=r"matches\.jsonl is a list of a tournament's matches.*skyjo replay"):
        review(tmp_path / "matches.jsonl")
    with pytest.raises(ValueError, match=r"tournament\.json is a tournament's settings.*skyjo replay"):
        review(tmp_path / "tournament.json")


def picture(kind):
    Image.new("RGB", (9, 9)).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("command", "data", "message"),
    [
        ("review", b"", " is empty, not a game record: choose a file that"),
        ("review", picture("PNG"), " is a picture, not a game record"),
        ("review", picture("JPEG") + bytes(files.MAX_BYTES), " is a picture, not a game record"),
        ("review", bytes(range(256)), " is a binary file"),
        ("review", b"Dear Ann", " is some other text"),
        ("review", Game(seed=0).to_json().encode()[:150], ": damaged game record: it is cut short"),
        ("review", b"discard = 7", " is a position, not a game record: open it with `skyjo advise`"),
        ("advise", b"\n", " is empty, not a position"),
        ("advise", picture("PNG"), " is a picture, not a position"),
        ("advise", Game(seed=0).to_json().encode(), " is a game record, not a position: open it with `skyjo review`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_file_is_named_with_what_it_is_and_what_to_do(tmp_path, capsys, command, data, message):
    (tmp_path / "mine.json").write_bytes(data)
    with pytest.raises(SystemExit):
        main([command, str(tmp_path / "mine.json")])
    assert f"mine.json{message}" in capsys.readouterr().err


def test_a_damaged_record_is_refused_with_the_player_and_the_place(tmp_path):
    record = json.loads(with_a_blunder(range(10)).to_json())
    record["rounds"][0]["actions"][3] = FLIP
    (tmp_path / "match.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match=r"match\.json: damaged game record: round 1, move 4 \(player 2\)"):
        review(tmp_path / "match.json")


def test_input_past_the_limits_is_refused(tmp_path):
    (tmp_path / "huge.json").write_bytes(b" " * (files.MAX_BYTES + 1))
    with pytest.raises(ValueError, match="at most 1,000,000 bytes"):
        review(tmp_path / "huge.json")
    game = Game(Rules(max_turns=10_000), seed=0)
    for action in [FLIP, FLIP + 1] * 2 + [TAKE, 0] * (files.MAX_MOVES // 2):
        game.step(action)
    with pytest.raises(ValueError, match="at most 20,000 moves"):
        review(game)


def test_any_edit_of_a_record_gives_a_review_or_a_clear_error():
    game, bot = Game(Rules(max_rounds=2, max_turns=2), seed=1), Bot("greedy")
    while not game.over:
        game.step(bot.act(game.view(game.player)))
    record = game.to_json().encode()
    pieces = st.sampled_from([b"", b"1", b"-", b"24,", b"99", b"null", b'"', b"\xff"])

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.integers(0, len(record)), st.integers(0, 2), pieces)
    def check(start, length, piece):
        try:
            edited = files.read_record(record[:start] + piece + record[start + length :])
        except ValueError as error:
            assert "record" in str(error)
        else:
            assert len(review(edited).decisions) == len(edited.actions)

    check()
