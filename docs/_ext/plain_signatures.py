"""A Sphinx extension that shortens the reference's signatures to what a reader needs."""

import re
from typing import Any

from sphinx.application import Sphinx
from sphinx.domains.python import PythonDomain

PREFIX = r"~?(?:\w+\.)*"  # the modules before a name, which Sphinx writes in some places and not in others
AGENT_LIKE = rf"str \| {PREFIX}PathLike\[str\] \| {PREFIX}Checkpoint \| {PREFIX}Agent \| type"
SHORTER = {
    AGENT_LIKE: "~skyjo_agents.loading.AgentLike",
    rf"ndarray\[({PREFIX}Any|tuple\[{PREFIX}Any, \.\.\.\]), {PREFIX}dtype\[{PREFIX}Any\]\]": "ndarray",
    # These two defaults are not Python, so Sphinx would give up on the whole signature.
    r"<factory>": "...",
    r"<class '(?:\w+\.)*(\w+)'>": r"\1",
}


def without_validators(text: str) -> str:
    """Replace each `Annotated[int, Field(...)]` by `int`."""
    while found := re.search(rf"{PREFIX}Annotated\[", text):
        depth = 1
        commas = []
        for position in range(found.end(), len(text)):
            depth += (text[position] in "[(") - (text[position] in "])")
            if depth == 0:
                break
            if depth == 1 and text[position] == ",":
                commas.append(position)
        text = text[: found.start()] + text[found.end() : commas[0]] + text[position + 1 :]
    return text


def shortened(text: str) -> str:
    text = without_validators(text)
    for pattern, replacement in SHORTER.items():
        text = re.sub(pattern, replacement, text)
    return text


def shortening(directive: Any) -> type:
    class Shortening(directive):
        def handle_signature(self, signature: str, node: Any) -> Any:
            if "type" in self.options:
                self.options["type"] = shortened(self.options["type"])
            return super().handle_signature(shortened(signature), node)

    return Shortening


def setup(app: Sphinx) -> None:
    for kind in "attribute", "class", "function", "method", "property":
        app.add_directive_to_domain("py", kind, shortening(PythonDomain.directives[kind]), override=True)
