"""A Sphinx extension that lets pages written for the repository work on the site.

The README becomes the home page, and its tables of pages become the sidebar. A link to a file outside docs/, such as an
example, leads to a page that shows the file.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

ROOT = Path(__file__).resolve().parents[2]
LANGUAGES = {".py": "python", ".toml": "toml", ".cff": "yaml", ".yml": "yaml", ".md": "markdown"}


def use_the_readme(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "index":
        app.env.note_dependency(ROOT / "README.md")
        readme = (ROOT / "README.md").read_text(encoding="utf-8")
        seen_from_docs = re.sub(r"\]\((?!https?:|#)", "](../", readme).replace("](../docs/", "](")
        source[0] = "\n".join([seen_from_docs, *sidebar(readme)])
    source[0] = source[0].replace("](../README.md", "](index.md")


def sidebar(readme: str) -> Iterator[str]:
    """Yield a toctree for each table under the README's heading "Pages"."""
    for group in readme.partition("\n## Pages\n")[2].split("\n### ")[1:]:
        caption = group.partition("\n")[0]
        pages = re.findall(r"^\| \[(.+?)\]\(docs/(.+?)\)", group, re.MULTILINE)
        entries = "\n".join(f"{title} <{file}>" for title, file in pages)
        yield f"```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```"


def link_to_shown_files(app: Sphinx, tree: nodes.document) -> None:
    """Replace the download links that MyST makes for files which are not pages."""
    page = app.env.docname
    files = vars(app.env).setdefault("shown_files", {})[page] = set()
    for download in list(tree.findall(addnodes.download_reference)):
        file = Path(app.env.relfn2path(download["reftarget"], page)[1]).resolve()
        if file.is_file() and not file.is_relative_to(app.srcdir):  # Sphinx warns of a missing one
            name = file.relative_to(ROOT).as_posix()
            files.add(name)
            address = app.builder.get_relative_uri(page, page_of(name))
            download.replace_self(nodes.reference("", "", *download.children, refuri=address, internal=True))


def page_of(name: str) -> str:
    return "files/" + name.lstrip(".")  # some web servers hide a folder such as .github


def file_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    for name in sorted(set().union(*app.env.shown_files.values())):
        file = ROOT / name
        code = app.builder.highlighter.highlight_block(file.read_text("utf-8"), LANGUAGES.get(file.suffix, "text"))
        yield page_of(name), {"title": name, "body": f"<h1>{html.escape(name)}</h1>{code}"}, "page.html"


def setup(app: Sphinx) -> None:
    app.connect("source-read", use_the_readme)
    app.connect("doctree-read", link_to_shown_files, priority=400)  # before Sphinx collects the downloads
    app.connect("html-collect-pages", file_pages)
