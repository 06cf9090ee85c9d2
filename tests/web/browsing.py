"""What the browser tests do again and again."""

import threading
from contextlib import contextmanager

from playwright.sync_api import expect
from werkzeug.serving import WSGIRequestHandler, make_server

PHONE, LANDSCAPE = {"width": 390, "height": 664}, {"width": 844, "height": 390}
LOW_LANDSCAPE = {"width": 844, "height": 330}  # under the browser's own bars
SMALL_LANDSCAPE = {"width": 640, "height": 310}
MOVE_TO = "(it, [x, y]) => Object.assign(it.style, {position: 'fixed', left: `${x - 20}px`, top: `${y - 20}px`})"


class Quiet(WSGIRequestHandler):
    def log_request(self, *_):
        pass


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=Quiet)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()


def deal(page, players=2, **choices):
    page.get_by_label(str(players), exact=True).check()
    for name, value in choices.items():
        page.select_option(f"#{name.replace('_', '-')}", value)
    press(page, "Deal")
    page.wait_for_selector(".board")


def open_match(page, table, screen="match"):
    page.evaluate("(address) => (location.hash = address)", f"{screen}/{table.id}")
    page.wait_for_selector(".board")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def says(page, text):
    expect(page.locator(".prompt h1")).to_contain_text(text)


def place(page, key):
    return page.locator(f'main [data-key="{key}"]')


def hit(page, *keys):
    """Click these places at once. Playwright's own click waits for several frames, and for the place to be enabled."""
    for key in keys:
        place(page, key).dispatch_event("click")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth === document.documentElement.clientWidth")


def stop_the_clock(page):
    """The page's time passes only with `wait`, so that a busy machine cannot stretch a double tap."""
    page.evaluate("window.now = Math.ceil(performance.now()); performance.now = () => window.now")


def wait(page, milliseconds):
    page.evaluate("(milliseconds) => (window.now += milliseconds)", milliseconds)


def tap(page, x, y):
    has_touch = page.context.browser.browser_type.name == "chromium"  # the driver cannot tap in Firefox
    (page.touchscreen.tap if has_touch else page.mouse.click)(x, y)


def centre(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


HOLD_REQUESTS = """() => {
  const prompt = fetch;
  const held = [];
  let onHeld = () => {};
  const untilHeld = () => new Promise((done) => (held.length ? done() : (onHeld = done)));
  window.fetch = (...request) => new Promise((go) => (held.push(go), onHeld())).then(() => prompt(...request));
  window.answerOne = () => untilHeld().then(() => held.shift()()).then(untilHeld);
  window.release = () => ((window.fetch = prompt), held.forEach((go) => go()));
}"""


@contextmanager
def late_replies(page):
    """No request is answered until the block ends. The function that it gives answers one, and waits for the next."""
    page.evaluate(HOLD_REQUESTS)
    yield lambda: page.evaluate("answerOne()")
    page.evaluate("window.release?.()")  # a reload has dropped the requests


def posts(page):
    """A function that gives the last part of each address to which the page has posted since now."""
    page.evaluate("""() => {
      const unwatched = fetch;
      window.posted = [];
      window.fetch = (path, options) => (options.method && posted.push(path), unwatched(path, options));
    }""")
    return lambda: [path.rpartition("/")[2] for path in page.evaluate("posted")]
