"""Playing and watching, in a real browser."""

import re
import threading

import pytest
from browsing import (
    MOVE_TO,
    PHONE,
    centre,
    deal,
    fits,
    hit,
    late_replies,
    open_match,
    place,
    posts,
    press,
    says,
    serving,
    stop_the_clock,
    tap,
    wait,
)
from playwright.sync_api import expect
from werkzeug.wrappers import Response

from skyjo_env import DRAW, EMPTY, Bot, Game, Rules
from table_client import MARKUP, Table

OWN_CARDS = ".own .card:enabled"
SPACE_LETTERS = "(gap) => document.querySelectorAll('*').forEach((each) => (each.style.letterSpacing = gap))"

# Playwright's own clicks wait for several frames each, which over a whole match is slow.
PLAY_THE_HINTS = """() => new Promise((done) => {
  const click = () => {
    if (document.querySelector(".prompt a")) return observer.disconnect(), done();
    document.querySelector(".card:has(.hint.best), .prompt button.primary")?.click();
  };
  const observer = new MutationObserver(() => setTimeout(click));
  observer.observe(document.querySelector(".stage"), { childList: true });
  click();
})"""


def test_a_whole_match_then_its_record_and_review(page, tmp_path):
    page.set_viewport_size(PHONE)
    page.emulate_media(reduced_motion="no-preference")
    deal(page, duration="50")
    expect(page.locator(OWN_CARDS)).to_have_count(12)
    place(page, "slot-0-0").dblclick()
    says(page, "Turn up one more")
    hit(page, "slot-0-1")  # Firefox's driver would scroll it to the spot of the double click
    says(page, "Your turn")
    expect(page.locator(".card:enabled")).to_have_count(2)
    place(page, "discard").click()
    says(page, "You took the 9")
    page.reload()
    says(page, "You took the 9")
    place(page, "slot-0-2").click()
    expect(page.locator(".log")).to_contain_text("clearing the 9s")
    says(page, "Your turn")

    page.emulate_media(reduced_motion="reduce")
    page.get_by_role("button", name="Hints").click()
    expect(page.locator(".hint")).to_have_text([re.compile(r"\d\.\d%")] * 2)
    page.evaluate(PLAY_THE_HINTS)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    download.value.save_as(tmp_path / "match.json")
    game = Game.from_json((tmp_path / "match.json").read_bytes())
    assert game.over
    assert max(game.totals) >= 50
    expect(page.locator(".sheet td.sum")).to_have_text([str(total).replace("-", "−") for total in game.totals])
    expect(page.locator(".seat.won")).to_have_count(len(game.winners))
    expect(page.locator(".log .break")).to_have_count(len(game.rounds))
    expect(page.locator(".log .break").last).to_have_text(
        re.compile(f"Round 1 scored. You:.{game.rounds[0].scores[0]}")
    )
    page.get_by_label("Show round 1").click()
    first_table = [
        "" if card == EMPTY else str(card).replace("-", "−") for grid in game.rounds[0].grids for card in grid
    ]
    expect(page.locator("dialog .card")).to_have_text(first_table)
    press(page, "Close")

    page.get_by_role("link", name="New match").click()
    (tmp_path / "cut.json").write_bytes((tmp_path / "match.json").read_bytes()[:-9])
    page.set_input_files("[type=file]", tmp_path / "cut.json")
    expect(page.get_by_role("alert")).to_contain_text("cut.json: damaged game record: it is cut short")
    page.set_input_files("[type=file]", tmp_path / "match.json")
    says(page, "You: turn up column 1, row 1")
    expect(page.locator(".plot polyline")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    says(page, "You: turn up column 1, row 2")
    page.reload()
    says(page, "You: turn up column 1, row 2")
    page.keyboard.press("End")
    says(page, re.compile("won the match|shared the win"))


def test_the_keyboard_alone_plays_a_turn(page):
    deal(page, seat_1="greedy")
    for keys, prompt in [
        (["ArrowDown", "Enter"], "Turn up one more"),
        (["ArrowDown", "Enter"], "Your turn"),
        (["d"], "You drew"),
        (["x"], "Discarding"),
    ]:
        for key in keys:
            page.keyboard.press(key)
        says(page, prompt)
    expect(page.locator(OWN_CARDS)).to_have_count(10)
    page.keyboard.press("ArrowRight")
    expect(place(page, "slot-0-2")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(place(page, "slot-0-5")).to_be_focused()
    page.keyboard.press("Enter")
    expect(place(page, "slot-0-5")).to_have_text("2")


def test_enter_pressed_twice_makes_one_move(page, lobby):
    page.emulate_media(reduced_motion="no-preference")  # so that a draw and a round's end are animated once
    table = Table(lobby)
    table.play_until(lambda state: state["legal"] and state["frame"]["phase"] == "choosing")
    open_match(page, table)
    enter_twice(page, "pile", "You drew")
    assert table.look()["step"] == table.state["step"] + 1

    table.state = table.look()
    while not (table.state["legal"] and table.state["frame"]["finisher"] == 1):  # until the last turn
        table.play(table.state["legal"][0] if table.state["legal"] else None)
    table.play(table.state["legal"][0])
    page.reload()
    enter_twice(page, "slot-0-0", "Round 1 is over")
    assert table.look()["frame"]["scored"]


def enter_twice(page, key, prompt):
    expect(place(page, key)).to_be_enabled()
    place(page, key).focus()
    page.keyboard.press("Enter")
    says(page, prompt)
    sent = posts(page)
    page.keyboard.press("Enter")
    assert sent() == []


def holding_a_drawn_card(lobby):
    table = Table(lobby)
    table.play_until(lambda state: DRAW in state["legal"])
    table.play(DRAW)
    return table


def test_a_second_press_on_close_or_discard_it_does_nothing(page, lobby):
    open_match(page, holding_a_drawn_card(lobby))
    stop_the_clock(page)
    sent = posts(page)
    for focused, gap in (place(page, "slot-0-5"), 2000), (page.get_by_role("button", name="Discard it"), 200):
        focused.focus()
        page.keyboard.press("?")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_be_hidden()
        wait(page, gap)
        page.keyboard.press("Enter")
        says(page, "You drew")

    spot = centre(page.get_by_role("button", name="Discard it"))
    for gap, prompt in (200, "Discarding"), (600, "Discarding"), (0, "You drew"):
        tap(page, *spot)
        assert prompt in page.locator(".prompt h1").inner_text()
        wait(page, gap)
    assert sent() == []


@pytest.mark.parametrize("control", ["Continue", "Deal"])
def test_a_second_tap_plays_no_card_that_has_come_under_the_finger(page, lobby, control):
    page.set_viewport_size(PHONE)
    open_match(page, holding_a_drawn_card(lobby))
    spot, elsewhere = centre(place(page, "slot-0-4")), centre(place(page, "slot-0-9"))
    page.evaluate("location.hash = ''")
    page.get_by_text(control, exact=True).evaluate(MOVE_TO, spot)
    stop_the_clock(page)
    sent = posts(page)
    with late_replies(page):
        tap(page, *spot)
        wait(page, 400)
    expect(page.locator(OWN_CARDS)).to_have_count(12)
    wait(page, 200)  # more than a double tap's time in all, but too little to have seen the table
    tap(page, *spot)
    wait(page, 600)
    assert "step" not in sent()  # checked before the move, which the bot's steps follow at once
    with page.expect_response("**/step"):
        tap(page, *elsewhere)
    assert lobby.find(page.url.rpartition("/")[2]).now.events.touched[0] == 9


def test_taps_that_come_before_the_reply_are_played_while_the_turn_lasts(page, lobby):
    open_match(page, Table(lobby))
    for keys, told in [
        (["slot-0-0", "slot-0-1", "slot-0-5"], "You turned up a 9."),  # one too many
        (["discard", "slot-0-2", "slot-0-5"], "You took the 9 and put it in column 1, row 3"),
        (["pile", "discard", "slot-0-6"], "discarded it and turned up a 3"),
    ]:
        with late_replies(page):
            hit(page, *keys)
        expect(page.locator(".log")).to_contain_text(told)
        says(page, "Your turn")
    expect(page.locator(".own .face")).to_have_text(["", "", "", "", "", "", "3", *[""] * 5])


def test_a_near_turn_limit_is_counted_down(page, lobby):
    table = Table(lobby, max_turns=2, max_rounds=3)
    table.play_until(lambda state: DRAW in state["legal"])
    open_match(page, table)
    expect(page.locator(".prompt")).to_contain_text("You have 2 turns left")
    expect(page.locator("#subtitle")).to_contain_text("Round 1 of 3")
    hit(page, "discard", "slot-0-5")
    says(page, "Your last turn")
    expect(page.locator(".own .ribbon")).to_have_text("Last turn")
    hit(page, "discard", "slot-0-5")
    says(page, "Round 1 is over")


def test_rematch_deals_once_however_slow_the_reply(page, lobby):
    table = Table(lobby)
    table.stop()
    open_match(page, table)
    stop_the_clock(page)
    sent = posts(page)
    with late_replies(page):
        for gap in 100, 2000, 0:
            tap(page, *centre(page.get_by_role("button", name="Rematch")))
            wait(page, gap)
    says(page, "Turn up two cards")
    assert sent() == ["rematch"]


def test_shortcuts_pass_the_pace_menu_and_a_pause_holds_in_every_tab(page, lobby):
    table = Table(lobby, ["greedy", "greedy"])
    table.client.post(f"{table.path}/pause", json={"paused": True})
    open_match(page, table)
    pace = page.get_by_label("Pace of the agents")
    pace.focus()
    pace.select_option("Fast")
    page.keyboard.press("s")
    expect(page.locator(".log li")).to_have_count(1)
    expect(pace).to_have_value("Fast")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.get_by_role("button", name="Play", exact=True)).to_be_visible()
    assert table.send(step=1).status_code == 409  # as from a tab that has not heard of the pause
    assert table.look()["step"] == 1


def test_the_list_of_moves_stays_where_it_is_being_read(page, lobby):
    table = Table(lobby, ["greedy"] * 4)
    table.play_until(lambda state: len(state["log"]) == 30)
    table.client.post(f"{table.path}/pause", json={"paused": True})
    open_match(page, table)
    page.locator(".log").evaluate("(list) => (list.scrollTop = 200)")
    line = page.locator(".log li").nth(8).element_handle()
    before = line.bounding_box()["y"]
    for doing in "drew|took", "choosing":
        page.keyboard.press("s")
        says(page, re.compile(doing))
    expect(page.locator(".log li")).to_have_count(31)
    assert line.bounding_box()["y"] == pytest.approx(before, abs=1.5)


def test_a_newcomer_finds_the_rules_the_marks_and_the_opponents_strength(page):
    expect(page.locator(".about")).to_contain_text("3 matches in 4")
    page.select_option("#seat-1", label="greedy · easy")
    expect(page.locator(".about")).to_contain_text("never looks at the other players")
    deal(page)
    page.get_by_label("How to play").first.click()
    for words in "added up", "reaches the target", "White dot", "draw pile is empty", "Draw, or take the discard":
        expect(page.get_by_role("dialog")).to_contain_text(words)


def test_the_help_the_form_and_the_sheet_tell_the_rules_of_this_match(visit, lobby):
    lobby.rules = Rules(max_rounds=5, max_turns=30)
    page = visit(lobby)
    page.set_viewport_size(PHONE)
    expect(page.locator("form")).to_contain_text("At most 5 rounds. At most 30 turns each")
    expect(page.locator(".how")).to_contain_text("scores less, your score doubles")
    page.select_option("#penalty", "tied_or_beaten")
    expect(page.locator(".how")).to_contain_text("scores less or the same, your score doubles")

    open_match(page, Table(lobby, target_score=50, penalty="off", clear_rows=True))
    variant = "To 50 points · at most 5 rounds · at most 30 turns each in a round · finisher never doubled · rows clear"
    expect(page.locator("main").get_by_text(variant)).to_be_visible()
    page.keyboard.press("?")
    for words in "target of 50, or after 5 rounds", "side by side in a row", "no penalty", "after 30 turns each":
        expect(page.get_by_role("dialog")).to_contain_text(words)
    expect(page.get_by_role("dialog")).not_to_contain_text("double")


class Slow:
    def __init__(self, asked, released):
        self.act = lambda view: asked.set() or (released.wait(60) and Bot("greedy").act(view))


def test_a_slow_agent_blocks_no_page_and_its_match_can_be_ended(make_lobby, visit):
    asked, released = threading.Event(), threading.Event()
    page = visit(make_lobby(slow=Slow(asked, released)))
    try:
        deal(page, seat_0="slow")
        while not asked.is_set():
            page.wait_for_timeout(10)
        page.reload()
        says(page, "slow turns up two cards")
        other = page.context.new_page()
        other.goto("/")
        deal(other, seat_0="")
        place(other, "slot-0-0").click()
        says(other, "Turn up one more")
        page.on("dialog", lambda dialog: dialog.accept())
        press(page, "End")
        says(page, "This match was ended early")
    finally:
        released.set()


def test_a_second_tab_catches_up_and_does_not_move(page):
    deal(page)
    other = page.context.new_page()
    other.add_init_script("setTimeout = () => {}")  # so that it never looks of its own accord
    other.goto(page.url)
    says(other, "Turn up two cards")
    place(page, "slot-0-0").dispatch_event("click")
    says(page, "Turn up one more")
    place(other, "slot-0-5").dispatch_event("click")
    says(other, "Turn up one more")
    expect(other.locator(".own .back")).to_have_count(11)


def test_eight_agents_fit_a_phone_pause_and_step_and_their_names_stay_text(page, lobby):
    page.set_viewport_size({"width": 360, "height": 740})
    deal(page, players=8, seat_0="greedy", seat_1=MARKUP)
    press(page, "Pause")
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()
    match = lobby.find(page.url.rpartition("/")[2])
    with match._moving:  # a move may have been on its way
        step = match.state(hints=False)["step"]
    expect(page.locator(".log li")).to_have_count(len(match.state(hints=False)["log"]))
    page.reload()
    with page.expect_response("**/step"):
        page.get_by_role("button", name="Step").click()
    page.wait_for_timeout(200)
    assert match.state(hints=False)["step"] == step + 1
    expect(page.locator(".card:enabled")).to_have_count(0)
    expect(page.locator(".seat .name").nth(1)).to_have_text(MARKUP)
    for spacing in "normal", "0.3em":  # wider than any font
        page.evaluate(SPACE_LETTERS, spacing)
        assert fits(page)


def test_a_page_from_another_origin_can_neither_read_nor_move(page, lobby):
    deal(page)
    match_id = page.url.rpartition("/")[2]
    target = page.url.partition("#")[0] + f"api/matches/{match_id}"
    attempts = """async (target) => {
      const body = JSON.stringify({ step: 0, action: 12 });
      const results = await Promise.allSettled([
        fetch(target).then((reply) => reply.text()),
        fetch(`${target}/step`, { method: "POST", body, headers: { "Content-Type": "application/json" } }),
        fetch(`${target}/step`, { method: "POST", body, mode: "no-cors" }),
      ]);
      return results.map((result) => result.status);
    }"""
    with serving(Response("another site", mimetype="text/html")) as address:
        other = page.context.new_page()
        other.goto(address)
        assert other.evaluate(attempts, target) == ["rejected"] * 3
    assert lobby.find(match_id).state(hints=False)["step"] == 0
