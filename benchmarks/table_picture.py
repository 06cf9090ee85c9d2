"""Remakes docs/images/table.png: a seeded four-player match, in the Chromium on PATH."""

import shutil
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

from skyjo_agents import load
from skyjo_agents.web.lobby import Lobby
from skyjo_agents.web.server import listen, serve
from skyjo_env import Game, Rules

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "table.png"
OPPONENTS = ["champion", "expert", "guide"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
SEED = 1


def worth_showing(state):
    """The person's choice of pile, well into a later round."""
    frame = state["frame"]
    return state["legal"] and frame["round"] > 2 and frame["phase"] == "choosing" and frame["grids"][0].count("?") < 6


def main(folder):
    rules = Rules(num_players=1 + len(OPPONENTS))
    agents = {name: load(name) for name in OPPONENTS}
    lobby = Lobby(agents, OPPONENTS, rules, folder, lambda rules: Game(rules, SEED))
    match_id = lobby.start(rules, [None, *OPPONENTS])
    match = lobby.find(match_id)
    while not worth_showing(state := match.state(hints=True)):
        match.advance(state["step"], state["hints"][0][0] if state["legal"] else None)

    listener = listen(0)
    threading.Thread(target=serve(lobby, listener).run, daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu", *OFFLINE])
        page = browser.new_page(viewport={"width": 1180, "height": 690}, device_scale_factor=1.5)
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/#match/{match_id}")
        page.get_by_role("button", name="Hints").dispatch_event("click")
        page.wait_for_selector(".hint")
        page.screenshot(path=PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
