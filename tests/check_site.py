"""Checks the site that `make docs` has built: every link leads somewhere, and no page loads a file from the network."""

import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

SITE = Path(__file__).resolve().parents[1] / "docs" / "_build" / "html"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.anchors = {""}
        self.links = set()
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.anchors.add(attributes.get("id"))
        if address := attributes.get("href") or attributes.get("src"):
            self.links.add((tag, address))


def faults():
    pages = {file: Page(file) for file in SITE.rglob("*.html")}
    if not pages:
        yield f"{SITE} has no pages"
    for file, page in pages.items():
        for tag, address in sorted(page.links):
            parts = urlsplit(address)
            target = (file.parent / unquote(parts.path)).resolve() if parts.path else file
            if parts.netloc:
                if tag != "a":
                    yield f"{file.relative_to(SITE)} loads {address}"
            elif not target.is_file() or (target in pages and unquote(parts.fragment) not in pages[target].anchors):
                yield f"{file.relative_to(SITE)} has a broken link to {address}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
