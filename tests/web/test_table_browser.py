"""The page, in real Chromium."""

import os
import re
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server
from werkzeug.wrappers import Response

from skyjo_agents.web.app import create_app
from skyjo_env import Bot, Game

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
MARKUP = "<img src=x onerror=alert(1)>"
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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need `chromium` on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield f"http://127.0.0.1:{server.port}/"
    server.shutdown()


@pytest.fixture
def lobby(make_lobby):
    lobby = make_lobby([9, 9, 4, *range(9), *range(12), 9], **{MARKUP: Bot("greedy")})  # the first seat starts
    lobby.warm_up()  # compiling takes longer than the page is given to answer
    return lobby


@pytest.fixture
def page(browser, lobby):
    """On the first page, at the instant pace. No script may fail, and nothing may come from elsewhere."""
    with serving(create_app(lobby)) as address, browser.new_context(base_url=address, has_touch=True) as context:
        page, errors, requests = context.new_page(), [], []
        page.add_init_script("localStorage.pace = 'Instant'")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto("/")
        yield page
    assert not errors
    assert all(url.startswith(address) for url in requests)


def deal(page, players=2, **choices):
    page.get_by_label(str(players), exact=True).check()
    for name, value in choices.items():
        page.select_option(f"#{name.replace('_', '-')}", value)
    page.get_by_role("button", name="Deal").click()
    page.wait_for_selector(".board")


def says(page, text):
    expect(page.locator(".prompt h1")).to_contain_text(text)


def place(page, key):
    return page.locator(f'[data-key="{key}"]')


def test_a_whole_match_then_its_record_and_review(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 760})
    deal(page, duration="50")
    expect(page.locator(OWN_CARDS)).to_have_count(12)
    place(page, "slot-0-0").dblclick()
    says(page, "Turn up one more")
    place(page, "slot-0-1").tap()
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

    page.get_by_role("link", name="New match").click()
    (tmp_path / "cut.json").write_bytes((tmp_path / "match.json").read_bytes()[:-9])
    page.set_input_files("[type=file]", tmp_path / "cut.json")
    expect(page.get_by_role("alert")).to_contain_text("not a game record")
    page.set_input_files("[type=file]", tmp_path / "match.json")
    says(page, "Player 1: turn up column 1, row 1")
    expect(page.locator(".plot polyline")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    says(page, "Player 1: turn up column 1, row 2")
    page.reload()
    says(page, "Player 1: turn up column 1, row 2")
    page.keyboard.press("End")
    says(page, re.compile("won the match|shared the win"))


def test_the_keyboard_alone_plays_a_turn(page):
    deal(page, seat_1="greedy")
    for keys, prompt in [
        (["ArrowDown", "Enter"], "Turn up one more"),
        (["Enter"], "Your turn"),
        (["d"], "You drew"),
        (["x"], "Discarding"),
    ]:
        for key in keys:
            page.keyboard.press(key)
        says(page, prompt)
    expect(page.locator(OWN_CARDS)).to_have_count(10)
    page.keyboard.press("ArrowRight")
    expect(place(page, "slot-0-5")).to_be_focused()
    page.keyboard.press("Enter")
    expect(place(page, "slot-0-5")).to_have_text("2")


def test_a_second_tab_catches_up_and_does_not_move(page):
    deal(page)
    other = page.context.new_page()
    other.goto(page.url)
    says(other, "Turn up two cards")
    place(page, "slot-0-0").click()
    says(page, "Turn up one more")
    place(other, "slot-0-5").dispatch_event("click")
    says(other, "Turn up one more")
    expect(other.locator(".own .back")).to_have_count(11)


def test_eight_agents_fit_a_phone_pause_and_step_and_their_names_stay_text(page, lobby):
    page.set_viewport_size({"width": 360, "height": 740})
    deal(page, players=8, seat_0="greedy", seat_1=MARKUP)
    page.get_by_role("button", name="Pause").click()
    page.reload()
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()
    match = lobby.find(page.url.rpartition("/")[2])
    step = match.state(None)["step"]
    with page.expect_response("**/step"):
        page.get_by_role("button", name="Step").click()
    page.wait_for_timeout(200)
    assert match.state(None)["step"] == step + 1
    expect(page.locator(".card:enabled")).to_have_count(0)
    expect(page.locator(".seat .name").nth(1)).to_have_text(MARKUP)
    for spacing in "normal", "0.3em":  # wider than any font
        page.evaluate(SPACE_LETTERS, spacing)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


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
    assert lobby.find(match_id).state(None)["step"] == 0
