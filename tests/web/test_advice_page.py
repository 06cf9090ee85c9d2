"""Advice on a real game: on the server, and in a browser."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from browsing import PHONE, fits, late_replies, open_match, place, press, says
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from skyjo_agents import advise
from skyjo_agents.analysis import parse_position
from skyjo_agents.web.advice_page import EditedPosition
from skyjo_agents.web.app import create_app
from skyjo_env import DRAW, HIDDEN, Bot, Game, Rules
from table_client import Table

TEXT = (Path(__file__).parents[1] / "analysis" / "position.toml").read_text()
SKETCH = asdict(EditedPosition.of_view(parse_position(TEXT)))
KEYS = {"?": "face down", "x": "no card"}


@pytest.fixture
def client(lobby):
    return create_app(lobby).test_client()


@pytest.mark.parametrize(
    ("rules", "bot"),
    [
        ({"num_players": 8, "max_rounds": 1}, "random"),
        ({"clear_rows": True, "max_rounds": 2}, "expert"),
        ({"columns": 2, "copies": {0: 1, 9: 1}, "with_replacement": True, "max_rounds": 2}, "guide"),
    ],
)
def test_a_whole_game_can_be_followed_with_only_the_cards_that_show(client, rules, bot):
    game, player, reshuffled = Game(Rules(**rules), seed=2), Bot(bot, 1), False
    edited = asdict(EditedPosition.of_view(game.view(0)))
    while not game.over:
        view, lying = game.view(game.player), game.cards
        assert EditedPosition(**edited).view() == view
        move = {"position": edited, "action": player.act(view), "cards": []}
        round_ended, reshuffled = game.step(move["action"]), reshuffled or edited["pile"] is not None
        while "needs" in (reply := client.post("/api/advice/move", json=move).json):
            part, seat, slot = reply["needs"]
            assert part == "held" or view.grids[seat][slot] == HIDDEN
            move["cards"].append(game.view(view.player).held if part == "held" else lying[seat][slot])
        edited = reply.get("position")
        if round_ended:
            assert (reply["frame"]["totals"], reply["winners"]) == (list(game.totals), list(game.winners))
        if round_ended and edited:
            assert (edited["discard"], edited["to_move"]) == (None, game.rounds[-1].finisher)
            edited |= {"discard": game.view(0).discard, "to_move": 0}
    assert edited is None and reshuffled == (bot == "random")


@pytest.mark.parametrize(
    ("changes", "places"),
    [
        ({"totals": [34, 100]}, [["total", 1, None]]),
        ({"discard": None, "buried": []}, [["discard", None, None]]),
        (
            {"discard": -2, "held": -2, "buried": [-2] * 3},
            [["grid", 1, 4], *([part, None, None] for part in ("discard", "held", "buried"))],
        ),
        ({"grids": [SKETCH["grids"][0], ["?"] * 12]}, [["grid", 1, None]]),
        ({"grids": [SKETCH["grids"][0], [None, 1, *"?" * 10]]}, [["grid", 1, 0]]),
    ],
)
def test_an_impossible_position_comes_back_with_its_places(client, changes, places):
    assert client.post("/api/advice", json=SKETCH | changes).json["places"] == places


def test_a_card_that_cannot_come_is_refused(client):
    for action, changes in (DRAW, {}), (3, {"held": 5}):
        move = {"position": SKETCH | {"buried": [-2] * 4} | changes, "action": action, "cards": [-2]}
        assert "no −2 is left" in client.post("/api/advice/move", json=move).json["error"]


def test_no_position_or_move_crashes_the_server(client):
    cards = st.integers(-3, 14) | st.none() | st.just("?")
    values = (
        cards
        | st.booleans()
        | st.integers()
        | st.lists(cards, max_size=3)
        | st.lists(st.lists(cards, min_size=11, max_size=12), max_size=3)
    )

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(
        st.dictionaries(st.sampled_from(list(SKETCH)), values, max_size=2),
        st.integers(-1, 26),
        st.lists(cards, max_size=2),
    )
    def check(changes, action, shown):
        position = SKETCH | changes
        for path, body in {
            "advice": position,
            "advice/move": {"position": position, "action": action, "cards": shown},
            "matches": {"position": position, "seats": [None, "greedy"]},
        }.items():
            assert client.post(f"/api/{path}", json=body).status_code in (200, 400)

    check()


def tap_in(page, cards):
    for card in cards.split():
        page.locator(f'.keypad [aria-label="{KEYS.get(card, card.replace("-", "−"))}"]').dispatch_event("click")


def type_total(page, player, total):
    page.get_by_label(f"{player}, total").click()
    page.keyboard.type(total)


def test_a_game_is_tapped_in_on_a_phone_mended_and_followed_with_undo(page):
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Advice", exact=True).click()
    tap_in(page, "7 ? -1 x  7 ? 3  7 12 ?   0 ? ? 8  ? -2 ? ?  1 ? ? ?   7")
    for part in ".keypad", ".own", ".others", ".piles":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    type_total(page, "Player 1", "34")
    type_total(page, "Player 2", "51")
    press(page, "Advise")
    expect(page.locator(".prompt")).to_contain_text("would have been cleared")
    assert page.locator(".wrong").evaluate_all("(all) => all.map((card) => card.dataset.key)") == [
        f"slot-0-{slot}" for slot in range(3)
    ]
    place(page, "slot-0-2").click()
    page.locator(".keypad").get_by_label("11").click()
    expect(page.locator(".wrong")).to_have_count(0)
    press(page, "Advise")

    take, draw = advise(parse_position(TEXT.replace("12, 9, 9", ""))).moves
    says(page, take.words)
    expect(place(page, "discard").locator(".hint.best")).to_have_text(f"{take.win_probability:.1%}")
    expect(page.locator(".ranked tbody th")).to_have_text([take.words.capitalize(), draw.words.capitalize()])
    assert fits(page)
    place(page, "pile").click()
    says(page, "Which card did Player 1 draw?")
    tap_in(page, "0")
    says(page, "Player 1: put the 0")
    place(page, "slot-0-3").click()
    says(page, "Which card lay there?")
    tap_in(page, "9")
    says(page, "Player 2:")
    expect(page.locator(".log")).to_have_text("Player 1 drew a 0 and put it in column 2, row 1, for a face-down 9.")
    page.reload()
    expect(place(page, "discard").locator(".face")).to_have_text("9")
    for prompt in "Player 1: put the 0", take.words:
        press(page, "Undo")
        says(page, prompt)
    expect(page.locator(".log li")).to_have_count(0)


def test_a_position_file_opens_with_its_fault_marked_and_its_round_is_scored(page, tmp_path):
    grids = "1 2 3 4\n2 3 4 5\n3 4 5 ?", "0 1 0 1\n1 0 1 0\n0 1 0 1"
    players = "".join(
        f'[[players]]\ntotal = {total}\ngrid = """\n{grid}\n"""\n' for total, grid in zip((10, 200), grids, strict=True)
    )
    (tmp_path / "position.toml").write_text(f"discard = 9\ndrawn = 0\n{players}")
    page.set_input_files("[type=file]", tmp_path / "position.toml")
    expect(page.locator(".wrong")).to_have_attribute("data-key", "total-1")
    type_total(page, "Player 2", "2")
    expect(page.locator(".wrong, .urgent")).to_have_count(0)
    page.keyboard.type("0")  # the field has kept its caret
    page.select_option("#penalty", "tied_or_beaten")  # drawn before the total was typed
    press(page, "Advise")
    says(page, "Player 1: put the 0")
    place(page, "slot-0-0").click()
    says(page, "Which card lay there?")
    tap_in(page, "12")
    says(page, "The round is over")
    expect(page.locator(".seat .total")).to_have_text(["total 57", "total 26"])
    press(page, "Next round")
    expect(page.get_by_label("Player 1, total")).to_have_value("57")
    expect(page.locator("#mover")).to_have_value("1")

    press(page, "Advise")
    expect(page.locator(".prompt")).to_contain_text("Enter the top discard")
    tap_in(page, "5")
    press(page, "Advise")
    says(page, "Player 1: turn up")
    press(page, "Edit")
    tap_in(page, "3 4")
    press(page, "Advise")
    expect(page.locator(".prompt")).to_contain_text("Enter the two cards that Player 1 turned up")
    tap_in(page, "11 12")
    press(page, "Advise")
    says(page, "Player 2:")  # who finished, although the other has the higher cards


def open_kept(page, version):
    kept = (Path(__file__).parent / "fixtures" / f"advice_v{version}.json").read_text()
    page.evaluate("(kept) => { localStorage.advice = kept; location.hash = 'advice' }", kept)


def test_a_game_with_other_cards_has_its_own_grids_and_keys_and_is_kept(page):
    open_kept(page, 3)
    expect(page.locator(".own .card")).to_have_count(6)
    expect(page.locator(".keypad button:visible")).to_have_text(["−1", "2", "6", "11", "?", "none"])
    page.select_option("#columns", "3")
    tap_in(page, "2 6 ? ? ? ? ? ? ? 11 11 ? ? ? ? ? ? ? -1")
    press(page, "Advise")
    expect(page.locator(".ranked")).to_contain_text("Take the −1")
    expect(page.locator(".own .face")).to_have_text(["2", "", "", "6", *[""] * 5])
    assert json.loads(page.evaluate("localStorage.advice"))["version"] == 3


def test_a_rounds_last_cards_are_asked_row_by_row_and_none_is_lost(page):
    def asks(where):
        expect(page.locator(".prompt")).to_contain_text(f"Kitchen, {where}.")

    def shows(cards):
        expect(page.locator(".own .face")).to_have_text([card.strip("?") for card in cards.split()])

    open_kept(page, 2)  # the last move is made, and the first of six face-down cards entered
    asks("column 4, row 1")
    with late_replies(page):
        tap_in(page, "5 9")
    asks("column 3, row 2")
    with late_replies(page):
        tap_in(page, "6")
        page.reload()
    asks("column 1, row 3")
    shows("0 9 ?  2 3 4  12 6 5  5 7 ?")

    with late_replies(page):
        tap_in(page, "-2 10")
    expect(page.get_by_role("alert")).to_contain_text("no −2 is left")
    asks("column 1, row 3")
    with late_replies(page):
        tap_in(page, "8 10 10")  # one too many
    says(page, "The round is over")
    shows("0 9 8  2 3 4  12 6 5  5 7 10")
    press(page, "Undo")
    asks("column 4, row 3")


def test_a_game_being_entered_is_replaced_only_if_the_person_agrees(page, lobby):
    table = Table(lobby)
    table.stop()
    page.get_by_role("link", name="Advice", exact=True).click()
    tap_in(page, "7")
    table.id += "/0"
    open_match(page, table, "review")
    for answer, first_card in ("dismiss", 7), ("accept", "?"):
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        with page.expect_event("dialog"):
            page.get_by_role("button", name="Open in Advice").dispatch_event("click")
        assert json.loads(page.evaluate("localStorage.advice"))["value"][-1]["position"]["grids"][0][0] == first_card
    says(page, "You: turn up")

    page.evaluate("""() => {  // as another tab would
      const kept = JSON.parse(localStorage.advice);
      localStorage.advice = JSON.stringify({ ...kept, value: kept.value.slice(0, -1) });
      dispatchEvent(new Event("focus"));
    }""")
    expect(place(page, "slot-0-0")).to_have_text("7")


def test_a_step_of_a_review_is_opened_changed_and_played_on(page, lobby):
    table = Table(lobby, ["greedy"] * 3, max_rounds=1)
    game = Game.from_json(table.finish())
    step, view = next(
        (step, game.view(1)) for step, (game, _) in enumerate(game.replay()) if step > 20 and game.player == 1
    )
    table.id += f"/{step}"
    open_match(page, table, "review")
    press(page, "Open in Advice")
    says(page, f"greedy 2: {advise(view).moves[0].words}")
    press(page, "Edit")
    place(page, "discard").click()
    tap_in(page, "-2")
    press(page, "Advise")
    says(page, "greedy 2: take the −2")
    page.select_option("#opponent", "greedy")
    press(page, "Play on")
    expect(page.locator(".prompt")).to_contain_text("Draw a card, or take the −2")
    expect(page.locator(".own h2")).to_have_text("You")
    played_on = lobby.find(page.url.rpartition("/")[2]).now
    assert (played_on.person, played_on.view().grids, played_on.game.rules) == (1, view.grids, game.rules)
    assert played_on.game.cards != game.cards


def test_a_game_that_the_browser_kept_in_version_1_opens(page):
    open_kept(page, 1)
    expect(page.locator("main")).to_contain_text(advise(parse_position(TEXT)).moves[0].words, ignore_case=True)
    expect(page.locator(".board")).to_contain_text("Garden")
