"""Eight players on a phone, upright and on its side, and the tournament's report there and on paper."""

import dataclasses
import re

import pytest
from browsing import LANDSCAPE, LOW_LANDSCAPE, PHONE, SMALL_LANDSCAPE, centre, fits, open_match, says, tap
from playwright.sync_api import expect

from skyjo_agents import tournament
from skyjo_agents.arena import Interval, write_report
from skyjo_agents.benchmarking import Benchmarks, reference
from skyjo_agents.reports.outputs import write_html
from skyjo_agents.reports.summary import Advantage, Final, Point, Summary
from skyjo_env import DRAW, HIDDEN, Bot, Phase, Position, Rules
from table_client import Table

SCREENS = pytest.mark.parametrize("screen", [PHONE, LANDSCAPE], ids=["upright", "landscape"])
LONG_NAME = "runs/a-long-name-for-an-agent"
A4_WIDTH = 688  # pixels, between the report's margins
SMALLEST_TEXT = "(all) => Math.min(...all.map((each) => parseFloat(getComputedStyle(each).fontSize)))"
CUT_OFF = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
LEAST_IN_VIEW = """(all) => new Promise((done) => {
  const observer = new IntersectionObserver((seen) => done(Math.min(...seen.map((each) => each.intersectionRatio))));
  all.forEach((each) => observer.observe(each));
})"""
FURTHEST_RIGHT = "(all) => Math.max(...all.map((each) => each.getBoundingClientRect().right))"
FIGURES = """(seat) => [...seat.querySelectorAll(".total, .standing")]
  .sort((one, other) => one.getBoundingClientRect().x - other.getBoundingClientRect().x)
  .map((each) => each.innerText).join("")"""
COVERED_NUMBERS = """(cards) => cards.filter((card) => {
  const [face, badge] = [".face", ".hint"].map((part) => card.querySelector(part).getBoundingClientRect());
  const reach = 0.4 * parseFloat(getComputedStyle(card.querySelector(".face")).fontSize);
  return Math.abs(badge.y + badge.height / 2 - face.y - face.height / 2) < reach + badge.height / 2;
}).length"""


@pytest.fixture
def lobby(make_lobby):
    return make_lobby(**{LONG_NAME: Bot("greedy")})


@pytest.fixture
def table(lobby):
    return Table(lobby, [None, *["greedy"] * 4, *[LONG_NAME] * 3], max_rounds=1)


def test_the_whole_table_and_the_last_move_are_in_view_and_legible(page, lobby, table):
    table.play_until(lambda state: state["step"] > 50 and DRAW in state["legal"])
    open_match(page, table)
    expect(page.locator(".recent")).to_have_text(f"{LONG_NAME} 3 {table.state['log'][-1]['text']}.")
    expect(page.locator(".others .name > :last-child")).to_have_text(
        ["1", "2", "3", "4", "agent 1", "agent 2", "agent 3"]
    )
    parts = page.locator(".recent, .seat, .seat .total, .piles, .seat .name > :last-child")
    for screen, text_size in (PHONE, 13), (LANDSCAPE, 13), (LOW_LANDSCAPE, 13), (SMALL_LANDSCAPE, 12):
        page.set_viewport_size(screen)
        assert parts.evaluate_all(LEAST_IN_VIEW) >= 0.95, screen
        assert page.locator(".others .face:not(.none)").evaluate_all(SMALLEST_TEXT) >= text_size, screen
        assert page.locator(".seat .total, .seat .name").evaluate_all(CUT_OFF) == 0, screen
        assert fits(page), screen

    open_match(page, Table(lobby))
    expect(page.locator(".seat")).to_have_count(2)
    assert page.locator(".prompt, .seat, .piles").evaluate_all(LEAST_IN_VIEW) >= 0.99


def test_a_scored_round_reads_as_a_sum_and_a_doubled_one_stays_whole(page, lobby):
    grids = [[seat, seat + 1, *[HIDDEN] * 10] for seat in range(8)]
    grids[1] = [12, 11, 10, 9, 8, 2, 0, 0, -1, -1, 1, 1]
    grids[2] = [2, 3, 4] * 4  # so that the finisher is beaten, whatever is dealt
    view = Position(grids, [38] * 8, 7, 3, Phase.HOLDING_DRAWN, finisher=1).view(Rules(num_players=8))
    match_id = lobby.start(view.rules, [None, *["greedy"] * 7], view)
    lobby.find(match_id).advance(0, 0)
    page.set_viewport_size(PHONE)
    page.evaluate("(id) => (location.hash = `match/${id}`)", match_id)
    says(page, re.compile("won the match|shared the win"))
    expect(page.locator(".seat:has(.ribbon.red) .total")).to_contain_text("142")
    for screen in SMALL_LANDSCAPE, PHONE:
        page.set_viewport_size(screen)
        assert page.locator(".others .seat").first.evaluate(FIGURES) == "38+52×2=142"
        assert page.locator(".seat .total, .seat .standing").evaluate_all(CUT_OFF) == 0
    page.get_by_label("Show round 1").click()
    assert page.locator(".seat .total, .seat .total small, .seat .standing").evaluate_all(CUT_OFF) == 0


@SCREENS
def test_a_tap_near_a_red_dot_shows_that_move_on_the_movers_board(page, table, screen):
    table.finish()
    page.set_viewport_size(screen)
    open_match(page, table, "review")
    page.select_option("#whose", "7")
    assert page.locator(".plot").bounding_box()["height"] >= 130
    dots = sorted(page.locator(".mistake").all(), key=lambda dot: dot.bounding_box()["x"])
    for dot, miss in (dots[0], -9), (dots[-1], 9):
        x, y = centre(dot)
        tap(page, x + miss, y)
        expect(page.get_by_label("Step of the match")).to_have_value(dot.get_attribute("data-step"))
        expect(page.locator(".own h2")).to_have_text(f"{LONG_NAME} 3")
        for part in ".own", ".prompt", ".played", ".better":
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.locator(".card:has(.hint)").evaluate_all(COVERED_NUMBERS) == 0
    assert fits(page)


def test_the_report_fits_every_width_and_says_whether_first_place_is_settled(browser, tmp_path):
    def show(result):
        write_report(result, tmp_path / "report.html")
        page.set_content((tmp_path / "report.html").read_text(encoding="utf-8"))
        return page.locator("#verdict")

    with browser.new_context() as context:
        page, options = context.new_page(), {"timed": False, "progress": False, "workers": 1}
        result = tournament(["expert", "random"], matches=90, **options)
        expect(show(result)).to_contain_text("expert is really ahead")
        vague = tuple(dataclasses.replace(each, rating_ci=Interval(-2000, 2000)) for each in result.standings)
        expect(show(dataclasses.replace(result, standings=vague))).to_contain_text("really ahead")  # by its wins
        twins = {f"{LONG_NAME}_{'x' * 30}{number}": "guide" for number in range(11)}
        expect(show(tournament(twins, matches=132, max_rounds=1, **options))).to_contain_text("not settled")

        expect(page.locator("#cross td:not(.none)").first).to_contain_text(re.compile(r"\d+ to \d+%\s*of 2"))
        for width in 360, 844, 1030, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            assert fits(page), width
        if browser.browser_type.name == "chromium":  # no other can be told to print
            page.emulate_media(media="print")
            page.set_viewport_size({"width": A4_WIDTH, "height": 800})
            assert fits(page)


def test_an_experiments_report_shows_every_figure_at_every_width(browser, tmp_path):
    names = [f"{LONG_NAME}_{'x' * 30}{number}" for number in range(2)]
    seeds = tuple(Point("", "", seed, 1, 1000, 0.6 + seed / 10, 1.0) for seed in range(2))
    finals = tuple(Final(name, LONG_NAME, seeds, 0.65, Interval(0.55, 0.75), 1.0) for name in names)
    write_html(Summary(finals, (Advantage(LONG_NAME, *names, 0.61),), (), Rules(), 0, ()), tmp_path / "report.html")
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content((tmp_path / "report.html").read_text(encoding="utf-8"))
        expect(page.locator("td").last).to_have_text("61%")
        for width in 390, 844, 900, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.locator("td").evaluate_all(FURTHEST_RIGHT) <= width


def test_a_benchmarks_page_fits_a_phone_and_leads_with_the_users_result(browser, tmp_path):
    known = next(each for each in reference() if each.label == "ppo, small")
    write_html(Benchmarks([dataclasses.replace(known, name=LONG_NAME + "x" * 30)]), tmp_path / "report.html")
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.set_content((tmp_path / "report.html").read_text(encoding="utf-8"))
        assert fits(page)
        expect(page.locator(".wins").first).to_be_in_viewport()
        expect(page.locator("tr.own th")).to_contain_text([LONG_NAME] * 3)
