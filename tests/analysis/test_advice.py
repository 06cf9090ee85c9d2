import io
import json
import sys
from pathlib import Path

import pytest

from skyjo_agents import advise, load
from skyjo_agents.analysis import parse_position
from skyjo_agents.analysis.judge import ranked, ranking_points
from skyjo_agents.cli import main
from skyjo_agents.value.agent import MoveValue
from skyjo_env import DRAW, FLIP, TAKE, Game, Rules
from skyjo_env.render.words import card_ranges

POSITION = Path(__file__).with_name("position.toml")

# The other player has finished on 30. With the 0 in place of the 12, the mover has 18 and one card face down.
LAST_TURN = '''
discard = 9
drawn = 0
[[players]]
total = 95
grid = """
12 1 2 x
 3 4 5 x
 1 2 ? x
"""
[[players]]
total = 90
grid = """
1 2 3 4
2 3 4 1
3 4 1 2
"""
'''


def test_the_move_that_clears_a_column_is_best_and_is_said_in_full():
    take, draw = advise(POSITION).moves
    assert (take.action, take.words) == (TAKE, "take the 7, put it in column 1, row 3 (for the 11)")
    assert draw.action == DRAW
    assert draw.words.startswith("draw, and keep")
    assert 1 > take.win_probability > draw.win_probability > 0


def test_a_last_turn_is_valued_by_the_cards_that_decide_the_match():
    view = parse_position(LAST_TURN)
    moves = advise(view).moves
    assert sorted(move.action for move in moves) == list(view.legal_actions)
    assert moves[0].words == "put the 0 in column 1, row 1 (for the 12)"
    assert moves[0].action == load("champion").act(view)
    assert moves[0].win_probability > 0.8  # only a 12 fails to double them
    words = {move.action: move.words for move in moves}
    assert words[FLIP + 8] == "discard the 0, turn up column 3, row 3"
    assert words[8] == "put the 0 in column 3, row 3 (face down)"


@pytest.mark.parametrize(
    ("cards", "words"), [([3], "3"), ([-2, -1], "−2 or −1"), ([-2, -1, 0, 1, 7, 9], "−2 to 1, 7 or 9")]
)
def test_cards_are_listed_as_people_list_them(cards, words):
    assert card_ranges(cards) == words


def test_the_command_prints_a_table_or_json_under_the_rules_given(capsys):
    main(["advise", str(POSITION)])
    assert "take the 7, put it in column 1, row 3" in capsys.readouterr().out
    main(["advise", str(POSITION), "--json", "--target-score", "55"])
    moves = json.loads(capsys.readouterr().out)["moves"]
    assert [move["action"] for move in moves] == [TAKE, DRAW]
    assert moves[0]["win_probability"] == advise(POSITION, target_score=55).moves[0].win_probability
    assert advise(POSITION, rules=Rules(target_score=55)) == advise(POSITION, target_score=55)
    assert moves[0]["win_probability"] > advise(POSITION).moves[0].win_probability  # the opponent is nearly out


class Fixed:
    """A judge for whom drawing has slightly the better chance, and taking is ten points better."""

    def __init__(self, chance):
        self.chance, champion = chance, load("champion")
        self.act, self.win_chances = champion.act, champion.win_chances

    def move_values(self, view):
        if view.held is not None:
            return load("champion").move_values(view)
        return [MoveValue(DRAW, self.chance + 0.002, -10.0), MoveValue(TAKE, self.chance, 0.0)]


@pytest.mark.parametrize(("chance", "best"), [(0.001, TAKE), (0.5, DRAW), (0.995, TAKE)])
def test_only_a_decided_position_is_ranked_by_points(chance, best):
    advice = advise(POSITION, judge=Fixed(chance))
    assert (advice.moves[0].action, advice.decided) == (best, best == TAKE)
    points = ranking_points(Fixed(chance), ranked(Fixed(chance), advice.view))
    assert points == (pytest.approx({TAKE: -2, DRAW: -10}) if advice.decided else None)


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_no_meaning_is_lost_in_a_pipe_with_a_small_alphabet(monkeypatch, encoding):
    for name in "stdout", "stderr":
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    main(["advise", str(POSITION)])
    with pytest.raises(SystemExit):
        main(["advise", "李−2.toml"])
    output, errors = (stream.buffer.getvalue().decode(encoding) for stream in (sys.stdout, sys.stderr))
    assert "keep it if it is -2 to" in output and "?" not in output
    assert "\\u674e-2.toml" in errors


def test_what_cannot_be_advised_is_refused():
    with pytest.raises(ValueError, match="'greedy' cannot value moves"):
        advise(POSITION, judge="greedy")
    with pytest.raises(ValueError, match="not to move"):
        advise(Game(seed=0).view(1))
    with pytest.raises(ValueError, match="brings its own rules"):
        advise(Game(seed=0).view(0), target_score=50)


@pytest.mark.parametrize(("judge", "says"), [("champion", "one turn ahead"), ("champion-search-20", "a budget of 20")])
def test_advice_and_reviews_say_whether_their_judge_searches(judge, says, tmp_path, capsys):
    (tmp_path / "match.json").write_text(Game().to_json())
    for command in ["advise", str(POSITION)], ["review", str(tmp_path / "match.json")]:
        main([*command, "--judge", judge])
        assert f"Judged by {judge}, " in (printed := capsys.readouterr().out) and says in printed


def chatty():
    print("loading the judge")
    return load("champion")


def test_what_a_judge_prints_stays_out_of_the_json(tmp_path, capsys):
    (tmp_path / "match.json").write_text(Game().to_json())
    for command in ["advise", str(POSITION)], ["review", str(tmp_path / "match.json")]:
        main([*command, "--judge", f"{__name__}:chatty", "--json"])
        printed = capsys.readouterr()
        assert json.loads(printed.out)["credit"] and "loading the judge" in printed.err
