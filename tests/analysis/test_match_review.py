import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyjo_agents import load, review
from skyjo_agents.analysis import reviewing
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
    assert [move.cost for move in result.costliest(3)] == sorted(move.cost for move in result.decisions)[:-4:-1]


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


def test_a_damaged_record_is_refused_with_the_player_and_the_place(tmp_path):
    record = json.loads(with_a_blunder(range(10)).to_json())
    record["rounds"][0]["actions"][3] = FLIP
    (tmp_path / "match.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match=r"match\.json: damaged game record: round 1, move 4 \(player 2\)"):
        review(tmp_path / "match.json")


def test_input_past_the_limits_is_refused(tmp_path):
    (tmp_path / "huge.json").write_bytes(b" " * (reviewing.MAX_BYTES + 1))
    with pytest.raises(ValueError, match="at most 1,000,000 bytes"):
        review(tmp_path / "huge.json")
    game = Game(Rules(max_turns=10_000), seed=0)
    for action in [FLIP, FLIP + 1] * 2 + [TAKE, 0] * (reviewing.MAX_MOVES // 2):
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
            edited = reviewing.read_record(record[:start] + piece + record[start + length :])
        except ValueError as error:
            assert "record" in str(error)
        else:
            assert len(review(edited).decisions) == len(edited.actions)

    check()
