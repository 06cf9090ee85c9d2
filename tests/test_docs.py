import re
import shlex
from pathlib import Path

import pytest

from skyjo_agents.cli import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pages(pattern, but=None):
    found = [page for page in PAGES if page.name != but and re.search(pattern, text(page))]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def text(page):
    return page.read_text(encoding="utf-8")


@pages(CODE, but="openspiel.md")  # integrations/ runs that one
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    for block in CODE.findall(text(page)):
        exec(compile(block, page.name, "exec"), namespace)


COMMAND = re.compile(r"^(?:\$ )?skyjo (.*)", re.MULTILINE)


@pages(COMMAND)
def test_the_commands_parse(page):
    for line in COMMAND.findall(text(page)):
        tokens = shlex.split(line.split(" > ")[0], comments=True)
        command, *_ = build_app(tokens).parse_args(tokens, exit_on_error=False)
        assert command.__name__ == line.split()[0]


LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)")


@pages(LINK)
def test_the_links_lead_somewhere(page):
    for name, anchor in LINK.findall(text(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text(PAGES[0])] == []
