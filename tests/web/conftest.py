import os
import shutil
from contextlib import ExitStack

import pytest
from browsing import serving
from playwright.sync_api import expect, sync_playwright

from skyjo_agents import load
from skyjo_agents.web.app import create_app
from skyjo_agents.web.lobby import Lobby
from skyjo_env import Bot, Game, Rules
from table_client import FIRST_SEAT_STARTS, MARKUP

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
# Chromium draws its address bar's popups as pages, which cost more in each window than the table does. This list takes
# the place of Playwright's own, so it repeats what keeps the browser quiet and off the network.
UNUSED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "DialMediaRouteProvider,GlobalMediaControls,HttpsUpgrades,LensOverlay,MediaRouter,OptimizationHints,PaintHolding,"
    "Translate"
)


@pytest.fixture(autouse=True)
def user_data(tmp_path, monkeypatch):
    """In place of the real user's data folder."""
    monkeypatch.setattr("platformdirs.user_data_path", lambda name, **_: tmp_path / "user" / name)
    return tmp_path / "user" / "skyjo"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "matches").mkdir()
    return tmp_path / "matches"


@pytest.fixture
def make_lobby(folder):
    """A lobby whose matches are seeded, and may have a stacked deck or further agents. All share one folder."""

    def make(deck=None, seed=3, **agents):
        agents = {"champion": load("champion"), "greedy": Bot("greedy"), **agents}
        lobby = Lobby(agents, ["champion"], Rules(), folder, lambda rules: Game(rules, seed, deck))
        lobby.warm_up()  # compiling takes longer than a page is given to answer
        return lobby

    return make


@pytest.fixture
def lobby(make_lobby):
    return make_lobby(FIRST_SEAT_STARTS, **{MARKUP: Bot("greedy")})


@pytest.fixture(scope="module")
def browser():
    """Chromium, or the program that SKYJO_BROWSER names, which may be a Firefox."""
    name = os.environ.get("SKYJO_BROWSER", "chromium")
    if not (program := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the browser tests need `{name}` on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if "firefox" in name:
            yield playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            flags = ["--disable-gpu", f"--disable-features={UNUSED_FEATURES}", *OFFLINE]
            yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens the first page of a lobby or address, at the instant pace and without motion, which is slow to paint.

    No script may fail or fetch from elsewhere.
    """
    errors, foreign = [], []

    def visit(lobby):
        address = lobby if isinstance(lobby, str) else stack.enter_context(serving(create_app(lobby)))
        page = stack.enter_context(browser.new_context(base_url=address, has_touch=True)).new_page()
        page.emulate_media(reduced_motion="reduce")
        page.add_init_script("if (location.port) localStorage.pace = 'Instant'")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: address in request.url or foreign.append(request.url))
        page.goto("/")
        return page

    with ExitStack() as stack:
        yield visit
    assert not errors and not foreign


@pytest.fixture
def page(visit, lobby):
    return visit(lobby)
