from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyjo_agents.analysis import parse_position
from skyjo_agents.analysis.positions import read_position
from skyjo_env import EMPTY, HIDDEN, Bot, Game, Phase, Position, Rules

TEXT = Path(__file__).with_name("position.toml").read_text()
DONE, PLAYING = "1 2 3 4\n2 3 4 5\n3 4 5 6", "1 ? ? ?\n2 ? ? ?\n? ? ? ?"
UNOPENED = "? ? ? ?\n" * 3


def with_grids(*grids, head="discard = 7"):
    return head + "".join(f'\n[[players]]\ngrid = """\n{grid}\n"""' for grid in grids)


def test_rows_as_typed_become_columns_of_slots():
    view = parse_position(TEXT)
    assert view.grids[0] == (7, 7, 11, HIDDEN, HIDDEN, 12, -1, 3, HIDDEN, EMPTY, EMPTY, EMPTY)
    assert (view.totals, view.discard, view.held, view.phase) == ((34, 51), 7, None, Phase.CHOOSING)
    assert view.draw_odds[9 + 2] / view.draw_odds[10 + 2] == pytest.approx(8 / 10)  # two 9s were seen
    drawn = parse_position("drawn = 4\n" + TEXT)
    assert (drawn.held, drawn.phase) == (4, Phase.HOLDING_DRAWN)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "  \n\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("x", "X").encode(),
        TEXT.replace("-", "−").encode(),
        TEXT.replace("-", "–").encode("cp1252"),
        TEXT.replace('"""\n ', "“““\n").replace('"""', "”””").encode(),
        TEXT.replace("  ", "\t").encode(),
        TEXT.replace("  ", ", ").replace(" -", ",-").encode(),
        TEXT.replace("  ", ";").encode(),
        TEXT.replace(" ", "\xa0").encode(),
        TEXT.replace("  3  x", " +3  x  # a remark").encode(),
        TEXT.replace("12, 9, 9", "9, 12, 9").encode(),
    ],
    ids=range(15),
)
def test_ways_of_typing_and_saving_read_the_same(tmp_path, data):
    (tmp_path / "position.toml").write_bytes(data)
    assert read_position(tmp_path / "position.toml") == parse_position(TEXT)


def test_a_true_minus_sign_works_outside_the_grids_too():
    assert parse_position(TEXT.replace("discard = 7", "discard = −2")).discard == -2


def test_rules_come_from_the_file_unless_they_are_given():
    text = TEXT + '[rules]\ntarget_score = 60\npenalty = "off"'
    assert parse_position(text).rules == Rules(target_score=60, penalty="off")
    assert parse_position(text, target_score=100).rules == Rules(penalty="off")


def test_the_finisher_is_the_first_listed_with_nothing_face_down():
    assert parse_position(with_grids(PLAYING, PLAYING, DONE, DONE)).finisher == 2
    assert parse_position(with_grids(PLAYING, PLAYING)).finisher is None


def test_in_the_opening_those_who_are_done_sit_before_the_mover():
    view = parse_position(with_grids(UNOPENED, UNOPENED, PLAYING))
    assert (view.phase, view.to_move, view.grids[0][:2]) == (Phase.OPENING, 1, (1, 2))


def test_a_file_may_name_its_rules_and_rows_have_their_columns():
    text = with_grids("2 ?\n2 ?\n? ?", "6 ? x x\n11 ? x x\n? ? x x", head='discard = 2\nrules = "mini"')
    assert parse_position(text).rules == Rules.mini() and parse_position(text, max_turns=3).rules.columns == 2
    with pytest.raises(ValueError, match="player 2, row 1: a row has 2 cards, not 4"):
        parse_position(text.replace("6 ? x x", "6 ? 2 x"))


@pytest.mark.parametrize("rules", [Rules(num_players=3), Rules(clear_rows=True), Rules.mini()])
def test_every_position_of_a_real_round_can_be_typed(rules):
    game, bot, players = Game(rules, seed=2), Bot("greedy"), rules.num_players
    while not game.rounds:
        view = game.view(game.player)
        listed = [view.grids[(view.player + offset) % players] for offset in range(players)]
        symbols = [[{HIDDEN: "?", EMPTY: "x"}.get(card, str(card)) for card in grid[: rules.slots]] for grid in listed]
        head = f"discard = {view.discard}\nseen = {Position.of(view).buried}\n"
        head += "" if view.held is None else f"drawn = {view.held}"
        if view.phase is not Phase.HOLDING_TAKEN:
            grids = ("\n".join(" ".join(grid[row::3]) for row in range(3)) for grid in symbols)
            typed = parse_position(with_grids(*grids, head=head), rules=rules)
            assert typed.legal_actions == view.legal_actions
            assert typed.flip_odds.tolist() == view.flip_odds.tolist()
            if view.finisher is not None:
                assert typed.finisher == (view.finisher - view.player) % players
        game.step(bot.act(view))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            with_grids("-2 -2 -2 ?\n-2 -2 ? ?\n? ? ? ?", "1 ? ? ?\n? ? ? ?\n? -2 ? ?"),
            "player 2, column 2, row 3: one -2",
        ),
        (TEXT.replace("11 12", "7 12"), "player 1, column 1, row 1: these equal cards"),
        (TEXT.replace("? -2  ?  ?", "? -2  ?"), "player 2, row 2: a row has 4 cards, not 3"),
        (TEXT.replace(" 1  ?  ?  ?\n", ""), "player 2: a grid has 3 rows, not 2"),
        (TEXT.replace("?  8", "?  13"), "player 2, column 4, row 1: '13' is no card"),
        (TEXT.replace("?  8", "?  x"), "player 2, column 4, row 1: empty, but only whole columns are cleared"),
        (TEXT.replace("total = 51", "total = 100"), "player 2's total"),
        (TEXT.replace("total = 51", "totl = 51"), "player 2: unknown name 'totl'; did you mean 'total'"),
        (TEXT.replace("discard = 7", "discard = 13"), "the discard: a card must be an integer from -2 to 12"),
        (TEXT.replace("total = 51", ""), "player 2: total is missing"),
        (TEXT.replace("discard = 7", ""), "discard is missing"),
        (TEXT + "drawn = 4", "drawn must stand above the first"),
        (TEXT + "[rules]\nnum_players = 3", "rules are for 3 players, but the position lists 2"),
        (TEXT + "[rules]\ntarget = 3", "did you mean 'target_score'"),
        (with_grids(DONE, PLAYING), "player 1 has 0 cards face down"),
        (with_grids(UNOPENED, "x ? ? ?\n? ? ? ?\n? ? ? ?", PLAYING), "player 2, column 1, row 1: empty"),
        (with_grids(PLAYING), "from 2 to 8, not 1"),
        (with_grids(*[PLAYING] * 9), "from 2 to 8, not 9"),
        ("discard = " + "[" * 8000, "nested too deeply"),
        ("#" * 20_000, "limit of 16,384"),
    ],
    ids=lambda value: value if len(value) < 70 else "",
)
def test_an_impossible_position_is_refused_with_its_place(text, message):
    with pytest.raises(ValueError, match=message):
        parse_position(text)


PIECES = st.sampled_from([*'?x"=[]\n,-.#', "-2", "12", "true", "1e9", "9" * 30, "drawn = 4\n", "round = ", "[rules]\n"])


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(TEXT)), st.integers(0, 3), PIECES | st.text(max_size=2)), max_size=3))
def test_any_edit_gives_a_playable_position_or_a_clear_error(edits):
    text = TEXT
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        view = parse_position(text)
    except ValueError as error:
        assert type(error) is ValueError
        assert "\n" not in str(error)
    else:
        Game.from_view(view, seed=0).step(view.legal_actions[0])
