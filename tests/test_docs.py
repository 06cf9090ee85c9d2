import json
import re
import shlex
from pathlib import Path

import pytest

from skyjo_agents.cli import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "docs" / "tutorial.ipynb"]
CODE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pages(pattern, but=()):
    found = [page for page in PAGES if page.name not in but and re.search(pattern, text(page))]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def text(page):
    """The page's Markdown. test_tutorial.py runs the notebook's code."""
    content = page.read_text(encoding="utf-8")
    if page.suffix != ".ipynb":
        return content
    cells = json.loads(content)["cells"]
    return "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


@pages(CODE, but=("openspiel.md", "tracking.md"))  # integrations/ runs those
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


SHELL_BLOCK = re.compile(r"^```(sh|bash|shell|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
POSIX_ONLY = {
    "single quotes, which cmd keeps": r"'",
    "an escaped quote": r'\\"',
    "a variable that is set or read": r"^(export |\w+=)|\$[\w{(]",
    "a command in backticks": r"`",
    "a continued line": r"\\$",
    "commands joined on a line": r"&|;|\|\|",
    "a file pattern, which the shell would expand": r"\*",
    "input from a file or a here-document": r"<",
    "a POSIX path or program": r"/dev/null|/tmp/|\.venv/bin/|^(source|python3|env|sudo|chmod|touch|grep) ",
}


def commands_for_all_systems(markdown):
    """Each with its line's number. A block whose first line is a comment that names Linux is not for Windows."""
    for block in SHELL_BLOCK.finditer(markdown):
        language, lines = block[1], block[2].splitlines()
        if re.match(r"#.*\bLinux\b", lines[0]):
            continue
        for number, line in enumerate(lines, start=markdown.count("\n", 0, block.start()) + 2):
            if language != "console" or line.startswith("$ "):
                yield number, re.sub(r"(^|\s)#.*", "", line.removeprefix("$ ")).strip()


def unportable(markdown):
    return [
        f"line {number} has {fault}: {command}"
        for number, command in commands_for_all_systems(markdown)
        for fault, pattern in POSIX_ONLY.items()
        if re.search(pattern, command)
    ]


@pages(SHELL_BLOCK)
def test_the_commands_can_be_typed_in_windows_shells(page):
    assert unportable(text(page)) == []


@pytest.mark.parametrize(
    "command", ["""skyjo train --algo-args '{"a": 1}'""", "A=1 skyjo play", "export A=1", "skyjo \\\n play", "a && b"]
)
def test_a_posix_command_is_noticed_unless_its_block_is_for_linux(command):
    assert unportable(f"```sh\nskyjo play  # it's fine\n{command}\n```")[0].startswith("line 3 has")
    assert not unportable(f"```sh\n# On Linux and macOS:\n{command}\n```")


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
    """The site's sidebar is made from those tables."""
    tables = text(PAGES[0]).partition("\n## Pages\n")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in tables] == ["index.md"]
