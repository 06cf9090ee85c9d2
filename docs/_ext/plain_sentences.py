"""A Sphinx extension that keeps the plain sentences of docstrings from being read as markup."""

from docutils import nodes
from sphinx.application import Sphinx

HIDDEN_COLON = "\N{MODIFIER LETTER COLON}"


def hide_colons(app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]) -> None:
    """In the first line of a field's docstring or of Returns, napoleon would take all before a colon for a type."""
    starts = [number + 1 for number, line in enumerate(lines[:-1]) if line in ("Returns:", "Yields:")]
    if lines and kind in ("attribute", "data", "property"):
        starts.append(0)
    for number in starts:
        lines[number] = lines[number].replace(":", HIDDEN_COLON)


def restore_colons(app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]) -> None:
    lines[:] = [line.replace(HIDDEN_COLON, ":") for line in lines]


def unlink_agent_names(app: Sphinx, tree: nodes.document) -> None:
    """Docutils takes a name such as Net@PATH for an e-mail address."""
    for link in list(tree.findall(nodes.reference)):
        if link.get("refuri") == f"mailto:{link.astext()}":
            link.replace_self(link.children)


def set_dashes(app: Sphinx, tree: nodes.document) -> None:
    """Sphinx puts two hyphens after a parameter's name, and leaves them to `smartquotes`, which is off."""
    for text in list(tree.findall(nodes.Text)):
        if text == " -- ":
            text.parent.replace(text, nodes.Text(" \N{EN DASH} "))


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", hide_colons, priority=400)  # napoleon has 500
    app.connect("autodoc-process-docstring", restore_colons, priority=600)
    app.connect("doctree-read", unlink_agent_names)
    app.connect("doctree-read", set_dashes)
