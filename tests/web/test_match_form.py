"""The first page's form: the solved game, and what it refuses before the deal."""

import pytest
from browsing import deal, hit, late_replies, posts, says
from playwright.sync_api import expect

from skyjo_agents.web.server import open_lobby
from skyjo_env import Bot, Rules


class Duellist:
    act = Bot("greedy").act

    def check_rules(self, rules):
        if rules.num_players > 2:
            raise ValueError("it knows only two players")


def dealt(page, lobby):
    """Deal, and go back to the form. Returns the match's rules and names."""
    page.get_by_role("button", name="Deal").dispatch_event("click")
    page.wait_for_selector(".board")
    now = lobby.find(page.url.rpartition("/")[2]).now
    page.evaluate("history.back()")
    return now.game.rules, now.names


def test_on_a_plain_server_mini_sets_the_solved_game_and_standard_undoes_it(visit, folder):
    lobby = open_lobby([], None, folder)
    page = visit(lobby)
    page.get_by_label("3", exact=True).check()
    page.select_option("#seat-1", "guide")
    page.select_option("#penalty", "off")
    hit(page, "mini", "standard")
    assert dealt(page, lobby) == (Rules(num_players=3), ["You", "guide", "champion"])

    page.select_option("#duration", "50")
    page.get_by_role("button", name="Mini").click()
    expect(page.get_by_role("button", name="Mini")).to_have_attribute("aria-pressed", "true")
    assert dealt(page, lobby) == (Rules.mini(), ["You", "perfect"])
    expect(page.locator("form")).to_be_visible()
    page.evaluate("history.forward()")
    says(page, "Turn up two cards")
    hit(page, "slot-0-0", "slot-0-1")
    says(page, "Your turn")


@pytest.mark.parametrize(("against", "rules"), [([], Rules.mini()), (["perfect"], None)], ids=["rules", "against"])
def test_a_mini_server_describes_mini_and_deals_other_games_too(visit, folder, against, rules):
    lobby = open_lobby(against, rules, folder)
    page = visit(lobby)
    expect(page.locator("main h1")).to_contain_text("Six cards")
    expect(page.locator(".fan .card")).to_have_text(["−1", "2", "6", "11"])
    expect(page.locator(".how")).to_contain_text("Your six cards")
    expect(page.locator("form")).to_contain_text("Hints come from perfect")
    assert dealt(page, lobby) == (Rules.mini(), ["You", "perfect"])
    hit(page, "standard")
    expect(page.locator("main h1")).to_contain_text("Twelve cards")
    assert dealt(page, lobby) == (Rules(), ["You", "champion"])


def test_the_form_says_at_the_field_what_cannot_be_dealt_and_deals_other_cards(visit, folder):
    page = visit(open_lobby([Duellist()], Rules.mini(), folder))
    sent, problem = posts(page), page.get_by_role("alert")
    page.get_by_label("3", exact=True).check()
    expect(page.locator(".field:has(#seat-1)")).to_contain_text("it knows only two players")

    hit(page, "mini")
    with late_replies(page):
        page.select_option("#columns", "3")
        page.get_by_role("button", name="Deal").dispatch_event("click")
    expect(page.locator(".field:has(#seat-1)")).to_contain_text("perfect plays only a game that it has solved")
    page.select_option("#seat-1", "greedy")

    hit(page, "standard")
    page.select_option("#copies1", "11")
    expect(page.locator("details")).to_contain_text("The deck has 151 cards, and 150 is the most")
    page.get_by_role("button", name="Deal").dispatch_event("click")

    hit(page, "mini")
    page.select_option("#seat-1", "greedy")
    page.select_option("#columns", "3")
    page.select_option("#copies11", "0")
    page.select_option("#copies6", "0")
    page.select_option("#copies2", "9")
    page.get_by_label("Every card comes from the whole deck").uncheck()
    expect(problem).to_contain_text("The deck has 19 cards, and 2 players need 20")
    assert "matches" not in sent()

    page.get_by_label("Cards of 7", exact=True).select_option("1")
    deal(page, turns="20")
    expect(page.locator(".own .card")).to_have_count(9)
    expect(page.locator("#subtitle")).to_contain_text("20 turns each in a round · 3 columns · a deck of −1, 2 and 7")
