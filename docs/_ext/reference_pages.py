"""A Sphinx extension that writes a page into docs/api/ for each topic of docs/api.md, and links to those pages."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.ext.autodoc.mock import mock
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.inspect import signature, stringify_signature

from public_names import NAME, ROW, Name, Topic, hides_constructor, is_class_or_function, is_ours, topics
from skyjo_agents.cli import build_app

COMMAND_LINE = "api/command-line"
LONGEST_VALUE = 120  # in characters, of a constant whose value is shown


def write_pages(app: Sphinx) -> None:
    with mock(app.config.autodoc_mock_imports):
        pages = {f"{topic.page}.rst": "\n\n".join(topic_page(topic)) for topic in topics() if topic.names}
    pages[f"{COMMAND_LINE}.md"] = command_line_page()
    folder = Path(app.srcdir, "api")
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for name, text in pages.items():
        Path(app.srcdir, name).write_text(text + "\n", encoding="utf-8")


def topic_page(topic: Topic) -> Iterator[str]:
    """Yield the blocks of a page: its title, a table of first sentences, and an entry for each name."""
    yield f"{topic.title}\n{'=' * len(topic.title)}"
    summarised = [name for name in topic.names if getattr(name.load(), "__name__", None) == name.name]
    yield ".. autosummary::\n   :nosignatures:\n\n" + "\n".join(f"   ~{name}" for name in summarised)
    for name in topic.names:
        thing = name.load()
        yield f".. currentmodule:: {name.module}"
        if not is_class_or_function(thing):
            value = f"\n   :value: {thing!r}" if len(repr(thing)) <= LONGEST_VALUE else ""
            yield f".. py:data:: {name.name}{value}\n\n{textwrap.indent(attribute_docstring(name), '   ')}"
        elif thing.__name__ != name.name:
            yield f".. py:data:: {name.name}\n\n   Another name for :py:obj:`{thing.__name__}`."
        elif inspect.isclass(thing):
            libraries = ", ".join(base.__name__ for base in thing.__mro__ if not is_ours(base))
            yield f".. autoclass:: {name.name}{constructor(thing)}\n   :members:\n   :inherited-members: {libraries}"
        else:
            forget_overloads(thing.__module__)
            yield f".. autofunction:: {name.name}"


def constructor(cls: type) -> str:
    """Return the signature to show for a class, or "" to leave that to autodoc."""
    if hides_constructor(cls) or Protocol in cls.__bases__:
        return "()"
    if hasattr(cls, "__sphinx_mock__"):  # its base class is mocked, and autodoc would show the mock's signature
        own = signature(cls.__init__, bound_method=True)
        return stringify_signature(own, show_return_annotation=False, unqualified_typehints=True)
    return ""


def forget_overloads(module: str) -> None:
    """Have autodoc show a function's own signature. It would repeat every keyword for each overload."""
    analyzer = ModuleAnalyzer.for_module(module)
    analyzer.analyze()
    analyzer.overloads.clear()


def attribute_docstring(name: Name) -> str:
    """Return the docstring of a constant. Autodoc would look only in the module that exports it."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("skyjo_") and vars(module).get(name.name) is name.load():
            lines = ModuleAnalyzer.for_module(module_name).find_attr_docs().get(("", name.name))
            if lines:
                return "\n".join(lines)
    return ""


def command_line_page() -> str:
    text = build_app(["train", "--help"]).generate_docs(output_format="markdown")
    commands = text[text.index("**Commands**") :]
    commands = re.sub(r"\n +(?=\S)", " ", commands)  # a docstring's indented line would start a code block
    return f"# Command line\n\nThis is the text of `skyjo COMMAND --help`, for each command.\n\n{commands}"


def link_the_tables(app: Sphinx, page: str, source: list[str]) -> None:
    """On the reference's front page, link each name to its entry, and put the generated pages in the sidebar."""
    if page != "api":
        return

    def linked(row: re.Match[str]) -> str:
        names = NAME.sub(rf"{{py:obj}}`~{row[1]}.\1`", row[2])
        return f"| `{row[1]}` | {names} |"

    text = ROW.sub(linked, source[0])
    for topic in topics():
        text = text.replace(f"\n## {topic.title}\n", f"\n## [{topic.title}]({topic.page})\n")
    pages = "\n".join(topic.page for topic in topics())
    source[0] = f"{text}\n```{{toctree}}\n:hidden:\n\n{pages}\n```\n"


def point_links_at_entries(app: Sphinx, tree: nodes.document, page: str) -> None:
    """Make a link such as [`evaluate`](api.md) lead to that name's entry, in place of the reference's front page."""
    front_page = app.builder.get_relative_uri(page, "api")
    entries = app.env.domains.python_domain.objects
    for link in tree.findall(nodes.reference):
        if link.get("refuri") != front_page or not link.next_node(nodes.literal):
            continue
        text = link.next_node(nodes.literal).astext().partition("(")[0]
        matches = [name for name, entry in entries.items() if f".{name}".endswith(f".{text}") and not entry.aliased]
        if matches:
            entry = entries[min(matches, key=lambda name: name.count("."))]
            link["refuri"] = f"{app.builder.get_relative_uri(page, entry.docname)}#{entry.node_id}"
        elif command := re.match(r"skyjo ([a-z]+)", text):
            link["refuri"] = f"{app.builder.get_relative_uri(page, COMMAND_LINE)}#skyjo-{command[1]}"


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", link_the_tables)
    app.connect("doctree-resolved", point_links_at_entries)
